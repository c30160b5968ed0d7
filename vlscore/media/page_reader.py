"""The one place where a request gets its pages' words, so that each page is read once."""

import copy

from processing.errors import RequestError
from processing.page import Page
from processing.pdf.rendering import is_pdf
from processing.picture import Picture

from ..contract.request import Request
from .workers.reader import FileReader


class PageReader:
    """Reads a page when it is first asked for, and keeps it. `file` counts the uploads from 0."""

    def __init__(self, request: Request, reader: FileReader) -> None:
        self.request, self.reader = request, reader
        self._layers: dict[tuple[int, int], Page] = {}
        self._failures: dict[tuple[int, int], RequestError] = {}

    def through(self, reader: FileReader) -> "PageReader":
        """The same pages, with those still unread left to a reader that has another deadline."""
        other = copy.copy(self)
        other.reader, other._failures = reader, {}
        return other

    def page(self, file: int, picture: Picture) -> Page | None:
        """The best words to be had for a page or a picture, or None if there are none."""
        return self.text_layer(file, picture.page)

    def text_layer(self, file: int, number: int) -> Page | None:
        """A PDF page's own text, sound or not. None for any other file."""
        upload, key = self.request.uploads[file], (file, number)
        if not is_pdf(upload.data):
            return None
        if key in self._failures:
            raise self._failures[key]
        if key not in self._layers:
            try:
                self._layers[key] = self.reader.page(upload, number)
            except RequestError as error:
                self._failures[key] = error
                raise
        return self._layers[key]

    def forget(self, file: int, number: int) -> None:
        """Let go of a finished page, so that a long document's words do not pile up."""
        self._layers.pop((file, number), None)
