"""The engine's thread, which alone touches the model, and what other threads may ask of it."""

import queue
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple
from weakref import WeakSet

import torch

from processing.errors import RequestError

from .cache_scope import NO_KEY, CacheScope
from .cost_model import CostModel
from .drafting.lookups import Tokenizer
from .estimate import Estimate, estimate
from .faults import ending_on_fault
from .jobs import Frames, Inference, Job
from .kv_cache.caches import Caches
from .machine import release_memory, use_threads
from .model import Model
from .model_runner import ModelRunner
from .prefill import Prefill, SpecialTokens
from .scheduler import Scheduler

_HEARTBEAT_SECONDS = 0.5


class _Submission(NamedTuple):
    job: Job
    inferences: tuple[Inference, ...]
    frames: Frames


class Engine:
    def __init__(
        self,
        model: Model,
        costs: CostModel,
        special: SpecialTokens,
        cache_bytes: int,
        threads: int,
        tokenizer: Tokenizer | None = None,
    ) -> None:
        """A `tokenizer` for drafts turns speculative decoding on, if the decoder can do it."""
        self.model, self.costs, self.caches = model, costs, Caches(cache_bytes)
        self._special, self._threads = special, threads
        self._tokenizer = tokenizer if model.decoder.verifies_drafts else None
        self._scheduler = Scheduler(ModelRunner(model.decoder, costs), time.monotonic)
        self._prefills: dict[Job, Prefill] = {}  # until each job is cancelled
        self._inbox: queue.SimpleQueue[_Submission | None] = queue.SimpleQueue()
        self._lock, self._jobs = threading.Lock(), WeakSet[Job]()
        self._failure: RequestError | None = None
        self._heartbeat = time.monotonic()
        self.thread = threading.Thread(target=self._run, name="vlscore-engine", daemon=True)
        self.thread.start()

    @property
    def speculates(self) -> bool:
        return self._tokenizer is not None

    def estimate(self, inferences: Sequence[Inference], scope: CacheScope = NO_KEY) -> Estimate:
        plain = estimate(inferences, self.model.decoder, self.costs, [self.caches], scope)
        return plain._replace(speculates=self.speculates)

    def submit(self, job: Job, frames: Frames) -> None:
        """The engine takes `frames` over, and frees each picture once it is encoded."""
        self._post(_Submission(job, tuple(job.inferences), frames))

    def extend(self, job: Job, inferences: Sequence[Inference]) -> None:
        """Run more inferences on a submitted job's pictures, from the prefix that it holds."""
        job.inferences = [*job.inferences, *inferences]
        self._post(_Submission(job, tuple(inferences), {}))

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
        self._inbox.put(None)

    def _post(self, submission: _Submission) -> None:
        with self._lock:
            if self._failure:
                raise self._failure
            self._jobs.add(submission.job)
        self._inbox.put(submission)

    def _run(self) -> None:
        use_threads(self._threads)
        with torch.inference_mode():
            while not self._failure:
                self._heartbeat = time.monotonic()
                self._drain_inbox()
                self._scheduler.step()
                self._release_cancelled()

    def _drain_inbox(self) -> None:
        with suppress(queue.Empty):
            while submission := self._inbox.get(self._scheduler.is_idle, _HEARTBEAT_SECONDS):
                with ending_on_fault(submission.job.fail, "queueing a job"):
                    self._queue(*submission)

    def _queue(self, job: Job, inferences: tuple[Inference, ...], frames: Frames) -> None:
        if job not in self._prefills:
            self._prefills[job] = Prefill(
                job, frames, self.model, self.caches, self._special, self._tokenizer
            )
        prefill = self._prefills[job]
        prefill.extend(inferences)
        caches = prefill.own, self.caches
        predicted = estimate(inferences, self.model.decoder, self.costs, caches, job.scope)
        self._scheduler.add(prefill, predicted.seconds)

    def _release_cancelled(self) -> None:
        cancelled = [job for job in self._prefills if job.cancelled]
        for job in cancelled:
            self._prefills.pop(job).release()
        if cancelled and not self._prefills:
            release_memory()
