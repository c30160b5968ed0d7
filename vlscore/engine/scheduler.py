"""Continuous batching with chunked prefill. It decides what runs, and touches no tensor.

Prefills run in order of arrival, but a short one passes those that have the patience for it.
Running sequences ride along with every prefill chunk, and get decode steps of their own in between.
Those of bulk jobs wait instead: a step costs little more for eight sequences than for one.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from .jobs import Backlog
from .prefill import Prefill
from .sequence import Sequence

# Each of these is a share of a prefill's time.
DECODE_SHARE = 0.5  # for the sequences of older jobs
_YOUNGER_DECODE_SHARE = 0.05  # for the sequences of jobs that passed it
_PATIENCE = 0.25  # for the prefills that pass it
_LONGEST_PAUSE = 3.0  # seconds, after which any sequence gets a decode step


class Batch(NamedTuple):
    """One forward pass, or one slice of the vision encoder."""

    sequences: list[Sequence]
    prefill: Prefill | None = None
    token_budget: int = 0  # for the prefill's chunk


class Runner(Protocol):
    def token_budget(self, prefill: Prefill) -> int:
        """How many tokens one forward pass may take."""

    def run(self, batch: Batch) -> None:
        """Advance everything in the batch. What fails is ended, and disturbs nothing else."""


def _place(seconds: float, queue: list[Backlog]) -> int:
    """Where a prefill of so many seconds joins the queue."""
    place = len(queue)
    while place and seconds <= min(queue[place - 1].patience, queue[place - 1].seconds):
        place -= 1
    return place


def queue_seconds(seconds: float, backlogs: Iterable[Backlog]) -> float:
    """The prefill that a new one of so many seconds would wait for."""
    queue = sorted(backlogs, key=lambda backlog: backlog.place)
    return sum(backlog.seconds for backlog in queue[: _place(seconds, queue)])


@dataclass(eq=False)
class _Waiting:
    prefill: Prefill
    predicted: float
    patience: float
    spent: float = 0.0
    lent: float = 0.0  # to younger jobs' decode steps

    def backlog(self, place: int) -> Backlog:
        return Backlog(max(self.predicted - self.spent, self.predicted / 10), self.patience, place)


class Scheduler:
    def __init__(self, runner: Runner, clock: Callable[[], float]) -> None:
        self._runner, self._clock = runner, clock
        self._waiting: list[_Waiting] = []
        self._running: list[Sequence] = []
        self._decode_credit = 0.0  # seconds that prefill owes to older sequences
        self._last_decode = clock()

    @property
    def is_idle(self) -> bool:
        return not (self._waiting or self._running)

    def add(self, prefill: Prefill, seconds: float) -> None:
        """Queue a prefill that is predicted to take so long."""
        if queued := next((entry for entry in self._waiting if entry.prefill is prefill), None):
            queued.predicted += seconds
            return
        queue = [entry.backlog(place) for place, entry in enumerate(self._waiting)]
        place = _place(seconds, queue)
        if prefill.job.begun is not None:  # an extension: the job has already had its wait
            place = min(
                place, sum(e.prefill.job.created < prefill.job.created for e in self._waiting)
            )
        for passed in self._waiting[place:]:
            passed.patience -= seconds
        ends = self._clock() + sum(ahead.seconds for ahead in queue[:place]) + seconds
        patience = min(_PATIENCE * seconds, (prefill.job.deadline - ends) / 2)
        self._waiting.insert(place, _Waiting(prefill, seconds, patience))
        self._publish()

    def step(self) -> None:
        self._retire()
        if not self.is_idle:
            batch, began = self._schedule(), self._clock()
            self._runner.run(batch)
            self._postprocess(batch, self._clock() - began)

    def _schedule(self) -> Batch:
        if not self._waiting or self._is_decode_due(self._waiting[0]):
            return Batch(list(self._running))
        prefill = self._waiting[0].prefill
        riders = [] if prefill.is_encoding else list(self._running)
        if prefill.job.begun is None:
            prefill.job.begun = self._clock()
        budget = self._runner.token_budget(prefill)
        return Batch(riders, prefill, max(budget - len(riders), budget // 2))

    def _is_decode_due(self, head: _Waiting) -> bool:
        if self._has_older_sequences(head):
            return self._decode_credit > 0
        if self._awaited and head.lent < _YOUNGER_DECODE_SHARE * head.predicted:
            return True
        return bool(self._running) and self._clock() - self._last_decode > _LONGEST_PAUSE

    @property
    def _awaited(self) -> list[Sequence]:
        return [sequence for sequence in self._running if not sequence.job.is_bulk]

    def _has_older_sequences(self, head: _Waiting) -> bool:
        return any(s.job.created <= head.prefill.job.created for s in self._awaited)

    def _postprocess(self, batch: Batch, seconds: float) -> None:
        if batch.sequences or not self._running:
            self._last_decode = self._clock()
        head = self._waiting[0] if self._waiting else None
        if head and self._has_older_sequences(head):
            earned = DECODE_SHARE * min(seconds, _LONGEST_PAUSE) if batch.prefill else -seconds
            self._decode_credit = max(self._decode_credit + earned, -_LONGEST_PAUSE)
        else:
            self._decode_credit = 0.0
            if head and not batch.prefill:
                head.lent += seconds
        if head and batch.prefill:
            head.spent += seconds
        self._retire()

    def _retire(self) -> None:
        """Start the sequences of prefills that have ended, and free what nobody waits for."""
        for entry in [entry for entry in self._waiting if entry.prefill.done]:
            self._waiting.remove(entry)
            self._running += entry.prefill.finish()
            entry.prefill.job.backlog = Backlog(0.0, place=-1)
        for sequence in [s for s in self._running if s.done or s.inference.cancelled]:
            self._running.remove(sequence)
            sequence.kv_cache.release()
        self._publish()

    def _publish(self) -> None:
        for place, entry in enumerate(self._waiting):
            entry.prefill.job.backlog = entry.backlog(place)
