"""An e-invoice's terms as the values of a preset."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from decimal import Decimal
from typing import Any

from processing.errors import Notice, quoted

from .identifiers import as_iban

Terms = Mapping[str, Any]  # as `processing.einvoice` reads them

# From UNTDID 1001. Every other code is a kind of invoice, a self-billed one (389) included.
_CREDIT_NOTES = {"81", "83", "261", "262", "296", "308", "381", "396", "420", "458"}
_CREDIT_NOTES |= {"502", "503", "532"}
_PRO_FORMA = "325"
_NOT_IN_MINIMUM = (
    *("due_date", "discount", "shipping", "vendor_address", "customer_address"),
    *("iban", "payment_reference", "taxes"),
)
_DECIMAL = re.compile(r"[+-]?(\d{1,15}(\.\d{0,30})?|\.\d{1,30})", re.ASCII)
_DATE = re.compile(r"(\d{4})-?(\d\d)-?(\d\d)(\d{4}|\d{6}|[TZ+-].*)?")  # a time or a zone may follow


class EInvoice:
    """What an e-invoice states, under the presets' names."""

    def __init__(self, terms: Terms) -> None:
        self.notices: list[Notice] = []  # of values that are not what their syntax requires
        seller, buyer = ((terms[party] or [{}])[0] for party in ("seller", "buyer"))
        total = self._number(terms["total"], "/total")
        lines = [line for line in terms["lines"] if line["name"] or line["amount"]]  # not remarks
        self.data: dict[str, Any] = {
            "vendor": seller.get("name"),
            "invoice_number": terms["number"],
            "date": self._date(terms["date"], "/date"),
            "due_date": self._date(terms["due_date"], "/due_date"),
            "currency": terms["currency"],
            "subtotal": self._number(terms["subtotal"], "/subtotal"),
            "discount": self._adjustment(terms, "/discount", is_charge=False),
            "shipping": self._adjustment(terms, "/shipping", is_charge=True),
            "tip": None,
            "tax": self._number(terms["tax"], "/tax"),
            "total": total,
            "amount_due": self._number(terms["amount_due"], "/amount_due"),
            "currency_code": terms["currency"],
            "customer": buyer.get("name"),
            "vendor_address": _address(seller),
            "customer_address": _address(buyer),
            "vendor_tax_id": seller.get("tax_id"),
            "customer_tax_id": buyer.get("tax_id"),
            "purchase_order": terms["order"],
            "iban": as_iban(terms["account"] or ""),
            "payment_reference": terms["payment_reference"],
            "document_type": _document_type(terms, total),
            "taxes": [
                {key: self._number(text, f"/taxes/{index}/{key}") for key, text in tax.items()}
                for index, tax in enumerate(terms["taxes"])
            ],
            "line_items": [self._line(line, f"/line_items/{n}") for n, line in enumerate(lines)],
        }
        prepaid, rounding = (self._number(terms[k], "/amount_due") for k in ("prepaid", "rounding"))
        self.paid: float | None = _difference(prepaid, rounding)  # the total less the amount due
        self.left_out = [] if lines else ["line_items"]  # the fields that its profile cannot state
        if "minimum" in (terms["profile"] or "").lower():
            self.left_out += [key for key in _NOT_IN_MINIMUM if not self.data[key]]
            self.paid = self.paid or None

    def _line(self, line: Terms, at: str) -> dict[str, Any]:
        price = self._number(line["price"], f"{at}/unit_price")
        if price and (count := self._number(line["priced_quantity"], f"{at}/unit_price")):
            price = float(Decimal(str(price)) / Decimal(str(count)))
        allowances, charges = (
            self._adjustment(line, f"{at}/discount", is_charge) for is_charge in (False, True)
        )
        return {
            "description": line["name"] or "",
            "quantity": self._number(line["quantity"], f"{at}/quantity"),
            "unit_price": price,
            "amount": self._number(line["amount"], f"{at}/amount"),
            "code": line["code"],
            "unit": line["unit"],
            "discount": _difference(allowances, charges) or None,
            "tax_rate": self._number(line["tax_rate"], f"{at}/tax_rate"),
        }

    def _adjustment(self, holder: Terms, pointer: str, is_charge: bool) -> float | None:
        """The sum of the charges or of the allowances: as stated, or else added up."""
        if stated := holder.get("charges" if is_charge else "allowances"):
            return self._number(stated, pointer)
        amounts = [
            Decimal(str(self._number(each["amount"], pointer) or 0))
            for each in holder["adjustments"]
            if (each["is_charge"] in ("true", "1")) == is_charge
        ]
        return float(sum(amounts)) if amounts else None

    def _number(self, text: str | None, pointer: str) -> float | None:
        if text and _DECIMAL.fullmatch(text):
            return float(text)
        self._drop(text, pointer, "a number")
        return None

    def _date(self, text: str | None, pointer: str) -> str | None:
        if match := _DATE.fullmatch(text or ""):
            with suppress(ValueError):
                return date(*map(int, match.groups()[:3])).isoformat()
        self._drop(text, pointer, "a date")
        return None

    def _drop(self, text: str | None, pointer: str, kind: str) -> None:
        if text:
            message = f"For `{pointer}` the XML has {quoted(text)}, which is not {kind}."
            self.notices.append(Notice("value_dropped", message, pointer))


def _difference(one: float | None, other: float | None) -> float:
    return float(Decimal(str(one or 0)) - Decimal(str(other or 0)))


def _document_type(terms: Terms, total: float | None) -> str:
    if terms["type_code"] == _PRO_FORMA:
        return "other"
    is_marked = terms["type_code"] in _CREDIT_NOTES or terms["root"] == "CreditNote"
    return "credit_note" if is_marked or (total or 0) < 0 else "invoice"


def _address(party: Terms) -> str | None:
    """On one line. A country alone is no address."""
    lines = [("street", "building"), ("street_2",), ("street_3",), ("postcode", "city")]
    parts = [" ".join(filter(None, map(party.get, keys))) for keys in lines]
    if not any(parts):
        return None
    return ", ".join(filter(None, [*parts, party["region"], party["country"]]))
