"""The values in a reply, each under the names that a column of truth may give it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import regex

from ..contract.pointers import Path, nodes, pointer
from ..contract.reply import Reply
from ..contract.review import data_of
from .compare import as_boolean, compare, is_absent, listed_items, shown
from .truth import name_key

Key = tuple[str, ...]
WHOLE_ANSWER: Key = ()


class Value(NamedTuple):
    """What a reply says of one field."""

    value: Any
    confidence: float | None = None  # a plain answer has none
    labels: tuple[str, ...] = ()  # those that it was chosen from


def column_key(column: str, item: tuple[int, ...] = ()) -> Key:
    """A field's names and then its indices. `lines[0].price` and `/lines/0/price` have one key."""
    steps = [*filter(None, regex.split(r"[./\[\]]", name_key(column))), *map(str, item)]
    return tuple(sorted(steps, key=str.isdecimal))


def multi_label_questions(replies: Iterable[Reply], columns: Mapping[str, list[str]]) -> set[str]:
    """The questions whose labels were each scored alone.

    A row from 25cdc8b does not say so, and its scores may happen to sum to 1. The truth then tells.
    """
    found, labels = set(), {}
    for part in (part for reply in replies for _, part in reply.parts()):
        for question, answer in part.by_question().items():
            if answer.probabilities:
                labels[question] = set(map(name_key, answer.probabilities))
            if answer.is_multi_label:
                found.add(question)
    return found | {name for name in labels if _allows_several(columns, name, labels[name])}


def _allows_several(columns: Mapping[str, list[str]], question: str, labels: set[str]) -> bool:
    """Whether the truth says yes or no to single labels, or gives a file several or none."""
    for column, cells in columns.items():
        name = name_key(column).removeprefix(f"{name_key(question)}.")
        if name in labels and all(as_boolean(cell) is not None for cell in cells):
            return True
        for cell in (cell for cell in set(cells) if name_key(cell) not in labels):
            items = {name_key(shown(item)) for item in listed_items(cell)}
            if items <= labels and (len(items) > 1 or name == "labels"):
                return True
    return False


def values_in(reply: Reply, multi_label: set[str]) -> dict[Key, Value]:
    """A question's field is known by `question.field`, and by `field` if no other has that name."""
    full: dict[Key, Value] = {}
    short = defaultdict[Key, list[Value]](list)
    for question, answer in reply.by_question().items():
        for key, value in _values(answer, question in multi_label):
            full[column_key(".".join((question, *key)))] = value
            if key:
                short[key].append(value)
    return {key: found[0] for key, found in short.items() if len(found) == 1} | full


def _values(answer: Reply, is_multi_label: bool) -> Iterator[tuple[Key, Value]]:
    """Some come twice: `result` and `value` are what `export` calls a value with no name."""
    if shares := answer.probabilities:
        best = max(shares, key=shares.__getitem__)
        likeliest = Value(best, shares[best], tuple(shares))
        yield ("result",), likeliest
        yield from _each_label(shares) if is_multi_label else [(WHOLE_ANSWER, likeliest)]
    elif answer.is_extraction or answer.objects is not None:
        if (data := data_of(answer)) is not None:
            yield from _fields(data, answer.confidence)
    elif answer.result is not None:
        yield from ((key, Value(answer.result)) for key in (WHOLE_ANSWER, ("result",)))


def _each_label(shares: Mapping[str, float]) -> Iterator[tuple[Key, Value]]:
    certainty = {label: max(share, 1 - share) for label, share in shares.items()}
    applying = [label for label, share in shares.items() if share >= 0.5]
    for label in shares:
        yield column_key(label), Value(label in applying, certainty[label])
    for key in WHOLE_ANSWER, ("labels",):
        yield key, Value(applying, min(certainty.values()))


def _fields(data: Any, confidence: Mapping[str, float]) -> Iterator[tuple[Key, Value]]:
    """Each scalar and each list. A list is as certain as its least certain value."""
    scores: dict[Path, float] = {}
    for path, _ in nodes(data):
        if (score := confidence.get(pointer(path))) is not None:
            for holder in (path[:length] for length in range(len(path) + 1)):
                scores[holder] = min(score, scores.get(holder, 1))
    for path, node in nodes(data):
        if not isinstance(node, dict):
            name = ".".join(map(str, path))
            names = [name] if path and isinstance(path[-1], str) else [name, f"{name}.value"]
            if path and isinstance(data, list):
                names += [f"items.{each}" for each in names]
            yield from ((column_key(each), Value(node, scores.get(path))) for each in names)


def of_all_pages(values: list[Value]) -> Value | None:
    """A file's value, given each page's: the one that they agree on, or None if they differ.

    A page with no such value has no say, and the pages' lists are joined.
    """
    given = [each for each in values if not is_absent(shown(each.value))] or values
    least = min((each.confidence for each in given if each.confidence is not None), default=None)
    first, *others = given
    if all(each.value == first.value and not isinstance(each.value, list) for each in others):
        return first._replace(confidence=least)
    if all(isinstance(each.value, list) for each in given):
        return Value([item for each in given for item in each.value], least)
    is_text = isinstance(first.value, str) and not first.labels
    if is_text and all(compare(first.value, each.value) == "right" for each in others):
        return first._replace(confidence=least)
    return None
