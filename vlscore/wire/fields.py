"""What both dialects share: forgiving field names, errors in our words, and the common fields."""

import re
from functools import cache
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)

from processing.encoding import decode_file, url_in
from processing.errors import RequestError, quoted
from processing.pages import Pages

from ..contract.request import Question, Request, Upload
from ..contract.settings import Settings
from .field_names import advice
from .json_text import parse_json

_SURROGATE = re.compile("[\ud800-\udfff]")


def plain_name(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "").strip()


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _text(value: Any) -> Any:
    if isinstance(value, str) and not value.isascii():
        return _SURROGATE.sub("\ufffd", value)
    return value


def from_json_text(value: Any, info: ValidationInfo) -> Any:
    """In a form or a query, a list or an object can only come as JSON in a string."""
    if isinstance(value, str) and value.lstrip("\ufeff \t\r\n").startswith(("{", "[")):
        assert info.context is not None
        name = (info.field_name or "").rstrip("_")
        return parse_json(value.lstrip("\ufeff"), info.context.max_json_depth, name)
    return value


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


Whole = Annotated[int, BeforeValidator(_number)]
Real = Annotated[float, BeforeValidator(_number)]
Count = Annotated[int, Field(gt=0, lt=2**31), BeforeValidator(_number)]
Text = Annotated[str, BeforeValidator(_text)]
# Checked by `upload`, which knows what to call it.
File = Annotated[
    Any, WithJsonSchema({"type": "string", "description": "Base64, a data URI or a blob's URL."})
]


class _Unknown(ValueError):
    def __init__(self, name: str, cure: str) -> None:
        self.name, self.cure = name, cure


class Fields(BaseModel):
    """Names match in any letter case, null means absent, and an unknown name is refused."""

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
                raise _Unknown(key, advice(plain_name(key[:40]), names))
            if matched.setdefault(name, value) != value:
                raise ValueError(f"has `{name}` twice, under different names. Keep one")
        return matched

    @classmethod
    def read(cls, given: dict[str, Any], settings: Settings) -> Self:
        try:
            return cls.model_validate(given, context=settings)
        except ValidationError as error:
            raise _in_our_words(error) from None


@cache
def _names_of(model: type[Fields]) -> dict[str, str]:
    """Each field's name, by the plain form of each way to spell it."""
    own = [field.alias or name for name, field in model.model_fields.items()]
    spellings = {name: name for name in (*own, *model.ignored)} | model.synonyms
    return {plain_name(spelling): name for spelling, name in spellings.items()}


def _in_our_words(error: ValidationError) -> RequestError:
    fault = max(error.errors(), key=lambda fault: len(fault["loc"]))
    steps = (f"[{step}]" if isinstance(step, int) else f".{step[:60]}" for step in fault["loc"])
    param, cause = "".join(steps).lstrip("."), fault.get("ctx", {}).get("error")
    if isinstance(cause, _Unknown):
        message = f"{quoted(cause.name)} is not a field. {cause.cure}"
        return RequestError("invalid_request", message, f"{param}.{cause.name[:60]}".lstrip("."))
    wording = {"missing": "is missing", "model_type": "should be an object"}.get(fault["type"])
    wording = wording or str(cause or re.sub(r"^\w+ (?=should)", "", fault["msg"]))
    subject = f"`{param}`" if param else "The request"
    return RequestError("invalid_request", f"{subject} {wording}.", param or None)


def upload(value: Any, param: str, is_video: bool = False) -> Upload:
    if isinstance(value, dict):  # Power Automate's {"$content-type": ..., "$content": ...}
        value = {key.lower(): item for key, item in value.items()}.get("$content", value.get("url"))
    if isinstance(value, str) and (url := url_in(value)):
        return Upload(b"", param, is_video, url=url)
    if isinstance(value, str):
        value = decode_file(value, param, "invalid_video" if is_video else "invalid_image")
    if not isinstance(value, bytes):
        raise RequestError("invalid_request", f"`{param}` should be a file in base64.", param)
    return Upload(value, param, is_video)


class GenerationFields(Fields):
    """How an answer is generated."""

    temperature: Real | None = Field(None, ge=0, le=100, description="0 is greedy, the default.")
    top_p: Real | None = Field(None, ge=0, le=1)
    top_k: Whole | None = Field(None, ge=-1, lt=2**31, description="0 or -1 for no limit.")
    seed: Whole | None = None
    presence_penalty: Real | None = Field(None, ge=-2, le=2)
    frequency_penalty: Real | None = Field(None, ge=-2, le=2)
    repetition_penalty: Real | None = Field(None, ge=0.01, le=100)
    stop: Annotated[
        list[Annotated[Text, Field(max_length=256)]], Field(max_length=32), BeforeValidator(_stops)
    ] = []
    thinking: bool | None = Field(None, description="Where the model can switch.")
    stop_on_repetition: bool = Field(True, description="End an answer that is stuck in a loop.")

    def sampling(self) -> dict[str, Any]:
        names = GenerationFields.model_fields.keys() - {"stop", "thinking", "stop_on_repetition"}
        given = self.model_dump(include=names, exclude_none=True)
        return given | ({"top_k": 0} if self.top_k == -1 else {})


class Budgets(Fields):
    """How files are read, and how long the caller can wait."""

    pages: Annotated[str, BeforeValidator(_pages)] = Field("all", description='Such as "1-3,5".')
    fps: Real = Field(2.0, gt=0, le=1000, description="Frames to sample from a second of video.")
    max_image_tokens: Count | None = Field(None, description="Each picture's budget.")
    min_image_tokens: Count | None = Field(None, description="How far it may shrink to be in time.")
    deadline_ms: Count | None = Field(None, description="Counted from arrival.")
    skip_blank: bool | None = Field(None, description="Drop blank and repeated cells of pictures.")

    def request(
        self, uploads: list[Upload], questions: dict[str, Question], named: bool, settings: Settings
    ) -> Request:
        most = self.max_image_tokens or max(settings.max_image_tokens, self.min_image_tokens or 0)
        if (self.min_image_tokens or 0) > most:
            message = "`min_image_tokens` is more than `max_image_tokens`."
            raise RequestError("invalid_request", message, "min_image_tokens")
        deadline, pages = self.deadline_ms or settings.deadline_ms, Pages.parse(self.pages)
        fps = self.fps if "fps" in self.model_fields_set else None
        budgets = most, deadline, self.min_image_tokens
        return Request(uploads, questions, *budgets, pages, fps, named, self.skip_blank)
