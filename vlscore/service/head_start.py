"""The part of start-up that needs no torch, and so can run while that is being imported."""

import gc
import os
import time
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import Self

from ..contract.settings import MB, Settings
from ..engine import machine
from ..engine.loading.checkpoint import check_folder
from ..engine.loading.recipes import RECIPES
from ..engine.loading.weights_cache import CacheFolder, WeightsCache
from ..kernels.target import CACHE_ROOT
from ..media.aside import aside
from ..media.workers.pool import Pool
from .model_files import find_model
from .ocr_start import OcrStart


def _cache_folder(settings: Settings) -> CacheFolder | None:
    if not settings.weights_cache_mb:
        return None
    path = settings.weights_cache_dir or CACHE_ROOT / "weights"
    return CacheFolder(Path(os.path.expanduser(path)).absolute(), settings.weights_cache_mb * MB)


class HeadStart:
    """Finds the model and starts the workers. Make the `Runtime` within its block.

    If the block fails, the workers are closed.
    """

    def __init__(self, settings: Settings, is_brief: bool = False) -> None:
        """A server prepares for any request. A brief run leaves what it can until it is needed."""
        self.is_brief = is_brief
        self.began, self.files = time.monotonic(), find_model(settings)
        folder, adapter, _ = self.files
        check_folder(folder)
        self.threads = settings.threads or machine.usable_cores()
        self.recipe = RECIPES[settings.precision]
        self.weights_cache = WeightsCache(
            _cache_folder(settings), folder, adapter, self.recipe, settings.processor_kwargs
        )
        self.ocr = OcrStart(settings, folder)

    def __enter__(self) -> Self:
        machine.tune_allocator()
        self.workers = Pool()
        self.ocr.start_aside(self.threads)
        if self.is_brief:  # a server first makes its grammars, for a lower peak of memory
            self._read_weights_aside()
        # A start makes millions of objects that last, and collecting would walk them many times.
        self._was_collecting = gc.isenabled()
        gc.disable()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        if self._was_collecting:
            gc.enable()
        if error:
            self.workers.close()
            self.ocr.abandon()

    def _read_weights_aside(self) -> None:
        """Begin to read the packed weights. The model's own `load` waits for it, or tries again."""
        aside(partial(self.weights_cache.load, max(1, self.threads - 1)), "weights")
