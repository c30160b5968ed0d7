"""Telling a model that is stuck in a loop from one that is copying a table."""

import re

import numpy as np

LONGEST_UNIT = 256  # tokens
# A loop has (this many repeats, and this many tokens). Equal rows look just like a loop, so what
# looks like a table gets far more room than any page has for it.
PROSE, TABLE = (6, 128), (300, 3000)
_RAGGED = 32  # characters

_TABLE_MARKS = re.compile(
    r"""
      [|\t]  | </?t[dhr]\b  | \\\\ | \ &\      # Markdown, TSV, HTML, LaTeX
    | <[a-z]cel>                               # OTSL
    | [,;]\S | [\]}"],                         # CSV, JSON
    | \S\ {2,}\S                               # aligned columns
    | \d[^\n]{0,12}\n                          # lines that end in an amount
    | ^(?=.*\s)[\W\d_]*$                       # bare numbers or dashes
    | (?i:\b(n/a|null|nan)\b)                  # empty cells
    | <img\b | !\[image\]                      # a grid of pictures
    """,
    re.VERBOSE,
)


class LoopDetector:
    """A watcher of tokens, which says when a run of them has repeated too often."""

    def __init__(self, prose: tuple[int, int] = PROSE, table: tuple[int, int] = TABLE) -> None:
        self._prose, self._table = prose, table
        self._recent = np.full(LONGEST_UNIT, -1)  # newest first
        self._runs = np.zeros(LONGEST_UNIT, np.int64)  # tokens that equal the one a period before
        self._periods = np.arange(1, LONGEST_UNIT + 1)
        self._pieces: list[bytes] = []

    def is_stuck_after(self, token: int, piece: bytes) -> bool:
        self._runs = np.where(self._recent == token, self._runs + 1, 0)
        self._recent = np.concatenate([[token], self._recent[:-1]])
        self._pieces.append(piece)
        if not (periods := self._periods[self._repeating(*self._prose)]).size:
            return False
        unit = b"".join(self._pieces[-periods[0] :]).decode(errors="replace")
        # The unit may start in mid-cell, so look across the join too.
        is_table = unit.strip() and (_TABLE_MARKS.search(unit) or _TABLE_MARKS.search(unit * 2))
        return bool(self._repeating(*self._table).any()) if is_table else True

    def _repeating(self, repeats: int, tokens: int) -> np.ndarray:
        covered = self._runs + self._periods
        return (covered >= repeats * self._periods) & (covered >= tokens)


class LineLoopDetector:
    """A watcher of whole lines, for loops that are too long to show in the tokens."""

    def __init__(self) -> None:
        self._lines = LoopDetector(prose=(8, 24), table=(100, 100))

    def is_stuck_after(self, line: str) -> bool:
        return bool(line.strip()) and self._lines.is_stuck_after(hash(line), f"{line}\n".encode())


def without_loop(text: str) -> str:
    """The text without the repeats of the loop that it ends in."""
    letters = np.array([*map(ord, reversed(text))])
    repeats = [0]
    for period in range(1, len(letters) // 3):
        # The last line may differ, since it was cut short.
        differing = np.flatnonzero(letters[_RAGGED + period :] != letters[_RAGGED:-period])
        repeated = int(differing[0]) if differing.size else len(letters) - _RAGGED - period
        if repeated >= 2 * period:
            repeats.append(repeated + _RAGGED)
    return text[: len(text) - max(repeats)]
