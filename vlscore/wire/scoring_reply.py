"""The scoring dialect's reply. The models describe it, for swagger3.json and the tests."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from pydantic import BaseModel, Field

from processing.errors import Code, Notice, RequestError
from processing.markdown import remark
from processing.pages import MOST_PAGES

from ..contract.reply import ReplyWarning
from ..contract.request import Answer, Outcome, Page, Paging


class Usage(BaseModel):
    prompt_tokens: int
    completion_tokens: int
    cached_tokens: int = Field(description="Prompt tokens whose features or state were cached.")
    draft_tokens_accepted: int = Field(description="Output tokens that came from a verified draft.")


class Size(BaseModel):
    width: int
    height: int
    tokens: int


class ImageRow(Size):
    """A picture or a page: its upright size as sent, and the tokens that it got."""

    file: int
    page: int
    page_count: int


class VideoRow(Size):
    frames: int


class Timings(BaseModel):
    queue_ms: int
    first_token_ms: int
    total_ms: int


class Found(BaseModel):
    label: str
    box: list[int] = Field(description="Left, top, right and bottom, in the picture as sent.")


class Source(BaseModel):
    file: int
    page: int
    box: list[int] = Field(description="Left, top, right and bottom, in the page's points.")
    text: str = Field(description="The value as it is printed.")


class Check(BaseModel):
    name: str
    passed: bool
    message: str


class Error(BaseModel):
    code: Code
    message: str
    param: str | None
    retryable: bool
    estimated_ms: int | None = None


class ErrorReply(BaseModel):
    error: Error


class Reply(BaseModel):
    """A task's fields come only with that task. With `questions`, `answers` replaces `result`."""

    result: str | None = None
    reasoning: str | None = None
    finish_reason: Literal["stop", "length", "deadline", "repetition"] | None = None
    data: Any = None
    confidence: dict[str, float] | None = None
    min_confidence: float | None = None
    sources: dict[str, Source] | None = Field(
        None, description="By JSON pointer, for each value that a PDF's visible text holds."
    )
    checks: list[Check] | None = None
    probabilities: dict[str, float] | None = None
    label_mass: float | None = Field(
        None, description="The probability of all labels together. If it is low, none fits."
    )
    objects: list[Found] | None = None
    answers: dict[str, "Reply | ErrorReply"] | None = None
    pages: list["PageReply | PageError"] | None = Field(None, description="In order, with no gap.")
    next_pages: str | None = Field(None, description="The `pages` that are still to be read.")
    model: str
    usage: Usage
    images: list[ImageRow]
    videos: list[VideoRow] | None = None
    warnings: list[Notice]
    timings: Timings


class Place(BaseModel):
    file: int
    page: int
    page_count: int


class PageReply(Place, Reply):
    origin: Literal["model", "text_layer"] | None = Field(None, alias="from")
    margins: list[str] | None = Field(None, description="Running heads and feet, not in `result`.")


class PageError(Place, ErrorReply):
    pass


def circumstances(outcome: Outcome, notices: list[Notice]) -> dict[str, Any]:
    """The fields that both dialects add to an answer."""
    videos = {"videos": [row._asdict() for row in outcome.clips]} if outcome.clips else {}
    return {
        "images": [row._asdict() for row in outcome.pictures],
        **videos,
        "warnings": [ReplyWarning.of(notice).as_json() for notice in (*outcome.notices, *notices)],
        "timings": outcome.timings._asdict(),
    }


def only_answer(outcome: Outcome) -> Answer:
    [answer] = outcome.answers.values()
    if isinstance(answer, RequestError):
        raise answer
    return answer


def scoring_reply(outcome: Outcome, model: str, named: bool) -> dict[str, Any]:
    if outcome.paging:
        return _paged_reply(outcome, outcome.paging, model, named)
    if not named:
        return _reply(only_answer(outcome), outcome, model)
    answers = {
        name: answer.as_json()
        if isinstance(answer, RequestError)
        else _reply(answer, outcome, model)
        for name, answer in outcome.answers.items()
    }
    return {
        "answers": answers,
        "model": model,
        "usage": outcome.usage(),
        **circumstances(outcome, []),
    }


def page_reply(page: Page, model: str, named: bool) -> dict[str, Any]:
    place = {name: getattr(page, name) for name in Place.model_fields}
    outcome = page.outcome
    if isinstance(outcome, Outcome) and not named and isinstance(outcome.answers[""], RequestError):
        outcome = outcome.answers[""]
    if isinstance(outcome, RequestError):
        return place | outcome.as_json()
    return place | scoring_reply(outcome, model, named)


def joined(pages: Iterable[Mapping[str, Any]], form: str) -> str:
    """Converted pages as one text, in which a page that failed leaves a mark."""
    texts = (
        remark(f"Page {page['page']} could not be read ({page['error']['code']}).", form)
        if "error" in page
        else page["result"]
        for page in pages
    )
    return "\n\n".join(filter(None, texts))


def _paged_reply(outcome: Outcome, paging: Paging, model: str, named: bool) -> dict[str, Any]:
    pages = [page_reply(page, model, named) for page in paging.pages]
    answers = [answer for page in paging.pages for answer in page.answers()]
    reasons = [answer.finish_reason for answer in answers if answer.finish_reason != "stop"]
    if paging.next_pages:
        reasons.insert(0, "length" if len(pages) == MOST_PAGES else "deadline")
    notices = [Notice(**warning) for page in pages for warning in page.get("warnings", ())]
    if failed := sum("error" in page for page in pages):
        message = f"{failed} of {len(pages)} pages failed. Each has its `error` in `pages`."
        notices.append(Notice("pages_failed", message))
    return {
        **({"result": joined(pages, paging.form)} if paging.form else {}),
        "finish_reason": next(iter(reasons), "stop"),
        "pages": pages,
        "next_pages": paging.next_pages,
        "model": model,
        "usage": outcome.usage(),
        **circumstances(outcome, list(dict.fromkeys(notices))),
    }


def _reply(answer: Answer, outcome: Outcome, model: str) -> dict[str, Any]:
    usage = {name: getattr(answer, name) for name in Usage.model_fields}
    return {
        "result": answer.text,
        **({"reasoning": answer.reasoning} if answer.reasoning else {}),
        "finish_reason": answer.finish_reason,
        **answer.fields,
        "model": model,
        "usage": usage,
        **circumstances(outcome, answer.notices),
    }
