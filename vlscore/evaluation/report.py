"""An evaluation as one HTML page, with plots in SVG. It loads nothing and runs nothing."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from . import tables
from .figures import Evaluation

_BINS = 10
_MOST_POINTS = 200  # of a curve


def as_html(runs: list[Evaluation]) -> bytes:
    pages = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = pages.get_template("report.html").render(
        runs=runs, tables=tables, curve=_curve, histogram=_histogram
    )
    return page.encode(errors="replace")


def _curve(run: Evaluation) -> list[tuple[float, float]]:
    """As the threshold rises: the shares of values that are reviewed, and that slip through."""
    scores = [score for _, score, _ in run.scored]
    levels = sorted(set(scores))
    rows = run.thresholds([*levels[:: len(levels) // _MOST_POINTS + 1], float("inf")])
    return [(row["review_share"], row["errors_slipped"] / len(scores)) for row in rows]


def _histogram(run: Evaluation) -> list[list[int]]:
    """For each tenth of confidence, how many values are right and how many are not."""
    bins = [[0, 0] for _ in range(_BINS)]
    for _, score, error in run.scored:
        bins[min(int(score * _BINS), _BINS - 1)][error] += 1
    return bins
