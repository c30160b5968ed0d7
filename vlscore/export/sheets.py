"""Results as sheets: a row for each file, a sheet for each list, and one for review."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..batch.results import Row
from ..contract.pointers import Path, nodes, pointer
from ..contract.reply import Reply
from ..contract.review import confidence_of, data_of, doubts

Column = tuple[str, ...]  # the keys that lead to a value
_OURS: list[Column] = [("file",), ("page",), ("item",), ("min_confidence",), ("review",)]
_FILE, _PAGE, _ITEM, _MIN_CONFIDENCE, _REVIEW = _OURS
_GONE = "The file was no longer in its folder at the last run."


class Cell(NamedTuple):
    value: Any = None
    is_doubtful: bool = False


Cells = dict[Column, Cell]  # of one row


@dataclass
class Sheet:
    name: str
    header: list[str]
    rows: list[list[Cell]]


class _Doubt(NamedTuple):
    """A row of the Review sheet."""

    file: str
    page: int | None
    field: str | None = None
    value: Any = None
    printed_as: str | None = None
    confidence: float | None = None
    reason: str = ""


_REVIEW_HEADER = ["file", "page", "field", "value", "printed as", "confidence", "reason"]


def sheets_of(results: list[Row], review_below: float, lists_apart: bool) -> list[Sheet]:
    """The Files sheet, a sheet for each list, and the Review sheet.

    With `lists_apart`, a list's cell is its count. Otherwise the cell is JSON, and it has no sheet.
    """
    parts = (part for row in results for _, part in row.reply.parts())
    multi_label = {
        question
        for part in parts
        for question, answer in part.by_question().items()
        if answer.is_multi_label
    }
    book = _Book(review_below, lists_apart, multi_label)
    for row in sorted(results, key=lambda row: _in_natural_order(row.file)):
        for pages, part in row.reply.parts():
            book.add(row.file, min(pages, default=None), part, row.gone)
    return book.sheets()


class _Book:
    """The sheets, as they are filled."""

    def __init__(self, review_below: float, lists_apart: bool, multi_label: set[str]) -> None:
        self._review_below, self._lists_apart = review_below, lists_apart
        self._multi_label = multi_label  # the questions that were asked so
        self._files: list[Cells] = []
        self._lists = defaultdict[Column, list[Cells]](list)
        self._doubts: list[_Doubt] = []

    def add(self, file: str, page: int | None, reply: Reply, is_gone: bool) -> None:
        """Add the row of a file, of one of its pages, or of the document that begins on `page`."""
        origin = {_FILE: Cell(file)} | ({_PAGE: Cell(page)} if page else {})
        row, scores = dict(origin), list[float]()
        found = [_Doubt(file, page, reason=_GONE)] if is_gone else []
        for question, answer in reply.by_question().items():
            its_doubts, marked = _doubts_of(answer, question, file, page, self._review_below)
            column = (question,) if question else ()
            row |= self._cells(data_of(answer), (), column, origin, marked)
            if answer.probabilities and question in self._multi_label:
                labels = [label for label, share in answer.probabilities.items() if share >= 0.5]
                row[*column, "labels"] = Cell("; ".join(labels) or "none", bool(marked))
            found += its_doubts
            scores += confidence_of(answer).values()
        summary = dict.fromkeys(doubt.field or doubt.reason for doubt in found)
        row[_MIN_CONFIDENCE] = Cell(round(min(scores), 3) if scores else None)
        row[_REVIEW] = Cell("; ".join(summary) or None, bool(summary))
        self._files.append(row)
        self._doubts += found

    def sheets(self) -> list[Sheet]:
        lists = [_sheet(".".join(key), rows) for key, rows in self._lists.items()]
        review = [[Cell(value) for value in doubt] for doubt in self._doubts]
        return [_sheet("Files", self._files), *lists, Sheet("Review", _REVIEW_HEADER, review)]

    def _cells(
        self,
        node: Any,
        path: Path,
        column: Column,
        origin: Cells,
        marked: set[str],
        sheet: Column = (),
    ) -> Cells:
        """The cells that `node` gives its row. The items of its lists become rows of their own."""
        if isinstance(node, dict):
            cells: Cells = {}
            for key, child in node.items():
                cells |= self._cells(child, (*path, key), (*column, key), origin, marked, sheet)
            return cells
        if node is None and not path:
            return {}
        is_doubtful = any(pointer(below) in marked for below, _ in nodes(node, path))
        if isinstance(node, list) and self._lists_apart:
            for number, child in enumerate(node):
                place, own = (*path, number), (*sheet, *(column or ("items",)))
                numbers = [step + 1 for step in place if isinstance(step, int)]
                item = ".".join(map(str, numbers)) if numbers[1:] else numbers[0]
                self._lists[own].append(row := origin | {_ITEM: Cell(item)})
                row |= self._cells(child, place, (), origin, marked, own)
            node = len(node)
        elif isinstance(node, list):
            node = json.dumps(node, ensure_ascii=False)
        if column in _OURS:
            column = ("data", *column)
        return {column or ("value",): Cell(node, is_doubtful)}


def _doubts_of(
    answer: Reply, question: str, file: str, page: int | None, review_below: float
) -> tuple[list[_Doubt], set[str]]:
    """An answer's rows on the Review sheet, and the pointers of the cells to mark."""
    places = {pointer(path): (path, node) for path, node in nodes(data_of(answer))}
    scores, rows, marked = confidence_of(answer), [], set[str]()
    shown = {picture.page for picture in answer.images}
    page = shown.pop() if len(shown) == 1 else page
    for reason, pointers in doubts(answer, review_below):
        marked.update(pointers)
        if not pointers:
            rows.append(_Doubt(file, page, reason=f"{question}: {reason}" if question else reason))
            continue
        first = pointers[0]
        source, (path, value) = answer.sources.get(first), places.get(first, ((), None))
        rows.append(
            _Doubt(
                file=file,
                page=source.page if source else page,
                field=_field_name((question, *path)),
                value=None if isinstance(value, list | dict) else value,
                printed_as=source.text if source else None,
                confidence=round(scores[first], 3) if first in scores else None,
                reason=reason,
            )
        )
    return rows, marked


def _field_name(path: Path) -> str | None:
    """A value's name with its items counted from 1: the first line's price is `lines.1.price`."""
    steps = (str(step + 1) if isinstance(step, int) else step for step in path)
    return ".".join(filter(None, steps)) or None


def _sheet(name: str, rows: list[Cells]) -> Sheet:
    columns = dict.fromkeys([_FILE, *(column for row in rows for column in row)])
    filled = {column for row in rows for column, cell in row.items() if cell != Cell()}
    # An object that is null in one file has its fields' columns from the others.
    empty = {column[:length] for column in columns for length in range(len(column))} - filled
    rank = {_FILE: -3, _PAGE: -2, _ITEM: -1, _MIN_CONFIDENCE: 1, _REVIEW: 2}
    kept = sorted((each for each in columns if each not in empty), key=lambda c: rank.get(c, 0))
    cells = [[row.get(column, Cell()) for column in kept] for row in rows]
    return Sheet(name, [".".join(column) for column in kept], cells)


def _in_natural_order(name: str) -> str:
    """A sort key that puts 2 before 10, as a file manager does."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.casefold())
