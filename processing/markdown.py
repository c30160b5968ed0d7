"""The writer: blocks as Markdown in which a document's text stays text, or as plain text."""

import re
from collections.abc import Iterable, Iterator, Sequence

from markdown_it import MarkdownIt

from .page import STRIKE, Block, Mark, Table

PICTURE = "<!-- image -->"
MOST_COLUMNS = 64  # that spans and padding may fill, or a table could grow with its size squared

_VIEWER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
_INLINE_MARK = re.compile(r"[\\`*_\[\]<&~]")
_BLOCK_MARK = re.compile(
    r"""^(?: \d{1,9}(?=[.)](?:\s|$))
           | (?= [>] | <(?!/?(?:su[bp]|[bi]|del|code)>)[a-zA-Z/!?] | (?:[-+*]|\#{1,6})(?:\s|$)
               | [-=*_|:\ ]+$ | ~~~ ) )""",
    re.VERBOSE,
)
_STRUCK = re.compile(f"((?:[^\\s{STRIKE}]{STRIKE}(?: {STRIKE}?(?=.{STRIKE}))?)+)")
_DELIMITERS = {"bold": "**", "italic": "*", "struck": "~~"}
_TAGS = {
    "bold": "b",
    "italic": "i",
    "struck": "del",
    "code": "code",
    "superscript": "sup",
    "subscript": "sub",
}
_OWN_TAGS = {f"<{slash}{tag}>" for tag in _TAGS.values() for slash in ("", "/")}

_Run = tuple[str, str]  # text, and its style or ""


def write(blocks: Iterable[Block], form: str) -> str:
    """A page in `markdown`, or in `text`, which has a tab between cells."""
    parts: list[str] = []
    indents: list[int] = []  # the width of the marker of each list item that is open
    for block in blocks:
        if not (text := write_block(block, form)):
            continue
        parts.append("\n" if indents and block.kind == "list" else "\n\n")
        if block.kind == "list":
            del indents[(block.level or 1) - 1 :]
            parts.append(" " * sum(indents))
            indents.append(len(block.marker or "-") + 1)
            text = text.replace("\n", "\n" + " " * sum(indents))
        else:
            indents.clear()
        parts.append(text)
    return "".join(parts[1:])


def write_block(block: Block, form: str) -> str:
    """One block, with the marker of a list's item and without its indent."""
    text = _as_markdown(block) if form == "markdown" else _as_text(block)
    marker = block.marker or ("-" if block.kind == "list" else "")
    return f"{marker} {text}".rstrip() if marker else text


def remark(text: str, form: str) -> str:
    """Our own words about a page, set apart from the document's, in `markdown` or `text`."""
    return f"<!-- {text} -->" if form == "markdown" else f"[{text}]"


def _as_text(block: Block) -> str:
    if block.table:
        rows = _rows(block.table, "text")
        return "\n".join("\t".join(row) for row in rows if any(row))
    return f"$${block.text}$$" if block.kind == "formula" else _plain(block.text, block.marks)


def _as_markdown(block: Block) -> str:
    if block.table:
        return _table(_rows(block.table, "markdown"))
    match block.kind:
        case "heading":
            return _heading(block.text, block.level or 1, block.marks)
        case "code":
            fence = _backticks(block.text, least=3)
            language = re.sub(r"[^\w+#-]", "", block.language)
            return f"{fence}{language}\n{block.text}\n{fence}"
        case "formula":
            formula = f"$${' '.join(block.text.split())}$$"
            return formula if _is_inert(formula) else _defused(formula)
        case "picture":
            return f"{PICTURE}\n\n{_paragraph(block.text, block.marks)}".strip()
    return _paragraph(block.text, block.marks)


def _paragraph(text: str, marks: Sequence[Mark]) -> str:
    """Lines that cannot open a heading, a list or any other block."""
    lines = filter(None, (" ".join(line.split()) for line in _inline(text, marks).split("\n")))
    written = "\n".join(_BLOCK_MARK.sub(r"\g<0>\\", line) for line in lines)
    defines_a_link = written.startswith("[") and "]:" in written
    return f"\\{written}" if defines_a_link else written


def _heading(text: str, level: int, marks: Sequence[Mark]) -> str:
    title = re.sub(r"(?<!\S)(?=#+$)", r"\\", " ".join(_inline(text, marks).split()))
    return title and f"{'#' * min(level, 6)} {title}"


def _table(rows: Sequence[Sequence[str]]) -> str:
    """From cells that are Markdown already. The first row is the head."""
    if not any(map(any, rows)):
        return ""
    width = max(map(len, rows))
    head, *body = ([cell.replace("|", "\\|") for cell in row] for row in rows)
    lines = [_padded(head, width), ["-"] * width]
    lines += [_padded(row, min(width, MOST_COLUMNS)) for row in body]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _padded(row: list[str], width: int) -> list[str]:
    return row + [""] * (width - len(row))


def _rows(table: Table, form: str) -> list[list[str]]:
    """Markdown has no spans. A head is repeated over its span, and other text stands once."""
    rows: list[list[str]] = []
    for cell in table.cells:
        if form == "markdown":
            lines = _inline(cell.text, cell.marks).split("\n")
            text = "<br>".join(" ".join(line.split()) for line in lines if line.strip())
        else:
            text = " ".join(_plain(cell.text, cell.marks).split())
        bottom, right = cell.row + cell.row_span, cell.column + cell.column_span
        rows += [[] for _ in range(bottom - len(rows))]
        for row in rows[cell.row : bottom]:
            row += [""] * (right - len(row))
            if cell.is_head or cell.row == 0:
                row[cell.column : right] = [text] * cell.column_span
        rows[cell.row][cell.column] = text
    return rows


def _runs(text: str, marks: Sequence[Mark]) -> Iterator[_Run]:
    """Text in runs of one style, with its strokes taken off what is struck out."""
    done = 0
    for start, stop, style in (*marks, (len(text), len(text), "")):
        for part, own in (text[done:start], ""), (text[start:stop], style):
            for number, piece in enumerate(_STRUCK.split(part)):
                if piece:
                    yield (piece.replace(STRIKE, ""), "struck") if number % 2 else (piece, own)
        done = stop


def _plain(text: str, marks: Sequence[Mark]) -> str:
    """Plain text, in which raised, lowered and struck text is still told from its neighbours."""
    patterns = {"superscript": "^({})", "subscript": "_({})", "struck": "~~{}~~"}
    return "".join(patterns.get(style, "{}").format(part) for part, style in _runs(text, marks))


def _inline(text: str, marks: Sequence[Mark]) -> str:
    """Markdown that a viewer shows as this text. It is escaped only if it has to be."""
    if not marks and STRIKE not in text and not _INLINE_MARK.search(text):
        return text
    runs = list(_runs(text, marks))
    # Only a viewer that knows formulas shows them as written, so "$" stands in for each.
    prose = [("$", "") if style == "formula" else (part, style) for part, style in runs]
    text_shown = "".join(part for part, _ in prose)
    for spell in _delimited, _escaped:
        written = "".join(map(spell, runs))
        is_shown = _shown("".join(map(spell, prose))) == text_shown
        could_open_a_fence = "```" in written
        if is_shown and not could_open_a_fence and (prose == runs or _is_inert(written)):
            return written
    return "".join(map(_isolated, runs))


def _delimited(run: _Run) -> str:
    text, style = run
    if style == "code":
        ticks, pad = _backticks(text, least=1), " " * ("`" in text)
        return f"{ticks}{pad}{text}{pad}{ticks}"
    if style in _DELIMITERS:
        return f"{_DELIMITERS[style]}{text}{_DELIMITERS[style]}"
    return _tagged(text, style)


def _escaped(run: _Run) -> str:
    text, style = run
    return _delimited(run if style in ("code", "formula") else (_escape(text), style))


def _isolated(run: _Run) -> str:
    """A run whose neighbours cannot change it: a tag, unlike `**`, opens beside any character."""
    text, style = run
    return _defused(text) if style == "formula" else _tagged(_escape(text), style)


def _escape(text: str) -> str:
    return _INLINE_MARK.sub(r"\\\g<0>", text)


def _tagged(text: str, style: str) -> str:
    return f"<{_TAGS[style]}>{text}</{_TAGS[style]}>" if style in _TAGS else text


def _defused(formula: str) -> str:
    """A formula with no tag or link in it. LaTeX ignores the spaces that this adds."""
    return re.sub(r"<(?=\S)|\](?=\()", r"\g<0> ", formula)


def _backticks(code: str, least: int) -> str:
    return "`" * max(least, 1 + max(map(len, re.findall("`+", code)), default=0))


def _shown(markdown: str) -> str:
    """The text that a viewer shows."""
    tokens = _VIEWER.parseInline(markdown)[0].children or []
    texts = (
        "\n" if token.type.endswith("break") else token.content
        for token in tokens
        if token.type not in ("html_inline", "image")
    )
    return "".join(texts)


def _is_inert(markdown: str) -> bool:
    """Whether a viewer that knows no formulas finds no link, picture or foreign tag in it."""
    return not any(
        token.type in ("link_open", "image")
        or (token.type == "html_inline" and token.content not in _OWN_TAGS)
        for token in _VIEWER.parseInline(markdown)[0].children or []
    )
