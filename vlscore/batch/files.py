"""The files of a run: found under a folder, known by their content, and read when they are due."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from processing.errors import RequestError
from processing.files import kind_of

from ..contract.request import Upload
from ..contract.settings import Settings

_LITTER = ("thumbs.db", "desktop.ini", "__macosx")


class Unreadable(RequestError):
    """A file or a folder that could not be read this time, and is tried again the next."""

    def __init__(self, message: str) -> None:
        super().__init__("invalid_request", message, "file")

    def as_json(self) -> dict[str, Any]:
        return {"error": super().as_json()["error"] | {"retryable": True}}


def read_upload(path: Path, settings: Settings, name: str = "file") -> Upload:
    """`name` is what errors call it."""
    try:
        if path.is_dir():  # `files_under` lists one only if it could not look inside
            raise Unreadable("The folder could not be opened. Check its permissions.")
        if path.stat().st_size > settings.max_body_bytes:
            message = f"The file is over {settings.max_body_mb:g} MB."
            raise RequestError("too_large", message, "file")
        data = path.read_bytes()
    except OSError as error:
        raise Unreadable(f"The file could not be read: {error.strerror}.") from None
    return Upload(data, name, is_video=kind_of(data) == "video")


class File(NamedTuple):
    """A file on disk, as it was when the run began."""

    path: Path
    sha256: str
    size: int

    @classmethod
    def at(cls, path: Path, settings: Settings) -> "File":
        data = read_upload(path, settings).data
        return cls(path, hashlib.sha256(data).hexdigest(), len(data))

    def read(self, settings: Settings, name: str = "file") -> Upload:
        upload = read_upload(self.path, settings, name)
        if hashlib.sha256(upload.data).hexdigest() != self.sha256:
            raise Unreadable("The file changed during the run. Run the command again.")
        return upload


def files_under(folder: Path, skipped: Iterable[Path]) -> tuple[dict[str, Path], list[str]]:
    """The files by their names from `folder`, and the linked folders, which are not entered.

    Hidden files and what desktops leave behind are passed over. A folder that cannot be opened and
    a broken link are listed as files, so that each gets its error.
    """
    own = {os.path.realpath(path) for path in skipped}
    paths, linked = list[Path](), list[Path]()
    for parent, folders, names in os.walk(folder, onerror=lambda e: paths.append(Path(e.filename))):
        folders[:] = filter(_is_visible, folders)
        linked += [Path(parent, name) for name in folders if os.path.islink(Path(parent, name))]
        for path in (Path(parent, name) for name in filter(_is_visible, names)):
            is_device = os.path.exists(path) and not os.path.isfile(path)
            if not is_device and os.path.realpath(path) not in own:
                paths.append(path)
    found = {path.relative_to(folder).as_posix(): path for path in sorted(paths)}
    return found, [path.relative_to(folder).as_posix() for path in sorted(linked)]


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in _LITTER
