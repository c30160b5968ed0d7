"""Telling a PDF's font that maps its glyphs to the wrong letters, from what OCR sees in them."""

import threading
import unicodedata
from collections.abc import Sequence
from difflib import SequenceMatcher

from ..page import Word

_LEAST_LIKENESS = 0.6  # OCR may miss a letter or two of a word that is right
_KEPT_FONTS = 1024


class SoundFonts:
    """The latest fonts that OCR found sound, by their file's digest. Any thread may use it.

    A font may name just one digit wrongly, so it is checked again for each digit not yet seen.
    """

    def __init__(self) -> None:
        self._digits: dict[tuple[bytes, str], frozenset[str]] = {}
        self._changing = threading.Lock()

    def is_known(self, digest: bytes, font: str) -> bool:
        return (digest, font) in self._digits

    def unchecked(self, digest: bytes, font: str, words: Sequence[Word]) -> list[Word]:
        """Those of a font's words that hold a digit which has not been checked."""
        checked = self._digits.get((digest, font), frozenset())
        return [word for word in words if _digits([word]) - checked]

    def add(self, digest: bytes, font: str, words: Sequence[Word]) -> None:
        with self._changing:
            checked = self._digits.pop((digest, font), frozenset())
            self._digits[digest, font] = checked | _digits(words)
            if len(self._digits) > _KEPT_FONTS:
                del self._digits[next(iter(self._digits))]


def is_mismapped(samples: Sequence[tuple[str, str]], only_digits: bool = False) -> bool:
    """Whether a font is wrong, from words of it, each as the PDF spells it and as OCR reads it."""
    pairs = [(_bare(claimed), _bare(seen)) for claimed, seen in samples]
    unlike = sum(SequenceMatcher(None, *pair).ratio() < _LEAST_LIKENESS for pair in pairs)
    has_wrong_letters = not only_digits and 2 * unlike > len(pairs)
    return has_wrong_letters or any(_has_another_digit(*pair) for pair in pairs)


def _digits(words: Sequence[Word]) -> frozenset[str]:
    return frozenset(letter for word in words for letter in word.text if letter.isdecimal())


def _bare(word: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", word).casefold()))


def _has_another_digit(claimed: str, seen: str) -> bool:
    """In clean print OCR may take a digit for a letter, but hardly for another digit."""
    if len(claimed) != len(seen):
        return False
    return any(a != b and (a + b).isdecimal() for a, b in zip(claimed, seen, strict=True))
