"""A request's fields from its body, judged by what the body holds and not by its content type."""

import json
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import parse_qsl

from werkzeug.http import parse_options_header
from werkzeug.sansio import multipart

from processing.encoding import UNICODE, decode_text, url_in
from processing.errors import RequestError
from processing.files import is_xml, kind_of

from ..contract.field_types import plain_name
from ..contract.json_text import parse_json
from ..contract.settings import Settings

_FILE_FIELDS = ("image", "images", "file", "files", "video")
_FORM = re.compile(rb"[A-Za-z_]+(\[\]|%5B%5D)?=[^=]")
_BOUNDARY = re.compile(rb"\s*--([ -~]{1,200})\r?\ncontent-", re.IGNORECASE)  # headers often omit it
_MOST_FIELDS = 1000
_WESTERN = ("iso-8859-1", "latin-1", "latin1", "windows-1252", "cp1252")


def too_large(settings: Settings) -> RequestError:
    message = (
        f"The body is over {settings.max_body_mb:g} MB. Scale the pictures down, or send fewer."
    )
    return RequestError("too_large", message)


def parse_body(data: bytes, content_type: str, query: bytes, settings: Settings) -> dict[str, Any]:
    if len(data) > settings.max_body_bytes:
        raise too_large(settings)
    mime, options = parse_options_header(content_type)
    mime = mime.lower()
    if not data or data.isspace():
        raise RequestError("invalid_json", 'The body is empty. Send {"image": ..., "prompt": ...}.')
    if data.startswith(b"\x1f\x8b"):
        raise RequestError("unsupported", "The body is compressed with gzip. Send it as it is.")
    start = data[:256].decode(json.detect_encoding(data), "replace").lstrip("\ufeff \t\r\n")
    if not start.startswith(("{", "[", '"')):
        named = _BOUNDARY.match(data)
        boundary = named[1] if named else options.get("boundary", "").encode()
        if boundary and data.lstrip(b"\r\n").startswith(b"--"):
            return _gather([*_form(query), *_parts(data, boundary)])
        kind = kind_of(data) or {"image": "image", "video": "video"}.get(mime.partition("/")[0])
        if kind or mime == "application/pdf" or is_xml(data):
            return _gather([*_form(query), (kind or "image", _file_or_base64(data))])
        if _FORM.match(data):
            return _gather([*_form(query), *_form(data)])
    value = parse_json(_text(data, options.get("charset")), settings.max_json_depth)
    if isinstance(value, str) and value.lstrip().startswith("{"):  # encoded twice
        value = parse_json(value, settings.max_json_depth)
    return _unwrapped(value, settings)


def _text(data: bytes, charset: str | None = None) -> str:
    """Unicode or, if it is declared, Latin-1. A prompt is too short to guess a code page from."""
    is_western = (charset or "").lower() in _WESTERN  # many who declare it still send UTF-8
    try:
        return decode_text(data, (*UNICODE, "cp1252") if is_western else UNICODE).lstrip("\ufeff")
    except UnicodeError:
        message = "The text is in neither UTF-8 nor UTF-16. Save or send it as UTF-8."
        raise RequestError("invalid_json", message) from None


def _unwrapped(value: Any, settings: Settings) -> dict[str, Any]:
    """The request without Azure's `input_data` wrapper, in any of its shapes."""
    if not isinstance(value, dict):
        message = 'The body must be one JSON object, such as {"image": ..., "prompt": ...}.'
        raise RequestError("invalid_request", message)
    key = next((key for key in value if plain_name(key) == "inputdata"), None)
    if key is None or (inner := value.pop(key)) is None:
        return value
    if isinstance(inner, str):
        inner = parse_json(inner, settings.max_json_depth, "input_data")
    match inner:
        case {"columns": [*names], "data": [[*row]]} if len(names) == len(row):
            inner = dict(zip(map(str, names), row, strict=True))
        case [only]:
            inner = only
    if not isinstance(inner, dict) or "columns" in inner:
        message = "`input_data` must hold one request, as an object. Send one request at a time."
        raise RequestError("invalid_request", message, "input_data")
    return value | inner


def _parts(data: bytes, boundary: bytes) -> list[tuple[str, Any]]:
    """A multipart form's fields, read in memory: Flask would write a large upload to disk."""
    decoder = multipart.MultipartDecoder(boundary, max_parts=_MOST_FIELDS)
    decoder.receive_data(data)
    decoder.receive_data(None)
    parts: list[tuple[str, bytearray]] = []
    try:
        while not isinstance(event := decoder.next_event(), multipart.Epilogue):
            if isinstance(event, multipart.Field | multipart.File):
                parts.append((event.name or "", bytearray()))
            elif isinstance(event, multipart.Data):
                parts[-1][1].extend(event.data)
    except Exception:  # werkzeug's types vary with the fault
        message = "The multipart body is damaged or cut short, or has too many parts."
        raise RequestError("invalid_request", message) from None
    return [
        (name, (_file_or_base64 if _is_file_field(name) else _text)(bytes(content)))
        for name, content in parts
        if content
    ]


def _is_file_field(name: str) -> bool:
    return plain_name(name.removesuffix("[]")) in _FILE_FIELDS


def _file_or_base64(data: bytes) -> bytes | str:
    if url_in(data[:64].decode(errors="replace")):  # a blob's name may be in any script
        return _text(data)
    return data.decode() if data.isascii() and not (kind_of(data) or is_xml(data)) else data


def _form(data: bytes) -> list[tuple[str, Any]]:
    try:
        pairs = parse_qsl(data.decode().strip(), errors="strict", max_num_fields=_MOST_FIELDS)
    except ValueError:
        message = "The query or form is not URL-encoded UTF-8, or has too many fields."
        raise RequestError("invalid_request", message) from None
    # Base64 that was sent unescaped has had each plus turned into a space.
    return [
        (name, value.replace(" ", "+") if _is_file_field(name) and not url_in(value) else value)
        for name, value in pairs
        if name != "api-version"
    ]


def _gather(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """The pairs as fields. A name that is repeated gives a list."""
    lists: dict[str, list[Any]] = {}
    for name, value in pairs:
        lists.setdefault(name.removesuffix("[]"), []).append(value)
    return {name: values[0] if len(values) == 1 else values for name, values in lists.items()}
