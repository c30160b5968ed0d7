"""The OCR worker: one process that keeps the OCR model loaded, and reads a picture at a time.

It is given only pixels, which another worker has decoded, so no file can crash it or hold it up.
"""

import time
from collections import deque
from typing import Any, NamedTuple

from PIL import Image, ImageDraw
from pydantic import TypeAdapter

from processing.errors import RequestError, StartupError
from processing.ocr.fonts import SoundFonts
from processing.ocr.weights import OcrWeights
from processing.page import Line, Page, Word
from processing.picture import Size

from ...contract.settings import MB
from ..allowance import Allowance
from .pool import Pool
from .supervisor import Supervisor

_PAGE = TypeAdapter(Page)
_MOST_THREADS = 8  # each holds a line's activations, and a page has too few lines for more
_USUAL_CPU_SECONDS = 3.0  # for a page, until some have been timed
_KEPT_PAGES = 16


class Scan(NamedTuple):
    """A picture or a page, drawn for OCR."""

    image: Image.Image
    size: Size  # in the units of its words' boxes
    param: str  # names its file in errors


class OcrWorker:
    """Requests take turns at it, in order of arrival, and each turn may use every core."""

    RESTING_BYTES = 256 * MB
    PEAK_BYTES = 700 * MB  # a request borrows the difference while its page is read

    def __init__(self, weights: OcrWeights, threads: int, keeps_pages: bool = True) -> None:
        threads = min(threads, _MOST_THREADS)
        self._model = *map(str, weights), threads
        self._pool = Pool(kept=1, resting_bytes=self.RESTING_BYTES, demotes=False)
        self._pages: deque[tuple[bytes, Page]] = deque(maxlen=_KEPT_PAGES if keeps_pages else 0)
        self.sound_fonts = SoundFonts() if keeps_pages else None
        self._usual_seconds = _USUAL_CPU_SECONDS / threads
        self.page_seconds = self._usual_seconds  # a moving average
        try:
            self._run("ocr_page", _sample(), Allowance(), known=[])
        except RequestError:
            self.close()
            raise StartupError(
                f"The OCR weights {weights.detector} and {weights.recogniser} would not load. They "
                "should be whole PP-OCR models, and one from the hub needs its inference.yml."
            ) from None

    def remembered(self, digest: bytes) -> Page | None:
        """One of the last few pages, so that a second request about a file costs no OCR."""
        return next((page for key, page in self._pages.copy() if key == digest), None)

    def has_time(self, deadline: float) -> bool:
        """Whether to begin a page. A worker that is stopped at the deadline must load again."""
        if time.monotonic() + self.page_seconds <= deadline:
            return True
        self._note(self._usual_seconds)  # or a few slow pages could keep OCR off for good
        return False

    def page(self, scan: Scan, known: list[Line], digest: bytes, allowance: Allowance) -> Page:
        """The page that the `known` lines make with the rest of the scan's print."""
        found = self._run("ocr_page", scan, allowance, known=known)
        self._note(found["seconds"])
        self._pages.append((digest, page := _PAGE.validate_python(found["page"])))
        return page

    def words(self, scan: Scan, words: list[Word], allowance: Allowance) -> list[str]:
        """What is printed in each word's box."""
        return list(self._run("ocr_words", scan, allowance, words=words)["texts"])

    def close(self) -> None:
        self._pool.close()

    def _note(self, seconds: float) -> None:
        self.page_seconds += (seconds - self.page_seconds) / 4

    def _run(self, job: str, scan: Scan, allowance: Allowance, **more: Any) -> dict[str, Any]:
        fields = {"job": job, "param": scan.param, "model": self._model}
        fields |= {"pixels": scan.image.size, "size": scan.size, **more}
        supervisor = Supervisor(self._pool, allowance)
        [(found, _)] = supervisor.run(fields, scan.image.tobytes(), "invalid_image")
        return found


def _sample() -> Scan:
    image = Image.new("RGB", size := Size(128, 48), "white")
    ImageDraw.Draw(image).text((8, 8), "Total 12", "black", font_size=24)
    return Scan(image, size, "sample")
