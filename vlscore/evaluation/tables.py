"""An evaluation's tables, as text: the terminal and the report show the same ones."""

from typing import NamedTuple

import regex

from .compare import shown
from .figures import Evaluation

_LONGEST_CELL = 200


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def printable(text: str) -> str:
    """The text on one line, without the control characters that a terminal would obey."""
    line = regex.sub(r"[\p{Cc}\p{Cs}]", "\ufffd", " ".join(text.split()))
    return str(line if len(line) <= _LONGEST_CELL else line[:_LONGEST_CELL] + "...")


def _table(title: str, header: list[str], rows: list[list[str]]) -> Table:
    header, *rows = ([printable(cell) for cell in row] for row in (header, *rows))
    return Table(printable(title), header, rows)


def accuracy(runs: list[Evaluation]) -> Table:
    fields = [run.fields for run in runs]
    names = dict.fromkeys(name for each in fields for name in each)
    rows = [[name, *(_counts(each.get(name)) for each in fields)] for name in names]
    rows.append(["all fields", *(_counts(run.overall) for run in runs)])
    facts = {
        "model": [run.model or "" for run in runs],
        "median time": [f"{run.median_ms / 1000:.1f} s" if run.median_ms else "" for run in runs],
        "AUROC": ["" if run.auroc is None else f"{run.auroc:.2f}" for run in runs],
    }
    rows += [[name, *cells] for name, cells in facts.items() if any(cells)]
    return _table("Right values", ["field", *(run.name for run in runs)], rows)


def _counts(tally: dict[str, int] | None) -> str:
    if not tally or not tally["total"]:
        return ""
    near = f", {tally['near']} near" if tally["near"] else ""
    return f"{tally['right']}/{tally['total']} ({tally['right'] / tally['total']:.0%}){near}"


def thresholds(run: Evaluation) -> Table:
    header = ["review below", "values reviewed", "errors slipping through"]
    header += ["files reviewed", "files slipping through"]
    rows = [
        [
            f"{row['threshold']:.2f}",
            f"{row['review_share']:.0%}",
            str(row["errors_slipped"]),
            f"{row['file_review_share']:.0%}",
            str(row["files_slipped"]),
        ]
        for row in run.thresholds()
    ]
    return _table(f"Thresholds: {run.name}", header, rows)


def mistakes(run: Evaluation) -> Table:
    rows = [
        [
            each.file + (f", page {each.page}" if each.page else ""),
            each.field + (f", item {each.item}" if each.item else ""),
            each.truth,
            f"({each.cause or 'null'})" if each.value is None else shown(each.value),
            each.verdict,
            "" if each.confidence is None or each.cause else f"{each.confidence:.2f}",
        ]
        for each in run.mistakes
    ]
    header = ["file", "field", "truth", "value", "verdict", "confidence"]
    return _table(f"Mistakes: {run.name}", header, rows)


def notes(runs: list[Evaluation]) -> list[str]:
    return list(dict.fromkeys(note for run in runs for note in run.notes))
