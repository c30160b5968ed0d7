"""LaTeX's tables as Markdown's."""

import re
from collections.abc import Iterator

import regex
from pylatexenc.latex2text import LatexNodes2Text

from processing import markdown

_GROUP = r"(?(DEFINE)(?<group>\{(?:[^{}\\]++|\\.|(?&group))*+\}))"
_OPTION = r"(?:\s*\[[^\]\n]*\])?"
_BEGIN = rf"\\begin\{{(?:tabular[*x]\}}(?&group)|(?:tabular|longtable)\}}){_OPTION}\s*(?&group)?"
_END = r"\\end\{(?:tabular[*x]?|longtable)\}"


def _pattern(source: str) -> "regex.Pattern[str]":
    return regex.compile(f"(?:{source}){_GROUP}", regex.S)


_EDGE = _pattern(rf"(?<begin>{_BEGIN})|{_END}")
_FLOAT = _pattern(
    rf"\\(?:begin|end)\{{(?:table\*?|center)\}}{_OPTION}|\\centering\b|\\label(?&group)"
    r"|\\caption(?<caption>(?&group))"
)
_RULE = _pattern(
    r"\\(?:hline|hdashline|(?:top|mid|bottom)rule|addlinespace|endhead|endfirsthead)(?![a-zA-Z])"
    rf"|\\(?:cline|cmidrule(?:\(\w*\))?|(?:row|cell)color{_OPTION})(?&group)"
)
# Rows and cells end only outside braces and inner environments.
_PIECE = _pattern(
    r"(?<row>\\\\(?:\[[\d.]+[a-z]{2}\])?|\\tabularnewline)|(?<cell>&)"
    r"|\\begin(?<name>\{\w+\}).*?\\end\g<name>|(?&group)|\\.|[^\\&{]+|."
)
_SPAN = _pattern(
    rf"\\multi(?<axis>column|row){_OPTION}\{{(?<count>-?\d{{1,3}})\}}(?:\*|(?&group)){_OPTION}"
    r"(?<content>(?&group))"
)
_MATH = re.compile(r"((?<!\\)\$(?=\S)(?:[^$\\]|\\.)+(?<=\S)\$(?!\d))")
_BREAK = re.compile(r"\\\\|\\newline\b|\\(?:makecell|shortstack|thead)(?:\[\w*\])?")
_SYMBOLS = {r"\checkmark": "\u2713", r"\textbullet": "\u2022", r"\textless": "<"}
_SYMBOLS |= {r"\textgreater": ">", r"\textbar": "|", r"\textbackslash": "\u29f5"}
_TO_TEXT = LatexNodes2Text(strict_latex_spaces=True)


def with_markdown_tables(text: str) -> str:
    """A table that was cut short keeps the rows that it has."""
    if not _EDGE.search(text):
        return text
    text = _FLOAT.sub(lambda found: _cell_text(found["caption"] or ""), text)
    parts, depth, start = [""], 0, 0  # prose and tables in turn
    for edge in _EDGE.finditer(text):
        parts[-1] += text[start : edge.start()]
        before, start = depth, edge.end()
        depth = depth + 1 if edge["begin"] else max(0, depth - 1)
        if before + depth == 1:
            parts.append("")
        elif depth:  # an inner table only breaks a cell's lines
            parts[-1] += "{" if edge["begin"] else "}"
    parts[-1] += text[start:]
    parts[1::2] = [f"\n\n{_table(body)}\n\n" for body in parts[1::2]]
    return "".join(parts)


def _rows(body: str) -> Iterator[list[str]]:
    row = [""]
    for piece in _PIECE.finditer(_RULE.sub("", body)):
        if piece["row"]:
            yield row
            row = [""]
        elif piece["cell"]:
            row.append("")
        else:
            row[-1] += piece[0]
    yield row


def _table(body: str) -> str:
    """Markdown has no spans. A head is repeated over its columns, and other text stands once."""
    rows: list[list[str]] = []
    for cells in _rows(body):
        row = []
        for cell in cells:
            span = _SPAN.search(cell)
            width = int(span["count"]) if span and span["axis"] == "column" else 1
            row += [text := _cell_text(cell), *["" if rows else text] * (width - 1)]
        if len(cells) > 1 or any(row):
            rows.append(row)
    return markdown.table(rows)


def _cell_text(cell: str) -> str:
    while (inner := _SPAN.sub(r"\g<content>", cell)) != cell:
        cell = inner
    parts = _MATH.split(cell)
    formulas, parts[1::2] = parts[1::2], ["\ue000"] * (len(parts) // 2)
    # A model leaves some of these bare, and LaTeX would drop them or all that follows.
    source = re.sub(r"(?<!\\)[%$&#]", r"\\\g<0>", _BREAK.sub(" ", "".join(parts)))
    source = re.sub(r"\\[a-z]+", lambda macro: _SYMBOLS.get(macro[0], macro[0]), source)
    try:
        text = markdown.inline(_TO_TEXT.latex_to_text(source).replace("\u29f5", "\\"))
    except Exception:  # pylatexenc raises many types, for a macro that lacks its arguments
        text = markdown.inline(source)
    return re.sub("\ue000", lambda _: " ".join(formulas.pop(0).split()) if formulas else "", text)
