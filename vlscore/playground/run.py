"""One press of Run, on a thread of its own, so that the page can watch it and stop it."""

import threading
import time
from collections.abc import Generator
from contextlib import closing, suppress
from typing import Any

from processing.errors import RequestError, StartupError

from ..batch.driver import Document, Driver, ModelChanged, is_by_page, is_finished
from ..client.base import Client, Stopped
from ..client.remote import Remote
from ..client.viewer import Viewer
from ..contract.reply import PageReply, Reply
from ..contract.request import Delta, Upload
from ..engine.faults import log_fault
from ..wire.scoring import ScoringRequest


class Watched(Client):
    """A client that passes requests to another, and notes their progress for the page to show."""

    def __init__(self, client: Client) -> None:
        super().__init__(client.settings, client.width)
        self._client, self.url = client, client.url
        self.text = ""  # so far, of an answer that does not go page by page
        self.partial_texts: dict[int, str] = {}  # by page
        self.delays: dict[str, str] = {}  # why a request is late, by its `pages`

    def __exit__(self, *_: object) -> None:
        """The other client stays open."""

    def origin(self) -> list[Any]:
        return self._client.origin()

    def answer(
        self, request: ScoringRequest, uploads: list[Upload], stop: threading.Event | None = None
    ) -> Reply:
        if by_page := is_by_page(request):
            request = request.model_copy(update={"stream": True, "partial_text": True})
        with closing(self.stream(request, uploads, stop)) as events:
            while isinstance(event := next(events), Delta):
                if stop and stop.is_set():
                    raise Stopped
                if event.partial:
                    self.partial_texts[event.partial.page] = event.partial.text
                elif not (by_page or request.labels):
                    self.text += event.content
        return event

    def stream(
        self, request: ScoringRequest, uploads: list[Upload], stop: threading.Event | None = None
    ) -> Generator[Delta | Reply, None, None]:
        def note(delay: str) -> None:
            self.delays[request.pages] = delay

        if isinstance(self._client, Remote):
            events = self._client.stream(request, uploads, stop, note)
        else:
            events = self._client.stream(request, uploads)
        try:
            for event in events:
                self.delays.pop(request.pages, None)
                yield event
        finally:
            events.close()
            self.delays.pop(request.pages, None)


class Run:
    """A request in progress. Another thread may read its attributes as they change."""

    def __init__(
        self,
        client: Client,
        viewer: Viewer,
        upload: Upload,
        request: ScoringRequest,
        earlier: dict[int, PageReply],
    ) -> None:
        """`earlier` holds the pages that need not be asked again."""
        self.upload, self.request, self.progress = upload, request, Watched(client)
        self.reply: Reply | None = None  # of a job that does not go page by page
        self.numbers: list[int] = []  # the chosen pages of one that does
        self.pages = dict(earlier)  # those that have ended
        self.error = ""  # that ended the whole job
        self.stop, self.ended = threading.Event(), threading.Event()
        self._began = time.monotonic()
        name = "vlscore-playground"
        threading.Thread(target=self._work, args=[viewer], name=name, daemon=True).start()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def pages_to_keep(self) -> dict[int, PageReply]:
        """The finished pages, if others are left for another run to ask."""
        finished = {n: page for n, page in self.pages.copy().items() if is_finished(page)}
        is_whole = self.numbers and finished.keys() >= set(self.numbers)
        return {} if is_whole else finished

    def _work(self, viewer: Viewer) -> None:
        try:
            self._ask(viewer)
        except Stopped:
            pass
        except ModelChanged as error:
            self.error, self.pages = f"{error.cause} Press Run to start again.", {}
        except (RequestError, StartupError) as error:
            self.error = str(error)
        except Exception as error:
            log_fault("answering in the playground", error)
            self.error = RequestError.internal().message
        finally:
            self.ended.set()

    def _ask(self, viewer: Viewer) -> None:
        driver = Driver(self.progress, self.request, stop=self.stop)
        driver.prepare(document := Document.of_upload(self.upload), viewer)
        if not (self.progress.url and self.request.text_layer):
            document.size = 1  # the driver asks for a large file's pages in groups, which end late
        self.numbers = document.numbers
        for number, earlier in self.pages.items():
            document.missing.discard(number)
            driver.expect_model(earlier.model)
        for _, page in driver.run([document]):
            if page:
                self.pages[page.page] = page
        if document.reply and document.reply.error:
            self.error = document.reply.error.message
        else:
            self.reply = document.reply


def can_locate(client: Client) -> bool:
    """Whether the model gives boxes, or may: an endpoint that does not answer is not asked again.

    A request with no picture costs nothing, and is `unsupported` only if the model cannot.
    """
    request = ScoringRequest.read({"locate": "anything", "prompt": "Find it."}, client.settings)
    stop = threading.Event()
    try:
        with suppress(Stopped, StartupError):
            if isinstance(client, Remote):
                list(client.stream(request, [], stop, on_retry=lambda _: stop.set()))
            else:
                client.answer(request, [])
    except RequestError as error:
        return error.code != "unsupported"
    return True
