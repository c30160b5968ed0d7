"""The truth file: a table with a `file` column and a column for each field, as CSV or XLSX."""

import csv
import io
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime, time
from pathlib import Path

import charset_normalizer
import regex
from python_calamine import CalamineError, CalamineWorkbook

from processing.errors import StartupError, quoted

Table = list[list[str]]
Truth = dict[str, dict[str, str]]

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # XLSX and ODS; XLS
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # what Excel saves text in, in the West
_NO_VALUE = regex.compile(r"#(?:N/A|[A-Z/0]+[!?])|NaN|")  # a formula's error, or nothing


def name_key(name: str) -> str:
    """`Invoice Number`, `invoice_number` and `invoiceNumber` name one field."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return str(regex.sub(r"[\s_-]", "", folded))


def read_truth(path: Path) -> Truth:
    """Each file's known values, by column. A blank cell is a value that nobody knows."""
    data = path.read_bytes()
    try:
        tables = _sheets(data) if data.startswith(_WORKBOOKS) else _splits(data)
        return _truth(*_find_header(tables))
    except (ValueError, csv.Error, CalamineError) as error:
        raise StartupError(f"The truth in {path} cannot be used. {error}") from None


def _sheets(data: bytes) -> list[Table]:
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    sheets = (book.get_sheet_by_name(name) for name in book.sheet_names)
    return [
        [[_cell_text(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
        for sheet in sheets
    ]


def _cell_text(cell: object) -> str:
    if isinstance(cell, float):
        # The digits that a spreadsheet shows. A fourth decimal keeps 1.234 from reading as 1234.
        return str(regex.sub(r"(?<=^-?[1-9]\d{0,2}\.\d{3})$", "0", f"{cell:.15g}"))
    if isinstance(cell, datetime) and cell.time() == time():
        return str(cell.date())
    return str(cell)


def _splits(data: bytes) -> list[Table]:
    """The text as a table, by each separator that spreadsheets use."""
    text = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=1).best()
    if text is None:
        raise ValueError('Its encoding is unknown. Save it as "CSV UTF-8" or as XLSX.')
    lines = io.StringIO(str(text), newline="").readlines()
    return [list(csv.reader(lines, delimiter=mark, skipinitialspace=True)) for mark in ",;\t|"]


def _is_file_column(name: str) -> bool:
    return name_key(name) in ("file", "filename")


def _find_header(tables: list[Table]) -> tuple[Table, int]:
    """The widest row that names a `file` column, since a title above it may hold the word too."""
    headers = [
        (table, number)
        for table in tables
        for number, row in enumerate(table)
        if any(map(_is_file_column, row)) and sum(map(bool, row)) > 1
    ]
    if not headers:
        raise ValueError("It needs a header row with a `file` column, and one for each field.")
    return max(headers, key=lambda found: sum(map(bool, found[0][found[1]])))


def _truth(table: Table, header: int) -> Truth:
    names = [name.strip() for name in table[header]]
    keys = [name_key(name) for name in names]
    if twice := [name for name in names if name and keys.count(name_key(name)) > 1]:
        raise ValueError(f"It has two columns named {quoted(twice[0])}. Rename or remove one.")
    file_column = min(filter(_is_file_column, names), key=len)
    truth: Truth = {}
    for number, row in enumerate(table[header + 1 :], header + 2):
        cells = [cell.strip() for cell in row]
        if any(cells[len(names) :]):
            raise ValueError(
                f"Row {number} has more cells than the header. Put a value that holds the "
                "separator between quotation marks."
            )
        values = dict(zip(names, cells, strict=False))
        file = values.pop(file_column, "")
        known = {name: cell for name, cell in values.items() if name}
        known = {name: cell for name, cell in known.items() if not _NO_VALUE.fullmatch(cell)}
        if file and known and truth.setdefault(file, known) != known:
            raise ValueError(f"Row {number} gives {quoted(file)} again, with other values.")
    if not truth:
        raise ValueError("It has no row with a file's name and a value.")
    return truth


def match_files(wanted: Iterable[str], present: Iterable[str]) -> dict[str, str]:
    """The truth's name for a file may have more or fewer folders, and may lack the extension."""
    by_stem = defaultdict(list)
    for name in present:
        last = _path(name).rpartition("/")[2]
        for stem in {last, last.rpartition(".")[0]}:
            by_stem[stem].append(name)
    matched = {}
    for name in wanted:
        path = _path(name)
        near = by_stem[path.rpartition("/")[2]]
        same = [other for other in near if other == name]
        same = same or [other for other in near if _path(other) == path]
        found = same or [other for other in near if _end_alike(path, _path(other))]
        if len(found) > 1:
            raise StartupError(
                f"The truth's {quoted(name)} may be {quoted(found[0])} or {quoted(found[1])}. "
                "Write its folder and its extension in the `file` column."
            )
        if found:
            matched[name] = found[0]
    # 2025/a.pdf has no result if a.pdf is in the truth too.
    claims = Counter(matched.values())
    return {
        name: other
        for name, other in matched.items()
        if claims[other] == 1 or _path(name) == _path(other)
    }


def _path(name: str) -> str:
    folded = unicodedata.normalize("NFC", name).casefold().replace("\\", "/")
    return "/" + folded.removeprefix("./").lstrip("/")


def _end_alike(wanted: str, present: str) -> bool:
    forms = present, present.rpartition(".")[0] or present
    return any(form.endswith(wanted) or wanted.endswith(form) for form in forms)
