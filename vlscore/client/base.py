"""What a command needs of a model, wherever it runs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable
from contextlib import AbstractContextManager
from multiprocessing.pool import ThreadPool
from threading import Event
from typing import Any, TypeVar

from ..contract.request import Delta, Upload
from ..contract.settings import Settings
from ..wire.scoring import ScoringRequest
from .replies import Reply

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")


class Stopped(Exception):
    """Whoever asked no longer wants the answer."""


class Client(AbstractContextManager["Client"], ABC):
    """Entering it loads the model, if there is one to load. Any thread may then ask.

    A RequestError is the fault of one request. A StartupError means that no other would do better.
    """

    url: str | None = None  # of a running service

    def __init__(self, settings: Settings, width: int) -> None:
        self.settings, self.width = settings, width

    @abstractmethod
    def origin(self) -> list[Any]:
        """What shapes an answer besides the request. It is known before the model is loaded."""

    @abstractmethod
    def answer(
        self, request: ScoringRequest, uploads: list[Upload], stop: Event | None = None
    ) -> Reply:
        """The reply to one scoring request. Once `stop` is set, it may raise `Stopped`."""

    @abstractmethod
    def stream(
        self, request: ScoringRequest, uploads: list[Upload]
    ) -> Generator[Delta | Reply, None, None]:
        """What can be had of the answer as it grows, and last the reply. Close it to cancel."""

    def in_flight(
        self, work: Callable[[_Job], _Result], jobs: Iterable[_Job], in_order: bool = False
    ) -> Generator[_Result, None, None]:
        """Each job's result as it ends. `width` of them run at once, so that they batch."""
        # Unlike an executor's, these threads do not hold up Ctrl-C while they wait for a reply.
        with ThreadPool(self.width) as pool:
            yield from (pool.imap if in_order else pool.imap_unordered)(work, jobs)
