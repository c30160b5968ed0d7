"""`vlscore eval`'s input and output. It imports no model code."""

import io
import json
import sys
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table

from ..batch.results import Row, read_results
from ..evaluation import tables
from ..evaluation.figures import Evaluation
from ..evaluation.report import as_html
from .export import save_output

_UNWRAPPED = 1000  # columns, for a file or a pipe


def read_runs(paths: list[Path]) -> dict[str, list[Row]]:
    """Each results file's rows, under its name, or under its path if two have one name."""
    distinct = len({path.name for path in paths}) == len(paths)
    return {path.name if distinct else str(path): read_results(path) for path in paths}


def show(runs: list[Evaluation], report: Path | None, as_json: bool) -> None:
    """Print the figures and the notes, and write the report."""
    if as_json:
        figures = [run.as_json() for run in runs]
        print(json.dumps(figures[0] if len(runs) == 1 else {"runs": figures}, indent=2))
    else:
        _print([*map(tables.mistakes, runs), *map(tables.thresholds, runs), tables.accuracy(runs)])
    for note in tables.notes(runs):
        print(f"warning: {note}", file=sys.stderr)
    if report:
        save_output(report, as_html(runs), (each for run in runs for each in run.inputs))


def _print(contents: list[tables.Table]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    width = None if sys.stdout.isatty() else _UNWRAPPED
    console = Console(width=width, markup=False, emoji=False, highlight=False)
    for title, header, rows in contents:
        if rows:
            table = Table(*(Column(name, overflow="fold") for name in header), box=box.SIMPLE_HEAD)
            for row in rows:
                table.add_row(*row)
            console.print(title, table)
