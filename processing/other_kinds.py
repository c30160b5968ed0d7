"""Kinds of file that the service does not read, told by their content so that errors name them."""

import io
import re
import zipfile

ZIP, EMAIL = "a zip archive", "an e-mail"

_SIGNATURES = {
    rb"Rar!\x1a\x07": "a RAR archive",
    rb"7z\xbc\xaf": "a 7-Zip archive",
    rb"\x1f\x8b": "a gzip archive",
    rb"\{\\rtf": "an RTF document",
    rb"x\x9f>\"": "Outlook's winmail.dat",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html)": "a web page",
}
_ZIPPED = {  # by a name that each holds
    "word/document.xml": "a Word document (.docx)",
    "xl/workbook.xml": "an Excel workbook (.xlsx)",
    "ppt/presentation.xml": "a PowerPoint presentation (.pptx)",
    "[Content_Types].xml": "an Office document",
    "mimetype": "an OpenDocument file or an e-book",
}
_COMPOUND = {  # Microsoft's older formats, by the name of a stream
    "__substg1.0_": "an Outlook message (.msg)",
    "WordDocument": "a Word document (.doc)",
    "Workbook": "an Excel workbook (.xls)",
    "Root Entry": "an Office document",
}
_HEADERS = re.compile(rb"(?:\xef\xbb\xbf)?(?:From .*\n)?(?:[!-9;-~]++:.*\n(?:[ \t].*\n)*+)++")
_HEAD_BYTES = 2**17
_MOST_ZIPPED = 10_000  # a longer list takes long to read, and is no office document's


def other_kind(data: bytes) -> str | None:
    """What the file is, in words such as "a Word document (.docx)", if it is of a known kind."""
    if data.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        names = _zipped_names(data)
        return next((kind for name, kind in _ZIPPED.items() if name in names), ZIP)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        return next((k for name, k in _COMPOUND.items() if name.encode("utf-16-le") in data), None)
    if headers := _HEADERS.match(data[:_HEAD_BYTES]):
        is_mail = re.search(rb"(?im)^(\xef\xbb\xbf)?(from|mime-version|received):", headers[0])
        return EMAIL if is_mail else None
    return next((kind for start, kind in _SIGNATURES.items() if re.match(start, data)), None)


def cure_for(kind: str) -> str:
    if kind in (ZIP, EMAIL):
        return "Send the files in it, or put it in a folder for `vlscore batch` or `convert`."
    if "Outlook" in kind:
        return "Save its attachments, or save the message as .eml."
    return "Unpack it, or pack it as a zip." if "archive" in kind else "Save it as a PDF."


def _zipped_names(data: bytes) -> list[str]:
    try:
        return zipfile.ZipFile(io.BytesIO(data)).namelist() if is_short_zip(data) else []
    except Exception:  # zipfile raises a dozen types
        return []


def is_short_zip(data: bytes) -> bool:
    return data.count(b"PK\x01\x02") <= _MOST_ZIPPED
