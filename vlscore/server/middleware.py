"""Middleware for every route: it keeps requests out of the logs, and limits slow clients."""

import logging
import re
import traceback
from collections.abc import Iterable
from typing import Any

from werkzeug.wsgi import ClosingIterator

from .connection import Connection

QUERY, BODY_READ = "vlscore.query", "vlscore.body_read"  # keys of the WSGI environment
_WRITE_SECONDS = 30
_KNOWN_PATH = re.compile(r"/(score|metrics|swagger\.json|v1/chat/completions|v1/models)?(?=/|$)")


def guard(app: Any) -> None:
    inner = app.wsgi_app

    def guarded(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        # A bare file's prompt is in the query, and the server logs URLs in several ways.
        query = environ.get("QUERY_STRING", "")
        version = re.search(r"(?:^|&)(version=[0-9.]{1,5})(?:&|$)", query)  # of swagger.json
        environ[QUERY] = query.encode("latin-1")
        environ["QUERY_STRING"] = version[1] if version else ""
        environ["RAW_URI"] = environ["REQUEST_URI"] = environ.get("PATH_INFO", "")

        connection = Connection(environ)
        connection.be_patient_for(_WRITE_SECONDS)
        body: Iterable[bytes] = inner(environ, start_response)
        reply = getattr(start_response, "__self__", None)
        if reply is None or not hasattr(reply, "force_close"):  # the server is not gunicorn
            return body
        if _has_body(environ) and not environ.get(BODY_READ):
            reply.force_close()
        return ClosingIterator(body, lambda: connection.linger() if reply.should_close() else None)

    app.wsgi_app = guarded


def _has_body(environ: dict[str, Any]) -> bool:
    return environ.get("CONTENT_LENGTH", "0") != "0" or "HTTP_TRANSFER_ENCODING" in environ


def keep_requests_out_of_logs() -> None:
    logging.getLogger("gunicorn.access").addFilter(_known_paths_only)
    logging.getLogger("gunicorn.error").addFilter(_without_the_request)


def _known_paths_only(record: logging.LogRecord) -> bool:
    """Blank the referrer and any unknown path in the access log: either may hold a query."""
    if isinstance(fields := record.args, dict):
        method, path = fields.get("m"), fields.get("U") or ""
        known = _KNOWN_PATH.match(path)
        fields["r"] = f"{method} {known[0] if known else '-'} {fields.get('H')}" if path else "-"
        fields["f"] = "-"
    return True


def _without_the_request(record: logging.LogRecord) -> bool:
    """Cut from gunicorn's error log the request line or header that it quotes."""
    ours = r"Invalid request from ip=\S*(?=:)|(Error handling|Socket error processing) request"
    if start := re.match(ours, str(record.msg)):
        record.msg, record.args = start[0], None
        if record.exc_info and (error := record.exc_info[1]):
            frames = "".join(traceback.format_tb(error.__traceback__))
            record.msg, record.exc_info = f"{start[0]}: {type(error).__name__}\n{frames}", None
    return True
