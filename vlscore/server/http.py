"""Reads a Flask request's body, and turns its reply into a JSON response or an event stream."""

import json
import math
import re
import threading
import time
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

from flask import Request, Response, g, has_app_context
from werkzeug.exceptions import ClientDisconnected

from processing.errors import RequestError

from ..contract.settings import MB, Settings
from ..engine.faults import log
from ..service.call import ClientGone
from ..service.service import Service
from ..wire.body import parse_body, too_large
from .connection import Connection
from .exchange import Exchange
from .middleware import BODY_READ, QUERY

_SILENCE_SECONDS = 30  # in mid-body, after which a client counts as gone
_LEAST_UPLOAD_MS = 1000
_LATE_WRITE_SECONDS = 1  # for each event that is written after the deadline


class _EventStream(Response):
    def get_data(self, as_text: bool = False) -> Any:
        """Give nothing: Application Insights reads each response, which would hold events back."""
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

    settings, connection = service.settings, Connection(request.environ)
    exchange = Exchange(service, _request_id(request), connection.has_closed)
    size = min(request.content_length or settings.max_body_bytes // 4, settings.max_body_bytes)
    reply = exchange.answer(partial(_read_fields, request, settings), size)
    if isinstance(reply, dict):
        exchange.close()
        return json_response(reply, exchange.status)
    headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    events = _while_read(reply, connection, exchange.deadline)
    stream = _EventStream(events, mimetype="text/event-stream", headers=headers)
    stream.call_on_close(exchange.close)
    return stream


def _while_read(events: Iterator[str], connection: Connection, deadline: float) -> Iterator[str]:
    """Limit each event's write, or a client that stops reading would keep the request's place.

    Only time spent writing counts, so the client is never blamed for an event that we made late.
    """
    for event in events:
        connection.be_patient_for(max(0, deadline - time.monotonic()) + _LATE_WRITE_SECONDS)
        yield event


@cache
def _warn_of_one_thread() -> None:
    log.warning(
        "Requests are running on the main thread, so the liveness probe waits behind each. "
        'Set GUNICORN_CMD_ARGS to "--threads 16".'
    )


def _request_id(request: Request) -> str:
    """The id that the server puts in the response's x-request-id."""
    return str(
        g.get("request_id", "") if has_app_context() else request.headers.get("x-request-id", "")
    )


def _read_fields(request: Request, settings: Settings) -> dict[str, Any]:
    if (request.content_length or 0) > settings.max_body_bytes:
        raise too_large(settings)
    query, body = request.environ.get(QUERY, request.query_string), bytearray()
    connection, seconds = Connection(request.environ), _upload_seconds(query, settings)
    give_up = time.monotonic() + seconds
    connection.be_patient_for(_SILENCE_SECONDS)
    cancel_timer = connection.stop_reading_after(seconds)
    try:
        while len(body) <= settings.max_body_bytes and (part := request.stream.read(MB)):
            body += part
        if len(body) < min(request.content_length or 0, settings.max_body_bytes):
            raise ClientDisconnected
    except Exception as error:  # the server's types for broken chunks are its own
        if time.monotonic() >= give_up:
            message = "The body was still arriving at the deadline. Send it faster, or send less."
            estimate = math.ceil(seconds * 1000) + 1
            raise RequestError("deadline_too_short", message, None, estimate) from None
        if isinstance(error, OSError | ClientDisconnected):
            raise ClientGone from None
        raise RequestError("invalid_request", "The body's chunked encoding is broken.") from None
    finally:
        cancel_timer()
    request.environ[BODY_READ] = len(body) <= settings.max_body_bytes
    return parse_body(bytes(body), request.content_type or "", query, settings)


def _upload_seconds(query: bytes, settings: Settings) -> float:
    """How long the body may take to arrive. Only a deadline in the query is known in time."""
    asked = re.search(rb"(?:^|&)deadline_ms=([0-9]{1,12})(?:&|$)", query)
    return max(int(asked[1]) if asked else settings.deadline_ms, _LEAST_UPLOAD_MS) / 1000
