"""The service: a model, loaded and warm, that takes requests from any thread."""

import gc
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from plugins.base import Source
from plugins.registry import load_plugin
from processing.errors import RequestError, StartupError

from ..contract.request import Outcome, Request
from ..contract.settings import MB, Settings
from ..engine import machine
from ..engine.cost_model import CostModel
from ..engine.engine import Engine
from ..engine.faults import log
from ..engine.jobs import Frames, Job
from ..engine.loading.checkpoint import check_folder
from ..engine.loading.recipes import RECIPES
from ..engine.model import Model
from ..engine.prefill import SpecialTokens
from ..engine.warm_up import warm_up
from ..kernels.precompile import compiling_aside
from ..media.draft_text import draft_text
from ..media.skip_blank import skips_blank, without_blank
from ..media.visuals import Media
from ..media.workers.pool import Pool
from ..media.workers.reader import FileReader
from ..media.workers.supervisor import Terms
from ..tasks.base import Context
from ..text.processor import TextProcessor
from .admission import Admission, Ticket
from .blobs import Blobs
from .call import Call
from .each_page import PagedCall
from .model_files import ModelFiles, find_model
from .plan import Plan

_USABLE_MEMORY = 0.9
_LEAST_SPARE_MEMORY = 128 * MB


def _load(
    files: ModelFiles, settings: Settings, threads: int
) -> tuple[TextProcessor, Model, CostModel]:
    machine.use_threads(1)  # each reader of weights works on a slice of its own
    check_folder(files.folder)
    source = Source(files.folder, settings.trust_remote_code, settings.processor_kwargs)
    recipe = RECIPES[settings.precision]
    with compiling_aside(recipe or ()):
        plugin = load_plugin(source)
        text_processor = TextProcessor(plugin, files.folder, settings.max_context_tokens)
        machine.release_memory()  # building the tokenizers leaves much of it free
        model = Model(plugin, files.folder, files.adapter, recipe, threads)
    machine.use_threads(threads)
    return text_processor, model, warm_up(model, text_processor.prompts)


def _spare_memory(settings: Settings) -> int:
    """The bytes that are left for requests and caches, once the model is warm."""
    gc.collect()
    machine.release_memory()
    used = machine.memory_in_use() + Pool.RESTING_BYTES
    limit = settings.memory_mb * MB if settings.memory_mb else machine.memory_limit()
    if (spare := int(limit * _USABLE_MEMORY) - used) < _LEAST_SPARE_MEMORY:
        raise StartupError(
            f"The model and the workers take {used // MB:,} MB of the {limit // MB:,} MB allowed, "
            "leaving none for requests. Use a larger instance, or raise VLSCORE_MEMORY_MB."
        )
    return spare


class Service:
    def __init__(self, settings: Settings) -> None:
        began, self.settings = time.monotonic(), settings
        self.files = find_model(settings)
        self.name, self.threads = self.files.name, settings.threads or machine.usable_cores()
        self.blobs = Blobs(settings)
        machine.tune_allocator()
        # On a thread of its own, so that the caller's thread count is left alone.
        with ThreadPoolExecutor(1) as loader:
            loading = loader.submit(_load, self.files, settings, self.threads)
            self.text_processor, model, costs = loading.result()
        spare = _spare_memory(settings)
        cache_bytes = min(settings.cache_mb * MB, spare // 3)
        special = SpecialTokens(self.text_processor.stops, self.text_processor.prompts.feature_ids)
        speller = self.text_processor if settings.speculation else None
        self.engine = Engine(model, costs, special, cache_bytes, self.threads, speller)
        self.admission = Admission(settings.max_requests, spare - cache_bytes)
        self.workers = Pool()
        log.info(
            "%s is ready after %.0f s: %s, %s, %d threads, %d MB in use, %d MB for caches",
            self.name,
            time.monotonic() - began,
            settings.precision,
            ", ".join(f"{runner} {part}" for part, runner in model.runners.items()),
            self.threads,
            machine.memory_in_use() // MB,
            cache_bytes // MB,
        )

    def reader(self, terms: Terms | None = None) -> FileReader:
        return FileReader(self.workers, self.settings, terms)

    def planner(self, request: Request, reader: FileReader | None = None) -> Callable[[int], Plan]:
        """Read the files' headers, and give the request's plan at any picture budget."""
        text_processor, settings = self.text_processor, self.settings
        skips_blank(request, text_processor.plugin, settings.skip_blank)  # to refuse it early
        media = Media(request, text_processor.plugin, settings, reader or self.reader())
        return lambda budget: Plan(
            request, Context(text_processor, settings, media.fit(budget)), self.engine
        )

    def decode(self, request: Request, plan: Plan) -> tuple[Plan, Frames]:
        """The pixels, and the plan for them: `skip_blank` knows its tokens only now."""
        frames, plugin = plan.media.decode(), self.text_processor.plugin
        if not skips_blank(request, plugin, self.settings.skip_blank):
            return plan, frames
        media, frames = without_blank(plan.media, frames, plugin)
        return Plan(
            request, Context(self.text_processor, self.settings, media), self.engine
        ), frames

    def start(
        self,
        request: Request,
        ticket: Ticket,
        gone: Callable[[], bool] = lambda: False,
    ) -> Call | PagedCall:
        """Admit a request and hand it to the engine, or raise a RequestError."""
        request = self.blobs.fetch(request, ticket, gone)
        if request.each_page:
            return PagedCall(self, request, ticket, gone)
        return self.start_one(request, ticket, gone)

    def start_one(self, request: Request, ticket: Ticket, gone: Callable[[], bool]) -> Call:
        """All of its pictures together, as one job."""
        deadline = ticket.arrived + request.deadline_ms / 1000
        reader = self.reader(terms := ticket.terms(deadline, gone))
        plan_at = self.planner(request, reader)
        plan, delay = self.admission.admit(ticket, request, plan_at, reader.lost)
        estimate = time.monotonic() - ticket.arrived + delay
        admitted, (plan, frames) = plan, self.decode(request, plan)
        if plan is not admitted:
            ticket.correct(admitted, deadline - time.monotonic(), plan)
            estimate -= admitted.seconds - plan.seconds
        document = ""
        if self.engine.speculates:
            document = draft_text(plan.media, self.workers, self.settings, terms)
        ticket.release(plan.media.worker_bytes())
        ticket.job = job = Job(list(plan.owners), deadline, document, request.cacheable)
        if time.monotonic() < deadline:  # or the call ends at once, with nothing written
            self.engine.submit(job, frames)
        return Call(plan, job, ticket.arrived, deadline, estimate, gone)

    def answer(self, request: Request) -> Outcome:
        with self.admission.enter() as ticket:
            return self.start(request, ticket).outcome()

    def close(self) -> None:
        """Fail what is waiting, and let the engine's thread and the workers end."""
        message = "The service is restarting. Try again in a minute."
        self.engine.shut_down(RequestError("internal_error", message))
        self.workers.close()
