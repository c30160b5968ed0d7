"""A model's table, checked against where the page prints its words.

The page's own idea of the table is a guess too, so it is no part of the check. Only what holds for
any table is used: a row's words stand above the next row's, and a column's stand under its head.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from statistics import median_low

from processing.page import Block, Box, Cell, Table, around

from .misreadings import pair
from .passages import Edit, Passage
from .printed import Printed, holds
from .tokens import is_figure

_Extent = tuple[float, float]  # left and right
_MOST_HEAD_ROWS = 3
_LEAST_COVERED = 0.8  # of a table's words, by the page's own tables that replace it


class WrittenTable:
    """The passages of one of the model's tables, and the page that they were read from."""

    def __init__(self, passages: Sequence[Passage], printed: Printed) -> None:
        self._printed, self.block = printed, passages[0].block
        self._cells = {passage: passage.cell for passage in passages if passage.cell}
        filled = (passage for passage in passages if passage.tokens)
        self._rows = [[*row] for _, row in groupby(filled, lambda each: self._cells[each].row)]
        first_figures = (n for n, row in enumerate(self._rows) if any(map(_is_figure, row)))
        head_rows = next(first_figures, 1)
        head_rows = head_rows if 1 < head_rows <= _MOST_HEAD_ROWS else 1
        self._heads = {passage for row in self._rows[:head_rows] for passage in row}
        self._body = self._rows[head_rows:]

    @property
    def found(self) -> list[int]:
        return [place for passage in self._cells for place in passage.found]

    def match_by_rows(self) -> None:
        """Looks for the words again, row by row, since a table repeats its values."""
        printed, tokens = self._printed, self._printed.tokens
        known = ([tokens[at].level for each in row for at in each.found] for row in self._rows)
        level = median_low(next(filter(None, known), [0]))
        printed.claim(self.found, None)
        copies: dict[str, list[tuple[int, int]]] = defaultdict(list)  # by key: level and place
        free: Counter[int] = Counter()  # by level
        for place in filter(printed.is_free, range(len(tokens))):
            copies[tokens[place].key].append((tokens[place].level, place))
            free[tokens[place].level] += 1
        for each in copies.values():
            each.sort()
        for number, row in enumerate(self._rows):
            keys = [token.key for passage in row for token in passage.tokens]
            taken = [_take(copies[key], level, number == 0) for key in keys if copies[key]]
            shares = Counter(own for own, _ in taken)
            level = median_low(shares.elements()) if taken else level
            # A copy from a line that is mostly another row's stands in for a misread word.
            mine = {own for own, count in shares.items() if own == level or 2 * count > free[own]}
            for own, place in taken:
                if own in mine:
                    free[own] -= 1
                else:
                    back = copies[tokens[place].key]
                    back.insert(bisect_left(back, (own, place)), (own, place))
            self._share_out(row, [place for own, place in taken if own in mine])
            level += 1

    def _share_out(self, row: list[Passage], places: list[int]) -> None:
        """Gives a row's words to its cells.

        Of two that are equal, a cell gets the one that follows its last word, or else the left one.
        """
        printed, left = self._printed, set(places)
        by_key = defaultdict(list)
        for place in sorted(places, key=lambda at: (-printed.tokens[at].upright[0], -at)):
            by_key[printed.tokens[place].key].append(place)
        for passage in row:
            passage.places = [None] * len(passage.tokens)
            for index, token in enumerate(passage.tokens):
                copies = by_key[token.key]
                while copies and copies[-1] not in left:
                    copies.pop()
                if not copies:
                    continue
                place, last = copies[-1], passage.place(index - 1)
                if last is not None and last + 1 in left and printed.are_together(last, last + 1):
                    place = last + 1 if printed.tokens[last + 1].key == token.key else place
                passage.places[index] = place
                left.remove(place)
            passage.put_in_order()
            printed.claim(passage.found, self.block)

    def pair_lost_cells(self, only_figures: bool) -> None:
        """Pairs a cell that has no right word with the free words at its row and column."""
        printed, columns = self._printed, self._extents([*self._cells])
        by_level = defaultdict(list)
        for places in printed.free_stretches():
            by_level[printed.tokens[places[0]].level].append(places)
        for row in self._rows:
            levels = {printed.tokens[place].level for each in row for place in each.found}
            free = [(printed.extent(places), places) for at in levels for places in by_level[at]]
            for passage in row:
                column = columns.get(self._cells[passage].column)
                if passage.found or not column or (only_figures and not _is_figure(passage)):
                    continue
                there = [places for box, places in free if _overlap(column, (box[0], box[2]))]
                if len(there) == 1 and printed.is_free(there[0][0]):
                    pair(passage, range(len(passage.tokens)), printed, there[0])

    def excuse_repeats(self) -> None:
        """Markdown has no spans, so a model may repeat a head or a label that is printed once."""
        texts = {(cell.row, cell.column): cell.text for cell in self._cells.values()}
        for passage, cell in self._cells.items():
            beside = [(0, -1), (0, 1), (-1, 0), (1, 0)]
            is_repeat = any(
                texts.get((cell.row + a, cell.column + b)) == cell.text for a, b in beside
            )
            if is_repeat and self._may_span(passage):
                passage.settled.update(range(len(passage.tokens)))

    def _may_span(self, passage: Passage) -> bool:
        return passage in self._heads or not (_is_value(passage) and self._cells[passage].column)

    def misplaced(self) -> Passage | None:
        """A cell that the page prints in another row or column."""
        return next(self._in_another_row(), None) or next(self._in_another_column(), None)

    def _in_another_row(self) -> Iterator[Passage]:
        """Each cell that is printed level with, or above, a cell of an earlier row."""
        lowest: dict[int, int] = defaultdict(int)  # by the row that cells end before
        next_rows: dict[int, int] = {}  # by column: the next row that has other text
        texts: dict[int, str] = {}
        levels: dict[Passage, list[int]] = {}
        end = max(cell.row + cell.row_span for cell in self._cells.values())
        stops: dict[int, int] = {}
        for passage in (passage for row in reversed(self._body) for passage in row):
            cell = self._cells[passage]
            if texts.get(cell.column) != cell.text:
                stops[cell.column] = next_rows.get(cell.column, end)
            texts[cell.column], next_rows[cell.column] = cell.text, cell.row
            if passage.found:
                levels[passage] = [self._printed.tokens[place].level for place in passage.found]
                # A label may be meant for the empty cells under it too.
                stop = stops[cell.column] if self._may_span(passage) else cell.row + cell.row_span
                lowest[stop] = max(lowest[stop], *levels[passage])
        for row in range(1, end):
            lowest[row] = max(lowest[row], lowest[row - 1])
        for passage, own in reversed(levels.items()):
            if min(own) <= lowest[self._cells[passage].row]:
                yield passage

    def _in_another_column(self) -> Iterator[Passage]:
        """Each cell that is printed among another column's cells, or under another's head."""
        width = 1 + max(cell.column for cell in self._cells.values())
        # A label in a row that is mostly empty, such as "Total", may stand anywhere.
        values = [
            passage
            for row in self._body
            for passage in row
            if passage.found
            and self._cells[passage].column_span == 1
            and len(row) > 1
            and (_is_value(passage) or (len(row) > 2 and 2 * len(row) > width))
        ]
        columns = self._extents(values)
        heads = self._extents(self._lowest_heads())
        if len(heads) > 2 and all(
            b[0] < a[0] for a, b in pairwise(heads[n] for n in sorted(heads))
        ):
            heads = {}  # it is read from the right
        for passage in values:
            column, extent = self._cells[passage].column, self._extent(passage)
            is_at_home = _overlap(extent, columns[column])
            if not is_at_home and any(_overlap(extent, other) for other in columns.values()):
                yield passage
            if _is_value(passage) and not _overlap(extent, heads.get(column, (0, 0))):
                before, after = heads.get(column - 1), heads.get(column + 1)
                if (before and extent[0] < before[1]) or (after and extent[1] > after[0]):
                    yield passage

    def _lowest_heads(self) -> list[Passage]:
        """The head of each column, if it is that column's alone."""
        heads = {cell.column: each for each, cell in self._cells.items() if each in self._heads}
        texts = {column: passage.text for column, passage in heads.items()}
        return [
            passage
            for column, passage in heads.items()
            if self._cells[passage].column_span == 1
            and passage.text not in (texts.get(column - 1), texts.get(column + 1))
        ]

    def _extent(self, passage: Passage) -> _Extent:
        left, _, right, _ = self._printed.extent(passage.found)
        return left, right

    def _extents(self, passages: Sequence[Passage]) -> dict[int, _Extent]:
        """Where most of these cells are printed, for each column."""
        columns = defaultdict(list)
        for passage in passages:
            if passage.found and self._cells[passage].column_span == 1:
                columns[self._cells[passage].column].append(self._extent(passage))
        return {
            column: (median_low(left for left, _ in own), median_low(right for _, right in own))
            for column, own in columns.items()
        }

    def move_under_heads(self) -> bool:
        """Moves each value to the column of the head over it, if that alone puts all right."""
        heads, before = self._extents(self._lowest_heads()), dict(self._cells)
        unprinted = []  # marks that the model added to fill the columns that it had miscounted
        for passage in (each for row in self._body for each in row if _is_value(each)):
            cell = self._cells[passage]
            if not passage.found:
                if not _is_figure(passage):
                    self._cells[passage] = cell._replace(text="")
                    unprinted.append(passage)
                continue
            extent = self._extent(passage)
            over = [column for column, head in heads.items() if _overlap(extent, head)]
            if cell.column_span == 1 and len(over) == 1:
                self._cells[passage] = cell._replace(column=over[0])
        taken = Counter((cell.row, cell.column) for cell in self._cells.values() if cell.text)
        if max(taken.values()) > 1 or self.misplaced():
            self._cells = before
            return False
        for passage in unprinted:
            passage.settled.add(0)
            passage.edits.append(Edit(0, 1, ""))
        for passage, cell in self._cells.items():
            passage.cell = cell if cell.text or (cell.row, cell.column) not in taken else None
        return True

    def left_out(self) -> list[range]:
        """The free words that are printed inside the table, or in rows that continue it."""
        if not (found := self.found):
            return []
        hull, rows = self._printed.extent(found), self._own_rows()
        return [
            places
            for places in self._printed.free_stretches()
            if holds(hull, self._printed.extent(places)) or self._row_of(places[0]) in rows
        ]

    def _row_of(self, place: int) -> tuple[int, int]:
        """The page's own block that holds a token, and its row there if that is a table."""
        block, cell = self._printed.segment(place)
        return -1 if block is None else block, cell.row if cell else -1

    def _own_rows(self) -> set[tuple[int, int]]:
        """The page's blocks and rows that are mostly this table's, with the free rows by them."""
        owners: dict[tuple[int, int], Counter[int]] = defaultdict(Counter)
        for place, owner in enumerate(self._printed.owners):
            owners[self._row_of(place)].update([] if owner is None else [owner])
        mine = {row for row, own in owners.items() if 2 * own[self.block] > own.total()}
        for step, rows in (1, sorted(owners)), (-1, sorted(owners, reverse=True)):
            for block, row in rows:
                if row >= 0 and not owners[block, row] and (block, row - step) in mine:
                    mine.add((block, row))
        return {(block, row) for block, row in mine if block >= 0}

    def as_printed(self) -> list[Block] | None:
        """The page's own blocks for this table, or None if they are not a table of its words."""
        printed, rows, found = self._printed, self._own_rows(), self.found
        blocks = []
        for number, group in groupby(sorted(rows), lambda row: row[0]):
            block = printed.page.blocks[number]
            blocks.append(_only(block.table, [row for _, row in group]) if block.table else block)
        covered = sum(row in rows and row[1] >= 0 for row in map(self._row_of, found))
        if not found or covered < _LEAST_COVERED * len(found):
            return None
        printed.claim(found, None)
        places = (at for at in range(len(printed.tokens)) if self._row_of(at) in rows)
        printed.claim(filter(printed.is_free, places), self.block)
        return blocks


def _only(table: Table, rows: list[int]) -> Block:
    """Some of a table's rows, as a table."""
    numbers = {row: number for number, row in enumerate(rows)}
    cells: list[Cell] = [c._replace(row=numbers[c.row]) for c in table.cells if c.row in numbers]
    box: Box = around(cell.box for cell in cells if cell.box)
    return Block("table", box=box, table=Table(tuple(cells)))


def _take(copies: list[tuple[int, int]], level: int, is_nearest: bool) -> tuple[int, int]:
    """Takes the first copy at `level` or under it, or else the last one above it."""
    at = min(bisect_left(copies, (level,)), len(copies) - 1)
    if is_nearest and at and level - copies[at - 1][0] < copies[at][0] - level:
        at -= 1
    return copies.pop(at)


def _is_figure(passage: Passage) -> bool:
    return is_figure(passage.text)


def _is_value(passage: Passage) -> bool:
    """Whether it is a figure or a mark such as "x", which means nothing without its column."""
    return _is_figure(passage) or len(passage.text) == 1


def _overlap(one: _Extent, other: _Extent) -> bool:
    return one[0] < other[1] and other[0] < one[1]
