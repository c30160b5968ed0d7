"""The one place where a request gets its pages' words, so that each page is read once."""

import copy
import hashlib
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain

from processing.errors import RequestError
from processing.ocr.fonts import SoundFonts, is_mismapped
from processing.page import UNKNOWN, Line, Page
from processing.pages import Pages
from processing.pdf.rendering import is_pdf
from processing.picture import Picture

from ..contract.request import Request
from ..engine.cache_scope import CacheScope
from .workers.ocr import OcrWorker, Scan
from .workers.reader import FileReader

_OCR_PIXELS = 4_000_000  # an A4 page at 200 dots an inch
_SCAN_BYTES = 12 * _OCR_PIXELS  # as they come from one worker, as a picture, and on their way on
_Key = tuple[int, int, str]  # a file, a page, and who read it


class PageReader:
    """Reads a page when it is first asked for, and keeps it. `file` counts the uploads from 0."""

    def __init__(self, request: Request, reader: FileReader, ocr: OcrWorker | None = None) -> None:
        self.request, self.reader = request, reader
        self.ocr = ocr if request.fields.ocr else None
        self._pages: dict[_Key, Page] = {}
        self._failures: dict[_Key, RequestError] = {}
        self._mismapped: set[tuple[int, str]] = set()  # files and their fonts
        kept = self.ocr.sound_fonts if self.ocr else None
        self._sound_fonts = SoundFonts() if kept is None else kept

    def through(self, reader: FileReader) -> "PageReader":
        """The same pages, with those still unread left to a reader that has another deadline."""
        other = copy.copy(self)
        other.reader, other._failures = reader, {}
        return other

    def page(self, file: int, picture: Picture) -> Page | None:
        """The best words to be had for a page or a picture, or None if there are none."""
        layer = self.text_layer(file, picture.page)
        if not self.ocr or (layer and layer.has_all_words):
            return layer
        read = partial(self._by_ocr, self.ocr, file, picture, layer)
        return self._once((file, picture.page, "ocr"), read)

    def text_layer(self, file: int, number: int) -> Page | None:
        """A PDF page's own text, sound or not. None for any other file."""
        if self.is_picture(file):
            return None
        return self._once((file, number, "text_layer"), partial(self._by_text, file, number))

    def ocr_seconds(self, file: int, number: int) -> float:
        """How long OCR is likely to take on a page, if it needs any."""
        layer = self.text_layer(file, number)
        return self.ocr.page_seconds if self.ocr and not (layer and layer.has_all_words) else 0

    def is_picture(self, file: int) -> bool:
        """Whether a file has no text of its own."""
        return not is_pdf(self.request.uploads[file].data)

    def forget(self, file: int, number: int) -> None:
        """Let go of a finished page, so that a long document's words do not pile up."""
        for origin in "text_layer", "ocr":
            self._pages.pop((file, number, origin), None)

    def _once(self, key: _Key, read: Callable[[], Page]) -> Page:
        if key in self._failures:
            raise self._failures[key]
        if key not in self._pages:
            try:
                self._pages[key] = read()
            except RequestError as error:
                self._failures[key] = error
                raise
        return self._pages[key]

    def _by_text(self, file: int, number: int) -> Page:
        """The text layer, with no words at all if OCR shows that a font's letters are wrong."""
        page = self.reader.page(self.request.uploads[file], number)
        if self.ocr and page.samples:
            self._check_fonts(self.ocr, file, number, page)
        if any((file, font) in self._mismapped for font, _ in page.samples):
            return Page(
                "text_layer",
                page.size,
                flaw="a font maps to the wrong letters",
                has_all_words=False,
            )
        return page

    def _check_fonts(self, ocr: OcrWorker, file: int, number: int, page: Page) -> None:
        """Read the page's samples by OCR, but for fonts that other pages have shown to be sound."""
        upload, digest = self.request.uploads[file], self._digest(file)
        due, is_known = {}, {}
        for font in dict.fromkeys(font for font, _ in page.samples):
            words = [word for own, word in page.samples if own == font]
            is_known[font] = self._sound_fonts.is_known(digest, font)
            words = self._sound_fonts.unchecked(digest, font, words) if is_known[font] else words
            if words and (file, font) not in self._mismapped:
                due[font] = words
        if not due:
            return
        [picture], _ = self.reader.open_file(upload, Pages(((number, number),)))
        with self._scan(file, picture) as scan:
            seen = iter(ocr.words(scan, [*chain(*due.values())], self.reader.allowance))
        for font, words in due.items():
            if is_mismapped(
                [(word.text, next(seen)) for word in words], only_digits=is_known[font]
            ):
                self._mismapped.add((file, font))
            else:
                self._sound_fonts.add(digest, font, words)

    def _digest(self, file: int) -> bytes:
        """A file's key. A quick answer tells that it was sent before, so each caller's differs."""
        upload = self.request.uploads[file]
        digest = upload.digest or hashlib.sha256(upload.data).digest()
        return CacheScope.of(self.request.fields.prompt_cache_key).features_key(digest)

    def _by_ocr(self, ocr: OcrWorker, file: int, picture: Picture, layer: Page | None) -> Page:
        upload, allowance = self.request.uploads[file], self.reader.allowance
        digest = self._digest(file) + b"%d" % picture.page
        if page := ocr.remembered(digest):
            return page
        if not ocr.has_time(allowance.deadline):
            message = f"There was no time to read `{upload.param}` by OCR. Raise `deadline_ms`."
            raise RequestError("deadline_too_short", message, upload.param)
        with self._scan(file, picture) as scan:
            return ocr.page(scan, _trusted_lines(layer), digest, allowance)

    @contextmanager
    def _scan(self, file: int, picture: Picture) -> Iterator[Scan]:
        upload, canvas = self.request.uploads[file], picture.canvas
        target = canvas.scaled(min(1, math.sqrt(_OCR_PIXELS / canvas.area)))
        self.reader.allowance.reserve(_SCAN_BYTES)
        try:
            [(image, _)] = self.reader.render(upload, [(picture.page, target)])
            image = image if image.size == target else image.resize(target)
            across, down = picture.coverage  # a thin strip has white added
            yield Scan(image, picture.size.scaled(1 / across, 1 / down), upload.param)
        finally:
            self.reader.allowance.reserve(-_SCAN_BYTES)


def _trusted_lines(layer: Page | None) -> list[Line]:
    """The visible words that an unsound text layer does have. They are exact, and OCR is not."""
    lines = (
        Line(tuple(word for word in line.words if not (word.is_hidden or UNKNOWN in word.text)))
        for line in (layer.lines if layer else ())
    )
    return [line for line in lines if line.words]
