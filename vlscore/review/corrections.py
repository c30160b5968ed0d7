"""The corrections file: a journal of a reviewer's decisions, beside the results.

Corrections format 1. A line has `file` (only for people to read), `format`, `request_id`, `key`,
`at`, `action`, and the action's `path` and `value`. A document's first line is a `start`.
"""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from processing.errors import StartupError

from ..batch.journal import Entry, entry, read_journal
from ..batch.results import Row
from ..contract import pointers


class Decision(BaseModel):
    """One step of a review. Steps apply in order, to the data that the `start` holds.

    A later `start` holds the fields that a new reading of the file has added.
    """

    action: Literal["start", "accept", "correct", "add", "remove", "approve", "reject", "undo"]
    path: pointers.Path = ()
    value: Any = None  # for `approve`, whether the document was shown as a duplicate

    def as_entry(self, key: str, row: Row) -> Entry:
        fields = {"key": key, "at": datetime.now(UTC).isoformat(timespec="seconds")}
        return entry(row.file, row.request_id, fields | self.model_dump(exclude_unset=True))


Decisions = dict[str, list[Decision]]  # by the key of the document that they concern


def corrections_path(results: Path) -> Path:
    return results.with_name(f"{results.stem}.corrections.jsonl")


def read_corrections(results: Path) -> Decisions:
    """The decisions that belong to a results file, if there are any."""
    path = corrections_path(results)
    return decisions_in(read_journal(path) if path.exists() else [], path)


def decisions_in(entries: Iterable[Entry], path: Path) -> Decisions:
    decisions: Decisions = defaultdict(list)
    for number, each in enumerate(entries, 1):
        try:
            note(decisions[each["key"]], Decision.model_validate(each))
        except (KeyError, TypeError, ValidationError):
            raise StartupError(f"Line {number} of {path} is not a reviewer's decision.") from None
    return decisions


def note(decisions: list[Decision], decision: Decision) -> None:
    """Add a decision to a document's. An `undo` takes the last one back."""
    if decision.action != "undo":
        decisions.append(decision)
    elif len(decisions) > 1:
        decisions.pop()
