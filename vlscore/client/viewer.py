"""Pages for people to look at, with a reply's boxes on them. No model is needed."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

from processing.pages import Pages
from processing.picture import Picture

from ..contract.request import Upload
from ..contract.settings import Settings
from ..media.workers.pool import Pool
from ..media.workers.reader import FileReader
from .replies import Reply, answers_in

_COLOURS = ("red", "blue", "green", "darkorange", "purple", "teal")


class Box(NamedTuple):
    label: str
    sides: Sequence[float]  # left, top, right and bottom, in the picture as sent
    holds_text: bool = False  # which its label must not cover


def boxes_in(reply: Reply) -> dict[tuple[int, int], list[Box]]:
    """Its `objects` and `sources`, by file and page."""
    boxes = defaultdict(list)
    for answer in answers_in(reply):
        for found in answer.get("objects") or ():
            [picture] = answer["images"]
            boxes[picture["file"], picture["page"]].append(Box(found["label"], found["box"]))
        names = defaultdict(list)  # one printed value may fill several fields
        for pointer, source in (answer.get("sources") or {}).items():
            names[source["file"], source["page"], *source["box"]].append(pointer.split("/")[-1])
        for (file, page, *sides), own in names.items():
            boxes[file, page].append(Box(", ".join(own), sides, holds_text=True))
    return dict(sorted(boxes.items()))


class Viewer(AbstractContextManager["Viewer"]):
    """Files are decoded in workers, as the service does it, so a bad one only gets an error."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._workers = settings, Pool()

    def __exit__(self, *_: object) -> None:
        self._workers.close()

    def page_numbers(self, uploads: list[Upload], pages: str = "all") -> dict[int, list[int]]:
        """Those that `pages` chooses, by file. A lone page beside a document is always chosen."""
        numbers = {}
        for file, chosen in Pages.parse(pages).by_file(len(uploads)).items():
            count = FileReader(self._workers, self._settings).count_pages(uploads[file])
            is_beside = count == 1 and len(uploads) > 1
            numbers[file] = [1] if is_beside else chosen.of(count, count, uploads[file].param)
        return numbers

    def page(
        self, upload: Upload, number: int, boxes: Sequence[Box] = (), side: int | None = None
    ) -> Image.Image:
        """At the size that it was sent, or with a longer `side` of as near that as it has."""
        picture = self._picture(upload, number)
        scale = min(side, max(picture.detail)) / max(picture.size) if side else 1
        image = picture.decode(picture.size.scaled(scale))
        _draw(image, boxes, scale)
        return image

    def _picture(self, upload: Upload, number: int) -> Picture:
        reader = FileReader(self._workers, self._settings)
        [picture], _ = reader.open_file(upload, Pages(((number, number),)))
        return picture


def _draw(image: Image.Image, boxes: Sequence[Box], scale: float) -> None:
    pen, labels = ImageDraw.Draw(image), list(dict.fromkeys(box.label for box in boxes))
    for box in boxes:
        colour = _COLOURS[labels.index(box.label) % len(_COLOURS)]
        width = max(2, min(image.size) // (500 if box.holds_text else 200))
        margin = 2 * width * box.holds_text
        left, top, right, bottom = (side * scale for side in box.sides)
        outline = left - margin, top - margin, right + margin, bottom + margin
        pen.rectangle(outline, outline=colour, width=width)
        font = ImageFont.load_default((9 if box.holds_text else 7) * width)
        label = " ".join(box.label.split())
        if box.holds_text:
            x = max(0, min(outline[0], image.width - font.getlength(label)))
            corner, anchor = (x, outline[1]), "ld"
        else:
            corner, anchor = (left + 2 * width, top + width), "la"
        pen.text(corner, label, colour, font, anchor, stroke_width=1, stroke_fill="white")
