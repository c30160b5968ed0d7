"""The scoring dialect's reply, made from the service's outcome."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from processing.errors import Notice, RequestError
from processing.markdown import remark
from processing.pages import MOST_PAGES

from ..contract.reply import PageReply, Reply, ReplyWarning, Timings, Usage
from ..contract.request import Answer, Outcome, PageOutcome


def circumstances(outcome: Outcome, notices: list[Notice]) -> dict[str, Any]:
    """The fields that both dialects add to an answer, as JSON."""
    videos = {"videos": [row._asdict() for row in outcome.clips]} if outcome.clips else {}
    return {
        "images": [row._asdict() for row in outcome.pictures],
        **videos,
        "warnings": [ReplyWarning.of(notice).as_json() for notice in (*outcome.notices, *notices)],
        "timings": outcome.timings._asdict(),
    }


def only_answer(outcome: Outcome) -> Answer:
    """The answer to a request with no `questions`. If it failed, its error is raised."""
    [answer] = outcome.answers.values()
    if isinstance(answer, RequestError):
        raise answer
    return answer


def scoring_reply(outcome: Outcome, model: str, named: bool) -> Reply:
    """The reply for an outcome. `named` says whether the request had `questions`."""
    if paging := outcome.paging:
        pages = [page_reply(page, model, named) for page in paging.pages]
        reply = paged_reply(pages, paging.form, Timings(**outcome.timings._asdict()))
        reply.model, reply.next_pages = model, paging.next_pages
        if paging.next_pages:
            reply.finish_reason = "length" if len(pages) == MOST_PAGES else "deadline"
        return reply
    if not named:
        return _reply(only_answer(outcome), outcome, model)
    answers = {
        name: Reply.of_error(answer)
        if isinstance(answer, RequestError)
        else _reply(answer, outcome, model)
        for name, answer in outcome.answers.items()
    }
    usage = Usage(**outcome.usage())
    return Reply(answers=answers, model=model, usage=usage, **circumstances(outcome, []))


def page_reply(page: PageOutcome, model: str, named: bool) -> PageReply:
    place = {"file": page.file, "page": page.page, "page_count": page.page_count}
    outcome = page.outcome
    if isinstance(outcome, Outcome) and not named and isinstance(outcome.answers[""], RequestError):
        outcome = outcome.answers[""]
    if isinstance(outcome, RequestError):
        return PageReply.of_error(outcome, **place)
    return PageReply.model_validate(place | scoring_reply(outcome, model, named).as_json())


def paged_reply(pages: Sequence[PageReply], converted_to: str | None, timings: Timings) -> Reply:
    """One reply of a document's pages, whether one request read them or several."""
    usage = Counter(dict.fromkeys(Usage.model_fields, 0))
    for page in pages:
        usage.update(page.usage.as_json())
    reasons = (a.finish_reason for page in pages for a in page.each_answer() if a.is_cut_short)
    distinct = {(w.code, w.message): w for page in pages for w in page.warnings}
    warnings = list(distinct.values())
    if failed := sum(page.error is not None for page in pages):
        message = f"{failed} of {len(pages)} pages failed. Each has its `error` in `pages`."
        warnings.append(ReplyWarning(code="pages_failed", message=message))
    reply = Reply(
        finish_reason=next(reasons, "stop"),
        pages=list(pages),
        next_pages=None,
        model=next((page.model for page in pages if page.model), None),
        usage=Usage(**usage),
        images=[image for page in pages for image in page.images],
        warnings=warnings,
        timings=timings,
    )
    if converted_to:
        reply.result = joined(pages, converted_to)
    return reply


def joined(pages: Iterable[PageReply], form: str) -> str:
    """Converted pages as one text, in which a page that failed leaves a mark."""
    texts = (
        remark(f"Page {page.page} could not be read ({page.error.code}).", form)
        if page.error
        else page.result
        for page in pages
    )
    return "\n\n".join(filter(None, texts))


def _reply(answer: Answer, outcome: Outcome, model: str) -> Reply:
    return Reply(
        result=answer.text,
        **({"reasoning": answer.reasoning} if answer.reasoning else {}),
        finish_reason=answer.finish_reason,
        **answer.reply.as_json(),
        model=model,
        usage=Usage(**{name: getattr(answer, name) for name in Usage.model_fields}),
        **circumstances(outcome, answer.notices),
    )
