"""The results file: a journal with a row for each file of a folder. This is its one parser."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import ValidationError

from processing.errors import StartupError, quoted

from ..contract.pointers import leaves, pointer
from ..contract.reply import Reply
from ..invoices.checks import suspects
from .journal import Entry, entry, read_journal


@dataclass(frozen=True)
class Row:
    """One file's reply. Rows from 25cdc8b and before have no `sha256` and no `folder`."""

    file: str  # its path from the folder
    reply: Reply
    request_id: str = ""
    sha256: str | None = None  # of the content that was read
    folder: str | None = None  # the folder's path from the results file
    gone: bool = False  # whether the file was missing at the last run

    @classmethod
    def of_entry(cls, stored: Entry) -> Self:
        own = {name: stored[name] for name in _OWN_FIELDS if name in stored}
        rest = {name: stored[name] for name in stored if name not in (*_OWN_FIELDS, "format")}
        reply = Reply.model_validate(rest)
        for answer in reply.each_answer():
            _add_pointers(answer)
        return cls(reply=reply, **own)

    def as_json(self) -> Entry:
        own = {"sha256": self.sha256, "folder": self.folder, "gone": self.gone}
        known = {name: value for name, value in own.items() if value}
        return entry(self.file, self.request_id, known | self.reply.as_json())

    @property
    def place_in_a_listing(self) -> str:
        """A sort key that puts 2 before 10, as a file manager does."""
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), self.file.casefold())

    @property
    def origin(self) -> str:
        """What the row was made from, for telling whether an export still covers an older one."""
        return f"{self.request_id} {self.sha256 or (self.file, self.reply.result)!a}"


_OWN_FIELDS = ("file", "request_id", "sha256", "folder", "gone")


def read_results(path: Path) -> list[Row]:
    """The rows, of a batch that may still be running or may have been killed in mid-row."""
    return rows_of(read_journal(path), path)


def rows_of(entries: Iterable[Entry], path: Path) -> list[Row]:
    rows = []
    for stored in entries:
        try:
            rows.append(Row.of_entry(stored))
        except ValidationError as error:
            where = ".".join(map(str, error.errors()[0]["loc"]))
            message = f"In {path}, the row of {quoted(stored['file'])} has a damaged `{where}`."
            raise StartupError(message) from None
    return rows


def _add_pointers(answer: Reply) -> None:
    """Give a row from 25cdc8b its pointers. There, a value's warning begins with its own."""
    for check in answer.checks:
        if "pointers" not in check.model_fields_set and not check.passed and answer.data:
            check.pointers = suspects(check.name, answer.data)
    if warnings := [warning for warning in answer.warnings if warning.pointer is None]:
        for place in {pointer(path) for path, _ in leaves(answer.data)}:
            for warning in warnings:
                if warning.message.startswith(f"{quoted(place, 200)} "):
                    warning.pointer = place
