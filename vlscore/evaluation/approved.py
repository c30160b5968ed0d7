"""The documents that a reviewer has approved, as a truth to score the model against."""

import json
from pathlib import Path

from processing.errors import StartupError

from ..batch.results import read_results
from ..review.corrections import read_corrections
from ..review.records import records_of
from .cells import Stored
from .truth import Fact, Truth


def approved_truth(results: list[Path]) -> Truth:
    """The approved values. Where several results files have a file's review, the first counts."""
    truth: Truth = {}
    for path in results:
        own: Truth = {}
        for record in records_of(read_results(path), read_corrections(path)):
            page = record.pages[0] if record.pages else None
            for steps, value in (
                record.reviewed.known.items() if record.verdict == "approved" else ()
            ):
                names = [record.question, *(step for step in steps if isinstance(step, str))]
                item = tuple(step for step in steps if isinstance(step, int))
                column = ".".join(filter(None, names)) or "value"
                own.setdefault(record.row.file, []).append(Fact(column, _text(value), page, item))
        truth = own | truth
    if not truth:
        raise StartupError("No document is approved. Give --truth, or run `vlscore review` first.")
    return truth


def _text(value: object) -> str:
    if isinstance(value, float):
        return Stored(repr(value), value)
    return (value or "null") if isinstance(value, str) else json.dumps(value)
