"""Starting OCR while the model loads. The service starts without it if no weights can be had."""

import threading
from concurrent.futures import Future
from pathlib import Path

from processing.errors import StartupError
from processing.ocr.weights import OcrWeights

from ..contract.settings import Settings
from ..engine.faults import log
from ..media.workers.ocr import OcrWorker
from .ocr_files import WITHOUT_OCR, download_ocr, local_weights, wants_ocr

_DOWNLOAD_SECONDS = 20  # after the model has loaded: a firewall may leave the hub's call hanging


class OcrStart:
    """It finds the weights at once, or begins to download them."""

    def __init__(self, settings: Settings, model: Path) -> None:
        self._settings, self._weights = settings, Future[OcrWeights]()
        if not wants_ocr(settings):
            return
        if weights := local_weights(settings, model):
            self._weights.set_result(weights)
        else:
            threading.Thread(target=self._download, daemon=True).start()

    def worker(self, threads: int) -> OcrWorker | None:
        """A worker that has loaded the weights and read a line."""
        if not wants_ocr(self._settings):
            return None
        try:
            weights = self._weights.result(_DOWNLOAD_SECONDS)
            return OcrWorker(weights, threads, keeps_pages=self._settings.cache_mb > 0)
        except TimeoutError:
            log.warning("The OCR weights took too long to download. %s", WITHOUT_OCR)
        except StartupError as error:
            if self._settings.ocr_model:  # asked for by name
                raise
            log.warning("%s %s", error, WITHOUT_OCR)
        return None

    def _download(self) -> None:
        try:
            self._weights.set_result(download_ocr())
        except StartupError as error:
            self._weights.set_exception(error)
