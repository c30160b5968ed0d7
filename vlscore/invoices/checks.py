"""`checks`: whether a preset's sums add up and its dates make sense.

A model can be sure of a wrong amount, so this is evidence of another kind than confidence.
"""

from collections.abc import Iterable, Iterator, Mapping
from datetime import date, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

_CENT = Decimal("0.01")
_CASH_ROUNDING = Decimal("0.05")
_OLDEST_YEAR = 1990
_LONGEST_TERM = timedelta(366)
_CHANGES = ("discount", "shipping", "tip")
_HIGHEST_TAX = Decimal("0.3")  # as a share of a price that includes it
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
    return [check for rule in _RULES.values() for check in rule(data)]


def suspects(name: str, data: Data) -> list[str]:
    """The pointers of the values that a check is about, which a reply does not list."""
    checks = _RULES[name](data) if name in _RULES else ()
    return [pointer for check in checks for pointer in check.pointers]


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
    tax, total = _amount(data, "tax"), _amount(data, "total")
    with_tax = total / (total - tax) if tax and total and total != tax else 1
    for number, line in enumerate(data.get("line_items", ())):
        quantity, price, amount = (_amount(line, key) for key in keys)
        if quantity is not None and price is not None and amount is not None:
            # The printed price may have been rounded, and a refund's sign may stand on one side.
            slack = max(_CENT, abs(quantity) * _CENT / 2)
            products = quantity * price, quantity * price * with_tax
            fits[number] = any(abs(abs(each) - abs(amount)) <= slack for each in products)
    if wrong := [number for number, fit in fits.items() if not fit]:
        named = ", ".join(str(number + 1) for number in wrong[:_MOST_NAMED])
        named += f" and {len(wrong) - _MOST_NAMED} more" if len(wrong) > _MOST_NAMED else ""
        message = f"Quantity times unit price is not the amount on line {named}."
        pointers = [f"/line_items/{number}/{key}" for number in wrong for key in keys]
        yield Check("line_amounts", False, message, pointers)
    elif fits:
        yield Check("line_amounts", True, "Quantity times unit price is each line's amount.", [])


def _lines(data: Data) -> dict[str, Decimal]:
    amounts = enumerate(_amount(line, "amount") for line in data.get("line_items", ()))
    return {f"/line_items/{n}/amount": amount for n, amount in amounts if amount is not None}


def _changes(data: Data) -> dict[str, Decimal]:
    """The charges, and the discount with its minus, whichever sign it was printed with."""
    given = {key: amount for key in _CHANGES if (amount := _amount(data, key))}
    return {key: -abs(amount) if key == "discount" else amount for key, amount in given.items()}


def _subsets(amounts: Iterable[Decimal]) -> set[Decimal]:
    """The sum of each choice of them, that of none included."""
    sums = {Decimal()}
    for amount in amounts:
        sums |= {each + amount for each in sums}
    return sums


def _lines_add_up(data: Data) -> Iterator[Check]:
    lines, subtotal = _lines(data), _amount(data, "subtotal")
    if not lines or subtotal is None:
        return
    added, slack = sum(lines.values(), Decimal()), max(_CENT, len(lines) * _CENT / 2)
    # A subtotal may come after the changes, and be without a tax that the lines' prices include.
    gaps = _subsets([*_changes(data).values(), -(_amount(data, "tax") or Decimal())])
    passed = any(abs(added + gap - subtotal) <= slack for gap in gaps)
    message = f"The lines add up to {_shown(added)}, and the subtotal is {_shown(subtotal)}."
    yield Check("lines_add_up", passed, message, ["/subtotal", *lines])


def _total_adds_up(data: Data) -> Iterator[Check]:
    lines, subtotal, total = _lines(data), _amount(data, "subtotal"), _amount(data, "total")
    if total is None or (subtotal is None and not lines):
        return
    added = sum(lines.values(), Decimal())
    base, terms = added if subtotal is None else subtotal, _changes(data)
    included = [term for term in terms.values() if term in lines.values() or added + term == base]
    if tax := _amount(data, "tax"):
        terms["tax"] = tax
        included.append(tax)
    expected = sum(terms.values(), base)
    slack = _CASH_ROUNDING if _shown(total)[-1] in "05" else _CENT
    passed = any(abs(expected - twice - total) <= slack for twice in _subsets(included))
    named = ", ".join(["lines" if subtotal is None else "subtotal", *terms])
    message = f"The sum ({named}) is {_shown(expected)}, and the total is {_shown(total)}."
    if passed and abs(expected - total) > slack:
        message += " The difference is an amount that the prices already include."
    pointers = [f"/{key}" for key in ("total", *terms)]
    pointers += list(lines) if subtotal is None else ["/subtotal"]
    yield Check("total_adds_up", passed, message, pointers)


def _tax(data: Data) -> Iterator[Check]:
    """A model that is lost repeats one amount in every field, and those can cancel out."""
    if (tax := _amount(data, "tax")) and (total := _amount(data, "total")):
        message = f"The tax is {_shown(tax)}, of a total of {_shown(total)}."
        yield Check("tax", abs(tax) < abs(total) * _HIGHEST_TAX, message, ["/tax"])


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


_RULES = {
    "has_total": _has_total,
    "line_amounts": _line_amounts,
    "lines_add_up": _lines_add_up,
    "total_adds_up": _total_adds_up,
    "tax": _tax,
    "date": _date,
    "due_date": _due_date,
}
