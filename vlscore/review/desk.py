"""A review in progress: what the page shows of each record, and what its keys do."""

from collections import defaultdict
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from ..batch.journal import Journal
from ..batch.results import read_results
from ..contract import pointers
from ..contract.review import data_of
from .corrections import Decision, corrections_path, decisions_in, note
from .records import Record, checked_questions, mark_duplicates, records_of
from .reviewed import Reviewed, apply
from .shapes import Unreadable, blank, read_typed, shape_at, shape_of, shown

View = dict[str, Any]  # JSON for the page


class Desk(AbstractContextManager["Desk"]):
    """An open review, which locks the corrections file. One thread at a time may use it."""

    def __init__(self, results: Path, review_below: float, locale: str | None) -> None:
        self._review_below, self._locale = review_below, locale
        rows = read_results(results)
        self._journal = Journal(path := corrections_path(results))
        self._decisions = decisions_in(self._journal.stored, path)
        self._all = records_of(rows, self._decisions)
        self._checked = checked_questions(self._all)
        self.records = [record for record in self._all if not record.is_copy]
        self.records.sort(key=lambda record: record.row.place_in_a_listing)
        datas = defaultdict(list)
        for record in self.records:
            datas[record.question].append(data_of(record.reviewed.answer))
        self._shapes = {name: shape_of(own, name in self._checked) for name, own in datas.items()}

    def __exit__(self, *_: object) -> None:
        self._journal.__exit__()

    def listing(self) -> list[View]:
        return [self._heading(record) for record in self.records]

    def view(self, record: Record) -> View:
        answer, states = self._reviewed(record).answer, record.reviewed.states
        remarks, reasons = [], defaultdict(list)
        for reason, places in record.doubts(self._review_below):
            remarks += [] if places else [reason]
            for place in places:
                reasons[place].append(reason)
        fields = []
        for path, value in pointers.leaves(data_of(answer)):
            source = answer.sources.get(place := pointers.pointer(path))
            fields.append(
                {
                    "path": path,
                    "text": None if isinstance(value, list | dict) else shown(value),
                    "reasons": reasons[place],
                    "state": states.get(place),
                    "source": source and source.as_json(),
                }
            )
        shown_pages = record.pages or [image.page for image in record.row.reply.images]
        return self._heading(record) | {
            "pages": list(dict.fromkeys(shown_pages)) or [1],
            "remarks": remarks,
            "fields": fields,
            "checks": [check.as_json() for check in answer.checks],
        }

    def preview(self, record: Record, path: pointers.Path, text: str) -> list[View]:
        """The checks, as they would be with this typing. Nothing is stored."""
        reviewed = self._reviewed(record, self._typed(record, path, text))
        return [check.as_json() for check in reviewed.answer.checks]

    def decide(self, record: Record, action: str, path: pointers.Path, text: str) -> None:
        """Store a decision. The action `enter` accepts a value, or corrects it if it was edited."""
        if action == "enter":
            decision = self._typed(record, path, text)
        elif action == "add":
            item = blank(shape_at(self._shapes[record.question], path))
            decision = Decision(action="add", path=path, value=item)
        elif action == "approve":
            decision = Decision(action="approve", value=record.duplicate_of is not None)
        else:
            decision = Decision.model_validate({"action": action, "path": path})
        self._reviewed(record, decision)  # what cannot be applied must not reach the file
        for each in *self._start(record), decision:
            self._journal.append(each.as_entry(record.key, record.row))
            note(self._decisions[record.key], each)
        for other in (other for other in self._all if other.key == record.key):
            other.apply(self._decisions, record.question in self._checked)
        mark_duplicates(self._all)

    def _heading(self, record: Record) -> View:
        name = f"{record.name}: {record.question}" if record.question else record.name
        doubts = len(record.doubts(self._review_below))
        return {"name": name, "status": record.verdict or ("doubtful" if doubts else "clear")}

    def _start(self, record: Record) -> list[Decision]:
        """The data that the reviewer sees, if it is not yet stored. No data gives an empty form."""
        if self._decisions.get(record.key):
            unseen = record.reviewed.unseen
            return [Decision(action="start", value=unseen)] if unseen else []
        data = data_of(record.original)
        form = blank(self._shapes[record.question]) if data is None else data
        return [Decision(action="start", value=form)]

    def _reviewed(self, record: Record, *more: Decision) -> Reviewed:
        decisions = [*self._decisions.get(record.key, ()), *self._start(record), *more]
        return apply(record.original, decisions, record.question in self._checked)

    def _typed(self, record: Record, path: pointers.Path, text: str) -> Decision:
        values = dict(pointers.leaves(data_of(self._reviewed(record).answer)))
        if path not in values:
            raise Unreadable("That value is no longer there. Reload the page.")
        # A box of one line shows a text's line ends as spaces.
        if text.split() == shown(values[path]).split():
            return Decision(action="accept", path=path)
        value = read_typed(text, shape_at(self._shapes[record.question], path), self._locale)
        if value == values[path]:
            return Decision(action="accept", path=path)
        return Decision(action="correct", path=path, value=value)
