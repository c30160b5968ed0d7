"""Start-up and shutdown: loads the model, and starts the parts that all requests share."""

import gc
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

from plugins.base import Source
from plugins.registry import load_plugin
from processing.errors import RequestError, StartupError

from ..contract.settings import MB, Settings
from ..engine import machine
from ..engine.cost_model import CostModel
from ..engine.engine import Engine
from ..engine.faults import log, start_log
from ..engine.model import Model
from ..engine.prefill import SpecialTokens
from ..engine.warm_up import warm_up
from ..kernels import precompile
from ..media.blobs import Blobs
from ..media.workers.ocr import OcrWorker
from ..media.workers.pool import Pool
from ..text.processor import TextProcessor
from .admission import Admission
from .head_start import HeadStart

_USABLE_MEMORY = 0.9
_LEAST_SPARE_MEMORY = 128 * MB


def _load(settings: Settings, start: HeadStart) -> tuple[TextProcessor, Model, CostModel]:
    machine.use_threads(1)  # each reader of weights works on a slice of its own
    (folder, adapter, name), recipe = start.files, start.recipe
    options, profile = settings.processor_kwargs, settings.convert_profile
    source = Source(folder, settings.trust_remote_code, options, adapter, name, profile)
    must_compile = recipe is not None and not precompile.is_compiled()
    with precompile.compiling_aside(recipe or ()):
        plugin = load_plugin(source)
        text_processor = TextProcessor(plugin, folder, settings.max_context_tokens)
        if not start.is_brief:
            _ = text_processor.grammars
        machine.release_memory()  # building the tokenizers leaves much of it free
        model = Model(plugin, folder, adapter, recipe, start.threads, start.weights_cache)
        if must_compile:
            start_log.info("Compiling the kernels")
    machine.use_threads(start.threads)
    precompile.load_kernels(recipe or ())
    return text_processor, model, warm_up(model, text_processor.prompts, roughly=start.is_brief)


def _spare_memory(settings: Settings, resting_bytes: int) -> int:
    """The bytes that are left for requests and caches, once the model is warm."""
    machine.release_memory()
    used = machine.memory_in_use() + resting_bytes
    limit = settings.memory_mb * MB if settings.memory_mb else machine.memory_limit()
    if (spare := int(limit * _USABLE_MEMORY) - used) < _LEAST_SPARE_MEMORY:
        raise StartupError(
            f"The model and the workers take {used // MB:,} MB of the {limit // MB:,} MB allowed, "
            "leaving none for requests. Use a larger instance, or raise VLSCORE_MEMORY_MB."
        )
    return spare


class Runtime:
    """A warm model with its engine, the admission control and the workers."""

    def __init__(self, settings: Settings, start: HeadStart | None = None) -> None:
        self.settings, self.blobs = settings, Blobs(settings)
        with nullcontext(start) if start else HeadStart(settings) as begun:
            self._start(settings, begun)

    def _start(self, settings: Settings, start: HeadStart) -> None:
        self.files, self.name = start.files, start.files.name
        self.threads, self.workers = start.threads, start.workers
        # On a thread of its own, so that the caller's thread count is left alone.
        with ThreadPoolExecutor(1) as loader:
            self.text_processor, model, costs = loader.submit(_load, settings, start).result()
        self.ocr = start.ocr.worker(self.threads)
        resting = Pool.RESTING_BYTES + (OcrWorker.RESTING_BYTES if self.ocr else 0)
        if start.is_brief and model.weights_cache.is_hit:  # little is garbage, so only age it all
            gc.freeze()
            gc.unfreeze()
        else:
            gc.collect()
        spare = _spare_memory(settings, resting)
        cache_bytes = min(settings.cache_mb * MB, spare // 3)
        model.decoder.limit_memory(spare)
        special = SpecialTokens(self.text_processor.stops, self.text_processor.prompts.feature_ids)
        tokenizer = self.text_processor if settings.speculation else None
        self.engine = Engine(model, costs, special, cache_bytes, self.threads, tokenizer)
        self.admission = Admission(settings.max_requests, spare - cache_bytes)
        # No request waits for the disk. The process does, before it exits.
        self.saving = threading.Thread(target=model.weights_cache.save, daemon=False)
        self.saving.start()
        if profile := self.text_processor.plugin.profile:
            log.info("`convert` uses the profile %s", profile)
        log.info(
            "%s is ready after %.0f s: %s, %s, %d threads, %d MB in use, %d MB for caches",
            self.name,
            time.monotonic() - start.began,
            settings.precision,
            ", ".join(f"{runner} {part}" for part, runner in model.runners.items()),
            self.threads,
            machine.memory_in_use() // MB,
            cache_bytes // MB,
        )

    def close(self) -> None:
        """Fail what is waiting, and let the engine's thread and the workers end."""
        message = "The service is restarting. Try again in a minute."
        self.engine.shut_down(RequestError("internal_error", message))
        self.workers.close()
        if self.ocr:
            self.ocr.close()
