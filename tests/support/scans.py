"""Drawn scans, and the OCR weights that the tests read them with."""

import io
from importlib.util import find_spec
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

# The rapidocr package holds a copy of the makers' weights.
OCR_MODEL = Path(find_spec("rapidocr").origin).with_name("models")
RECEIPT = [
    ("Corner Bakery Ltd", ""),
    ("Date 14/03/2024", ""),
    ("Rye bread", "4.20"),
    ("Apple tart", "13.75"),
    ("Total", "17.95"),
]


def scan(rows=RECEIPT, width=420, size=22):
    """A picture of rows with a left and a right cell, and the box of each cell's ink."""
    image = Image.new("RGB", (width, 2 * size * (len(rows) + 1)), "white")
    draw, font, boxes = ImageDraw.Draw(image), ImageFont.load_default(size), {}
    for number, row in enumerate(rows, 1):
        for text, left, anchor in zip(row, (size, width - size), ("lm", "rm"), strict=True):
            draw.text(place := (left, 2 * size * number), text, "black", font, anchor)
            boxes[text] = draw.textbbox(place, text, font, anchor)
    return image, boxes


def saved(image, kind="PNG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def holds(box, ink, slack):
    """Whether a box has the ink's middle, and is nowhere more than `slack` from its edges."""
    across, down = (ink[0] + ink[2]) / 2, (ink[1] + ink[3]) / 2
    is_close = all(abs(ours - theirs) <= slack for ours, theirs in zip(box, ink, strict=True))
    return is_close and box[0] < across < box[2] and box[1] < down < box[3]
