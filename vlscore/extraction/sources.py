"""`sources`: where each value of an answer is printed. It never changes the answer."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import date
from functools import cached_property
from typing import Any

import regex
from rapidfuzz import fuzz, process

from processing.errors import Notice
from processing.page import Page

from ..contract.pointers import Path, leaves, pointer
from ..values.conventions import UNKNOWN, Conventions
from ..values.text import fold
from .page_index import PageIndex
from .places import PageNumber, Place, Places, figures_of
from .printed_line import Match, searchable

_ITEM_LINES = 3  # how far from the rest of its item a count may stand
_LEAST_LIKENESS = 60  # of 100, of the nearest value to one that is not printed
# Documents print these with a minus and without, whichever sign the answer gives them.
_DEDUCTION = regex.compile(r"discount|rebate|allowance|rabatt|skonto|remise|descuento|korting")
_COUNT, _LETTERS = regex.compile(r"\d\d?(\.0)?"), regex.compile(r"\p{L}+")

Source = dict[str, Any]


class SourceFinder:
    """Looks values up in some pages. `notices` has a warning if it could not search them all."""

    def __init__(
        self,
        pages: Mapping[PageNumber, Page],
        conventions: Conventions = UNKNOWN,
        deadline: float = math.inf,
        either_sign: bool = False,
    ) -> None:
        """With `either_sign`, a number that is not printed is looked for with the other sign."""
        self._either_sign = either_sign
        self.notices: list[Notice] = []
        self._conventions, self._deadline = conventions, deadline
        self._places: dict[tuple[type, Any, bool], Places] = {}
        self._pages: dict[PageNumber, PageIndex] = {}
        for number, page in pages.items():
            if not self._is_late():
                self._pages[number] = PageIndex(page, conventions)

    def find(self, data: Any) -> dict[str, Source]:
        """By JSON pointer. A field takes its best labelled place, and a list's item takes a row."""
        values = {path: v for path, v in leaves(data) if type(v) in (str, int, float)}
        chosen: dict[Path, Place] = {}
        items: dict[Path, dict[Path, Places]] = defaultdict(dict)
        for path, value in values.items():
            if self._is_late():
                # An item that lacks some of its values could take the wrong row.
                items.pop(_item(path), None)
                break
            if not (places := self._places_of(path, value)).all:
                continue
            if item := _item(path):
                items[item][path] = places
            else:
                chosen[path] = self._best_labelled(path, value, places)
        rows = _Rows(values)
        for fields in items.values():
            if not self._is_late():
                chosen |= rows.take(fields)
        return {pointer(path): _source(chosen[path]) for path in values if path in chosen}

    def is_printed(self, value: str | float, path: Path = ()) -> bool:
        """Whether the value is anywhere. A count may be, and yet have no source on its own row."""
        return bool(self._places_of(path, value).all)

    def nearest(self, value: str | float) -> str | None:
        """The print that is most like a value, if any is much like it."""
        if figures := figures_of(value, self._conventions):
            is_date = isinstance(figures[0], date)
            spelt, printed = _spelt(figures[0]), self._figures[is_date]
        else:
            spelt, printed = searchable(str(value)), self._phrases
        best = process.extractOne(spelt, printed.keys(), scorer=fuzz.ratio)
        return printed[best[0]] if best and best[1] >= _LEAST_LIKENESS else None

    @cached_property
    def _figures(self) -> dict[bool, dict[str, str]]:
        """The print of each figure by its plain spelling: amounts, and then dates."""
        spelt: dict[bool, dict[str, str]] = {False: {}, True: {}}
        for page in self._pages.values():
            for figure, matches in page.figures.items():
                spelt[isinstance(figure, date)].setdefault(_spelt(figure), matches[0].text)
        return spelt

    @cached_property
    def _phrases(self) -> dict[str, str]:
        """Each line, each word, and what follows a label's colon, by its folded text."""
        texts: dict[str, None] = {}
        for line in (line for page in self._pages.values() for line in page.lines):
            words = [word.text for word in line.words]
            whole = " ".join(words)
            texts |= dict.fromkeys([whole, whole.partition(":")[2].strip(), *words])
        return {searchable(text): text for text in texts if text}

    def _places_of(self, path: Path, value: Any) -> Places:
        is_deduction = any(_DEDUCTION.search(str(step).lower()) for step in path)
        places = self._look_up(value, is_deduction)
        return self._look_up(value, True) if self._either_sign and not places.all else places

    def _look_up(self, value: Any, either_sign: bool) -> Places:
        if (key := (type(value), value, either_sign)) not in self._places:
            self._places[key] = Places(value, self._pages, self._conventions, either_sign)
        return self._places[key]

    def _best_labelled(self, path: Path, value: Any, places: Places) -> Place:
        key = str(path[-1]) if path else ""
        names = set(_stems(regex.sub(r"(?<=\p{Ll})(?=\p{Lu})", " ", key)))

        def fit(place: Place) -> tuple[int, bool, tuple[bool, bool]]:
            label, is_beside = self._pages[place.page].label(place.match)
            shared = len(names.intersection(_stems(label)[-4:]))
            return shared, is_beside and shared > 0, place.fit

        # A total is summed up below the amounts that equal it; a name heads the page.
        return max(places.all if isinstance(value, str) else reversed(places.all), key=fit)

    def _is_late(self) -> bool:
        if (is_late := time.monotonic() > self._deadline) and not self.notices:
            message = "The deadline passed before every value was looked for. Raise `deadline_ms`."
            self.notices.append(Notice("sources_incomplete", message))
        return is_late


class _Rows:
    """Gives the items of lists their rows, in order, so that equal items take successive rows."""

    def __init__(self, values: Mapping[Path, Any]) -> None:
        self._values = values
        self._taken: set[Match] = set()
        self._anchors: dict[tuple[Places, ...], tuple[Place, Iterator[Place]]] = {}

    def take(self, fields: dict[Path, Places]) -> dict[Path, Place]:
        """An item's values stand near its rarest one, and in places that no other value has."""
        first, *rest = sorted(fields, key=lambda p: (self._is_count(p), len(fields[p].all)))
        anchor = self._anchor(tuple(fields[path] for path in (first, *rest)))
        chosen = {first: anchor}
        self._taken.add(anchor.match)
        for path in rest:
            place = fields[path].nearest(anchor, self._taken)
            if not (self._is_count(path) and place.lines_from(anchor) > _ITEM_LINES):
                chosen[path] = place
                self._taken.add(place.match)
        return chosen

    def _anchor(self, item: tuple[Places, ...]) -> Place:
        """The next free place of the rarest value, from the rows that hold most of the others."""
        if item not in self._anchors:
            rarest, *others = item

            def fit(place: Place) -> tuple[int, tuple[bool, bool]]:
                row = place.row
                return sum(row in each.by_row for each in others), place.fit

            ranked = sorted(rarest.all, key=fit, reverse=True)
            if others:  # one place of each row first, as a price may equal its amount
                firsts: dict[tuple[PageNumber, int], Place] = {}
                for place in ranked:
                    firsts.setdefault(place.row, place)
                ranked = [*firsts.values(), *ranked]
            self._anchors[item] = ranked[0], iter(ranked)
        best, untried = self._anchors[item]
        return next((place for place in untried if place.match not in self._taken), best)

    def _is_count(self, path: Path) -> bool:
        """A small whole number is somewhere on almost any page."""
        return bool(_COUNT.fullmatch(str(self._values[path])))


def _item(path: Path) -> Path:
    """The innermost item of a list that holds the value. A list within a list is one item."""
    if [type(step) for step in path[-2:]] == [int, int]:
        return path[:-1]
    while path and not isinstance(path[-1], int):
        path = path[:-1]
    return path


def _stems(text: str) -> tuple[str, ...]:
    """Three letters are what "total", "totaal" and "totale" share, or "date" and "Datum"."""
    return tuple(word[:3] for word in _LETTERS.findall(fold(text)))


def _spelt(figure: Any) -> str:
    return str(figure) if isinstance(figure, date) else f"{figure:.2f}"


def _source(place: Place) -> Source:
    box = [max(0, round(edge)) for edge in place.match.box]
    return place.page._asdict() | {"box": box, "text": place.match.text, "from": place.match.origin}
