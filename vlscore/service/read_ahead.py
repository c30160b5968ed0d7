"""Reading an admitted request's words before its prefill, and fitting them into its prompts.

Admission has planned the request without them. They may then take a share of the time that it has
to spare, and the context that its answer does not need, so they never cost it the answer.
"""

import math
import time
from bisect import bisect_left
from collections.abc import Callable
from functools import cache

from processing.errors import Notice, RequestError

from ..contract.request import Request
from ..engine.jobs import Generate
from ..media.allowance import Allowance
from ..media.draft_text import needs_pages
from ..media.workers.reader import FileReader
from ..tasks.page_text import page_text, shows_page_text
from .admission import Ticket
from .plan import Plan
from .runtime import Runtime

_SHARE = 0.5  # of the time to spare
_USUAL_ANSWER = 256  # tokens, whose time is not to spare
_LONG_ANSWER = 4096  # tokens of the context that are kept for an answer with no limit of its own


class ReadAhead:
    """For one request, between its admission and its job."""

    def __init__(
        self, runtime: Runtime, ticket: Ticket, allowance: Allowance, plan: Plan, delay: float
    ) -> None:
        """`delay` is the predicted seconds to the first token of `plan`."""
        self._runtime, self._ticket, self._allowance, self._plan = runtime, ticket, allowance, plan
        tokens = min(_USUAL_ANSWER, max(_answer_limits(plan).values(), default=0))
        needed = delay + tokens * runtime.engine.costs.decode.seconds_each
        now = time.monotonic()
        self._until = now + _SHARE * (allowance.deadline - now - needed)
        self._texts: list[str] = []  # of the pages that were read, in order
        self._fault: str | None = None  # why some are not shown
        self.is_late = False  # whether a longer deadline would have shown more

    def plan(self, request: Request, plan_with: Callable[[str], Plan]) -> Plan:
        """The plan that shows the model the most pages' text. Its ticket is brought up to date."""
        questions, plan = request.questions.values(), self._plan
        if any(map(needs_pages, questions)):
            self._read()
        if not any(map(shows_page_text, questions)):
            self.is_late = False
            return plan
        if any(self._texts):
            plan = self._fullest(request, plan_with)
        if self._fault:
            message = f"The model was not shown every page's words. {self._fault}"
            plan.media.notices.append(Notice("page_text_left_out", message))
        return plan

    def _read(self) -> None:
        runtime, ticket, media = self._runtime, self._ticket, self._plan.media
        allowance = self._allowance._replace(deadline=self._until)
        pages = media.pages.through(FileReader(runtime.workers, runtime.settings, allowance))
        pictures = media.pictures()
        try:
            for done, (file, picture, _) in enumerate(pictures):
                if time.monotonic() > self._until and not pages.is_picture(file):
                    raise RequestError("deadline_too_short", "")
                # OCR takes the engine's cores, so later arrivals wait for it as for a prefill.
                each = pages.ocr_seconds(file, picture.page)
                ticket.seconds = self._plan.seconds + each * (len(pictures) - done)
                page = pages.page(file, picture)
                # The scraps of a script that OCR cannot read would only mislead the model.
                is_scraps = page and page.origin == "ocr" and not page.has_all_words
                self._texts.append(page.text if page and not is_scraps else "")
        except RequestError as error:
            self._note(error)
        finally:
            ticket.seconds = self._plan.seconds

    def _fullest(self, request: Request, plan_with: Callable[[str], Plan]) -> Plan:
        bare, count = self._plan, len(self._plan.media.pictures())

        @cache
        def showing(pages: int) -> Plan:
            return plan_with(page_text(self._texts[:pages], count)) if pages else bare

        def is_too_many(pages: int) -> bool:
            try:
                self._check(request, showing(pages))
            except RequestError as error:
                self._note(error)
                return True
            return False

        if is_too_many(pages := len(self._texts)):
            pages = bisect_left(range(1, pages), True, key=is_too_many)
        plan, left = showing(pages), self._allowance.deadline - time.monotonic()
        try:
            self._ticket.reserve(plan.memory(left) - bare.memory(left))
        except RequestError as error:
            self._note(error)
            return bare
        self._ticket.seconds = plan.seconds
        return plan

    def _check(self, request: Request, plan: Plan) -> None:
        """Raise if the words take the room of an answer, or more time than they have."""
        limits = _answer_limits(plan)
        for name, room in _answer_limits(self._plan).items():
            has_limit = request.questions[name].max_tokens is not None
            if limits.get(name, 0) < (room if has_limit else min(room // 2, _LONG_ANSWER)):
                raise RequestError("context_length_exceeded", "")
        if time.monotonic() + plan.seconds - self._plan.seconds > self._until:
            raise RequestError("deadline_too_short", "")

    def _note(self, error: RequestError) -> None:
        if error.code == "overloaded" and self._until == math.inf:
            raise error  # with no deadline, waiting for room is better than a poorer answer
        if error.code == "context_length_exceeded":
            self._fault = "They did not fit the context. Send fewer `pages`, or use `each_page`."
        elif error.code in ("deadline_too_short", "overloaded"):
            self._fault, self.is_late = "There was too little time. Raise `deadline_ms`.", True
        else:
            self._fault = error.message


def _answer_limits(plan: Plan) -> dict[str, int]:
    """The most tokens that each question's answer may have."""
    names, owners = {run: name for name, run in plan.runs.items()}, plan.owners.items()
    return {names[run]: each.max_tokens for each, run in owners if isinstance(each, Generate)}
