"""The arithmetic of an invoice or a receipt: the rules by which its amounts must add up."""

from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

from ..values.amounts import as_decimal
from ..values.currencies import currencies_named, is_paid_in_whole_units
from .line_amounts import CENT, HIGHEST_TAX_RATE, Line, is_round_rate, is_whole

_HALF = Decimal("0.5")
_CASH_ROUNDING = {"0": Decimal("0.05"), "5": Decimal("0.025")}  # by a total's last digit
_PAID_TO_THE_CENT = {"USD", "EUR", "GBP", "CHF"}
_SUMS = {"subtotal", "total"}
_CHANGES = ("discount", "shipping", "tip")
_LINE_KEYS = ("quantity", "unit_price", "amount")
_LINE_TERMS = ("discount", "tax_rate")
_TAX_KEYS = ("rate", "base", "amount")
_MOST_NAMED = 5  # lines, in one message

Data = Mapping[str, Any]


class Verdict(NamedTuple):
    """The outcome of one rule. A rule gives none if the values that it tests are null."""

    passed: bool
    message: str
    pointers: list[str]  # of the values that may be wrong, if it failed


def _amount(holder: Data, key: str) -> Decimal | None:
    return None if holder.get(key) is None else as_decimal(holder[key])


def _shown(amount: Decimal) -> str:
    return f"{amount:.2f}" if abs(amount) < 10**15 else f"{amount:.2e}"


def has_total(data: Data) -> Iterator[Verdict]:
    """Zeros add up, so no other check catches an answer that is full of them."""
    total = _amount(data, "total")
    message = "There is no total." if total is None else f"The total is {_shown(total)}."
    yield Verdict(bool(total), message, ["/total"])


def _currencies(data: Data) -> frozenset[str]:
    return currencies_named(data.get("currency_code") or data.get("currency") or "")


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
            discount, tax_rate = (abs(_amount(item, key) or Decimal()) for key in _LINE_TERMS)
            lines[index] = Line(quantity, price, amount, rounding, discount, tax_rate)
    return lines


def _is_discount_in_the_lines(data: Data) -> bool:
    """Whether the discount only sums up what the lines have already taken off."""
    gaps = [line.product - line.amount for line in _priced_lines(data).values() if not line.fits()]
    discount = abs(_amount(data, "discount") or Decimal())
    return bool(gaps and discount) and abs(sum(gaps) - discount) < len(gaps) * CENT


def line_amounts(data: Data) -> Iterator[Verdict]:
    tax, total = (abs(_amount(data, key) or Decimal()) for key in ("tax", "total"))
    lines = _priced_lines(data)
    # The tax may be in all the prices and none of the amounts, or the other way round.
    factors = [total / (total - tax), (total - tax) / total] if 0 < tax < total else []
    is_taxed_alike = any(all(line.fits(factor) for line in lines.values()) for factor in factors)
    # Only an amount that the sums bear out may differ from the product.
    sums = [*lines_add_up(data)] or [*total_adds_up(data)]
    is_borne_out = any(verdict.passed for verdict in sums) or not data.keys() & _SUMS
    all_fit = is_taxed_alike or (is_borne_out and _is_discount_in_the_lines(data))
    fits = {
        index: all_fit
        or line.fits_with_its_terms()
        or (is_borne_out and line.has_hidden_term(bool(tax)))
        for index, line in lines.items()
    }
    if wrong := [number for number, fit in fits.items() if not fit]:
        named = ", ".join(str(number + 1) for number in wrong[:_MOST_NAMED])
        named += f" and {len(wrong) - _MOST_NAMED} more" if len(wrong) > _MOST_NAMED else ""
        message = f"Quantity times unit price is not the amount on line {named}."
        pointers = [f"/line_items/{number}/{key}" for number in wrong for key in _LINE_KEYS]
        yield Verdict(False, message, pointers)
    elif fits:
        message = "Quantity times unit price is each line's amount"
        is_exact = all(line.fits() for line in lines.values())
        message += "." if is_exact else ", allowing for a discount, a tax or a price for 100."
        yield Verdict(True, message, [])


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


def lines_add_up(data: Data) -> Iterator[Verdict]:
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
    yield Verdict(passed, message, ["/subtotal", *lines])


def _rounding(data: Data, total: Decimal, base: Decimal) -> Decimal:
    """The most by which a total may have been rounded."""
    if is_whole(total) and not _currencies(data) & _PAID_TO_THE_CENT:
        tax = _amount(data, "tax")
        if _has_no_cents(data) or (tax and is_round_rate(abs(tax), abs(base), CENT)):
            return _HALF
    return _CASH_ROUNDING.get(_shown(total)[-1], CENT)


def total_adds_up(data: Data) -> Iterator[Verdict]:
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
    yield Verdict(passed, message, pointers)


def tax_share(data: Data) -> Iterator[Verdict]:
    """A model that is lost repeats one amount in every field, and those can cancel out."""
    if (tax := _amount(data, "tax")) and (total := _amount(data, "total")):
        message = f"The tax is {_shown(tax)}, of a total of {_shown(total)}."
        yield Verdict(abs(tax) < abs(total) * HIGHEST_TAX_RATE, message, ["/tax"])


def tax_by_rate(data: Data) -> Iterator[Verdict]:
    """Each rate's tax is its share of the base, and together they are the tax."""
    rows = [{key: _amount(row, key) for key in _TAX_KEYS} for row in data.get("taxes") or ()]
    amounts = {f"/taxes/{n}/amount": row["amount"] for n, row in enumerate(rows) if row["amount"]}
    # The tax may have been rounded on each line.
    slack = 1 if _has_no_cents(data) else max(5 * CENT, len(data.get("line_items", ())) * CENT / 2)
    for index, row in enumerate(rows):
        rate, base, amount = (row[key] for key in _TAX_KEYS)
        if rate is None or base is None or amount is None:
            continue
        shares = [abs(base * rate) / whole for whole in (100, 100 + abs(rate))]  # net, or gross
        if all(abs(share - abs(amount)) > slack for share in shares):
            message = f"{rate.normalize():f}% of {_shown(base)} is not {_shown(amount)}."
            yield Verdict(False, message, [f"/taxes/{index}/{key}" for key in _TAX_KEYS])
            return
    added, tax = sum(filter(None, amounts.values()), Decimal()), _amount(data, "tax")
    if amounts and tax is not None:
        message = f"The taxes by rate add up to {_shown(added)}, and the tax is {_shown(tax)}."
        yield Verdict(abs(abs(added) - abs(tax)) <= slack, message, ["/tax", *amounts])
    elif amounts:
        yield Verdict(True, "Each rate's tax is its share of its base.", [])


def amount_due(data: Data) -> Iterator[Verdict]:
    """With no word on what was paid, any part of the total may be still due."""
    due, total, paid = (_amount(data, key) for key in ("amount_due", "total", "paid"))
    if due is None or total is None:
        return
    message = f"The amount due is {_shown(due)}, of a total of {_shown(total)}"
    if paid is None:
        passed = abs(due) < abs(total) + 1  # it may be rounded
    else:
        passed = abs(total - paid - due) <= CENT
        message += f", of which {_shown(paid)} is paid" if paid >= 0 else ""
        message += f", with {_shown(-paid)} added" if paid < 0 else ""
    yield Verdict(passed, f"{message}.", ["/amount_due", "/total"])
