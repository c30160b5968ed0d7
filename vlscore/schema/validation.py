"""Checking a value against a standard schema, in bounded time and memory.

jsonschema does the work. The keywords here replace those of its own that backtrack without limit,
keep every branch's errors, take quadratic time, or divide in binary.
"""

import time
from collections.abc import Hashable, Iterator
from contextvars import ContextVar
from fractions import Fraction
from typing import Any, NamedTuple

import regex
from jsonschema import Draft202012Validator, FormatChecker, ValidationError, validators

from .dialects import COMBINED, definition

_LONGEST_SECONDS = 1.0  # of the thread's own time, so that a busy machine spoils no answer
_PATTERN_SECONDS = 0.2
_FORMATS = FormatChecker(("date", "uuid", "ipv4", "ipv6", "email"))

Faults = Iterator[ValidationError]


class _Check(NamedTuple):
    """The state of one validation."""

    root: dict[str, Any]
    give_up: float
    # Each reference's verdict on each value: unions of unions would ask exponentially often.
    verdicts: dict[tuple[str, int], tuple[Any, tuple[Any, ...]] | None]


_check: ContextVar[_Check] = ContextVar("check")


class Checker:
    """A validator for one schema. All of its checks share one allowance of time."""

    def __init__(self, root: dict[str, Any]) -> None:
        self._root, self._seconds_left = root, _LONGEST_SECONDS
        self._validator = _Validator(root, format_checker=_FORMATS)

    def first_fault(self, value: Any, part: Any) -> ValidationError | None:
        """A value's first fault under `part`. It may raise TimeoutError or RecursionError."""
        give_up = time.thread_time() + self._seconds_left
        token = _check.set(_Check(self._root, give_up, {}))
        try:
            return next(self._validator.descend(value, part), None)
        finally:
            _check.reset(token)
            self._seconds_left = give_up - time.thread_time()


def _keep_time() -> None:
    if time.thread_time() > _check.get().give_up:
        raise TimeoutError


def _keywords(schema: Any) -> Any:
    if _check.get(None):  # not while the validator is being built
        _keep_time()
    return schema.items()


def _holds(validator: Any, value: Any, schema: Any) -> bool:
    return next(validator.descend(value, schema), None) is None


def _matches(pattern: str, text: str) -> bool:
    """Whether a pattern matches, with a time limit. Python's `re` could backtrack for hours."""
    _keep_time()
    return regex.search(pattern, text, timeout=_PATTERN_SECONDS, concurrent=True) is not None


def _ref(validator: Any, reference: str, value: Any, schema: Any) -> Faults:
    root, _, verdicts = _check.get()
    if (key := (reference, id(value))) not in verdicts:
        fault = next(validator.descend(value, definition(root, reference)), None)
        verdicts[key] = fault and (fault.validator, tuple(fault.path))
    if verdict := verdicts[key]:
        yield ValidationError("", validator=verdict[0], path=verdict[1])


def _any_of(validator: Any, options: list[Any], value: Any, schema: Any) -> Faults:
    if not any(_holds(validator, value, option) for option in options):
        yield ValidationError("")


def _one_of(validator: Any, options: list[Any], value: Any, schema: Any) -> Faults:
    if sum(_holds(validator, value, option) for option in options) != 1:
        yield ValidationError("")


def _multiple_of(validator: Any, step: float, value: Any, schema: Any) -> Faults:
    if validator.is_type(value, "number") and Fraction(repr(value)) % Fraction(repr(step)):
        yield ValidationError("")


def _hashable(value: Any) -> Hashable:
    if isinstance(value, dict):
        return frozenset((key, _hashable(item)) for key, item in value.items())
    if isinstance(value, list):
        return "array", *map(_hashable, value)
    return isinstance(value, bool), value


def _unique_items(validator: Any, unique: bool, value: Any, schema: Any) -> Faults:
    if unique and isinstance(value, list) and len(set(map(_hashable, value))) < len(value):
        yield ValidationError("")


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Faults:
    if isinstance(value, str) and not _matches(pattern, value):
        yield ValidationError("")


def _pattern_properties(validator: Any, patterns: Any, value: Any, schema: Any) -> Faults:
    for key in value if isinstance(value, dict) else ():
        for pattern in patterns:
            if _matches(pattern, key):
                yield from validator.descend(value[key], patterns[pattern], path=key)


def _is_named(key: str, schema: dict[str, Any]) -> bool:
    patterns = schema.get("patternProperties", ())
    return key in schema.get("properties", ()) or any(_matches(p, key) for p in patterns)


def _additional_properties(validator: Any, rule: Any, value: Any, schema: Any) -> Faults:
    for key in value if isinstance(value, dict) else ():
        if not _is_named(key, schema):
            yield from validator.descend(value[key], rule, path=key)


def _applied(validator: Any, value: dict[str, Any], schema: dict[str, Any]) -> Iterator[Any]:
    """The subschemas, at any depth, that apply to the object itself and hold."""
    parts = [part for keyword in COMBINED for part in schema.get(keyword, ())]
    parts += [part for key, part in schema.get("dependentSchemas", {}).items() if key in value]
    if "$ref" in schema:
        parts.append(definition(_check.get().root, schema["$ref"]))
    if "if" in schema:
        branch = "then" if _holds(validator, value, schema["if"]) else "else"
        parts += [schema["if"], schema.get(branch)]
    for part in parts:
        if isinstance(part, dict) and _holds(validator, value, part):
            yield part
            yield from _applied(validator, value, part)


def _unevaluated_properties(validator: Any, rule: Any, value: Any, schema: Any) -> Faults:
    if not isinstance(value, dict):
        return
    keys = [key for key in value if not _is_named(key, schema)]
    for part in _applied(validator, value, schema):
        if part.keys() & {"additionalProperties", "unevaluatedProperties"}:
            return
        keys = [key for key in keys if not _is_named(key, part)]
    for key in () if "additionalProperties" in schema else keys:
        yield from validator.descend(value[key], rule, path=key)


_Validator: Any = validators.create(
    meta_schema={},
    validators=Draft202012Validator.VALIDATORS
    | {
        "$ref": _ref,
        "anyOf": _any_of,
        "oneOf": _one_of,
        "multipleOf": _multiple_of,
        "uniqueItems": _unique_items,
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional_properties,
        "unevaluatedProperties": _unevaluated_properties,
    },
    type_checker=Draft202012Validator.TYPE_CHECKER,
    applicable_validators=_keywords,
)
