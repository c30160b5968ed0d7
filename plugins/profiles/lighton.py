"""LightOnOCR-3's markup: Markdown with HTML tables.

With the prompt `grounding`, each region of the page begins with a mark, `![label](x1,y1,x2,y2)`.
"""

import re
from dataclasses import dataclass

from processing.markdown import write
from processing.page import Block, Box, around

from ..parsers.html import parse_box
from ..parsers.markdown import parse_markdown
from ..parsers.runs import FORMULA, TEX_SIGN
from ..transcription import ParsedPage, Transcription

_EDGES = r"\d+, ?\d+, ?\d+, ?\d+"
_MARK = re.compile(rf"(?<!`)!\[([a-z_]+\+?)\]\(((?:{_EDGES})?)\)")
_PICTURE = re.compile(rf"!\[image\]\(image(?:_\d+)?\.png\)({_EDGES})?")  # in a plain answer
_CUT_MARK = re.compile(r"!\[(?:[a-z_]*\+?(?:\](?:\([\w., ]*)?)?)\Z")
# The model often escapes a formula's dollar signs, as if they were a price's.
_BODY = r"(?:[^$\\\n<]|<(?!/)|\\[^$\n])"
_ESCAPED_FORMULA = re.compile(
    rf"""{FORMULA.pattern}
       | \\?\$ (?=\S) (?={_BODY}*?{TEX_SIGN}) (?P<body>{_BODY}++) (?<=\S) \\?\$ (?!\d)""",
    re.VERBOSE,
)
_FIGURE = re.compile(r"\d{3}|\d[.,]\d")

_MARGINS = ("header", "footer", "page_header", "page_footer")
_PICTURES = ("image", "chart", "header_image", "footer_image")
_HEADINGS = ("title", "section")


@dataclass
class _Region:
    """A part of the page that the model has labelled."""

    label: str
    box: Box | None
    markdown: str


@dataclass(frozen=True)
class LightOnMarkdown(Transcription):
    """Reads an answer with or without grounding marks."""

    def without_positions(self, written: str) -> str:
        return _MARK.sub(r"![\1]()", _PICTURE.sub("<img>", _CUT_MARK.sub("", written)))

    def parse(self, written: str) -> ParsedPage:
        markdown = self.read(_CUT_MARK.sub("", written)).markdown
        markdown = _PICTURE.sub(r'<img data-box="\1">', markdown)
        markdown = _ESCAPED_FORMULA.sub(_unescaped, markdown)
        blocks: list[Block] = []
        margins = []
        for region in _regions(markdown):
            found = _blocks(region)
            if _is_margin(region):
                margins.append(" ".join(write(found, "text").split()))
            else:
                blocks += _with_box(found, region.box)
        return ParsedPage(blocks, tuple(filter(None, margins)))


def _unescaped(formula: re.Match[str]) -> str:
    return f"${formula['body']}$" if formula["body"] else formula[0]


def _regions(markdown: str) -> list[_Region]:
    """In reading order. `text+` continues the paragraph before it, as in the next column."""
    unmarked, *rest = _MARK.split(markdown)
    regions = [_Region("", None, unmarked)]
    for label, edges, text in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        region, last = _Region(label.rstrip("+"), parse_box(edges), text.strip()), regions[-1]
        if label == "text+" and last.label == "text":
            last.markdown += f" {region.markdown}"
            last.box = around([last.box, region.box]) if last.box and region.box else None
        else:
            regions.append(region)
    return regions


def _is_margin(region: _Region) -> bool:
    """A head or a foot with a figure stays in the text: it may be an invoice's number or IBAN."""
    is_running = region.label in _MARGINS and not _FIGURE.search(region.markdown)
    return is_running or region.label == "page_number"


def _blocks(region: _Region) -> list[Block]:
    """The label gives the kind wherever the Markdown does not."""
    label, text = region.label, region.markdown
    if label == "code" and text and "```" not in text:
        return [Block("code", text)]
    if label == "formula" and text and not re.search(r"\$|\\[(\[]", text):
        return [Block("formula", text)]
    blocks = parse_markdown(text)
    opens_with_prose = bool(blocks) and blocks[0].kind == "paragraph"
    if label in _PICTURES:
        if opens_with_prose:  # the model's description
            return [blocks[0]._replace(kind="picture"), *blocks[1:]]
        return [Block("picture"), *blocks]
    if label in _HEADINGS and opens_with_prose:
        return [blocks[0]._replace(kind="heading", level=2), *blocks[1:]]
    return blocks


def _with_box(blocks: list[Block], box: Box | None) -> list[Block]:
    """A region's box is not that of any one of its several paragraphs or items."""
    return [
        block._replace(box=block.box or box)
        if len(blocks) == 1 or block.kind in ("picture", "table")
        else block
        for block in blocks
    ]
