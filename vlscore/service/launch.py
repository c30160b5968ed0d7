"""The steps that take a request, or one page of it, from its files to a job on the engine."""

import time
from collections.abc import Callable
from functools import partial

from processing.errors import RequestError

from ..contract.request import Request
from ..engine.cache_scope import CacheScope
from ..engine.jobs import Frames, Job
from ..media.allowance import Allowance
from ..media.draft_text import draft_text
from ..media.page_reader import PageReader
from ..media.skip_blank import skips_blank, without_blank
from ..media.visuals import Fitted, Media
from ..media.workers.reader import FileReader
from ..tasks.base import Context
from .admission import Ticket
from .call import Call
from .plan import Plan
from .read_ahead import ReadAhead
from .runtime import Runtime


class Launch:
    """Making one reads the files' headers. No pixel is decoded until the request is admitted."""

    def __init__(
        self,
        runtime: Runtime,
        request: Request,
        allowance: Allowance | None = None,
        pages: PageReader | None = None,
        scope: CacheScope | None = None,
    ) -> None:
        """A page of a document is given that document's `pages` and `scope`, to share its work."""
        settings, plugin = runtime.settings, runtime.text_processor.plugin
        self._runtime, self._request, self._allowance = runtime, request, allowance or Allowance()
        self._scope = scope or CacheScope.of(request.fields.prompt_cache_key)
        self._skips_blank = skips_blank(request, plugin, settings.skip_blank)
        self._reader = reader = FileReader(runtime.workers, settings, self._allowance)
        pages = pages or PageReader(request, reader, runtime.ocr)
        self._media = Media(request, plugin, settings, reader, pages)

    def plan_at(self, budget: int) -> Plan:
        """The plan with so many tokens for each picture."""
        return self._plan(self._media.fit(budget))

    def decode(self, plan: Plan) -> tuple[Plan, Frames]:
        """The pixels, and the plan for them, which `skip_blank` can make smaller only now."""
        frames = plan.media.decode()
        if not self._skips_blank:
            return plan, frames
        media, frames = without_blank(plan.media, frames, self._runtime.text_processor.plugin)
        return self._plan(media), frames

    def start(self, ticket: Ticket, gone: Callable[[], bool], may_wait: bool = False) -> Call:
        """Admit, decode and submit, or raise a RequestError.

        A page that `may_wait` for the next request is refused if it has no time for its words.
        """
        admission, deadline = self._runtime.admission, self._allowance.deadline
        admitted, delay = admission.admit(ticket, self._request, self.plan_at, self._reader.lost)
        estimate = time.monotonic() - ticket.arrived + delay
        bare, frames = self.decode(admitted)
        if bare is not admitted:
            ticket.correct(admitted, deadline - time.monotonic(), bare)
        ticket.release(bare.media.worker_bytes())

        began, words = (
            time.monotonic(),
            ReadAhead(self._runtime, ticket, self._allowance, bare, delay),
        )
        plan = words.plan(self._request, partial(self._plan, bare.media))
        if words.is_late and may_wait:
            raise RequestError("deadline_too_short", "There is no time for the page's words.")
        estimate += time.monotonic() - began + plan.seconds - admitted.seconds
        ticket.job = job = self._job(plan)
        if time.monotonic() < deadline:  # or the call ends at once, with nothing written
            self._runtime.engine.submit(job, frames)
        return Call(plan, job, ticket.arrived, deadline, estimate, gone)

    def _plan(self, media: Fitted, page_text: str = "") -> Plan:
        runtime = self._runtime
        context = Context(runtime.text_processor, runtime.settings, media, self._scope, page_text)
        return Plan(self._request, context, runtime.engine)

    def _job(self, plan: Plan) -> Job:
        runtime, allowance, document = self._runtime, self._allowance, ""
        if runtime.engine.speculates:
            document = draft_text(plan.media, runtime.workers, runtime.settings, allowance)
        cacheable, is_bulk = self._request.cacheable, self._request.is_bulk
        return Job(list(plan.owners), allowance.deadline, document, cacheable, self._scope, is_bulk)
