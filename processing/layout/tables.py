"""Finding tables: which of a region's rows belong together."""

from collections.abc import Iterator
from itertools import pairwise

from .runs import Row, Rules, Run

# In heights of a line.
LINE_GAP = 0.7
_ROW_GAP, _WIDE_ROW_GAP = 1.8, 4
_CENTRED = -0.2  # the lines of a cell overlap that of a centred cell beside it
_MOST_LONE_LINES, _MOST_NOTES = 8, 2  # between two rows of a table


def group_rows(rows: list[Row], rules: Rules) -> Iterator[list[Row]]:
    """The rows of each table together, and each other row alone."""
    lines = [Run.joining(row) for row in rows]
    start = done = 0
    while start < len(rows):
        end = _end_of_table(rows, lines, start, rules) if rows[start][1:] else start
        if end > start:
            while start > done and _leads_in(lines[start - 1], rows[start], rules):
                start -= 1
            yield from ([row] for row in rows[done:start])
            yield rows[start:end]
            start = done = end
        else:
            start += 1
    yield from ([row] for row in rows[done:])


def is_table(rows: list[Row]) -> bool:
    """One row is only a line with gaps, unless its numbers would run together."""
    return len(rows) > 1 or any(
        a.text[-1].isdigit() and b.text[0].isdigit() for a, b in pairwise(rows[0])
    )


def gap(above: Run, below: Run) -> float:
    """The space between two lines, in heights of the smaller."""
    return (below.top - above.bottom) / min(above.height, below.height)


def _end_of_table(rows: list[Row], lines: list[Run], start: int, rules: Rules) -> int:
    """The place after the last row of the table that `rows[start]` begins."""
    end, fullest, last = start + 1, rows[start], rows[start]
    has_figures = any(run.is_figure for run in fullest)
    widest, notes = 0.0, 0  # since its last row: the widest gap, and the lines that run across
    for at in range(end, len(rows)):
        row, space = rows[at], gap(lines[at - 1], lines[at])
        widest = max(widest, space)
        is_ruled_off = rules.is_between_rows(lines[at - 1], row[0])
        if at - end > _MOST_LONE_LINES or notes > _MOST_NOTES or space > _WIDE_ROW_GAP:
            break
        if len(row) == 1:
            covered = sum(overlap(run, row[0]) for run in fullest)
            is_wide = row[0].right - row[0].left > 0.6 * (fullest[-1].right - fullest[0].left)
            notes += is_wide and covered > 1
            is_close = at == end and space < LINE_GAP and not is_ruled_off
            is_rest = covered == 1 and _trails(row[0], rows[at - 1], fullest)
            if is_close and (is_rest or space < _CENTRED):
                end = at + 1
            continue
        is_first_item = not has_figures and min(len(row), len(fullest)) > 3
        is_first_item &= any(run.is_figure for run in row)
        is_like = _lines_up(row, last) or _lines_up(row, fullest) or is_first_item
        if (notes or widest > _ROW_GAP) and not is_like:
            break
        if (is_ruled_off or widest > LINE_GAP / 2) and _is_new_head(row, last, fullest, widest):
            break
        end, last, fullest = at + 1, row, max(fullest, row, key=len)
        has_figures |= any(run.is_figure for run in row)
        widest, notes = 0, 0
    return end


def overlap(one: Run, other: Run) -> bool:
    """Whether one stands over or under some of the other."""
    return one.left < other.right and other.left < one.right


def _trails(line: Run, above: Row, fullest: Row) -> bool:
    """Whether a lone line under a table is the rest of a cell, and not the text that follows."""
    if line.left > fullest[0].right:
        return True
    return (
        line.right < fullest[1].left
        and overlap(line, above[0])
        and not (line.is_bold and not above[0].is_bold)
        and (
            line.text[0].islower()
            or not above[0].would_take(line, fullest[1].left)
            or not any(run.is_figure for run in above)  # addresses side by side
        )
    )


def _leads_in(line: Run, row: Row, rules: Rules) -> bool:
    """Whether a lone line over a table is the start of a cell, such as a head of two lines."""
    under = [run for run in row if overlap(run, line)]
    if len(under) != 1 or rules.is_between_rows(line, under[0]):
        return False
    space = gap(line, under[0])
    return space < _CENTRED or (space < LINE_GAP / 2 and len(row) > 2 and under[0] is not row[0])


def _lines_up(row: Row, other: Row) -> bool:
    """Whether two rows that are far apart have the same columns."""
    if not any(run.is_figure for run in row):
        return False
    return all(sum(overlap(run, each) for each in other) == 1 for run in row)


def _is_new_head(row: Row, last: Row, fullest: Row, space: float) -> bool:
    """Whether a row heads another table: it has no figure, stands out, and has other columns."""
    if len(row) < 3 or any(run.is_figure for run in row):
        return False
    is_bolder = all(run.is_bold for run in row) and not all(run.is_bold for run in last)
    is_like = len(row) <= len(fullest) and all(
        sum(overlap(run, each) for each in fullest) == 1 for run in row
    )
    return not is_like and (is_bolder or space > 1)
