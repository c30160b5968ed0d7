"""Flask requests and responses."""

import json
import selectors
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any

from flask import Request, Response, g, has_app_context
from werkzeug.exceptions import ClientDisconnected

from processing.errors import RequestError

from ..engine.faults import log
from ..service.call import ClientGone
from ..service.service import Service
from ..service.settings import MB, Settings
from .body import parse_body, too_large
from .exchange import Exchange

_MOST_TO_DISCARD = 256 * MB
_SILENCE_SECONDS = 30  # in mid-body, after which a client counts as gone


class _EventStream(Response):
    def get_data(self, as_text: bool = False) -> Any:
        """Application Insights reads a response for its log, which would hold back every event."""
        return "" if as_text else b""


def json_response(value: Any, status: int = 200) -> Response:
    return Response(json.dumps(value, allow_nan=False), status, mimetype="application/json")


def respond(service: Service, request: Request) -> Response:
    if request.method == "OPTIONS":
        return Response(headers={"Allow": "POST, OPTIONS"})
    if request.method != "POST":
        response = json_response(RequestError("invalid_request", "Send a POST.").as_json(), 405)
        response.headers["Allow"] = "POST, OPTIONS"
        return response
    if threading.current_thread() is threading.main_thread():
        _warn_of_one_thread()

    settings = service.settings
    gone = partial(_has_closed, request.environ.get("gunicorn.socket"))
    exchange = Exchange(service, _request_id(request), gone)
    size = min(request.content_length or settings.max_body_bytes // 4, settings.max_body_bytes)
    reply = exchange.answer(partial(_read_fields, request, settings), size)
    if isinstance(reply, dict):
        exchange.close()
        _discard_body(request)
        return json_response(reply, exchange.status)
    headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    stream = _EventStream(reply, mimetype="text/event-stream", headers=headers)
    stream.call_on_close(exchange.close)
    return stream


@cache
def _warn_of_one_thread() -> None:
    log.warning(
        "Requests are running on the main thread, so the liveness probe waits behind each. "
        'Set GUNICORN_CMD_ARGS to "--threads 16".'
    )


def _request_id(request: Request) -> str:
    """The one that the server puts in the response's x-request-id."""
    return str(
        g.get("request_id", "") if has_app_context() else request.headers.get("x-request-id", "")
    )


def _read_fields(request: Request, settings: Settings) -> dict[str, Any]:
    if (request.content_length or 0) > settings.max_body_bytes:
        raise too_large(settings)
    body = bytearray()
    try:
        with _patience(request, _SILENCE_SECONDS):
            while len(body) <= settings.max_body_bytes and (part := request.stream.read(MB)):
                body += part
    except (OSError, ClientDisconnected):
        raise ClientGone from None
    return parse_body(bytes(body), request.content_type or "", request.query_string, settings)


def _discard_body(request: Request) -> None:
    """A client that is still sending would see a reset connection, and not our refusal.

    One that has stopped sending must not hold the refusal up, or the thread.
    """
    with suppress(OSError, ClientDisconnected), _patience(request, 0.5):
        for _ in range(_MOST_TO_DISCARD // MB):
            if not request.stream.read(MB):
                break


@contextmanager
def _patience(request: Request, seconds: float) -> Iterator[None]:
    """How long to wait for more of the body. The server's own sockets would wait for ever."""
    if (connection := request.environ.get("gunicorn.socket")) is None:
        yield
        return
    before = connection.gettimeout()
    connection.settimeout(seconds)
    try:
        yield
    finally:
        connection.settimeout(before)


def _has_closed(connection: socket.socket | None) -> bool:
    if connection is None:
        return False
    try:
        with selectors.DefaultSelector() as selector:
            selector.register(connection, selectors.EVENT_READ)
            return bool(selector.select(0)) and not connection.recv(1, socket.MSG_PEEK)
    except (OSError, ValueError):
        return True
