"""The type of each field, and a person's typing as a value of that type.

A results file does not hold its schema, so the types come from its values and from the presets.
"""

from typing import Any

from ..contract.pointers import Path
from ..invoices.presets import SCHEMAS
from ..values.amounts import read_amount
from ..values.dates import iso_date, read_date
from ..values.document import conventions_of

Shape = dict[
    str, Any
]  # a JSON Schema with `type` and at most `properties`, `items`, `format`, `enum`

_TYPES = {
    dict: "object",
    list: "array",
    str: "string",
    bool: "boolean",
    int: "number",
    float: "number",
}
_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}


class Unreadable(ValueError):
    """Typing that is no value of its field's type. The message is for whoever typed it."""


def shape_of(datas: list[Any], is_preset: bool) -> Shape:
    """One shape that fits all of these answers."""
    names = {name for data in datas if isinstance(data, dict) for name in data}
    preset = SCHEMAS["receipt" if "tip" in names else "invoice"]
    return _shape(datas, preset if is_preset else {})


def _shape(values: list[Any], known: Shape) -> Shape:
    values = [value for value in values if value is not None]
    if objects := [value for value in values if isinstance(value, dict)]:
        keys, declared = (
            dict.fromkeys(key for each in objects for key in each),
            known.get("properties", {}),
        )
        fields = {key: _shape([x.get(key) for x in objects], declared.get(key, {})) for key in keys}
        return {"type": "object", "properties": fields}
    if items := [item for value in values if isinstance(value, list) for item in value]:
        return {"type": "array", "items": _shape(items, known.get("items", {}))}
    if known:
        return known
    dated = {"format": "date"} if values and all(map(iso_date, values)) else {}
    return {"type": _TYPES[type(values[0])] if values else "string"} | dated


def shape_at(shape: Shape, path: Path) -> Shape:
    for step in path:
        inner = (
            shape.get("items") if isinstance(step, int) else shape.get("properties", {}).get(step)
        )
        shape = inner or {}
    return shape


def blank(shape: Shape) -> Any:
    """A value with every field, and nothing in any."""
    if "properties" in shape:
        return {key: blank(part) for key, part in shape["properties"].items()}
    return [] if "array" in shape.get("type", ()) else None


def shown(value: Any) -> str:
    """A value as the page shows it for editing. Typed back, it is the same value."""
    if isinstance(value, float):
        whole, _, fraction = f"{value:.10f}".rstrip("0").partition(".")
        return (
            f"{whole}.{fraction.ljust(4 if len(fraction) == 3 else 2, '0')}"  # 1.234 reads two ways
        )
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else str(value)


def read_typed(text: str, shape: Shape, locale: str | None) -> Any:
    if not (text := text.strip()):
        return None
    types, conventions = shape.get("type", ()), conventions_of([], locale)
    if choices := [choice for choice in shape.get("enum", ()) if choice is not None]:
        start = text.lower().replace(" ", "_")
        matching = [choice for choice in choices if choice.startswith(start)]
        return _only(text, matching, f"one of {', '.join(choices)}", "Write it in full.")
    if shape.get("format") == "date":
        days = [day.isoformat() for day in read_date(text, conventions)]
        return _only(text, days, "a date", "Write it in one of those forms.")
    if "number" in types:
        amounts = read_amount(text, conventions)
        numbers = [int(each) if each.as_tuple().exponent == 0 else float(each) for each in amounts]
        return _only(text, numbers, "a number", "Write it in one of those forms.")
    if "boolean" in types:
        return _only(
            text, [_BOOLEANS[text.lower()]] if text.lower() in _BOOLEANS else [], "yes or no"
        )
    return text


def _only(text: str, readings: list[Any], wanted: str, cure: str = "") -> Any:
    if not readings:
        raise Unreadable(f"{text} is not {wanted}.")
    if readings[1:]:
        raise Unreadable(f"{text} may be {' or '.join(map(shown, readings))}. {cure}")
    return readings[0]
