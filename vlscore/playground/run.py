"""One press of Run, on a thread of its own, so that the page can watch it and stop it."""

import threading
import time
from contextlib import closing
from typing import Any

from processing.errors import RequestError, StartupError

from ..batch.driver import Document, Driver, is_by_page
from ..client.base import Client, Stopped
from ..client.viewer import Viewer
from ..contract.reply import Reply
from ..contract.request import Delta, Upload
from ..engine.faults import log_fault
from ..wire.scoring import ScoringRequest


class Run:
    """A request in progress. The page reads its `text` and `reply` as they grow."""

    def __init__(
        self, client: Client, viewer: Viewer, upload: Upload, fields: dict[str, Any]
    ) -> None:
        self._client, self._viewer, self._upload, self._fields = client, viewer, upload, fields
        self.request: ScoringRequest | None = None  # once it is known to be valid
        self.text = ""
        self.reply: Reply | None = None  # of a document, the pages so far
        self.page_count = 0
        self.error = ""
        self.stop, self.ended = threading.Event(), threading.Event()
        self._began = time.monotonic()
        threading.Thread(target=self._work, name="vlscore-playground", daemon=True).start()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def _work(self) -> None:
        try:
            request = ScoringRequest.read(self._fields, self._client.settings)
            request.internal([self._upload], self._client.settings)
            self.request = request
            (self._by_page if is_by_page(request) else self._at_once)(request)
        except Stopped:
            pass
        except (RequestError, StartupError) as error:
            self.error = str(error)
        except Exception as error:
            log_fault("answering in the playground", error)
            self.error = RequestError.internal().message
        finally:
            self.ended.set()

    def _at_once(self, request: ScoringRequest) -> None:
        with closing(self._client.stream(request, [self._upload])) as events:
            while isinstance(event := next(events), Delta):
                if self.stop.is_set():
                    raise Stopped
                self.text += event.content
        self.text, self.reply = event.result or "", event

    def _by_page(self, request: ScoringRequest) -> None:
        driver = Driver(self._client, request, stop=self.stop)
        driver.prepare(document := Document.of_upload(self._upload), self._viewer)
        self.page_count = len(document.numbers)
        for _ in driver.run([document]):
            self.reply = reply = driver.so_far(document)
            headed = (f"Page {page.page}\n{page.result or ''}" for page in reply.pages)
            self.text = (reply.result or "") if request.convert else "\n\n".join(headed)
        if error := driver.so_far(document).error:
            self.error, self.reply = error.message, None
