"""Records as sheets: a row for each document, a sheet for each list, and one for review."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal, NamedTuple

from processing.errors import StartupError

from ..batch.results import Row
from ..contract.pointers import Path, nodes, pointer
from ..contract.review import confidence_of, data_of
from ..review.records import Record

Column = tuple[str, ...]  # the keys that lead to a value
Mark = Literal["doubtful", "corrected"]
_FIRST: list[Column] = [("file",), ("page",), ("last_page",), ("item",)]
_LAST: list[Column] = [
    ("duplicate_of",),
    ("reviewed",),
    ("corrected",),
    ("min_confidence",),
    ("review",),
]
_FILE, _PAGE, _LAST_PAGE, _ITEM = _FIRST
_DUPLICATE_OF, _REVIEWED, _CORRECTED, _MIN_CONFIDENCE, _REVIEW = _LAST


class Cell(NamedTuple):
    value: Any = None
    mark: Mark | None = None
    link: str | None = None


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


class Layout(NamedTuple):
    """What `vlscore export` was asked for."""

    review_below: float
    lists_apart: bool  # a list's cell is its count. Otherwise it is JSON, and the list has no sheet
    lines: bool = False  # a row for each line item, with its document's fields
    approved: bool = False  # only the documents that need no review, or have had it
    link: Callable[[Row], str | None] = lambda row: None


def sheets_of(records: list[Record], layout: Layout) -> list[Sheet]:
    """The Files sheet, a sheet for each list, and the Review sheet."""
    book = _Book(layout, records)
    ordered = sorted(records, key=lambda record: record.row.place_in_a_listing)
    for _, group in groupby(ordered, lambda record: (id(record.row), record.pages)):
        answers = list(group)
        if not layout.approved or all(each.is_cleared(layout.review_below) for each in answers):
            book.add(answers)
    return book.sheets()


def _list_of_lines(records: list[Record]) -> Column | None:
    """The question and the field that `--lines` spreads: `line_items`, or else the first list."""
    lists = [
        (record.question, key)
        for record in records
        if isinstance(data := data_of(record.reviewed.answer), dict)
        for key in data
        if isinstance(data[key], list)
    ]
    if not lists and any(data_of(record.reviewed.answer) for record in records):
        raise StartupError("--lines needs results with a list, such as `line_items`.")
    return min(lists, key=lambda each: each[1] != "line_items", default=None)


class _Book:
    """The sheets, as they are filled."""

    def __init__(self, layout: Layout, records: list[Record]) -> None:
        self._layout = layout
        self._multi_label = {each.question for each in records if each.original.is_multi_label}
        self._lines = _list_of_lines(records) if layout.lines else None
        self._files: list[Cells] = []
        self._lists = defaultdict[Column, list[Cells]](list)
        self._doubts: list[_Doubt] = []

    def add(self, answers: list[Record]) -> None:
        """Add a document, given its record for each question."""
        first = answers[0]
        origin = {_FILE: Cell(first.row.file, link=self._layout.link(first.row))}
        origin |= {_PAGE: Cell(first.pages[0])} if first.pages else {}
        row, lines, found = dict(origin), list[Cells](), list[_Doubt]()
        row |= {_LAST_PAGE: Cell(first.pages[-1])} if first.row.reply.documents else {}
        for record in answers:
            answer, column = record.reviewed.answer, (record.question,) * bool(record.question)
            its_doubts, marks = _doubts_of(record, self._layout.review_below)
            data, found = data_of(answer), found + its_doubts
            if self._lines and self._lines[0] == record.question and isinstance(data, dict):
                data, key = dict(data), self._lines[1]
                lines = [
                    self._cells(line, (key, number), (*column, key), origin, marks)
                    for number, line in enumerate(data.pop(key, None) or ())
                ]
            row |= self._cells(data, (), column, origin, marks)
            if answer.probabilities and record.question in self._multi_label:
                labels = [label for label, share in answer.probabilities.items() if share >= 0.5]
                row[*column, "labels"] = Cell("; ".join(labels) or "none", marks.get("/result"))
        row |= _status(answers, found)
        self._files += [row | {_ITEM: Cell(n)} | line for n, line in enumerate(lines, 1)] or [row]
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
        marks: Mapping[str, Mark],
        sheet: Column = (),
    ) -> Cells:
        """The cells that `node` gives its row. The items of its lists become rows of their own."""
        if isinstance(node, dict):
            cells: Cells = {}
            for key, child in node.items():
                cells |= self._cells(child, (*path, key), (*column, key), origin, marks, sheet)
            return cells
        if node is None and not path:
            return {}
        within = {marks.get(pointer(below)) for below, _ in nodes(node, path)}
        mark: Mark | None = (
            "doubtful" if "doubtful" in within else "corrected" if any(within) else None
        )
        if isinstance(node, list) and self._layout.lists_apart:
            for number, child in enumerate(node):
                place, own = (*path, number), (*sheet, *(column or ("items",)))
                numbers = [step + 1 for step in place if isinstance(step, int)]
                item = ".".join(map(str, numbers)) if numbers[1:] else numbers[0]
                self._lists[own].append(row := origin | {_ITEM: Cell(item)})
                row |= self._cells(child, place, (), origin, marks, own)
            node = len(node)
        elif isinstance(node, list):
            node = json.dumps(node, ensure_ascii=False)
        if column in (*_FIRST, *_LAST):
            column = ("data", *column)
        return {column or ("value",): Cell(node, mark)}


def _status(answers: list[Record], found: list[_Doubt]) -> Cells:
    """The cells that say how far a document can be trusted."""
    scores = [score for each in answers for score in confidence_of(each.reviewed.answer).values()]
    summary = "; ".join(dict.fromkeys(doubt.field or doubt.reason for doubt in found))
    cells = {
        _MIN_CONFIDENCE: Cell(round(min(scores), 3) if scores else None),
        _REVIEW: Cell(summary, "doubtful") if summary else Cell(),
    }
    original = next((each.duplicate_of for each in answers if each.duplicate_of), None)
    if original or any("checks" in each.original.model_fields_set for each in answers):
        cells[_DUPLICATE_OF] = Cell(original.name, cells[_REVIEW].mark) if original else Cell()
    if len(verdicts := {each.verdict for each in answers}) == 1 and any(verdicts):
        cells[_REVIEWED] = Cell(verdicts.pop())
    if corrected := [name for each in answers for name in _corrected_fields(each)]:
        cells[_CORRECTED] = Cell("; ".join(corrected), "corrected")
    return cells


def _corrected_fields(record: Record) -> list[str]:
    reviewed = record.reviewed
    paths = (path for path, _ in nodes(reviewed.answer.data)) if reviewed.states else ()
    corrected = (path for path in paths if reviewed.states.get(pointer(path)) == "corrected")
    names = [_field_name((record.question, *path)) or "value" for path in corrected]
    return names + ["lines removed"] * reviewed.has_lost_lines


def _doubts_of(record: Record, review_below: float) -> tuple[list[_Doubt], dict[str, Mark]]:
    """A record's rows on the Review sheet, and the marks of its cells, by pointer."""
    answer, question, file = record.reviewed.answer, record.question, record.row.file
    places = {pointer(path): (path, node) for path, node in nodes(data_of(answer))}
    scores, rows, marks = confidence_of(answer), [], dict[str, Mark]()
    marks |= {
        place: state for place, state in record.reviewed.states.items() if state == "corrected"
    }
    shown = {picture.page for picture in answer.images}
    page = shown.pop() if len(shown) == 1 else next(iter(record.pages), None)
    for reason, pointers in record.doubts(review_below):
        marks |= dict.fromkeys(pointers, "doubtful")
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
    return rows, marks


def _field_name(path: Path) -> str | None:
    """A value's name with its items counted from 1: the first line's price is `lines.1.price`."""
    steps = (str(step + 1) if isinstance(step, int) else step for step in path)
    return ".".join(filter(None, steps)) or None


def _sheet(name: str, rows: list[Cells]) -> Sheet:
    columns = dict.fromkeys([_FILE, *(column for row in rows for column in row)])
    filled = {column for row in rows for column, cell in row.items() if cell != Cell()}
    # An object that is null in one file has its fields' columns from the others.
    empty = {column[:length] for column in columns for length in range(len(column))} - filled
    rank = {column: n - len(_FIRST) for n, column in enumerate([*_FIRST, (), *_LAST])}
    kept = sorted((each for each in columns if each not in empty), key=lambda c: rank.get(c, 0))
    cells = [[row.get(column, Cell()) for column in kept] for row in rows]
    return Sheet(name, [".".join(column) for column in kept], cells)
