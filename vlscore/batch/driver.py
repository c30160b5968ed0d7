"""The driver: it asks one request of many documents, whole or page by page, several at once.

`batch`, `convert`, `eval`, `ask`, the batch endpoint and the playground all run on it.
"""

import math
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from multiprocessing.pool import ThreadPool
from threading import Event, Lock
from typing import Self

from processing.errors import RequestError, StartupError, quoted
from processing.pages import Pages

from ..client.base import Client, Stopped
from ..client.viewer import Viewer
from ..contract.reply import PageReply, Reply, Timings
from ..contract.request import Upload
from ..contract.settings import MB, Settings
from ..engine.faults import log_fault
from ..wire.scoring import ScoringRequest
from ..wire.scoring_reply import paged_reply
from .continuation import finished
from .files import File
from .saved_pages import SavedPages

_BYTES_A_PAGE = 2 * MB  # a request carries the whole file, so it takes a page for each of these
_MOST_PAGES = 16  # of one request


class ModelChanged(StartupError):
    """The endpoint now runs another model than the one that earlier answers came from."""

    def __init__(self, then: str, now: str) -> None:
        self.now = now
        self.cause = (
            f"Earlier answers came from {quoted(then)}. The endpoint now runs {quoted(now)}."
        )
        super().__init__(f"{self.cause} Give another --out.")


@dataclass(eq=False)
class Document:
    """One file's content, and how far it has got. Its bytes are held only while it is asked."""

    read: Callable[[], Upload]
    size: int
    sha256: str = ""
    numbers: list[int] = field(default_factory=list)  # its chosen pages, if it goes page by page
    missing: set[int] = field(default_factory=set)  # those of them that have not ended
    pages: dict[int, PageReply] = field(default_factory=dict)  # that ended and are not on disk
    reply: Reply | None = None  # if it was asked whole, or did not open
    refusal: RequestError | None = None  # of a request for some of its pages
    page_count: int = 0
    began: float | None = None
    _upload: Upload | None = None
    _reading: Lock = field(default_factory=Lock)

    @classmethod
    def of_file(cls, file: File, settings: Settings, name: str = "file") -> Self:
        return cls(lambda: file.read(settings, name), file.size, file.sha256)

    @classmethod
    def of_upload(cls, upload: Upload) -> Self:
        return cls(lambda: upload, len(upload.data))

    @property
    def is_done(self) -> bool:
        return self.reply is not None or (bool(self.numbers) and not self.missing)

    def upload(self) -> Upload:
        with self._reading:
            self.began = self.began or time.monotonic()
            self._upload = self._upload or self.read()
            return self._upload


def is_by_page(request: ScoringRequest) -> bool:
    return bool(request.each_page or request.convert)


def is_finished(page: PageReply) -> bool:
    """False for a page that failed or ran out of time, which the next run asks again."""
    return not (page.error or page.is_worth_retrying)


class Driver:
    """One request's run over documents.

    Call `prepare` on each document, `run` on them all, and `collect` on each that is done.
    """

    def __init__(
        self,
        client: Client,
        request: ScoringRequest,
        saved: SavedPages | None = None,
        stop: Event | None = None,
    ) -> None:
        self._client, self._request, self._saved, self._stop = client, request, saved, stop
        self._model: str | None = None

    def prepare(self, document: Document, viewer: Viewer) -> None:
        """Find which of its pages are still to be asked. It needs no model."""
        if not is_by_page(self._request):
            return
        try:
            count = viewer.count_pages(upload := document.read())
            chosen = Pages.parse(self._request.pages).by_file(1)[0].within(count)
            self.choose(document, chosen.of(count, count, upload.param), count)
        except RequestError as error:
            document.reply = Reply.of_error(error)

    def choose(self, document: Document, numbers: list[int], page_count: int) -> None:
        """Set a document's pages. A caller that knows them calls this in place of `prepare`."""
        document.page_count = page_count
        saved = self._saved.read(document.sha256) if self._saved else {}
        document.numbers, document.missing = numbers, set(numbers) - saved.keys()
        for page in saved.values():
            self.expect_model(page.model)

    def expect_model(self, model: str | None) -> None:
        """Note an answer's model. An endpoint's is in no `request_id`, so it is checked here."""
        self._model = self._model or model
        if self._client.url and model and self._model and model != self._model:
            raise ModelChanged(self._model, model)

    def run(
        self, documents: Iterable[Document]
    ) -> Generator[tuple[Document, PageReply | None], None, None]:
        """Each page, or each document that is asked whole, as it ends. They come in any order."""
        jobs = [
            (each, part) for each in documents if not each.is_done for part in self._parts(each)
        ]
        # Unlike an executor's, these threads do not hold up Ctrl-C while they wait for a reply.
        with ThreadPool(self._client.width) as pool:
            for document, reply in pool.imap_unordered(self._ask, jobs):
                self.expect_model(reply.model)
                if not document.numbers:
                    document.reply = reply
                    yield document, None
                for page in reply.pages if document.numbers else ():
                    self._keep(document, page)
                    yield document, page

    def so_far(self, document: Document) -> Reply:
        """The document's reply, as if one request had read all the pages that have ended."""
        if document.reply:
            return document.reply
        ended = (self._saved.read(document.sha256) if self._saved else {}) | document.pages
        pages = [ended[number] for number in document.numbers if number in ended]
        if document.refusal and document.is_done and all(page.error for page in pages):
            return Reply.of_error(document.refusal)
        first = next((page.timings for page in pages if page.timings), Timings())
        seconds = time.monotonic() - document.began if document.began else 0
        timings = first.model_copy(update={"total_ms": round(seconds * 1000)})
        return paged_reply(pages, self._request.convert, timings)

    def collect(self, document: Document) -> Reply:
        """The reply of a document that is done. It then lets go of its bytes and its pages."""
        reply = self.so_far(document)
        document.pages, document._upload = {}, None
        document.reply = document.reply and Reply()
        return reply

    def _parts(self, document: Document) -> Iterator[list[int]]:
        """The pages of each request: one, so that they end one by one and spread over instances."""
        if not document.numbers:
            yield []
        numbers = [number for number in document.numbers if number in document.missing]
        is_costly = self._client.url or self._request.text_layer  # beside the work on a page
        step = min(math.ceil(document.size / _BYTES_A_PAGE), _MOST_PAGES) if is_costly else 1
        for start in range(0, len(numbers), max(step, 1)):
            yield numbers[start : start + step]

    def _ask(self, job: tuple[Document, list[int]]) -> tuple[Document, Reply]:
        """Ask one job, on a thread of the pool. A failure costs only the job's unread pages."""
        document, numbers = job
        pages: list[PageReply] = []
        try:
            if not numbers:
                ask = partial(self._client.answer, uploads=[document.upload()], stop=self._stop)
                return document, finished(self._request, ask)
            while rest := numbers[len(pages) :]:  # an endpoint's deadline may leave some
                pages += self._ask_pages(document.upload(), rest)
            return document, Reply(pages=pages, model=pages[-1].model)
        except RequestError as error:
            failure = error
        except (StartupError, Stopped):
            raise
        except Exception as error:
            log_fault("answering a file", error)
            failure = RequestError.internal()
        if not numbers:
            return document, Reply.of_error(failure)
        document.refusal = failure.with_traceback(None)  # which would keep the file's bytes
        place = {"file": 0, "page_count": document.page_count}
        pages += [PageReply.of_error(failure, page=n, **place) for n in numbers[len(pages) :]]
        return document, Reply(pages=pages)

    def _ask_pages(self, upload: Upload, numbers: list[int]) -> list[PageReply]:
        """The first of these pages, and as many more as the deadline allows."""
        request = self._request.model_copy(update={"pages": ",".join(map(str, numbers))})
        pages = self._client.answer(request, [upload], self._stop).pages
        if not pages or [page.page for page in pages] != numbers[: len(pages)]:
            asked = Pages.spelling([(0, number) for number in numbers], name_files=False)
            raise StartupError(f"The endpoint does not get past pages {quoted(asked)}.")
        return pages

    def _keep(self, document: Document, page: PageReply) -> None:
        if self._saved and is_finished(page):
            self._saved.add(document.sha256, page)
        else:
            document.pages[page.page] = page
        document.missing.remove(page.page)
