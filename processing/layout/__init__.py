"""Layout analysis: a page's reading order, blocks and tables, told from the boxes of its words."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from statistics import median

from ..page import Block, Box, Line, Origin, Page, around
from .cells import build_table
from .margins import find_margins
from .prose import prose_blocks, with_levels
from .reading_order import regions, rows_of
from .runs import Frame, Row, Rules, Run, runs_of
from .tables import group_rows, is_table


def lay_out(
    lines: Sequence[Line],
    size: tuple[float, float],
    origin: Origin,
    rules: Sequence[Box] = (),
    number: int = 0,
    is_repeated: Callable[[str], bool] = lambda _: False,
) -> Page:
    """The page that `lines` make. They are in the order drawn, and may each hold several cells.

    `rules` are its ruled lines. Its `number`, and whether a text `is_repeated` on the pages beside
    it, help to tell running heads and feet. Print that runs another way than most comes last.
    """
    by_turn: dict[int, list[Line]] = {}
    for line in lines:
        by_turn.setdefault(line.words[0].turn, []).append(line)
    rows: list[Row] = []
    margins: list[Row] = []
    blocks: list[Block] = []
    flaws: list[str] = []
    for own in sorted(by_turn.values(), key=lambda own: -sum(len(line.text) for line in own)):
        frame = Frame.of(own)
        ruled = Rules([frame.upright(rule) for rule in rules])
        runs = runs_of(own, frame, ruled)
        usual = median(run.height for run in runs for _ in run.words)
        heads: list[Row] = []
        feet: list[Row] = []
        if not rows:
            sheet = frame.upright((0, 0, *size))
            heads, feet = find_margins(rows_of(runs), sheet, usual, number, is_repeated)
        elif _is_in_a_table(own, blocks):
            flaws.append("a table has print that runs two ways")
        outside = {word for row in heads + feet for run in row for word in run.words}
        body = [run for run in runs if run.words[0] not in outside]
        parts = [rows_of(region, ruled) for region in regions(body)]
        blocks += with_levels([b for part in parts for b in _blocks(part, ruled, usual, flaws)])
        rows += [*heads, *(row for part in parts for row in part), *feet]
        margins += heads + feet
    return Page(
        origin,
        size,
        tuple(tuple(Line(run.words) for run in row) for row in rows),
        tuple(blocks),
        tuple(" ".join(run.text for run in row) for row in margins),
        next(iter(flaws), None),
    )


def _blocks(
    rows: list[Row], rules: Rules, usual: float, flaws: list[str]
) -> Iterator[tuple[Block, float]]:
    """Each block of a region, and the size of its print over the usual. It adds to `flaws`."""
    for are_tables, groups in groupby(group_rows(rows, rules), is_table):
        if not are_tables:
            yield from prose_blocks([Run.joining(row) for [row] in groups], usual)
            continue
        for group in groups:
            table, is_certain = build_table(group, rules)
            if not is_certain:
                flaws.append("a table's numbers do not line up with its columns")
            yield Block("table", box=around(r.box for row in group for r in row), table=table), 1


def _is_in_a_table(lines: Sequence[Line], blocks: Sequence[Block]) -> bool:
    """Whether a line stands in a table, or just above it as the heads of narrow columns do."""
    tables = [block.box for block in blocks if block.table and block.box]
    for line in lines:
        left, top, right, bottom = line.box
        reach = 2 * min(right - left, bottom - top)
        for table in tables:
            is_across = table[0] - reach < right and left < table[2]
            if is_across and table[1] - reach < bottom and top < table[3]:
                return True
    return False
