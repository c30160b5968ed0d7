"""A journal: a file of JSON Lines that gains a line at a time, and survives a kill at any moment.

Results files, a document's saved pages and the record of written files are all journals. In
format 1, each line is an object with `file`, `format` and `request_id`, and then fields of its own.
"""

import fcntl
import json
import os
import re
from collections.abc import Iterable
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any, BinaryIO

from processing.errors import StartupError

from .atomic import replacing

FORMAT = 1
Entry = dict[str, Any]

_LINE_START = '{"file": '


def entry(file: str, request_id: str, fields: dict[str, Any]) -> Entry:
    return {"file": file, "format": FORMAT, "request_id": request_id, **fields}


def read_journal(path: Path) -> list[Entry]:
    """The whole lines of a journal, which another process may still be writing."""
    return _parse(path.read_bytes(), path)


def _parse(content: bytes, path: Path) -> list[Entry]:
    lines = re.split(r"\r\n?|\n", content.decode(json.detect_encoding(content), "replace"))
    entries = []
    for number, line in enumerate(lines, 1):
        try:
            found = json.loads(line)
        except (ValueError, RecursionError):
            start = line.rstrip("\0")[: len(_LINE_START)]
            is_torn = number == len(lines) and _LINE_START.startswith(start)  # by a kill
            if is_torn or not line.strip():
                continue
            found = None
        if not isinstance(found, dict) or not isinstance(found.get("file"), str):
            raise StartupError(f"Line {number} of {path} is not a row of `vlscore batch` results.")
        if str(found.get("format", FORMAT)) != str(FORMAT):
            raise StartupError(f"{path} has format {found['format']}, from a newer vlscore.")
        entries.append(found)
    return entries


def _line(entry: Entry) -> bytes:
    return json.dumps(entry).encode() + b"\n"


class Journal(AbstractContextManager["Journal"]):
    """A journal that is open for writing, and locked against other processes until it is closed."""

    def __init__(self, path: Path, wait: bool = False) -> None:
        """With `wait`, a journal that is in use is waited for, and not refused."""
        self.path, self._wait = path, wait
        path.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as self._files:
            self._file = self._locked(path)
            self._file.seek(0)
            content = self._file.read()
            self.stored = _parse(content, path)  # as it was when it was opened
            # A line can be added only after a whole line, in the encoding that we write.
            if content and not (content.isascii() and content.endswith(b"\n")):
                self.rewrite(self.stored)
            self._files = self._files.pop_all()

    def __exit__(self, *_: object) -> None:
        self._files.close()

    def append(self, entry: Entry) -> None:
        """Add a line, which is on the disk when this returns."""
        self._file.write(_line(entry))
        self._file.flush()
        os.fsync(self._file.fileno())

    def rewrite(self, entries: Iterable[Entry]) -> None:
        with replacing(self.path, b"".join(map(_line, entries))) as fresh:
            self._file = self._locked(fresh)

    def _locked(self, path: Path) -> BinaryIO:
        file = self._files.enter_context(path.open("a+b"))
        try:
            fcntl.flock(file, fcntl.LOCK_EX | (0 if self._wait else fcntl.LOCK_NB))
        except BlockingIOError:
            raise StartupError(f"Another batch is writing {self.path}.") from None
        return file
