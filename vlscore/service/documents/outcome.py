"""One outcome, made of the answers about a request's documents."""

import json
import time
from collections.abc import Sequence

from processing.errors import Notice, RequestError
from processing.pages import Pages

from ...contract.reply import Error, Reply, ReplyWarning, Subdocument
from ...contract.request import Answer, Outcome, Timings
from ...invoices.documents import file_reply
from ..each_page import Place

_USAGE = "prompt_tokens", "completion_tokens", "cached_tokens", "draft_tokens_accepted"
_NOT_REPEATED = {"pages", "files", "warnings", "finish_reason", "error"}  # in `Answer.reply`


def answer_in(outcome: Outcome) -> Reply:
    """An ordinary request's only answer, with all its warnings. If it failed, that is raised."""
    answer = outcome.answers[""]
    if isinstance(answer, RequestError):
        raise answer
    # The task's own warning is for pages that nobody has split.
    notices = [n for n in (*outcome.notices, *answer.notices) if n.code != "several_documents"]
    warnings = list(map(ReplyWarning.of, notices))
    more = {"result": answer.text, "finish_reason": answer.finish_reason, "warnings": warnings}
    return answer.reply.model_copy(update=more)


def subdocument(reply: Reply, places: Sequence[Place], has_files: bool) -> Subdocument:
    files = {"files": [place.file for place in places]} if has_files else {}
    fields = {key: value for key, value in reply.as_json().items() if key != "result"}
    return Subdocument(pages=[place.page for place in places], **files, **fields)


def unread(places: Sequence[Place], has_files: bool) -> Subdocument:
    """What stands for the documents that the deadline left."""
    spelled = Pages.spelling([place[:2] for place in places], has_files)
    message = (
        f'The deadline came before these pages were read. Ask again with `pages` set to "{spelled}"'
        ", or use `vlscore batch`, which does."
    )
    error = Error(code="deadline_too_short", message=message, param="deadline_ms", retryable=True)
    return subdocument(Reply(error=error), places, has_files)


def outcome_of(
    documents: Sequence[Subdocument], outcomes: Sequence[Outcome], arrived: float
) -> Outcome:
    """`outcomes` are those of the ordinary requests that read the documents."""
    answers = [a for each in outcomes for a in each.answers.values() if isinstance(a, Answer)]
    answer = Answer(reasoning=answers[0].reasoning if answers else "")
    for name in _USAGE:
        setattr(answer, name, sum(getattr(each, name) for each in answers))
    if documents:
        reply = file_reply(documents)
        answer.finish_reason = reply.finish_reason
        answer.text = json.dumps(reply.data, ensure_ascii=False)
        if reply.data is None and answers and not documents[0].error:
            answer.text = answers[0].text
        answer.notices = [Notice(w.code, w.message, w.pointer) for w in reply.warnings]
        answer.reply = Reply(**reply.model_dump(exclude_unset=True, exclude=_NOT_REPEATED))
    now = round((time.monotonic() - arrived) * 1000)
    timings = outcomes[0].timings._replace(total_ms=now) if outcomes else Timings(0, now, now)
    rows = {row[:2]: row for outcome in outcomes for row in outcome.pictures}
    pictures = [rows[place] for place in sorted(rows)]
    estimate = outcomes[0].estimated_ms if outcomes else 0
    return Outcome({"": answer}, pictures, [], [], timings, estimate)
