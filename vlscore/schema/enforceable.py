"""A standard schema as a grammar should enforce it.

It is narrowed to declared keys, and rewritten where llguidance lacks a keyword or would mask a
valid spelling. What is dropped on the way is still checked after the answer.
"""

import math
import re
import time
from collections.abc import Iterator
from typing import Any

import regex

from processing.errors import quoted

from ..engine.grammar import compiles
from ..values.amounts import PRINTED_AMOUNT
from ..values.dates import PRINTED_DATE
from .dialects import COMBINED, TOO_COMPLEX, SchemaFault, definition
from .number_bounds import with_safe_bounds

_ONE = ("items", "additionalProperties", "contains", "propertyNames", "not")
_NAMED = ("properties", "patternProperties")
_IN_PLACE = ("if", "then", "else")
_IMPLIED_TYPES = {"properties": "object", "items": "array", "prefixItems": "array"}
_LONGEST_SECONDS = 2.0
_MOST_REPEATS = 200_000  # `regex` writes each one out, in memory
_MOST_CONDITIONS = 4  # of one object: each doubles its grammar


def enforceable(schema: dict[str, Any], as_printed: bool = False) -> Any:
    try:
        rewriter = _Rewriter(schema, as_printed)
        top = {key: value for key, value in schema.items() if key != "$defs"}
        defined = {name: rewriter.rewrite(part) for name, part in schema.get("$defs", {}).items()}
        return rewriter.rewrite(top) | {"$defs": defined}
    except RecursionError:
        raise SchemaFault(TOO_COMPLEX) from None


class _Rewriter:
    """One rewrite of a standard schema into what llguidance can enforce."""

    def __init__(self, root: dict[str, Any], as_printed: bool) -> None:
        self._root, self._as_printed = root, as_printed
        self._give_up = time.thread_time() + _LONGEST_SECONDS

    def rewrite(self, schema: Any, whole: bool = True) -> Any:
        """One subschema, rewritten. It is not `whole` if it is a part of an intersection."""
        if not isinstance(schema, dict):
            return schema
        if time.thread_time() > self._give_up:
            raise SchemaFault(TOO_COMPLEX)
        copy = self._with_named_keys(schema)
        if whole:
            copy = self._with_branches(_with_type(copy))
        joins = len(copy.get("allOf", ())) > 1 or (
            "properties" in copy and any(key in copy for key in ("$ref", *COMBINED))
        )
        parts_are_whole = whole and not joins
        if "$ref" in copy and not parts_are_whole:  # a copy, since the definition will be closed
            copy["allOf"] = [definition(self._root, copy.pop("$ref")), *copy.get("allOf", ())]
        for key, value in copy.items():
            if key in (*COMBINED, "prefixItems"):
                copy[key] = [self.rewrite(v, parts_are_whole or key not in COMBINED) for v in value]
            elif key in _NAMED:
                copy[key] = {name: self.rewrite(part) for name, part in value.items()}
            elif key == "dependentSchemas":
                copy[key] = {name: self.rewrite(part, False) for name, part in value.items()}
            elif key in (*_ONE, *_IN_PLACE):
                copy[key] = self.rewrite(value, key in _ONE)
        for pattern in copy.get("patternProperties", ()):
            _check_pattern(pattern)
        if "pattern" in copy and not _is_regular(copy["pattern"]):
            del copy["pattern"]
        if whole and (joins or "properties" in copy):
            return _closed(copy)
        return _or_printed(copy) if self._as_printed else with_safe_bounds(copy)

    def _values(self, schema: Any) -> list[Any] | None:
        """Every value that `schema` allows, where it lists them."""
        if not isinstance(schema, dict):
            return None
        if "$ref" in schema:
            return self._values(definition(self._root, schema["$ref"]))
        if "const" in schema:
            return [schema["const"]]
        return schema.get("enum", [True, False] if schema.get("type") == "boolean" else None)

    def _with_named_keys(self, schema: dict[str, Any]) -> dict[str, Any]:
        """A copy, with a map's `propertyNames` said in keywords that llguidance has."""
        names, value = schema.get("propertyNames"), schema.get("additionalProperties", True)
        if not isinstance(names, dict) or "patternProperties" in schema:
            return dict(schema)
        own, closed = schema.get("properties", {}), schema | {"additionalProperties": False}
        if listed := self._values(names):
            keys = [key for key in listed if isinstance(key, str)]
            return closed | {"properties": {key: own.get(key, value) for key in keys}}
        if not own and "pattern" in names and _is_regular(names["pattern"]):
            return closed | {"patternProperties": {names["pattern"]: value}}
        return dict(schema)

    def _with_branches(self, schema: dict[str, Any]) -> dict[str, Any]:
        """The schema with each `if` rewritten as a choice between its two branches."""
        parts = [schema, *schema.get("allOf", ())]
        conditions = [part for part in parts if isinstance(part, dict) and "if" in part]
        if not conditions or len(conditions) > _MOST_CONDITIONS or "properties" not in schema:
            return schema
        choices = [
            {
                "anyOf": [
                    {"allOf": [part["if"], part.get("then", True)]},
                    {"allOf": [self._failing(part["if"], schema), part.get("else", True)]},
                ]
            }
            for part in conditions
        ]
        return schema | {"allOf": [*schema.get("allOf", ()), *choices]}

    def _failing(self, condition: Any, parent: dict[str, Any]) -> Any:
        """A schema that every object of `parent`'s which fails `condition` fits."""
        if not isinstance(condition, dict) or condition.keys() - {"properties", "required", "type"}:
            return True
        tested = condition.get("properties", {})
        if not tested or set(condition.get("required", ())) - tested.keys():
            return True
        ways = []
        for key, test in tested.items():
            passing, possible = self._values(test), self._values(parent["properties"].get(key))
            if passing is None or possible is None or test.keys() - {"const", "enum", "type"}:
                return True
            others = [value for value in possible if value not in passing]
            ways.append({"properties": {key: {"enum": others} if others else False}})
        return {"anyOf": ways}


def _with_type(schema: dict[str, Any]) -> dict[str, Any]:
    """The schema with the type that it implies. Bare `properties` would allow any number too."""
    implied = [kind for keyword, kind in _IMPLIED_TYPES.items() if keyword in schema]
    implied += ["string"] * (schema.get("format") == "date")
    return {"type": implied[0]} | schema if implied else schema


def _or_printed(schema: dict[str, Any]) -> dict[str, Any]:
    """The schema, widened so that a date or an amount may be copied as it is printed."""
    types = [] if schema.keys() & {"enum", "const", "pattern"} else schema.get("type", [])
    types = [types] if isinstance(types, str) else types
    if schema.get("format") == "date" and "string" in types:
        return {"type": types, "pattern": PRINTED_DATE}
    if "number" in types and "string" not in types:
        return {"anyOf": [with_safe_bounds(schema), {"type": "string", "pattern": PRINTED_AMOUNT}]}
    return with_safe_bounds(schema)


def _declared(schema: Any, conditional: bool = False) -> Iterator[tuple[str, Any]]:
    """Each key that `schema` names. One under a condition comes with its schema there."""
    if not isinstance(schema, dict):
        return
    for name, part in schema.get("properties", {}).items():
        yield name, part if conditional else {}
    for keyword in COMBINED:
        for part in schema.get(keyword, ()):
            yield from _declared(part, conditional)
    for part in (
        schema.get("then"),
        schema.get("else"),
        *schema.get("dependentSchemas", {}).values(),
    ):
        yield from _declared(part, conditional=True)
    for names in schema.get("required", ()), *schema.get("dependentRequired", {}).values():
        yield from ((name, {}) for name in names)


def _closed(schema: dict[str, Any]) -> dict[str, Any]:
    found: dict[str, list[Any]] = {}
    for name, part in _declared(schema):
        found.setdefault(name, []).extend([part] if part else [])
    if found:
        may_close = schema.get("additionalProperties", True) is True
    else:  # a map has no keys to declare, and an intersection need not be of objects
        may_close = "properties" in schema and "additionalProperties" not in schema
    if not may_close:
        return schema
    properties = {name: {"anyOf": parts} if parts else {} for name, parts in found.items()}
    properties |= schema.get("properties", {})
    return schema | {"properties": properties, "additionalProperties": False}


def _is_regular(pattern: str) -> bool:
    return compiles({"type": "string", "pattern": _check_pattern(pattern)})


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
