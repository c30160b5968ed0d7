"""A running service, reached directly or through Azure's front door. It imports no model code."""

import json
import logging
import re
from base64 import b64encode
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from threading import Event
from typing import Any

import httpx2
from pydantic import ValidationError

from processing.errors import StartupError

from ..contract.reply import Reply
from ..contract.request import Delta, Upload
from ..contract.settings import Settings
from ..wire.scoring import ScoringRequest
from .base import Client
from .chat_stream import as_chat, file_params, read_chat
from .failures import FEW_TRIES, MANY_TRIES, Refusal, Transient, failure, json_object
from .hang_up import hanging_up_on
from .page_stream import read_pages
from .redaction import Redactor
from .retries import OnRetry, attempts
from .throttle import Throttle

_WIDTH = 4  # what Azure lets into one instance of deployment.yml
_CONNECT_SECONDS = 10
_LATE_SECONDS = 30  # past the deadline, after which no reply will come
_LEAST_QUERY_KEY = 20  # characters; a shorter value in the URL's query is a version or a name
_JSON = {"Content-Type": "application/json"}
_LOOPBACK = re.compile(r"localhost|127\.[0-9.]+|::1")

log = logging.getLogger("vlscore")


def _scoring_url(text: str) -> httpx2.URL:
    example = "such as https://NAME.REGION.inference.ml.azure.com/score or http://127.0.0.1:5001"
    try:
        url = httpx2.URL(text.strip())
    except httpx2.InvalidURL:
        url = httpx2.URL()
    if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
        raise StartupError(f"The endpoint should be a URL, {example}.")
    if url.userinfo:
        raise StartupError("The URL holds a name or a password. Put the key in VLSCORE_KEY.")
    return url.copy_with(path=url.path.rstrip("/") or "/score", fragment=None)


def _key(settings: Settings) -> str:
    """VLSCORE_KEY, without the quotes or the `Bearer` that may have been copied with it."""
    given = settings.key.get_secret_value() if settings.key else ""
    key = re.sub(r"(?i)^bearer\s+", "", given.strip().strip("\"'"))
    if not re.fullmatch(r"[!-~]*", key):
        raise StartupError("The key (VLSCORE_KEY) holds a space or a character that no key has.")
    return key


class Remote(Client):
    """A client of a running service, which retries and keeps to the load that it can take."""

    def __init__(self, settings: Settings, url: str, width: int | None = None) -> None:
        super().__init__(settings, width or _WIDTH)
        self._url, self._key = _scoring_url(url), _key(settings)
        self.url = str(self._url.copy_with(query=None))  # a gateway's query may hold its key
        self._throttle, self._has_answered = Throttle(self.width), False
        is_secure = self._url.scheme == "https"
        if self._key and not is_secure and not _LOOPBACK.fullmatch(self._url.host):
            log.warning("warning: The key goes to %s unencrypted. Use https.", self._url.host)
        in_query = [value for value in self._url.params.values() if len(value) >= _LEAST_QUERY_KEY]
        self._redactor = Redactor([self._key, *in_query])
        try:
            self._http = httpx2.Client(
                headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
                follow_redirects=False,
                trust_env=is_secure,  # a proxy could read the key in a plain request
                # Each request has a connection of its own, so that it can be hung up on.
                limits=httpx2.Limits(max_connections=None, max_keepalive_connections=0),
            )
        except (ImportError, ValueError, httpx2.InvalidURL):
            message = "HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is not an http:// or https:// proxy."
            raise StartupError(f"{message} Correct it, or unset it.") from None

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def origin(self) -> list[Any]:
        return [self.url, {}]

    def answer(
        self, request: ScoringRequest, uploads: list[Upload], stop: Event | None = None
    ) -> Reply:
        *_, reply = self._score(request, uploads, stop, None)
        assert isinstance(reply, Reply)
        return reply

    def stream(
        self,
        request: ScoringRequest,
        uploads: list[Upload],
        stop: Event | None = None,
        on_retry: OnRetry | None = None,
    ) -> Generator[Delta | Reply, None, None]:
        """`stop` ends the retries, and hangs up on the endpoint. `on_retry` hears of each retry."""
        if (body := as_chat(self.keyed(request), uploads, self.settings)) is None:
            yield from self._score(request, uploads, stop, on_retry)
            return
        with ExitStack() as connection:
            # Only the start is tried again, since a delta cannot be taken back.
            with _naming(file_params(body, uploads)):
                for attempt in attempts(stop, on_retry):
                    with attempt:
                        response = connection.enter_context(self._send(body, stop))
            if _is_stream(response):
                yield from read_chat(self._events_in(response), self._redactor)
            else:
                yield self._reply_in(response)

    def _score(
        self,
        request: ScoringRequest,
        uploads: list[Upload],
        stop: Event | None,
        on_retry: OnRetry | None,
    ) -> Iterator[Delta | Reply]:
        """Send a scoring request until it is answered. Gives any partial texts, then the reply."""
        body = self.keyed(request).model_dump(by_alias=True, exclude_unset=True)
        if not request.partial_text:
            body.pop("stream", None)
        params = {}
        for field, is_video in ("file", False), ("video", True):
            own = [upload for upload in uploads if upload.is_video == is_video]
            texts = [b64encode(upload.data).decode() for upload in own]
            body[field] = texts[0] if len(own) == 1 else texts or None
            for number, upload in enumerate(own):
                params[field if len(own) == 1 else f"{field}[{number}]"] = upload.param
        with _naming(params):
            for attempt in attempts(stop, on_retry):
                with attempt:
                    yield from self._score_once(body, stop)

    def _score_once(self, body: dict[str, Any], stop: Event | None) -> Iterator[Delta | Reply]:
        with self._throttle.slot() as was_shared:
            try:
                with self._send(body, stop) as response:
                    if body.get("stream") and _is_stream(response):
                        reply = yield from read_pages(
                            self._events_in(response), body.get("convert")
                        )
                    else:
                        reply = self._reply_in(response)
                if was_shared() and _ran_out_of_time(reply):  # which it might not alone
                    final = StartupError("The endpoint stayed too slow. Lower `parallel`.")
                    raise Transient("ran out of time", MANY_TRIES + self.width, final, busy=True)
            except Transient as transient:
                if transient.busy:
                    self._throttle.narrow()
                raise
            self._throttle.count_answer()
        yield reply

    @contextmanager
    def _send(self, body: dict[str, Any], stop: Event | None) -> Iterator[httpx2.Response]:
        """A response of status 200, which has been read unless it is the stream asked for."""
        seconds = (body.get("deadline_ms") or self.settings.deadline_ms) / 1000 + _LATE_SECONDS
        timeout = httpx2.Timeout(seconds, connect=_CONNECT_SECONDS)
        with hanging_up_on(stop) as extensions, ExitStack() as connection:
            request = self._http.build_request(
                "POST",
                self._url,
                content=json.dumps(body),
                headers=_JSON,
                timeout=timeout,
                extensions=extensions,
            )
            try:
                response = connection.enter_context(closing(self._http.send(request, stream=True)))
                self._has_answered = True
                if not (
                    response.status_code == 200 and body.get("stream") and _is_stream(response)
                ):
                    response.read()
            except httpx2.RequestError as error:
                raise self._no_answer(error) from None
            if response.status_code != 200:
                raise failure(response, self._redactor)
            yield response

    def _no_answer(self, error: httpx2.RequestError) -> Transient:
        # One that has answered before may be restarting. Otherwise the URL is likely wrong.
        is_patient = self._has_answered and not isinstance(error, httpx2.ReadTimeout)
        cause = f"gave no answer ({self._redactor.text(str(error)) or type(error).__name__})"
        final = StartupError(f"{self.url} {cause}. Check the URL, and that the service is up.")
        return Transient(cause, MANY_TRIES if is_patient else FEW_TRIES, final)

    def _events_in(self, response: httpx2.Response) -> Iterator[dict[str, Any]]:
        """A stream's events. If it breaks off they just end, and their reader misses the last."""
        with suppress(httpx2.RequestError):
            for event in httpx2.EventSource(response):
                yield self._redactor.json(json_object(event.data))

    def _reply_in(self, response: httpx2.Response) -> Reply:
        with suppress(ValidationError):
            reply = Reply.model_validate(self._redactor.json(json_object(response.text)))
            if reply.result is not None or reply.answers or reply.pages:
                return reply
        raise failure(response, self._redactor)


def _is_stream(response: httpx2.Response) -> bool:
    return "text/event-stream" in response.headers.get("content-type", "")


def _ran_out_of_time(reply: Reply) -> bool:
    """Whether an answer was cut short, other than one that names the pages to go on from."""
    return any(a.finish_reason == "deadline" and not a.next_pages for a in reply.each_answer())


@contextmanager
def _naming(params: dict[str, str]) -> Iterator[None]:
    """Let an error call a file what the caller does, and not by its place in the body."""
    try:
        yield
    except Refusal as refusal:
        if (name := params.get(refusal.param or "")) is None:
            raise
        message = refusal.message.replace(f"`{refusal.param}`", f"`{name}`")
        raise Refusal(refusal.as_json()["error"] | {"message": message, "param": name}) from None
