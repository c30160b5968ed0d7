"""What the OCR worker does with a picture's pixels. `OcrWorker` is the other end of each job."""

import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PIL import Image

from processing.layout import lay_out
from processing.ocr.weights import OcrWeights
from processing.page import Line, Word

from .channel import Message

if TYPE_CHECKING:
    from processing.ocr.reading import Ocr


@cache
def _loaded(detector: str, recogniser: str, threads: int) -> "Ocr":
    from processing.ocr.reading import Ocr  # 100 MB that no other worker has use for

    return Ocr(OcrWeights(Path(detector), Path(recogniser)), threads)


def ocr_page(
    data: bytes, model: Any, pixels: Any, size: Any, known: Any, param: str
) -> Iterator[Message]:
    """The page that the `known` lines make, together with the print that OCR finds beside them."""
    ocr, began = _loaded(*model), time.monotonic()
    lines = [Line(tuple(map(_word, words))) for [words] in known]
    boxes = [word.box for line in lines for word in line.words]
    found = ocr.read(Image.frombytes("RGB", pixels, data), size, boxes)
    page = lay_out(lines + found.lines, size, "ocr")
    if not found.is_whole:
        page = page._replace(flaw="OCR could not read much of its print", has_all_words=False)
    yield {"page": page, "seconds": time.monotonic() - began}, b""


def ocr_words(
    data: bytes, model: Any, pixels: Any, size: Any, words: Any, param: str
) -> Iterator[Message]:
    """What is printed in each word's box."""
    image = Image.frombytes("RGB", pixels, data)
    yield {"texts": _loaded(*model).read_words(image, size, [*map(_word, words)])}, b""


def _word(fields: list[Any]) -> Word:
    text, box, cuts, *rest = fields
    return Word(text, tuple(box), tuple(cuts), *rest)


OCR_JOBS = ocr_page, ocr_words
