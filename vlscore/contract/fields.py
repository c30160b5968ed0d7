"""The fields of a request. Each is declared here once, with its type, default and description.

Both dialects validate with these models, tasks and the service read them, and swagger3.json and the
commands' flags are derived from them. Results files hold a digest of the fields that were given, so
never change a field's name or default, or the order of `QuestionFields`.
"""

import re
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, WithJsonSchema

from .field_types import Count, Fields, Prompt, Real, Text, Whole, from_json_text


@dataclass(frozen=True)
class Flag:
    """Marks a field as a flag of the commands that `commands` names, between spaces."""

    commands: str
    short: str | None = None
    repeats: bool = False  # whether it may be given several times, for a list


def _stops(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, str):
        value = (
            from_json_text(value, info) if re.fullmatch(r'\[\s*".*"\s*\]', value, re.S) else [value]
        )
    return [stop for stop in value if stop != ""] if isinstance(value, list) else value


def _pages(value: Any) -> Any:
    if isinstance(value, list):
        return ",".join(map(str, value))
    return value.strip("[]") if isinstance(value, str) else str(value)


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


def _names(value: Any, info: ValidationInfo) -> Any:
    """A list of names, or text with commas or spaces between them."""
    value = from_json_text(value, info)
    if not isinstance(text := _joined(value), str):
        return value
    if not (names := text.lower().replace(",", " ").split()):
        raise ValueError("should name at least one field")
    return sorted(set(names))  # so that their order does not change a request's digest


def _joined(value: Any) -> Any:
    is_texts = isinstance(value, list) and all(isinstance(item, str) for item in value)
    return ", ".join(value) if is_texts else value


def _lowered(value: Any) -> Any:
    return (value.strip().lower() or None) if isinstance(value, str) else value


def _locale(name: str) -> str | None:
    from ..values.conventions import known_locale  # late, so that --help stays quick

    try:
        return str(known_locale(name)) if name.strip() else None
    except ValueError:
        raise ValueError("should be a language and a country, such as `en-GB` or `de-DE`") from None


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


class GenerationFields(Fields):
    """How an answer is generated. Both dialects have these."""

    temperature: Annotated[Real | None, Flag("ask")] = Field(
        None, ge=0, le=100, description="0 is greedy, the default."
    )
    top_p: Real | None = Field(None, ge=0, le=1)
    top_k: Whole | None = Field(None, ge=-1, lt=2**31, description="0 or -1 for no limit.")
    seed: Whole | None = None
    presence_penalty: Real | None = Field(None, ge=-2, le=2)
    frequency_penalty: Real | None = Field(None, ge=-2, le=2)
    repetition_penalty: Real | None = Field(None, ge=0.01, le=100)
    stop: Annotated[
        list[Annotated[Text, Field(max_length=256)]], Field(max_length=32), BeforeValidator(_stops)
    ] = []
    thinking: bool | None = Field(None, description="Reason first, if the model can switch.")
    stop_on_repetition: bool = Field(True, description="End an answer that is stuck in a loop.")

    def sampling(self) -> dict[str, Any]:
        """The sampling fields that were given."""
        names = GenerationFields.model_fields.keys() - {"stop", "thinking", "stop_on_repetition"}
        given = self.model_dump(include=names, exclude_none=True)
        return given | ({"top_k": 0} if self.top_k == -1 else {})


class SharedFields(Fields):
    """What holds for all questions of a request, such as how files are read. Both dialects."""

    pages: Annotated[str, BeforeValidator(_pages), Flag("ask convert")] = Field(
        "all", description='The pages to read, such as "1-3,5".'
    )
    fps: Real = Field(2.0, gt=0, le=1000, description="Frames to sample from a second of video.")
    max_image_tokens: Annotated[Count | None, Flag("ask batch convert eval")] = Field(
        None, description="Each picture's budget of tokens."
    )
    min_image_tokens: Count | None = Field(
        None, description="How far a picture may shrink to meet the deadline."
    )
    deadline_ms: Count | None = Field(None, description="Counted from the request's arrival.")
    skip_blank: Annotated[bool | None, Flag("ask batch convert eval check")] = Field(
        None, description="Drop a picture's blank and repeated cells."
    )
    ocr: Annotated[bool, Flag("ask batch convert eval")] = Field(
        True, description="Read a scan's or a photo's words by OCR, where a task has use for them."
    )
    # An empty key counts as none, or all who left a template's key unfilled would share one.
    prompt_cache_key: (
        Annotated[Text, Field(max_length=256), AfterValidator(lambda k: k if k.strip() else None)]
        | None
    ) = Field(
        None,
        repr=False,
        description="Requests with the same key share cached text. Keep it secret.",
    )


class QuestionFields(GenerationFields):
    """One question about the files."""

    synonyms: ClassVar[dict[str, str]] = {"max_tokens": "max_new_tokens"}

    prompt: Annotated[Prompt | None, Flag("ask check", short="-p")] = Field(
        None, description="What to ask. `<image>` and `<video>` place the files."
    )
    system: Annotated[Prompt | None, Flag("ask")] = Field(None, description="The system prompt.")
    max_new_tokens: Annotated[Count | None, Flag("ask convert")] = Field(
        None, description="The most tokens of an answer, or of each page."
    )
    schema_: Annotated[
        Any, BeforeValidator(from_json_text), WithJsonSchema({"type": "object"}), Flag("ask")
    ] = Field(
        None, alias="schema", description="A JSON Schema for `data`. A command also takes its file."
    )
    preset: Annotated[
        Literal["invoice", "receipt"] | None, BeforeValidator(_lowered), Flag("ask batch eval")
    ] = Field(None, description="A ready schema, with `checks`.")
    show_schema: bool = Field(True, description="Put the schema in the prompt.")
    recheck: Annotated[bool, Flag("ask batch eval")] = Field(
        True, description="Ask again, plainly, for a schema's doubtful fields."
    )
    locale: Annotated[
        Annotated[str, Field(max_length=40), AfterValidator(_locale)] | None, Flag("ask batch eval")
    ] = Field(None, description="How the documents write dates and numbers, such as `en-GB`.")
    labels: Annotated[Labels | None, Flag("ask", repeats=True)] = Field(
        None, description="Labels to choose from: a list, text with commas, or with descriptions."
    )
    multi_label: Annotated[bool, Flag("ask")] = Field(False, description="Score each label alone.")
    locate: Annotated[Annotated[Prompt, BeforeValidator(_joined)] | None, Flag("ask")] = Field(
        None, description="What to find boxes for."
    )
    page_text: Annotated[bool, Flag("ask batch eval")] = Field(
        True, description="With a schema, show the model each page's words beside its picture."
    )
    fields: Annotated[
        Annotated[list[Text], BeforeValidator(_names)] | None, Flag("ask batch eval", repeats=True)
    ] = Field(None, description="Only these of a preset's fields, such as `total,taxes.rate`.")


class RequestFields(QuestionFields, SharedFields):
    """Every field of a scoring request but its files and `questions`. A chat fills those it has."""

    each_page: Annotated[bool, Flag("ask batch")] = Field(
        False, description="Ask of every page or picture on its own."
    )
    convert: Annotated[
        Literal["markdown", "text"] | None, BeforeValidator(_lowered), Flag("ask batch")
    ] = Field(None, description="Transcribe every page.")
    text_layer: Annotated[bool, Flag("ask batch convert")] = Field(
        False, description="Convert a page from the PDF's own text, if that is sound."
    )
    stream: bool = Field(False, description="Send each page as an event, as it ends.")
    partial_text: bool = Field(
        False, description="With `stream`, also send each page's text while it is being written."
    )
