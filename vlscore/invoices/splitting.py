"""Where one document ends and the next begins, in a file that may hold several.

Each page is weighed against the document so far, so a file is split as it is read. No single cue
decides: vendors repeat their title on every page, and number a whole print run from 1.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from .page_cues import Cues

_ENOUGH = 3  # points, to begin a document
_CLOSE = 1, 2, 3  # points that leave a doubt either way
_FEWEST_LINES = 3  # with amounts, to make a bill of a page with no title, number or total
_COPY = 0.85  # of their words, shared by a page and its copy
_SAME_LETTERHEAD = 0.5
_OTHER_PAPER = 0.1  # of a side's length. Letter and A4 differ by less


class Verdict(NamedTuple):
    """Whether a page begins a document."""

    is_new: bool
    is_sure: bool = True


def split(pages: Iterable[Cues]) -> list[range]:
    """The pages of each document, counted from 0."""
    starts, document = list[int](), list[Cues]()
    for at, page in enumerate(pages):
        if not document or verdict(document, page).is_new:
            starts.append(at)
            document = []
        document.append(page)
    return list(map(range, starts, [*starts[1:], starts[-1] + len(document)])) if starts else []


def verdict(document: Sequence[Cues], page: Cues) -> Verdict:
    """Whether `page` begins a document, or belongs to the one whose pages come before it."""
    printed = [each for each in document if not each.is_blank]
    if page.is_blank or not printed:
        return Verdict(False)
    if not (page.is_known and any(each.is_known for each in printed)):
        return Verdict(False, is_sure=False)
    # A cover letter goes with the invoice after it, and terms with the one before them.
    if not any(each.priced_rows or each.number for each in printed):
        return Verdict(False, is_sure=all(each.is_known for each in printed))
    if not (page.number or _is_titled(page) or page.totals or page.priced_rows >= _FEWEST_LINES):
        is_like_a_bill = page.has_figures and page.is_dated and page.names_a_company
        return Verdict(
            False, is_sure=bool(page.title or (page.page_number or 1) > 1) or not is_like_a_bill
        )
    if _is_copy(printed, page):
        return Verdict(True)
    points = sum(_numbering(printed[-1], page)) + sum(_identity(printed, page))
    points += sum(_layout(printed, page)) + document[-1].is_blank
    if points >= _ENOUGH:
        return Verdict(True, is_sure=points not in _CLOSE)
    # Even under the same number, a first page after a total may be a corrected invoice.
    begins_again = _is_titled(page) and (page.page_number or 1) == 1 and bool(printed[-1].totals)
    return Verdict(False, is_sure=points not in _CLOSE and (page.continues or not begins_again))


def _is_copy(document: Sequence[Cues], page: Cues) -> bool:
    """Whether the first page comes again, as an original and its duplicate are printed together."""
    first = document[0]
    has_ended = any(each.totals for each in document)
    is_alike = _likeness(first.words, page.words) >= _COPY and first.totals == page.totals
    return has_ended and is_alike and first.page_number == page.page_number


def _numbering(last: Cues, page: Cues) -> Iterator[int]:
    """Points from the pages' own numbers, and from sums that are carried over."""
    if page.page_number == 1:
        yield 3
    elif page.page_number:
        yield -6 if page.page_number - 1 == (last.page_number or 1) else -3
    if last.page_number and last.page_count:
        yield 2 if last.page_number == last.page_count else -2
    if last.is_continued or page.continues:
        yield -4


def _identity(document: Sequence[Cues], page: Cues) -> Iterator[int]:
    """Points from the invoice's number and its total."""
    numbered = next((each for each in document if each.number), None)
    totals = frozenset().union(*(each.totals for each in document))
    if numbered and numbered.number in page.numbers:
        # A credit note may name the invoice that it cancels, and two vendors may use one number.
        is_another = _is_titled(page) and _is_titled(numbered) and page.title != numbered.title
        yield -6 if not is_another else 0 if page.number == numbered.number else 5
    elif page.number:
        yield 5 if numbered else 2
    elif page.totals & totals and not _is_like_the_first(document[0], page):
        yield -3  # a payment slip, or the details behind a summary
    yield 2 if totals else -2


def _layout(document: Sequence[Cues], page: Cues) -> Iterator[int]:
    """Points for looking like a first page."""
    first = document[0]
    has_same_letterhead = _likeness(first.letterhead, page.letterhead) >= _SAME_LETTERHEAD
    if _is_titled(page):
        yield 2
    elif has_same_letterhead and _is_titled(first):
        yield -2  # this vendor's first pages have a title
    elif not page.number:
        yield -1
    if page.names_a_company and (not has_same_letterhead or not _is_titled(first)):
        yield 1
    yield bool(page.totals) + page.is_dated - 2 * page.begins_with_lines
    sides = zip(sorted(document[-1].size), sorted(page.size), strict=True)
    yield not all(math.isclose(one, other, rel_tol=_OTHER_PAPER) for one, other in sides)


def _is_like_the_first(first: Cues, page: Cues) -> bool:
    has_same_letterhead = _likeness(first.letterhead, page.letterhead) >= _SAME_LETTERHEAD
    return has_same_letterhead and page.title == first.title and page.is_dated


def _is_titled(page: Cues) -> bool:
    return page.title not in (None, "other")


def _likeness(one: frozenset[str], other: frozenset[str]) -> float:
    return len(one & other) / (len(one | other) or 1)
