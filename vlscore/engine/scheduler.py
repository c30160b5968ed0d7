"""The one thread that owns the model.

It reads one new job at a time. Reading stops often, at `_pause`, where every running answer takes
its next steps together.
"""

import queue
import threading
import time
from collections.abc import Collection, Sequence
from weakref import WeakSet

import torch

from processing.errors import RequestError

from .cache import Cache
from .faults import log_fault
from .jobs import Finished, Generate, Job, Predict, Score
from .kernels.matrix import Floats
from .machine import release_memory, use_threads
from .model import Model
from .rates import Rates
from .reading import Reader
from .sequence import Writing

_LONGEST_WAIT = 0.4  # seconds of reading after which running answers are due a step
WRITING_SHARE = 0.5  # of the time just spent reading, how much they may then take


class _Abandoned(Exception):
    """Nobody wants the prompt that is being read."""


class Engine:
    def __init__(
        self,
        model: Model,
        cache: Cache,
        threads: int,
        stops: Collection[int],
        banned: Sequence[int],
    ) -> None:
        self.model, self.cache, self.rates = model, cache, Rates()
        self._threads, self._stops, self._banned = threads, stops, banned
        self._waiting: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._running: list[Writing] = []
        self._jobs: WeakSet[Job] = WeakSet()
        self._lock = threading.Lock()
        self._failure: RequestError | None = None
        self._reading: Job | None = None
        self._last_step = self._writing_seconds = 0.0
        self._heartbeat = time.monotonic()
        model.pause = self._pause
        self.thread = threading.Thread(target=self._run, name="vlscore-engine", daemon=True)
        self.thread.start()

    def submit(self, job: Job) -> None:
        with self._lock:
            if self._failure:
                raise self._failure
            self._jobs.add(job)
        self._waiting.put(job)

    def is_healthy(self, patience: float) -> bool:
        return self.thread.is_alive() and time.monotonic() - self._heartbeat < patience

    @property
    def is_shut_down(self) -> bool:
        return self._failure is not None

    def shut_down(self, error: RequestError) -> None:
        """Fail every job, now and from now on. This works even if the thread has died."""
        with self._lock:
            self._failure = error
            for job in self._jobs:
                job.fail(error)
        self._waiting.put(None)

    def _run(self) -> None:
        use_threads(self._threads)
        with torch.inference_mode():
            while not self._failure:
                self._heartbeat = time.monotonic()
                self._take_next()
                if self._running:
                    self._step()
                    if not self._running and self._waiting.empty():
                        release_memory()

    def _take_next(self) -> None:
        try:
            job = self._waiting.get(block=not self._running, timeout=0.5)
        except queue.Empty:
            return
        if job is None:
            return
        self._reading, job.begun = job, time.monotonic()
        try:
            ready = self._read(job)
            self._running += ready
        except _Abandoned:
            pass
        except RequestError as error:
            job.fail(error)
        except Exception as error:
            log_fault("reading a prompt", error)
            job.fail(RequestError.internal())
        finally:
            self._reading, job.read = None, True
            for task in job.tasks:
                for visual in task.visuals:
                    visual.frames.clear()

    def _read(self, job: Job) -> list[Writing]:
        """The job's answers start together, so that they share every step."""
        if not self._running:
            self._last_step = time.monotonic()
        reader, ready = Reader(job, self.model, self.cache, self.rates, self._reading_clock), []
        for task in job.tasks:
            if task.cancelled:
                continue
            state, logits, started = reader.read(task)
            job.events.put((task, started))
            if isinstance(task, Score):
                job.events.put((task, Finished("stop", reader.score(task, state, logits))))
            elif isinstance(task, Predict):
                job.events.put((task, reader.predict(task, state, logits, self._stops)))
            elif isinstance(task, Generate):
                ready.append(Writing(job, task, state, self._stops, self._banned))
                self._advance(ready[-1], logits)
        return ready

    def _reading_clock(self) -> float:
        return time.monotonic() - self._writing_seconds

    def _pause(self) -> None:
        self._heartbeat = began = time.monotonic()
        if self._reading and all(task.cancelled for task in self._reading.tasks):
            raise _Abandoned
        if self._running and (waited := began - self._last_step) > _LONGEST_WAIT:
            while self._running and time.monotonic() < began + min(waited, 2.0) * WRITING_SHARE:
                self._step()
            self._writing_seconds += time.monotonic() - began

    def _step(self) -> None:
        began, running = time.monotonic(), _unfinished(self._running)
        if running and self.model.decoder.batches:
            self._step_together(running)
        else:
            for writing in running:
                self._step_together([writing])
        self._running = _unfinished(running)
        self._heartbeat = self._last_step = time.monotonic()
        if len(running) == 1:
            self.rates.step.record(1, self._last_step - began)

    def _step_together(self, batch: list[Writing]) -> None:
        try:
            results = self.model.decoder.forward([writing.feed() for writing in batch])
        except Exception as error:
            if len(batch) == 1:
                return _fail(batch[0], error)
            for writing in batch:  # to find the one at fault
                self._step_together([writing])
        else:
            for writing, logits in zip(batch, results, strict=True):
                self._advance(writing, logits)

    def _advance(self, writing: Writing, logits: Floats) -> None:
        try:
            writing.advance(logits)
        except Exception as error:
            _fail(writing, error)


def _unfinished(writings: list[Writing]) -> list[Writing]:
    return [writing for writing in writings if not (writing.done or writing.task.cancelled)]


def _fail(writing: Writing, error: Exception) -> None:
    log_fault("writing an answer", error)
    writing.end(RequestError.internal())
