"""A converted page's Markdown, read as passages: its headings, paragraphs, items and tables.

The Markdown is read, and not the page's `blocks`, since it also has the marks of a page that failed
or was cut short, and since pages that an earlier release saved have no blocks.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from markdown_it import MarkdownIt
from markdown_it.token import Token

from processing.markdown import PICTURE

Kind = Literal["heading", "paragraph", "item", "table", "code", "other"]

_PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
_KINDS: dict[str, Kind] = {
    "heading_open": "heading",
    "paragraph_open": "paragraph",
    "blockquote_open": "paragraph",
    "list_item_open": "item",
    "table_open": "table",
    "fence": "code",
}
CAPTION = re.compile(r"\**[^\W\d]+\.? \d+(?:[-.]\d+|[.:])[\s.:*]")  # "Table 3:", in any language
_SECTION_NUMBER = re.compile(r"\d{1,2}(?:\.\d{1,2})*(?=\.?\s)")
_LISTS = ("bullet_list_open", "ordered_list_open")


@dataclass
class Passage:
    """One block of Markdown, which may run over several pages. An item holds those under it."""

    kind: Kind
    text: str
    starts: list[tuple[int, int]]  # where in `text` each of its pages begins, and that page
    level: int = 0  # of a heading
    title: str = ""  # a heading's words, with no markup

    def holds(self, heading: "Passage") -> bool:
        """Whether a later heading's section lies within this heading's.

        A number such as 2.1 tells more than a level, which was judged from one page alone.
        """
        own, other = (_SECTION_NUMBER.match(each.title) for each in (self, heading))
        if own and other and "." in other[0]:
            return other[0].startswith(f"{own[0]}.")
        return self.level < heading.level

    def pages(self, start: int, stop: int) -> list[int]:
        """The pages that `text[start:stop]` is printed on."""
        ends = [*(offset for offset, _ in self.starts[1:]), len(self.text)]
        spans = zip(self.starts, ends, strict=True)
        return [page for (begins, page), end in spans if begins < stop and start < end]


def passages_of(markdown: str, page: int) -> Iterator[Passage]:
    """A page's passages in reading order. A picture's placeholder is none: it has no words."""
    lines = markdown.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    tokens = _PARSER.parse(markdown)
    for number, token in enumerate(tokens):
        if not (token.map and _is_outermost(token)):
            continue
        text = "\n".join(lines[slice(*token.map)]).strip("\n")
        if text.strip() in ("", PICTURE):
            continue
        is_formula = text.startswith("$$") and text.endswith("$$")
        passage = Passage(
            "other" if is_formula else _KINDS.get(token.type, "other"), text, [(0, page)]
        )
        if passage.kind == "heading":
            passage.level, passage.title = int(token.tag[1]), _words(tokens[number + 1])
        yield passage


def _is_outermost(token: Token) -> bool:
    if token.type == "list_item_open":
        return token.level == 1
    return token.level == 0 and token.type not in _LISTS


def _words(inline: Token) -> str:
    parts = (
        " " if child.type.endswith("break") else child.content
        for child in inline.children or ()
        if child.type != "html_inline"
    )
    return "".join(parts).strip()
