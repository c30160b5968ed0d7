"""`preset`: ready schemas. `checks.py` has the arithmetic that goes with them."""

from typing import Any, Literal

Preset = Literal["invoice", "receipt"]


def _object(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _field(kind: str, description: str = "", **more: str) -> dict[str, Any]:
    """A field's schema. Null is allowed, since a model that must give a value makes one up."""
    return {"type": [kind, "null"], **more} | ({"description": description} if description else {})


_DATE, _AMOUNT = _field("string", format="date"), _field("number")
_LINES = {
    "type": "array",
    "items": _object(
        description={"type": "string"}, quantity=_AMOUNT, unit_price=_AMOUNT, amount=_AMOUNT
    ),
}

# The lines come last, so that the totals are read off the page and not summed from misread lines.
SCHEMAS: dict[str, dict[str, Any]] = {
    "invoice": _object(
        vendor=_field("string", "the company that issued the invoice"),
        invoice_number=_field("string"),
        date=_DATE,
        due_date=_DATE,
        currency=_field("string"),
        subtotal=_AMOUNT,
        discount=_AMOUNT,
        shipping=_AMOUNT,
        tax=_AMOUNT,
        total=_AMOUNT,
        line_items=_LINES,
    ),
    "receipt": _object(
        vendor=_field("string", "the name of the shop or company"),
        date=_DATE,
        currency=_field("string"),
        subtotal=_AMOUNT,
        discount=_AMOUNT,
        tip=_AMOUNT,
        tax=_AMOUNT,
        total=_AMOUNT,
        line_items=_LINES,
    ),
}
