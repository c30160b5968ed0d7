"""Telling a PDF's font that maps its glyphs to the wrong letters, from what OCR sees in them."""

import unicodedata
from collections.abc import Sequence
from difflib import SequenceMatcher

_LEAST_LIKENESS = 0.6  # OCR may miss a letter or two of a word that is right


def is_mismapped(samples: Sequence[tuple[str, str]]) -> bool:
    """`samples` has words of one font, each as the PDF spells it and as OCR reads it."""
    pairs = [(_bare(claimed), _bare(seen)) for claimed, seen in samples]
    unlike = sum(SequenceMatcher(None, *pair).ratio() < _LEAST_LIKENESS for pair in pairs)
    return 2 * unlike > len(pairs) or any(_has_another_digit(*pair) for pair in pairs)


def _bare(word: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", word).casefold()))


def _has_another_digit(claimed: str, seen: str) -> bool:
    """In clean print OCR may take a digit for a letter, but hardly for another digit."""
    if len(claimed) != len(seen):
        return False
    return any(a != b and (a + b).isdecimal() for a, b in zip(claimed, seen, strict=True))
