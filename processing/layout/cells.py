"""A table's cells: its columns, which head stands over which, and which lines make one row."""

import math
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from statistics import median

from ..page import Cell, Table, around
from .prose import joined_lines
from .runs import Row, Rules, Run
from .tables import LINE_GAP, gap

_ALIGNED = 0.2  # in heights of a line
_SIGNS = ("-", "\u2212", "(")

_Span = tuple[int, int]  # the first and the last column
_Placed = dict[_Span, list[Run]]  # a row: the lines of each of its cells


@dataclass
class _Column:
    """The runs that stand one under another, and how far they reach."""

    left: float
    right: float
    runs: dict[int, Run] = field(default_factory=dict)  # by the number of their row

    def add(self, runs: dict[int, Run]) -> None:
        self.runs |= runs
        self.left = min(self.left, *(run.left for run in runs.values()))
        self.right = max(self.right, *(run.right for run in runs.values()))

    @property
    def has_figures(self) -> bool:
        return 2 * sum(run.is_figure for run in self.runs.values()) >= len(self.runs)

    def aligns(self, run: Run) -> bool:
        left, right = run.left - self.left, run.right - self.right
        return min(abs(left), abs(right), abs(left + right) / 2) < _ALIGNED * run.height


def build_table(rows: list[Row], rules: Rules) -> tuple[Table, bool]:
    """The table, and whether each of its figures has a column that is certain."""
    columns = _columns(rows)
    rows = [
        [part for run in row for part in _parted(run, columns, is_head=number < 2)]
        for number, row in enumerate(rows)
    ]
    columns = _columns(rows)
    head_rows = next((n for n, row in enumerate(rows) if any(run.is_figure for run in row)), 1)
    if not head_rows and not _columns_are_shared(columns):
        head_rows = 1  # heads that are figures themselves, such as years
    is_certain = _join_heads_to_values(columns, head_rows, rules)
    placed = [_placed(row, number, columns) for number, row in enumerate(rows)]
    is_certain &= not _has_a_broken_figure(placed)
    cells = []
    for number, row in enumerate(_whole_rows(placed, columns, rules)):
        for (first, last), runs in sorted(row.items()):
            box = around(run.box for run in runs)
            cells.append(Cell(joined_lines(runs), number, first, 1, last - first + 1, box=box))
    return Table(tuple(cells)), is_certain


def _under(run: Run, columns: list[_Column]) -> list[int]:
    return [n for n, c in enumerate(columns) if c.left < run.right and run.left < c.right]


def _columns(rows: list[Row]) -> list[_Column]:
    """The fullest rows set the columns. A run that spans several belongs to none."""
    columns: list[_Column] = []
    for number, row in sorted(enumerate(rows), key=lambda pair: -len(pair[1])):
        for run in row:
            found = _under(run, columns)
            if len(found) == 1 and number in columns[found[0]].runs:
                columns += _divided(columns.pop(found[0]), number, run)
            elif len(found) == 1:
                columns[found[0]].add({number: run})
            elif not found:
                columns.append(_Column(run.left, run.right, {number: run}))
            columns.sort(key=lambda column: column.left)
    return columns


def _divided(column: _Column, number: int, second: Run) -> list[_Column]:
    """Two runs of one row under a wide one, which turns out to span two columns."""
    first = column.runs[number]
    left = _Column(first.left, first.right, {number: first})
    right = _Column(second.left, second.right, {number: second})
    for row, run in column.runs.items():
        if run.right <= second.left:
            left.add({row: run})
        elif run.left >= first.right:
            right.add({row: run})
    return [left, right]


def _parted(run: Run, columns: list[_Column], is_head: bool) -> list[Run]:
    """Cells with only a space between them, split where the parts line up with the columns."""
    reach = _ALIGNED * run.height
    for at, next_at in pairwise(_under(run, columns)):
        own, following = columns[at], columns[next_at]
        for start, (before, after) in enumerate(pairwise(run.boxes), 1):
            if before[2] > following.left + reach or after[0] < own.right - reach:
                continue
            first, rest = run.split([start])
            is_aligned = abs(first.right - own.right) < reach or following.aligns(rest)
            is_aligned |= abs(rest.left - following.left) < reach
            if is_aligned and (is_head or first.is_figure or rest.is_figure):
                return [first, *_parted(rest, columns[next_at:], is_head)]
    return [run]


def _columns_are_shared(columns: list[_Column]) -> bool:
    """Whether the first row's cells have others under them."""
    return sum([*column.runs] == [0] for column in columns) < 2


def _join_heads_to_values(columns: list[_Column], head_rows: int, rules: Rules) -> bool:
    """Joins a head and its values that do not overlap, as one is set left and the other right.

    Figures are set right, so theirs is the head to their left. Text is set left. The result is
    False if figures are left with no head while a head is left with no values.
    """

    def is_head(column: _Column) -> bool:
        return max(column.runs) < head_rows

    def is_headless(column: _Column) -> bool:
        return min(column.runs) >= head_rows

    for values in [c for c in columns if is_headless(c) and (c.has_figures or len(c.runs) > 1)]:
        at = next(n for n, column in enumerate(columns) if column is values)
        sides = [at - 1, at + 1] if values.has_figures else [at + 1, at - 1]
        for side in (side for side in sides if 0 <= side < len(columns)):
            head = columns[side]
            start, end = min(head.right, values.right), max(head.left, values.left)
            is_ruled_off = any(rules.is_between_columns(start, end, r) for r in head.runs.values())
            is_possible = side < at or values.has_figures or _is_centred(columns[at : at + 3])
            if is_head(head) and is_possible and not is_ruled_off:
                head.add(columns.pop(at).runs)
                break
    orphans = [n for n, column in enumerate(columns) if is_headless(column) and column.has_figures]
    heads = [
        n
        for n, column in enumerate(columns)
        if min(column.runs) < head_rows
        and all(row < head_rows or run.text in _SIGNS for row, run in column.runs.items())
    ]
    return not any(len(columns[n].runs) > 1 and {n - 1, n + 1} & {*heads} for n in orphans)


def _is_centred(columns: list[_Column]) -> bool:
    """Whether the second is a head in the middle of the space from the first to the third."""
    values, head, *following = columns
    end = following[0].left if following else math.inf
    return end - head.right > (head.left - values.left) / 3


def _has_a_broken_figure(lines: list[_Placed]) -> bool:
    """Whether a narrow cell may have wrapped an amount, so that its sign is on the line above."""
    return any(
        above[span][0].text in _SIGNS and run.is_figure and min(below) != min(above)
        for above, below in pairwise(lines)
        for span, [run] in below.items()
        if span in above and gap(above[span][0], run) < LINE_GAP / 2
    )


def _placed(row: Row, number: int, columns: list[_Column]) -> _Placed:
    """A row's runs by the columns that they cover. A figure covers one."""
    own = {column.runs[number]: n for n, column in enumerate(columns) if number in column.runs}
    placed: _Placed = {}
    free = 0
    for run in row:
        found = [own[run]] if run in own else _under(run, columns)
        found = [n for n in found if n >= free and (run in own or n not in own.values())]
        if not found and placed:  # it shares a column with the run before it
            runs = placed[max(placed)]
            runs[0] = Run.joining([runs[0], run])
            continue
        if run.is_figure or not found:
            found = [min(found or [0], key=lambda n: abs(columns[n].right - run.right))]
        placed[found[0], found[-1]] = [run]
        free = found[-1] + 1
    return placed


def _whole_rows(lines: list[_Placed], columns: list[_Column], rules: Rules) -> list[_Placed]:
    """Lines of print joined into rows, so that a cell of several lines is one cell."""
    runs = [[run for [run] in line.values()] for line in lines]
    # Over each line but the first: the space, which is endless where there is a rule.
    spaces = [
        math.inf
        if any(rules.is_between_rows(above[0], run) for run in below)
        else gap(Run.joining(above), Run.joining(below))
        for above, below in pairwise(runs)
    ]
    is_grid, row_gap = _is_grid(spaces), _row_gap(lines, spaces)
    limits = [column.left for column in columns[1:]] + [columns[-1].right]
    figures = {(n, n) for n, column in enumerate(columns) if column.has_figures}
    rows = [lines[0]]
    for line, (space, next_space) in zip(lines[1:], pairwise([*spaces, math.inf]), strict=True):
        row = rows[-1]
        shared = [span for span in line if span in row]
        is_sparse = len(shared) < max(len(row), len(line))
        is_labelled = min(row) in shared and len(shared) > 1  # as a row of its own would be
        is_wrapped = all(_goes_on(row[s][-1], line[s][0], limits[s[1]]) for s in shared)
        is_broken = any(row[span][-1].text[1:].endswith("-") for span in shared)
        if space == math.inf or _clash(row, line, figures, space):
            belongs = False
        elif is_grid:
            is_detail = _has_figures(row, figures) and not _has_figures(line, figures)
            belongs = is_wrapped or is_detail or (is_sparse and not is_labelled)
        elif space > LINE_GAP or (next_space < space - _ALIGNED and not is_broken):
            belongs = False
        elif space < row_gap - _ALIGNED:
            belongs = (is_sparse and not is_labelled) or (is_wrapped and bool(shared))
        else:
            is_indented = min(line)[0] > min(row)[0] and len(shared) == len(line)
            belongs = not is_labelled and (is_indented or (is_wrapped and bool(shared)))
        if belongs:
            rows[-1] = row | {span: row.get(span, []) + own for span, own in line.items()}
        else:
            rows.append(line)
    return rows


def _is_grid(spaces: list[float]) -> bool:
    """Whether each row is ruled off, and not only the head and the total."""
    rules = spaces.count(math.inf)
    bands = [len(list(band)) for is_rule, band in groupby(spaces, math.isinf) if not is_rule]
    return rules > 2 or (rules == 2 and max(bands, default=0) < 3)


def _row_gap(lines: list[_Placed], gaps: list[float]) -> float:
    """The usual space over a line that has most of the table's cells, and so begins a row."""
    most = max(map(len, lines))
    over = [space for line, space in zip(lines[1:], gaps, strict=True) if len(line) >= most - 1]
    return median([space for space in over or gaps if space < math.inf] or [0])


def _has_figures(row: _Placed, columns: set[_Span]) -> bool:
    return any(run.is_figure for span in row.keys() & columns for run in row[span])


def _clash(row: _Placed, line: _Placed, figures: set[_Span], space: float) -> bool:
    """Whether a line cannot be part of a row: each has figures, or their cells do not match."""
    for first, last in line:
        if any(start <= last and first <= end for start, end in row.keys() - {(first, last)}):
            return True
    if _has_figures(line, figures & row.keys()):
        return True
    if any(line[span][0].is_bold > row[span][-1].is_bold for span in line.keys() & row.keys()):
        return True
    # A cell that is centred in its row overlaps the lines of the cells beside it.
    return _has_figures(row, figures) and _has_figures(line, figures) and space > -_ALIGNED


def _goes_on(above: Run, below: Run, limit: float) -> bool:
    """Whether a cell's line reads as wrapped: it is full, or the next begins in lower case."""
    if above.is_figure:
        return False
    is_lower = below.text[0].islower() and (not above.text[0].islower() or len(above.words) > 2)
    is_full = len(above.words) > 1 and not above.would_take(below, limit)
    return is_lower or above.text[-1] in "-,/&" or (is_full and above.is_bold == below.is_bold)
