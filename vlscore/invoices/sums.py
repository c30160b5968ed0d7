"""The arithmetic of an invoice or a receipt: the rules by which its amounts must add up."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

from ..values.amounts import as_decimal
from ..values.currencies import currencies_named, is_paid_in_whole_units, shown_amount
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


def _currency(data: Data) -> str:
    return data.get("currency_code") or data.get("currency") or ""


def _writer(data: Data) -> Callable[[Decimal], str]:
    """Writes the document's amounts for a message."""
    return partial(shown_amount, currency=_currency(data))


def has_total(data: Data) -> Iterator[Verdict]:
    """Zeros add up, so no other check catches an answer that is full of them."""
    shown = _writer(data)
    total = _amount(data, "total")
    message = "There is no total." if total is None else f"The total is {shown(total)}."
    yield Verdict(bool(total), message, ["/total"])


def _currencies(data: Data) -> frozenset[str]:
    return currencies_named(_currency(data))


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
    first_sum = _amount(data, "subtotal") or _amount(data, "total") or 0
    if "tax" in terms and min(base, first_sum) < 0:
        terms["tax"] = terms["tax"].copy_sign(base)
    return terms


def _subsets(amounts: Iterable[Decimal]) -> set[Decimal]:
    """The sum of each choice of them, that of none included."""
    sums = {Decimal()}
    for amount in amounts:
        sums |= {each + amount for each in sums}
    return sums


def lines_add_up(data: Data) -> Iterator[Verdict]:
    shown = _writer(data)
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
    sums = {added + gap for gap in gaps}
    # A credit note may sign its lines one way, and its subtotal and total the other.
    total = _amount(data, "total") or subtotal
    if total * subtotal > 0 and (total < 0 or _is_credit(data)):
        sums |= {-each for each in sums}
    passed = any(abs(each - subtotal) <= slack for each in sums)
    message = f"The lines add up to {shown(added)}, and the subtotal is {shown(subtotal)}."
    yield Verdict(passed, message, ["/subtotal", *lines])


def _rounding(data: Data, total: Decimal, base: Decimal) -> Decimal:
    """The most by which a total may have been rounded."""
    if is_whole(total) and not _currencies(data) & _PAID_TO_THE_CENT:
        tax = _amount(data, "tax")
        if _has_no_cents(data) or (tax and is_round_rate(abs(tax), abs(base), CENT)):
            return _HALF
    return _CASH_ROUNDING.get(f"{total:.2f}"[-1], CENT)


class _Sum(NamedTuple):
    """What the total should be, by the amounts above it."""

    base: Decimal  # the subtotal, or else the sum of the lines
    terms: dict[str, Decimal]
    full: Decimal
    nearest: Decimal  # to the total in size, leaving out terms that the prices may include


def _sum_of_parts(data: Data, total: Decimal) -> _Sum | None:
    lines, subtotal = _lines(data), _amount(data, "subtotal")
    if subtotal is None and not lines:
        return None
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
    full = sum(terms.values(), base)
    sums = (full - twice for twice in _subsets(included))
    nearest = min(sums, key=lambda each: (abs(abs(each) - abs(total)), abs(each - total)))
    return _Sum(base, terms, full, nearest)


def total_adds_up(data: Data) -> Iterator[Verdict]:
    """Whether the total has the right size. `total_sign` judges its sign."""
    shown = _writer(data)
    total = _amount(data, "total")
    if total is None or not (parts := _sum_of_parts(data, total)):
        return
    slack, has_subtotal = _rounding(data, total, parts.base), data.get("subtotal") is not None
    passed = abs(abs(parts.nearest) - abs(total)) <= slack
    named = ", ".join(["subtotal" if has_subtotal else "lines", *parts.terms])
    message = f"The sum ({named}) is {shown(parts.full)}, and the total is {shown(total)}."
    if passed and abs(abs(parts.full) - abs(total)) > slack:
        message += " The difference is an amount that the prices already include."
    pointers = [f"/{key}" for key in ("total", *parts.terms)]
    pointers += ["/subtotal"] if has_subtotal else list(_lines(data))
    yield Verdict(passed, message, pointers)


def has_negative_parts(data: Data) -> bool:
    """Whether the amounts above the total add up to less than nothing."""
    parts = _sum_of_parts(data, _amount(data, "total") or Decimal())
    return parts is not None and parts.nearest < 0


def _is_credit(data: Data) -> bool:
    return data.get("document_type") == "credit_note"


def total_sign(data: Data) -> Iterator[Verdict]:
    """A minus on the total needs a reason, and so does the lack of one below negative amounts."""
    shown = _writer(data)
    total, is_sum_negative = _amount(data, "total"), has_negative_parts(data)
    if not total or (total > 0 and not is_sum_negative):
        return
    if is_sum_negative:
        passed = total < 0
        reason = f"{'and' if passed else 'but'} the amounts above it add up to less than zero"
    else:
        passed = _is_credit(data)
        reason = (
            "on a credit note" if passed else "but nothing else shows a credit note or a refund"
        )
    pointers = ["/total", "/subtotal"] if data.get("subtotal") else ["/total"]
    yield Verdict(passed, f"The total is {shown(total)}, {reason}.", pointers)


def tax_share(data: Data) -> Iterator[Verdict]:
    """A model that is lost repeats one amount in every field, and those can cancel out."""
    shown = _writer(data)
    if (tax := _amount(data, "tax")) and (total := _amount(data, "total")):
        message = f"The tax is {shown(tax)}, of a total of {shown(total)}."
        yield Verdict(abs(tax) < abs(total) * HIGHEST_TAX_RATE, message, ["/tax"])


def tax_by_rate(data: Data) -> Iterator[Verdict]:
    """Each rate's tax is its share of the base, and together they are the tax."""
    shown = _writer(data)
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
            message = f"{rate.normalize():f}% of {shown(base)} is not {shown(amount)}."
            yield Verdict(False, message, [f"/taxes/{index}/{key}" for key in _TAX_KEYS])
            return
    added, tax = sum(filter(None, amounts.values()), Decimal()), _amount(data, "tax")
    if amounts and tax is not None:
        message = f"The taxes by rate add up to {shown(added)}, and the tax is {shown(tax)}."
        yield Verdict(abs(abs(added) - abs(tax)) <= slack, message, ["/tax", *amounts])
    elif amounts:
        yield Verdict(True, "Each rate's tax is its share of its base.", [])


def amount_due(data: Data) -> Iterator[Verdict]:
    """With no word on what was paid, any part of the total may be still due."""
    shown = _writer(data)
    due, total, paid = (_amount(data, key) for key in ("amount_due", "total", "paid"))
    if due is None or total is None:
        return
    message = f"The amount due is {shown(due)}, of a total of {shown(total)}"
    if paid is None:
        # A credit note with no minus on its amounts may have one on either of these two.
        may_differ = _is_credit(data) and not has_negative_parts(data)
        is_wrong_sign = bool(due) and due == -total and not may_differ
        passed = abs(due) < abs(total) + 1 and not is_wrong_sign  # it may be rounded
    else:
        passed = abs(total - paid - due) <= CENT
        message += f", of which {shown(paid)} is paid" if paid >= 0 else ""
        message += f", with {shown(-paid)} added" if paid < 0 else ""
    yield Verdict(passed, f"{message}.", ["/amount_due", "/total"])
