"""The truth file: a table with a `file` column and a column for each field, as CSV or XLSX."""

import csv
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import regex

from processing.errors import StartupError, quoted

from .cells import Stored
from .code_pages import code_page_of
from .spreadsheet import Grid, csv_grids, csv_text, is_workbook, workbook_grids


class Fact(NamedTuple):
    """One known value of a file."""

    column: str
    text: str
    page: int | None = None  # what the row has under `page`
    item: tuple[int, ...] = ()  # its place in a list, from 0, if it is from a list's sheet
    is_exported: bool = False  # `vlscore export` wrote the table, where a list's cell is its count
    code_page: str | None = None  # that its letters depend on, if the table is not in Unicode


Truth = dict[str, list[Fact]]  # by file

_NO_VALUE = regex.compile(r"#(?:N/A|[A-Z/0]+[!?])|NaN|")  # a formula's error, or nothing
_TEXT_MARK = regex.compile(r"^'(?=\s*[-=+@\uff0d\uff1d\uff0b\uff20]|[\t\r])\s*")  # '=1+1 is text
_DECIMAL = regex.compile(r"-?(?:0|[1-9]\d*)\.\d+")
_RENAMED_BY_EXPORT = regex.compile(
    r"^data\.(?=(?:file|(?:last_)?page|item|min_confidence|duplicate_of|review(?:ed)?|corrected)$)"
)
_EXPORTS_COLUMNS = {"minconfidence", "review"}  # every export has these
_NO_FIELDS = {*_EXPORTS_COLUMNS, "page", "lastpage", "duplicateof", "reviewed", "corrected"}


def name_key(name: str) -> str:
    """A name in the form in which `Invoice Number` and `invoiceNumber` equal `invoice_number`."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return str(regex.sub(r"[\s_-]", "", folded))


def read_truth(path: Path, locale: str | None = None) -> Truth:
    """Each file's known values. A blank cell is a value that nobody knows.

    A CSV file that is not in Unicode is read in the code page of `locale`.
    """
    data = path.read_bytes()
    try:
        return _gathered(_workbook_facts(data) if is_workbook(data) else _csv_facts(data, locale))
    except (ValueError, csv.Error) as error:
        raise StartupError(f"The truth in {path} cannot be used. {error}") from None


class _Table(NamedTuple):
    """A grid, and which of its rows is the header."""

    grid: Grid
    header: int

    @property
    def names(self) -> list[str]:
        return [_TEXT_MARK.sub("", name) for name in self.grid[self.header]]

    @property
    def is_exported(self) -> bool:
        return set(map(name_key, self.names)) >= _EXPORTS_COLUMNS


class _Found(NamedTuple):
    row: int  # as a spreadsheet numbers it
    file: str
    fact: Fact


def _csv_facts(data: bytes, locale: str | None) -> Iterator[_Found]:
    code_page = code_page_of(locale)
    text = csv_text(data, code_page)
    by_commas, *by_other_marks = csv_grids(text)
    table = _widest(_tables([by_commas, *by_other_marks]))
    if table.is_exported and table.grid is by_commas:  # `export` never marks thousands
        for row in table.grid:
            row[:] = [
                Stored(cell, float(cell)) if _DECIMAL.fullmatch(cell) else cell for cell in row
            ]
    is_in_code_page = not text.isascii() and len(text.encode(code_page, "replace")) == len(data)
    for found in _facts(table, table.is_exported):
        if is_in_code_page and not found.fact.text.isascii():
            found = found._replace(fact=found.fact._replace(code_page=code_page))
        yield found


def _workbook_facts(data: bytes) -> Iterator[_Found]:
    sheets = workbook_grids(data)
    exported = _tables([sheets.pop("Files", [])])
    if not exported or not (exported[0].is_exported or "Review" in sheets):
        table = _widest([*exported, *_tables(sheets.values())])
        yield from _facts(table, table.is_exported)
        return
    yield from _facts(exported[0], is_exported=True)
    for name, grid in sheets.items():
        for table in _tables([grid])[:1]:
            if "item" in table.names:  # Review has none: it only repeats the others' values
                yield from _facts(table, is_exported=True, list_name=name)


def _is_file_column(name: str) -> bool:
    return name_key(name) in ("file", "filename")


def _tables(grids: Iterable[Grid]) -> list[_Table]:
    """A table for each row that could be a header."""
    return [
        _Table(grid, number)
        for grid in grids
        for number, row in enumerate(grid)
        if any(map(_is_file_column, row)) and sum(map(bool, row)) > 1
    ]


def _widest(tables: list[_Table]) -> _Table:
    """The one with the widest header, since a title above it may hold the word `file` too."""
    if not tables:
        raise ValueError("It needs a header row with a `file` column, and one for each field.")
    return max(tables, key=lambda table: sum(map(bool, table.names)))


def _rows(table: _Table) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's number, and its filled cells by column."""
    names = table.names
    counts = Counter(map(name_key, names))
    if twice := [name for name in names if name and counts[name_key(name)] > 1]:
        raise ValueError(f"It has two columns named {quoted(twice[0])}. Rename or remove one.")
    for number, row in enumerate(table.grid[table.header + 1 :], table.header + 2):
        if any(row[len(names) :]):
            raise ValueError(
                f"Row {number} has more cells than the header. Put a value that holds the "
                "separator between quotation marks."
            )
        cells = zip(names, row, strict=False)
        yield number, {name: cell for name, cell in cells if name and not _NO_VALUE.fullmatch(cell)}


def _facts(table: _Table, is_exported: bool, list_name: str = "") -> Iterator[_Found]:
    """The values in a table. With a `list_name`, each row is an item of that list."""
    file_column = min(filter(_is_file_column, table.names), key=len)
    page_column = next((name for name in table.names if name_key(name) == "page"), "")
    for number, cells in _rows(table):
        if not (file := _TEXT_MARK.sub("", cells.pop(file_column, ""))):
            continue
        page_text = cells.get(page_column, "")
        page = int(page_text) if page_text.isdecimal() else None
        item = _item(cells.pop("item", ""), number, list_name) if list_name else ()
        for name, cell in cells.items():
            if not (is_exported and name_key(name) in _NO_FIELDS):
                field = _RENAMED_BY_EXPORT.sub("", name) if is_exported else name
                column = f"{list_name}.{field}" if list_name else field
                text = cell if isinstance(cell, Stored) else _TEXT_MARK.sub("", cell)
                yield _Found(number, file, Fact(column, text, page, item, is_exported))


def _item(text: str, row: int, list_name: str) -> tuple[int, ...]:
    """The indices for an item's number: `2.1` is the first item of a list within the second."""
    if not regex.fullmatch(r"[1-9]\d*(?:\.[1-9]\d*)*", text):
        raise ValueError(f"Row {row} of {quoted(list_name)} needs its number under `item`.")
    return tuple(int(number) - 1 for number in text.split("."))


def _gathered(found: Iterable[_Found]) -> Truth:
    """The facts by file. A repeated row counts once."""
    files = defaultdict[str, dict[object, Fact]](dict)
    for row, file, fact in found:
        if files[file].setdefault((fact.column, fact.page, fact.item), fact) != fact:
            raise ValueError(f"Row {row} gives {quoted(file)} again, with other values.")
    if not files:
        raise ValueError("It has no row with a file's name and a value.")
    return {file: list(facts.values()) for file, facts in files.items()}
