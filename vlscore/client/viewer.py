"""Pages for people to look at, with a reply's boxes on them. No model is needed."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

from processing.errors import RequestError
from processing.pages import Pages
from processing.picture import Picture

from ..contract.reply import Reply
from ..contract.request import Upload
from ..contract.settings import Settings
from ..media.workers.pool import Pool
from ..media.workers.reader import FileReader

_COLOURS = ("red", "blue", "green", "darkorange", "purple", "teal")


class Box(NamedTuple):
    """A labelled rectangle to draw on a page."""

    label: str
    sides: Sequence[float]  # left, top, right and bottom, in the picture as sent
    holds_text: bool = False  # which its label must not cover


def boxes_in(reply: Reply) -> dict[tuple[int, int], list[Box]]:
    """The boxes of a reply's `objects` and `sources`, by file and page."""
    boxes = defaultdict(list)
    for answer in reply.each_answer():
        for found in answer.objects or ():
            [picture] = answer.images
            boxes[picture.file, picture.page].append(Box(found.label, found.box))
        names = defaultdict(list)  # one printed value may fill several fields
        for pointer, source in answer.sources.items():
            names[source.file, source.page, *source.box].append(pointer.split("/")[-1])
        for (file, page, *sides), own in names.items():
            boxes[file, page].append(Box(", ".join(own), sides, holds_text=True))
    return dict(sorted(boxes.items()))


class Viewer(AbstractContextManager["Viewer"]):
    """A reader of files for the commands. It decodes in workers, so a bad file cannot crash us."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._workers = settings, Pool()

    def __exit__(self, *_: object) -> None:
        self._workers.close()

    def count_pages(self, upload: Upload) -> int:
        if upload.is_video:
            raise RequestError("invalid_request", "A clip has no pages.", upload.param)
        return FileReader(self._workers, self._settings).count_pages(upload)

    def page(
        self, upload: Upload, number: int, boxes: Sequence[Box] = (), side: int | None = None
    ) -> Image.Image:
        """A page with its boxes drawn, at the size that it was sent or about `side` pixels long."""
        picture = self.picture(upload, number)
        scale = min(side, max(picture.detail)) / max(picture.size) if side else 1
        image = picture.decode(picture.size.scaled(scale))
        _draw(image, boxes, scale)
        return image

    def picture(self, upload: Upload, number: int) -> Picture:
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
