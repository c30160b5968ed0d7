"""What a request's fields are declared with: a forgiving pydantic model, and types of values."""

import re
from functools import cache
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from processing.errors import RequestError, quoted

from .field_names import advice
from .json_text import parse_json
from .settings import Settings

_COMMENT_OR_FENCE = r"(?://|\#)[^\r\n]*+ | /\*.*?\*/ | <!--.*?--> | ```\w*+"
_JSON_START = re.compile(
    rf"[\ufeff\s]*+ (?P<preamble> (?:(?:{_COMMENT_OR_FENCE}) \s*+)*+ ) [{{\[]",
    re.DOTALL | re.VERBOSE,
)
_SURROGATE = re.compile("[\ud800-\udfff]")


def plain_name(name: str) -> str:
    """A field's name without case or separators, so that `maxTokens` matches `max_tokens`."""
    return name.lower().replace("_", "").replace("-", "").strip()


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _text(value: Any) -> Any:
    if isinstance(value, str) and not value.isascii():
        return _SURROGATE.sub("\ufffd", value)
    return value


def holds_json(text: str) -> bool:
    """Whether text is meant as a JSON object or list, perhaps after a comment or a fence."""
    return _JSON_START.match(text) is not None


def from_json_text(value: Any, info: ValidationInfo) -> Any:
    """The list or object that a string holds, since a form or a query can send it no other way."""
    if not (isinstance(value, str) and (start := _JSON_START.match(value))):
        return value
    assert info.context is not None
    name = (info.field_name or "").rstrip("_")
    if preamble := start["preamble"]:
        cause = "a Markdown fence" if preamble.startswith("`") else "a comment"
        message = f"`{name}` begins with {cause}, which JSON does not allow. Remove it."
        raise RequestError("invalid_schema" if name == "schema" else "invalid_json", message, name)
    return parse_json(value.lstrip("\ufeff"), info.context.max_json_depth, name)


def _plain_line_ends(text: str) -> str:
    """A prompt means the same whichever system it was typed on."""
    text = text.lstrip("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


Whole = Annotated[int, BeforeValidator(_number)]
Real = Annotated[float, BeforeValidator(_number)]
Count = Annotated[int, Field(gt=0, lt=2**31), BeforeValidator(_number)]
Text = Annotated[str, BeforeValidator(_text)]
Prompt = Annotated[Text, AfterValidator(_plain_line_ends)]


class _UnknownField(ValueError):
    def __init__(self, name: str, cure: str) -> None:
        self.name, self.cure = name, cure


class Fields(BaseModel):
    """A JSON object of a request.

    Names match in any letter case, null means absent, and an unknown name is refused.
    """

    model_config = ConfigDict(allow_inf_nan=False, extra="forbid")
    synonyms: ClassVar[dict[str, str]] = {}
    ignored: ClassVar[tuple[str, ...]] = ()  # accepted, since they cannot change an answer
    idle: ClassVar[dict[str, Any]] = {}  # accepted with the one value at which they do nothing

    @model_validator(mode="before")
    @classmethod
    def _match_names(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        names = _names_of(cls)
        matched: dict[str, Any] = {}
        for key, value in given.items():
            name = names.get(plain_name(key))
            if value is None or name in cls.ignored:
                continue
            if name is None:
                if key in cls.idle and value == cls.idle[key]:
                    continue
                raise _UnknownField(key, advice(plain_name(key[:40]), names))
            if matched.setdefault(name, value) != value:
                raise ValueError(f"has `{name}` twice, under different names. Keep one")
        return matched

    @classmethod
    def read(cls, given: dict[str, Any], settings: Settings) -> Self:
        try:
            return cls.model_validate(given, context=settings)
        except ValidationError as error:
            raise _as_request_error(error) from None


@cache
def _names_of(model: type[Fields]) -> dict[str, str]:
    """Each field's name, by the plain form of each way to spell it."""
    own = [field.alias or name for name, field in model.model_fields.items()]
    spellings = {name: name for name in (*own, *model.ignored)} | model.synonyms
    return {plain_name(spelling): name for spelling, name in spellings.items()}


def _as_request_error(error: ValidationError) -> RequestError:
    fault = max(error.errors(), key=lambda fault: len(fault["loc"]))
    steps = (f"[{step}]" if isinstance(step, int) else f".{step[:60]}" for step in fault["loc"])
    param, cause = "".join(steps).lstrip("."), fault.get("ctx", {}).get("error")
    if isinstance(cause, _UnknownField):
        message = f"{quoted(cause.name)} is not a field. {cause.cure}"
        return RequestError("invalid_request", message, f"{param}.{cause.name[:60]}".lstrip("."))
    wording = {"missing": "is missing", "model_type": "should be an object"}.get(fault["type"])
    wording = wording or str(cause or re.sub(r"^\w+ (?=should)", "", fault["msg"]))
    subject = f"`{param}`" if param else "The request"
    return RequestError("invalid_request", f"{subject} {wording}.", param or None)
