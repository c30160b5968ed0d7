"""The page model: a page's words with their boxes, and the lines, blocks and tables they make.

All of these are named tuples, so `json.dumps` writes a page and pydantic reads it back.

Text is plain Unicode and never markup. A raised digit is a superscript ("512²"), a ticked box is
`TICKED`, and `STRIKE` follows each letter that is struck out.
"""

from collections.abc import Iterable
from typing import Literal, NamedTuple

# Left, top, right and bottom, from the top left of the upright page: in points, or in the pixels
# of a picture.
Box = tuple[float, float, float, float]
Origin = Literal["text_layer", "ocr"]
Kind = Literal["heading", "paragraph", "list", "table", "formula", "code", "picture"]
Style = Literal["bold", "italic", "code", "formula", "superscript", "subscript"]

STRIKE = "\u0336"  # COMBINING LONG STROKE OVERLAY
UNKNOWN = "\ufffd"  # a glyph whose font does not say which letter it is
TICKED, UNTICKED = "\u2612", "\u2610"


def around(boxes: Iterable[Box]) -> Box:
    """The smallest box that holds them all."""
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


class Word(NamedTuple):
    """Letters with no space among them."""

    text: str
    box: Box  # as high as its line, whatever its letters
    # Where each character but the first begins, in shares of the word's length. Empty: evenly.
    cuts: tuple[float, ...] = ()
    turn: int = 0  # quarter turns clockwise: 0 reads to the right, and 1 reads downwards
    size: float = 0  # of its font, if that is known
    is_bold: bool = False
    is_hidden: bool = False  # the invisible text that a scanner lays over a scan's print
    is_ocr: bool = False  # whether our own OCR read it

    def part(self, start: int, stop: int) -> Box:
        """The box of `text[start:stop]`."""
        count = len(self.text)
        edges = (0, *(self.cuts or (n / count for n in range(1, count))), 1)
        shares = edges[start : stop + 1]
        first, last = min(shares), max(shares)
        if self.turn >= 2:
            first, last = 1 - last, 1 - first
        left, top, right, bottom = self.box
        if self.turn % 2:
            return left, top + first * (bottom - top), right, top + last * (bottom - top)
        return left + first * (right - left), top, left + last * (right - left), bottom


class Line(NamedTuple):
    """Words that follow each other with no wide gap: a line of prose, a label or a cell's line."""

    words: tuple[Word, ...]

    @property
    def text(self) -> str:
        return " ".join(word.text for word in self.words)

    @property
    def box(self) -> Box:
        return around(word.box for word in self.words)


class Mark(NamedTuple):
    """The style of `text[start:stop]`. Marks never overlap, and a formula's includes its `$`s."""

    start: int
    stop: int
    style: Style


class Cell(NamedTuple):
    """A table's cell. `row` and `column` count from 0, and name its top left corner."""

    text: str
    row: int
    column: int
    row_span: int = 1
    column_span: int = 1
    is_head: bool = False
    box: Box | None = None
    marks: tuple[Mark, ...] = ()


class Table(NamedTuple):
    """A table's cells, row by row. An empty cell may be left out."""

    cells: tuple[Cell, ...]

    def grid(self) -> list[list[Cell | None]]:
        """The cell that covers each place, by row and column."""
        height = max((cell.row + cell.row_span for cell in self.cells), default=0)
        width = max((cell.column + cell.column_span for cell in self.cells), default=0)
        grid: list[list[Cell | None]] = [[None] * width for _ in range(height)]
        for cell in self.cells:
            for row in grid[cell.row : cell.row + cell.row_span]:
                row[cell.column : cell.column + cell.column_span] = [cell] * cell.column_span
        return grid


class Block(NamedTuple):
    """A heading, a paragraph, one item of a list, a table, a formula, code or a picture."""

    kind: Kind
    text: str = ""  # with no list marker; LaTeX for a formula; empty for a table
    level: int | None = None  # from 1: a heading's, or how deep a list's item is nested
    box: Box | None = None
    table: Table | None = None
    marker: str = ""  # of a list's item: "-", or its number as "3."; ">" for a quotation
    language: str = ""  # of code
    marks: tuple[Mark, ...] = ()


class Page(NamedTuple):
    """What a page says, from its PDF's own text or from OCR."""

    origin: Origin
    size: tuple[float, float] = (0, 0)
    rows: tuple[tuple[Line, ...], ...] = ()  # in reading order: the lines that stand side by side
    blocks: tuple[Block, ...] = ()  # in reading order, without the margins
    margins: tuple[str, ...] = ()  # running heads and feet
    flaw: str | None = None  # why the words or blocks are not all that a reader sees
    samples: tuple[tuple[str, Word], ...] = ()  # a few words of each font, for OCR to check
    has_all_words: bool = True  # even so, if its only flaw is in its layout

    @property
    def is_sound(self) -> bool:
        """Whether the blocks can stand for the page."""
        return self.flaw is None

    @property
    def lines(self) -> list[Line]:
        return [line for row in self.rows for line in row]

    @property
    def words(self) -> list[Word]:
        return [word for line in self.lines for word in line.words]

    @property
    def text(self) -> str:
        """The visible words, margins included: a row on each line, with tabs between its cells."""
        rows = ([line.text for line in row if not line.words[0].is_hidden] for row in self.rows)
        return "\n".join("\t".join(row) for row in rows if row)
