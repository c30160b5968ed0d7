"""A preset's pages, grouped into documents as their words are read."""

import time
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field

from processing.errors import RequestError
from processing.pages import Pages

from ...contract.request import Delta
from ...invoices.page_cues import Cues, cues_of
from ...invoices.splitting import verdict
from ...media.page_reader import PageReader
from ...media.workers.reader import FileReader
from ..each_page import Place

_MOST_KEPT = 50  # pages of one document, whose words are kept until the model has read it
_LATE = "There was no time to read all their words. Raise `deadline_ms`."
_NO_WORDS = "Some are scans that OCR did not read. If there are several, part them with `pages`."


@dataclass
class PageGroup:
    """The pages of one document."""

    places: list[Place] = field(default_factory=list)
    cues: list[Cues] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # about where it begins or ends

    def printed(self) -> list[Place]:
        """Its pages that are not blank, or else its first."""
        pairs = zip(self.places, self.cues, strict=True)
        return [place for place, cues in pairs if not cues.is_blank] or self.places[:1]

    def with_amounts(self) -> list[Place]:
        """Its pages that may have lines. That is all of them, if no amount was recognised."""
        pairs = zip(self.places, self.cues, strict=True)
        found = [p for p, c in pairs if c.priced_rows or c.has_figures or not c.is_known]
        return found or self.printed()

    def head(self) -> list[Place]:
        """The page that names the invoice, and the last with a total, which terms may follow."""
        pairs = list(zip(self.places, self.cues, strict=True))
        named = (p for p, cues in pairs if cues.number or cues.priced_rows or not cues.is_known)
        totalled = [p for p, cues in pairs if cues.totals or not cues.is_known]
        first, last = next(named, self.printed()[0]), (totalled or self.with_amounts())[-1]
        return list(dict.fromkeys([first, last]))


class PageGroups:
    """Gives a request's documents one by one. It reads only one page past each."""

    def __init__(self, places: Sequence[Place], pages: PageReader) -> None:
        self._places, self._pages = places, pages
        self._next = PageGroup()
        self._read = 0

    @property
    def has_more(self) -> bool:
        return bool(self._next.places) or self._read < len(self._places)

    def take(self, hurried: FileReader | None = None) -> Generator[Delta, None, PageGroup]:
        """The next document. After a RequestError, another call goes on from the same page.

        Pages that a `hurried` reader has no time for are taken to continue the document.
        """
        group = self._next
        for place in self._places[self._read :]:
            cues, cause = self._cues(place, hurried)
            self._read += 1
            is_new, is_sure = verdict(group.cues, cues)
            if is_new:
                self._next = PageGroup([place], [cues])
                if not is_sure:
                    doubt = f"{self._name(place)} was taken to begin a document, and may not."
                    group.doubts.append(doubt)
                    self._next.doubts.append(doubt)
                return group
            if cause and not any(cause in doubt for doubt in group.doubts):
                group.doubts.append(f"These pages may hold several documents. {cause}")
            elif not is_sure and not cause and all(each.is_known for each in group.cues):
                group.doubts.append(f"{self._name(place)} may begin another document.")
            group.places.append(place)
            group.cues.append(cues)
            if len(group.places) > _MOST_KEPT:
                self._pages.forget(place.file, place.page)
            yield Delta()
        self._next = PageGroup()
        return group

    def _cues(self, place: Place, hurried: FileReader | None) -> tuple[Cues, str | None]:
        """A page's cues and, if its words are unknown, the cause."""
        pages = self._pages.through(hurried) if hurried else self._pages
        reader, upload = pages.reader, pages.request.uploads[place.file]
        try:
            if time.monotonic() > reader.deadline:
                raise RequestError("deadline_too_short", _LATE, "deadline_ms")
            page = pages.text_layer(place.file, place.page)
            if pages.ocr and not (page and page.has_all_words):
                [picture], _ = reader.open_file(upload, Pages(((place.page, place.page),)))
                page = pages.page(place.file, picture)
        except RequestError as error:
            if error.code == "deadline_too_short" and hurried:
                return Cues(), _LATE
            if error.code not in ("invalid_image", "too_large"):
                raise
            return Cues(), error.message
        cues = cues_of(page)
        return cues, None if cues.is_known else _NO_WORDS

    def _name(self, place: Place) -> str:
        uploads = self._pages.request.uploads
        of_file = f" of `{uploads[place.file].param}`" if len(uploads) > 1 else ""
        return f"Page {place.page}{of_file}"


def chosen(places: Sequence[Place]) -> Pages:
    """The `pages` of a request for just these."""
    return Pages(tuple((p.page, p.page) for p in places), tuple(p.file for p in places))
