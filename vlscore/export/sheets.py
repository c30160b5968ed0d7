"""Results as sheets: a row for each file, a sheet for each list, and one for review."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

from ..batch.results import Row
from ..evaluation.answers import replies_in
from ..extraction.confidence import Path, pointer
from .review import confidence_of, data_of, doubts

Column = tuple[str, ...]  # the keys that lead to a value
_OURS: list[Column] = [("file",), ("page",), ("item",), ("min_confidence",), ("review",)]
_FILE, _PAGE, _ITEM, _LEAST, _REVIEW = _OURS
_REVIEW_HEADER = ("file", "page", "field", "value", "printed as", "confidence", "reason")


class Cell(NamedTuple):
    value: Any = None
    is_doubtful: bool = False


@dataclass
class Sheet:
    name: str
    header: list[str]
    rows: list[list[Cell]]


@dataclass
class Book:
    """With `lists_apart`, a list is a sheet and its cell is a count. Otherwise its cell is JSON."""

    review_below: float
    lists_apart: bool
    _rows: dict[Column | None, list[dict[Column, Cell]]] = field(
        default_factory=lambda: defaultdict(list, {None: []})
    )
    _review: list[list[Cell]] = field(default_factory=list)

    def add(self, result: Row) -> None:
        """One row for a file, or one for each page of a file that was read page by page."""
        for part in result.get("pages") or [result]:
            origin = {_FILE: Cell(result["file"])}
            origin |= {_PAGE: Cell(part["page"])} if "page" in part else {}
            row, reviewed, scores = dict(origin), len(self._review), list[float]()
            for question, reply in replies_in(part).items():
                marked = self._add_doubts(reply, question, origin)
                row |= self._cells(data_of(reply), (), (question,) * bool(question), origin, marked)
                scores += confidence_of(reply).values()
            notes = [(entry[2].value, entry[-1].value) for entry in self._review[reviewed:]]
            summary = [name or reason for name, reason in notes]
            row[_LEAST] = Cell(round(min(scores), 3) if scores else None)
            row[_REVIEW] = Cell("; ".join(summary) or None, bool(summary))
            self._rows[None].append(row)

    def sheets(self) -> list[Sheet]:
        """The files' sheet is the first, and the review sheet is the last."""
        named = [
            _sheet("Files" if key is None else ".".join(key) or "items", rows)
            for key, rows in self._rows.items()
        ]
        return [*named, Sheet("Review", list(_REVIEW_HEADER), self._review)]

    def _add_doubts(self, reply: Row, question: str, origin: dict[Column, Cell]) -> set[str]:
        """Put them on the review sheet, and give the pointers of the cells to mark."""
        data = data_of(reply)
        paths: dict[str | None, Path] = {pointer(path): path for path in _paths(data)}
        sources, scores, marked = reply.get("sources") or {}, confidence_of(reply), set[str]()
        shown = sorted({picture["page"] for picture in reply.get("images", ())})
        only_page = shown[0] if len(shown) == 1 else origin.get(_PAGE, Cell()).value
        for reason, pointers in doubts(reply, self.review_below):
            marked.update(pointers)
            first = pointers[0] if pointers else None
            source, path = sources.get(first, {}), paths.get(first)
            value = None if path is None else reduce(getitem, path, data)
            entry = (
                origin[_FILE].value,
                source.get("page", only_page),
                _field_name((question, *(path or ()))),
                None if isinstance(value, list | dict) else value,
                source.get("text"),
                round(scores[first], 3) if first in scores else None,
                reason,
            )
            self._review.append([*map(Cell, entry)])
        return marked

    def _cells(
        self,
        node: Any,
        path: Path,
        column: Column,
        origin: dict[Column, Cell],
        marked: set[str],
        sheet: Column = (),
    ) -> dict[Column, Cell]:
        """The cells that `node` gives its row. The items of its lists become rows of their own."""
        if isinstance(node, dict):
            cells: dict[Column, Cell] = {}
            for key, child in node.items():
                cells |= self._cells(child, (*path, key), (*column, key), origin, marked, sheet)
            return cells
        if node is None and not path:
            return {}
        is_doubtful = any(pointer((*path, *below)) in marked for below in _paths(node))
        if isinstance(node, list) and self.lists_apart:
            for number, child in enumerate(node):
                place, own = (*path, number), (*sheet, *(column or ("items",)))
                numbers = [step + 1 for step in place if isinstance(step, int)]
                item = ".".join(map(str, numbers)) if numbers[1:] else numbers[0]
                self._rows[own].append(row := origin | {_ITEM: Cell(item)})
                row |= self._cells(child, place, (), origin, marked, own)
            node = len(node)
        elif isinstance(node, list):
            node = json.dumps(node, ensure_ascii=False)
        if column in _OURS:
            column = ("data", *column)
        return {column or ("value",): Cell(node, is_doubtful)}


def _paths(node: Any, path: Path = ()) -> Iterator[Path]:
    yield path
    if isinstance(node, dict | list):
        for step, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from _paths(child, (*path, step))


def _field_name(path: Path) -> str | None:
    """As a person counts: the first item's price is `lines.1.price`."""
    steps = (str(step + 1) if isinstance(step, int) else step for step in path)
    return ".".join(filter(None, steps)) or None


def _sheet(name: str, rows: list[dict[Column, Cell]]) -> Sheet:
    columns = dict.fromkeys([_FILE, *(column for row in rows for column in row)])
    filled = {column for row in rows for column, cell in row.items() if cell != Cell()}
    # An object that is null in one file has its fields' columns from the others.
    empty = {column[:length] for column in columns for length in range(len(column))} - filled
    rank = {_FILE: -3, _PAGE: -2, _ITEM: -1, _LEAST: 1, _REVIEW: 2}
    kept = sorted((each for each in columns if each not in empty), key=lambda c: rank.get(c, 0))
    cells = [[row.get(column, Cell()) for column in kept] for row in rows]
    return Sheet(name, [".".join(column) for column in kept], cells)


def sheets_of(results: list[Row], review_below: float, lists_apart: bool) -> list[Sheet]:
    book = Book(review_below, lists_apart)
    for result in sorted(results, key=lambda result: _in_natural_order(result["file"])):
        book.add(result)
    return book.sheets()


def _in_natural_order(name: str) -> str:
    """As a file manager has them, with 2 before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.casefold())
