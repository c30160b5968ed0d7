"""The words on a request's pages, gathered once for everything that an extraction does."""

import time
from functools import cached_property
from typing import NamedTuple

from processing.errors import Notice, RequestError
from processing.page import Page
from processing.pdf.page_reading import TOO_MANY_LETTERS

from ..media.visuals import Fitted
from ..values.conventions import Conventions
from .places import PageNumber
from .sources import SourceFinder
from .unprinted import has_every_word

_GRACE_SECONDS = 0.25  # so that an answer that ends at its deadline still has its sources


class _Gathered(NamedTuple):
    pages: list[Page | None]  # for each picture, and None if it was not read
    numbered: dict[PageNumber, Page]
    faults: list[str]


class PageWords:
    """A request's pages, as far as the first that fails. Nothing is read until it is needed."""

    def __init__(self, media: Fitted) -> None:
        self._media = media

    @property
    def pages(self) -> list[Page]:
        """The pages on which words were read."""
        return [page for page in self._gathered.pages if page and page.words]

    @property
    def has_every_page(self) -> bool:
        """Whether there are pages and each was read, if only in part. A scan needs OCR."""
        return bool(self._media.items) and all(
            page and (page.words or page.has_all_words or page.origin == "ocr")
            for page in self._gathered.pages
        )

    @property
    def has_every_word(self) -> bool:
        """Whether a value that these words lack is not printed at all."""
        return has_every_word(self._gathered.pages)

    def finder(self, conventions: Conventions, either_sign: bool = False) -> SourceFinder:
        """A search of the pages, whose notices name the first page that it has to do without."""
        _, numbered, faults = self._gathered
        deadline = max(self._media.reader.deadline, time.monotonic() + _GRACE_SECONDS)
        finder = SourceFinder(numbered, conventions, deadline, either_sign)
        if faults:
            finder.notices = [Notice("sources_incomplete", faults[0])]
        return finder

    @cached_property
    def _gathered(self) -> _Gathered:
        pages, numbered, faults = gathered = _Gathered([], {}, [])
        for file, picture, _ in self._media.pictures():
            try:
                page = self._media.pages.page(file, picture)
            except RequestError as error:
                faults.append(f"`sources` stops before page {picture.page}. {error.message}")
                break
            pages.append(page)
            if page and page.flaw == TOO_MANY_LETTERS:
                faults.append(f"`sources` leaves out page {picture.page}, as {page.flaw}.")
            elif page:
                numbered[PageNumber(file, picture.page)] = page
        # Those after a failure, and any clip.
        pages += [None] * (len(self._media.items) - len(pages))
        return gathered
