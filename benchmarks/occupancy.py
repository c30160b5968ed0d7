"""How busy a process and its children keep the cores, by sampling their threads' states."""

import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

_SAMPLE_SECONDS = 0.1


def running_threads(process: psutil.Process) -> int:
    """The threads that have a core or are waiting for one, in the process and those under it."""
    count = 0
    for each in process, *process.children(recursive=True):
        for stat in Path(f"/proc/{each.pid}/task").glob("*/stat"):
            with suppress(OSError):  # it has just ended
                count += stat.read_text().rpartition(") ")[2].startswith("R")
    return count


class Occupancy:
    """Watches a process from when it is entered until it is exited."""

    def __init__(self, pid: int, cores: int) -> None:
        self._process, self._cores = psutil.Process(pid), cores
        self._samples = Counter[int]()  # by the count of running threads
        self._ended, self._thread = threading.Event(), threading.Thread(target=self._sample)

    def __enter__(self) -> Self:
        self._began = time.perf_counter()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.seconds = time.perf_counter() - self._began
        self._ended.set()
        self._thread.join()

    def shares(self) -> dict[str, float]:
        """A thread that spins counts as running, so both are lower bounds."""
        total = self._samples.total() or 1
        idle = sum(max(0, self._cores - running) * n for running, n in self._samples.items())
        return {
            "idle share of the cores": round(idle / self._cores / total, 3),
            "share of the time on one thread": round(self._samples[1] / total, 3),
        }

    def _sample(self) -> None:
        while not self._ended.wait(_SAMPLE_SECONDS):
            with suppress(psutil.Error, OSError):
                self._samples[running_threads(self._process)] += 1
