"""The one internal request that every dialect becomes, and the answers that come back."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from plugins.markup import Message
from processing.errors import Notice, RequestError
from processing.pages import Pages


class Upload(NamedTuple):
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
    schema: dict[str, Any]
    show_schema: bool = True
    param: str = "schema"
    as_printed: bool = False  # whether dates and amounts may be copied, and then converted
    locale: str | None = None
    recheck: bool = False  # whether doubtful fields are asked for again
    default_prompt: bool = False  # whether the caller gave none
    checked: bool = False  # whether the schema is a preset's, which has `checks`


class Classify(NamedTuple):
    labels: Mapping[str, str | None]  # with their descriptions
    multiple: bool = False


class Locate(NamedTuple):
    target: str


class Convert(NamedTuple):
    form: Literal["markdown", "text"]
    text_layer: bool = False
    default_prompt: bool = True  # whether the caller gave none, and so the family's is used
    default_budget: bool = True  # likewise, of `max_image_tokens`


class Tool(NamedTuple):
    name: str
    description: str
    parameters: dict[str, Any]
    strict: bool = False


class Tools(NamedTuple):
    offered: Sequence[Tool]
    choice: Literal["auto", "none", "required"] = "auto"
    only: str | None = None  # the one that must be called
    parallel: bool = True
    allowed: Collection[str] | None = None  # those that may be called, if not all


@dataclass(frozen=True)
class Question:
    messages: list[Message]
    task: Extract | Classify | Locate | Convert | None = None
    tools: Tools | None = None
    max_tokens: int | None = None  # None for what the context allows
    sampling: Mapping[str, Any] = field(default_factory=dict)  # those of `Sampling` that were given
    stop: Sequence[str] = ()
    thinking: bool | None = None
    stop_on_repetition: bool = True
    top_logprobs: int | None = None  # None for no logprobs
    notices: Sequence[Notice] = ()
    skip_special_tokens: bool = True


@dataclass(frozen=True)
class Request:
    uploads: list[Upload]
    questions: dict[str, Question]
    max_image_tokens: int
    deadline_ms: float
    min_image_tokens: int | None = None
    pages: Pages = field(default_factory=Pages)
    fps: float | None = None  # None for the plugin's
    named: bool = False  # whether the caller named its questions, so that each may fail alone
    skip_blank: bool | None = None  # None for the setting's
    each_page: bool = False
    stream: bool = False  # whether its pages are sent as they end
    cacheable: bool = True  # whether its pictures and prefixes are kept for later requests

    @property
    def convert(self) -> Convert | None:
        tasks = (question.task for question in self.questions.values())
        return next((task for task in tasks if isinstance(task, Convert)), None)


class Logprob(NamedTuple):
    piece: bytes
    logprob: float
    alternatives: Sequence[tuple[bytes, float]] = ()


class ToolCall(NamedTuple):
    name: str
    arguments: str  # JSON


class Delta(NamedTuple):
    """What an answer has gained, and will never take back."""

    content: str = ""
    reasoning: str = ""
    call: ToolCall | None = None
    logprobs: Sequence[Logprob] = ()


@dataclass
class Answer:
    text: str = ""
    reasoning: str = ""
    finish_reason: str = "stop"
    calls: list[ToolCall] = field(default_factory=list)
    logprobs: list[Logprob] = field(default_factory=list)
    fields: dict[str, Any] = field(default_factory=dict)  # what its task adds to a reply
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


class Page(NamedTuple):
    file: int
    page: int
    page_count: int
    outcome: "Outcome | RequestError"

    def answers(self) -> list[Answer]:
        """Those that did not fail."""
        found = self.outcome.answers.values() if isinstance(self.outcome, Outcome) else ()
        return [answer for answer in found if isinstance(answer, Answer)]


class Paging(NamedTuple):
    pages: list[Page]
    next_pages: str | None
    form: str | None  # that they were converted to


@dataclass(frozen=True)
class Outcome:
    answers: dict[str, Answer | RequestError]
    pictures: list[PictureRow]
    clips: list[ClipRow]
    notices: list[Notice]
    timings: Timings
    estimated_ms: int  # the prediction of `first_token_ms`
    paging: Paging | None = None  # with `each_page`, when `answers` are those of all pages

    def usage(self) -> dict[str, int]:
        """What the questions share counts once."""
        answers = [answer for answer in self.answers.values() if isinstance(answer, Answer)]
        return {
            "prompt_tokens": sum(a.prompt_tokens - a.shared_tokens for a in answers),
            "completion_tokens": sum(a.completion_tokens for a in answers),
            "cached_tokens": sum(a.cached_tokens for a in answers),
            "draft_tokens_accepted": sum(a.draft_tokens_accepted for a in answers),
        }
