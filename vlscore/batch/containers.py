"""The files inside a zip archive or an e-mail, unpacked in memory and within limits."""

import io
import re
import zipfile
from collections.abc import Iterator
from email import message_from_bytes, policy
from email.message import Message
from itertools import count
from mimetypes import guess_extension
from pathlib import PurePosixPath

from PIL import Image

from processing.errors import RequestError
from processing.other_kinds import EMAIL, ZIP, is_short_zip, other_kind

from ..contract.settings import MB

MOST_BYTES = 512 * MB  # of a container, and of all that it expands to
MOST_FILES = 1000
MOST_DEPTH = 4  # a zip in an e-mail that was forwarded twice

_LITTER = ("thumbs.db", "desktop.ini", "__macosx")
_NO_DOCUMENT = re.compile(r"signature|vcard|calendar|pgp-keys|delivery-status|rfc822-headers")
_TALLEST_BANNER, _LARGEST_LOGO, _LARGEST_ICON = 320, 600, 200  # pixels

Contents = dict[str, bytes | RequestError]  # by path from the outermost container


def is_visible(name: str) -> bool:
    """False for a hidden file, and for what desktops leave behind."""
    return not name.startswith(".") and name.lower() not in _LITTER


def is_container(data: bytes) -> bool:
    return other_kind(data) in (ZIP, EMAIL)


def unpack(data: bytes) -> Contents:
    """A container's files, at any depth. Passing a limit refuses the whole container."""
    unpacker = _Unpacker()
    unpacker.open(data, "", 1)
    return unpacker.contents


class _PastALimit(RequestError):
    """The refusal of a whole container, however deep the limit was passed."""

    def __init__(self, fault: str) -> None:
        super().__init__("too_large", f"It {fault}. Unpack it into the folder.", "file")


def _fault(message: str) -> RequestError:
    return RequestError("invalid_request", message, "file")


class _Unpacker:
    """The unpacking of one container, with its count of files and bytes so far."""

    def __init__(self) -> None:
        self.contents: Contents = {}
        self._taken: set[str] = set()
        self._bytes = self._files = 0

    def open(self, data: bytes, prefix: str, depth: int) -> None:
        if depth > MOST_DEPTH:
            raise _PastALimit(f"holds containers over {MOST_DEPTH} deep")
        is_zip = other_kind(data) == ZIP
        try:
            members = list(self._zipped(data) if is_zip else self._attached(data))
        except RequestError:
            raise
        except Exception:  # the two libraries raise a dozen types
            raise _fault(
                f"It is {ZIP if is_zip else EMAIL} that is damaged or cut short."
            ) from None
        if not members:
            cure = "If its own text is the document, print it to a PDF."
            raise _fault(
                "It is an empty zip archive." if is_zip else f"It has no attachment. {cure}"
            )
        for own, content in members:
            name = self._distinct(prefix + own)
            if not (isinstance(content, bytes) and is_container(content)):
                self.contents[name] = content
                continue
            try:
                self.open(content, f"{name}/", depth + 1)
            except _PastALimit:
                raise
            except RequestError as error:
                self.contents[name] = error

    def _distinct(self, name: str) -> str:
        path = PurePosixPath(name)
        names = (name if n == 1 else str(path.with_stem(f"{path.stem}-{n}")) for n in count(1))
        self._taken.add(name := next(each for each in names if each not in self._taken))
        return name

    def _spend(self, files: int, size: int) -> None:
        self._files, self._bytes = self._files + files, self._bytes + size
        if self._files > MOST_FILES:
            raise _PastALimit(f"holds over {MOST_FILES:,} files")
        if self._bytes > MOST_BYTES:
            raise _PastALimit(f"expands to over {MOST_BYTES // MB} MB")

    def _zipped(self, data: bytes) -> Iterator[tuple[str, bytes | RequestError]]:
        self._spend(0 if is_short_zip(data) else MOST_FILES + 1, 0)
        archive = zipfile.ZipFile(io.BytesIO(data))
        members = [
            (steps, member)
            for member in archive.infolist()
            if not member.filename.endswith(("/", "\\"))
            and all(map(is_visible, steps := _steps(member.filename)))
        ]
        # By the declared sizes, before any is expanded. No more than that is ever read.
        self._spend(len(members), sum(member.file_size for _, member in members))
        for steps, member in members:
            yield "/".join(steps), _expanded(archive, member)

    def _attached(self, data: bytes) -> Iterator[tuple[str, bytes]]:
        self._spend(MOST_FILES + 1 if data.count(b"\n--") > 20 * MOST_FILES else 0, 0)
        mail = message_from_bytes(data.removeprefix(b"\xef\xbb\xbf"), policy=policy.default)
        for part in _parts(mail):
            kind, given = part.get_content_type(), part.get_filename()
            is_text = kind.startswith("text/") and kind != "text/xml"
            is_body = is_text and not given and part.get_content_disposition() != "attachment"
            if is_body or _NO_DOCUMENT.search(kind) or _is_logo(part, content := _content(part)):
                continue
            self._spend(1, len(content))
            yield _steps(given or f"attachment{guess_extension(kind) or ''}")[-1], content


def _steps(name: str) -> list[str]:
    """A member's folders and name. `convert` makes a path of them, so none may lead elsewhere."""
    steps = re.split(r"[/\\]", re.sub(r"[\0-\x1f]", " ", name))
    return [step for step in steps if step.strip(". ")] or ["unnamed"]


def _expanded(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes | RequestError:
    if member.flag_bits & 1:
        return _fault("It is locked with a password. Unpack it into the folder.")
    # zipfile cannot bound what the other methods expand to.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        return _fault("It is packed by an unusual method. Unpack it into the folder.")
    try:
        with archive.open(member) as file:
            return file.read(member.file_size + 1)
    except Exception:
        return _fault("It is damaged in its zip archive.")


def _parts(part: Message) -> Iterator[Message]:
    """The parts that hold content. A forwarded e-mail is one, and is opened in its turn."""
    if part.get_content_maintype() == "multipart" and part.is_multipart():
        for inner in part.get_payload():
            assert isinstance(inner, Message)
            yield from _parts(inner)
    else:
        yield part


def _content(part: Message) -> bytes:
    inner = part.get_payload(0) if part.is_multipart() else part.get_payload(decode=True)
    if isinstance(inner, Message):
        return inner.as_bytes(policy=policy.compat32)
    return inner if isinstance(inner, bytes) else b""


def _is_logo(part: Message, content: bytes) -> bool:
    """A small picture in the text. Phones put photos there too, so its size decides."""
    try:
        width, height = Image.open(io.BytesIO(content), formats=("PNG", "JPEG", "GIF")).size
    except Exception:
        return False
    if part.get_content_disposition() == "attachment" and not part["Content-ID"]:
        return max(width, height) <= _LARGEST_ICON
    return height <= _TALLEST_BANNER or max(width, height) <= _LARGEST_LOGO
