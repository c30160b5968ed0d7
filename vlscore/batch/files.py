"""The files of a run: found under a folder, known by their content, and read when they are due."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

from processing.errors import RequestError
from processing.files import kind_of
from processing.other_kinds import other_kind

from ..contract.request import Upload
from ..contract.settings import MB, Settings
from .containers import MOST_BYTES, Contents, is_container, is_visible, unpack
from .results import Row

_unpacking = Lock()


class Unreadable(RequestError):
    """A file or a folder that could not be read this time, and is tried again the next."""

    def __init__(self, message: str) -> None:
        super().__init__("invalid_request", message, "file")

    def as_json(self) -> dict[str, Any]:
        return {"error": super().as_json()["error"] | {"retryable": True}}


def read_upload(path: Path, settings: Settings, name: str = "file") -> Upload:
    """A file's bytes, within the size limit. `name` is what errors call it."""
    return _upload(_read(path, settings.max_body_bytes), name)


def upload_of(data: bytes, settings: Settings, name: str) -> Upload:
    """Bytes that are in memory already, within the size limit."""
    _check_size(len(data), settings.max_body_bytes)
    return _upload(data, name)


def _upload(data: bytes, name: str) -> Upload:
    return Upload(data, name, is_video=kind_of(data) == "video")


def _read(path: Path, most_bytes: int) -> bytes:
    try:
        if path.is_dir():  # `files_under` lists one only if it could not look inside
            raise Unreadable("The folder could not be opened. Check its permissions.")
        _check_size(path.stat().st_size, most_bytes)
        return path.read_bytes()
    except OSError as error:
        raise Unreadable(f"The file could not be read: {error.strerror}.") from None


def _check_size(size: int, most_bytes: int) -> None:
    if size > most_bytes:
        raise RequestError("too_large", f"The file is over {most_bytes / MB:g} MB.", "file")


class File(NamedTuple):
    """A file as it was when the run began. It lies on disk, or in a container that does."""

    path: Path
    sha256: str
    size: int
    other_kind: str | None  # what it is, if it is no PDF or picture
    member: str | None = None  # its name in the container at `path`

    @classmethod
    def holding(cls, data: bytes, path: Path, member: str | None = None) -> "File":
        kind = (
            None if kind_of(data) == "image" else other_kind(data) or "neither a PDF nor a picture"
        )
        return cls(path, hashlib.sha256(data).hexdigest(), len(data), kind, member)

    def read(self, settings: Settings, name: str = "file") -> Upload:
        if self.member is None:
            data: object = _read(self.path, settings.max_body_bytes)
        else:
            data = _member(self.path, self.member)
        if not isinstance(data, bytes) or hashlib.sha256(data).hexdigest() != self.sha256:
            raise Unreadable("The file changed during the run. Run the command again.")
        return _upload(data, name)


def _member(path: Path, name: str) -> bytes | RequestError | None:
    with _unpacking, suppress(OSError):
        stat = path.stat()
        return _unpacked(path.absolute(), (stat.st_ino, stat.st_ctime_ns, stat.st_size)).get(name)
    return None


@lru_cache(maxsize=2)  # a container's files are read in turn
def _unpacked(path: Path, version: object) -> Contents:
    return unpack(_read(path, MOST_BYTES))


Found = dict[str, File | RequestError]  # by name


def survey(paths: Mapping[str, Path], settings: Settings) -> Found:
    """Each file's digest, or why it cannot be read. A container gives way to the files in it."""
    found: Found = {}
    for name, path in paths.items():
        try:
            data = _read(path, max(MOST_BYTES, settings.max_body_bytes))
            contents: Contents = unpack(data) if is_container(data) else {"": data}
        except RequestError as error:
            contents = {"": error}
        for member, content in contents.items():
            own = f"{name}/{member}" if member else name
            try:
                if isinstance(content, RequestError):
                    raise content
                _check_size(len(content), settings.max_body_bytes)
                found[own] = File.holding(content, path, member or None)
            except RequestError as error:
                found[own] = error.with_traceback(None)
    return found


def locate(results: Path, row: Row, folder: Path | None = None) -> tuple[Path, str | None]:
    """Where a row's file should lie on disk, and its name there if that is a container.

    `folder` stands in for the row's own. A row with neither is looked for beside the results.
    """
    folder = folder or Path(os.path.normpath(results.resolve().parent / (row.folder or "")))
    path = folder / row.file
    for parent in path.parents:
        if os.path.isfile(parent):
            return parent, path.relative_to(parent).as_posix()
    return path, None


def read_row(results: Path, folder: Path | None, settings: Settings, row: Row) -> Upload:
    """A row's file, if it is still the one that the row was read from."""
    path, member = locate(results, row, folder)
    if not os.path.exists(path):
        raise Unreadable(f"There is no {path}. If the folder has moved, give --folder.")
    data = _read(path, settings.max_body_bytes) if member is None else _member(path, member)
    if not isinstance(data, bytes) or row.sha256 not in (None, hashlib.sha256(data).hexdigest()):
        raise Unreadable("The file has changed since it was read. Run `vlscore batch` again.")
    return _upload(data, path.name if member is None else member)


def files_under(folder: Path, skipped: Iterable[Path]) -> tuple[dict[str, Path], list[str]]:
    """The files by their names from `folder`, and the linked folders, which are not entered.

    Hidden files and what desktops leave behind are passed over. A folder that cannot be opened and
    a broken link are listed as files, so that each gets its error.
    """
    own = {os.path.realpath(path) for path in skipped}
    paths, linked = list[Path](), list[Path]()
    for parent, folders, names in os.walk(folder, onerror=lambda e: paths.append(Path(e.filename))):
        folders[:] = filter(is_visible, folders)
        linked += [Path(parent, name) for name in folders if os.path.islink(Path(parent, name))]
        for path in (Path(parent, name) for name in filter(is_visible, names)):
            is_device = os.path.exists(path) and not os.path.isfile(path)
            if not is_device and os.path.realpath(path) not in own:
                paths.append(path)
    found = {path.relative_to(folder).as_posix(): path for path in sorted(paths)}
    return found, [path.relative_to(folder).as_posix() for path in sorted(linked)]
