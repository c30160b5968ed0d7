"""Asking for one field in plain words, and finding the value in the answer."""

import re
from collections.abc import Sequence
from itertools import accumulate

from ..contract.pointers import Path
from ..contract.request import Logprob
from .confidence import probability

# What models put around a value, even when asked for the value only.
_FRAMED = re.compile(
    rb"""\s*(?:(?:The|It)\b[^\n:]{0,80}?\b(?:is|are|was)\b:?\ (?:called\ |named\ )?)?
        (?P<mark>\*\*|"|)(?P<value>[^\n{\[`][^\n]*?)\.?(?P=mark)\.?\s*""",
    re.VERBOSE,
)
_NO_VALUE = re.compile(
    r"(?:there (?:is|are)|i|sorry|not|no|none|null|n/a|unknown|unanswerable)(?:[ ,'].*)?", re.I
)


def plain_question(path: Path, description: str | None) -> str:
    """The question that asks for one field, made from its keys and its description."""
    name = " ".join(key_words(str(step)) for step in path)
    return asking_for(f"{name} ({description.rstrip('.')})" if description else name)


def asking_for(subject: str) -> str:
    return f"What is the {subject}?\nAnswer with the value only, as it is printed."


def key_words(key: str) -> str:
    """A key as words: `invoice_number` and `invoiceNumber` are both "invoice number"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|[_-]+", " ", key)
    return " ".join(word.lower() if word.istitle() else word for word in spaced.split())


def stated_value(tokens: Sequence[Logprob]) -> tuple[str, float]:
    """The value that an answer of one line gives, and its tokens' probability. Or else "" and 0."""
    text = b"".join(token.piece for token in tokens)
    if not (match := _FRAMED.fullmatch(text)):
        return "", 0.0
    value, (start, end) = match["value"].decode(errors="replace"), match.span("value")
    if _NO_VALUE.fullmatch(value):
        return "", 0.0
    if re.search(r"\b[^\W\d]\.[^\W\d]$", value):  # the full stop of "B.V." is its own
        value += "."
    ends = accumulate(len(token.piece) for token in tokens)
    pairs = zip(tokens, ends, strict=True)
    return value, probability([t for t, at in pairs if at > start and at - len(t.piece) < end])
