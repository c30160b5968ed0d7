"""The worker processes, lent out one to a job.

No library's pool fits. Those built on multiprocessing import the caller's `__main__` in each worker
and unpickle what it sends, and loky cannot kill one job without failing the others.
"""

import os
import socket
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from processing.errors import RequestError

from .channel import Channel

POLL_SECONDS = 0.01
_KEPT = 2
_RESTING_BYTES = 96 * 2**20  # a worker that holds more than this after a job is replaced
_QUEUE_POLL_SECONDS = 0.1
_DYING_SECONDS = 0.2
_NICENESS = 7  # a fifth of a normal thread's share
_ROOT = Path(__file__).parents[3]


class Worker:
    """One worker process, and the channel to it."""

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
        self.is_slow = False  # its job is taking so long that none should wait for it

    def memory(self) -> int:
        return int(self.process.memory_info().rss)

    def cpu_seconds(self) -> float:
        times = self.process.cpu_times()
        return float(times.user + times.system)

    def limit_memory(self, size: int) -> None:
        """Limit its address space. Only Linux lets one process do that to another."""
        if sys.platform == "linux":
            _, hard = self.process.rlimit(psutil.RLIMIT_DATA)
            soft = size if hard == psutil.RLIM_INFINITY else min(size, hard)
            self.process.rlimit(psutil.RLIMIT_DATA, (soft, hard))

    def demote(self) -> None:
        """Lower its priority, so the engine and quick files go first. Only root could undo this."""
        self.is_demoted = True
        with suppress(OSError):
            niceness = self.process.nice() + _NICENESS
            for thread in self.process.threads():  # on Linux each has its own priority
                os.setpriority(os.PRIO_PROCESS, thread.id, niceness)

    def is_reusable(self, most_bytes: int) -> bool:
        with suppress(psutil.Error):
            return not self.is_demoted and self.memory() <= most_bytes
        return False

    def kill(self) -> None:
        self._child.kill()

    def close(self) -> None:
        """Kill it, and wait only briefly: on a busy machine a demoted worker is slow to die."""
        self.kill()
        reaper = threading.Thread(target=self._child.communicate, daemon=True)
        reaper.start()
        reaper.join(_DYING_SECONDS)
        self.channel.connection.close()


class Pool:
    """A few workers that are kept, and a queue for them.

    Starting a process costs far more than a usual job, so jobs wait their turn. A worker that is
    on a slow or hung file gives up its place to a new one, and so holds up no other file.
    Admission bounds their number, since a request uses one worker at a time.
    """

    RESTING_BYTES = _KEPT * _RESTING_BYTES

    def __init__(
        self, kept: int = _KEPT, resting_bytes: int = _RESTING_BYTES, demotes: bool = True
    ) -> None:
        """`demotes` is false for work that is always slow: its jobs then only ever queue."""
        self._kept, self._resting_bytes, self.demotes = kept, resting_bytes, demotes
        self._idle, self._busy = [Worker()], set[Worker]()
        self._queue = deque[object]()
        self._changed, self._closed = threading.Condition(), False

    def take(self, check: Callable[[], None] = lambda: None) -> Worker:
        """Wait in order of arrival for a worker. `check` raises if the job should stop waiting."""
        with self._changed:
            self._queue.append(turn := object())
        try:
            while True:
                with self._changed:
                    if self._changed.wait_for(lambda: self._may_go(turn), _QUEUE_POLL_SECONDS):
                        self.check_open()
                        self._busy.add(worker := self._idle.pop() if self._idle else Worker())
                        return worker
                check()
        finally:
            with self._changed:
                self._queue.remove(turn)
                self._changed.notify_all()

    def _may_go(self, turn: object) -> bool:
        slow = sum(worker.is_slow for worker in self._busy)
        # Many slow files at once are found out in a few rounds, since each round doubles the room.
        has_room = len(self._busy) - slow < max(self._kept, slow)
        return self._closed or (self._queue[0] is turn and (bool(self._idle) or has_room))

    def give_back(self, worker: Worker, finished: bool) -> None:
        with self._changed:
            self._busy.discard(worker)
            self._changed.notify_all()
            is_wanted = not self._closed and len(self._idle) < self._kept
            if finished and is_wanted and worker.is_reusable(self._resting_bytes):
                worker.is_slow = False
                self._idle.append(worker)
                return
        worker.close()
        with self._changed, suppress(OSError):  # the next job will try again
            if not (self._idle or self._busy or self._closed):
                self._idle.append(Worker())

    def uncounted_memory(self, worker: Worker) -> int:
        """The bytes that a worker holds beyond those set aside for the resting workers."""
        has_share = len(self._idle) + len(self._busy) <= self._kept
        return max(0, worker.memory() - self._resting_bytes * has_share)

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
