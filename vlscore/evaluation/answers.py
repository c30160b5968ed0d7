"""The values in a row of results, each under the names that a column of truth may give it."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import regex

from ..batch.results import Row
from .truth import name_key

Key = tuple[str, ...]
WHOLE_ANSWER: Key = ()


class Value(NamedTuple):
    value: Any
    confidence: float | None = None  # a plain answer has none
    labels: tuple[str, ...] = ()  # those that it was chosen from


def column_key(column: str) -> Key:
    """`lines[0].price`, `lines.0.price` and `/lines/0/price` are one field."""
    return tuple(filter(None, regex.split(r"[./\[\]]", name_key(column))))


def replies_in(row: Row) -> Mapping[str, Row]:
    """By question. A request with no `questions` has one, with no name."""
    return row.get("answers") or {"": row}


def multi_label_questions(rows: list[Row]) -> set[str]:
    """A row does not say how it was asked, but only these probabilities need not sum to 1."""
    return {
        name
        for row in rows
        for name, reply in replies_in(row).items()
        if (shares := reply.get("probabilities"))
        and not math.isclose(sum(shares.values()), 1, abs_tol=1e-3)
    }


def values_in(row: Row, multi_label: set[str]) -> dict[Key, Value]:
    """A question's field is known by `question.field`, and by `field` if no other has that name."""
    full: dict[Key, Value] = {}
    short: dict[Key, list[Value]] = {}
    for name, reply in replies_in(row).items():
        for key, value in _values(reply, name in multi_label):
            full[column_key(name) + key] = value
            if key:
                short.setdefault(key, []).append(value)
    return {key: found[0] for key, found in short.items() if len(found) == 1} | full


def _values(reply: Row, multi_label: bool) -> Iterator[tuple[Key, Value]]:
    if "data" in reply:
        if reply["data"] is not None:
            yield from _fields(reply["data"], "", (), reply.get("confidence") or {})
    elif (shares := reply.get("probabilities")) and multi_label:
        each = {label: Value(p >= 0.5, max(p, 1 - p)) for label, p in shares.items()}
        yield from ((column_key(label), value) for label, value in each.items())
        chosen = [label for label, value in each.items() if value.value]
        yield WHOLE_ANSWER, Value(chosen, min(max(p, 1 - p) for p in shares.values()))
    elif shares:
        label = max(shares, key=shares.get)
        yield WHOLE_ANSWER, Value(label, shares[label], tuple(shares))
    elif "result" in reply:
        yield WHOLE_ANSWER, Value(reply["result"])


def _fields(
    node: Any, pointer: str, key: Key, confidence: Mapping[str, float]
) -> Iterator[tuple[Key, Value]]:
    if not isinstance(node, dict):
        own = [p for leaf, p in confidence.items() if f"{leaf}/".startswith(f"{pointer}/")]
        yield key, Value(node, min(own, default=None))
    if isinstance(node, dict | list):
        for step, child in node.items() if isinstance(node, dict) else enumerate(node):
            escaped = str(step).replace("~", "~0").replace("/", "~1")
            below = key + column_key(str(step))
            yield from _fields(child, f"{pointer}/{escaped}", below, confidence)
