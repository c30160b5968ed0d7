"""Runs one request's jobs in workers, and ends any that takes too much time or memory, or hangs."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import psutil

from processing.errors import Code, RequestError

from ...contract.settings import MB
from ...engine.faults import log
from ..allowance import Allowance
from .channel import Message
from .pool import POLL_SECONDS, Pool, Worker

_MOST_BYTES = 2048 * MB  # beyond what the file's header foretold
_HEADROOM = 32 * MB  # for what a worker takes between two looks at it
# Of CPU time, since on a busy machine every job is slow by the clock. Nobody waits for a job that
# has taken so long, and a worker that spends it on one page or frame loses its priority.
_SLOW_SECONDS = 0.5
_HUNG_SECONDS = 0.25  # asleep or stopped, after which nobody waits for a job either
_GRACE_SECONDS = 0.5  # so that even a deadline of 1 ms is refused with an estimate
_START_SECONDS = 3.0  # from arrival, whatever the deadline, for a worker that is still starting
# How long a worker may use no CPU. One that sleeps may be waiting for its own threads.
_STILL_SECONDS = {
    psutil.STATUS_STOPPED: 1,
    psutil.STATUS_TRACING_STOP: 1,
    psutil.STATUS_SLEEPING: 5,
}
_ATTEMPTS = 5
_MOST_CPU_SECONDS = 170  # for a file of a command or a batch, which have no deadline


@dataclass
class _Watch:
    """What has been seen of one job."""

    param: str
    reserved: int
    asked: float = field(default_factory=time.monotonic)
    begun: float = 0.0  # when the worker had the file, if it has
    cpu_before: float = 0.0  # the worker's CPU seconds when it was taken
    cpu: float = 0.0  # those that it has used since
    cpu_at_start: float = 0.0  # `cpu` when it had the file
    cpu_at_progress: float = 0.0  # `cpu` when it last gave a page or a frame
    still: float = 0.0  # seconds for which `cpu` has not grown


class _Lost(Exception):
    """The worker died, or stopped."""


class Supervisor:
    """For one request, whose own thread watches each job as it waits for the result."""

    def __init__(self, pool: Pool, allowance: Allowance) -> None:
        self._pool, self._allowance = pool, allowance
        self._spent = self._worked = self._cpu = 0.0  # on jobs; since each began; of CPU time

    @property
    def lost(self) -> float:
        """Seconds spent waiting, for a worker or for a core."""
        return max(0.0, self._spent - self._cpu)

    def run(
        self, job: dict[str, Any], data: bytes, code: Code, reserved: int = 0
    ) -> Iterator[Message]:
        """The job's messages. `reserved` is the memory that the request already holds for it."""
        param = job["param"]
        for _ in range(_ATTEMPTS):
            watch = _Watch(param, reserved)
            worker, ending = self._pool.take(partial(self._check_waiting, param)), None
            try:
                # Polling can be late, and this cannot. It is loose since a decoder that is denied
                # memory may leave out a picture and say nothing.
                worker.limit_memory(2 * (reserved + _MOST_BYTES))
                worker.channel.between = partial(self._look, worker, watch)
                watch.cpu_before = worker.cpu_seconds()
                worker.channel.send(job, data)
                worker.channel.receive()
                watch.begun, watch.still = time.monotonic(), 0
                watch.cpu_at_start = watch.cpu_at_progress = watch.cpu
                while "ended" not in (message := worker.channel.receive())[0]:
                    yield message
                    watch.cpu_at_progress, watch.still = watch.cpu, 0
                    self._look(worker, watch)
                ending = message[0]
            except (_Lost, ConnectionError, psutil.Error):
                self._pool.check_open()
                log.warning("A worker died or stopped, and was replaced.")
                if watch.begun:
                    raise _crashed(code, param) from None
                continue  # it never saw the file
            finally:
                self._pool.give_back(worker, finished=ending is not None)
                self._allowance.borrow(0)
                self._worked += time.monotonic() - (watch.begun or time.monotonic())
                self._spent += time.monotonic() - watch.asked
                self._cpu += watch.cpu
            return _end(ending, code, param)
        log.error("No worker would start. Run `python -m %s 0` to see why.", __package__)
        raise RequestError.internal()

    def _check_waiting(self, param: str) -> None:
        """Raise if a job that no worker has begun should be given up."""
        allowance = self._allowance
        allowance.check()
        if time.monotonic() > max(allowance.deadline, allowance.arrived + _START_SECONDS):
            raise _crowded_out(param)

    def _look(self, worker: Worker, watch: _Watch) -> None:
        """Raise if the job should be ended."""
        cpu, status = worker.cpu_seconds() - watch.cpu_before, worker.process.status()
        # Polls are counted and not timed, as this process may be suspended too.
        watch.cpu, watch.still = cpu, watch.still + POLL_SECONDS if cpu == watch.cpu else 0
        if watch.still > _STILL_SECONDS.get(status, math.inf):
            raise _Lost
        if (more := self._pool.uncounted_memory(worker) - watch.reserved) > _MOST_BYTES:
            raise _too_large(watch.param)
        self._allowance.borrow(more + _HEADROOM if more > 0 else 0)
        if not watch.begun:
            return self._check_waiting(watch.param)
        self._allowance.check()
        self._check_time(watch)
        if self._pool.demotes:
            is_hung = status != psutil.STATUS_RUNNING and watch.still > _HUNG_SECONDS
            worker.is_slow |= is_hung or cpu - watch.cpu_at_start > _SLOW_SECONDS
            if cpu - watch.cpu_at_progress > _SLOW_SECONDS and not worker.is_demoted:
                worker.demote()

    def _check_time(self, watch: _Watch) -> None:
        now, deadline = time.monotonic(), self._allowance.deadline
        if now > deadline and self._worked + now - watch.begun > _GRACE_SECONDS:
            if self._cpu + watch.cpu < (self._spent + now - watch.asked) / 2:
                raise _crowded_out(watch.param)
            raise _too_slow(watch.param, now - self._allowance.arrived)
        if deadline == math.inf and watch.cpu > _MOST_CPU_SECONDS:
            raise _too_slow(watch.param, watch.cpu)


def _end(ending: dict[str, Any], code: Code, param: str) -> None:
    if "refusal" in ending:
        raise RequestError(*ending["refusal"])
    if "out_of_memory" in ending:
        raise _too_large(param)
    if "fault" in ending:
        kind, *frames = ending["fault"]
        log.error("%s while decoding a file\n%s", kind, "".join(frames))
        raise _crashed(code, param)


def _crashed(code: Code, param: str) -> RequestError:
    message = f"The decoder crashed or hung on `{param}`. If that recurs, save the file again."
    return RequestError(code, message, param)


def _too_large(param: str) -> RequestError:
    message = f"`{param}` takes too much memory to decode. Send a smaller or a simpler file."
    return RequestError("too_large", message, param)


def _too_slow(param: str, seconds: float) -> RequestError:
    message = (
        f"`{param}` was still being decoded after {seconds:.1f} s. Raise `deadline_ms`, send fewer "
        "`pages` or a shorter clip, or send a picture of a page that is slow to draw."
    )
    return RequestError("deadline_too_short", message, param, math.ceil(seconds * 1000))


def _crowded_out(param: str) -> RequestError:
    message = f"This instance was too busy to decode `{param}` by the deadline. Retry soon."
    return RequestError("overloaded", message, param)
