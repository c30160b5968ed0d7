"""The scoring dialect's request: the declared fields, with files and named questions."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, ValidationInfo, WithJsonSchema

from plugins.markup import Message, text_part
from processing.errors import Notice, RequestError, quoted
from processing.pages import too_many_pictures

from ..contract.field_types import Text, from_json_text
from ..contract.fields import QuestionFields, RequestFields
from ..contract.request import (
    Classify,
    Convert,
    Extract,
    Locate,
    Question,
    Request,
    Task,
    Upload,
    upload_part,
)
from ..contract.settings import Settings
from ..invoices.presets import preset_schema
from .fields import File, declared_fields, internal_request, upload

_TASKS = ("schema_", "preset", "labels", "locate")
_DEFAULT_PROMPTS = {
    Extract: "Extract the information from this image.",
    Classify: "Which label fits this image best?",
    Locate: "",
    Convert: "",
}
Files = Annotated[Any, WithJsonSchema({"type": "array", "items": {"type": "string"}})]


def _questions(value: Any, info: ValidationInfo) -> Any:
    value = from_json_text(value, info)
    if not isinstance(value, dict):
        return value
    assert info.context is not None
    if len(value) > (most := info.context.max_questions):  # before the time to check each is spent
        message = f"A request may hold {most} `questions`. Send fewer."
        raise RequestError("too_large", message, "questions")
    return {name: {"prompt": q} if isinstance(q, str) else q for name, q in value.items()}


class ScoringRequest(RequestFields):
    """Files and a question about them. With no file it is a text request."""

    image: File = None
    images: Files = None
    file: File = None
    files: Files = None
    video: File = None
    questions: Annotated[dict[Text, QuestionFields], BeforeValidator(_questions)] | None = Field(
        None, description="Named questions on the same files. Top-level fields are their defaults."
    )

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
        """The internal request. Raises if the fields do not go together."""
        self._check_paging(uploads)
        fields, named = declared_fields(self), self.questions is not None
        questions = (
            self._named(uploads, settings) if named else {"": self.question(uploads, settings)}
        )
        return internal_request(fields, uploads, questions, settings, named)

    def question(self, uploads: list[Upload], settings: Settings, **own: Any) -> Question:
        """The top-level question or, given its `own` fields, a named one."""
        fields = declared_fields(self, **own)
        task, prompt = _task(fields, settings), fields.prompt or ""
        if self.convert:
            if task or self.questions is not None:
                message = "`convert` is a task of its own. Ask for any other in another request."
                raise RequestError("invalid_request", message, "convert")
            task = Convert(self.convert)
        if not prompt.strip():
            if not uploads:
                message = "There is nothing to answer. Send an `image`, a `prompt` or both."
                raise RequestError("invalid_request", message, "prompt")
            prompt = _DEFAULT_PROMPTS[type(task)] if task else "Describe this image."
        is_paged = self.each_page or self.convert
        if is_paged and prompt.count("<image>") == 1:  # it places whichever page
            prompt = prompt.replace("<image>", "<image>" * len(uploads))
        content, notices = _place(prompt, uploads)
        messages: list[Message] = [{"role": "user", "content": content}]
        if fields.system:
            messages.insert(0, {"role": "system", "content": [text_part(fields.system)]})
        default_limit = None if isinstance(task, Extract | Convert) else settings.max_new_tokens
        max_tokens = fields.max_new_tokens or default_limit
        return Question(
            messages,
            fields,
            task,
            max_tokens=max_tokens,
            sampling=fields.sampling(),
            notices=notices,
        )

    def _check_paging(self, uploads: list[Upload]) -> None:
        name = "convert" if self.convert else "each_page" if self.each_page else None
        if self.text_layer and not self.convert:
            raise RequestError("invalid_request", "`text_layer` needs `convert`.", "text_layer")
        if self.stream and not name:
            message = "`stream` sends pages, and needs `each_page`. To stream tokens, send a chat."
            raise RequestError("invalid_request", message, "stream")
        if self.partial_text and (not self.stream or self.questions):
            message = "`partial_text` needs `stream`, and takes no `questions`."
            raise RequestError("invalid_request", message, "partial_text")
        if name and (not uploads or any(file.is_video for file in uploads)):
            message = f"`{name}` needs documents or pictures, and takes no clip."
            raise RequestError("invalid_request", message, name)

    def _named(self, uploads: list[Upload], settings: Settings) -> dict[str, Question]:
        if not self.questions:
            raise RequestError("invalid_request", "`questions` is empty.", "questions")
        questions = {}
        for name, given in self.questions.items():
            own = {field: getattr(given, field) for field in given.model_fields_set}
            if own.keys() & _TASKS:  # a question's own task replaces the default one
                own = dict.fromkeys(_TASKS if own.get("preset") else [*_TASKS, "fields"]) | own
            questions[name] = self.question(uploads, settings, **own)
        return questions


def read_scoring(fields: dict[str, Any], settings: Settings) -> Request:
    given = ScoringRequest.read(fields, settings)
    return given.internal(given.uploads(settings), settings)


def _task(fields: RequestFields, settings: Settings) -> Task | None:
    """The task that a question's fields name. None is a plain question."""
    if sum(getattr(fields, name) is not None for name in _TASKS) > 1:
        message = (
            "Give one of `schema`, `preset`, `labels` and `locate`. For several, use `questions`."
        )
        raise RequestError("invalid_request", message)
    if fields.preset:
        return Extract(preset_schema(fields.preset, fields.fields), as_printed=True)
    if fields.fields is not None:
        raise RequestError("invalid_request", "`fields` needs a `preset`.", "fields")
    if fields.labels is not None:
        return Classify(_checked_labels(fields.labels, settings))
    if fields.locate is not None:
        if not fields.locate.strip():
            raise RequestError("invalid_request", "`locate` is empty. Say what to find.", "locate")
        return Locate(fields.locate)
    if (schema := fields.schema_) is None:
        return None
    if not isinstance(schema, dict):
        message = "`schema` should be a JSON Schema object."
        if isinstance(schema, str):
            message += (
                f" It is text that begins with {quoted(schema.strip(), 30)}, and not with {{."
            )
        raise RequestError("invalid_schema", message, "schema")
    return Extract(schema, as_printed=True)


def _checked_labels(labels: dict[str, str | None], settings: Settings) -> dict[str, str | None]:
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
