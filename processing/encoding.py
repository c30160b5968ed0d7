"""Text from a file's bytes, and a file's bytes from the ways in which people write base64."""

import binascii
import re
from collections.abc import Collection
from urllib.parse import unquote_to_bytes

import chardet

from .errors import Code, RequestError

_URL = re.compile(r"[a-z][a-z0-9+.-]+://|(file|blob|azureml):|www\.", re.IGNORECASE)
# A JPEG's base64 starts with /9j/, which is no path.
_PATH = re.compile(r"([A-Za-z]:[\\/]|\\\\|~|\.\.?[\\/]|/(?!9j/)|@).*|.*\.[A-Za-z0-9]{2,5}")
_LONGEST_PATH = 4096
_DATA_URI = re.compile(r"data:([^,]{0,256}),", re.IGNORECASE)
_ARMOUR = re.compile(rb"-----[A-Z ]+-----")  # from Windows' certutil -encode
_URL_SAFE = bytes.maketrans(b"-_", b"+/")
UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")


def decode_text(data: bytes, encodings: Collection[str] = UNICODE) -> str:
    """Text in the likeliest of `encodings`, with no BOM. Raises UnicodeError if none fits.

    Add at most one code page to Unicode: a few accented letters cannot tell two apart.
    """
    found = chardet.detect(
        data, include_encodings=encodings, no_match_encoding="utf-8", max_bytes=len(data) + 1
    )
    return data.decode(found["encoding"] or "utf-8")


def decode_file(text: str, param: str, code: Code = "invalid_image") -> bytes:
    """Base64 that is wrapped, unpadded, URL-safe, quoted or in a data URI. Nothing is fetched."""
    text = _unquoted(text)
    if uri := _DATA_URI.match(text):
        text = text[uri.end() :]
        if "base64" not in uri[1].lower():
            return unquote_to_bytes(text.encode(errors="replace"))
    elif _URL.match(text) or (len(text) < _LONGEST_PATH and _PATH.fullmatch(text)):
        raise not_opened(param)
    try:
        data = binascii.a2b_base64(_canonical(text.encode("ascii")), strict_mode=True)
    except ValueError:
        message = f"`{param}` is not base64, or is cut short. Encode the whole file again."
        raise RequestError(code, message, param) from None
    if not data:
        raise RequestError(code, f"`{param}` is empty. Send a file, or leave it out.", param)
    return data


def url_in(text: str) -> str | None:
    """The URL that stands in place of a file, if one does."""
    return _unquoted(text) if _URL.match(_unquoted(text[:_LONGEST_PATH])) else None


def not_opened(param: str) -> RequestError:
    message = f"`{param}` is a URL or a path, and the service opens neither."
    return RequestError("unsupported", f"{message} Send the file's bytes as base64.", param)


def _unquoted(text: str) -> str:
    text = text.lstrip("\ufeff").strip()
    if text[:2] in ("b'", 'b"'):  # str() of Python's bytes
        text = text[1:]
    return text.strip("'\"")


def _canonical(letters: bytes) -> bytes:
    if b"%" in letters:
        for escape, letter in (b"%2B", b"+"), (b"%2F", b"/"), (b"%3D", b"="), (b"%0A", b""):
            letters = letters.replace(escape, letter).replace(escape.lower(), letter)
    if b"\\" in letters:
        letters = letters.replace(b"\\n", b"").replace(b"\\r", b"").replace(b"\\/", b"/")
    if letters.startswith(b"-----"):
        letters = _ARMOUR.sub(b"", letters)
    letters = letters.translate(_URL_SAFE, b" \t\r\n").rstrip(b"=")
    return letters + b"=" * (-len(letters) % 4)
