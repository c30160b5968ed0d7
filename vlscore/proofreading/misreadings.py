"""Words that the model spelt otherwise than the page, told by the right words around them."""

from bisect import bisect
from collections.abc import Sequence
from itertools import pairwise

from rapidfuzz import fuzz

from .passages import Edit, Passage
from .printed import Printed
from .tokens import are_spelt_alike, figures, is_figure, letters

_FEW = 3  # tokens, which their neighbours alone identify
_ALIKE, _VERY_ALIKE = 50, 70  # of 100: with a right word beside them, and with none
_NEAREST = 12  # free stretches each way that a passage with no right word is compared with


def pair(passage: Passage, gap: range, printed: Printed, places: range) -> None:
    """Takes the model's tokens in `gap` for those at `places`, and notes an edit if they differ."""
    passage.settled.update(gap)
    passage.others += places
    printed.claim(places, passage.block)
    if passage.has_formula(gap):
        return
    left, right = passage.place(gap.start - 1), passage.place(gap.stop)
    if left == places.start - 1 and right == places.stop:  # with the punctuation at either end
        start, stop = passage.tokens[gap.start - 1].stop, passage.tokens[gap.stop].start
        first, last = printed.tokens[left].stop, printed.tokens[right].start
    else:
        start, stop = passage.tokens[gap[0]].start, passage.tokens[gap[-1]].stop
        first, last = printed.tokens[places[0]].start, printed.tokens[places[-1]].stop
    written, true = passage.text[start:stop], printed.between(first, last)
    is_same_number = figures(written) == figures(true) or (
        figures(_sign(passage.text, start) + written) == figures(_sign(printed.text, first) + true)
    )
    # The model sees that a digit is raised, where the page's words may not say so.
    is_same_number |= any(letter.isnumeric() and not letter.isdecimal() for letter in written)
    if not (is_same_number and are_spelt_alike(written, true)):
        passage.edits.append(Edit(start, stop, true))


def _sign(text: str, at: int) -> str:
    """A dash that a space parts from the number at `at`."""
    return "-" if text[max(0, at - 2) : at] in ("- ", "\u2212 ", "\u2013 ") else ""


def pair_enclosed(passage: Passage, printed: Printed, most: float = float("inf")) -> None:
    """Pairs what lies between two right words, if neither side has more tokens than `most`."""
    known = [(at, place) for at, place in enumerate(passage.places) if place is not None]
    for (before, left), (after, right) in pairwise(known):
        gap, places = range(before + 1, after), range(left + 1, right)
        if not (left < right and (gap or places) and max(len(gap), len(places)) <= most):
            continue
        is_open = all(map(passage.is_open, gap)) and all(map(printed.is_free, places))
        if not (is_open and printed.are_together(left, right)):
            continue
        if gap and places:
            is_pair = _are_alike(passage, gap, printed, places)
        else:  # words left out, or added where a line of print has no room for them
            is_one_line = printed.tokens[left].level == printed.tokens[right].level
            is_pair = most > _FEW and (bool(places) or is_one_line)
        if is_pair:
            pair(passage, gap, printed, places)


def pair_short_enclosed(passage: Passage, printed: Printed) -> None:
    """To be done before single words are looked for, which a misread one might find elsewhere."""
    pair_enclosed(passage, printed, most=1)


def pair_the_rest(passages: Sequence[Passage], printed: Printed) -> None:
    """Pairs each gap with the free words beside its neighbour's, or else with a like stretch."""
    stretches = printed.free_stretches()
    starting = {places.start: places for places in stretches}
    ending = {places.stop: places for places in stretches}
    last = -1
    for passage in passages:
        for gap in passage.gaps():
            left, right = passage.place(gap.start - 1), passage.place(gap.stop)
            beside = []
            if left is not None and printed.are_together(left, left + 1):
                beside.append(starting.get(left + 1))
            if right is not None and printed.are_together(right, right - 1):
                beside.append(ending.get(right))
            last = last if left is None else left
            at = bisect(stretches, last, key=lambda places: places.start)
            near = stretches[max(0, at - _NEAREST) : at + _NEAREST]
            if places := _counterpart(passage, gap, printed, beside, near, last):
                pair(passage, gap, printed, places)
                last = places[-1]
        last = max(passage.found, default=last)


def _counterpart(
    passage: Passage,
    gap: range,
    printed: Printed,
    beside: list[range | None],
    near: list[range],
    last: int,
) -> range | None:
    """The free stretch that a gap stands for. `last` is the place of the token before the gap."""
    for places in beside:
        if places and printed.is_free(places[0]) and _are_alike(passage, gap, printed, places):
            return places
    written = passage.spelling(gap)
    scored = []
    for places in near:
        if printed.is_free(places[0]):
            score = _likeness(written, printed.spelling(places))
            # Two numbers are often alike by chance, so one must also stand in the other's place.
            may_be_elsewhere = not is_figure(written) or len(written) > 2 * _FEW
            is_in_place = places.start == last + 1 and score >= _ALIKE
            if is_in_place or (may_be_elsewhere and score >= _VERY_ALIKE):
                scored.append((score, places))
    return max(scored, key=lambda each: each[0])[1] if scored else None


def _are_alike(passage: Passage, gap: range, printed: Printed, places: range) -> bool:
    """Whether a gap can be a reading of the free words at its place, and not text of its own."""
    if passage.has_formula(gap) or len(gap) <= _FEW:
        return True
    return _likeness(passage.spelling(gap), printed.spelling(places)) >= _ALIKE


def _likeness(one: str, other: str) -> float:
    return fuzz.ratio(letters(one[:2000]), letters(other[:2000]))
