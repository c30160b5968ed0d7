"""A number's bounds and step, said so that llguidance allows every valid value.

Left alone, it masks 0.50 above an exclusive 0 and 99.9 below 99.99, finds no 0.3 between 0.25 and
0.35, and cannot compile the bounds of an int64 or a step of 0.07. A masked ending is the worst of
these: the model must go on, and 0.50 becomes 0.501.
"""

import math
from decimal import Decimal
from fractions import Fraction
from typing import Any

from ..engine.grammar import compiles

_LARGEST = 2**63 - 1024  # the last float that llguidance can negate as an int64
_NUDGE = 1e-9  # from an exclusive bound to an inclusive one
_PLACES = 6  # of a bound's decimals, that are mended
_MOST_STEPS = 64  # between two bounds, to be listed one by one
_KEYWORDS = ("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "multipleOf")


def with_safe_bounds(schema: dict[str, Any]) -> dict[str, Any]:
    if not schema.keys() & _KEYWORDS:
        return schema
    schema = dict(schema)
    for key in _KEYWORDS[:4]:
        outward = -1 if "inimum" in key else 1
        if outward * schema.get(key, 0) > _LARGEST:
            if schema.get("type") == "integer" and abs(schema[key]) <= 2**63:
                schema[key] = outward * _LARGEST
            else:
                del schema[key]
    if schema.get("type") == "integer":
        return schema
    for bound, exclusive, inward in (*_KEYWORDS[:2], _NUDGE), (*_KEYWORDS[2:4], -_NUDGE):
        if abs(schema.get(exclusive, math.inf)) < 1e6 and bound not in schema:
            schema[bound] = round(schema.pop(exclusive) + inward, 9)
    if "multipleOf" in schema:
        if (listed := _steps(schema)) is not None:
            return {key: schema[key] for key in schema.keys() - _KEYWORDS} | {"allOf": [listed]}
        schema = _with_decimal_step(schema)
    return _with_short_values(schema)


def _exact(number: float) -> Fraction:
    return Fraction(repr(number))


def _steps(schema: dict[str, Any]) -> dict[str, Any] | None:
    """A schema that lists the values, if they are few."""
    if schema.get("type") != "number" or not {"minimum", "maximum"} <= schema.keys():
        return None
    step = _exact(schema["multipleOf"])
    first = math.ceil(_exact(schema["minimum"]) / step)
    last = math.floor(_exact(schema["maximum"]) / step)
    if last - first > _MOST_STEPS or schema.keys() & {"allOf", *_KEYWORDS[1:4:2]}:
        return None
    return {"enum": [float(count * step) for count in range(first, last + 1)]}


def _with_decimal_step(schema: dict[str, Any]) -> dict[str, Any]:
    """The schema with a step that llguidance can follow. The true step is checked afterwards."""
    step = Decimal(repr(schema.pop("multipleOf")))
    for coarse in step, Decimal(1).scaleb(int(step.as_tuple().exponent)):
        if 1e-9 <= coarse <= 1e9 and compiles({"type": "number", "multipleOf": float(coarse)}):
            return schema | {"multipleOf": float(coarse)}
    return schema


def _with_short_values(schema: dict[str, Any]) -> dict[str, Any]:
    """The schema, also allowing a bound's first decimals, such as 99.9 below 99.99."""
    low, high = (_exact(schema[key]) if key in schema else None for key in _KEYWORDS[:3:2])
    step = _exact(schema.get("multipleOf", 1e-9))
    values = {
        Fraction(math.trunc(bound * 10**places), 10**places)
        for bound in (low, high)
        for places in range(1, _PLACES)
        if bound and bound.denominator > 1
    }
    valid = [
        float(value)
        for value in sorted(values)
        if value.denominator > 1 and not value % step
        if (low is None or low <= value) and (high is None or value <= high)
    ]
    if not valid or schema.keys() & {"anyOf", *_KEYWORDS[1:4:2]}:
        return schema
    bounds = {key: schema.pop(key) for key in _KEYWORDS if key in schema}
    return schema | {"anyOf": [bounds, {"enum": valid}]}
