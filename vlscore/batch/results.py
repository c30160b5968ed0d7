"""The batch results file: JSON Lines, a row for each file, safe to resume after a kill.

Format 1. Each row has `file`, `format`, `request_id` and then a reply's fields or `error`.
"""

import fcntl
import json
import os
import shutil
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO, Self

from processing.errors import StartupError, quoted

from ..client.replies import answers_in

FORMAT = 1
Row = dict[str, Any]
TROUBLES = {
    "part_failed": "a page or a question that failed",
    "no_data": "no data",
    "check_failed": "a failed check",
    "cut_short": "an answer that was cut short",
}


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


def troubles(row: Row) -> set[str]:
    """What a reader of the row should know: `error`, or keys of `TROUBLES`."""
    if "error" in row:
        return {"error"}
    found = set()
    for answer in answers_in(row):
        tests = {
            "part_failed": "error" in answer,
            "no_data": answer.get("data", True) is None,
            "check_failed": any(check["passed"] is False for check in answer.get("checks") or ()),
            "cut_short": answer.get("finish_reason", "stop") != "stop",
        }
        found |= {name for name, holds in tests.items() if holds}
    return found


def _is_retryable(row: Row) -> bool:
    return any(answer.get("error", {}).get("retryable") for answer in answers_in(row))


class Results:
    """Opening it drops the rows whose error is retryable, so that their files are asked again."""

    def __init__(self, path: Path, request_id: str, one_model: bool = False) -> None:
        """`one_model` is for an endpoint, whose weights the `request_id` cannot know."""
        self._path, self._request_id, self._one_model = path, request_id, one_model
        self._model: str | None = None
        self.done: set[str] = set()
        self.troubles = Counter[str]()
        path.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as self._files:
            self._file = self._locked(path)
            if dropped := self._resume():
                self._rewrite_without(dropped)
            self._files = self._files.pop_all()

    def _locked(self, path: Path) -> BinaryIO:
        file = self._files.enter_context(path.open("a+b"))
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StartupError(f"Another batch is writing {self._path}.") from None
        return file

    def _resume(self) -> set[int]:
        """The numbers of the lines to drop."""
        dropped = set()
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
                break
            if text and _is_retryable(self._checked(row, number)):
                dropped.add(number)
            elif row:
                self._count(row)
            if not line.endswith(b"\n"):
                self._file.write(b"\n")
                break
        return dropped

    def _rewrite_without(self, dropped: set[int]) -> None:
        """Beside the file and then over it, so that a kill loses nothing."""
        path = self._path.resolve()
        fresh = self._locked(beside := path.with_name(f".{path.name}.new"))
        fresh.truncate(0)
        shutil.copymode(path, beside)
        self._file.seek(0)
        fresh.writelines(line for n, line in enumerate(self._file, 1) if n not in dropped)
        self._file = fresh
        self._sync()
        beside.replace(path)

    def _checked(self, row: Any, number: int) -> Row:
        if not isinstance(row, dict) or not {"file", "format", "request_id"} <= row.keys():
            raise self._foreign(f"Line {number} is not a row of results")
        if row["format"] != FORMAT:
            raise self._foreign(f"Its format, {row['format']}, is from a newer vlscore")
        if row["request_id"] != self._request_id:
            raise self._foreign("Its rows came from another request, model, precision or endpoint")
        return row

    def _foreign(self, cause: str) -> StartupError:
        return StartupError(f"{self._path} cannot be resumed. {cause}. Give another --out.")

    def _count(self, row: Row) -> None:
        self._model = self._model or row.get("model")
        if self._one_model and row.get("model", self._model) != self._model:
            then, now = quoted(self._model), quoted(row["model"])
            raise self._foreign(f"Its rows came from {then}, and the endpoint now runs {now}")
        self.done.add(row["file"])
        self.troubles.update(troubles(row))

    def add(self, row: Row) -> None:
        self._count(row)
        self._file.write(json.dumps(row).encode() + b"\n")
        self._sync()

    def _sync(self) -> None:
        self._file.flush()
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._files.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
