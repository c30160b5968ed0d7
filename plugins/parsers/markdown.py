"""A model's Markdown as blocks, with the HTML, LaTeX tables and formulas that it may hold.

Tables, fences and display formulas are cut out first, since CommonMark would damage them: it drops
a row's extra cells, and reads emphasis in a formula. markdown-it turns the rest into HTML.
"""

import re
import textwrap
from collections.abc import Sequence
from html import escape
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, paragraph
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from processing.markdown import PICTURE
from processing.page import Block

from . import html, latex
from .runs import FORMULA, TEX_SIGN

_CODE_SPAN = r"(?<![`\\])(?:`[^`\n]++`|``(?:[^`\n]|`(?!`))++``)(?!`)"
_RULER = r"(?=[^\n|]*+\|)(?=[^\n-]*+-)[\ \t|:-]++$"  # under a table's head
_HTML_TABLE = r"(?i:<table\b[^<>]*+>(?=\s*+(?:<(?:t[dhrbf]|c[ao]|t?\Z)|\Z)))"
_DISPLAY_PART = r"(?:(?!\$\$|\n\n)(?s:.))"
_PIECE = re.compile(
    rf"""(?P<fence> ^[\ \t]*+ (?P<ticks>`{{3,}}+|~{{3,}}+) (?P<info>[^`\n]*+) (?:\n|\Z)
           (?P<code>(?s:.*?)) (?: ^[\ \t]*+ (?P=ticks) [`~]*+ [\ \t]*+ $ | \Z ) )
       | (?P<formula> ^[\ \t]*+
           (?: \$\$ (?P<dollars> {_DISPLAY_PART}++ ) (?: \$\$ [\ \t]*+ $ | \Z )
             | \$\$ \n (?P<spaced> (?: (?!\$\$) (?s:.) )++ ) (?<=\S\n) \$\$
             | \\\[ (?![\d,\ -]++\\\]) (?P<brackets> (?: (?!\\\]|\n\n|\n[\ \t]*+\\\[) (?s:.) )++ )
               (?: \\\] [\ \t]*+ $ | \Z )
             | (?P<environment> \\begin\{{(?P<name>(?:equation|align|gather|multline)\*?)\}}
               (?s:.*?) (?: \\end\{{(?P=name)\}} | \Z ) ) )
           | (?: ^\$\$ | \$\$ (?={_DISPLAY_PART}*?(?:=|{TEX_SIGN})) ) (?={_DISPLAY_PART}*?\n)
             (?P<among_text> (?: (?!\n\n) [^$] )++ ) \$\$ )
       | (?P<pipes> ^ (?: [^\n|]*+\|.*+\n{_RULER} | [\ \t]*+\|[^\n|]*+\|.*\|[\ \t]*+$ )
           (?: \n[^\n|]*+\|.*+ )*+ )
       | (?P<html> {_HTML_TABLE} )
       | (?P<pre> <pre\b[^<>]*+>(?<!`<pre>) (?s:.*?) (?:</pre>|\Z) )
       | (?P<latex> {latex.TABLE_START.pattern} )
       | (?P<caption> \\caption\{{ (?: [^{{}}\n] | \{{[^{{}}\n]*+\}} )*+ \}} )
       | (?P<float> \\(?:begin|end)\{{(?:table\*?|center)\}} (?:\[[!htbpH]*+\])?
           | \\centering\b | \\label\{{[^{{}}\n]*+\}}(?=\s*+\\(?:begin|end|centering|resizebox))
           | \\resizebox (?:\{{[^{{}}\n]*+\}}){{2}} \{{%? (?=\s*+\\begin)
           | %?\s?\}} (?=\s*+\\(?:end\{{table|caption)) )
       | {_CODE_SPAN} | \$\$ [^$\n]++ \$\$""",
    re.VERBOSE | re.M,
)
_WRAPPED_TABLE = re.compile(rf"{_HTML_TABLE}|{latex.TABLE_START.pattern}")
_PIPE = re.compile(r"\\.|\|")
_PIPE_OUTSIDE_SPANS = re.compile(rf"{FORMULA.pattern} | {_CODE_SPAN} | \\. | \|", re.VERBOSE)
# CommonMark does not close `**Total:**12`, which is the usual form in Chinese and Japanese.
_TIGHT_BOLD = r"(?<![\w*]) \*\* (?P<bold> \w [\w\ ]*+ [^\w\s*\\$`<>&] ) \*\* (?=\w)"
# Inline text that CommonMark would get wrong.
_INLINE = re.compile(
    rf"""(?P<literal> {FORMULA.pattern} | (?<=[0-9A-Za-z])\*++(?=[0-9]) | (?<=[0-9])\*(?=[A-Za-z])
           | __++ )
       | \[ (?P<address>[^\[\]\s]++) \]\( (?:https?://|mailto:)? (?P=address) /? \)
       | !\[ (?P<picture>[^\[\]]*+) \]\( [^()\n]*+ \) | (?P<comment>{re.escape(PICTURE)})
       | {_TIGHT_BOLD} | {html.TAG.pattern}""",
    re.VERBOSE,
)
# Models carry these habits of Markdown into their HTML tables.
_MARKDOWN_IN_HTML = re.compile(
    rf"""{FORMULA.pattern} | \\(?P<escaped>[$%])
       | (?<![\w*]) \*\* (?=\S) (?P<bold>[^*<>\n\\]++) (?<=\S) \*\* (?![\w*])""",
    re.VERBOSE,
)
# A tag that the answer's end has cut short.
_CUT_TAG = re.compile(
    r"^[ \t]*+<(?:t|ta|tab|tabl|di?|im?)\Z|<(?:table|div|img)(?: [\w-]*+(?:=[^<>\n]*+)?)?\Z", re.M
)
_MOST_NESTING = 16  # of lists and quotations; markdown-it drops what is nested over 20 deep


def parse_markdown(text: str, is_unwrapped: bool = False) -> list[Block]:
    """`is_unwrapped` says that a fence around this text was taken off, which is done only once."""
    text = _CUT_TAG.sub("", text.replace("\r\n", "\n"))
    blocks: list[Block] = []
    tags = html.markup_tags(text)
    done = at = 0
    while piece := _PIECE.search(text, at):
        at = piece.end()
        if piece.lastgroup:  # a code span or a formula within a line is only passed over
            found, at = _parse_piece(piece, is_unwrapped)
            blocks += [*_prose(text[done : piece.start()], tags), *found]
            done = at
    return [*blocks, *_prose(text[done:], tags)]


def _parse_piece(piece: re.Match[str], is_unwrapped: bool) -> tuple[list[Block], int]:
    """The blocks that begin with this match, and where they end."""
    text, (start, end) = piece.string, piece.span()
    match piece.lastgroup:
        case "fence":
            return _fenced(piece["info"].strip(), piece["code"], is_unwrapped), end
        case "formula":
            forms = "dollars", "spaced", "brackets", "environment", "among_text"
            source = next(filter(None, piece.group(*forms)))
            return [Block("formula", source.strip())] if source.strip() else [], end
        case "pipes":
            return _pipe_table(piece[0]), end
        case "html":
            end = html.end_of_table(text, start)
            return html.parse_html(_MARKDOWN_IN_HTML.sub(_as_html, text[start:end])), end
        case "pre":
            return html.parse_html(piece[0]), end
        case "latex":
            end = latex.end_of_table(text, start)
            return latex.parse_table(text[start:end]), end
        case "caption":
            return [latex.parse_text(piece[0])], end
    return [], end


def _as_html(found: re.Match[str]) -> str:
    return f"<b>{found['bold']}</b>" if found["bold"] else found["escaped"] or found[0]


def _fenced(info: str, code: str, is_unwrapped: bool) -> list[Block]:
    """Code, unless the fence only wraps the page's Markdown or one of its tables."""
    language, _, rest = info.partition(" ")
    wraps_a_table = (
        language.lower() in ("", "html", "latex", "tex")
        and code.lstrip().startswith(("<", "\\"))
        and _WRAPPED_TABLE.search(code)
    )
    if not is_unwrapped and (wraps_a_table or info in ("markdown", "md")):
        return parse_markdown(code, is_unwrapped=True)
    if rest or not re.fullmatch(r"(?:[a-zA-Z][\w+#-]*)?", language):  # it is the code's first line
        language, code = "", f"{info}\n{code}"
    code = textwrap.dedent(code).strip("\n")
    return [Block("code", code, language=language)] if code.strip() else []


def _prose(text: str, tags: set[str]) -> list[Block]:
    return html.parse_html(_PARSER.render(text, {"tags": tags})) if text.strip() else []


def _pipe_table(text: str) -> list[Block]:
    head, *lines = text.split("\n")
    if lines and re.match(_RULER, lines[0]):
        width = len(_cells(lines.pop(0), _PIPE))
    else:
        width = len(_cells(head, _PIPE))
    rows, environment = [], {"tags": html.markup_tags(text)}
    for line in head, *lines:
        cells = _cells(line, _PIPE)
        if len(cells) > width:  # a bar in a formula or in code may be the cause
            cells = _cells(line, _PIPE_OUTSIDE_SPANS)
        rendered = (_PARSER.renderInline(cell, environment) for cell in cells)
        rows.append("<tr>" + "".join(f"<td>{cell}</td>" for cell in rendered))
    return html.parse_html(f"<table>{''.join(rows)}</table>")


def _cells(line: str, pattern: re.Pattern[str]) -> list[str]:
    line = line.strip().removeprefix("|")
    bars = [found.start() for found in pattern.finditer(line) if found[0] == "|"]
    cells = [line[a + 1 : b] for a, b in zip([-1, *bars], [*bars, len(line)], strict=True)]
    return [cell.strip().replace("\\|", "|") for cell in (cells if cells[-1] else cells[:-1])]


def _inline_rule(state: StateInline, silent: bool) -> bool:
    if not (found := _INLINE.match(state.src, state.pos, state.posMax)):
        return False
    if found["comment"] or found["picture"] is not None:
        markup = f'<img alt="{escape(found["picture"] or "")}">'
    elif found["bold"]:
        markup = f"<b>{found['bold']}</b>"
    elif (found["name"] or "").lower() in state.env["tags"]:
        markup = found[0]
    else:
        markup = escape(found["address"] or found[0])
    if not silent:
        state.push("html_inline", "", 0).content = markup
    state.pos = found.end()
    return True


def _too_deep_rule(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    return state.level > _MOST_NESTING and paragraph(state, start, end, silent)


def _list_item(_renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    """Keeps the marker as written: a number may be out of turn, and "+" may be a sign."""
    return f'<li data-marker="{tokens[index].info}{tokens[index].markup}">'


def _parser() -> MarkdownIt:
    """With no links, which stay the text that they are, and no code by indent alone."""
    parser = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable("strikethrough")
    parser.disable(["link", "image", "autolink", "reference", "code"])
    parser.inline.ruler.before("escape", "document_text", _inline_rule)
    parser.block.ruler.before("fence", "too_deep", _too_deep_rule)
    parser.add_render_rule("list_item_open", _list_item)
    return parser


_PARSER = _parser()
