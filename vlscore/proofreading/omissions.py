"""Text that a page prints and the model left out."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from processing.page import Block, around

from .passages import Edit, Passage
from .printed import Printed, area, holds

_MARGIN = 0.08  # of a page's height, in which a short line may be a running head or foot
_SENTENCE = 12  # words; more than a running head, a chart's label or a formula has
_MOST_PICTURE = 0.8  # of a page; a picture that is larger is the model giving up


class Omission(NamedTuple):
    """Text to add after the model's block `after`: a block, or an edit at one end of a passage."""

    text: str
    after: int
    block: Block | None = None
    edit: tuple[Passage, Edit] | None = None


def excuse(blocks: Sequence[Block], passages: Sequence[Passage], printed: Printed) -> None:
    """Claims what a transcription need not spell: lists' numbers, pictures' words, formulas."""
    for passage in passages:
        first, marker = passage.place(0), blocks[passage.block].marker.rstrip(".)")
        if first and printed.is_free(first - 1) and printed.tokens[first - 1].key == marker:
            printed.claim([first - 1], passage.block)
    width, height = printed.page.size
    for number, block in enumerate(blocks):
        box = block.box if block.kind in ("picture", "formula") else None
        if box and area(box) < _MOST_PICTURE * width * height:
            inside = (at for at, token in enumerate(printed.tokens) if holds(box, token.box))
            printed.claim(filter(printed.is_free, inside), number)


def omissions(
    blocks: Sequence[Block], passages: Sequence[Passage], printed: Printed
) -> Iterator[Omission]:
    """What the page's body lacks, in reading order. `blocks` are without the model's margins."""
    prose = [passage for passage in passages if passage.tokens and not passage.cell]
    starts = {passage.place(0): passage for passage in prose}
    ends = {passage.places[-1]: passage for passage in prose}
    owners_before, owner = [], -1
    claimed = set()  # the page's blocks that the model wrote some of
    for place, own in enumerate(printed.owners):
        owners_before.append(owner)
        if own is not None:
            owner = own if own < len(blocks) else owner
            claimed.add(printed.segment(place).block)
    by_block = defaultdict(list)
    # A title that is also a running head may have been taken for that.
    taken_margins = " ".join(
        token.key
        for place, token in enumerate(printed.tokens)
        if printed.segment(place).block is None and not printed.is_free(place)
    )
    for places in printed.free_stretches():
        keys = " ".join(printed.tokens[place].key for place in places)
        if f" {keys} " not in f" {taken_margins} ":
            by_block[printed.segment(places[0]).block].append(places)
    for number, stretches in by_block.items():
        if number is None:
            continue
        if number not in claimed:
            stretches = [range(stretches[0].start, stretches[-1].stop)]
        for places in stretches:
            after, text = owners_before[places[0]], printed.spelling(places)
            if not _is_missed(places, printed, blocks[max(0, after) : after + 2]):
                continue
            if number not in claimed:
                yield Omission(text, after, printed.page.blocks[number])
            else:
                yield _part(places, printed, after, starts, ends)


def _part(
    places: range,
    printed: Printed,
    after: int,
    starts: dict[int | None, Passage],
    ends: dict[int | None, Passage],
) -> Omission:
    """Part of one of the page's blocks: the end or the start of a passage, or else a paragraph."""
    text, tokens = printed.spelling(places), printed.tokens
    start, stop = printed.whole_words(places)
    before, following = places.start - 1, places.stop
    if (passage := ends.get(before)) and printed.are_together(before, places[0]):
        rest = printed.between(tokens[before].stop, stop)
        edit = Edit(passage.tokens[-1].stop, len(passage.text), rest)
        return Omission(text, after, edit=(passage, edit))
    if (passage := starts.get(following)) and printed.are_together(places[-1], following):
        edit = Edit(0, passage.tokens[0].start, printed.between(start, tokens[following].start))
        return Omission(text, after, edit=(passage, edit))
    box = around(tokens[place].box for place in places)
    return Omission(text, after, Block("paragraph", printed.between(start, stop), box=box))


def _is_missed(places: range, printed: Printed, around_it: Sequence[Block]) -> bool:
    """Whether a reader would miss these words. `around_it` are the model's blocks at its place."""
    text = printed.spelling(places)
    if sum(word.isalpha() and len(word) > 1 for word in text.split()) >= _SENTENCE:
        return True
    if _is_stray_mark(places, printed):
        return False
    if any(_may_hold_print(block) for block in around_it):
        return False
    _, top, _, bottom = around(printed.tokens[place].box for place in places)
    height = printed.page.size[1]
    is_in_a_margin = bottom < _MARGIN * height or top > (1 - _MARGIN) * height
    has_neighbours = printed.are_together(places[0], places[0] - 1) or printed.are_together(
        places[-1], places.stop
    )
    return has_neighbours or not is_in_a_margin


def _is_stray_mark(places: range, printed: Printed) -> bool:
    """Whether it is a bullet, a footnote's mark or a line's number, standing outside any table."""
    text = printed.spelling(places)
    if text.isdecimal():
        is_alone = not printed.are_together(places[0], places[0] - 1)
        return len(text) <= 3 and is_alone and not printed.segment(places[0]).cell
    return len(text) <= 2 and not any(map(str.isdecimal, text))


def _may_hold_print(block: Block) -> bool:
    """Whether a block may stand for some of the page's words, though we cannot tell for which."""
    has_formula = block.kind == "formula" or any(mark.style == "formula" for mark in block.marks)
    return has_formula or (block.kind == "picture" and not block.box)
