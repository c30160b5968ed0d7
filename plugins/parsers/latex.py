"""LaTeX's tables as blocks. A macro that is not known keeps its text."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from pylatexenc.latex2text import LatexNodes2Text

from processing.markdown import MOST_COLUMNS
from processing.page import Block, Cell

from . import tables
from .runs import FORMULA, Run, RunStyle, formula, styled

_ENVIRONMENT = r"\{(?:tabular[*xy]?|longtable)\}"
TABLE_START = re.compile(rf"\\begin{_ENVIRONMENT}")
_TABLE_EDGE = re.compile(rf"\\(begin|end){_ENVIRONMENT}")
_NESTING = re.compile(r"(?P<open>\{|\\begin\{[\w*]+\})|(?P<close>\}|\\end\{[\w*]+\})|\\.", re.S)
_ROW_END = r"\\\\\*?(?:\[-?[\d.]+[a-z]{2}\])?|\\tabularnewline"
_SEPARATOR = re.compile(rf"(?P<row>{_ROW_END})|(?P<cell>&)|\\.|\{{", re.S)
_TOKEN = re.compile(
    rf"""(?P<formula>{FORMULA.pattern}) | (?P<line>{_ROW_END})
       | \\(?:begin|end)\{{(?P<environment>[\w*]+)\}}
       | (?P<accented> \\[`'^"~=.](?:[a-zA-Z]|\{{\\?[a-zA-Z]\}}) | \\[cHkruv]\{{[a-zA-Z]\}} )
       | \\(?P<macro>[a-zA-Z]+)\*? | \\(?P<escaped>.) | (?P<text>[^\\{{}}$]+|[\\$]) | [{{}}]""",
    re.VERBOSE | re.S,
)
_OPTION = re.compile(r"\s*\[[^\[\]\n]{0,30}\]|\((?:lr?|r)\)")
_ARGUMENT = re.compile(r"\s*(?:(\{)|\*)")
_SPAN = re.compile(r"\\multi(column|row)(?:\[\w\])?\s*\{(\d{1,3})\}")

_STYLES: dict[str, RunStyle] = {
    "textbf": "bold",
    "textit": "italic",
    "emph": "italic",
    "texttt": "code",
    "textsuperscript": "superscript",
    "tnote": "superscript",
    "textsubscript": "subscript",
    "sout": "struck",
    "st": "struck",
    "cancel": "struck",
}
# Macros that print nothing of their own, by how many of their arguments are settings.
_SETTINGS = {
    name: count
    for count, names in enumerate(
        [
            "hline hdashline toprule midrule bottomrule addlinespace endhead endfirsthead endfoot "
            "endlastfoot makecell shortstack thead centering raggedright raggedleft arraybackslash",
            "cline cdashline cmidrule rowcolor cellcolor color textcolor colorbox hspace vspace "
            "label parbox rotatebox raisebox scalebox phantom hphantom vphantom noalign Xhline",
            "multicolumn multirow rule resizebox setlength",
            "specialrule",
        ]
    )
    for name in names.split()
}
# Macros that only change the look of their text. A space after one is not printed.
_LOOKS = re.compile(
    r"text(?:rm|sf|sc|sl|up|md|normal)?|math(?:rm|bf|it)|[mf]box|u(?:nder)?line|bf|it|em|rm|tt"
    r"|bfseries|itshape|ttfamily|tiny|small|(?:script|footnote|normal)size|(?i:large|huge)"
)
_ENVIRONMENT_SETTINGS = {"tabular*": 2, "tabularx": 2, "tabulary": 2}
_ENVIRONMENT_SETTINGS |= dict.fromkeys(["tabular", "longtable", "array", "minipage"], 1)
_SYMBOLS = {"checkmark": "\u2713", "textbullet": "\u2022", "textless": "<", "textgreater": ">"}
_SYMBOLS |= {"textbar": "|", "textbackslash": "\\", "textminus": "\u2212", "newline": " "}
_SYMBOLS |= {"textasciitilde": "~", "textunderscore": "_", "par": " ", "item": " "}
_SYMBOLS |= {"euro": "\u20ac", "pounds": "\u00a3", "ldots": "\u2026", "dots": "\u2026"}
_ESCAPES = {",": " ", ";": " ", ":": " ", "!": "", "-": ""}
_TO_TEXT = LatexNodes2Text()


def end_of_table(text: str, start: int) -> int:
    """Where the table that opens at `start` ends."""
    depth = 0
    for edge in _TABLE_EDGE.finditer(text, start):
        depth += 1 if edge[1] == "begin" else -1
        if not depth:
            return edge.end()
    return len(text)


def parse_table(source: str) -> list[Block]:
    """A `tabular` or its like, from its `\\begin` on."""
    body = _TABLE_EDGE.sub(lambda edge: "" if edge.end() == len(source) else edge[0], source)
    return tables.table(_grid(body))


def parse_text(source: str) -> Block:
    text, marks = styled(_Text(source).runs())
    return Block("paragraph", text, marks=marks)


def _grid(body: str) -> Iterator[list[tables.Place]]:
    """LaTeX leaves out the places that `\\multicolumn` covers, and writes `\\multirow`'s empty."""
    rows_left: dict[int, int] = {}  # by column, of its latest `\multirow`
    for sources in _rows(body):
        cells = [tables.cell(_Text(source).runs()) for source in sources]
        if len(cells) == 1 and not cells[0].text:  # only a rule
            continue
        places: list[tables.Place] = []
        for source, cell in zip(sources, cells, strict=True):
            spans = {axis: int(count) for axis, count in _SPAN.findall(source)}
            start = len(places)
            stop = max(start + 1, min(start + spans.get("column", 1), MOST_COLUMNS))
            for column in range(start, stop):
                places.append(_place(cell, column == start, rows_left.get(column, 0) > 0))
                left = rows_left[column] if places[-1] == "up" else spans.get("row", 1)
                rows_left[column] = left - 1
        yield places


def _place(cell: Cell, is_first: bool, is_under_a_span: bool) -> tables.Place:
    if is_under_a_span and not cell.text:
        return "up"
    return cell if is_first else "left"


def _rows(body: str) -> Iterator[list[str]]:
    """Each cell's source. Rows and cells end only outside braces and inner environments."""
    ends, row, start, at = _group_ends(body), [], 0, 0
    while found := _SEPARATOR.search(body, at):
        at = ends.get(found.start(), found.end())
        if found.lastgroup:
            row.append(body[start : found.start()])
            start = at
        if found["row"]:
            yield row
            row = []
    yield [*row, body[start:]]


def _group_ends(source: str) -> dict[int, int]:
    """Where each group or environment ends, by its start. One that is never closed is left out."""
    ends: dict[int, int] = {}
    braces: list[int] = []
    environments: list[int] = []
    for found in _NESTING.finditer(source):
        starts = braces if len(found[0]) == 1 else environments
        if found["open"]:
            starts.append(found.start())
        elif found["close"] and starts:
            ends[starts.pop()] = found.end()
    return ends


class _Text:
    """Reads a cell or a caption from left to right."""

    def __init__(self, source: str) -> None:
        self._source, self._ends, self._at = source, _group_ends(source), 0
        self._styles: list[RunStyle] = [None]  # of each group that is open
        self._next_style: RunStyle = None  # of the group that comes next
        self._inserts: dict[int, str] = {}  # what to write after the group that ends there

    def runs(self) -> Iterator[Run]:
        while token := _TOKEN.match(self._source, self._at):
            self._at = token.end()
            if token["formula"]:
                yield formula(token[0])
            else:
                yield Run(self._text(token).replace("\n", " "), self._styles[-1])

    def _text(self, token: re.Match[str]) -> str:
        if token["macro"]:
            return self._macro(token["macro"])
        if token["text"]:
            text = token[0].replace("---", "\u2014").replace("--", "\u2013")
            # A tilde ties two words. With no word before it, it means "about".
            return re.sub(r"(?<=\S)~", " ", text)
        if token["accented"]:
            return _symbol(token[0]) or token[0]
        if token["escaped"]:
            return _ESCAPES.get(token["escaped"], token["escaped"])
        if token[0] == "{":
            self._styles.append(self._next_style or self._styles[-1])
            self._next_style = None
            return ""
        if token[0] == "}":
            if len(self._styles) > 1:
                self._styles.pop()
            return self._inserts.get(self._at, " " * self._source.startswith("{", self._at))
        if token[0].startswith("\\begin"):
            self._skip_settings(_ENVIRONMENT_SETTINGS.get(token["environment"], 0))
        return " "

    def _macro(self, name: str) -> str:
        has_argument = self._source.startswith("{", self._at)
        if name in _STYLES:
            self._next_style = _STYLES[name] if has_argument else None
            return ""
        if name in _SETTINGS:
            self._skip_settings(_SETTINGS[name])
            return ""
        if _LOOKS.fullmatch(name):
            return ""
        if symbol := _SYMBOLS.get(name) or _symbol(f"\\{name}"):
            self._at += self._source.startswith(" ", self._at) and symbol in "\u2212\u00df"
            return symbol
        if not has_argument:
            return f"\\{name}"
        # Spaces keep the digits of an unknown macro's text apart from those around it.
        is_fraction = name.endswith("frac")
        self._inserts[self._ends.get(self._at, -1)] = "/" if is_fraction else " "
        return " "

    def _skip_settings(self, count: int) -> None:
        """Passes so many arguments, and the options among them."""
        for left in range(count, -1, -1):
            while option := _OPTION.match(self._source, self._at):
                is_setting = left or self._source.startswith("{", option.end())
                if not (is_setting or re.search(r"\d(?:pt|e[xm]|[cm]m)\]", option[0])):
                    break  # as in `\hline [1] Smith`
                self._at = option.end()
            if left and (argument := _ARGUMENT.match(self._source, self._at)):
                self._at = self._ends.get(argument.start(1), argument.end())


@lru_cache(maxsize=1024)
def _symbol(source: str) -> str:
    """The one character that a macro prints, or a space for one that only leaves room."""
    with suppress(Exception):  # pylatexenc raises many types, for a macro that lacks its arguments
        text = str(_TO_TEXT.latex_to_text(source))
        return " " if text.isspace() else text if len(text) == 1 and text != "/" else ""
    return ""
