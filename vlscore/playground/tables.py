"""A reply as the page lays it out: for each answer, a table with its checks and warnings."""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..contract.pointers import leaves, pointer
from ..contract.reply import Reply
from ..contract.review import remarks
from .form import in_the_pages_words
from .report import pages_named


class Box(NamedTuple):
    """The place on a page that a row stands for."""

    label: str
    page: int
    sides: Sequence[int]  # left, top, right and bottom, in the page as sent


class Row(NamedTuple):
    """A field, a label or an object that was found."""

    name: str
    value: str = ""
    share: float | None = None  # its confidence or probability
    box: Box | None = None


class Section(NamedTuple):
    """What is shown of one answer, or of several pages that have only the same remarks."""

    heading: str
    remarks: list[str]
    passed: list[str]  # the messages of the checks that passed
    header: tuple[str, ...]
    rows: list[Row]


def sections_of(reply: Reply) -> list[Section]:
    sections, remarked = [], dict[tuple[str, ...], list[int]]()
    for pages, answer in reply.parts():
        said = [in_the_pages_words(remark) for remark in remarks(answer)]
        passed = [check.message for check in answer.checks if check.passed]
        if rows := list(_rows(answer)):
            sections.append(Section(_heading(pages), said, passed, _header(answer), rows))
        elif said:
            remarked.setdefault(tuple(said), []).extend(pages)
    return [
        Section(_heading(pages), [*said], [], (), []) for said, pages in remarked.items()
    ] + sections


def boxes_of(sections: list[Section]) -> list[Box]:
    """Every box, in the order of the rows."""
    return [row.box for section in sections for row in section.rows if row.box]


def _heading(pages: list[int]) -> str:
    return pages_named(pages) if pages else ""


def _header(answer: Reply) -> tuple[str, ...]:
    if answer.probabilities:
        return "Label", "", "Probability", ""
    if answer.objects:
        return "Found", "Left, top, right, bottom", "", "Page"
    return "Field", "Value", "Confidence", "Page" if answer.sources else ""


def _rows(answer: Reply) -> Iterator[Row]:
    for label, share in sorted(answer.probabilities.items(), key=lambda pair: -pair[1]):
        yield Row(label, share=share)
    for found in answer.objects or ():
        box = Box(found.label, answer.images[0].page, found.box)
        yield Row(found.label, ", ".join(map(str, found.box)), box=box)
    for path, value in leaves(answer.data) if answer.data is not None else ():
        name, place = "/".join(map(str, path)), pointer(path)
        text = value if isinstance(value, str) else "" if value is None else json.dumps(value)
        source = answer.sources.get(place)
        printed = Box(name, source.page, source.box) if source else None
        yield Row(name, text, answer.confidence.get(place), printed)
