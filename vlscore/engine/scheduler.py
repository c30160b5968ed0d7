"""The one thread that owns the model.

It reads one new job at a time. Reading stops often, at `_pause`, where every running answer takes
its next steps together.
"""

import queue
import threading
import time
from collections.abc import Collection
from weakref import WeakSet

import torch

from processing.errors import RequestError

from ..kernels.matrix import Floats
from .cost_model import Rates
from .faults import log_fault
from .jobs import Finished, Generate, Job, Predict, Score
from .kv_cache.prefix import Cache
from .machine import release_memory, use_threads
from .model import Model
from .prefill import Prefill
from .sequence import Sequence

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
        banned: Collection[int],
    ) -> None:
        self.model, self.cache, self.rates = model, cache, Rates()
        self._threads, self._stops, self._banned = threads, stops, banned
        self._waiting: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._running: list[Sequence] = []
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
            for inference in job.inferences:
                for visual in inference.visuals:
                    visual.frames.clear()

    def _read(self, job: Job) -> list[Sequence]:
        """The job's answers start together, so that they share every step."""
        if not self._running:
            self._last_step = time.monotonic()
        prefill, ready = Prefill(job, self.model, self.cache, self.rates, self._reading_clock), []
        for inference in job.inferences:
            if inference.cancelled:
                continue
            kv_cache, logits, started = prefill.read(inference)
            job.events.put((inference, started))
            if isinstance(inference, Score):
                job.events.put(
                    (inference, Finished("stop", prefill.score(inference, kv_cache, logits)))
                )
            elif isinstance(inference, Predict):
                job.events.put(
                    (inference, prefill.predict(inference, kv_cache, logits, self._stops))
                )
            elif isinstance(inference, Generate):
                ready.append(Sequence(job, inference, kv_cache, self._stops, self._banned))
                self._advance(ready[-1], logits)
        return ready

    def _reading_clock(self) -> float:
        return time.monotonic() - self._writing_seconds

    def _pause(self) -> None:
        self._heartbeat = began = time.monotonic()
        if self._reading and all(inference.cancelled for inference in self._reading.inferences):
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
            for sequence in running:
                self._step_together([sequence])
        self._running = _unfinished(running)
        self._heartbeat = self._last_step = time.monotonic()
        if len(running) == 1:
            self.rates.step.record(1, self._last_step - began)

    def _step_together(self, batch: list[Sequence]) -> None:
        try:
            results = self.model.decoder.forward([sequence.next_input() for sequence in batch])
        except Exception as error:
            if len(batch) == 1:
                return _fail(batch[0], error)
            for sequence in batch:  # to find the one at fault
                self._step_together([sequence])
        else:
            for sequence, logits in zip(batch, results, strict=True):
                self._advance(sequence, logits)

    def _advance(self, sequence: Sequence, logits: Floats) -> None:
        try:
            sequence.advance(logits)
        except Exception as error:
            _fail(sequence, error)


def _unfinished(sequences: list[Sequence]) -> list[Sequence]:
    return [
        sequence for sequence in sequences if not (sequence.done or sequence.inference.cancelled)
    ]


def _fail(sequence: Sequence, error: Exception) -> None:
    log_fault("writing an answer", error)
    sequence.end(RequestError.internal())
