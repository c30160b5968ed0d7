"""A field's printed date or amount as a JSON value, with a warning if it reads two ways."""

from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

import regex
from babel.numbers import get_currency_precision

from processing.errors import Notice, quoted

from ..contract.pointers import Path, pointer
from ..values.amounts import (
    currencies_in,
    currency_names,
    find_amounts,
    read_amount,
    repaired,
    without_unit,
)
from ..values.conventions import Conventions
from ..values.dates import days_in_any_order, find_dates, iso_date, read_date
from ..values.document import conventions_of, folded_cells
from .roles import Role, role_of

_READS_TWO_WAYS = regex.compile(r"(?<![\d.,])[1-9]\d{0,2}[.,]\d{3}(?![.,]?\d)")
_THREE_DECIMALS = regex.compile(r"-?[1-9]\d{0,2}\.\d{3}")
# JSON has no room for the rest of 1,234.50 or 1.234,50, so such a number may be only a start.
MAYBE_A_START = regex.compile(r"-?\d+|-?\d{1,3}\.\d{3}")


class Reading(NamedTuple):
    """A field's value, and the warning that goes with it."""

    value: Any
    notice: Notice | None = None


class Converter:
    """Reads the values that a model copied, by the conventions of their document."""

    def __init__(self, pages: Sequence[str], locale: str | None, currency: str | None) -> None:
        self._pages, self._currency = pages, currency
        self.conventions = Conventions(locale)

    def learn_from(self, copies: Sequence[str]) -> None:
        """Take the conventions from the pages, and from the values that the model copied."""
        texts = [without_unit(text) for text in copies if not self._may_be_misconverted(text)]
        locale = self.conventions.locale
        self.conventions = conventions_of([*self._pages, *texts], locale, self._currency)

    def dates(self, text: str) -> list[str]:
        if iso_date(text) and (not any(self._pages) or text in self._page_dates):
            text = text.replace("-", "/")  # the figures may be copied from an Ethiopian date
        return [day.isoformat() for day in read_date(text, self.conventions)]

    def amounts(self, path: Path, text: str) -> list[Decimal]:
        role, conventions = role_of(path), self.conventions
        is_money = role in (Role.SUM, Role.UNIT_PRICE) or currency_names(text)
        if not is_money or without_unit(text) != text:
            conventions = conventions._replace(currencies=frozenset())
        number = _number_in(path, text)
        amounts = read_amount(number, conventions, is_unit_price=role is Role.UNIT_PRICE)
        decimals = map(get_currency_precision, currencies_in(number) or conventions.currencies)
        if role is Role.SUM and max(decimals, default=3) < 3 and _READS_TWO_WAYS.search(number):
            # A total has no third decimal, whatever the conventions say, so it is in doubt.
            amounts += [each.scaleb(3) for each in amounts if each.as_tuple().exponent == -3]
        return list(dict.fromkeys(amounts))

    def likeliest(self, values: Sequence[Any], path: Path, text: str) -> Reading:
        """The first of a field's dates or numbers, with a warning if there is another."""
        if len(values) == 1:
            return Reading(values[0])
        code = "ambiguous_date" if isinstance(values[0], str) else "ambiguous_amount"
        message = (
            f"{quoted(pointer(path), 200)} is printed as {quoted(text)}, which was taken as "
            f"{values[0]} and may be {' or '.join(map(str, values[1:]))}."
        )
        advice = "" if self.conventions.locale else " `locale` may settle it."
        return Reading(values[0], Notice(code, message + advice, pointer(path)))

    def printed_date(self, converted: str) -> str | None:
        """The page's figures for a date that the model converted, unless it is plainly printed."""
        day = iso_date(converted)
        if day and [day] not in self._page_dates.values():
            return next((text for text in self._page_dates if day in days_in_any_order(text)), None)
        return None

    def printed_number(self, spelling: str) -> str | None:
        """The page's 1,234 or 1.234 for a JSON number with those digits, unless plainly printed."""
        sign, size = "-" * spelling.startswith("-"), spelling.lstrip("-")
        printed = self._page_numbers.get(size.replace(".", ""))
        if printed and MAYBE_A_START.fullmatch(size) and Decimal(size) not in self._plain_sizes:
            return sign + printed
        return None

    def unseen_number(self, path: Path, spelling: str) -> list[Decimal]:
        """The readings of a JSON 1.234, which may be a copy of a thousands separator."""
        if not _THREE_DECIMALS.fullmatch(spelling):
            return []
        own, as_copy = Decimal(spelling), self.amounts(path, spelling)
        if self._pages and abs(own) in self._plain_sizes:
            return []
        is_doubtful = role_of(path) or own not in as_copy
        return list(dict.fromkeys([own, *as_copy])) if is_doubtful else []

    def _may_be_misconverted(self, copy: str) -> bool:
        """A date in ISO form may be the model's own conversion, and is then no evidence."""
        day = iso_date(copy)
        return day is not None and (day.day <= 12 or bool(self._pages))

    @cached_property
    def _cells(self) -> list[str]:
        return list(folded_cells(self._pages))

    @cached_property
    def _page_dates(self) -> dict[str, list[Any]]:
        return {
            cell[span.start : span.stop]: days
            for cell in self._cells
            for span, days in find_dates(cell, self.conventions)
        }

    @cached_property
    def _page_numbers(self) -> dict[str, str]:
        """The numbers that read two ways, by their digits."""
        found = (number for cell in self._cells for number in _READS_TWO_WAYS.findall(cell))
        return {regex.sub(r"\D", "", number): number for number in found}

    @cached_property
    def _plain_sizes(self) -> set[Decimal]:
        cells = (_READS_TWO_WAYS.sub(" ", cell) for cell in self._cells)
        return {abs(size) for cell in cells for _, sizes in find_amounts(cell) for size in sizes}


def possible_amounts(path: Path, text: str) -> list[Decimal]:
    """Every reading that a copy's digits allow, whatever its currency and the conventions say."""
    number = _READS_TWO_WAYS.search(text)
    return read_amount(number[0] if number else _number_in(path, text))


def json_number(amount: Decimal) -> int | float:
    return int(amount) if amount.as_tuple().exponent == 0 else float(amount)


def is_misconverted(spelling: str, printed: str) -> bool:
    """Whether JSON that differs from the printed value is only the model's wrong reading of it."""
    if MAYBE_A_START.fullmatch(spelling):
        digits = regex.escape(spelling.lstrip("-"))
        is_start = regex.match(rf"\D*{digits}(?:[,.' ]\d|\D*$)", printed)
        return bool(is_start) or Decimal(spelling) in possible_amounts((), printed)
    return any(f'"{day}"' == spelling for day in days_in_any_order(printed))


def _number_in(path: Path, text: str) -> str:
    is_percentage = role_of(path) is Role.PERCENTAGE
    return repaired(without_unit(text.strip("% ") if is_percentage else text))
