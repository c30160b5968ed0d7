"""A score for each leaf of a JSON answer: the probability that the model gave to its tokens."""

import json
import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

from .request import Logprob

_LEXEME = re.compile(rb'"(?:[^"\\]|\\.)*+"\s*:?|\[\s*\]|\{\s*\}|[\[\]{},]|[^\s\[\]{},"]+', re.S)


def leaves(text: bytes) -> Iterator[tuple[str, int, int]]:
    """Each scalar or empty container of valid JSON: its pointer, and where its value lies."""
    path: list[str | int] = []
    for match in _LEXEME.finditer(text):
        lexeme, (start, end) = match[0].rstrip(), match.span()
        if lexeme in (b"{", b"["):
            path.append(0 if lexeme == b"[" else "")
        elif lexeme in (b"}", b"]"):
            path.pop()
        elif lexeme == b",":
            if isinstance(path[-1], int):
                path[-1] += 1
        elif lexeme.endswith(b":"):
            key = json.loads(lexeme[:-1].decode(errors="replace"))
            path[-1] = key.replace("~", "~0").replace("/", "~1")
        else:
            # Quotation marks share tokens with the punctuation, which says nothing of the value.
            quotes = int(lexeme.startswith(b'"') and len(lexeme) > 2)
            end = start + len(lexeme)
            yield "".join(f"/{step}" for step in path), start + quotes, end - quotes


def confidence(tokens: Sequence[Logprob]) -> dict[str, float]:
    ends = list(accumulate(len(token.piece) for token in tokens))
    scores = {}
    for pointer, start, end in leaves(b"".join(token.piece for token in tokens)):
        own = tokens[bisect_right(ends, start) : bisect_left(ends, end) + 1]
        scores[pointer] = min(1.0, math.exp(sum(token.logprob for token in own)))
    return scores
