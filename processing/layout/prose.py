"""Lines that are in no table, as headings, paragraphs and the items of lists."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from ..page import TICKED, UNTICKED, Block, around
from .reading_order import BULLETS, PROSE_WORDS
from .runs import Run
from .tables import gap, overlap

_LINE_GAP = 0.6  # in heights of a line
_LARGER = 1.15  # than the usual print
_LEVELS = (1.9, 1.35, _LARGER)  # the least size of a heading of level 1, 2 and 3
_HEADING_WORDS = 15
# A dash before an amount is its sign.
_BULLET = re.compile(rf"[{BULLETS}]\s*|[-\u2013]\s+(?!\W?\s*\d)|(?=[{TICKED}{UNTICKED}] )")
_NUMBER = re.compile(r"(\d{1,3}[.)])\s+")
_SECTION = re.compile(r"\d{1,2}((?:\.\d{1,2})*)\.?\s+[^\W\d]")
_AMOUNT = re.compile(r"\d[.,]\d\d\b")
_UNSPACED = re.compile(r"[\u3000-\u30ff\u4e00-\u9fff\uff00-\uffef]{2}")
_WORD = re.compile(rf"{_UNSPACED.pattern}|(?<!\S)\S*[^\W\d]\S*")
_CONJUNCTIONS = {"and", "or", "und", "oder", "bzw.", "en", "of"}  # as in "pre- and post-war"
_HYPHENATED = {"self", "non", "well", "third", "cross", "half", "full", "high", "low", "long"}


def prose_blocks(lines: list[Run], usual: float) -> Iterator[tuple[Block, float]]:
    """Each block, and the size of its print over the `usual`. Headings have no level yet."""
    indents: list[float] = []  # of the lists that are open
    for stack in _stacks(lines):
        size = stack[0].height / usual
        if _is_heading(stack, size):
            indents.clear()
            yield Block("heading", joined_lines(stack), box=around(r.box for r in stack)), size
            continue
        for paragraph in _paragraphs(stack):
            block, first = _paragraph(paragraph), paragraph[0]
            if block.kind == "list":
                indents = [left for left in indents if left < first.left - first.height / 2]
                indents.append(first.left)
                block = block._replace(level=len(indents))
            else:
                indents.clear()
            yield block, size


def with_levels(blocks: list[tuple[Block, float]]) -> list[Block]:
    """A heading's level follows its size, or its number, so that a document's pages agree.

    On one page, a smaller heading is always of a deeper level.
    """

    def rank(block: Block, size: float) -> tuple[float, int]:
        section = _SECTION.match(block.text)
        return -round(size, 1), 1 + section[1].count(".") if section else 0

    levels: dict[tuple[float, int], int] = {}
    larger = 0
    ranks = {rank(*pair) for pair in blocks if pair[0].kind == "heading"}
    for size in sorted({size for size, _ in ranks}):
        by_size = 1 + sum(-size < least for least in _LEVELS)
        for depth in (depth for own, depth in ranks if own == size):
            levels[size, depth] = min(6, max(larger + 1, 1 + depth if depth else by_size))
        larger = min(level for (own, _), level in levels.items() if own == size)
    return [
        block._replace(level=levels[rank(block, size)]) if block.kind == "heading" else block
        for block, size in blocks
    ]


def joined_lines(lines: Sequence[Run]) -> str:
    """The lines as one text, with a word that a line's end has broken made whole."""
    words = [word.text for word in lines[0].words]
    for line in lines[1:]:
        first, *rest = (word.text for word in line.words)
        words += [across_lines(words.pop(), first), *rest]
    return " ".join(words).replace("\u00ad", "-")


def across_lines(end: str, start: str) -> str:
    """The last word of a line with the first of the next, as one word or as two.

    A hyphen goes only from within a plain word. In an address, a code or a range it stays.
    """
    if end.endswith("\u00ad"):
        return end[:-1] + start
    if _UNSPACED.match(end[-1] + start[0]):
        return end + start
    if not re.search(r"\w-$", end) or start in _CONJUNCTIONS:
        return f"{end} {start}"
    before, after = end[:-1].lstrip("\"'([\u201c\u2018"), start.rstrip("\"')].,;:!?\u201d\u2019")
    is_plain = (before + after).isalpha() and before[-1].islower() and after[:1].islower()
    return (end[:-1] if is_plain and before.lower() not in _HYPHENATED else end) + start


def _stacks(lines: list[Run]) -> list[list[Run]]:
    """Lines of one size that stand close, one under another. A bold title stands alone."""
    stacks = [lines[:1]]
    for above, line in pairwise(lines):
        is_alike = max(line.height, above.height) < _LARGER * min(line.height, above.height)
        is_title = stacks[-1][0].is_bold and above.is_bold and not line.is_bold
        is_title &= len(line.words) >= PROSE_WORDS and above.would_take(line, line.right)
        if is_title or not (is_alike and overlap(above, line) and gap(above, line) < _LINE_GAP):
            stacks.append([])
        stacks[-1].append(line)
    return stacks


def _is_heading(stack: list[Run], size: float) -> bool:
    text = " ".join(line.text for line in stack)
    if len(text.split()) > _HEADING_WORDS or not re.search(r"[^\W\d]{2}", text):
        return False
    if _BULLET.match(text) or "...." in text.replace(" ", ""):
        return False
    if size > _LARGER:
        return len(stack) <= 2 or size > _LEVELS[1]
    is_bold = len(stack) == 1 and stack[0].is_bold and size > 0.95
    is_bold &= all(b[0] - a[2] < 2 * stack[0].height for a, b in pairwise(stack[0].boxes))
    is_figure = _AMOUNT.search(text) and not _SECTION.match(text)
    return is_bold and not is_figure and text[-1] not in ".,;:"


def _paragraphs(stack: list[Run]) -> list[list[Run]]:
    right, paragraphs = max(line.right for line in stack), [stack[:1]]
    is_narrow = max(len(_WORD.findall(line.text)) for line in stack) < PROSE_WORDS
    for above, line in pairwise(stack):
        # A line whose next word would have fitted was ended on purpose.
        is_ended = (is_narrow or above.would_take(line, right)) and above.text[-1] not in "-\u00ad"
        is_ended |= "...." in above.text.replace(" ", "")  # a line of a table of contents
        is_ended |= line.text[0] == "*" or (above.text[-1] == ":" and line.text[0].isupper())
        if is_ended or _BULLET.match(line.text) or _NUMBER.match(line.text):
            paragraphs.append([])
        paragraphs[-1].append(line)
    return paragraphs


def _paragraph(lines: list[Run]) -> Block:
    text, box = joined_lines(lines), around(line.box for line in lines)
    if bullet := _BULLET.match(text):
        return Block("list", text[bullet.end() :], box=box, marker="-")
    if number := _NUMBER.match(text):
        return Block("list", text[number.end() :], box=box, marker=number[1])
    return Block("paragraph", text, box=box)
