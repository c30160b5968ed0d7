"""A score for each leaf of a JSON answer: the probability that the model gave to its tokens."""

import json
import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from ..contract.pointers import Path, pointer
from ..contract.request import Logprob

_LEXEME = re.compile(rb'"(?:[^"\\]|\\.)*+"\s*:?|\[\s*\]|\{\s*\}|[\[\]{},]|[^\s\[\]{},"]+', re.S)


class Leaf(NamedTuple):
    """A scalar or an empty container in a JSON answer, with the tokens that spell it."""

    path: Path
    spelling: str  # its JSON, as the model wrote it
    tokens: Sequence[Logprob]

    @property
    def pointer(self) -> str:
        return pointer(self.path)


def probability(tokens: Sequence[Logprob]) -> float:
    return min(1.0, math.exp(sum(token.logprob for token in tokens)))


def scored_leaves(tokens: Sequence[Logprob]) -> list[Leaf]:
    """The leaves of the valid JSON that `tokens` spell, in order."""
    text = b"".join(token.piece for token in tokens)
    ends = list(accumulate(len(token.piece) for token in tokens))
    found = []
    for path, start, end in _leaves(text):
        # Quotation marks share tokens with the punctuation, which says nothing of the value.
        quotes = int(text[start] == ord('"') and end - start > 2)
        own = tokens[bisect_right(ends, start + quotes) : bisect_left(ends, end - quotes) + 1]
        found.append(Leaf(path, text[start:end].decode(errors="replace"), own))
    return found


def _leaves(text: bytes) -> Iterator[tuple[Path, int, int]]:
    path: list[str | int] = []
    for match in _LEXEME.finditer(text):
        lexeme = match[0].rstrip()
        if lexeme in (b"{", b"["):
            path.append(0 if lexeme == b"[" else "")
        elif lexeme in (b"}", b"]"):
            path.pop()
        elif lexeme == b",":
            if isinstance(path[-1], int):
                path[-1] += 1
        elif lexeme.endswith(b":"):
            path[-1] = json.loads(lexeme[:-1].decode(errors="replace"))
        else:
            yield tuple(path), match.start(), match.start() + len(lexeme)


def leaves(data: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each scalar of a parsed answer, in order."""
    if isinstance(data, dict | list):
        for step, child in data.items() if isinstance(data, dict) else enumerate(data):
            yield from leaves(child, (*path, step))
    else:
        yield path, data
