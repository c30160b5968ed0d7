"""A CSV file or a workbook as grids of text."""

import csv
import io
import warnings
from zipfile import BadZipFile, ZipFile

import openpyxl
from python_calamine import CalamineError, CalamineWorkbook

from processing.encoding import UNICODE, decode_text

from .cells import cell_text

Grid = list[list[str]]
_Formats = dict[tuple[str, int, int], str]  # by a cell's sheet, row and column

ENCODING_ADVICE = 'Save it as "CSV UTF-8" or as XLSX, or give the --locale that it was saved in.'
_ZIP, _XLS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_MOST_TYPED_DECIMALS = 3


def is_workbook(data: bytes) -> bool:
    return data.startswith((_ZIP, _XLS))


def csv_text(data: bytes, code_page: str) -> str:
    try:
        return decode_text(data, (*UNICODE, code_page))
    except UnicodeError:
        raise ValueError(f"It is in neither Unicode nor {code_page}. {ENCODING_ADVICE}") from None


def csv_grids(text: str) -> list[Grid]:
    """The text as a grid, once for each separator that spreadsheets use."""
    lines = io.StringIO(text, newline="").readlines()
    csv.field_size_limit(max(len(text), csv.field_size_limit()))  # a cell may hold a long list
    readers = (csv.reader(lines, delimiter=mark, skipinitialspace=True) for mark in ",;\t|")
    return [[[cell.strip() for cell in row] for row in reader] for reader in readers]


def workbook_grids(data: bytes) -> dict[str, Grid]:
    """Each sheet's cells as they are shown, by the sheet's name."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        formats = _number_formats(data) if _is_xlsx(data) else None
        return {name: _grid(book, name, formats) for name in book.sheet_names}
    except (CalamineError, BadZipFile, KeyError, TypeError, SyntaxError) as error:
        raise ValueError(f"The workbook is damaged or locked ({error}). Save it again.") from None


def _is_xlsx(data: bytes) -> bool:
    return data.startswith(_ZIP) and "xl/workbook.xml" in ZipFile(io.BytesIO(data)).namelist()


def _number_formats(data: bytes) -> _Formats:
    """Calamine reads values from more kinds of workbook, but only openpyxl gives their formats."""
    formats = {}
    with warnings.catch_warnings(action="ignore"):  # of features that it could not write back
        for sheet in openpyxl.load_workbook(io.BytesIO(data), read_only=True).worksheets:
            sheet.reset_dimensions()  # some writers state the wrong ones
            for cell in (cell for row in sheet for cell in row if cell.value is not None):
                formats[sheet.title, cell.row, cell.column] = cell.number_format
    return formats


def _grid(book: CalamineWorkbook, name: str, formats: _Formats | None) -> Grid:
    rows = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
    if formats is None:
        _refuse_computed_numbers([value for row in rows for value in row])
    return [
        [
            cell_text(value, (formats or {}).get((name, number, column), "General"))
            for column, value in enumerate(row, 1)
        ]
        for number, row in enumerate(rows, 1)
    ]


def _refuse_computed_numbers(values: list[object]) -> None:
    """Without its format, nothing says how a computed number was rounded for display."""
    for text in (cell_text(value) for value in values if isinstance(value, float)):
        if round(float(text), _MOST_TYPED_DECIMALS) != float(text):
            raise ValueError(f"It does not say how {text} is shown. Save it as XLSX.")
