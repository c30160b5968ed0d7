"""The interface between a command and a model, wherever the model runs."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Generator
from contextlib import AbstractContextManager
from threading import Event
from typing import Any

from ..contract.reply import Reply
from ..contract.request import Delta, Upload
from ..contract.settings import Settings
from ..wire.scoring import ScoringRequest


class Stopped(Exception):
    """Whoever asked no longer wants the answer."""


class Client(AbstractContextManager["Client"], ABC):
    """A model that any thread may ask. Entering it loads the model, if there is one to load.

    One that is asked without being entered loads when it has to, and must still be exited.

    A RequestError is the fault of one request. A StartupError means that no other would do better.
    """

    url: str | None = None  # of a running service

    def __init__(self, settings: Settings, width: int) -> None:
        """`width` is how many requests it should be sent at once."""
        self.settings, self.width = settings, width
        self._cache_key = secrets.token_hex(16)

    def keyed(self, request: ScoringRequest) -> ScoringRequest:
        """The request with a random key, by which this client's requests alone share the cache."""
        key = request.prompt_cache_key or self._cache_key
        return request.model_copy(update={"prompt_cache_key": key})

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
        """The answer's text as it grows, where that can be had, then the reply. Close to cancel."""
