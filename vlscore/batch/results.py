"""The batch results file: JSON Lines, a row for each file, safe to resume after a kill.

Format 1. Each row has `file`, `format`, `request_id` and then a reply's fields or `error`.
"""

import fcntl
import json
import os
from pathlib import Path
from typing import Any, Self

from processing.errors import StartupError

FORMAT = 1
Row = dict[str, Any]


def stamped(file: str, request_id: str, reply: dict[str, Any]) -> dict[str, Any]:
    return {"file": file, "format": FORMAT, "request_id": request_id, **reply}


def read_results(path: Path) -> list[Row]:
    """The rows, of a batch that may still be running or may have been killed in mid-row."""
    rows: list[Row] = []
    for number, line in enumerate(path.read_bytes().splitlines(keepends=True), 1):
        try:
            row = json.loads(line)
        except ValueError:
            if line.isspace() or (rows and not line.endswith(b"\n")):
                continue
            row = None
        if not isinstance(row, dict) or not isinstance(row.get("file"), str):
            raise StartupError(f"Line {number} of {path} is not a row of `vlscore batch` results.")
        if row.get("format", FORMAT) != FORMAT:
            raise StartupError(f"{path} has format {row['format']}, from a newer vlscore.")
        rows.append(row)
    return rows


class Results:
    def __init__(self, path: Path, request_id: str) -> None:
        self._path, self._request_id = path, request_id
        self.done: set[str] = set()
        self.errors = 0
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("a+b")
        try:
            self._lock()
            self._resume()
        except StartupError:
            self._file.close()
            raise

    def _lock(self) -> None:
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StartupError(f"Another batch is writing {self._path}.") from None

    def _resume(self) -> None:
        self._file.seek(0)
        for number, line in enumerate(self._file, 1):
            text = line.removeprefix(b"\xef\xbb\xbf").strip()
            try:
                row = json.loads(text) if text else None
            except ValueError:
                start = b'{"file": '
                if line.endswith(b"\n") or not start.startswith(text[: len(start)].rstrip(b"\0")):
                    raise self._foreign(f"Line {number} is not a row of results") from None
                self._file.truncate(self._file.tell() - len(line))  # a kill came in mid-row
                return
            if text:
                self._accept(row, number)
            if not line.endswith(b"\n"):
                self._file.write(b"\n")
                return

    def _accept(self, row: Any, number: int) -> None:
        if not isinstance(row, dict) or not {"file", "format", "request_id"} <= row.keys():
            raise self._foreign(f"Line {number} is not a row of results")
        if row["format"] != FORMAT:
            raise self._foreign(f"Its format, {row['format']}, is from a newer vlscore")
        if row["request_id"] != self._request_id:
            raise self._foreign("Its rows came from another request, model or precision")
        self._count(row)

    def _foreign(self, cause: str) -> StartupError:
        return StartupError(f"{self._path} cannot be resumed. {cause}. Give another --out.")

    def _count(self, row: dict[str, Any]) -> None:
        self.done.add(row["file"])
        self.errors += "error" in row

    def add(self, row: dict[str, Any]) -> None:
        self._file.write(json.dumps(row).encode() + b"\n")
        self._file.flush()
        os.fsync(self._file.fileno())
        self._count(row)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()
