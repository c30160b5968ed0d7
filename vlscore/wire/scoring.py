"""The scoring dialect's request."""

import re
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, WithJsonSchema

from plugins.markup import Message, text_part
from processing.errors import Notice, RequestError, quoted
from processing.pages import too_many_pictures

from ..contract.request import (
    Classify,
    Convert,
    Extract,
    Locate,
    Question,
    Request,
    Upload,
    upload_part,
)
from ..contract.settings import Settings
from ..invoices.presets import SCHEMAS, Preset
from ..values.printed import known_locale
from .fields import Budgets, Count, File, GenerationFields, Text, from_json_text, upload

_TASKS = ("schema_", "preset", "labels", "locate")
_DEFAULT_PROMPTS = {
    Extract: "Extract the information from this image.",
    Classify: "Which label fits this image best?",
    Locate: "",
    Convert: "",
}


def _labels(value: Any, info: ValidationInfo) -> Any:
    value = from_json_text(value, info)
    if isinstance(value, str):
        value = [label.strip() for label in value.split(",")]
    if not isinstance(value, list):
        return value
    if not all(isinstance(label, str | int | float) for label in value):
        raise ValueError("should be a list of texts, or an object of labels and descriptions")
    if len(labels := dict.fromkeys(map(str, value))) < len(value):
        raise ValueError("has a label twice")
    return labels


def _questions(value: Any, info: ValidationInfo) -> Any:
    value = from_json_text(value, info)
    if not isinstance(value, dict):
        return value
    assert info.context is not None
    if len(value) > (most := info.context.max_questions):  # before the time to check each is spent
        message = f"A request may hold {most} `questions`. Send fewer."
        raise RequestError("too_large", message, "questions")
    return {name: {"prompt": q} if isinstance(q, str) else q for name, q in value.items()}


def _joined(value: Any) -> Any:
    is_texts = isinstance(value, list) and all(isinstance(item, str) for item in value)
    return ", ".join(value) if is_texts else value


def _name(value: Any) -> Any:
    return (value.strip().lower() or None) if isinstance(value, str) else value


def _locale(name: str) -> str | None:
    try:
        return str(known_locale(name)) if name.strip() else None
    except ValueError:
        raise ValueError("should be a language and a country, such as `en-GB` or `de-DE`") from None


def _plain_line_ends(text: str) -> str:
    """A prompt means the same whichever system it was typed on."""
    text = text.lstrip("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


Typed = Annotated[Text, AfterValidator(_plain_line_ends)]
_STRINGS = {"type": "string"}
Labels = Annotated[
    dict[Text, Text | None],
    BeforeValidator(_labels),
    WithJsonSchema(
        {
            "anyOf": [
                {"type": "array", "items": _STRINGS},
                {"type": "object", "additionalProperties": _STRINGS},
            ]
        }
    ),
]


class Asking(GenerationFields):
    """One question about the files."""

    synonyms: ClassVar[dict[str, str]] = {"max_tokens": "max_new_tokens"}

    prompt: Typed | None = Field(None, description="`<image>` and `<video>` place the files.")
    system: Typed | None = None
    max_new_tokens: Count | None = None
    schema_: Annotated[Any, BeforeValidator(from_json_text), WithJsonSchema({"type": "object"})] = (
        Field(None, alias="schema", description="A JSON Schema for `data`.")
    )
    preset: Annotated[Preset | None, BeforeValidator(_name)] = Field(
        None, description="A ready schema, with `checks`."
    )
    show_schema: bool = True
    recheck: bool = Field(True, description="Ask again, plainly, for a schema's doubtful fields.")
    locale: Annotated[str, Field(max_length=40), AfterValidator(_locale)] | None = Field(
        None, description="How the document writes dates and numbers, such as `en-GB`."
    )
    labels: Labels | None = Field(None, description="A list, or labels with descriptions.")
    multi_label: bool = False
    locate: Annotated[Typed, BeforeValidator(_joined)] | None = Field(
        None, description="What to find."
    )

    def task(self, settings: Settings) -> Extract | Classify | Locate | Convert | None:
        if sum(getattr(self, name) is not None for name in _TASKS) > 1:
            message = (
                "Give one of `schema`, `preset`, `labels` and `locate`. "
                "For several, use `questions`."
            )
            raise RequestError("invalid_request", message)
        if self.labels is not None:
            return Classify(_checked(self.labels, settings), self.multi_label)
        if self.locate is not None:
            if not self.locate.strip():
                raise RequestError(
                    "invalid_request", "`locate` is empty. Say what to find.", "locate"
                )
            return Locate(self.locate)
        if (schema := SCHEMAS[self.preset] if self.preset else self.schema_) is None:
            return None
        if not isinstance(schema, dict):
            fenced = str(self.schema_).lstrip("\ufeff \t\r\n").startswith("```")
            cure = " Remove the Markdown fence around it." if fenced else ""
            message = f"`schema` should be a JSON Schema object.{cure}"
            raise RequestError("invalid_schema", message, "schema")
        return Extract(
            schema,
            self.show_schema,
            as_printed=True,
            locale=self.locale,
            recheck=self.recheck and self.show_schema,
            default_prompt=not (self.prompt or "").strip(),
            checked=bool(self.preset),
        )

    def question(
        self, uploads: list[Upload], settings: Settings, each_page: bool = False
    ) -> Question:
        task, prompt = self.task(settings), self.prompt
        if not (prompt or "").strip():
            if not uploads:
                message = "There is nothing to answer. Send an `image`, a `prompt` or both."
                raise RequestError("invalid_request", message, "prompt")
            prompt = _DEFAULT_PROMPTS[type(task)] if task else "Describe this image."
        if each_page and prompt and prompt.count("<image>") == 1:  # it places whichever page
            prompt = prompt.replace("<image>", "<image>" * len(uploads))
        content, notices = _place(prompt or "", uploads)
        messages: list[Message] = [{"role": "user", "content": content}]
        if self.system:
            messages.insert(0, {"role": "system", "content": [text_part(self.system)]})
        default_limit = None if isinstance(task, Extract | Convert) else settings.max_new_tokens
        return Question(
            messages,
            task,
            max_tokens=self.max_new_tokens or default_limit,
            sampling=self.sampling(),
            stop=self.stop,
            thinking=self.thinking,
            stop_on_repetition=self.stop_on_repetition,
            notices=notices,
        )


class ScoringRequest(Asking, Budgets):
    """Files and a question about them. With no file it is a text request."""

    image: File = None
    images: Annotated[Any, WithJsonSchema({"type": "array", "items": _STRINGS})] = None
    file: File = None
    files: Annotated[Any, WithJsonSchema({"type": "array", "items": _STRINGS})] = None
    video: File = None
    questions: Annotated[dict[Text, Asking], BeforeValidator(_questions)] | None = Field(
        None, description="Named questions on the same files. Top-level fields are their defaults."
    )
    each_page: bool = Field(False, description="Ask of every page or picture on its own.")
    convert: Annotated[Literal["markdown", "text"] | None, BeforeValidator(_name)] = Field(
        None, description="Transcribe each page."
    )
    text_layer: bool = Field(False, description="Convert a page from its PDF text, if it is sound.")
    stream: bool = Field(False, description="Send each page as an event, as it ends.")

    def task(self, settings: Settings) -> Extract | Classify | Locate | Convert | None:
        task = super().task(settings)
        if self.convert is None:
            return task
        if task or self.questions is not None:
            message = "`convert` is a task of its own. Ask for any other in another request."
            raise RequestError("invalid_request", message, "convert")
        prompt = (self.prompt or "").replace("<image>", "").strip()
        return Convert(self.convert, self.text_layer, not prompt, self.max_image_tokens is None)

    def uploads(self, settings: Settings) -> list[Upload]:
        named: list[tuple[Any, str]] = []
        for name in "image", "images", "file", "files", "video":
            if isinstance(value := getattr(self, name), list):
                named += [(item, f"{name}[{number}]") for number, item in enumerate(value)]
            elif value is not None:
                named.append((value, name))
        if len(named) > settings.max_images:
            raise too_many_pictures(settings.max_images, named[settings.max_images][1])
        return [upload(value, param, param.startswith("video")) for value, param in named]

    def internal(self, uploads: list[Upload], settings: Settings) -> Request:
        each_page = self._is_paged(uploads)
        questions = self._questions(uploads, settings, each_page)
        request = self.request(uploads, questions, self.questions is not None, settings)
        return replace(request, each_page=each_page, stream=self.stream)

    def _is_paged(self, uploads: list[Upload]) -> bool:
        name = "convert" if self.convert else "each_page" if self.each_page else None
        if self.text_layer and not self.convert:
            raise RequestError("invalid_request", "`text_layer` needs `convert`.", "text_layer")
        if self.stream and not name:
            message = "`stream` sends pages, and needs `each_page`. To stream tokens, send a chat."
            raise RequestError("invalid_request", message, "stream")
        if name and (not uploads or any(file.is_video for file in uploads)):
            message = f"`{name}` needs documents or pictures, and takes no clip."
            raise RequestError("invalid_request", message, name)
        return bool(name)

    def _questions(
        self, uploads: list[Upload], settings: Settings, each_page: bool
    ) -> dict[str, Question]:
        if self.questions is None:
            return {"": self.question(uploads, settings, each_page)}
        if not self.questions:
            raise RequestError("invalid_request", "`questions` is empty.", "questions")
        questions = {}
        for name, asking in self.questions.items():
            own = {field: getattr(asking, field) for field in asking.model_fields_set}
            if own.keys() & _TASKS:  # a question's own task replaces the default one
                own = dict.fromkeys(_TASKS) | own
            questions[name] = self.model_copy(update=own).question(uploads, settings, each_page)
        return questions


def read_scoring(fields: dict[str, Any], settings: Settings) -> Request:
    given = ScoringRequest.read(fields, settings)
    return given.internal(given.uploads(settings), settings)


def _checked(labels: dict[str, str | None], settings: Settings) -> dict[str, str | None]:
    if len(labels) > settings.max_labels:
        message = f"A question may have {settings.max_labels} `labels`. Send fewer."
        raise RequestError("too_large", message, "labels")
    if not labels or not all(label.strip() for label in labels):
        raise RequestError("invalid_request", "`labels` is empty, or has an empty label.", "labels")
    if len(longest := max(labels, key=len)) > 200:
        message = f"The label {quoted(longest)} is over 200 characters. Move some to a description."
        raise RequestError("too_large", message, "labels")
    return labels


def _place(prompt: str, uploads: list[Upload]) -> tuple[list[dict[str, Any]], list[Notice]]:
    """A message's parts: each file at its marker, or before the text if it has none."""
    waiting: dict[str, list[int]] = {}
    for number, file in enumerate(uploads):
        waiting.setdefault("<video>" if file.is_video else "<image>", []).append(number)
    first, notices = [], []
    for marker, files in list(waiting.items()):
        if (count := prompt.count(marker)) == len(files):
            continue
        mismatch = f"The prompt has {count} {marker} for {len(files)} of those files."
        if count and marker == "<video>":
            raise RequestError("invalid_request", f"{mismatch} Write one for each.", "prompt")
        if count:
            prompt = prompt.replace(marker, "")
            notices.append(Notice("markers_dropped", f"{mismatch} The pictures went first."))
        first += waiting.pop(marker)
    parts = [upload_part(number) for number in first]
    for piece in re.split(f"({'|'.join(waiting)})", prompt) if waiting else [prompt]:
        if waiting.get(piece):
            parts.append(upload_part(waiting[piece].pop(0)))
        elif piece:
            parts.append(text_part(piece))
    return parts, notices
