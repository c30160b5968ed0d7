"""Reading order: a page's columns of prose, and the rows within each."""

import math
import re
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain, pairwise

from ..page import TICKED, UNTICKED
from .runs import Row, Rules, Run, tight_cells

PROSE_WORDS = 5  # of a line
BULLETS = "\u00b7\u2022\u2023\u25a0\u25aa\u25ba\u25cf\u25e6\u27a2"
_MARKER_GAP, _BAND_GAP, _GUTTER = 2.5, 1.5, 2  # in heights of a line
_SIGN = re.compile(r"[-\u2212]?[$\u00a3\u00a5\u20a0-\u20bf]")


def regions(runs: list[Run]) -> Iterator[list[Run]]:
    """What is above two columns, each of them, and what is below."""
    waiting = [runs]
    while waiting:
        region = waiting.pop()
        if parts := _around_a_gutter(region) or _around_side_by_side_blocks(region):
            waiting += reversed(parts)
        elif region:
            yield region


def _around_a_gutter(runs: list[Run]) -> list[list[Run]]:
    edges = Counter(round(run.left) for run in runs if len(run.words) >= PROSE_WORDS)
    for gutter in sorted(edge - 2 for edge, count in edges.items() if count >= 3):
        across = sorted(run.top for run in runs if run.left < gutter < run.right)
        zones: dict[int, list[Run]] = {}
        for run in runs:
            if not run.left < gutter < run.right:
                zones.setdefault(bisect(across, run.top), []).append(run)
        for zone in zones.values():
            left = [run for run in zone if run.left < gutter]
            right = [run for run in zone if run.left >= gutter]
            # A table is drawn row by row, and prose column by column.
            turns = sum((a.left < gutter) != (b.left < gutter) for a, b in pairwise(zone))
            if turns <= 1 + len(zone) / 8 and _is_prose(left) and _is_prose(right):
                top, inside = min(run.top for run in zone), set(zone)
                above = [run for run in runs if run not in inside and run.top < top]
                below = [run for run in runs if run not in inside and run.top >= top]
                return [above, left, right, below]
    return []


def _around_side_by_side_blocks(runs: list[Run]) -> list[list[Run]]:
    """Two blocks such as addresses, which are drawn in turn and whose lines are not level."""
    order = {run: number for number, run in enumerate(runs)}
    bands = _apart(runs, lambda run: (run.top, run.bottom), _BAND_GAP)
    for at, band in enumerate(bands):
        left, *others = _apart(band, lambda run: (run.left, run.right), _GUTTER)
        right = [run for other in others for run in other]
        if min(len(left), len(right)) < 3:
            continue
        on_the_left = set(left)
        sides = [run in on_the_left for run in sorted(band, key=order.__getitem__)]
        turns = sum(one != other for one, other in pairwise(sides))
        fewer, more = sorted((left, right), key=len)
        lines = {round(run.bottom) + step for run in more for step in (-1, 0, 1)}
        level = sum(round(run.bottom) in lines for run in fewer)
        if turns <= 2 and level <= len(fewer) / 2:
            parts = chain(*bands[:at]), left, right, chain(*bands[at + 1 :])
            return [sorted(part, key=order.__getitem__) for part in parts]
    return []


def _apart(
    runs: list[Run], extent: Callable[[Run], tuple[float, float]], least_gap: float
) -> list[list[Run]]:
    """The groups that a gap of so many heights of a line parts, along one axis."""
    groups: list[list[Run]] = []
    reached = -math.inf
    for run in sorted(runs, key=extent):
        start, end = extent(run)
        if start - reached > least_gap * run.height:
            groups.append([])
        groups[-1].append(run)
        reached = max(reached, end)
    return groups


def _is_prose(runs: list[Run]) -> bool:
    long = [len(run.words) for run in runs if len(run.words) >= PROSE_WORDS]
    return len(long) >= 3 and 2 * sum(long) > sum(len(run.words) for run in runs)


def rows_of(runs: list[Run], rules: Rules | None = None) -> list[Row]:
    """Runs that are level with each other, from the top and from the left."""
    rows: list[Row] = []
    for run in sorted(runs, key=lambda run: run.middle):
        if rows and _are_level(rows[-1][0], run):
            rows[-1].append(run)
        else:
            rows.append([run])
    rows = [_with_markers(sorted(row, key=lambda run: run.left), rules) for row in rows]
    rows = [[part for run in row for part in tight_cells(run)] if row[1:] else row for row in rows]
    return [_with_markers(row, rules) for row in rows]


def _are_level(first: Run, second: Run) -> bool:
    return second.middle - first.middle < 0.4 * min(first.height, second.height)


def _with_markers(row: Row, rules: Rules | None) -> Row:
    """A list's marker joins its item, and a currency's sign its amount."""
    joined = row[:1]
    for run in row[1:]:
        marker = joined[-1]
        # In a wider row, a dash or a rank is a cell.
        is_marker = marker.text in (*BULLETS, TICKED, UNTICKED) or (
            len(row) == 2 and re.fullmatch(r"[-\u2013*]|\d{1,3}[.)]|\d+(\.\d+)+\.?", marker.text)
        )
        is_near = run.left - marker.right < _MARKER_GAP * run.height
        is_item = is_marker and is_near and re.search(r"\w", run.text)
        belongs = _SIGN.fullmatch(marker.text) if run.is_figure else is_item
        if belongs and not (rules and rules.is_between_columns(marker.right, run.left, run)):
            joined[-1] = Run.joining([marker, run])
        else:
            joined.append(run)
    return joined
