"""What a column of truth shows of itself: its type, and how it writes dates and amounts."""

from collections import defaultdict
from datetime import date
from decimal import Decimal
from typing import Any

import regex

from ..values.printed import amounts, dates
from .compare import CONVENTIONS, is_amount, is_date
from .truth import Truth


def columns_of(truth: Truth) -> dict[str, list[str]]:
    columns = defaultdict(list)
    for known in truth.values():
        for column, cell in known.items():
            columns[column].append(cell)
    return columns


def _readings(cell: str) -> list[Any]:
    return dates(cell) if is_date(cell) else amounts(cell) if is_amount(cell) else []


def reads_two_ways(cell: str) -> bool:
    return len(_readings(cell)) > 1


def convention(cells: list[str]) -> str | None:
    """A locale that reads the column's doubtful cells as its other cells are written.

    One that holds 30/05/2017 has its days first, and one that holds 9.50 has a decimal point.
    """
    continental, american = CONVENTIONS
    shown = set()
    for cell in cells if any(map(reads_two_ways, cells)) else ():
        match _readings(cell):
            case [date(day=day)] if day > 12 and regex.match(r"\d\d?\W\d", cell):
                shown.add(continental if cell.startswith(str(day)) else american)
            case [Decimal() as amount] if "." in str(amount):
                shown.add(continental if cell.rfind(",") > cell.rfind(".") else american)
    return shown.pop() if len(shown) == 1 else None


def schema_for(truth: Truth) -> dict[str, Any]:
    """A schema with a field for each column, typed as the column's values are."""
    properties = {}
    for column, cells in columns_of(truth).items():
        properties[column] = {"type": "string"}
        if all(map(is_date, cells)):
            properties[column]["format"] = "date"
        elif all(map(is_amount, cells)) and not all(map(str.isdecimal, cells)):
            properties[column]["type"] = "number"
    return {"type": "object", "properties": properties, "required": list(properties)}
