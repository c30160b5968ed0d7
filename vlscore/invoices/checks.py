"""`checks`: whether a preset's sums add up and its dates make sense.

A model can be sure of a wrong amount, so this is evidence of another kind than confidence.
"""

from collections.abc import Iterable, Iterator, Mapping
from datetime import date, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

from ..values.amounts import as_decimal
from ..values.currencies import currencies_named, is_paid_in_whole_units
from .line_amounts import CENT, HIGHEST_TAX_RATE, Line, is_round_rate, is_whole

_HALF = Decimal("0.5")
_CASH_ROUNDING = {"0": Decimal("0.05"), "5": Decimal("0.025")}  # by a total's last digit
_PAID_TO_THE_CENT = {"USD", "EUR", "GBP", "CHF"}
_OLDEST_YEAR = 1990
_LONGEST_TERM = timedelta(366)
_CHANGES = ("discount", "shipping", "tip")
_LINE_KEYS = ("quantity", "unit_price", "amount")
_MOST_NAMED = 5  # lines, in one message

Data = Mapping[str, Any]


class Check(NamedTuple):
    """The outcome of one rule."""

    name: str
    passed: bool
    message: str
    pointers: list[str]  # of the values that may be wrong, if it failed

    def as_json(self) -> dict[str, Any]:
        return self._asdict()


def run_checks(data: Data) -> list[Check]:
    """Each check of a preset's `data`. One whose values the answer lacks is left out."""
    return [check for rule in _RULES.values() for check in rule(data)]


def suspects(name: str, data: Data) -> list[str]:
    """The pointers of a check in a stored row that was written before checks listed them."""
    checks = _RULES[name](data) if name in _RULES else ()
    return [pointer for check in checks for pointer in check.pointers]


def _amount(holder: Data, key: str) -> Decimal | None:
    return None if holder.get(key) is None else as_decimal(holder[key])


def _shown(amount: Decimal) -> str:
    return f"{amount:.2f}" if abs(amount) < 10**15 else f"{amount:.2e}"


def _has_total(data: Data) -> Iterator[Check]:
    """Zeros add up, so no other check catches an answer that is full of them."""
    total = _amount(data, "total")
    message = "There is no total." if total is None else f"The total is {_shown(total)}."
    yield Check("has_total", bool(total), message, ["/total"])


def _currencies(data: Data) -> frozenset[str]:
    return currencies_named(data.get("currency") or "")


def _has_no_cents(data: Data) -> bool:
    codes = _currencies(data)
    return any(map(is_paid_in_whole_units, codes)) and not codes & _PAID_TO_THE_CENT


def _priced_lines(data: Data) -> dict[int, Line]:
    """The lines that have all three numbers, by their index."""
    lines, has_no_cents = {}, _has_no_cents(data)
    for index, item in enumerate(data.get("line_items", ())):
        numbers = [abs(number) for key in _LINE_KEYS if (number := _amount(item, key)) is not None]
        if len(numbers) == len(_LINE_KEYS):
            quantity, price, amount = numbers
            rounding = _HALF if has_no_cents and is_whole(amount) else CENT / 2
            lines[index] = Line(quantity, price, amount, rounding)
    return lines


def _is_discount_in_the_lines(data: Data) -> bool:
    """Whether the discount only sums up what the lines have already taken off."""
    gaps = [line.product - line.amount for line in _priced_lines(data).values() if not line.fits()]
    discount = abs(_amount(data, "discount") or 0)
    return bool(gaps and discount) and abs(sum(gaps) - discount) < len(gaps) * CENT


def _line_amounts(data: Data) -> Iterator[Check]:
    tax, total = (abs(_amount(data, key) or Decimal()) for key in ("tax", "total"))
    lines = _priced_lines(data)
    # The tax may be in all the prices and none of the amounts, or the other way round.
    factors = [total / (total - tax), (total - tax) / total] if 0 < tax < total else []
    is_taxed_alike = any(all(line.fits(factor) for line in lines.values()) for factor in factors)
    # Only an amount that the sums bear out may differ from the product.
    sums = [*_lines_add_up(data)] or [*_total_adds_up(data)]
    is_borne_out = any(check.passed for check in sums)
    all_fit = is_taxed_alike or (is_borne_out and _is_discount_in_the_lines(data))
    fits = {
        index: all_fit or line.fits() or (is_borne_out and line.has_hidden_term(bool(tax)))
        for index, line in lines.items()
    }
    if wrong := [number for number, fit in fits.items() if not fit]:
        named = ", ".join(str(number + 1) for number in wrong[:_MOST_NAMED])
        named += f" and {len(wrong) - _MOST_NAMED} more" if len(wrong) > _MOST_NAMED else ""
        message = f"Quantity times unit price is not the amount on line {named}."
        pointers = [f"/line_items/{number}/{key}" for number in wrong for key in _LINE_KEYS]
        yield Check("line_amounts", False, message, pointers)
    elif fits:
        message = "Quantity times unit price is each line's amount"
        is_exact = all(line.fits() for line in lines.values())
        message += "." if is_exact else ", allowing for a discount, a tax or a price for 100."
        yield Check("line_amounts", True, message, [])


def _lines(data: Data) -> dict[str, Decimal]:
    amounts = enumerate(_amount(line, "amount") for line in data.get("line_items", ()))
    return {f"/line_items/{n}/amount": amount for n, amount in amounts if amount is not None}


def _terms(data: Data, base: Decimal) -> dict[str, Decimal]:
    """The discount, the charges and the tax, each with the sign that it has in the sum.

    A discount takes from `base`, whichever sign is printed. A credit note may print its tax
    with no sign.
    """
    terms = {key: amount for key in (*_CHANGES, "tax") if (amount := _amount(data, key))}
    if "discount" in terms:
        terms["discount"] = -terms["discount"].copy_sign(base)
    if "tax" in terms and min(base, _amount(data, "total") or 0) < 0:
        terms["tax"] = terms["tax"].copy_sign(base)
    return terms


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
    added, slack = sum(lines.values(), Decimal()), max(CENT, len(lines) * CENT / 2)
    # A subtotal may come after the changes, and be without a tax that the lines' prices include.
    terms = _terms(data, added)
    tax = terms.pop("tax", Decimal())
    gaps = _subsets([*terms.values(), -tax])
    # Or it may have the tax that they lack, and be the total.
    gaps |= {gap + tax for gap in _subsets(terms.values()) if subtotal == _amount(data, "total")}
    if _is_discount_in_the_lines(data):
        gaps.add(-terms["discount"])
    passed = any(abs(abs(added + gap) - abs(subtotal)) <= slack for gap in gaps)
    message = f"The lines add up to {_shown(added)}, and the subtotal is {_shown(subtotal)}."
    yield Check("lines_add_up", passed, message, ["/subtotal", *lines])


def _rounding(data: Data, total: Decimal, base: Decimal) -> Decimal:
    """The most by which a total may have been rounded."""
    if is_whole(total) and not _currencies(data) & _PAID_TO_THE_CENT:
        tax = _amount(data, "tax")
        if _has_no_cents(data) or (tax and is_round_rate(abs(tax), abs(base), CENT)):
            return _HALF
    return _CASH_ROUNDING.get(_shown(total)[-1], CENT)


def _total_adds_up(data: Data) -> Iterator[Check]:
    lines, subtotal, total = _lines(data), _amount(data, "subtotal"), _amount(data, "total")
    if total is None or (subtotal is None and not lines):
        return
    added = sum(lines.values(), Decimal())
    base = added if subtotal is None else subtotal
    terms = _terms(data, base)
    included = [
        term
        for key, term in terms.items()
        if key == "tax"
        or term in lines.values()
        or added + term == base
        or (key == "discount" and _is_discount_in_the_lines(data))
    ]
    expected, slack = sum(terms.values(), base), _rounding(data, total, base)
    # A credit note may have its minus on the total alone.
    passed = any(abs(abs(expected - twice) - abs(total)) <= slack for twice in _subsets(included))
    named = ", ".join(["lines" if subtotal is None else "subtotal", *terms])
    message = f"The sum ({named}) is {_shown(expected)}, and the total is {_shown(total)}."
    if passed and abs(abs(expected) - abs(total)) > slack:
        message += " The difference is an amount that the prices already include."
    pointers = [f"/{key}" for key in ("total", *terms)]
    pointers += list(lines) if subtotal is None else ["/subtotal"]
    yield Check("total_adds_up", passed, message, pointers)


def _tax(data: Data) -> Iterator[Check]:
    """A model that is lost repeats one amount in every field, and those can cancel out."""
    if (tax := _amount(data, "tax")) and (total := _amount(data, "total")):
        message = f"The tax is {_shown(tax)}, of a total of {_shown(total)}."
        yield Check("tax", abs(tax) < abs(total) * HIGHEST_TAX_RATE, message, ["/tax"])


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
