"""A table from a grid in which a span is written as places that continue a neighbour."""

from collections.abc import Iterable, Sequence
from typing import Literal

from processing.markdown import MOST_COLUMNS
from processing.page import Block, Cell, Table

from .runs import Run, styled

Place = Cell | Literal["left", "up"]  # a cell, or which neighbour's cell spans this place


def cell(runs: Iterable[Run], is_head: bool = False) -> Cell:
    """A cell that `table` has yet to place."""
    text, marks = styled(runs)
    return Cell(text, 0, 0, is_head=is_head, marks=marks)


def table(grid: Iterable[Sequence[Place]]) -> list[Block]:
    """The table's block, or none if it has no text. A span that is no rectangle is left empty."""
    cells: list[Cell] = []
    above: list[int] = []  # for each place of the row above, the index of the cell that covers it
    for row, places in enumerate(filter(None, grid)):
        owners: list[int] = []
        for column, place in enumerate(places):
            neighbours = owners[-1:] if place == "left" else above[column : column + 1]
            may_span = isinstance(place, str) and neighbours and column < MOST_COLUMNS
            if may_span and (grown := _grown(cells[neighbours[0]], row, column)):
                cells[neighbours[0]] = grown
                owners.append(neighbours[0])
            else:
                own = place if isinstance(place, Cell) else cell([])
                owners.append(len(cells))
                cells.append(own._replace(row=row, column=column))
        above = owners
    return [Block("table", table=Table(tuple(cells)))] if any(c.text for c in cells) else []


def _grown(owner: Cell, row: int, column: int) -> Cell | None:
    """A cell grows to the right along its first row, and downwards once that row is whole."""
    if row == owner.row:
        return owner._replace(column_span=column - owner.column + 1)
    if column == owner.column + owner.column_span - 1:
        return owner._replace(row_span=row - owner.row + 1)
    return owner if column < owner.column + owner.column_span else None
