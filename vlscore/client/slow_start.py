"""Saying on standard error what a start is doing, once it has taken a few seconds."""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# Whatever loads a model logs each slow stage here as it begins.
stages = logging.getLogger("azmlinfsrv.vlscore.start")
_QUIET_SECONDS = 3.0


class _Teller(logging.Handler):
    """Holds back the latest stage until it is told to speak, and then prints each one."""

    def __init__(self) -> None:
        super().__init__()
        self._is_speaking, self._stage, self._changing = False, "", threading.Lock()

    def emit(self, record: logging.LogRecord) -> None:
        with self._changing:
            self._stage = record.getMessage()
            self._tell()

    def speak(self) -> None:
        with self._changing:
            self._is_speaking = True
            self._tell()

    def _tell(self) -> None:
        if self._is_speaking and self._stage:
            print(f"{self._stage}...", file=sys.stderr, flush=True)


@contextmanager
def telling_stages(after_seconds: float = _QUIET_SECONDS) -> Iterator[None]:
    """Print the stages that are logged within the block, if it lasts for longer than that."""
    teller = _Teller()
    timer = threading.Timer(after_seconds, teller.speak)
    timer.daemon = True
    stages.setLevel(logging.INFO)
    stages.addHandler(teller)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        stages.removeHandler(teller)
