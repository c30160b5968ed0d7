"""`preset`: ready schemas for invoices and receipts, and the parts of them that `fields` picks."""

from collections.abc import Iterable, Mapping
from typing import Any

from processing.errors import RequestError, quoted

JsonSchema = dict[str, Any]


def _object(**properties: Any) -> JsonSchema:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _field(kind: str, description: str = "", **more: Any) -> JsonSchema:
    """A field's schema. Null is allowed, since a model that must give a value makes one up."""
    return {"type": [kind, "null"], **more} | ({"description": description} if description else {})


_DATE, _AMOUNT, _TEXT = _field("string", format="date"), _field("number"), _field("string")
_TYPES = ["invoice", "credit_note", "other"]
_LINE = {
    "description": {"type": "string"},
    "quantity": _AMOUNT,
    "unit_price": _AMOUNT,
    "amount": _AMOUNT,
}
_INVOICE_LINE = _object(**_LINE, code=_TEXT, unit=_TEXT, discount=_AMOUNT, tax_rate=_AMOUNT)
_TAX = _object(rate=_AMOUNT, base=_AMOUNT, amount=_AMOUNT)

# What a ledger cannot do without comes first, so that no misread detail leads the model astray.
ESSENTIALS = {
    "vendor": _field("string", "the company that issued the invoice"),
    "invoice_number": _TEXT,
    "date": _DATE,
    "due_date": _DATE,
    "currency": _TEXT,
    "subtotal": _AMOUNT,
    "discount": _AMOUNT,
    "shipping": _AMOUNT,
    "tax": _AMOUNT,
    "total": _AMOUNT,
}

# The lines come last, so that the totals are read off the page and not summed from misread lines.
SCHEMAS = {
    "invoice": _object(
        **ESSENTIALS,
        amount_due=_AMOUNT,
        currency_code=_TEXT,
        customer=_TEXT,
        vendor_address=_TEXT,
        customer_address=_TEXT,
        vendor_tax_id=_TEXT,
        customer_tax_id=_TEXT,
        purchase_order=_TEXT,
        iban=_TEXT,
        payment_reference=_TEXT,
        document_type={"enum": _TYPES},
        taxes={"type": "array", "items": _TAX, "maxItems": 6},
        line_items={"type": "array", "items": _INVOICE_LINE},
    ),
    "receipt": _object(
        vendor=_field("string", "the name of the shop or company"),
        date=_DATE,
        currency=_TEXT,
        subtotal=_AMOUNT,
        discount=_AMOUNT,
        tip=_AMOUNT,
        tax=_AMOUNT,
        total=_AMOUNT,
        currency_code=_TEXT,
        document_type={"enum": ["receipt", *_TYPES]},
        line_items={"type": "array", "items": _object(**_LINE)},
    ),
}


def preset_schema(preset: str, fields: Iterable[str] | None = None) -> JsonSchema:
    """The preset's schema with only `fields`, such as `total` or `taxes.rate`, in its own order."""
    if fields is None:
        return SCHEMAS[preset]
    known, wanted = field_names(SCHEMAS[preset]), set()
    for name in fields:
        if not (meant := [each for each in known if name in (each, each.partition(".")[0])]):
            message = (
                f"The {preset} preset has no field {quoted(name)}. Its `fields` are "
                f"{', '.join(known)}."
            )
            raise RequestError("invalid_request", message, "fields")
        wanted.update(meant)
    properties = {}
    for key, part in SCHEMAS[preset]["properties"].items():
        if key in wanted:
            properties[key] = part
        elif columns := {n: c for n, c in _columns(part).items() if f"{key}.{n}" in wanted}:
            properties[key] = part | {"items": _object(**columns)}
    return _object(**properties)


def field_names(schema: JsonSchema) -> list[str]:
    """The name of each value in a preset's schema, as `fields` takes them."""
    return [
        name
        for key, part in schema["properties"].items()
        for name in [f"{key}.{column}" for column in _columns(part)] or [key]
    ]


def selected(data: Mapping[str, Any], schema: JsonSchema) -> dict[str, Any]:
    """The values that a preset's schema asks for, in its order."""
    return {
        key: [selected(item, part["items"]) for item in data[key]] if _columns(part) else data[key]
        for key, part in schema["properties"].items()
    }


def _columns(part: JsonSchema) -> dict[str, JsonSchema]:
    """The fields of a list's items. Any other part has none."""
    return dict(part["items"]["properties"]) if "items" in part else {}
