"""A model in this process. No answer has a deadline."""

import math
import time
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from threading import Event
from typing import Any, Self

from processing.errors import RequestError, StartupError

from ..contract.reply import Reply
from ..contract.request import Delta, Upload
from ..contract.settings import Settings
from ..service.model_files import find_model
from ..service.service import Service
from ..service.watchdog import watch
from ..wire.scoring import ScoringRequest
from ..wire.scoring_reply import scoring_reply
from .base import Client, Stopped

_WIDTH = 8
_SHAPING = ("max_image_tokens", "max_new_tokens", "precision", "processor_kwargs", "revision")


def shaping(settings: Settings) -> dict[str, Any]:
    """The settings that shape an answer.

    Results files hold a digest of them, so a newer setting is left out while it is off.
    """
    newer = {"skip_blank": True} if settings.skip_blank else {}
    return {name: getattr(settings, name) for name in _SHAPING} | newer


class Local(Client):
    """A client that loads the model into this process."""

    def __init__(self, settings: Settings, width: int | None = None) -> None:
        super().__init__(settings, min(width or _WIDTH, settings.max_requests))

    def __enter__(self) -> Self:
        self._service = Service(self.settings)
        watch(self._service, exit_process=False)
        return self

    def __exit__(self, *_: object) -> None:
        self._service.close()
        self._service.engine.thread.join(10)  # so that Python does not exit beneath a kernel

    def origin(self) -> list[Any]:
        return [self._fingerprint, shaping(self.settings)]

    @cached_property
    def _fingerprint(self) -> str:
        return find_model(self.settings).fingerprint()

    def answer(
        self, request: ScoringRequest, uploads: list[Upload], stop: Event | None = None
    ) -> Reply:
        with closing(self.stream(request, uploads)) as events:
            while isinstance(event := next(events), Delta):
                if stop and stop.is_set():
                    raise Stopped
        return event

    def stream(
        self, request: ScoringRequest, uploads: list[Upload]
    ) -> Generator[Delta | Reply, None, None]:
        service = self._service
        internal = self.keyed(request).internal(uploads, self.settings)
        internal = replace(internal, deadline_ms=math.inf)
        while True:
            try:
                with service.admission.enter() as ticket:
                    call = service.start(internal, ticket)
                    yield from call.deltas()
                    reply = scoring_reply(call.outcome(), service.name, internal.named)
                break
            except RequestError as error:
                self._check_engine()
                if error.code != "overloaded":
                    raise
            yield Delta()
            time.sleep(0.5)  # until another request frees its memory
        self._check_engine()
        yield reply

    def _check_engine(self) -> None:
        if self._service.engine.is_shut_down:
            raise StartupError("The engine stopped. Run the command again.")
