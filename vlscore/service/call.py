"""An admitted request, followed to its end by the thread that brought it."""

import queue
import time
from collections.abc import Callable, Iterator

from ..contract.request import Delta, Outcome, Timings
from ..engine.jobs import Finished, Job, Token
from .plan import Plan

_POLL_SECONDS = 0.2


class ClientGone(Exception):
    """Nobody is left to answer."""


class Call:
    """A request that the engine is working on.

    It keeps the deadline itself, so the reply is on time whatever the engine is doing.
    """

    def __init__(
        self,
        plan: Plan,
        job: Job,
        arrived: float,
        deadline: float,
        estimate: float,
        gone: Callable[[], bool],
    ) -> None:
        self._plan, self._job, self._gone = plan, job, gone
        self._arrived, self._deadline, self._estimate = arrived, deadline, estimate
        self._first_token: float | None = None
        self.ran_out_of_time = False
        self._open = [run for run in plan.runs.values() if not run.done]

    def deltas(self) -> Iterator[Delta]:
        """The answers as they grow. An empty delta marks time passing with nothing new."""
        polled = time.monotonic()
        try:
            while self._open:
                now = time.monotonic()
                if now >= self._deadline:
                    self._job.cancel()
                    for run in self._open:
                        yield from run.run_out_of_time()
                elif now - polled >= _POLL_SECONDS:
                    if self._gone():
                        raise ClientGone
                    polled = now
                    yield Delta()
                else:
                    yield from self._next(min(self._deadline - now, _POLL_SECONDS))
                self._open = [run for run in self._open if not run.done]
            self.ran_out_of_time = time.monotonic() >= self._deadline
        finally:
            self.cancel()

    def _next(self, patience: float) -> list[Delta]:
        try:
            inference, event = self._job.events.get(timeout=patience)
        except queue.Empty:
            return []
        if isinstance(event, Token | Finished):
            self._first_token = self._first_token or time.monotonic()
        run = self._plan.owners[inference]
        deltas = run.take(inference, event)
        self._plan.extend(self._job, run)
        return deltas

    def cancel(self) -> None:
        self._job.cancel()

    def outcome(self) -> Outcome:
        """Waits for whatever has not been taken from `deltas`."""
        for _ in self.deltas():
            pass
        return self.so_far()

    def so_far(self) -> Outcome:
        """The outcome as it stands. An unfinished answer holds only its usage."""
        now, media = time.monotonic(), self._plan.media
        seconds = (
            (self._job.begun or now) - self._job.created,
            (self._first_token or now) - self._arrived,
            now - self._arrived,
        )
        answers = {name: run.result for name, run in self._plan.runs.items()}
        timings = Timings(*(round(value * 1000) for value in seconds))
        rows = media.picture_rows(), media.clip_rows()
        return Outcome(answers, *rows, media.notices, timings, round(self._estimate * 1000))
