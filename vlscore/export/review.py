"""Which values of a reply need a person's eye, and why."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from processing.errors import quoted

from ..batch.results import Row
from ..evaluation.answers import multi_label_questions, values_in
from ..extraction.confidence import leaves, pointer
from ..invoices.checks import suspects

# The warnings that concern a whole reply.
_MISSED = "content_not_shown page_incomplete lines_cut_short sources_incomplete no_data".split()


class Doubt(NamedTuple):
    reason: str
    pointers: tuple[str, ...] = ()  # into `data_of`; none if it concerns the whole reply


def data_of(reply: Row) -> Any:
    """What any task's reply says, in the shape of `data`."""
    if "data" in reply:
        return reply["data"]
    if "objects" in reply:
        sides = "left", "top", "right", "bottom"
        found = [
            {"label": each["label"], **dict(zip(sides, each["box"], strict=True))}
            for each in reply["objects"]
        ]
        return {"objects": found}
    return {"result": reply["result"]} if "result" in reply else None


def confidence_of(reply: Row) -> dict[str, float]:
    if reply.get("probabilities"):
        return {"/result": values_in(reply, multi_label_questions([reply]))[()].confidence or 0}
    return reply.get("confidence") or {}


def doubts(reply: Row, review_below: float) -> Iterator[Doubt]:
    if "error" in reply:
        yield Doubt(f"{reply['error']['code']}: {reply['error']['message']}")
        return
    data, scores, warnings = data_of(reply), confidence_of(reply), reply.get("warnings", [])
    missed = [Doubt(warning["message"]) for warning in warnings if warning["code"] in _MISSED]
    yield from missed
    if not missed and reply.get("finish_reason", "stop") != "stop":
        yield Doubt(f"The answer was cut short ({reply['finish_reason']}).")
    elif not missed and data is None:
        yield Doubt("There is no data.")
    for check in reply.get("checks") or ():
        if not check["passed"]:
            yield Doubt(check["message"], tuple(suspects(check["name"], data)))

    # With no source at all, the file may be a picture, which has no text to look in.
    sources = (
        reply.get("sources") if all(w["code"] != "sources_incomplete" for w in warnings) else {}
    )
    values = {pointer(path): value for path, value in leaves(data)}
    for place in values | scores:
        named = f"{quoted(place, 200)} "
        reasons = [
            f"It {warning['message'].removeprefix(named)}"
            for warning in warnings
            if warning["message"].startswith(named)
        ]
        if sources and place not in sources and _could_be_printed(values.get(place)):
            reasons.append("It was not found in the document's text.")
        if scores.get(place, 1) < review_below:
            reasons.append(f"Its confidence is below {review_below:g}.")
        if reasons:
            yield Doubt(" ".join(reasons), (place,))


def _could_be_printed(value: Any) -> bool:
    return type(value) in (str, int, float) and value != ""
