"""The finished pages of long documents, kept on disk so that a killed run repeats none."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from ..contract.reply import PageReply
from .journal import Journal, entry, read_journal
from .outputs import short_digest

_JOURNALS = "[0-9a-f]" * 32 + ".jsonl"  # the pattern of the names that `path` gives


class SavedPages:
    """A folder with a journal for each document. Whoever makes one holds the run's lock."""

    def __init__(
        self, folder: Path, request_id: Callable[[], str], text_layer_id: str | None = None
    ) -> None:
        """`request_id` may have to download the model, so it is called only when it is needed.

        With a `text_layer_id`, pages that needed no model are kept apart, under that.
        """
        self.folder, self.request_id = folder, cache(request_id)
        self._text_layer_id = text_layer_id
        # Whether there are journals under some `request_id`.
        self.has_journals = any(folder.glob(_JOURNALS))
        self._open: dict[Path, Journal] = {}

    def path(self, sha256: str) -> Path:
        """The journal of the document that has this content."""
        return self.folder / _name(sha256, self.request_id())

    def read(self, sha256: str) -> dict[int, PageReply]:
        pages = {}
        for path in self._journals(sha256):
            self._close(path)
            for each in read_journal(path):
                fields = {key: each[key] for key in each if key not in ("format", "request_id")}
                page = PageReply.model_validate(fields | {"file": 0})
                pages[page.page] = page
        return pages

    def add(self, sha256: str, page: PageReply) -> None:
        if self._text_layer_id and page.origin == "text_layer":
            path, identity = self._text_layer_path(sha256), self._text_layer_id
        else:
            path, identity, self.has_journals = self.path(sha256), self.request_id(), True
        if path not in self._open:
            self._open[path] = Journal(path)
        fields = {key: value for key, value in page.as_json().items() if key != "file"}
        self._open[path].append(entry(str(page.page), identity, fields))

    def forget(self, sha256: str) -> None:
        for path in self._journals(sha256):
            self._close(path)
            path.unlink()

    def close(self) -> None:
        for path in list(self._open):
            self._close(path)

    def _close(self, path: Path) -> None:
        if journal := self._open.pop(path, None):
            journal.__exit__()

    def _journals(self, sha256: str) -> list[Path]:
        """Those of a document's journals that exist."""
        paths = [self._text_layer_path(sha256)] if self._text_layer_id else []
        paths += [self.path(sha256)] if self.has_journals else []
        return [path for path in paths if path.exists()]

    def _text_layer_path(self, sha256: str) -> Path:
        return self.folder / f"text-layer-{_name(sha256, self._text_layer_id)}"


def _name(sha256: str, identity: str | None) -> str:
    return f"{short_digest(f'{sha256} {identity}'.encode())}.jsonl"
