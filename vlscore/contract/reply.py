"""The reply to a scoring request, as the service sends it and as results files store it.

The JSON holds just the fields that were set. That is how `"data": null`, an extraction that failed,
differs from a reply to another task.
"""

import math
from collections.abc import Iterator
from typing import Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field

from processing.errors import Code, Notice, RequestError
from processing.page import Kind


class Part(BaseModel):
    """A reply, or a part of one. It keeps any field that a newer service adds."""

    model_config = ConfigDict(extra="allow", validate_by_name=True, serialize_by_alias=True)

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True)


class Usage(Part):
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int = Field(0, description="Prompt tokens whose features or state were cached.")
    draft_tokens_accepted: int = Field(0, description="Output tokens from a verified draft.")


class ImageRow(Part):
    """A picture or a page: its upright size as sent, and the tokens that it got."""

    file: int = 0
    page: int = 1
    page_count: int = 1
    width: int = 0
    height: int = 0
    tokens: int = 0


class VideoRow(Part):
    width: int
    height: int
    frames: int
    tokens: int


class Timings(Part):
    queue_ms: int = 0
    first_token_ms: int = 0
    total_ms: int = 0


class Found(Part):
    """An object that `locate` found."""

    label: str
    box: list[int] = Field(description="Left, top, right and bottom, in the picture as sent.")


class Source(Part):
    """The place where a value is printed."""

    file: int
    page: int
    box: list[int] = Field(description="Left, top, right and bottom, in the page as sent.")
    text: str = Field(description="The value as it is printed.")
    origin: Literal["text_layer", "ocr"] | None = Field(None, alias="from")


class PageBlock(Part):
    """A heading, a paragraph, one item of a list, a table, a formula, code or a picture."""

    kind: Kind
    text: str = Field(description="As in `result`, but a heading's has no `#`.")
    level: int | None = Field(None, description="From 1: a heading's, or a list item's depth.")
    box: list[int] | None = Field(None, description="Its edges, in the page as sent.")


class Check(Part):
    """One test of a preset's values, such as whether the lines add up."""

    name: str
    passed: bool
    message: str
    pointers: list[str] = Field([], description="The values that it concerns.")


class ReplyWarning(Part):
    """Something that was changed unasked, or that needs a look."""

    code: str
    message: str
    pointer: str | None = Field(None, description="The value that it concerns, if there is one.")

    @classmethod
    def of(cls, notice: Notice) -> Self:
        return cls(**{name: value for name, value in vars(notice).items() if value is not None})


class Error(Part):
    code: str = Field(json_schema_extra={"enum": list(get_args(Code))})  # a newer service may add
    message: str = ""
    param: str | None = None
    retryable: bool = False
    estimated_ms: int | None = None


class Subdocument(Part):
    """One of the several documents that a file holds, with a preset's answer about it alone."""

    pages: list[int]
    files: list[int] = Field([], description="The file of each page, if there are several.")
    data: Any = None
    confidence: dict[str, float] = {}
    min_confidence: float | None = None
    sources: dict[str, Source] = {}
    checks: list[Check] = []
    warnings: list[ReplyWarning] = []
    finish_reason: str = "stop"
    next_pages: str | None = Field(None, description="The `pages` whose lines are still unread.")
    error: Error | None = None

    def as_reply(self) -> "Reply":
        return Reply.model_validate(self.model_dump(exclude_unset=True, exclude={"pages", "files"}))


class Reply(Part):
    """An answer or an `error`. A task's fields come only with that task."""

    result: str | None = None
    reasoning: str | None = None
    finish_reason: str = Field("stop", description="stop, length, deadline or repetition.")
    data: Any = None
    confidence: dict[str, float] = {}
    min_confidence: float | None = None
    sources: dict[str, Source] = Field({}, description="By JSON pointer, for each printed value.")
    checks: list[Check] = []
    probabilities: dict[str, float] = {}
    multi_label: bool = Field(False, description="Each label was scored alone.")
    label_mass: float | None = Field(
        None, description="The probability of all labels together. If it is low, none fits."
    )
    objects: list[Found] | None = None
    origin: Literal["model", "text_layer", "xml"] | None = Field(None, alias="from")
    blocks: list[PageBlock] = Field([], description="A converted page's, in reading order.")
    margins: list[str] = Field([], description="A page's running heads and feet, not in `result`.")
    answers: dict[str, "Reply"] = Field({}, description="With `questions`, in place of `result`.")
    pages: list["PageReply"] = Field([], description="In order, with no gap.")
    documents: list[Subdocument] = Field([], description="If a preset's file holds several.")
    next_pages: str | None = Field(None, description="The `pages` that are still to be read.")
    model: str | None = None
    usage: Usage = Field(default_factory=Usage)
    images: list[ImageRow] = []
    videos: list[VideoRow] = []
    warnings: list[ReplyWarning] = []
    timings: Timings | None = None
    error: Error | None = None

    @classmethod
    def of_error(cls, error: RequestError, **fields: Any) -> Self:
        return cls.model_validate(error.as_json() | fields)

    @property
    def is_extraction(self) -> bool:
        """Whether it answers a `schema` or a `preset`. Its `data` may still be null."""
        return "data" in self.model_fields_set

    @property
    def is_multi_label(self) -> bool:
        """Whether each label was scored alone. In a row from 25cdc8b, only the sum shows that."""
        shares = self.probabilities.values()
        return self.multi_label or (bool(shares) and not math.isclose(sum(shares), 1, abs_tol=1e-3))

    @property
    def is_cut_short(self) -> bool:
        return self.finish_reason != "stop"

    @property
    def failed_checks(self) -> list[Check]:
        return [check for check in self.checks if not check.passed]

    @property
    def is_worth_retrying(self) -> bool:
        """Whether a part of it met a deadline, or failed in a way that may not recur."""
        return any(
            answer.error.retryable or answer.error.code == "deadline_too_short"
            if answer.error
            else answer.finish_reason == "deadline"
            for answer in self.each_answer()
        )

    def by_question(self) -> dict[str, "Reply"]:
        """Its answers. A request with no `questions` has one, with an empty name."""
        return self.answers or {"": self}

    def parts(self) -> list[tuple[list[int], "Reply"]]:
        """Its pages or its documents, each with its page numbers. Or else itself, with none."""
        if self.documents:
            return [(document.pages, document.as_reply()) for document in self.documents]
        return [([page.page], page) for page in self.pages] or [([], self)]

    def each_answer(self) -> Iterator["Reply"]:
        """Each part's answer to each question. A plain reply is its own only answer."""
        for _, part in self.parts():
            yield from part.by_question().values()


class PageReply(Reply):
    """One page's reply, with `each_page` or `convert`."""

    file: int = 0
    page: int
    page_count: int = 0
