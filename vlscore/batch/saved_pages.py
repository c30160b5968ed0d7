"""The finished pages of long documents, kept on disk so that a killed run repeats none."""

from pathlib import Path

from ..contract.reply import PageReply
from .journal import Journal, entry, read_journal
from .outputs import short_digest


class SavedPages:
    """A folder with a journal for each document. Whoever makes one holds the run's lock."""

    def __init__(self, folder: Path, request_id: str) -> None:
        self.folder, self.request_id = folder, request_id
        self._open: dict[str, Journal] = {}

    def path(self, sha256: str) -> Path:
        """The journal of the document that has this content."""
        return self.folder / f"{short_digest(f'{sha256} {self.request_id}'.encode())}.jsonl"

    def read(self, sha256: str) -> dict[int, PageReply]:
        self.close(sha256)
        entries = read_journal(path) if (path := self.path(sha256)).exists() else []
        pages = {}
        for each in entries:
            fields = {key: each[key] for key in each if key not in ("format", "request_id")}
            page = PageReply.model_validate(fields | {"file": 0})
            pages[page.page] = page
        return pages

    def add(self, sha256: str, page: PageReply) -> None:
        if sha256 not in self._open:
            self._open[sha256] = Journal(self.path(sha256))
        fields = {key: value for key, value in page.as_json().items() if key != "file"}
        self._open[sha256].append(entry(str(page.page), self.request_id, fields))

    def forget(self, sha256: str) -> None:
        self.close(sha256)
        self.path(sha256).unlink(missing_ok=True)

    def close(self, *documents: str) -> None:
        """Close the journals of these documents, or of all."""
        for sha256 in documents or list(self._open):
            if journal := self._open.pop(sha256, None):
                journal.__exit__()
