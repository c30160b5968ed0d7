"""`checks`: whether a preset's sums add up and its dates make sense.

A model can be sure of a wrong amount, so this is evidence of another kind than confidence.
"""

from collections.abc import Iterator, Mapping
from datetime import date, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

_CENT = Decimal("0.01")
_CASH_ROUNDING = Decimal("0.05")
_OLDEST_YEAR = 1990
_LONGEST_TERM = timedelta(366)
_CHARGES = ("shipping", "tip")
_MOST_NAMED = 5  # lines, in one message

Data = Mapping[str, Any]


class Check(NamedTuple):
    name: str
    passed: bool
    message: str
    pointers: list[str]  # of the values that may be wrong, if it failed

    def as_json(self) -> dict[str, Any]:
        return {"name": self.name, "passed": self.passed, "message": self.message}


def run_checks(data: Data) -> list[Check]:
    """A check whose values the answer lacks is left out."""
    rules = _has_total, _line_amounts, _lines_add_up, _total_adds_up, _date, _due_date
    return [check for rule in rules for check in rule(data)]


def _amount(holder: Data, key: str) -> Decimal | None:
    return None if holder.get(key) is None else Decimal(str(holder[key]))


def _shown(amount: Decimal) -> str:
    return f"{amount:.2f}" if abs(amount) < 10**15 else f"{amount:.2e}"


def _has_total(data: Data) -> Iterator[Check]:
    """Zeros add up, so no other check catches an answer that is full of them."""
    total = _amount(data, "total")
    message = "There is no total." if total is None else f"The total is {_shown(total)}."
    yield Check("has_total", bool(total), message, ["/total"])


def _line_amounts(data: Data) -> Iterator[Check]:
    keys, fits = ("quantity", "unit_price", "amount"), {}
    for number, line in enumerate(data["line_items"]):
        quantity, price, amount = (_amount(line, key) for key in keys)
        if quantity is not None and price is not None and amount is not None:
            # The printed price may have been rounded, and a refund's sign may stand on one side.
            slack = _CENT * max(1, abs(quantity) / 2)
            fits[number] = abs(abs(quantity * price) - abs(amount)) <= slack
    if wrong := [number for number, fit in fits.items() if not fit]:
        named = ", ".join(str(number + 1) for number in wrong[:_MOST_NAMED])
        named += f" and {len(wrong) - _MOST_NAMED} more" if len(wrong) > _MOST_NAMED else ""
        message = f"Quantity times unit price is not the amount on line {named}."
        pointers = [f"/line_items/{number}/{key}" for number in wrong for key in keys]
        yield Check("line_amounts", False, message, pointers)
    elif fits:
        yield Check("line_amounts", True, "Quantity times unit price is each line's amount.", [])


def _lines(data: Data) -> dict[str, Decimal]:
    amounts = enumerate(_amount(line, "amount") for line in data["line_items"])
    return {f"/line_items/{n}/amount": amount for n, amount in amounts if amount is not None}


def _adjusted(amount: Decimal, data: Data) -> set[Decimal]:
    """With or without each charge and the discount, which may be among the lines already."""
    sums = {amount}
    changes = [_amount(data, key) or 0 for key in _CHARGES] + [-abs(_amount(data, "discount") or 0)]
    for change in changes:
        sums |= {each + change for each in sums}
    return sums


def _lines_add_up(data: Data) -> Iterator[Check]:
    lines, subtotal = _lines(data), _amount(data, "subtotal")
    if not lines or subtotal is None:
        return
    added, tax = sum(lines.values(), Decimal()), _amount(data, "tax") or 0
    slack = _CENT * max(1, Decimal(len(lines)) / 2)
    # Lines may be priced with their tax, above a subtotal that is without it.
    gaps = (each - net for each in _adjusted(added, data) for net in (subtotal, subtotal + tax))
    passed = any(abs(gap) <= slack for gap in gaps)
    message = f"The lines add up to {_shown(added)}, and the subtotal is {_shown(subtotal)}."
    yield Check("lines_add_up", passed, message, ["/subtotal", *lines])


def _total_adds_up(data: Data) -> Iterator[Check]:
    lines, subtotal, total = _lines(data), _amount(data, "subtotal"), _amount(data, "total")
    if total is None or (subtotal is None and not lines):
        return
    base = sum(lines.values(), Decimal()) if subtotal is None else subtotal
    tax = _amount(data, "tax") or Decimal()
    expected = base + tax + sum(_amount(data, key) or 0 for key in _CHARGES)
    expected -= abs(_amount(data, "discount") or 0)
    slack = _CASH_ROUNDING if _shown(total)[-1] in "05" else _CENT
    # Prices may include the tax, which is then only a part of the total.
    taxes = (tax, 0) if abs(tax) < abs(total) / 3 else (tax,)
    passed = any(abs(each + t - total) <= slack for each in _adjusted(base, data) for t in taxes)
    terms = [key for key in ("subtotal", "discount", *_CHARGES, "tax") if data.get(key) is not None]
    named = ", ".join(terms if subtotal is not None else ["lines", *terms])
    message = f"The sum ({named}) is {_shown(expected)}, and the total is {_shown(total)}."
    if passed and abs(expected - total) > slack:
        message += " The difference is already included in the prices."
    pointers = [f"/{key}" for key in ("total", *terms)] + list(lines if subtotal is None else ())
    yield Check("total_adds_up", passed, message, pointers)


def _date(data: Data) -> Iterator[Check]:
    if data.get("date") is None:
        yield Check("date", False, "There is no date.", ["/date"])
        return
    day = date.fromisoformat(data["date"])
    fault = f", which is before {_OLDEST_YEAR}" if day.year < _OLDEST_YEAR else ""
    if day > date.today() + timedelta(1):  # it may be tomorrow where the document was written
        fault = ", which is in the future"
    yield Check("date", not fault, f"The date is {day}{fault}.", ["/date"])


def _due_date(data: Data) -> Iterator[Check]:
    if data.get("date") and data.get("due_date"):
        term = date.fromisoformat(data["due_date"]) - date.fromisoformat(data["date"])
        side = "before" if term.days < 0 else "after"
        message = f"The due date is {abs(term.days):,} days {side} the date."
        passed = timedelta() <= term <= _LONGEST_TERM
        yield Check("due_date", passed, message, ["/due_date", "/date"])
