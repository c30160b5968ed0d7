"""One request, asked of many files."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from processing.errors import RequestError, StartupError
from processing.files import kind_of

from ..client.base import Client
from ..client.documents import whole
from ..contract.request import Upload
from ..contract.settings import Settings
from ..engine.faults import log_fault
from ..wire.body import parse_body
from ..wire.fields import plain_name
from ..wire.scoring import ScoringRequest
from .results import Row, stamped

_LITTER = ("thumbs.db", "desktop.ini", "__macosx")


def read_upload(path: Path, settings: Settings) -> Upload:
    try:
        if path.stat().st_size > settings.max_body_bytes:
            raise RequestError(
                "too_large", f"The file is over {settings.max_body_mb:g} MB.", "file"
            )
        data = path.read_bytes()
    except OSError:
        raise RequestError("invalid_request", "The file could not be read.", "file") from None
    return Upload(data, "file", is_video=kind_of(data) == "video")


def files_under(folder: Path, skipped: Iterable[Path]) -> tuple[dict[str, Path], list[str]]:
    """The files by their names from `folder`, and the linked folders, which are not entered.

    Hidden files and what desktops leave behind are passed over.
    """
    own, found, linked = {path.resolve() for path in skipped}, {}, []
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder)
        if any(part.startswith(".") or part.lower() in _LITTER for part in name.parts):
            continue
        if path.is_file() and path.resolve() not in own:
            found[name.as_posix()] = path
        elif path.is_dir() and path.is_symlink():
            linked.append(name.as_posix())
    return found, linked


class BatchRequest:
    """A scoring request with no file. It is checked before any model is loaded."""

    def __init__(self, path: Path | None, settings: Settings, **flags: Any) -> None:
        """`flags` are fields from the command line, which replace the file's."""
        self._settings = settings
        try:
            fields = parse_body(path.read_bytes(), "", b"", settings) if path else {}
            flags = {name: value for name, value in flags.items() if value is not None}
            kept = {name: value for name, value in fields.items() if plain_name(name) not in flags}
            self.fields = ScoringRequest.read(kept | flags, settings)
            if self.fields.uploads(settings):
                raise StartupError(f"{path} holds a file. In a batch, each file takes that place.")
            self.fields.internal([Upload(b"", "file")], settings)
        except (OSError, RequestError) as error:
            where = f" in {path}" if path else ""
            raise StartupError(f"The request{where} cannot be used. {error}") from None

    def identity(self, origin: list[Any], but: Iterable[str] = ()) -> str:
        """Of all that shapes an answer. Results files hold it, so it must never change in meaning.

        Fields at their defaults are left out: one that a later release adds then changes nothing.
        """
        given = self.fields.model_dump(
            by_alias=True, exclude_defaults=True, exclude={"deadline_ms", "stream", *but}
        )
        text = json.dumps([*origin, sorted(given.items())])
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def rows(self, client: Client, files: Iterable[tuple[str, Path]]) -> Iterator[Row]:
        """A row for each named file, as each ends."""
        identity = self.identity(client.origin())

        def row(file: tuple[str, Path]) -> Row:
            name, path = file
            return stamped(name, identity, self._reply(client, path))

        return client.in_flight(row, files)

    def _reply(self, client: Client, path: Path) -> Row:
        try:
            return whole(client, self.fields, read_upload(path, self._settings))
        except RequestError as error:
            return error.as_json()
        except StartupError:
            raise
        except Exception as error:
            log_fault("answering a file", error)
            return RequestError.internal().as_json()
