"""`sources`: where each value of an answer is printed. It never changes the answer."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import date
from decimal import Decimal
from itertools import islice
from typing import Any, NamedTuple

import regex
from babel.numbers import get_currency_symbol

from processing.errors import Notice, RequestError
from processing.pdf.rendering import is_pdf
from processing.words import Box

from ..media.visuals import Fitted
from ..values.printed import amounts, dates, plain
from .confidence import Path, leaves, pointer
from .page_text import Match, PageText

_MOST_PLACES = 200  # on a page, of one value
_ITEM_LINES = 3  # how far from the rest of its item a count may stand


class Page(NamedTuple):
    file: int
    number: int


class Place(NamedTuple):
    page: Page
    match: Match
    box: Box
    fit: tuple[float, ...]  # the best is the greatest


def sources_of(
    data: Any, media: Fitted, locale: str | None
) -> tuple[dict[str, dict[str, Any]], list[Notice]]:
    """The sources in a request's pages, and a warning if a page could not be read."""
    pages, notices = {}, []
    for file, picture, _ in media.pictures() if data is not None else ():
        if not is_pdf((upload := media.uploads[file]).data):
            continue
        try:
            if picture not in media.texts:
                media.texts[picture] = PageText(media.reader.letters(upload, picture.page))
        except RequestError as error:
            message = f"`sources` stops before page {picture.page}. {error.message}"
            notices.append(Notice("sources_incomplete", message))
            break
        pages[Page(file, picture.page)] = media.texts[picture]
    return find_sources(data, pages, locale), notices


def find_sources(
    data: Any, pages: Mapping[Page, PageText], locale: str | None
) -> dict[str, dict[str, Any]]:
    """By JSON pointer. Of a value's places, a field takes the best labelled, and an item a row."""
    values, chosen = dict(leaves(data)), {}
    items: dict[Path, dict[Path, list[Place]]] = defaultdict(dict)
    for path, value in values.items():
        if places := list(_places(path, value, pages, locale)):
            if item := _item(path):
                items[item][path] = places
            else:
                # A total is summed up below the amounts that equal it; a name heads the page.
                in_order = places if isinstance(value, str) else _from_the_foot(places)
                chosen[path] = max(in_order, key=lambda place: place.fit)
    taken: set[Match] = set()
    for fields in items.values():
        chosen |= _row(fields, values, taken)
    return {pointer(path): _source(chosen[path]) for path in values if path in chosen}


def _item(path: Path) -> Path:
    """The innermost item of a list that holds the value."""
    while path and not isinstance(path[-1], int):
        path = path[:-1]
    return path


def _from_the_foot(places: list[Place]) -> list[Place]:
    return sorted(places, key=lambda place: (place.page, place.box[3]), reverse=True)


def _row(
    fields: dict[Path, list[Place]], values: dict[Path, Any], taken: set[Match]
) -> dict[Path, Place]:
    """An item's values stand near its rarest one, and in places that no other value has."""
    chosen: dict[Path, Place] = {}
    anchor = None
    for path in sorted(fields, key=lambda path: (_is_count(values[path]), len(fields[path]))):
        places = fields[path]
        if anchor:
            apart = {place: _lines_apart(place, anchor) for place in places}
            place = min(places, key=lambda p: (apart[p], p.match in taken, p.box))
            if _is_count(values[path]) and apart[place] > _ITEM_LINES:
                continue
        else:
            place = anchor = max(places, key=lambda p: (p.match not in taken, p.fit[1:]))
        chosen[path] = place
        taken.add(place.match)
    return chosen


def _is_count(value: Any) -> bool:
    """A small whole number is somewhere on almost any page."""
    return bool(regex.fullmatch(r"\d\d?(\.0)?", str(value)))


def _lines_apart(place: Place, other: Place) -> float:
    if place.page != other.page:
        return math.inf
    (_, top, _, bottom), (_, other_top, _, other_bottom) = place.box, other.box
    middle = (top + bottom) / 2
    return max(0, other_top - middle, middle - other_bottom) / max(1, bottom - top)


def _places(
    path: Path, value: Any, pages: Mapping[Page, PageText], locale: str | None
) -> Iterator[Place]:
    key = next((step for step in reversed(path) if isinstance(step, str)), "")
    names = set(_stems(regex.sub(r"(?<=\p{Ll})(?=\p{Lu})", " ", key)))
    for page, text in pages.items():
        for match in islice(_matches(value, text, locale), _MOST_PLACES):
            label = _stems(text.label(match))
            cells = sum(len(cell.key) for cell, _ in match.pieces)
            is_alone = cells <= sum(len(span) for _, span in match.pieces) + len("EUR")
            fit = len(names.intersection(label[-4:])), is_alone, match.text == value
            yield Place(page, match, match.box, fit)


def _stems(text: str) -> list[str]:
    """Three letters are what "total", "totaal" and "totale" share, or "date" and "Datum"."""
    return [word[:3] for word in regex.findall(r"\p{L}+", plain(text))]


def _matches(value: Any, page: PageText, locale: str | None) -> Iterator[Match]:
    if type(value) in (int, float):
        yield from page.find_figure(Decimal(str(value)), locale)
    elif isinstance(value, str):
        figures = _figures(value, locale)
        found = [match for figure in figures for match in page.find_figure(figure, locale)]
        yield from found
        if not found and not any(isinstance(figure, Decimal) for figure in figures):
            yield from page.find_text(value)
        if (
            regex.fullmatch("[A-Z]{3}", value)
            and (sign := get_currency_symbol(value, "en")) != value
        ):
            yield from page.find_text(sign[-1]) if not sign[-1].isalpha() else ()


def _figures(text: str, locale: str | None) -> list[date] | list[Decimal]:
    """What a string stands for, if it is a date as `data` holds one, or an amount with decimals."""
    if regex.fullmatch(r"\d{4}-\d\d-\d\d", text):
        return dates(text)
    return amounts(text, locale) if regex.search(r"\d[.,]\d", text) else []


def _source(place: Place) -> dict[str, Any]:
    left, top, right, bottom = (max(0, round(edge)) for edge in place.box)
    file, page = place.page
    return {"file": file, "page": page, "box": [left, top, right, bottom], "text": place.match.text}
