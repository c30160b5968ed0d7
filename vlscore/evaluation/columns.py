"""What the truth's columns show: their types, and how their dates and amounts are written."""

from collections import defaultdict
from typing import Any

import regex

from ..values.conventions import Conventions
from ..values.document import conventions_of
from .cells import Stored
from .compare import is_amount, is_date
from .truth import Truth

_SHORT_DATE = regex.compile(r"^(?<first>\d\d?)(?<middle>[./-]\d\d?[./-])(?<last>\d\d)$")


def columns_of(truth: Truth) -> dict[str, list[str]]:
    """Each column's cells."""
    columns = defaultdict(list)
    for facts in truth.values():
        for fact in facts:
            columns[fact.column].append(fact.text)
    return columns


def conventions_by_column(truth: Truth, locale: str | None) -> dict[str, Conventions]:
    """The locale's conventions. With none, those that a column's cells show, or else the table's.

    A column that holds 30/05/2017 has its days first, and one that holds 9.50 has a decimal point.
    """
    columns = columns_of(truth)
    if locale:
        return dict.fromkeys(columns, Conventions(locale))
    typed = {
        column: [cell for cell in cells if not isinstance(cell, Stored)]
        for column, cells in columns.items()
    }
    table = conventions_of(cell for cells in typed.values() for cell in cells)
    own = {column: conventions_of(_with_centuries(cells)) for column, cells in typed.items()}
    return {
        column: found._replace(
            decimal_mark=found.decimal_mark or table.decimal_mark,
            date_order=found.date_order or table.date_order,
        )
        for column, found in own.items()
    }


def _with_centuries(cells: list[str]) -> list[str]:
    """The cells with 19/05/18 as 19/05/2018, unless the column suggests that its years come first.

    Years vary less than days do.
    """
    dates = [date for date in map(_SHORT_DATE.fullmatch, cells) if date]
    if len({date["first"] for date in dates}) < len({date["last"] for date in dates}):
        return cells
    return [_SHORT_DATE.sub(r"\g<first>\g<middle>20\g<last>", cell) for cell in cells]


def schema_for(truth: Truth) -> dict[str, Any]:
    """A schema with a field for each column, typed as the column's values are."""
    of_files = {file: [fact for fact in facts if not fact.item] for file, facts in truth.items()}
    lists = {fact.column.split(".")[0] for facts in truth.values() for fact in facts if fact.item}
    properties = {}
    for column, cells in columns_of(of_files).items():
        if column in lists:  # its cell is only a count
            continue
        properties[column] = {"type": "string"}
        if all(map(is_date, cells)):
            properties[column]["format"] = "date"
        elif all(map(is_amount, cells)) and not all(map(str.isdecimal, cells)):
            properties[column]["type"] = "number"
    return {"type": "object", "properties": properties, "required": list(properties)}
