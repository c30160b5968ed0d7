"""The check of a converted page: what was put right, and what only differs.

Every word that the page prints as the model wrote it is found first, in any order. Only what is
left over on both sides is then changed, so a transcription that has the page's words keeps them.
"""

import time
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from processing.errors import quoted
from processing.page import Block, Page, Table, around

from .misreadings import pair_enclosed, pair_short_enclosed, pair_the_rest
from .omissions import excuse, omissions
from .passages import Edit, Passage, match, passages_of, release_lone_words
from .printed import Printed
from .tables import WrittenTable
from .tokens import figures, numbers_in

_LEAST_FOUND = 0.5  # of an answer's tokens, for it to be a transcription of the page
_FEW_WORDS = 3
_SENTENCE = 8  # tokens


class Finding(NamedTuple):
    message: str
    is_corrected: bool = False


class Proof(NamedTuple):
    blocks: list[Block]
    margins: list[str]
    findings: list[Finding]


def proofread(
    blocks: Sequence[Block],
    margins: Sequence[str],
    page: Page,
    *,
    may_correct: bool = True,
    is_whole: bool = True,
    deadline: float = float("inf"),
) -> Proof:
    """The model's page, put right where the page's words are a PDF's sound text.

    The blocks' boxes are in the page's units. Nothing counts as left out unless the answer
    `is_whole`. Raises `TimeoutError` once `time.monotonic()` has passed `deadline`.
    """
    check = _Check(blocks, margins, page, may_correct, deadline)
    if check.find_words():
        check.judge(is_whole)
    else:
        check.give_up()
    return check.proof()


class _Check:
    """One page's check. The margins are checked as further blocks, after the body's."""

    def __init__(
        self,
        body: Sequence[Block],
        margins: Sequence[str],
        page: Page,
        may_correct: bool,
        deadline: float,
    ) -> None:
        self._body, blocks = body, [*body, *(Block("paragraph", margin) for margin in margins)]
        self._findings: list[Finding] = []
        self._blocks, self._may_correct, self._deadline = blocks, may_correct, deadline
        self._is_exact = page.origin == "text_layer" and page.has_all_words
        self._corrects = may_correct and self._is_exact
        self._witness = "OCR read" if page.origin == "ocr" else "the PDF has"
        self._printed = Printed(page)
        self._by_block = [passages_of(number, block) for number, block in enumerate(blocks)]
        self._passages = [passage for own in self._by_block for passage in own]
        self._tables = [
            WrittenTable(own, self._printed) for own in self._by_block if _has_cells(own)
        ]
        self._replaced: dict[int, list[Block]] = {}
        self._added: dict[int, list[Block]] = defaultdict(list)  # by the block that they follow

    def _heed_deadline(self) -> None:
        if time.monotonic() > self._deadline:
            raise TimeoutError

    def _match(self, *sizes: int) -> None:
        for size in sizes:
            self._heed_deadline()
            match(self._passages, self._printed, size)

    def find_words(self) -> bool:
        """Finds each token's place on the page, and says whether most of them have one."""
        self._match(12, 6, 3)
        prose = [passage for passage in self._passages if not passage.cell]
        for passage in prose:
            pair_short_enclosed(passage, self._printed)
        self._match(2, 1)
        for passage in prose:
            release_lone_words(passage, self._printed)
        for table in self._tables:
            self._heed_deadline()
            table.match_by_rows()
        self._match(2, 1)
        return self._is_transcription()

    def _is_transcription(self) -> bool:
        """It goes by the words if there are a few, since a translation keeps the numbers."""
        pairs = [
            pair for each in self._passages for pair in zip(each.tokens, each.places, strict=True)
        ]
        words = [(token, place) for token, place in pairs if token.key.isalpha()]
        places = [place for _, place in (words if len(words) > _FEW_WORDS else pairs)]
        return len(places) - places.count(None) >= _LEAST_FOUND * len(places)

    def give_up(self) -> None:
        for passage in self._passages:
            passage.edits.clear()
        if self._may_correct and (self._is_exact or self._printed.page.origin == "ocr"):
            self._note(f"most of what the model wrote is not among the words that {self._witness}")

    def judge(self, is_whole: bool) -> None:
        printed = self._printed
        for passage in self._passages:
            pair_enclosed(passage, printed)
        # A figure is told best by where it stands, and a word by its letters.
        self._pair_lost_cells(only_figures=True)
        pair_the_rest(self._passages, printed)
        self._pair_lost_cells(only_figures=False)
        excuse(self._blocks, self._passages, printed)
        for table in self._tables:
            self._heed_deadline()
            self._judge_table(table, is_whole)
        for passage in self._passages:
            if passage.block not in self._replaced:
                self._judge_words(passage)
        self._heed_deadline()
        if is_whole:
            self._add_omissions()

    def _pair_lost_cells(self, only_figures: bool) -> None:
        for table in self._tables:
            self._heed_deadline()
            table.pair_lost_cells(only_figures)

    def _note(self, message: str, is_corrected: bool = False) -> None:
        self._findings.append(Finding(message, is_corrected))

    def _judge_table(self, table: WrittenTable, is_whole: bool) -> None:
        table.excuse_repeats()
        left_out = table.left_out() if is_whole else []
        missed = [*filter(self._counts, map(self._printed.spelling, left_out))]
        if misplaced := table.misplaced():
            fault = f"has cells out of place, such as {quoted(misplaced.text)}"
        elif missed:
            fault = f"lacks {quoted(' | '.join(missed))}"
        else:
            return
        if self._corrects and self._printed.page.is_sound and (blocks := table.as_printed()):
            self._replaced[table.block] = blocks
            self._note(f"the model's table {fault}, so the PDF's own is given", True)
        elif self._corrects and not missed and table.move_under_heads():
            self._note(f"the model's table {fault}, which were moved under their heads", True)
        else:
            self._printed.claim((place for places in left_out for place in places), table.block)
            self._note(f"a table {fault}")

    def _judge_words(self, passage: Passage) -> None:
        for edit in passage.edits:
            self._note_edit(passage, edit)
        # A page whose text has a flaw may well print what its words lack.
        if self._is_exact or self._printed.page.origin == "ocr":
            for gap in passage.gaps():
                text = passage.spelling(gap)
                is_much = len(gap) >= _SENTENCE or (passage.cell and not passage.found)
                is_weighty = numbers_in(text) or (is_much and self._may_correct)
                if is_weighty and self._counts(text) and not passage.has_formula(gap):
                    self._note(f"the model wrote {quoted(text)}, and {self._witness} no such text")

    def _note_edit(self, passage: Passage, edit: Edit) -> None:
        written, true = passage.readings(edit)
        if self._corrects or _numbers_differ(written, true):
            ours, theirs = (quoted(text) if text else "nothing" for text in (written, true))
            message = f"the model wrote {ours} where {self._witness} {theirs}"
            self._note(message, self._corrects)

    def _counts(self, text: str) -> bool:
        """Whether text that only one side has is worth a word. OCR misses and invents a little."""
        digits = sum(map(str.isdecimal, "".join(numbers_in(text))))
        return self._is_exact or digits > 1 or len(text.split()) >= _SENTENCE

    def _add_omissions(self) -> None:
        page = self._printed.page
        for text, after, block, edit in omissions(self._body, self._passages, self._printed):
            is_added = self._corrects and (page.is_sound or not (block and block.table))
            if self._counts(text):
                self._note(f"the model left out {quoted(text)}", is_added)
            if block and is_added:
                self._added[after].append(block)
            if edit:
                edit[0].edits.append(edit[1])

    def proof(self) -> Proof:
        blocks = [*self._added[-1]]
        for number in range(len(self._body)):
            blocks += self._replaced.get(number) or [self._finished(number)]
            blocks += self._added[number]
        margins = [self._finished(n).text for n in range(len(self._body), len(self._blocks))]
        return Proof(blocks, margins, self._findings)

    def _finished(self, number: int) -> Block:
        """A block with its edits made, and with the box of its words if the model gave none."""
        block, passages = self._blocks[number], self._by_block[number]
        boxes = [self._printed.tokens[at].box for passage in passages for at in passage.found]
        if boxes and not block.box:
            block = block._replace(box=around(boxes))
        if not (self._corrects and passages):
            return block
        if not block.table:
            text, marks = passages[0].edited()
            return block._replace(text=text, marks=marks)
        cells = []
        for passage in passages:
            if passage.cell:
                text, marks = passage.edited()
                cells.append(passage.cell._replace(text=text, marks=marks))
        cells.sort(key=lambda cell: (cell.row, cell.column))
        return block._replace(table=Table(tuple(cells)))


def _has_cells(passages: list[Passage]) -> bool:
    return any(passage.cell and passage.tokens for passage in passages)


def _numbers_differ(one: str, other: str) -> bool:
    """Whether two readings differ in a number. OCR takes a point for a comma too often to count."""
    first, second = (figures(" ".join(numbers_in(text)).replace(",", ".")) for text in (one, other))
    return first != second and figures(one) != figures(other)
