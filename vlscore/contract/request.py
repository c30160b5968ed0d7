"""The one internal request that every dialect becomes, and the answers that come back."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from plugins.markup import Message
from processing.errors import Notice, RequestError
from processing.pages import Pages

from .fields import RequestFields
from .reply import Reply


class Upload(NamedTuple):
    """A file of a request: a picture, a document or a clip."""

    data: bytes
    param: str  # what errors call it
    is_video: bool = False
    budget: int | None = None  # a lower limit on tokens than the request's
    url: str | None = None  # in place of `data`, until it is fetched; it may hold a SAS
    digest: bytes = b""  # its SHA-256, if that is known


def upload_part(index: int) -> dict[str, Any]:
    """The part of a message that places an upload."""
    return {"type": "upload", "index": index}


class Extract(NamedTuple):
    """The task of filling a JSON Schema. Like every task, it finds its options in `fields`."""

    schema: dict[str, Any]
    param: str = "schema"  # what errors call the schema
    as_printed: bool = False  # whether dates and amounts may be copied, and then converted
    e_invoice: Mapping[str, Any] | None = None  # the terms of the file's XML, for a preset


class Classify(NamedTuple):
    """The task of choosing among labels."""

    labels: Mapping[str, str | None]  # with their descriptions


class Locate(NamedTuple):
    """The task of finding boxes."""

    target: str


class Convert(NamedTuple):
    """The task of transcribing a page."""

    form: Literal["markdown", "text"]


Task = Extract | Classify | Locate | Convert


class Tool(NamedTuple):
    """A function that a chat offers the model."""

    name: str
    description: str
    parameters: dict[str, Any]
    strict: bool = False


class Tools(NamedTuple):
    """A chat's tools, and which of them may or must be called."""

    offered: Sequence[Tool]
    choice: Literal["auto", "none", "required"] = "auto"
    only: str | None = None  # the one that must be called
    parallel: bool = True
    allowed: Collection[str] | None = None  # those that may be called, if not all


@dataclass(frozen=True)
class Question:
    """One thing to answer about a request's files."""

    messages: list[Message]
    fields: RequestFields  # the request's, with a named question's own laid over them
    task: Task | None = None  # None for a plain question
    tools: Tools | None = None
    max_tokens: int | None = None  # None for what the context allows
    sampling: Mapping[str, Any] = field(
        default_factory=dict
    )  # the `SamplingParams` that were given
    top_logprobs: int | None = None  # None for no logprobs
    notices: Sequence[Notice] = ()
    skip_special_tokens: bool = True


@dataclass(frozen=True)
class Request:
    """Files and the questions about them.

    `fields` are as the caller gave them. The budgets, deadline and pages beside them are those in
    force: the settings fill their gaps, and the service narrows them for each page.
    """

    uploads: list[Upload]
    questions: dict[str, Question]
    max_image_tokens: int
    deadline_ms: float
    min_image_tokens: int | None = None
    pages: Pages = field(default_factory=Pages)
    each_page: bool = False
    named: bool = False  # whether the caller named its questions, so that each may fail alone
    cacheable: bool = True  # whether its pictures and prefixes are kept for later requests
    is_bulk: bool = False  # whether it has no deadline, and nobody reads it until it has ended
    fields: RequestFields = field(default_factory=RequestFields)

    @property
    def fps(self) -> float | None:
        """The frame rate that the caller gave, or None for the model's own."""
        return self.fields.fps if "fps" in self.fields.model_fields_set else None

    @property
    def convert(self) -> Convert | None:
        tasks = (question.task for question in self.questions.values())
        return next((task for task in tasks if isinstance(task, Convert)), None)


class Logprob(NamedTuple):
    """A token's text and logprob, with those of its likeliest alternatives."""

    piece: bytes
    logprob: float
    alternatives: Sequence[tuple[bytes, float]] = ()


class ToolCall(NamedTuple):
    name: str
    arguments: str  # JSON


class PartialText(NamedTuple):
    """The whole text so far of a page that is being written. The finished page may differ."""

    file: int
    page: int
    text: str


class Delta(NamedTuple):
    """What an answer has gained. Only its `partial` may be taken back."""

    content: str = ""
    reasoning: str = ""
    call: ToolCall | None = None
    logprobs: Sequence[Logprob] = ()
    partial: PartialText | None = None  # only if the request has `partial_text`


@dataclass
class Answer:
    """What a task made of one question, and the tokens that it took."""

    text: str = ""
    reasoning: str = ""
    finish_reason: str = "stop"
    calls: list[ToolCall] = field(default_factory=list)
    logprobs: list[Logprob] = field(default_factory=list)
    reply: Reply = field(default_factory=Reply)  # only the task's own fields, such as `data`
    notices: list[Notice] = field(default_factory=list)
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int = 0
    draft_tokens_accepted: int = 0
    shared_tokens: int = 0  # of the prompt, prefilled for an earlier question


class PictureRow(NamedTuple):
    file: int
    page: int
    page_count: int
    width: int
    height: int
    tokens: int


class ClipRow(NamedTuple):
    width: int
    height: int
    frames: int
    tokens: int


class Timings(NamedTuple):
    queue_ms: int
    first_token_ms: int
    total_ms: int


class PageOutcome(NamedTuple):
    """What came of one page, with `each_page`."""

    file: int
    page: int
    page_count: int
    outcome: "Outcome | RequestError"

    def answers(self) -> list[Answer]:
        """The page's answers that did not fail."""
        found = self.outcome.answers.values() if isinstance(self.outcome, Outcome) else ()
        return [answer for answer in found if isinstance(answer, Answer)]


class Paging(NamedTuple):
    """The pages that an `each_page` request read, and those that it left for the next."""

    pages: list[PageOutcome]
    next_pages: str | None
    form: str | None  # that they were converted to


@dataclass(frozen=True)
class Outcome:
    """What came of a request. Each dialect makes its reply of this."""

    answers: dict[str, Answer | RequestError]
    pictures: list[PictureRow]
    clips: list[ClipRow]
    notices: list[Notice]
    timings: Timings
    estimated_ms: int  # the prediction of `first_token_ms`
    paging: Paging | None = None  # with `each_page`, when `answers` are those of all pages

    def usage(self) -> dict[str, int]:
        """The tokens of all answers. What the questions share counts once."""
        answers = [answer for answer in self.answers.values() if isinstance(answer, Answer)]
        return {
            "prompt_tokens": sum(a.prompt_tokens - a.shared_tokens for a in answers),
            "completion_tokens": sum(a.completion_tokens for a in answers),
            "cached_tokens": sum(a.cached_tokens for a in answers),
            "draft_tokens_accepted": sum(a.draft_tokens_accepted for a in answers),
        }
