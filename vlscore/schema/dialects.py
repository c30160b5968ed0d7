"""Schemas as people write them, turned into one form: draft 2020-12, with flat references.

That covers older drafts, OpenAPI's `nullable`, the wrappers of chat APIs, and bare properties.
"""

import re
from graphlib import CycleError, TopologicalSorter
from typing import Any

from jsonschema import Draft202012Validator
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012, specification_with

TYPES = frozenset(("object", "array", "string", "number", "integer", "boolean", "null"))
COMBINED = ("allOf", "anyOf", "oneOf")
TOO_COMPLEX = "is too complex, or refers to itself in a circle. Simplify it"

_ONE = (
    *("items", "additionalProperties", "contains", "propertyNames", "not", "if", "then", "else"),
    *("unevaluatedItems", "unevaluatedProperties"),
)
_NAMED = ("properties", "patternProperties", "dependentSchemas")
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_CONSTRAINTS = {*Draft202012Validator.VALIDATORS, "then", "else", "minContains", "maxContains"}
_ANNOTATIONS = {
    *("title", "description", "default", "examples", "example", "deprecated", "readOnly"),
    *("writeOnly", "definitions", "id", "nullable", "discriminator", "components"),
}
_WRAPPERS = ("response_format", "json_schema", "schema", "function", "parameters", "input_schema")


class SchemaFault(Exception):
    """What is wrong with a schema, in words that follow its name in a sentence."""


def unwrapped(schema: dict[str, Any]) -> dict[str, Any]:
    """The schema inside a `response_format` or a tool's definition."""
    if schema == {"type": "json_object"}:
        return {"type": "object"}
    inner = [key for key, value in schema.items() if isinstance(value, dict)]
    is_wrapper = (
        len(inner) == 1
        and inner[0] in _WRAPPERS
        and schema.keys() <= {*inner, "type", "name", "description", "strict"}
        and schema.get("type") in (None, "json_schema", "function")
    )
    return unwrapped(schema[inner[0]]) if is_wrapper else schema


def is_example(schema: dict[str, Any]) -> bool:
    """Whether it is an example of an answer: it has unknown keys, and none that gives a type."""
    kinds = {"type", "properties", "required", "enum", "const", *COMBINED, *_REFERENCES}
    return any(map(_is_unknown, schema)) and not (schema.keys() & kinds or _bare_properties(schema))


def standard(schema: dict[str, Any]) -> dict[str, Any]:
    """The schema in draft 2020-12, with every `$ref` as `#/$defs/NAME`. It may still be invalid."""
    try:
        return _Standardizer(schema).result
    except RecursionError:
        raise SchemaFault(TOO_COMPLEX) from None
    except (AttributeError, TypeError, ValueError):  # `referencing` trusts the schema
        raise SchemaFault("is not a valid JSON Schema") from None


def check_references(root: dict[str, Any]) -> None:
    """Refuse a standard schema that refers to itself without going into a part of the value."""
    needs = {f"#/$defs/{name}": _in_place(part) for name, part in root.get("$defs", {}).items()}
    try:
        TopologicalSorter(needs).prepare()
    except CycleError:
        raise SchemaFault("has a `$ref` that leads in a circle") from None


def _in_place(schema: Any) -> set[str]:
    if not isinstance(schema, dict):
        return set()
    parts = (part for keyword in COMBINED for part in schema.get(keyword, ()))
    return ({schema["$ref"]} if "$ref" in schema else set()).union(*map(_in_place, parts))


def definition(root: dict[str, Any], reference: str) -> Any:
    """What a `$ref` of a standard schema leads to."""
    return root["$defs"][reference.removeprefix("#/$defs/")]


class _Standardizer:
    """One rewrite of a schema into the standard form, which it leaves in `result`."""

    def __init__(self, root: dict[str, Any]) -> None:
        self._draft = specification_with(str(root.get("$schema")), default=DRAFT202012)
        self._names: dict[int, str] = {}  # by the target's identity
        self._waiting: list[Any] = []
        resource = self._draft.create_resource(root)
        # The registry holds nothing else, so no reference is ever fetched.
        self._root = Registry().resolver_with_root(resource)
        self.result: dict[str, Any] = self._rewrite(root, self._root, entered=True)
        while self._waiting:
            target = self._waiting.pop()
            rewritten = self._rewrite(target.contents, target.resolver, entered=True)
            self.result.setdefault("$defs", {})[self._names[id(target.contents)]] = rewritten

    def _rewrite(self, schema: Any, resolver: Any, entered: bool = False) -> Any:
        if not isinstance(schema, dict):
            return schema
        if properties := _bare_properties(schema):
            rest = {key: value for key, value in schema.items() if key not in properties}
            schema = {"type": "object", "properties": properties, "required": [*properties]} | rest
        if not entered:
            resolver = resolver.in_subresource(self._draft.create_resource(schema))
        copy: dict[str, Any] = {}
        for key, value in _modern(schema).items():
            if key in _REFERENCES:
                copy["$ref"] = self._refer(value, resolver)
            elif key in (*COMBINED, "prefixItems") and isinstance(value, list):
                copy[key] = [self._rewrite(part, resolver) for part in value]
            elif key in _NAMED and isinstance(value, dict):
                copy[key] = {name: self._rewrite(part, resolver) for name, part in value.items()}
            elif key in _ONE:
                copy[key] = self._rewrite(value, resolver)
            elif key in _CONSTRAINTS or key in ("title", "description"):
                copy[key] = value
        return _or_null(copy) if schema.get("nullable") is True else copy

    def _refer(self, reference: str, resolver: Any) -> str:
        try:
            target = resolver.lookup(reference)
        except Unresolvable as error:
            if type(error) is Unresolvable:
                fault = "has a `$ref` outside itself, and the service fetches nothing"
                raise SchemaFault(fault) from None
            raise SchemaFault("has a `$ref` that leads nowhere") from None
        if id(target.contents) not in self._names:
            name = re.sub(r"\W", "", reference.rpartition("/")[2], flags=re.ASCII)
            if not name or name in self._names.values():
                name = f"{name}-{len(self._names)}"
            self._names[id(target.contents)] = name
            self._waiting.append(target)
        return f"#/$defs/{self._names[id(target.contents)]}"


def _is_unknown(key: str) -> bool:
    return key not in _CONSTRAINTS and key not in _ANNOTATIONS and not key.startswith(("$", "x-"))


def _bare_properties(schema: dict[str, Any]) -> dict[str, Any]:
    """Properties that were written with no `properties` around them."""
    if schema.keys() & {"properties", "additionalProperties", *COMBINED, *_REFERENCES}:
        return {}
    found = {
        key: value
        for key, value in schema.items()
        if isinstance(value, dict)
        and not key.startswith(("$", "x-"))
        and (value.keys() & {*_CONSTRAINTS, "description"} or _bare_properties(value))
    }
    rest = {key: value for key, value in schema.items() if key not in found}
    fits = rest.get("type", "object") == "object" and not any(map(_is_unknown, rest))
    return found if fits and any(map(_is_unknown, found)) else {}


def _modern(schema: dict[str, Any]) -> dict[str, Any]:
    """A copy of the schema, with older drafts' keywords in today's spelling."""
    copy = dict(schema)
    if isinstance(copy.get("type"), str):
        copy["type"] = copy["type"].lower()  # Gemini's are in capitals
    if isinstance(copy.get("items"), list):
        copy["prefixItems"], copy["items"] = copy["items"], copy.get("additionalItems", True)
    for bound, exclusive in ("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum"):
        if isinstance(copy.get(exclusive), bool) and copy.pop(exclusive) and bound in copy:
            copy[exclusive] = copy.pop(bound)
    for name, needs in copy.pop("dependencies", {}).items():
        keyword = "dependentRequired" if isinstance(needs, list) else "dependentSchemas"
        copy[keyword] = copy.get(keyword, {}) | {name: needs}
    return copy


def _or_null(schema: dict[str, Any]) -> dict[str, Any]:
    notes = {key: schema.pop(key) for key in ("title", "description") if key in schema}
    return notes | {"anyOf": [schema, {"type": "null"}]}
