"""How many requests an endpoint gets at once: fewer when it is busy, and slowly more again."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_ANSWERS_TO_WIDEN = 20


class Throttle:
    """A limit on requests in flight. A refused request waits here, and spends no tries."""

    def __init__(self, most: int) -> None:
        self._most = self._limit = most
        self._running = self._begun = self._answered = 0
        self._changed = threading.Condition()

    @contextmanager
    def slot(self) -> Iterator[Callable[[], bool]]:
        """A place for one request. It yields a test of whether another request overlapped it."""
        with self._changed:
            self._changed.wait_for(lambda: self._running < self._limit)
            self._running += 1
            self._begun += 1
            joined, number = self._running > 1, self._begun
        try:
            yield lambda: joined or self._begun > number
        finally:
            with self._changed:
                self._running -= 1
                self._changed.notify_all()

    def narrow(self) -> None:
        """Lower the limit. Call it inside the slot that was one too many."""
        with self._changed:
            self._limit, self._answered = max(1, min(self._limit, self._running) - 1), 0

    def count_answer(self) -> None:
        with self._changed:
            self._answered += 1
            if self._answered % _ANSWERS_TO_WIDEN == 0:
                self._limit = min(self._most, self._limit + 1)
