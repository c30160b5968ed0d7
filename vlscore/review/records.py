"""Results as `review`, `export` and `eval` see them: a record for each answer about a document."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from ..batch.outputs import short_digest
from ..batch.results import Row
from ..contract.reply import Reply
from ..contract.review import Doubt, doubts
from ..values.text import fold
from .corrections import Decisions
from .reviewed import Reviewed, apply

_GONE = "The file was no longer in its folder at the last run."


@dataclass(eq=False)
class Record:
    """One answer about one document, with its review."""

    row: Row
    pages: list[int]  # of its document, if the file holds several or was read page by page
    question: str
    original: Reply  # as the model gave it
    key: str  # what its decisions are stored under
    reviewed: Reviewed = field(init=False)
    duplicate_of: "Record | None" = None

    @property
    def name(self) -> str:
        """The file, and the pages if they are not all of it."""
        if not self.pages:
            return self.row.file
        first, last = self.pages[0], self.pages[-1]
        return f"{self.row.file} (" + (
            f"page {first})" if first == last else f"pages {first}-{last})"
        )

    @property
    def is_copy(self) -> bool:
        """Whether another file has the same content. The two share their decisions."""
        return self.duplicate_of is not None and self.duplicate_of.key == self.key

    @property
    def verdict(self) -> str | None:
        """`approved` or `rejected`. An approval does not cover a duplicate that was found later."""
        if self.is_copy or not (decision := self.reviewed.verdict):
            return None
        if decision.action == "reject":
            return "rejected"
        return "approved" if decision.value or not self.duplicate_of else None

    def doubts(self, review_below: float) -> list[Doubt]:
        """The reasons for review that no decision has settled."""
        if self.verdict:
            return []
        if self.duplicate_of and self.is_copy:
            return [Doubt(f"It has the same content as {self.duplicate_of.name}.")]
        found = [Doubt(_GONE)] if self.row.gone else []
        if self.duplicate_of:
            found.append(Doubt(f"It has the vendor and the number of {self.duplicate_of.name}."))
        return [*found, *doubts(self.reviewed.answer, review_below, self.reviewed.states)]

    def is_cleared(self, review_below: float) -> bool:
        """Whether it needs no review, or has had it and was approved."""
        return self.verdict != "rejected" and not self.doubts(review_below)

    @cached_property
    def invoice_keys(self) -> list[tuple[object, ...]]:
        """What a second copy of the invoice would share, even with a shorter vendor's name."""
        data = self.reviewed.answer.data
        if not isinstance(data, dict) or not (
            number := "".join(_words(data.get("invoice_number")))
        ):
            return []
        total = data.get("total")
        is_credit = data.get("document_type") == "credit_note" or str(total).startswith("-")
        vendors = _words(data.get("vendor"))[:1], _words(data.get("vendor_tax_id"))
        return [(self.question, number, is_credit, "".join(each)) for each in vendors if each]

    def apply(self, decisions: Decisions, is_checked: bool) -> None:
        self.reviewed = apply(self.original, decisions.get(self.key, ()), is_checked)
        vars(self).pop("invoice_keys", None)


def _words(value: object) -> list[str]:
    return [word for word in re.findall(r"[^\W_]+", fold(str(value or ""))) if word != "the"]


def records_of(rows: list[Row], decisions: Decisions) -> list[Record]:
    """The rows' records in order, with the decisions applied and the duplicates marked."""
    records = [record for row in rows for record in _records(row, decisions)]
    checked = checked_questions(records)
    for record in records:
        record.apply(decisions, record.question in checked)
    mark_duplicates(records)
    return records


def checked_questions(records: list[Record]) -> set[str]:
    """The questions that asked for a preset. A row with an error does not show that itself."""
    return {each.question for each in records if "checks" in each.original.model_fields_set}


def _records(row: Row, decisions: Decisions) -> Iterator[Record]:
    # A row from 25cdc8b has no digest of its file, and is known by its answer. Decisions that were
    # stored so still hold once `batch` has given it a digest.
    reply = row.reply
    timings = reply.timings.as_json() if reply.timings and reply.confidence else None
    marks = [reply.result, reply.confidence, timings or row.file]
    by_answer = short_digest(json.dumps(marks).encode())
    for pages, part in reply.parts():
        for question, answer in part.by_question().items():
            place = f"{','.join(map(str, pages))}/{question}"
            key = f"{by_answer}/{place}"
            if row.sha256 and key not in decisions:
                key = f"{row.sha256}/{place}"
            yield Record(row, pages, question, answer, key)


def mark_duplicates(records: list[Record]) -> None:
    """Set each `duplicate_of`. The original is the one that was approved as such, or the first."""

    def is_settled(record: Record) -> bool:
        verdict = record.reviewed.verdict
        return bool(verdict and verdict.action == "approve" and not verdict.value)

    originals: dict[object, Record] = {}
    for record in sorted(records, key=is_settled, reverse=True):
        keys = [record.key, *record.invoice_keys]
        record.duplicate_of = next((originals[key] for key in keys if key in originals), None)
        originals.setdefault(record.key, record)
        if not record.duplicate_of and record.verdict != "rejected":
            originals |= dict.fromkeys(keys, record)
