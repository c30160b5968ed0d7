"""One request, from its body to its reply, its metrics and its line in the log."""

import json
import re
import time
import uuid
from collections.abc import Callable, Iterator
from typing import Any

from processing.errors import RequestError

from ..contract.field_types import plain_name
from ..engine.faults import log, log_fault
from ..service.admission import Ticket
from ..service.call import ClientGone
from ..service.each_page import PagedCall
from ..service.service import AnyCall, Service
from ..wire.chat import ChatRequest
from ..wire.chat_reply import DONE, ChatReply, event
from ..wire.pages_stream import page_events
from ..wire.scoring import read_scoring
from ..wire.scoring_reply import scoring_reply
from .metrics import measure
from .request_log import Record, task_name

_STATUSES = {"too_large": 413, "overloaded": 429, "internal_error": 500}
_CLIENT_GONE = 499  # as nginx logs it


class Exchange:
    """One request and its reply, in either dialect. Whoever makes one must `close` it."""

    def __init__(
        self, service: Service, request_id: str = "", gone: Callable[[], bool] = lambda: False
    ) -> None:
        self._service, self._gone, self._began = service, gone, time.monotonic()
        self._id = request_id if re.fullmatch(r"[\w.:-]{1,100}", request_id) else str(uuid.uuid4())
        self._ticket: Ticket | None = None
        self._call: AnyCall | None = None
        self._dialect: str | None = None
        self._task: str | None = None
        self._code: str | None = None
        self._deadline_ms: float = service.settings.deadline_ms
        self._closed = False
        self.status = 200

    @property
    def deadline(self) -> float:
        """The request's deadline by time.monotonic, or the default one until it has been read."""
        return self._began + self._deadline_ms / 1000

    def answer(
        self, read: Callable[[], dict[str, Any]], body_bytes: int, may_stream: bool = True
    ) -> dict[str, Any] | Iterator[str]:
        """A reply, an error or a stream's events. `read` gives the body's fields."""
        service = self._service
        try:
            self._ticket = ticket = service.admission.enter(body_bytes)
            fields = read()
            chat_keys = [key for key in fields if plain_name(key) == "messages"]
            if all(fields[key] is None for key in chat_keys):
                self._dialect = "scoring"
                fields = {key: value for key, value in fields.items() if key not in chat_keys}
                request = read_scoring(fields, service.settings)
                del fields  # the base64, which is larger than the files
                self._deadline_ms, self._task = request.deadline_ms, task_name(request)
                self._call = call = service.start(request, ticket, self._gone)
                if isinstance(call, PagedCall) and request.fields.stream and may_stream:
                    return self._events(page_events(call, service.name, request.named))
                return scoring_reply(call.outcome(), service.name, request.named).as_json()
            self._dialect = "chat"
            chat = ChatRequest.read(fields, service.settings)
            del fields
            request = chat.internal(service.settings)
            self._deadline_ms, self._task = request.deadline_ms, task_name(request)
            self._call = service.start(request, ticket, self._gone)
            reply = ChatReply(chat, service.name)
            if chat.stream and may_stream:
                return self._events(reply.stream(self._call))
            return reply.whole(self._call.outcome())
        except Exception as error:
            return self._failure(error)

    def _events(self, events: Iterator[str]) -> Iterator[str]:
        self.status = _CLIENT_GONE  # unless it reads to the end
        try:
            yield from events
            self.status = 200
        except Exception as error:
            yield event(self._failure(error))
        yield DONE

    def _failure(self, error: Exception) -> dict[str, Any]:
        if isinstance(error, ClientGone):
            self.status = _CLIENT_GONE
            return RequestError("invalid_request", "The connection closed.").as_json()
        if not isinstance(error, RequestError):
            log_fault("answering a request", error)
            error = RequestError.internal()
        self.status, self._code = _STATUSES.get(error.code, 400), error.code
        return error.as_json()

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        if self._call:
            self._call.cancel()
        if self._ticket:
            self._ticket.close()
        record = Record(
            self._id,
            self._service.name,
            self._dialect,
            self._task,
            self.status,
            self._code,
            round((time.monotonic() - self._began) * 1000),
            self._call.so_far() if self._call else None,
        )
        measure(record)
        log.info("%s", json.dumps(record.line()))
