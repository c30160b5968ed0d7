"""A caller's JSON Schema: the part that a grammar can enforce, and a check of the whole."""

import json
from collections.abc import Iterator
from typing import Any

import regex
from jsonschema import Draft202012Validator, FormatChecker, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry

from processing.errors import RequestError, quoted

from .enforceable import SchemaFault, enforceable

_PATTERN_SECONDS = 0.2


def _matches(pattern: str, text: str) -> bool:
    """Python's `re` could backtrack for hours, and would hold every other thread up meanwhile."""
    return regex.search(pattern, text, timeout=_PATTERN_SECONDS, concurrent=True) is not None


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[ValidationError]:
    if isinstance(value, str) and not _matches(pattern, value):
        yield ValidationError("no match")


def _pattern_properties(validator: Any, patterns: Any, value: Any, schema: Any) -> Iterator[Any]:
    for key in value if isinstance(value, dict) else ():
        for pattern in patterns:
            if _matches(pattern, key):
                yield from validator.descend(value[key], patterns[pattern], path=key)


def _additional_properties(validator: Any, rule: Any, value: Any, schema: Any) -> Iterator[Any]:
    for key in value if isinstance(value, dict) else ():
        patterns = schema.get("patternProperties", ())
        if key not in schema.get("properties", ()) and not any(_matches(p, key) for p in patterns):
            yield from validator.descend(value[key], rule, path=key)


def check_size(value: Any, param: str, max_kb: float) -> None:
    if len(_compact(value).encode(errors="replace")) > max_kb * 1024:
        raise RequestError("too_large", f"`{param}` is over {max_kb:g} KB. Shorten it.", param)


def _compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


class Schema:
    def __init__(self, schema: dict[str, Any], param: str, max_kb: float) -> None:
        self.param = param
        self.shown = _compact(schema)
        check_size(schema, param, max_kb)
        draft: Any = Draft202012Validator
        if isinstance(schema.get("$schema"), str):
            draft = validators.validator_for(schema, default=draft)
        if fault := best_match(draft(draft.META_SCHEMA).iter_errors(schema)):
            raise self.invalid(f"is not a valid JSON Schema at {quoted(fault.json_path, 200)}")
        bounded = {
            "pattern": _pattern,
            "patternProperties": _pattern_properties,
            "additionalProperties": _additional_properties,
        }
        # The empty registry keeps a reference from ever being fetched.
        self._validator = validators.extend(draft, bounded)(
            {key: value for key, value in schema.items() if key != "$schema"},
            registry=Registry(),
            format_checker=FormatChecker(("date", "uuid", "ipv4", "ipv6", "email")),
        )
        try:
            self._enforced = enforceable(schema)
        except SchemaFault as error:
            raise self.invalid(str(error)) from None

    def invalid(self, fault: str) -> RequestError:
        return RequestError("invalid_schema", f"`{self.param}` {fault}.", self.param)

    def lark(self, spaced: bool = False) -> str:
        """The body of a rule in llguidance's Lark, for compact JSON unless `spaced`."""
        options = {"lenient": True, "coerce_one_of": True, "whitespace_flexible": False}
        gaps = {"item_separator": ", ", "key_separator": ": "} if spaced else {}
        return "%json " + json.dumps(self._enforced | {"x-guidance": options | gaps})

    def read(self, text: str) -> tuple[Any, str | None]:
        """The value that `text` holds, or None and what is wrong with it."""
        try:
            value = json.loads(text)
            json.dumps(value, allow_nan=False)  # 1e999 parses, to infinity
        except (ValueError, RecursionError):
            return None, "is not whole JSON"
        try:
            fault = next(self._validator.iter_errors(value), None)
        except Exception:  # a reference that leads nowhere or in circles, or a slow pattern
            return None, "could not be checked against the schema"
        if fault:
            return None, f"breaks `{fault.validator}` at {quoted(fault.json_path, 200)}"
        return value, None
