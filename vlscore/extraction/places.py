"""The places in a request's pages at which one value is printed."""

import math
from bisect import bisect_left
from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import regex
from babel.numbers import get_currency_symbol

from ..values.amounts import as_decimal, read_amount
from ..values.conventions import Conventions
from ..values.dates import iso_date
from .page_index import PageIndex, Query
from .printed_line import Match

_TAKEN = 0.5  # lines: how much further away a place seems if another value has it


class PageNumber(NamedTuple):
    file: int  # from 0
    page: int  # from 1


class Place(NamedTuple):
    """One place of a value."""

    page: PageNumber
    match: Match
    fit: tuple[bool, bool]  # whether it stands alone in its line, and is spelt as the value is

    @property
    def row(self) -> tuple[PageNumber, int]:
        return self.page, self.match.pieces[0].line.row

    def lines_from(self, other: "Place") -> float:
        """How far it is above or below another place, in heights of its line."""
        if self.page != other.page:
            return math.inf
        if self.row == other.row:
            return 0
        _, top, _, bottom = self.match.pieces[0].line.box
        first, last = other.match.pieces[0].line.box[1], other.match.pieces[-1].line.box[3]
        middle = (top + bottom) / 2
        return max(0, first - middle, middle - last) / max(1, bottom - top)


class Places:
    """All of a value's places, in reading order."""

    def __init__(
        self,
        value: Any,
        pages: Mapping[PageNumber, PageIndex],
        conventions: Conventions,
        either_sign: bool = False,
    ) -> None:
        figures = figures_of(value, conventions)
        if either_sign:
            figures = [*figures, *(-f for f in figures if isinstance(f, Decimal) and f)]
        texts = _spellings(value, figures)
        found = {
            Place(number, match, (_is_alone(match), match.text == value)): None
            for number, page in pages.items()
            for match in _matches(figures, texts, page)
        }
        self.all = sorted(found, key=lambda place: (place.row, place.match.pieces[0].line.box))

    @cached_property
    def by_row(self) -> dict[tuple[PageNumber, int], list[Place]]:
        return {row: list(places) for row, places in groupby(self.all, lambda place: place.row)}

    @cached_property
    def _rows(self) -> list[tuple[PageNumber, int]]:
        return list(self.by_row)

    def nearest(self, anchor: Place, taken: set[Match]) -> Place:
        """The place on the anchor's row or nearest to it, and one that is not taken if it can."""
        at = bisect_left(self._rows, anchor.row)
        near = (place for row in self._rows[max(0, at - 1) : at + 2] for place in self.by_row[row])
        return min(near, key=lambda p: p.lines_from(anchor) + _TAKEN * (p.match in taken))


def figures_of(value: Any, conventions: Conventions) -> list[date | Decimal]:
    """What a value stands for, if it is a number, a date, or a string with decimals."""
    if type(value) in (int, float):
        return [as_decimal(value)]
    if day := iso_date(value):
        return [day]
    has_decimals = isinstance(value, str) and regex.search(r"\d[.,]\d", value)
    return [*read_amount(value, conventions)] if has_decimals else []


def _spellings(value: Any, figures: list[date | Decimal]) -> list[Query]:
    """The texts that a value may be printed as. An amount is only ever looked up as a number."""
    if not isinstance(value, str) or any(isinstance(figure, Decimal) for figure in figures):
        return []
    if regex.fullmatch("[A-Z]{3}", value):
        sign = get_currency_symbol(value, "en")[-1]
        if not sign.isalpha():
            return [Query(value), Query(sign)]
    return [Query(value)]


def _matches(figures: list[date | Decimal], texts: list[Query], page: PageIndex) -> list[Match]:
    found = [match for figure in figures for match in page.figures.get(figure, ())]
    return found or [match for text in texts for match in page.find_text(text)]


def _is_alone(match: Match) -> bool:
    """Whether its lines hold no more beside it than a currency."""
    letters = sum(len(line.key) for line, _ in match.pieces)
    return letters <= sum(len(span) for _, span in match.pieces) + len("EUR")
