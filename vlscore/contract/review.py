"""The one rule for what in an answer needs a person's review, and why."""

from collections.abc import Container, Iterator
from typing import Any, NamedTuple

from .pointers import leaves, pointer
from .reply import Reply

REVIEW_BELOW = 0.9  # the default threshold of confidence
DERIVED = ("/currency_code", "/document_type")  # a preset works them out, so they are not printed

# Every other warning, a later release's included, is a reason for review.
_HARMLESS = {
    *("markers_dropped", "frames_reduced", "image_shrunk", "image_budget_exceeded"),
    *("max_new_tokens_reduced", "page_corrected", "page_text_left_out"),
}
_CUT_SHORT = {"page_incomplete", "lines_cut_short", "no_data"}  # their messages say so already


class Doubt(NamedTuple):
    """A reason for review."""

    reason: str
    pointers: tuple[str, ...] = ()  # into `data_of`; none if it concerns the whole answer


def data_of(answer: Reply) -> Any:
    """What any task's answer says, in the shape of an extraction's `data`."""
    if answer.is_extraction:
        return answer.data
    if answer.objects is not None:
        sides = "left", "top", "right", "bottom"
        found = [
            {"label": each.label, **dict(zip(sides, each.box, strict=True))}
            for each in answer.objects
        ]
        return {"objects": found}
    return None if answer.result is None else {"result": answer.result}


def confidence_of(answer: Reply) -> dict[str, float]:
    """Any task's scores, by pointer into `data_of`."""
    if not (shares := answer.probabilities.values()):
        return answer.confidence
    if answer.is_multi_label:
        return {"/result": min(max(share, 1 - share) for share in shares)}
    return {"/result": max(shares)}


def doubts(
    answer: Reply, review_below: float = REVIEW_BELOW, decided: Container[str] = ()
) -> Iterator[Doubt]:
    """The reasons to review one of `Reply.each_answer`: those of the whole, then of each value.

    `decided` holds the pointers of the values that a person has already accepted or corrected.
    """
    if answer.error:
        yield Doubt(f"{answer.error.code}: {answer.error.message}")
        return
    for warning in answer.warnings:
        if warning.pointer is None and warning.code not in _HARMLESS:
            yield Doubt(warning.message)
    yield from map(Doubt, _unwarned(answer))
    for check in answer.failed_checks:
        yield Doubt(check.message, tuple(check.pointers))
    values = _doubtful_values(answer, review_below)
    yield from (doubt for doubt in values if doubt.pointers[0] not in decided)


def remarks(answer: Reply) -> list[str]:
    """What to tell whoever is shown the answer: its error, or its warnings and failed checks."""
    if answer.error:
        return [answer.error.message]
    checks = [f"A check failed. {check.message}" for check in answer.failed_checks]
    return [*(warning.message for warning in answer.warnings), *checks, *_unwarned(answer)]


def _unwarned(answer: Reply) -> list[str]:
    """What is wrong with the whole answer, where no warning says so."""
    if any(warning.code in _CUT_SHORT for warning in answer.warnings):
        return []
    if answer.is_cut_short:
        return [f"The answer was cut short ({answer.finish_reason})."]
    return ["There is no data."] if data_of(answer) is None else []


def _doubtful_values(answer: Reply, review_below: float) -> Iterator[Doubt]:
    values = {pointer(path): value for path, value in leaves(data_of(answer))}
    scores, warned = confidence_of(answer), dict[str, list[str]]()
    for warning in answer.warnings:
        if warning.pointer is not None:
            warned.setdefault(warning.pointer, []).append(warning.message)
    # With no source at all, the file may have no text to look in.
    was_searched = answer.sources and all(w.code != "sources_incomplete" for w in answer.warnings)
    for place in values | scores | warned:
        reasons = warned.get(place, [])
        was_read = was_searched and _is_from_the_page(answer, place)
        if was_read and place not in answer.sources and _could_be_printed(values.get(place)):
            reasons = reasons or ["It was not found in the document's text."]
        if scores.get(place, 1) < review_below:
            reasons.append(f"Its confidence is below {review_below:g}.")
        if reasons:
            yield Doubt(" ".join(reasons), (place,))


def _is_from_the_page(answer: Reply, place: str) -> bool:
    """An e-invoice's values are exact, however they are printed. Checks compare the main ones."""
    is_stated = answer.origin == "xml" and answer.confidence.get(place) == 1
    return not (is_stated or (answer.origin and place in DERIVED))


def _could_be_printed(value: Any) -> bool:
    return type(value) in (str, int, float) and value != ""
