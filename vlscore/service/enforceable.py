"""A JSON Schema as a grammar should enforce it: declared keys only, and regular patterns only."""

import math
import re
import time
from typing import Any
from urllib.parse import unquote

import regex

from processing.errors import quoted

from ..engine.grammar import enforces_pattern

_ONE = ("items", "additionalItems", "additionalProperties", "contains", "propertyNames", "not")
_NAMED = ("properties", "patternProperties", "$defs", "definitions")
_COMBINED = ("allOf", "anyOf", "oneOf")
_LONGEST_SECONDS = 2.0
_MOST_REPEATS = 200_000  # `regex` writes each one out, in memory
_TOO_COMPLEX = "is too complex, or refers to itself in a circle. Simplify it"


class SchemaFault(Exception):
    """The message follows the schema's name in a sentence."""


def enforceable(schema: dict[str, Any]) -> Any:
    try:
        return _Rewriter(schema).rewrite(schema, whole=True)
    except RecursionError:
        raise SchemaFault(_TOO_COMPLEX) from None


class _Rewriter:
    def __init__(self, root: dict[str, Any]) -> None:
        self._root, self._give_up = root, time.monotonic() + _LONGEST_SECONDS

    def rewrite(self, schema: Any, whole: bool) -> Any:
        """A schema is not `whole` if it is part of an intersection, and declares only some keys."""
        if not isinstance(schema, dict):
            return schema
        if time.monotonic() > self._give_up:
            raise SchemaFault(_TOO_COMPLEX)
        if not str(schema.get("$ref", "#")).startswith("#"):
            raise SchemaFault("has a `$ref` outside itself, and the service fetches nothing")
        joins = len(schema.get("allOf", ())) > 1 or (
            "properties" in schema and any(key in schema for key in ("$ref", *_COMBINED))
        )
        copy, parts_are_whole = dict(schema), whole and not joins
        if "$ref" in copy and not parts_are_whole:  # a copy, since the definition will be closed
            copy["allOf"] = [self._resolve(copy.pop("$ref")), *copy.get("allOf", ())]
        for key, value in copy.items():
            if key in (*_COMBINED, "prefixItems", "items") and isinstance(value, list):
                copy[key] = [
                    self.rewrite(v, parts_are_whole or key not in _COMBINED) for v in value
                ]
            elif key in _NAMED and isinstance(value, dict):
                copy[key] = {name: self.rewrite(part, True) for name, part in value.items()}
            elif key in _ONE:
                copy[key] = self.rewrite(value, True)
        for pattern in copy.get("patternProperties", ()):
            _check_pattern(pattern)
        if "pattern" in copy and not enforces_pattern(_check_pattern(str(copy["pattern"]))):
            del copy["pattern"]
        return _closed(copy) if whole and (joins or "properties" in copy) else copy

    def _resolve(self, reference: str) -> Any:
        target: Any = self._root
        try:
            for step in unquote(reference).split("/")[1:]:
                step = step.replace("~1", "/").replace("~0", "~")
                target = target[int(step) if isinstance(target, list) else step]
        except (LookupError, TypeError, ValueError):
            raise SchemaFault("has a `$ref` that leads nowhere") from None
        return target


def _declared(schema: Any) -> list[str]:
    if not isinstance(schema, dict):
        return []
    inner = [name for key in _COMBINED for part in schema.get(key, ()) for name in _declared(part)]
    required = schema.get("required")
    return [
        *schema.get("properties", ()),
        *inner,
        *(required if isinstance(required, list) else ()),
    ]


def _closed(schema: dict[str, Any]) -> dict[str, Any]:
    own, names = schema.get("properties", {}), _declared(schema)
    if names:
        may_close = schema.get("additionalProperties", True) is True
    else:  # a map has no keys to declare, and an intersection need not be of objects
        may_close = "properties" in schema and "additionalProperties" not in schema
    if not may_close:
        return schema
    properties = {name: own.get(name, {}) for name in names}
    return schema | {"properties": properties, "additionalProperties": False}


def _check_pattern(pattern: str) -> str:
    of_groups = map(int, re.findall(r"\)\{(\d{1,12})", pattern))
    of_others = map(int, re.findall(r"(?<!\))\{(\d{1,12})", pattern))
    if math.prod(max(1, count) for count in of_groups) * (1 + sum(of_others)) > _MOST_REPEATS:
        raise SchemaFault(f"has a pattern that repeats too much, {quoted(pattern)}")
    try:
        regex.compile(pattern, cache_pattern=False)
    except (regex.error, OverflowError):
        raise SchemaFault(f"has a broken pattern, {quoted(pattern)}") from None
    return pattern
