"""The model's text, passage by passage, and the search for each passage's words on the page."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from processing.page import Block, Cell, Mark

from .printed import Printed
from .tokens import FORMULA, Token, tokens_of

_CONTEXT = 20  # characters


class Edit(NamedTuple):
    """`text` in place of a passage's `[start:stop]`."""

    start: int
    stop: int
    text: str


@dataclass(eq=False)
class Passage:
    """The text of one of the model's blocks, or of one cell of its table."""

    block: int
    text: str
    marks: tuple[Mark, ...]
    cell: Cell | None = None
    tokens: list[Token] = field(init=False)
    places: list[int | None] = field(init=False)  # where the page prints each token
    others: list[int] = field(default_factory=list)  # places that it spells in another way
    settled: set[int] = field(default_factory=set)  # the tokens that stand for those
    edits: list[Edit] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.tokens = tokens_of(self.text, self.marks)
        self.places = [None] * len(self.tokens)

    @property
    def found(self) -> list[int]:
        """All the places that it accounts for."""
        return [place for place in self.places if place is not None] + self.others

    def is_open(self, index: int) -> bool:
        """Whether a token has nothing on the page yet."""
        is_there = 0 <= index < len(self.places)
        return is_there and self.places[index] is None and index not in self.settled

    def gaps(self) -> list[range]:
        """Each run of open tokens."""
        groups = groupby(range(len(self.tokens)), self.is_open)
        runs = ([*group] for is_open, group in groups if is_open)
        return [range(run[0], run[-1] + 1) for run in runs]

    def place(self, index: int) -> int | None:
        return self.places[index] if 0 <= index < len(self.places) else None

    def put_in_order(self) -> None:
        """Gives tokens that are equal their places in the page's order."""
        indices = defaultdict(list)
        for index, place in enumerate(self.places):
            if place is not None:
                indices[self.tokens[index].key].append(index)
        for own in indices.values():
            for index, place in zip(own, sorted(self.places[n] or 0 for n in own), strict=True):
                self.places[index] = place

    def spelling(self, gap: range) -> str:
        return self.text[self.tokens[gap[0]].start : self.tokens[gap[-1]].stop]

    def has_formula(self, gap: range) -> bool:
        return any(self.tokens[index].key == FORMULA for index in gap)

    def readings(self, edit: Edit) -> tuple[str, str]:
        """The whole words that an edit touches, before and after it."""
        before = re.split(r"\s", self.text[max(0, edit.start - _CONTEXT) : edit.start])[-1]
        after = re.split(r"\s", self.text[edit.stop : edit.stop + _CONTEXT])[0]
        old, new = self.text[edit.start : edit.stop], edit.text
        before = "" if old[:1].isspace() and new[:1].isspace() else before
        after = "" if old[-1:].isspace() and new[-1:].isspace() else after
        return (before + old + after).strip(), (before + new + after).strip()

    def edited(self) -> tuple[str, tuple[Mark, ...]]:
        """The text with its edits made, and its marks moved with it."""
        edits = sorted(self.edits)
        parts, shifts, done = [], [0], 0
        for start, stop, text in edits:
            parts += [self.text[done:start], text]
            shifts.append(shifts[-1] + len(text) - (stop - start))
            done = stop

        def moved(at: int) -> int | None:
            before = bisect_left(edits, (at,))
            return None if before and edits[before - 1].stop > at else at + shifts[before]

        ends = ((moved(mark.start), moved(mark.stop), mark.style) for mark in self.marks)
        marks = (Mark(a, b, style) for a, b, style in ends if a is not None and b and a < b)
        return "".join([*parts, self.text[done:]]), tuple(marks)


def passages_of(number: int, block: Block) -> list[Passage]:
    if block.table:
        return [Passage(number, cell.text, cell.marks, cell) for cell in block.table.cells]
    if block.kind in ("formula", "picture"):  # neither is spelt as the page spells it
        return []
    return [Passage(number, block.text, block.marks)]


def match(passages: Sequence[Passage], printed: Printed, size: int) -> None:
    """Finds each run of at least `size` open tokens among the page's free ones.

    Of several copies, it takes the first after the token before it. Call it with long runs first,
    so that a word goes to the passage that has its neighbours too.
    """
    starts = defaultdict(list)
    keys = [token.key for token in printed.tokens]
    for place in range(len(keys) - size + 1):
        if printed.is_free(place):
            starts[tuple(keys[place : place + size])].append(place)
    last = -1
    for passage in passages:
        own = [token.key for token in passage.tokens]
        for index in range(len(own)):
            if all(map(passage.is_open, range(index, index + size))):
                copies = starts.get(tuple(own[index : index + size]), [])
                if (start := _first_free(copies, last, size, printed)) is not None:
                    for at, place in _run(passage, index, printed, start):
                        passage.places[at] = place
                        printed.owners[place] = passage.block
            last = found if (found := passage.places[index]) is not None else last


def release_lone_words(passage: Passage, printed: Printed) -> None:
    """Gives back each word that was found without either neighbour, and so perhaps by chance."""
    lone = [
        index
        for index, place in enumerate(passage.places)
        if place is not None
        and not any(passage.place(index + step) == place + step for step in (-2, -1, 1, 2))
    ]
    for index in lone:
        printed.claim([passage.places[index] or 0], None)
        passage.places[index] = None


def _first_free(copies: list[int], last: int, size: int, printed: Printed) -> int | None:
    """Copies that are taken are dropped from the list, so that none is looked at twice."""
    while copies:
        at = min(bisect_left(copies, last + 1), len(copies) - 1)
        if all(map(printed.is_free, range(copies[at], copies[at] + size))):
            return copies[at]
        del copies[at]
    return None


def _run(passage: Passage, index: int, printed: Printed, place: int) -> Iterator[tuple[int, int]]:
    """The tokens from `index` on, with their places, for as long as the page prints the same."""
    while passage.is_open(index) and printed.is_free(place):
        if passage.tokens[index].key != printed.tokens[place].key:
            return
        yield index, place
        index, place = index + 1, place + 1
