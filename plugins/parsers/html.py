"""HTML as blocks. Only text and structure are kept, so no script, link or address survives."""

import re
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode

from processing.markdown import MOST_COLUMNS
from processing.page import Block, Box, Kind

from . import tables
from .runs import FORMULA, Run, RunStyle, styled, with_formulas

_STYLES: dict[str, RunStyle] = {
    "b": "bold",
    "strong": "bold",
    "i": "italic",
    "em": "italic",
    "s": "struck",
    "del": "struck",
    "strike": "struck",
    "code": "code",
    "tt": "code",
    "sup": "superscript",
    "sub": "subscript",
}
_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_INLINE = {*_STYLES, *"a span u ins mark small big font".split()}
_BLOCKS = {*_HEADINGS, *"p div center section article header footer figure figcaption".split()}
_BLOCKS |= set("ul ol li dl dt dd blockquote pre html body".split())
_TABLE_PARTS = set("caption colgroup col thead tbody tfoot tr td th".split())
_VOID = {"br", "hr", "img"}
_PROSE = _INLINE | _BLOCKS | _VOID
_KNOWN = _PROSE | _TABLE_PARTS | {"table"}
_CLOSE_THEMSELVES = _TABLE_PARTS | _VOID | {"p", "li"}
_MOST_DEPTH = 40  # an HTML parser's time grows with the square of the depth

TAG = re.compile(
    r"""<(?P<slash>/?)(?P<name>[a-zA-Z][a-zA-Z1-6]*+)
        (?: \s++ [\w:-]++ \s*+=\s*+ (?: "[^"<]*+" | '[^'<]*+' | [^\s"'<>]++ ) | \s++nowrap )*+
        \s*+/?>""",
    re.VERBOSE,
)
_MARKUP = re.compile(rf"{TAG.pattern} | {FORMULA.pattern} | < | &(?!\#?\w+;)", re.VERBOSE)
_CUT_TAG = re.compile(r"<(?:/[a-z]*|t[a-z]*(?:\s[^<>]*)?|br ?/?)?\Z")
_TABLE_TAG = re.compile(r"<(/?)(table|t[dhr])\b[^<>]*>", re.I)
_MARKER = re.compile(r"[-+*]|\d{1,9}[.)]")


def parse_html(html: str) -> list[Block]:
    body = LexborHTMLParser(_known_tags_only(_CUT_TAG.sub("", html))).body
    reader = _Reader()
    if body:
        reader.read(body, _Context())
    return reader.blocks


def parse_box(edges: str) -> Box | None:
    """A box in shares of the picture, from four edges in thousandths. None if they make no box."""
    shares = [min(1, int(edge[:5]) / 1000) for edge in re.findall("[0-9]+", edges)]
    if len(shares) != 4:
        return None
    left, top, right, bottom = shares
    return (left, top, right, bottom) if left < right and top < bottom else None


def markup_tags(text: str) -> set[str]:
    """The tags that are markup in some prose. One that is never closed is a word, as in `<b>`."""
    opened: set[str] = set()
    closed: set[str] = set()
    for tag in TAG.finditer(text):
        name = tag["name"].lower()
        (closed if tag["slash"] else opened).add(name)
        # An answer that was cut short leaves its last blocks open.
        if name in _BLOCKS and text[tag.start() - 1 : tag.start()] in ("", "\n", ">"):
            closed.add(name)
    if closed & {"ul", "ol"}:
        closed.add("li")
    return (opened & closed & _PROSE) | _VOID


def end_of_table(text: str, start: int) -> int:
    """Where the table that opens at `start` ends. One left open ends with its last closed cell."""
    depth, end = 0, len(text)
    for tag in _TABLE_TAG.finditer(text, start):
        end = tag.end() if tag[1] else len(text)
        if tag[2].lower() == "table":
            depth += -1 if tag[1] else 1
            if not depth:
                break
    return len(text) if _CUT_TAG.match(text, end) else end


def _known_tags_only(html: str) -> str:
    """Escapes every other `<`: `List<T>`, `$a<b$` and `<script>` are the document's own text."""
    opened: list[str] = []

    def kept(found: re.Match[str]) -> str:
        name = (found["name"] or "").lower()
        if name not in _KNOWN:
            return "&amp;" if found[0] == "&" else found[0].replace("<", "&lt;")
        if found["slash"]:
            if opened[-1:] == [name]:
                opened.pop()
        elif name not in _CLOSE_THEMSELVES:
            if len(opened) == _MOST_DEPTH:
                return " "
            opened.append(name)
        return found[0]

    return _MARKUP.sub(kept, html)


class _Context(NamedTuple):
    """What the elements around some text make of it."""

    kind: Kind = "paragraph"
    level: int | None = None
    marker: str = ""
    style: RunStyle = None
    lists: int = 0  # how many are open


class _Reader:
    """Walks the tree, and ends a block at each edge of an element that is not inline."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self._runs: list[Run] = []
        self._item: Block | None = None  # a list's item that has no text yet

    def read(self, parent: LexborNode, context: _Context) -> None:
        self._read_children(parent, context)
        self._end_block(context)

    def _read_children(self, parent: LexborNode, context: _Context) -> None:
        number = _count(parent, "start")
        for node in parent.iter(include_text=True):
            if node.is_text_node or node.tag == "br":
                self._runs += _runs(node, context.style)
            elif node.tag in _INLINE:
                self._read_children(node, context._replace(style=_style(node, context.style)))
            elif node.tag == "li":
                self._end_block(context)
                self._read_item(node, f"{number}." if parent.tag == "ol" else "-", context)
                number += 1
            else:
                self._end_block(context)
                self._read_block(node, context)

    def _read_item(self, node: LexborNode, marker: str, context: _Context) -> None:
        written = node.attributes.get("data-marker") or ""
        marker = written if _MARKER.fullmatch(written) else marker
        self._add()
        self._item = Block("list", level=context.lists + 1, marker=marker)
        self.read(node, context._replace(lists=context.lists + 1))
        self._add()

    def _read_block(self, node: LexborNode, context: _Context) -> None:
        if node.tag == "table":
            self._add(*_table(node))
        elif node.tag == "img":
            self._add(Block("picture", node.attributes.get("alt") or "", box=_box(node)))
        elif node.tag == "pre":
            self._add(Block("code", node.text().strip("\n")))
        elif node.tag in _HEADINGS:
            self.read(node, context._replace(kind="heading", level=_HEADINGS[node.tag]))
        else:
            self.read(node, context._replace(marker=">") if node.tag == "blockquote" else context)

    def _end_block(self, context: _Context) -> None:
        text, marks = styled(self._runs)
        self._runs = []
        if text:
            block = self._item or Block(context.kind, level=context.level, marker=context.marker)
            self._item = None
            self._add(block._replace(text=text, marks=marks))

    def _add(self, *blocks: Block) -> None:
        """An item with no text comes first, since its number may be the document's."""
        self.blocks += [self._item, *blocks] if self._item else blocks
        self._item = None


def _style(node: LexborNode, around: RunStyle) -> RunStyle:
    """Text has one style, so emphasis gives way to those that change its meaning."""
    return _STYLES.get(node.tag or "", around) if around in (None, "bold", "italic") else around


def _runs(node: LexborNode, style: RunStyle = None) -> Iterator[Run]:
    """All the text in a node, with a line break around each element that is not inline."""
    if node.is_text_node:
        text = (node.text_content or "").replace("\n", " ")
        yield from [Run(text, style)] if style == "code" else with_formulas(text, style)
        return
    edge = Run("" if node.tag in _INLINE else "\n")
    yield edge
    if node.tag == "img":
        yield Run(node.attributes.get("alt") or "")
    numbers = count(_count(node, "start"))
    for child in node.iter(include_text=True):
        if (node.tag, child.tag) == ("ol", "li"):
            yield Run(f"\n{next(numbers)}. ")
            for part in child.iter(include_text=True):
                yield from _runs(part, style)
        else:
            yield from _runs(child, _style(node, style))
    yield edge


def _box(picture: LexborNode) -> Box | None:
    """`data-box` is where a profile puts the box that its model gave."""
    return parse_box(picture.attributes.get("data-box") or "")


def _table(node: LexborNode) -> list[Block]:
    """The caption, the table, and then any pictures in its cells whose boxes are known."""
    captions, rows = [], []
    for part in node.iter():
        if part.tag == "caption":
            text, marks = styled(_runs(part))
            captions.append(Block("paragraph", text, marks=marks))
        else:
            rows += [row for row in part.iter() if row.tag == "tr"]
    pictures = [Block("picture", box=box) for box in map(_box, node.css("img")) if box]
    return [*captions, *tables.table(_grid(rows)), *pictures]


def _grid(rows: list[LexborNode]) -> Iterator[list[tables.Place]]:
    """HTML leaves out the places that a span covers."""
    last_rows: dict[int, int] = {}  # for a column, the last row that its latest cell covers
    for number, row in enumerate(rows):
        places: list[tables.Place] = []
        for node in row.iter():
            while last_rows.get(len(places), -1) >= number:
                places.append("up")
            start = len(places)
            places.append(tables.cell(_runs(node), is_head=node.tag == "th"))
            stop = min(start + _count(node, "colspan"), MOST_COLUMNS)
            places += ["left"] * (stop - len(places))
            last_rows |= dict.fromkeys(range(start, stop), number + _count(node, "rowspan") - 1)
        while last_rows.get(len(places), -1) >= number:
            places.append("up")
        yield places


def _count(node: LexborNode, attribute: str) -> int:
    digits = re.match(r"\s*(\d{1,6})", node.attributes.get(attribute) or "")
    return int(digits[1]) if digits else 1
