"""A model in this process. No answer has a deadline."""

import math
import time
from collections.abc import Generator
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from threading import Event, Lock
from typing import TYPE_CHECKING, Any, Self

from plugins import DEFAULT_MODEL
from processing.errors import RequestError, StartupError

from ..contract.reply import Reply, Timings
from ..contract.request import Delta, Request, Upload
from ..contract.settings import Settings
from ..service.model_files import ModelFiles, find_model
from ..wire.scoring import ScoringRequest
from ..wire.scoring_reply import paged_reply, scoring_reply
from .base import Client, Stopped
from .slow_start import stages, telling_stages
from .text_layer import TextLayer, may_need_no_model

if TYPE_CHECKING:
    from ..service.service import Service

_WIDTH = 8
_SHAPING = ("max_image_tokens", "max_new_tokens", "precision", "processor_kwargs", "revision")
_SHAPING_WHEN_SET = ("skip_blank", "convert_profile")


def shaping(settings: Settings) -> dict[str, Any]:
    """The settings that shape an answer.

    Results files hold a digest of them, so a newer setting is left out while it is off.
    """
    newer = [name for name in _SHAPING_WHEN_SET if getattr(settings, name)]
    return {name: getattr(settings, name) for name in (*_SHAPING, *newer)}


class Local(Client):
    """A client that loads the model into this process, when it is entered or first needs it."""

    def __init__(self, settings: Settings, width: int | None = None, quiet: bool = False) -> None:
        """Unless it is `quiet`, a slow start says on standard error what it is doing."""
        super().__init__(settings, min(width or _WIDTH, settings.max_requests))
        self._quiet = quiet
        self._service: Service | None = None
        self._text_layer: TextLayer | None = None  # which the service replaces
        self._failure: StartupError | None = None  # why nothing can be started
        self._loading, self._starting_text_layer = Lock(), Lock()

    def __enter__(self) -> Self:
        self._failure = None
        self._loaded()
        return self

    def __exit__(self, *_: object) -> None:
        self._failure = StartupError("The client is closed.")
        self._close_text_layer()
        service, self._service = self._service, None
        if service:
            service.close()
            service.engine.thread.join(10)  # so that Python does not exit beneath a kernel

    def origin(self) -> list[Any]:
        return [self._fingerprint, shaping(self.settings)]

    def answer(
        self, request: ScoringRequest, uploads: list[Upload], stop: Event | None = None
    ) -> Reply:
        with closing(self._events(request, uploads, is_bulk=True)) as events:
            while isinstance(event := next(events), Delta):
                if stop and stop.is_set():
                    raise Stopped
        return event

    def stream(
        self, request: ScoringRequest, uploads: list[Upload]
    ) -> Generator[Delta | Reply, None, None]:
        return self._events(request, uploads, is_bulk=False)

    def _events(
        self, request: ScoringRequest, uploads: list[Upload], is_bulk: bool
    ) -> Generator[Delta | Reply, None, None]:
        internal = self.keyed(request).internal(uploads, self.settings)
        internal = replace(internal, deadline_ms=math.inf, is_bulk=is_bulk)
        if may_need_no_model(internal) and (reply := self._from_text_layer(internal)):
            yield reply
            return
        service = self._loaded()
        while True:
            try:
                with service.admission.enter() as ticket:
                    call = service.start(internal, ticket)
                    yield from call.deltas()
                    reply = scoring_reply(call.outcome(), service.name, internal.named)
                break
            except RequestError as error:
                _check_engine(service)
                if error.code != "overloaded":
                    raise
            yield Delta()
            time.sleep(0.5)  # until another request frees its memory
        _check_engine(service)
        yield reply

    @cached_property
    def _files(self) -> ModelFiles:
        """The model's files, which may have to be downloaded."""
        with self._telling():
            stages.info("Finding %s", self._name)
            return find_model(self.settings)

    @cached_property
    def _fingerprint(self) -> str:
        return self._files.fingerprint()

    @property
    def _name(self) -> str:
        return self.settings.model or DEFAULT_MODEL

    def _telling(self) -> AbstractContextManager[None]:
        return nullcontext() if self._quiet else telling_stages()

    def _loaded(self) -> "Service":
        """The service. One thread starts it, and the others wait for it or share its failure."""
        with self._loading:
            if self._service:
                return self._service
            if self._failure:
                raise self._failure
            try:
                self._service = service = self._load()
            except StartupError as error:
                self._failure = error
                raise
            self._close_text_layer()
            if self._failure:  # it was closed meanwhile
                self.__exit__()
            return service

    def _load(self) -> "Service":
        with self._telling():
            stages.info("Loading %s", self._name)
            from ..service.head_start import HeadStart

            with HeadStart(self.settings, is_brief=True) as start:
                # These import torch, which takes seconds.
                from ..service.service import Service
                from ..service.watchdog import watch

                service = Service(self.settings, start)
        watch(service, exit_process=False)
        return service

    def _from_text_layer(self, request: Request) -> Reply | None:
        """The converted pages, if no model is loaded yet and they need none."""
        with self._starting_text_layer:
            if self._service or self._failure:
                return None
            # A hub's model is not downloaded just for its name, and has no OCR weights beside it.
            folder, name = Path(self._name), self._name.rpartition("/")[2]
            if folder.expanduser().is_dir() or self.settings.adapter:
                folder, name = self._files.folder, self._files.name
            self._text_layer = text_layer = self._text_layer or TextLayer(self.settings, folder)
        try:
            pages = text_layer.convert(request, name)
        except RequestError:
            if self._service or self._failure:  # its workers were closed beneath it
                return None
            raise
        if not (pages and request.convert):
            return None
        return paged_reply(pages, request.convert.form, pages[-1].timings or Timings())

    def _close_text_layer(self) -> None:
        with self._starting_text_layer:
            if self._text_layer:
                self._text_layer.close()
            self._text_layer = None


def _check_engine(service: "Service") -> None:
    if service.engine.is_shut_down:
        raise StartupError("The engine stopped. Run the command or the program again.")
