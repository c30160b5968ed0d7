"""`checks`: whether a preset's sums add up, and its dates and check digits make sense.

A model can be sure of a wrong amount, so this is evidence of another kind than confidence.
"""

from collections.abc import Callable, Collection, Iterator
from datetime import date, timedelta
from functools import partial

from ..contract.pointers import leaves
from ..contract.reply import Check
from . import sums
from .identifiers import has_right_check_digits, is_valid_iban
from .sums import Data, Verdict

_OLDEST_YEAR = 1990
_LONGEST_TERM = timedelta(366)


def run_checks(
    data: Data,
    paid: float | None = None,
    asked: Collection[str] | None = None,
    is_credit: bool = False,
) -> list[Check]:
    """Each check of a preset's `data`, but for those whose fields are null or were not asked for.

    `paid` is what the document takes off the total for the amount due, if that is known. `asked`
    names the fields as `fields` does, and is by default all that `data` has. `is_credit` stands
    in for a `document_type` that was not asked for.
    """
    if asked is None:
        asked = {".".join(s for s in path if isinstance(s, str)) for path, _ in leaves(data)}
    given = {"shipping" if name == "tip" else name for name in asked}  # each preset has one
    known = {"document_type": "credit_note" if is_credit else None, **data, "paid": paid}
    return [
        Check(name=name, **verdict._asdict())
        for name, (rule, needed) in _RULES.items()
        if given.issuperset(needed.split())
        for verdict in rule(known)
    ]


def suspects(name: str, data: Data) -> list[str]:
    """The pointers of a check in a stored row that was written before checks listed them."""
    verdicts = _RULES[name][0](data) if name in _RULES else ()
    return [pointer for verdict in verdicts for pointer in verdict.pointers]


def _document_type(data: Data) -> Iterator[Verdict]:
    if kind := data["document_type"]:
        name = "neither an invoice nor a receipt" if kind == "other" else f"of type {kind}"
        yield Verdict(kind != "other", f"The document is {name}.", ["/document_type"])


def _iban(data: Data) -> Iterator[Verdict]:
    if number := data["iban"]:
        passed = is_valid_iban(number)
        fault = "has the right check digits" if passed else "has a wrong length or a wrong digit"
        yield Verdict(passed, f"The IBAN {fault}.", ["/iban"])


def _tax_id(party: str, data: Data) -> Iterator[Verdict]:
    passed = has_right_check_digits(data[f"{party}_tax_id"] or "")
    if passed is not None:
        fault = "has the right check digits" if passed else "does not match its check digits"
        yield Verdict(passed, f"The {party}'s tax ID {fault}.", [f"/{party}_tax_id"])


def _date(data: Data) -> Iterator[Verdict]:
    if data.get("date") is None:
        yield Verdict(False, "There is no date.", ["/date"])
        return
    day = date.fromisoformat(data["date"])
    fault = f", which is before {_OLDEST_YEAR}" if day.year < _OLDEST_YEAR else ""
    if day > date.today() + timedelta(1):  # it may be tomorrow where the document was written
        fault = ", which is in the future"
    yield Verdict(not fault, f"The date is {day}{fault}.", ["/date"])


def _due_date(data: Data) -> Iterator[Verdict]:
    if data.get("date") and data.get("due_date"):
        term = date.fromisoformat(data["due_date"]) - date.fromisoformat(data["date"])
        side = "before" if term.days < 0 else "after"
        message = f"The due date is {abs(term.days):,} days {side} the date."
        passed = timedelta() <= term <= _LONGEST_TERM
        yield Verdict(passed, message, ["/due_date", "/date"])


_TERMS = "subtotal discount shipping tax"  # any of them may explain a gap in a sum
# Each check's rule, and the fields that must have been asked for.
_RULES: dict[str, tuple[Callable[[Data], Iterator[Verdict]], str]] = {
    "document_type": (_document_type, "document_type"),
    "has_total": (sums.has_total, "total"),
    "line_amounts": (
        sums.line_amounts,
        "line_items.quantity line_items.unit_price line_items.amount",
    ),
    "lines_add_up": (sums.lines_add_up, f"{_TERMS} line_items.amount"),
    "total_adds_up": (sums.total_adds_up, f"{_TERMS} total"),
    "total_sign": (sums.total_sign, "total"),
    "tax": (sums.tax_share, "tax total"),
    "tax_by_rate": (sums.tax_by_rate, "taxes.rate taxes.base taxes.amount"),
    "amount_due": (sums.amount_due, "amount_due total"),
    "date": (_date, "date"),
    "due_date": (_due_date, "date due_date"),
    "iban": (_iban, "iban"),
    "vendor_tax_id": (partial(_tax_id, "vendor"), "vendor_tax_id"),
    "customer_tax_id": (partial(_tax_id, "customer"), "customer_tax_id"),
}
