"""Styled text: how the parsers turn runs of one style into plain text and its marks."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Literal, NamedTuple

from processing.page import STRIKE, Mark, Style

# Pandoc's rule tells a formula from two prices: no space inside either `$`, and no digit after.
# The end of an HTML cell or line is never part of one.
_FORMULA_PART = r"(?:(?!</|<(?:t[dh]|br)\b)[^$\\]|\\.)"
_BRACKETED_PART = rf"(?:(?!\\[\[\]]){_FORMULA_PART})"
# Prices may have spaces too, and `\[` may be an escaped bracket, so those forms need such a sign.
TEX_SIGN = r"(?:\\[a-zA-Z]{2}|\\\{|\^|_\{|\b[a-zA-Z]_\w\b)"
_TWO_PRICES = rf"\d{_FORMULA_PART}*+\$\ \d"
FORMULA = re.compile(
    rf"""(?<![\\$]) (?: \$\$ {_FORMULA_PART}++ \$\$
                      | \$ (?=\S) {_FORMULA_PART}++ (?<=\S) \$ (?!\d)
                      | \$ \  (?!{_TWO_PRICES}) (?={_FORMULA_PART}*?{TEX_SIGN})
                        {_FORMULA_PART}++ (?<=\ ) \$ (?!\d) )
       | (?<!\\) \\\[ (?={_BRACKETED_PART}*?{TEX_SIGN}) {_BRACKETED_PART}++ \\\]
       | (?<!\\) \\\( (?: (?!\\[()]) {_FORMULA_PART} )++ \\\)""",
    re.VERBOSE,
)
_SMALL = "0123456789+-\u2212()"
_SMALL_FORMS = {
    "superscript": "\u2070\u00b9\u00b2\u00b3\u2074\u2075\u2076\u2077\u2078\u2079"
    "\u207a\u207b\u207b\u207d\u207e",
    "subscript": "\u2080\u2081\u2082\u2083\u2084\u2085\u2086\u2087\u2088\u2089"
    "\u208a\u208b\u208b\u208d\u208e",
}
_GAP = re.compile(r"([^\S\u00a0\u202f]+)")  # a space that does not break may be part of a number

RunStyle = Style | Literal["struck"] | None


class Run(NamedTuple):
    text: str
    style: RunStyle = None


def formula(written: str) -> Run:
    """A match of `FORMULA`, between dollar signs."""
    if written.startswith(("\\(", "\\[", "$ ")):
        written = f"${written[2:-2].strip()}$"
    return Run(" ".join(written.split()), "formula")


def with_formulas(text: str, style: RunStyle = None) -> Iterator[Run]:
    done = 0
    for found in FORMULA.finditer(text):
        yield Run(text[done : found.start()], style)
        yield formula(found[0])
        done = found.end()
    yield Run(text[done:], style)


def styled(runs: Iterable[Run]) -> tuple[str, tuple[Mark, ...]]:
    """The text, with one space or line break between its words, and marks that end at words."""
    parts: list[str] = []
    marks: list[Mark] = []
    length, gap = 0, ""
    for style, group in groupby((run for run in runs if run.text), lambda run: run.style):
        text, own = _in_unicode("".join(run.text for run in group), style)
        start = None
        for number, piece in enumerate(_GAP.split(text)):
            if number % 2:
                gap = "\n" if "\n" in gap + piece else " "
            elif piece:
                parts.append(gap + piece if parts else piece)
                length, gap = length + len(parts[-1]), ""
                start = length - len(piece) if start is None else start
        if own and start is not None:
            marks.append(Mark(start, length, own))
    return "".join(parts), tuple(marks)


def _in_unicode(text: str, style: RunStyle) -> tuple[str, Style | None]:
    """Raised digits and struck letters need no mark: they are spelt as a page's words are."""
    if style == "struck":
        return re.sub(r"\S", rf"\g<0>{STRIKE}", text), None
    if style in _SMALL_FORMS and not text.strip(f"{_SMALL} "):
        return text.translate(str.maketrans(_SMALL, _SMALL_FORMS[style])), None
    return text, style
