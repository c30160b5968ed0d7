"""The scoring dialect's reply. The models describe it, for swagger3.json and the tests."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from processing.errors import Code, Notice, RequestError

from ..service.request import Answer, Outcome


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
    model: str
    usage: Usage
    images: list[ImageRow]
    videos: list[VideoRow] | None = None
    warnings: list[Notice]
    timings: Timings


def circumstances(outcome: Outcome, notices: list[Notice]) -> dict[str, Any]:
    """The fields that both dialects add to an answer."""
    videos = {"videos": [row._asdict() for row in outcome.clips]} if outcome.clips else {}
    return {
        "images": [row._asdict() for row in outcome.pictures],
        **videos,
        "warnings": [vars(notice) for notice in (*outcome.notices, *notices)],
        "timings": outcome.timings._asdict(),
    }


def only_answer(outcome: Outcome) -> Answer:
    [answer] = outcome.answers.values()
    if isinstance(answer, RequestError):
        raise answer
    return answer


def scoring_reply(outcome: Outcome, model: str, named: bool) -> dict[str, Any]:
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
