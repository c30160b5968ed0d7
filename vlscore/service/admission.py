"""Admission control: limits requests by count, by memory, and by whether they can start in time."""

import math
import threading
import time
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Self

from processing.errors import Notice, RequestError
from processing.pages import EACH_PAGE

from ..contract.request import Request
from ..contract.settings import MB
from ..engine.jobs import Backlog, Job
from ..engine.scheduler import DECODE_SHARE, queue_seconds
from ..media.allowance import Allowance
from .call import ClientGone
from .plan import Plan

_PREFILL_SHARE = 0.75  # of the time left, what prefill may take before we shrink or stop queueing
_SHRINK_STEP = 0.85
_LENDABLE_SHARE = 0.75  # of the memory, so that greedy files leave some for ordinary ones
_BODY_COPIES = 4  # as bytes, as text, as base64 and as a file
_MOST_PAGES_RUNNING = 8  # of all documents together, though each may have one


@dataclass(eq=False)
class Ticket:
    """A request's place, from its arrival until it is closed."""

    admission: "Admission"
    arrived: float
    memory: int
    seconds: float = 0.0  # of prefill, as predicted
    job: Job | None = None
    borrowed: int = 0  # beyond `memory`, for a worker that needs more than was foreseen
    is_page: bool = False  # of a request that has a ticket of its own

    @property
    def backlog(self) -> Backlog:
        return (self.job and self.job.backlog) or Backlog(self.seconds)

    def borrow(self, size: int) -> None:
        """Have `size` bytes on loan from now on, or raise a refusal."""
        self.admission.lend(self, size)

    def reserve(self, size: int) -> None:
        """Hold `size` more bytes, or raise a refusal."""
        self.admission.reserve(self, size)

    def allowance(self, request: Request, gone: Callable[[], bool] = lambda: False) -> Allowance:
        """What fetching and decoding the request's files may take."""

        def check_client() -> None:
            if gone():
                raise ClientGone

        deadline = self.arrived + request.deadline_ms / 1000
        return Allowance(self.arrived, deadline, self.borrow, self.reserve, check_client)

    def release(self, size: int) -> None:
        self.memory -= size

    def correct(self, plan: Plan, seconds_left: float, smaller: Plan) -> None:
        """Give back what was reserved for `plan` and the `smaller` one turns out not to need."""
        self.release(plan.memory(seconds_left) - smaller.memory(seconds_left))
        self.seconds = smaller.seconds

    def close(self) -> None:
        self.admission.leave(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Admission:
    """Hands out tickets, and keeps account of their memory and their predicted prefill time."""

    def __init__(self, max_requests: int, memory: int) -> None:
        self._max_requests, self._memory = max_requests, memory
        self._tickets: set[Ticket] = set()
        self._lock = threading.RLock()

    @property
    def count(self) -> int:
        with self._lock:
            return sum(not ticket.is_page for ticket in self._tickets)

    @property
    def queue(self) -> list[float]:
        """The predicted seconds of each prefill that is waiting or under way."""
        return [backlog.seconds for backlog in self._backlogs() if backlog.seconds]

    def enter(self, body_bytes: int = 0) -> Ticket:
        """Give a request its ticket, before its body is read, so that a refusal costs no memory."""
        ticket = Ticket(self, time.monotonic(), 0)
        with self._lock:
            if self.count >= self._max_requests:
                raise _overloaded(f"is already serving {self._max_requests} requests")
            self.reserve(ticket, _BODY_COPIES * body_bytes)
            self._tickets.add(ticket)
        return ticket

    def enter_page(self, request: Ticket) -> Ticket:
        """Give a page its ticket. It takes memory and time, but is not counted as a request."""
        with self._lock:
            self._tickets.add(ticket := Ticket(self, request.arrived, 0, is_page=True))
        return ticket

    def has_room_for_a_page(self) -> bool:
        """Whether a document may run one more page at once. Half the memory is kept for others."""
        with self._lock:
            pages = len(self._tickets) - self.count
            return pages < _MOST_PAGES_RUNNING and self._free() > self._memory / 2

    def leave(self, ticket: Ticket) -> None:
        with self._lock:
            self._tickets.discard(ticket)

    def lend(self, ticket: Ticket, size: int) -> None:
        with self._lock:
            if size > ticket.borrowed:
                lendable = min(int(_LENDABLE_SHARE * self._memory), self._memory - ticket.memory)
                if size > lendable:
                    raise self._too_large(ticket.memory + size)
                lent = sum(other.borrowed for other in self._tickets) + size - ticket.borrowed
                if lent > _LENDABLE_SHARE * self._memory or size - ticket.borrowed > self._free():
                    raise _overloaded("has no memory free for this request")
            ticket.borrowed = size

    def admit(
        self, ticket: Ticket, request: Request, plan_at: Callable[[int], Plan], lost: float = 0.0
    ) -> tuple[Plan, float]:
        """The plan to run and its predicted seconds to the first token, or a refusal.

        `lost` is the time that the request has spent waiting on others, which a retry might not.
        """
        deadline, plan_at = ticket.arrived + request.deadline_ms / 1000, cache(plan_at)
        budgets = _budgets(request.max_image_tokens, request.min_image_tokens)
        full = plan = plan_at(budgets[0])

        def is_roomy(budget: int) -> bool:
            return self._delay(plan_at(budget)) <= _PREFILL_SHARE * (deadline - time.monotonic())

        if len(budgets) > 1 and not is_roomy(budgets[0]):
            plan = plan_at(budgets[bisect_left(budgets, True, hi=len(budgets) - 1, key=is_roomy)])
        with self._lock:
            left, delay = deadline - time.monotonic(), self._delay(plan)
            if plan.seconds > left + lost:
                raise _too_short(plan, request)
            # A queue that filled the whole deadline would leave every answer in it cut short.
            queued = queue_seconds(plan.seconds, self._backlogs())
            if delay > (_PREFILL_SHARE * left if queued else left):
                raise _overloaded("has too much work queued to answer by the deadline")
            self.reserve(ticket, plan.memory(left))
            ticket.seconds = plan.seconds
        if plan.media.tokens < full.media.tokens:
            message = (
                f"To meet the deadline, the pictures got {plan.media.tokens:,} tokens "
                f"in place of {full.media.tokens:,}."
            )
            plan.media.notices.append(Notice("image_shrunk", message))
        return plan, delay

    def _backlogs(self) -> list[Backlog]:
        with self._lock:
            return [ticket.backlog for ticket in self._tickets if ticket.seconds]

    def _delay(self, plan: Plan) -> float:
        """Seconds to the first token: the queue, the prefill, and decode steps' share of both."""
        backlogs = self._backlogs()
        prefill = plan.seconds + queue_seconds(plan.seconds, backlogs)
        return prefill * (1 + DECODE_SHARE) if backlogs else prefill

    def _free(self) -> int:
        return self._memory - sum(ticket.memory + ticket.borrowed for ticket in self._tickets)

    def reserve(self, ticket: Ticket, more: int) -> None:
        with self._lock:
            if (need := ticket.memory + more) > self._memory:
                raise self._too_large(need)
            if more > self._free():
                raise _overloaded("has no memory free for this request")
            ticket.memory = need

    def _too_large(self, need: int) -> RequestError:
        message = (
            f"The request may need {need // MB:,} MB or more, and this instance has "
            f"{self._memory // MB:,} MB for all requests. Send smaller, simpler or fewer pictures "
            "or `pages`, lower `max_image_tokens` or `max_new_tokens`, or use a larger instance."
        )
        return RequestError("too_large", message)


def _budgets(most: int, fewest: int | None) -> list[int]:
    if fewest is None or fewest >= most:
        return [most]
    steps = math.ceil(math.log(fewest / most, _SHRINK_STEP))
    return [*(max(fewest, round(most * _SHRINK_STEP**step)) for step in range(steps)), fewest]


def _overloaded(cause: str) -> RequestError:
    return RequestError("overloaded", f"This instance {cause}. Retry soon, or add instances.")


def _too_short(plan: Plan, request: Request) -> RequestError:
    estimate = math.ceil(plan.seconds * 1000)
    message = (
        f"The answer would take about {estimate:,} ms to start, and the deadline is "
        f"{request.deadline_ms:,.0f} ms. Raise `deadline_ms`, lower `max_image_tokens`, "
        "allow shrinking with `min_image_tokens`, or send fewer `pages`."
    )
    if len(plan.media.items) > 1:
        message += f" Or {EACH_PAGE}."
    return RequestError("deadline_too_short", message, "deadline_ms", estimate)
