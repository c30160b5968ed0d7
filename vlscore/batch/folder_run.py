"""A run of `vlscore batch`: a folder's files, answered into a results file that can be resumed."""

import os
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from processing.errors import RequestError, StartupError

from ..client.base import Client
from ..client.viewer import Viewer
from ..contract.reply import Reply
from ..wire.scoring import ScoringRequest
from .driver import Document, Driver
from .files import File, Found
from .journal import Journal
from .request import request_id
from .results import Row, rows_of
from .resume import is_moved, resume
from .saved_pages import SavedPages

_COPYING_SECONDS = 2  # by which a file that was copied along with the results may be newer
TROUBLES = {
    "a page or a question that failed": lambda answer: answer.error,
    "no data": lambda answer: answer.is_extraction and answer.data is None,
    "a failed check": lambda answer: answer.failed_checks,
    "an answer that was cut short": lambda answer: answer.is_cut_short,
}


def outdated_path(out: Path) -> Path:
    """Where the rows go whose files have changed. It is a results file too."""
    return out.with_name(f"{out.stem}.outdated{out.suffix}")


class FolderRun(AbstractContextManager["FolderRun"]):
    """An open results file. Opening it brings it up to date with the folder, with no model."""

    def __init__(
        self,
        request: ScoringRequest,
        client: Client,
        folder: Path,
        found: Found,
        out: Path,
    ) -> None:
        self._settings, self._out = client.settings, out
        self._request_id = request_id(request, client.origin())
        self._folder = Path(os.path.relpath(folder.resolve(), out.resolve().parent)).as_posix()
        self._found = found
        self.counts = Counter[str]()  # of "rows", "errors" and each of `TROUBLES`
        self._saved = SavedPages(out.with_name(f".{out.name}.pages"), lambda: self._request_id)
        self._driver = Driver(client, request, self._saved)
        self._stamp = out.stat() if out.exists() else None
        with ExitStack() as self._open:
            self._journal = self._open.enter_context(Journal(out))
            self._viewer = self._open.enter_context(Viewer(client.settings))
            self._resume()
            self._open = self._open.pop_all()

    def __exit__(self, *_: object) -> None:
        self._saved.close()
        with suppress(OSError):  # it still holds pages, or there never were any
            self._saved.folder.rmdir()
        self._open.close()

    def waiting(self, names: Collection[str]) -> dict[Document, list[str]]:
        """The documents that need the model, each with the names that its content has.

        The other files among `names`, such as those that do not open, get their rows at once.
        """
        by_content: dict[str, tuple[File, list[str]]] = {}
        for name in (name for name in names if name not in self.resumed.rows):
            if isinstance(file := self._found[name], File):
                by_content.setdefault(file.sha256, (file, []))[1].append(name)
            else:
                self._add(Row(name, Reply.of_error(file), self._request_id, None, self._folder))
        waiting = {}
        for file, own in by_content.values():
            document = Document.of_file(file, self._settings)
            self._driver.prepare(document, self._viewer)
            if document.is_done:
                self._store(document, own)
            else:
                waiting[document] = own
        return waiting

    def run(self, waiting: Mapping[Document, list[str]]) -> Iterator[str]:
        """Ask the documents, and say what each step was as it ends. The client must be entered."""
        for document, page in self._driver.run(waiting):
            name = waiting[document][0]
            if document.is_done:
                self._store(document, waiting[document])
            yield f"{name!r} page {page.page}" if page else repr(name)

    def _store(self, document: Document, names: list[str]) -> None:
        reply = self._driver.collect(document)
        for name in names:
            self._add(Row(name, reply, self._request_id, document.sha256, self._folder))
        if not reply.is_worth_retrying:
            self._saved.forget(document.sha256)

    def _add(self, row: Row) -> None:
        self._journal.append(row.as_json())
        self._count(row.reply)

    def _count(self, reply: Reply) -> None:
        answers = list(reply.each_answer())
        troubles = [name for name, has in TROUBLES.items() if any(map(has, answers))]
        self.counts.update(["rows", *(["errors"] if reply.error else troubles)])

    def _resume(self) -> None:
        stored = rows_of(self._journal.stored, self._out)
        if any(row.request_id != self._request_id for row in stored):
            raise self._refusal("Its rows came from another request, model, precision or endpoint")
        for other in {row.folder for row in stored if row.folder} - {self._folder}:
            there = Path(os.path.normpath(self._out.resolve().parent / other))
            if there.exists() or not is_moved(stored, self._found):
                raise self._refusal(f"Its rows are those of another folder, {str(there)!r}")
        self.resumed = resume(stored, self._found, self._is_unchanged)
        rows = [replace(row, folder=self._folder) for row in self.resumed.rows.values()]
        for row in rows:
            self._driver.expect_model(row.reply.model)
            self._count(row.reply)
        if self.resumed.outdated:
            with Journal(outdated_path(self._out)) as journal:
                for row in self.resumed.outdated:
                    journal.append(row.as_json())
        if rows != stored:
            self._journal.rewrite(row.as_json() for row in rows)

    def _refusal(self, cause: str) -> StartupError:
        return StartupError(f"{self._out} cannot be resumed. {cause}. Give another --out.")

    def _is_unchanged(self, row: Row, file: File) -> bool:
        """Whether a row with no digest still fits its file, by its times and its page's size."""
        own, results = file.path.stat(), self._stamp
        if not results or own.st_mtime_ns > results.st_mtime_ns:
            return False
        if own.st_ctime > results.st_ctime + _COPYING_SECONDS:  # moved here with an older mtime
            return False
        if not row.reply.images:
            return True
        then = row.reply.images[0]
        try:
            now = self._viewer.picture(file.read(self._settings), then.page)
        except RequestError:
            return False
        return (then.width, then.height, then.page_count) == (*now.size, now.page_count)
