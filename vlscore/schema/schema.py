"""A caller's JSON Schema: the part that a grammar can enforce, and a check of the whole."""

import json
from collections.abc import Iterator
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from processing.errors import RequestError, quoted

from .dialects import (
    COMBINED,
    TYPES,
    SchemaFault,
    check_references,
    definition,
    standard,
    unwrapped,
)
from .enforceable import enforceable
from .validation import Checker

_META_SCHEMA = Draft202012Validator(Draft202012Validator.META_SCHEMA)
_OPTIONS = {"lenient": True, "coerce_one_of": True, "json_allow_general_unicode_escapes": True}
# One gap between any two lexemes. It is bounded, so that a model cannot write blanks for ever.
_ANY_LAYOUT = {"whitespace_pattern": r" | ?\n{1,2}( {0,40}|\t{1,10})"}
_ONE_LINE = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


def check_size(value: Any, param: str, max_kb: float) -> None:
    compact = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    if len(compact.encode(errors="replace")) > max_kb * 1024:
        raise RequestError("too_large", f"`{param}` is over {max_kb:g} KB. Shorten it.", param)


class Schema:
    """A caller's schema, found to be valid. It gives the grammar, and validates answers."""

    def __init__(self, schema: dict[str, Any], param: str, max_kb: float) -> None:
        self.param = param
        check_size(schema, param, max_kb)
        self.given = unwrapped(schema)
        try:
            self.root = standard(self.given)
            if fault := best_match(_META_SCHEMA.iter_errors(self.root)):
                raise SchemaFault(f"is not a valid JSON Schema at {quoted(fault.json_path, 200)}")
            check_references(self.root)
            self._enforced = enforceable(self.root)
        except SchemaFault as error:
            raise self.invalid(str(error)) from None
        self._checker = Checker(self.root)

    def invalid(self, fault: str) -> RequestError:
        return RequestError("invalid_schema", f"`{self.param}` {fault}.", self.param)

    def lark(self, spaced: bool = False, part: Any = None, as_printed: bool = False) -> str:
        """The body of a rule in llguidance's Lark, for the schema or for a `part` of it.

        The JSON has any usual layout or, if `spaced`, that of `json.dumps`. `as_printed` lets
        dates and amounts be strings in any form.
        """
        enforced = self._enforced
        if part is not None or as_printed:
            top = self.root if part is None else {"allOf": [part]}
            try:
                enforced = enforceable(top | {"$defs": self.root.get("$defs", {})}, as_printed)
            except SchemaFault as error:
                raise self.invalid(str(error)) from None
        options = _OPTIONS | (_ONE_LINE if spaced else _ANY_LAYOUT)
        return "%json " + json.dumps(enforced | {"x-guidance": options})

    def read(self, text: str) -> tuple[Any, str | None]:
        """The value that `text` holds, or None and what is wrong with it."""
        try:
            value = json.loads(text)
        except (ValueError, RecursionError):
            return None, "is not whole JSON"
        return (None, fault) if (fault := self.fault(value)) else (value, None)

    def fault(self, value: Any, part: Any = None) -> str | None:
        """What is wrong with `value` under the schema, or under a `part` of it."""
        try:
            json.dumps(value, allow_nan=False)  # 1e999 parses, to infinity
            fault = self._checker.first_fault(value, self.root if part is None else part)
        except (ValueError, TimeoutError, RecursionError):
            return "could not be checked against the schema"
        return f"breaks `{fault.validator}` at {quoted(fault.json_path, 200)}" if fault else None

    def resolved(self, part: Any) -> Any:
        """`part`, merged with what its `$ref` leads to."""
        while isinstance(part, dict) and "$ref" in part:
            target = definition(self.root, part["$ref"])
            own = {key: value for key, value in part.items() if key != "$ref"}
            part = target | own if isinstance(target, dict) else target
        return part

    def facets(self, part: Any) -> Iterator[dict[str, Any]]:
        """`part`, and every subschema that may describe the same value."""
        waiting, seen = [part], set()
        while waiting:
            if isinstance(part := waiting.pop(0), dict) and id(part) not in seen:
                seen.add(id(part))
                yield part
                waiting += [inner for keyword in COMBINED for inner in part.get(keyword, ())]
                waiting += [part.get("then"), part.get("else")]
                waiting += part.get("dependentSchemas", {}).values()
                if "$ref" in part:
                    waiting.append(definition(self.root, part["$ref"]))

    def properties(self) -> dict[str, Any]:
        """The schemas of the top object's properties, by name."""
        names = (name for facet in self.facets(self.root) for name in facet.get("properties", ()))
        return {name: self.child(self.root, name) for name in dict.fromkeys(names)}

    def child(self, part: Any, step: str | int) -> Any:
        """What `part` may say of the value at a key or an index."""
        named, others = [], []
        for facet in self.facets(part):
            if isinstance(step, int):
                named += facet.get("prefixItems", [])[step : step + 1]
                others.append(facet.get("items"))
            else:
                named += [facet["properties"][step]] if step in facet.get("properties", ()) else []
                others += [*facet.get("patternProperties", {}).values()]
                others.append(facet.get("additionalProperties"))
        found = named or [other for other in others if isinstance(other, dict)] or [{}]
        return found[0] if len(found) == 1 else {"anyOf": found}

    def types(self, part: Any) -> set[str]:
        """The JSON types that `part` allows. Where `number` is one, so is `integer`."""
        return set(self._types(part, {}))

    def _types(self, part: Any, known: dict[str, frozenset[str]]) -> frozenset[str]:
        if not isinstance(part, dict):
            return TYPES if part else frozenset()
        named = part.get("type", TYPES)
        types = frozenset([named] if isinstance(named, str) else named)
        types |= {"integer"} if "number" in types else set()
        if values := [part["const"]] if "const" in part else part.get("enum"):
            types = frozenset(t for t in types if any(_META_SCHEMA.is_type(v, t) for v in values))
        if reference := part.get("$ref"):
            if reference not in known:
                known[reference] = self._types(definition(self.root, reference), known)
            types &= known[reference]
        for options in [[p] for p in part.get("allOf", ())] + [part.get(k) for k in COMBINED[1:]]:
            if options:
                types &= frozenset().union(*(self._types(option, known) for option in options))
        return types
