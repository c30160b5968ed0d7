"""The words and numbers of a text, spelt so that a model's and a page's can be compared."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import regex

from processing.page import STRIKE, Mark

_TOKEN = regex.compile(
    r"""\( \d[\d.,]*+ \)                           # as accounts write a negative amount
      | [\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]  # scripts with no spaces
      | (?: (?<![\w%)]) [-\u2212\u2013] (?=[\d\p{Sc}]) )?
        (?: \p{Sc}
          | \d++ (?:[.,]\d++)*+ (?=\p{L}{1,3}\b)  # before a unit, with a space or without
          | (?: [[\p{L}\p{M}\d]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]
              | (?<=\d\u0336?) [.,] \u0336? (?=\d) | (?<=\p{Ll}) -\n (?=\p{Ll})
              | (?<=[^\W_]) _ (?=[^\W_]) )++
            (?: (?<=[.,]\d\d) - (?!\S) )? )
      | \p{No}++ | %""",
    regex.VERBOSE | regex.V1,
)
_SPELLING = str.maketrans({"\u2212": "-", "\u2013": "-", STRIKE: None})
_FIGURE = regex.compile(r"\(?-?\p{Sc}?-?\d+(?:[.,]\d+)*[-)%]?|\p{Sc}|%")
FORMULA = "\0"  # the key of a whole formula, which equals no word of a page


class Token(NamedTuple):
    """A word, a number, or a currency's sign. Other punctuation is not compared."""

    key: str
    start: int
    stop: int


def tokens_of(text: str, marks: Sequence[Mark] = ()) -> list[Token]:
    tokens, done = [], 0
    apart = [mark for mark in marks if mark.style in ("formula", "superscript", "subscript")]
    for start, stop, style in *apart, (len(text), len(text), ""):
        tokens += _words(text, done, start)
        tokens += [Token(FORMULA, start, stop)] if style == "formula" else _words(text, start, stop)
        done = stop
    return tokens


def _words(text: str, start: int, stop: int) -> list[Token]:
    return [Token(_key(found[0]), *found.span()) for found in _TOKEN.finditer(text, start, stop)]


def _key(text: str) -> str:
    return unicodedata.normalize("NFKC", text.replace("-\n", "").translate(_SPELLING)).casefold()


def letters(text: str) -> str:
    """The letters and digits alone."""
    return "".join(filter(str.isalnum, _key(text)))


def are_spelt_alike(one: str, other: str) -> bool:
    """Whether they have the same letters. Case counts unless either is all in one case."""
    if letters(one) != letters(other):
        return False
    is_one_case = any(text.isupper() or text.islower() for text in (one, other))
    return is_one_case or sum(map(str.isupper, one)) == sum(map(str.isupper, other))


def figures(text: str) -> list[str]:
    """The numbers with their signs, however they are spaced."""
    found: list[str] = _FIGURE.findall("".join(text.split()).translate(_SPELLING))
    return found


def is_figure(text: str) -> bool:
    """Whether it has digits, and at least as many as letters."""
    return 0 < len(re.findall(r"\d", text)) >= len(re.findall(r"[^\W\d]", text))


def numbers_in(text: str) -> list[str]:
    """The words that are mostly digits. OCR reads a 0 or a 1 into other words too."""
    return [word for word in text.split() if is_figure(word)]
