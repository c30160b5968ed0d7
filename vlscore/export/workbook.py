"""Sheets as the bytes of a CSV or an XLSX file, in which a document's text stays text."""

import csv
import io
import re
from datetime import date
from decimal import Decimal
from itertools import count
from typing import Any

from babel.numbers import get_decimal_symbol
from xlsxwriter import Workbook

from processing.errors import StartupError

from ..values.conventions import known_locale
from ..values.dates import iso_date
from .sheets import Sheet

_MOST_ROWS, _MOST_COLUMNS, _MOST_LETTERS, _LONGEST_NAME = 2**20, 2**14, 2**15 - 1, 31  # Excel's
_EXACT = 10**15  # a spreadsheet rounds a longer number, such as an account's
_FIRST_DAY = date(1900, 3, 1)  # spreadsheets disagree on how to count the days before it
_FORMULA = re.compile(r"\s*[-=+@\uff0d\uff1d\uff0b\uff20]|[\t\r]")
_UNSTORABLE = re.compile("[\0\ud800-\udfff\ufffe\uffff]")
_CUT = " [cut short: export to .csv for the whole text]"
_WIDTHS = 10, 60  # of a column, in letters
_MARKS = {"doubtful": {"bg_color": "#FFEB9C"}, "corrected": {"bg_color": "#C6EFCE"}, None: {}}
_LINK = {"font_color": "#0563C1", "underline": 1}
_MOST_LINKS, _LONGEST_LINK = 65_530, 2000  # of a sheet
_HEADER = {"bold": True, "bottom": 1}


class _WithComma(Decimal):
    """A number that `csv` writes with a decimal comma, and with no quotation marks."""

    def __str__(self) -> str:
        return f"{self:f}".replace(".", ",")


def as_csv(sheet: Sheet, locale: str | None = None) -> bytes:
    """One sheet as CSV. Text is always quoted, so that no split at semicolons finds a formula."""
    known = known_locale(locale or "en")
    has_comma = get_decimal_symbol(known) == ","
    separator = ";" if has_comma or known.territory in ("CH", "LI") else ","

    def written(value: Any) -> Any:
        return _WithComma(repr(value)) if has_comma and isinstance(value, float) else _inert(value)

    file = io.StringIO()
    writer = csv.writer(file, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_inert, sheet.header))
    writer.writerows([written(cell.value) for cell in row] for row in sheet.rows)
    return _UNSTORABLE.sub("\ufffd", file.getvalue()).encode("utf-8-sig")  # Excel needs the mark


def _inert(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def as_xlsx(sheets: list[Sheet]) -> bytes:
    file = io.BytesIO()
    first, *lists, review = sheets
    taken = {first.name.lower(), review.name.lower(), "history"}  # the last is Excel's own
    names = [first.name, *(_sheet_name(sheet.name, taken) for sheet in lists), review.name]
    with Workbook(file, {"in_memory": True}) as book:
        for name, sheet in zip(names, sheets, strict=True):
            _fill(book, book.add_worksheet(name), sheet)
    return file.getvalue()


def _sheet_name(wanted: str, taken: set[str]) -> str:
    bare = re.sub(r"[][:*?/\\'\0-\x1f\ud800-\U0010ffff]", "_", wanted)
    endings = (f" {number}" if number > 1 else "" for number in count(1))
    names = (bare[: _LONGEST_NAME - len(ending)] + ending for ending in endings)
    name = next(name for name in names if name.lower() not in taken)
    taken.add(name.lower())
    return name


def _fill(book: Workbook, page: Any, sheet: Sheet) -> None:
    if len(sheet.rows) >= _MOST_ROWS or len(sheet.header) > _MOST_COLUMNS:
        raise StartupError("The results are more than a sheet can hold. Export them to a .csv.")
    for column, title in enumerate(sheet.header):
        _write(page, 0, column, title, book.add_format(_HEADER))
        values = [_typed(row[column].value) for row in sheet.rows]
        has_decimals = any(isinstance(value, float) for value in values)
        patterns = {date: "yyyy-mm-dd", str: "@", bool: "General"}
        styles = {}
        for number, (row, value) in enumerate(zip(sheet.rows, values, strict=True), 1):
            _, mark, link = row[column]
            is_linked = bool(link and number <= _MOST_LINKS and len(link) <= _LONGEST_LINK)
            if (key := (type(value), mark, is_linked)) not in styles:
                pattern = patterns.get(key[0], "0.00#############" if has_decimals else "0")
                looks = _MARKS[mark] | (_LINK if is_linked else {})
                styles[key] = book.add_format({"num_format": pattern} | looks)
            if is_linked:
                page.write_url(number, column, f"external:{link}", styles[key], "")
            _write(page, number, column, value, styles[key])
        longest = max(len(str(value)) for value in (title, *values))
        page.set_column(column, column, min(max(longest + 3, _WIDTHS[0]), _WIDTHS[1]))
    page.freeze_panes(1, 1)
    page.autofilter(0, 0, len(sheet.rows), len(sheet.header) - 1)


def _typed(value: Any) -> Any:
    """A date as a date, and a number that a spreadsheet would round as text."""
    if (day := iso_date(value)) and day >= _FIRST_DAY:
        return day
    return str(value) if type(value) in (int, float) and not abs(value) < _EXACT else value


def _write(page: Any, row: int, column: int, value: Any, style: Any) -> None:
    """Write one cell. `page.write` would make a formula or a link of text that looks like one."""
    if not isinstance(value, str):
        page.write(row, column, value, style)
        return
    text = _UNSTORABLE.sub("\ufffd", value)
    if len(units := text.encode("utf-16-le")) > 2 * _MOST_LETTERS:
        text = units[: 2 * (_MOST_LETTERS - len(_CUT))].decode("utf-16-le", "ignore") + _CUT
    if text.startswith("<r>"):  # XlsxWriter would take it for its own XML, and not escape it
        page.write_rich_string(row, column, text[:1], text[1:2], text[2:], style)
    else:
        page.write_string(row, column, text, style)
