"""DocTags, the page markup that granite-docling writes, as Markdown.

docling-core reads it too, but empties an element that was cut short, drops text outside the
elements that it knows, and needs pandas and an older typer.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from processing import markdown

from .transcription import Transcript, Transcription

_CELLS = "fcel|ecel|lcel|ucel|xcel|ched|rhed|srow"
_BLOCKS = (
    r"title|section_header_level_\d|text|paragraph|caption|footnote|formula|code|list_item|otsl"
    r"|picture|chart|page_header|page_footer|checkbox_(?:un)?selected|key_\d+|value_\d+|smiles"
)
_GROUPS = (
    "doctag|(?:un)?ordered_list|key_value_region|form|group|inline|references|document_index"
    "|page_break"
)
_TAG = re.compile(rf"<(/?)({_BLOCKS}|{_GROUPS})>")
_POSITION = re.compile(r"<(?:loc|link)_\d+>|<(?:loc_?\d*)?\Z")
_CELL = re.compile(rf"<({_CELLS}|nl)>")
_LANGUAGE = re.compile(r"\s*<_([^<>]*)_>")
_KIND_OF_PICTURE = re.compile(r"<[a-z_]+>")
_BULLET = re.compile(r"^(?:[\u00b7\u2022\u25aa\u25cf\u25e6\ue000-\uf8ff]\s*|[-*]\s+)")
_NUMBER = re.compile(r"(\d{1,9})[.)]\s+")


@dataclass
class _Element:
    tag: str
    text: str = ""
    number: int = 0  # in an ordered list


@dataclass(frozen=True)
class DocTags(Transcription):
    prompt: str = "Convert this page to docling."

    def without_positions(self, written: str) -> str:
        return _POSITION.sub("", written)

    def read(self, written: str) -> Transcript:
        text, margins, previous = "", [], ""
        for element in _elements(written):
            if element.tag in ("page_header", "page_footer"):
                margins.append(" ".join(element.text.split()))
            elif block := _block(element):
                text += ("\n" if element.tag == previous == "list_item" else "\n\n") + block
                previous = element.tag
        return Transcript(text.strip(), tuple(filter(None, margins)))


def _elements(written: str) -> list[_Element]:
    """In reading order. Any tag ends the text before it, so one that is missing loses nothing."""
    first, *rest = _TAG.split(written)
    elements, number, owner = [_Element("text", first)], None, None
    for closing, tag, text in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        if tag.endswith("ordered_list"):
            number = 0 if tag == "ordered_list" and not closing else None
        element = _Element("text" if closing else tag, text)
        if element.tag == "list_item" and number is not None:
            element.number = number = number + 1
        if element.tag == "caption" and owner is not None:  # written inside, and read before
            elements.insert(owner, element)
        else:
            elements.append(element)
        if tag not in ("caption", "footnote"):
            owner = len(elements) - 1 if element.tag in ("otsl", "picture", "chart") else None
    return elements


def _block(element: _Element) -> str:
    tag, text = element.tag, element.text.strip()
    if tag in ("picture", "chart"):
        rest = _table(text) if _CELL.search(text) else _prose(_KIND_OF_PICTURE.sub("", text))
        return f"{markdown.PICTURE}\n\n{rest}".strip()
    if _CELL.search(text):
        return _table(text)
    if tag.startswith("checkbox"):
        return f"- [{'x' if tag == 'checkbox_selected' else ' '}] {_prose(text)}".strip()
    if not text:
        return ""
    if tag == "code":
        name = named[1].lower() if (named := _LANGUAGE.match(text)) else "unknown"
        language = "" if name == "unknown" else re.sub(r"[^\w+#]", "", name)
        return markdown.code(text[named.end() if named else 0 :].strip("\n"), language)
    if tag == "formula":
        return "$$" + re.sub(r"<(?=\S)", "< ", " ".join(text.split())) + "$$"
    if tag == "title" or tag.startswith("section_header"):
        return _as_docling(markdown.heading(text, 1 if tag == "title" else int(tag[-1]) + 1))
    if tag == "list_item":
        if printed := _NUMBER.match(text):
            return f"{printed[1]}. {_prose(text[printed.end() :])}"
        marker = f"{element.number}." if element.number else "-"
        return f"{marker} {_prose(_BULLET.sub('', text))}"
    return _prose(text)


def _prose(text: str) -> str:
    return _as_docling(markdown.paragraph(text))


def _as_docling(text: str) -> str:
    """It escapes an underscore within a word, which older viewers take for emphasis."""
    return text if "$" in text else re.sub(r"(?<=[^\W_])_(?=[^\W_])", r"\\_", text)


def _table(otsl: str) -> str:
    before, *rest = _CELL.split(otsl)
    return f"{_prose(_KIND_OF_PICTURE.sub('', before))}\n\n{markdown.table([*_rows(rest)])}".strip()


def _rows(pieces: list[str]) -> Iterator[list[str]]:
    """Markdown has no spans. A head is repeated over its own, and other text stands once."""
    row: list[str] = []
    heads: list[str] = []  # for each cell of the row, the head that covers it
    above: list[str] = []
    for tag, written in zip(pieces[::2], pieces[1::2], strict=True):
        text = markdown.inline(written)
        if tag == "nl":
            if row:
                yield row
            row, heads, above = [], [], heads
            if not text:
                continue
        head = text if tag in ("ched", "rhed") or not above else ""
        if tag == "lcel":
            head = "".join(heads[-1:])
        elif tag in ("ucel", "xcel"):
            head = "".join(above[len(row) : len(row) + 1])
        row.append(text or head)
        heads.append(head)
    if row:
        yield row
