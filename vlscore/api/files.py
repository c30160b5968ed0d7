"""The forms in which Python code gives a file: a path, bytes, an open file or a PIL image."""

import io
import os
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from PIL import Image

from processing.errors import RequestError, quoted

from ..batch.files import read_upload, upload_of
from ..contract.request import Upload
from ..contract.settings import Settings

File = str | os.PathLike[str] | bytes | bytearray | memoryview | BinaryIO | Image.Image

_PNG_MODES = ("1", "L", "LA", "I;16", "P", "RGB", "RGBA")


def listed(files: File | Iterable[File] | None) -> list[File]:
    """One file, several or none, as a list."""
    if files is None:
        return []
    is_one = isinstance(files, str | bytes | bytearray | memoryview) or hasattr(files, "read")
    return list(files) if isinstance(files, Iterable) and not is_one else [files]  # type: ignore[arg-type, list-item]


def name_of(file: File) -> str | None:
    """The file's path as it was given, if it has one."""
    name = file if isinstance(file, str | os.PathLike) else getattr(file, "name", None)
    return os.fspath(name) if isinstance(name, str | os.PathLike) else None


def as_upload(file: File, settings: Settings) -> Upload:
    """The file's bytes, within the size limit."""
    if isinstance(file, str | os.PathLike):
        return _from_path(os.fspath(file), settings)
    name = os.path.basename(name_of(file) or "") or "file"
    if isinstance(file, bytes | bytearray | memoryview):
        data = bytes(file)
    elif isinstance(file, Image.Image):
        data = _encoded(file)
    elif isinstance(file, io.TextIOBase):
        raise _invalid(f'`{name}` is open as text. Open it with "rb".')
    elif hasattr(file, "read"):
        data = _from_start(file, settings.max_body_bytes + 1)
    else:
        kind = type(file).__name__
        raise _invalid(f"A file should be a path, bytes, an open file or a PIL image, not {kind}.")
    return upload_of(data, settings, name)


def _from_path(text: str, settings: Settings) -> Upload:
    if "://" in text[:12] or text.startswith("data:"):  # not quoted: a URL may hold a secret
        raise _invalid("A file should be a path, and not a URL. Fetch it, and give its bytes.")
    path = Path(os.path.expanduser(text))
    if os.path.isdir(path):
        raise _invalid(f"{quoted(text, 200)} is a folder. Give its files to `Client.map`.")
    if not os.path.exists(path):
        raise _invalid(f"There is no file {quoted(text, 200)}.")
    return read_upload(path, settings, path.name)


def _from_start(file: BinaryIO, most_bytes: int) -> bytes:
    """All of an open file, even one that was just written or has been asked about before."""
    try:
        if getattr(file, "seekable", bool)():
            file.seek(0)
        data = bytearray()
        while len(data) < most_bytes and (more := file.read(most_bytes - len(data))):
            data += more  # a pipe or a socket gives a little at a time
    except (OSError, ValueError) as error:
        raise _invalid(f"The file could not be read: {error}.") from None
    return bytes(data)


def _encoded(image: Image.Image) -> bytes:
    """The image with no loss, and with the orientation and the colour profile of its own file."""
    file = io.BytesIO()
    try:
        kept = {"exif": image.getexif(), "icc_profile": image.info.get("icc_profile")}
        image.save(file, "PNG" if image.mode in _PNG_MODES else "TIFF", compress_level=1, **kept)
    except (OSError, ValueError) as error:
        raise RequestError("invalid_image", f"The image cannot be read: {error}.", "file") from None
    return file.getvalue()


def _invalid(message: str) -> RequestError:
    return RequestError("invalid_request", message, "file")
