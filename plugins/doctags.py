"""DocTags, the page markup that granite-docling writes, as blocks.

docling-core reads it too, but empties an element that was cut short, drops text outside the
elements that it knows, and needs pandas and an older typer.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from processing.page import Block, Box, Kind

from .parsers import tables
from .parsers.runs import styled, with_formulas
from .transcription import ParsedPage, Transcription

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
_POSITION = re.compile(r"<(?:loc|link)_\d+>")
_BOX = re.compile(r"\s*" + r"<loc_(\d{1,3})>" * 4)
_BOX_UNITS = 500  # along each side of the picture
_MOST_LEVELS = 8  # of lists, since each indents all that it holds
_CUT_TAG = re.compile(r"</?(?:[a-z_]+\d*)?\Z")
_CELL = re.compile(rf"<({_CELLS}|nl)>")
_LANGUAGE = re.compile(r"\s*<_([^<>]*)_>")
_KIND_OF_PICTURE = re.compile(r"<[a-z_]+>")
_BULLET = re.compile(r"^(?:[\u00b7\u2022\u25aa\u25cf\u25e6\ue000-\uf8ff]\s*|[-*]\s+)")
_SPANS: dict[str, tables.Place] = {"lcel": "left", "ucel": "up", "xcel": "up"}
_NUMBER = re.compile(r"(\d{1,9})[.)]\s+")


@dataclass
class _Element:
    tag: str
    text: str
    box: Box | None = None
    number: int = 0  # in an ordered list
    level: int = 1  # how many lists are open around it


@dataclass(frozen=True)
class DocTags(Transcription):
    prompt: str = "Convert this page to docling."

    def without_positions(self, written: str) -> str:
        return _POSITION.sub("", _CUT_TAG.sub("", written))

    def parse(self, written: str) -> ParsedPage:
        blocks: list[Block] = []
        margins = []
        for element in _elements(_CUT_TAG.sub("", written)):
            if element.tag in ("page_header", "page_footer"):
                margins.append(" ".join(element.text.split()))
            else:
                blocks += [block._replace(box=element.box) for block in _blocks(element)]
        return ParsedPage(blocks, tuple(filter(None, margins)))


def _elements(written: str) -> list[_Element]:
    """In reading order. Any tag ends the text before it, so one that is missing loses nothing."""
    first, *rest = _TAG.split(written)
    elements = [_element("text", first)]
    lists: list[int | None] = []  # for each that is open, its last number, or None for bullets
    owner = None  # the index of the table or picture that a caption would belong to
    for closing, tag, text in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        if tag.endswith("ordered_list"):
            if closing:
                del lists[-1:]
            else:
                lists.append(0 if tag == "ordered_list" else None)
        element = _element("text" if closing else tag, text)
        if element.tag == "list_item" and lists:
            element.level = min(len(lists), _MOST_LEVELS)
            if lists[-1] is not None:
                element.number = lists[-1] = lists[-1] + 1
        if element.tag == "caption" and owner is not None:  # written inside, and read before
            elements.insert(owner, element)
        else:
            elements.append(element)
        if tag not in ("caption", "footnote"):
            owner = len(elements) - 1 if element.tag in ("otsl", "picture", "chart") else None
    return elements


def _element(tag: str, written: str) -> _Element:
    element = _Element(tag, _POSITION.sub("", written).strip())
    if found := _BOX.match(written):
        left, top, right, bottom = (min(1, int(edge) / _BOX_UNITS) for edge in found.groups())
        element.box = (left, top, right, bottom) if left <= right and top <= bottom else None
    return element


def _blocks(element: _Element) -> Iterator[Block]:
    """One block as a rule, though any element may end in a table's cells."""
    text, *cells = _CELL.split(element.text)
    if element.tag in ("picture", "chart"):
        yield _prose("picture", _KIND_OF_PICTURE.sub("", text))
    elif element.tag.startswith("checkbox"):
        yield _prose("list", f"[{'x' if element.tag == 'checkbox_selected' else ' '}] {text}", 1)
    elif text.strip():
        yield _block(element, text)
    yield from tables.table(_grid(cells))


def _block(element: _Element, text: str) -> Block:
    tag = element.tag
    if tag == "code":
        name = named[1].lower() if (named := _LANGUAGE.match(text)) else "unknown"
        code = text[named.end() if named else 0 :].strip("\n")
        return Block("code", code, language="" if name == "unknown" else name)
    if tag == "formula":
        return Block("formula", text)
    if tag == "title" or tag.startswith("section_header"):
        return _prose("heading", text, 1 if tag == "title" else min(int(tag[-1]) + 1, 6))
    if tag != "list_item":
        return _prose("paragraph", text)
    if printed := _NUMBER.match(text):
        marker, text = f"{printed[1]}.", text[printed.end() :]
    else:
        marker, text = f"{element.number}." if element.number else "-", _BULLET.sub("", text)
    return _prose("list", text, element.level)._replace(marker=marker)


def _prose(kind: Kind, written: str, level: int | None = None) -> Block:
    text, marks = styled(with_formulas(written.replace("\n", " ")))
    return Block(kind, text, level, marks=marks)


def _grid(pieces: list[str]) -> Iterator[list[tables.Place]]:
    """The rows of OTSL, DocTags' table markup, from its tags and their texts in turn."""
    row: list[tables.Place] = []
    for tag, text in zip(pieces[::2], pieces[1::2], strict=True):
        if tag == "nl":
            yield row
            row = []
        if text.strip() or tag not in (*_SPANS, "nl"):
            runs = with_formulas(text.replace("\n", " "))
            row.append(tables.cell(runs, is_head=tag in ("ched", "rhed")))
        elif tag in _SPANS:
            row.append(_SPANS[tag])
    yield row
