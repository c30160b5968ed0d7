"""The worker processes, lent out one to a job.

No library's pool fits. Those built on multiprocessing import the caller's `__main__` in each worker
and unpickle what it sends, and loky cannot kill one job without failing the others.
"""

import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import psutil

from processing.errors import RequestError

from .channel import Channel

POLL_SECONDS = 0.01
_KEPT = 2
_RESTING_BYTES = 96 * 2**20  # a worker that holds more than this after a job is replaced
_WAIT_SECONDS = 0.25  # for a busy worker, which is about how long a new one takes to start
_DYING_SECONDS = 0.2
_NICENESS = 7  # a fifth of a normal thread's share
_ROOT = Path(__file__).parents[3]


class Worker:
    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        path = os.pathsep.join([str(_ROOT), *filter(None, map(str, sys.path))])
        settings = {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "2"}
        with theirs:
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", __package__, str(theirs.fileno())],
                env=os.environ | settings,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.PIPE,  # never written to: the worker dies when it closes
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # decoders quote the files that they complain of
            )
        ours.settimeout(POLL_SECONDS)
        self.channel, self.process = Channel(ours), psutil.Process(self._child.pid)
        self.is_demoted = False

    def memory(self) -> int:
        return int(self.process.memory_info().rss)

    def cpu_seconds(self) -> float:
        times = self.process.cpu_times()
        return float(times.user + times.system)

    def limit_memory(self, size: int) -> None:
        """On address space, and so only where the kernel can limit another process."""
        if sys.platform == "linux":
            _, hard = self.process.rlimit(psutil.RLIMIT_DATA)
            soft = size if hard == psutil.RLIM_INFINITY else min(size, hard)
            self.process.rlimit(psutil.RLIMIT_DATA, (soft, hard))

    def demote(self) -> None:
        """Let the engine and quick files go first. Only root could undo this."""
        self.is_demoted = True
        with suppress(OSError):
            niceness = self.process.nice() + _NICENESS
            for thread in self.process.threads():  # on Linux each has its own priority
                os.setpriority(os.PRIO_PROCESS, thread.id, niceness)

    def is_fit(self) -> bool:
        with suppress(psutil.Error):
            return not self.is_demoted and self.memory() <= _RESTING_BYTES
        return False

    def kill(self) -> None:
        self._child.kill()

    def close(self) -> None:
        """On a busy machine a demoted worker is slow to die, and no reply should wait for that."""
        self.kill()
        reaper = threading.Thread(target=self._child.communicate, daemon=True)
        reaper.start()
        reaper.join(_DYING_SECONDS)
        self.channel.connection.close()


class Pool:
    """One or two workers at rest. A job that finds them all busy gets a new one, and so a slow
    file holds up no other. Admission bounds their number: a request uses one at a time."""

    RESTING_BYTES = _KEPT * _RESTING_BYTES

    def __init__(self) -> None:
        self._idle, self._busy = [Worker()], set[Worker]()
        self._changed, self._closed = threading.Condition(), False

    def take(self) -> Worker:
        with self._changed:
            if sum(not worker.is_demoted for worker in self._busy):
                self._changed.wait_for(lambda: self._idle or self._closed, _WAIT_SECONDS)
            self.check_open()
            self._busy.add(worker := self._idle.pop() if self._idle else Worker())
            return worker

    def give_back(self, worker: Worker, finished: bool) -> None:
        with self._changed:
            self._busy.discard(worker)
            if finished and not self._closed and len(self._idle) < _KEPT and worker.is_fit():
                self._idle.append(worker)
                self._changed.notify()
                return
        worker.close()
        with self._changed, suppress(OSError):  # the next job will try again
            if not (self._idle or self._busy or self._closed):
                self._idle.append(Worker())

    def uncounted_memory(self, worker: Worker) -> int:
        """What it holds beyond its share of `RESTING_BYTES`."""
        has_share = len(self._idle) + len(self._busy) <= _KEPT
        return max(0, worker.memory() - _RESTING_BYTES * has_share)

    def check_open(self) -> None:
        if self._closed:
            raise RequestError(
                "internal_error", "The service is restarting. Try again in a minute."
            )

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
            while self._idle:
                self._idle.pop().close()
            for worker in self._busy:
                worker.kill()
