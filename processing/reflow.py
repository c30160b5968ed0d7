"""A page's words as Markdown: paragraphs, headings, lists and tables, told from their boxes."""

import re
from bisect import bisect
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from statistics import median
from typing import NamedTuple

from . import markdown
from .words import Word

# In heights of a line.
_CELL_GAP, _TIGHT_CELL_GAP, _MARKER_GAP = 0.9, 0.4, 2.5
_LINE_GAP, _ROW_GAP = 0.5, 1.8
_HEADING = 1.18  # of the usual height
_PROSE = 5  # words of a line
_MOST_WRAPPED = 4  # lines of one cell, between two rows of a table
_BULLET = re.compile(r"[\u00b7\u2022\u25aa\u25ba\u25cf\u25e6\ue000-\uf8ff]\s*|[-\u2013*]\s+")
_NUMBER = re.compile(r"\d{1,3}[.)]\s+")


class _Run(NamedTuple):
    """Words of one line, with no wide gap among them."""

    text: str
    left: float
    top: float
    right: float
    bottom: float

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def words(self) -> int:
        return len(self.text.split())


_Runs = list[_Run]


def reflow(words: Sequence[Word]) -> str:
    usual = median([word.box[3] - word.box[1] for word in words] or [0])
    blocks: list[str] = []
    for region in _regions(list(_runs(words))):
        for is_table, groups in groupby(_tables(_rows(region)), _is_table):
            if is_table:
                blocks += map(_table, groups)
            else:
                lines = [_merged(row) for [row] in groups]
                blocks += [block for stack in _stacks(lines) for block in _prose(stack, usual)]
    return "\n\n".join(blocks)


def _merged(runs: _Runs) -> _Run:
    texts, lefts, tops, rights, bottoms = zip(*runs, strict=True)
    return _Run(" ".join(texts), min(lefts), median(tops), max(rights), median(bottoms))


def _runs(words: Sequence[Word]) -> Iterator[_Run]:
    """In the file's order. On a line that has one wide gap, narrower ones part cells too."""
    for _, group in groupby(words, lambda word: word.line):
        line = [_Run(word.text, *word.box) for word in group]
        gaps = [max(b.left - a.right, a.left - b.right) / b.height for a, b in pairwise(line)]
        has_cells, parts = max(gaps, default=0) > _CELL_GAP, [line[:1]]
        for gap, word in zip(gaps, line[1:], strict=True):
            space = 1.1 * (word.right - word.left) / len(word.text) / word.height  # in monospace
            if gap > _CELL_GAP or (has_cells and gap > max(_TIGHT_CELL_GAP, space)):
                parts.append([])
            parts[-1].append(word)
        yield from map(_merged, parts)


def _regions(runs: _Runs) -> Iterator[_Runs]:
    """In reading order: what is above two columns of prose, each of them, and what is below."""
    edges = Counter(round(run.left) for run in runs if run.words >= _PROSE)
    for gutter in sorted(edge - 2 for edge, count in edges.items() if count >= 3):
        across = sorted(run.top for run in runs if run.left < gutter < run.right)
        zones: dict[int, _Runs] = {}
        for run in runs:
            if not run.left < gutter < run.right:
                zones.setdefault(bisect(across, run.top), []).append(run)
        for zone in zones.values():
            left, right = (
                [r for r in zone if r.left < gutter],
                [r for r in zone if r.left >= gutter],
            )
            # A table is drawn row by row, and prose column by column.
            turns = sum((a.left < gutter) != (b.left < gutter) for a, b in pairwise(zone))
            if turns <= 1 + len(zone) / 8 and _is_prose(left) and _is_prose(right):
                top, inside = min(run.top for run in zone), set(zone)
                others = [run for run in runs if run not in inside]
                above, below = (
                    [r for r in others if r.top < top],
                    [r for r in others if r.top >= top],
                )
                for part in above, left, right, below:
                    yield from _regions(part)
                return
    yield runs


def _is_prose(runs: _Runs) -> bool:
    long = [run.words for run in runs if run.words >= _PROSE]
    return len(long) >= 3 and 2 * sum(long) > sum(run.words for run in runs)


def _rows(runs: _Runs) -> list[_Runs]:
    """Runs that are level with each other, from the top and from the left."""
    rows: list[_Runs] = []
    for run in sorted(runs, key=lambda run: run.top + run.bottom):
        first = rows[-1][0] if rows else None
        drop = (run.top + run.bottom - first.top - first.bottom) / 2 if first else 0
        if first and drop < 0.4 * min(run.height, first.height):
            rows[-1].append(run)
        else:
            rows.append([run])
    return [_with_markers(sorted(row, key=lambda run: run.left)) for row in rows]


def _with_markers(row: _Runs) -> _Runs:
    """A list's bullet or number joins its item. In a wider row it is a cell: a dash, or a rank."""
    joined = row[:1]
    for run in row[1:]:
        marker = joined[-1]
        is_marker = _BULLET.fullmatch(marker.text) or (
            len(row) == 2 and re.fullmatch(r"[-\u2013*]|\d{1,3}[.)]", marker.text)
        )
        is_near = run.left - marker.right < _MARKER_GAP * run.height
        if is_marker and is_near and re.search(r"[^\W\d]", run.text):
            joined[-1] = run._replace(text=f"{marker.text} {run.text}", left=marker.left)
        else:
            joined.append(run)
    return joined


def _tables(rows: list[_Runs]) -> Iterator[list[_Runs]]:
    """The rows of each table together, and each other row alone."""
    start = 0
    while start < len(rows):
        end, first = start + 1, rows[start]
        for at in range(end, len(rows) if len(first) > 1 else 0):
            above, line = _merged(rows[at - 1]), _merged(rows[at])
            gap = (line.top - above.bottom) / min(line.height, above.height)
            is_wide = line.right - line.left > 0.6 * (first[-1].right - first[0].left)
            if gap > _ROW_GAP or at - end > _MOST_WRAPPED or (len(rows[at]) == 1 and is_wide):
                break
            is_wrapped = at == end and gap < _LINE_GAP and line.left > first[0].right
            if len(rows[at]) > 1 or is_wrapped:
                end = at + 1
        yield rows[start:end]
        start = end


def _is_table(rows: list[_Runs]) -> bool:
    """One row is only a line with gaps, unless its numbers would run together."""
    return len(rows) > 1 or any(
        re.fullmatch(r"\d\d", a.text[-1] + b.text[0]) for a, b in pairwise(rows[0])
    )


def _table(rows: list[_Runs]) -> str:
    """The fullest rows set the columns. A cell that spans several goes in the first."""
    columns: list[tuple[float, float]] = []

    def under(run: _Run) -> list[int]:
        return [
            n for n, (left, right) in enumerate(columns) if left < run.right and run.left < right
        ]

    for row in sorted(rows, key=len, reverse=True):
        for run in row:
            if not (found := under(run)):
                columns = sorted([*columns, (run.left, run.right)])
            elif len(found) == 1:
                left, right = columns[found[0]]
                columns[found[0]] = min(left, run.left), max(right, run.right)
    lines: list[list[str]] = [[] for _ in rows]
    for line, row in zip(lines, rows, strict=True):
        for run in row:
            line += [*[""] * (min(under(run), default=0) - len(line)), markdown.inline(run.text)]
    return markdown.table(lines)


def _stacks(lines: _Runs) -> list[_Runs]:
    """Lines of one size that stand close, one under another."""
    stacks = [lines[:1]]
    for above, line in pairwise(lines):
        is_alike = max(line.height, above.height) < _HEADING * min(line.height, above.height)
        is_under = line.left < above.right and above.left < line.right
        if not (is_alike and is_under and line.top - above.bottom < _LINE_GAP * line.height):
            stacks.append([])
        stacks[-1].append(line)
    return stacks


def _joined(lines: _Runs) -> str:
    """A word that a line's end has broken is made whole."""
    text = "\n".join(run.text for run in lines)
    return re.sub(r"(?<=[a-z\u00df-\u00ff])-\n(?=[a-z\u00df-\u00ff])|(?<=\w-)\n", "", text)


def _prose(stack: _Runs, usual: float) -> Iterator[str]:
    first, words = stack[0], sum(line.words for line in stack)
    is_upright = first.right - first.left > first.height
    if is_upright and first.height > _HEADING * usual and words <= 3 * _PROSE:
        yield markdown.heading(_joined(stack), 2)
        return
    right, paragraphs = max(line.right for line in stack), [[first]]
    for above, run in pairwise(stack):
        # A line whose next word would have fitted was ended on purpose.
        word = (run.right - run.left) * (len(run.text.split()[0]) + 3) / len(run.text)
        is_narrow = words < _PROSE * len(stack)
        is_ended = (above.right + word < right or is_narrow) and not above.text.endswith("-")
        is_ended |= "...." in above.text.replace(" ", "")  # a line of a table of contents
        if is_ended or _BULLET.match(run.text) or _NUMBER.match(run.text):
            paragraphs.append([])
        paragraphs[-1].append(run)
    for is_list, group in groupby(map(_paragraph, paragraphs), lambda block: block[0]):
        yield ("\n" if is_list else "\n\n").join(text for _, text in group)


def _paragraph(lines: _Runs) -> tuple[bool, str]:
    """Whether it is an item of a list, and its Markdown."""
    text = _joined(lines)
    bullet = _BULLET.match(text)
    # A dash before an amount is its sign.
    if bullet and not re.match(r"[-\u2013]\s+\W?\s*\d", text):
        return True, f"- {markdown.paragraph(text[bullet.end() :])}"
    if number := _NUMBER.match(text):
        return True, f"{number[0].strip()} {markdown.paragraph(text[number.end() :])}"
    return False, markdown.paragraph(text)
