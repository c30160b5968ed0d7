"""The service: a model, loaded and warm, that takes requests from any thread."""

import gc
import io
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace

from plugins.base import Source
from plugins.prompt import text_part
from plugins.registry import load_plugin
from processing.errors import RequestError, StartupError

from ..engine import machine
from ..engine.cost_model import Rates
from ..engine.faults import log
from ..engine.jobs import Job
from ..engine.kv_cache.prefix import Cache
from ..engine.loading.checkpoint import check_folder
from ..engine.model import Model
from ..engine.scheduler import Engine
from ..kernels.precompile import compiling_aside
from .admission import Admission, Ticket
from .call import Call
from .media import Media
from .model_files import ModelFiles, find_model
from .plan import Plan
from .request import Outcome, Question, Request, Upload, upload_part
from .settings import MB, Settings
from .tasks.base import Context
from .text_processor import TextProcessor

_USABLE_MEMORY = 0.9
_LEAST_SPARE_MEMORY = 128 * MB
_DECODING_AT_ONCE = 2  # a busy Python thread slows the engine, through the GIL


class Service:
    def __init__(self, settings: Settings) -> None:
        began, self.settings = time.monotonic(), settings
        self.files = find_model(settings)
        self.name, self.threads = self.files.name, settings.threads or machine.usable_cores()
        machine.tune_allocator()
        # On a thread of its own, so that the caller's thread count is left alone.
        with ThreadPoolExecutor(1) as loader:
            self.text_processor, model = loader.submit(self._load, self.files).result()
        text_processor = self.text_processor
        self.engine = Engine(
            model, Cache(0), self.threads, text_processor.stops, text_processor.prompts.feature_ids
        )
        self._decoding = threading.BoundedSemaphore(_DECODING_AT_ONCE)
        # The limits take effect after warm-up, so that tight ones cannot refuse it.
        self.admission = Admission(1, 2**62)
        self.settings = settings.model_copy(update={"max_megapixels": 1.0})
        try:
            self._warm_up()
            self.settings = settings
            self._share_memory()
            text_processor.context = min(text_processor.context, settings.max_context_tokens)
        except BaseException:
            self.close()
            raise
        log.info(
            "%s is ready after %.0f s: %s, %s, %d threads, %d MB in use, %d MB for caches",
            self.name,
            time.monotonic() - began,
            settings.precision,
            ", ".join(f"{runner} {part}" for part, runner in model.runners.items()),
            self.threads,
            machine.memory_in_use() // MB,
            self.engine.cache.budget // MB,
        )

    def _load(self, files: ModelFiles) -> tuple[TextProcessor, Model]:
        settings = self.settings
        machine.use_threads(1)  # each reader of weights works on a slice of its own
        check_folder(files.folder)
        source = Source(files.folder, settings.trust_remote_code, settings.processor_kwargs)
        with compiling_aside() if settings.precision == "int8" else nullcontext():
            plugin = load_plugin(source)
            text_processor = TextProcessor(plugin, files.folder)
            machine.release_memory()  # building the tokenizers leaves much of it free
            return text_processor, Model(
                plugin, files.folder, files.adapter, settings.precision, self.threads
            )

    def _warm_up(self) -> None:
        """Once to compile the kernels, and once more to measure this machine's rates."""
        file = io.BytesIO()
        self.text_processor.plugin.dummy_input().save(file, "BMP")
        message = {"role": "user", "content": [upload_part(0), text_part("Describe this image.")]}
        questions = {"": Question([message], max_tokens=4)}
        request = Request([Upload(file.getvalue(), "image")], questions, 4, math.inf)
        for budget in 4, 100:
            self.engine.rates = Rates()
            outcome = self.answer(replace(request, max_image_tokens=budget))
            if isinstance(outcome.answers[""], RequestError):
                raise StartupError("The model failed on a test picture. The cause is logged above.")

    def _share_memory(self) -> None:
        gc.collect()
        machine.release_memory()
        settings, used = self.settings, machine.memory_in_use()
        limit = settings.memory_mb * MB if settings.memory_mb else machine.memory_limit()
        if (spare := int(limit * _USABLE_MEMORY) - used) < _LEAST_SPARE_MEMORY:
            raise StartupError(
                f"The model takes {used // MB:,} MB of the {limit // MB:,} MB allowed, leaving "
                "none for requests. Use a larger instance, or raise VLSCORE_MEMORY_MB."
            )
        self.engine.cache.budget = cache = min(settings.cache_mb * MB, spare // 3)
        self.admission = Admission(settings.max_requests, spare - cache)

    def planner(self, request: Request) -> Callable[[int], Plan]:
        """Read the files' headers, and give the request's plan at any picture budget."""
        text_processor, settings = self.text_processor, self.settings
        media = Media(request, text_processor.plugin, settings)
        return lambda budget: Plan(
            request, Context(text_processor, settings, media.fit(budget)), self.engine
        )

    def start(
        self,
        request: Request,
        ticket: Ticket,
        gone: Callable[[], bool] = lambda: False,
    ) -> Call:
        """Admit a request and hand it to the engine, or raise a RequestError."""
        deadline = ticket.arrived + request.deadline_ms / 1000
        plan, delay = self.admission.admit(ticket, request, self.planner(request))
        estimate = time.monotonic() - ticket.arrived + delay
        decoded = self._decode(plan, deadline, gone)
        ticket.job = job = Job(list(plan.owners))
        if decoded:
            self.engine.submit(job)
        return Call(plan, job, ticket.arrived, deadline, estimate, gone)

    def _decode(self, plan: Plan, deadline: float, gone: Callable[[], bool]) -> bool:
        """False if the deadline came, or the client went, first. The call then sees the same."""
        if not plan.media.items:
            return True
        if not self._decoding.acquire(timeout=min(max(deadline - time.monotonic(), 0), 1e6)):
            return False
        try:
            return plan.media.decode(lambda: time.monotonic() < deadline and not gone())
        finally:
            self._decoding.release()

    def answer(self, request: Request) -> Outcome:
        with self.admission.enter() as ticket:
            return self.start(request, ticket).outcome()

    def close(self) -> None:
        """Fail what is waiting, and let the engine's thread end."""
        message = "The service is restarting. Try again in a minute."
        self.engine.shut_down(RequestError("internal_error", message))
