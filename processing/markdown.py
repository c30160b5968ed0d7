"""Writing Markdown in which a document's text stays text, and taking plain text out of it."""

import html
import re
from collections.abc import Iterator, Sequence

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

PICTURE = "<!-- image -->"

_PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
_INLINE_MARK = re.compile(r"[\\`*_\[\]<&~]")
_BLOCK_MARK = re.compile(
    r"""^(?: \d{1,9}(?=[.)](?:\s|$))
           | (?= [>] | <[a-zA-Z/!?] | (?:[-+*]|\#{1,6})(?:\s|$) | [-=*_|:\ ]+$
               | ``` | ~~~ | \[.*\]: ) )""",
    re.VERBOSE,
)
_CELL_END, _LINE_END = re.compile(r"</t[dh]>\s*", re.I), re.compile(r"<br\s*/?>|</tr>", re.I)
_TAG = re.compile(r"<!--.*?-->|<[^<>]*>", re.S)


def inline(text: str) -> str:
    """On one line, and escaped only if some of it would be taken for markup."""
    text = " ".join(text.split())
    if not _INLINE_MARK.search(text):
        return text
    tokens = _PARSER.parseInline(text)[0].children or []
    is_safe = [(token.type, token.content) for token in tokens] == [("text", text)]
    return text if is_safe else _INLINE_MARK.sub(r"\\\g<0>", text)


def paragraph(text: str) -> str:
    """Text that cannot open a heading, a list or any other block."""
    return _BLOCK_MARK.sub(r"\g<0>\\", inline(text))


def heading(text: str, level: int) -> str:
    title = re.sub(r"(?<!\S)(?=#+$)", r"\\", inline(text))
    return title and f"{'#' * min(level, 6)} {title}"


def code(text: str, language: str = "") -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text}\n{fence}"


def table(rows: Sequence[Sequence[str]]) -> str:
    """From cells that are Markdown already. The first row is the head."""
    if not any(map(any, rows)):
        return ""
    width = max(map(len, rows))
    head, *body = ([cell.replace("|", "\\|") for cell in row] for row in rows)
    lines = ([*row, *[""] * (width - len(row))] for row in (head, ["-"] * width, *body))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def remark(text: str, form: str) -> str:
    """Our own words about a page, set apart from the document's, in `markdown` or `text`."""
    return f"<!-- {text} -->" if form == "markdown" else f"[{text}]"


def plain_text(markdown: str) -> str:
    """With a blank line between blocks, and a tab between cells."""
    return "\n\n".join(_blocks(SyntaxTreeNode(_PARSER.parse(markdown))))


def _blocks(parent: SyntaxTreeNode) -> Iterator[str]:
    return filter(None, (_text(node).strip("\n") for node in parent.children))


def _text(node: SyntaxTreeNode) -> str:
    match node.type:
        case "softbreak" | "hardbreak":
            return "\n"
        case "html_block" | "html_inline":
            spaced = _LINE_END.sub("\n", _CELL_END.sub("\t", node.content))
            return html.unescape(_TAG.sub("", spaced))
        case "tr":
            return "\t".join(" ".join(_text(cell).split()) for cell in node.children)
        case "list_item":
            return f"{node.info}{node.markup} " + "\n".join(_blocks(node))
        case "table" | "thead" | "tbody" | "bullet_list" | "ordered_list" | "blockquote":
            return "\n".join(_blocks(node))
    return "".join(map(_text, node.children)) if node.children or not node.token else node.content
