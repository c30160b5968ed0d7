"""Starting OCR while the model loads. The service starts without it if no weights can be had."""

from concurrent.futures import Future
from pathlib import Path

from processing.errors import StartupError
from processing.ocr.weights import OcrWeights

from ..contract.settings import Settings
from ..engine.faults import log
from ..media.aside import aside
from ..media.workers.ocr import OcrWorker
from .ocr_files import WITHOUT_OCR, download_ocr, local_weights, wants_ocr

_DOWNLOAD_SECONDS = 20  # after the model has loaded: a firewall may leave the hub's call hanging


class OcrStart:
    """Finds the OCR weights at once or begins to download them, and then starts their worker."""

    def __init__(self, settings: Settings, model: Path) -> None:
        self._settings, self._weights = settings, Future[OcrWeights]()
        self._worker: Future[OcrWorker] | None = None
        if not wants_ocr(settings):
            return
        if weights := local_weights(settings, model):
            self._weights.set_result(weights)
        else:
            self._weights = aside(download_ocr, "ocr-download")

    def start_aside(self, threads: int) -> None:
        """Start the worker as soon as the weights are there."""
        if self._worker is None and wants_ocr(self._settings):
            keeps_pages = self._settings.cache_mb > 0
            self._worker = aside(
                lambda: OcrWorker(self._weights.result(), threads, keeps_pages), "ocr-start"
            )

    def worker(self, threads: int) -> OcrWorker | None:
        """A worker that has loaded the weights and read a line."""
        self.start_aside(threads)
        if self._worker is None:
            return None
        try:
            self._weights.result(_DOWNLOAD_SECONDS)
            return self._worker.result()
        except TimeoutError:
            self.abandon()
            log.warning("The OCR weights took too long to download. %s", WITHOUT_OCR)
        except StartupError as error:
            if self._settings.ocr_model:  # asked for by name
                raise
            log.warning("%s %s", error, WITHOUT_OCR)
        return None

    def abandon(self) -> None:
        """Close the worker, now or once it has started."""

        def close(started: Future[OcrWorker]) -> None:
            if not started.exception():
                started.result().close()

        if self._worker:
            self._worker.add_done_callback(close)
