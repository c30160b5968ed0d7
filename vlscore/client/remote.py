"""A running service, reached directly or through Azure's front door. It imports no model code."""

import json
import logging
import re
from base64 import b64encode
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from threading import Event
from typing import Any, TypeVar

import httpx2
import tenacity
from pydantic import ValidationError

from processing.errors import StartupError

from ..contract.reply import Reply
from ..contract.request import Delta, Upload
from ..contract.settings import Settings
from ..wire.scoring import ScoringRequest
from .base import Client, Stopped
from .chat_stream import as_chat, file_params, read_events
from .failures import FEW_TRIES, MANY_TRIES, Refusal, Transient, failure, json_object
from .throttle import Throttle

_WIDTH = 4  # what Azure lets into one instance of deployment.yml
_CONNECT_SECONDS = 10
_LATE_SECONDS = 30  # past the deadline, after which no reply will come
_LONGEST_PAUSE = 30
_BACK_OFF = tenacity.wait_exponential(0.5, _LONGEST_PAUSE) + tenacity.wait_random(0, 0.25)
_JSON = {"Content-Type": "application/json"}
_LOOPBACK = re.compile(r"localhost|127\.[0-9.]+|::1")
_Result = TypeVar("_Result")

log = logging.getLogger("vlscore")


def _scoring_url(text: str) -> httpx2.URL:
    example = "such as https://NAME.REGION.inference.ml.azure.com/score or http://127.0.0.1:5001"
    try:
        url = httpx2.URL(text.strip())
    except httpx2.InvalidURL:
        url = httpx2.URL()
    if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
        raise StartupError(f"--endpoint should be a URL, {example}.")
    if url.userinfo:
        raise StartupError("--endpoint holds a name or a password. Put the key in VLSCORE_KEY.")
    return url.copy_with(path=url.path.rstrip("/") or "/score", fragment=None)


def _key(settings: Settings) -> str:
    """VLSCORE_KEY, without the quotes or the `Bearer` that may have been copied with it."""
    given = settings.key.get_secret_value() if settings.key else ""
    key = re.sub(r"(?i)^bearer\s+", "", given.strip().strip("\"'"))
    if not re.fullmatch(r"[!-~]*", key):
        raise StartupError("VLSCORE_KEY holds a space or a character that no key has.")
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
        self._http = httpx2.Client(
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            follow_redirects=False,
            trust_env=is_secure,  # a proxy could read the key in a plain request
            limits=httpx2.Limits(max_connections=None),
        )

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def origin(self) -> list[Any]:
        return [self.url, {}]

    def answer(
        self, request: ScoringRequest, uploads: list[Upload], stop: Event | None = None
    ) -> Reply:
        body = self.keyed(request).model_dump(by_alias=True, exclude_unset=True, exclude={"stream"})
        params = {}
        for field, is_video in ("file", False), ("video", True):
            own = [upload for upload in uploads if upload.is_video == is_video]
            texts = [b64encode(upload.data).decode() for upload in own]
            body[field] = texts[0] if len(own) == 1 else texts or None
            for number, upload in enumerate(own):
                params[field if len(own) == 1 else f"{field}[{number}]"] = upload.param
        with _naming(params):
            return _retrying(lambda: self._score(body, stop))

    def stream(
        self, request: ScoringRequest, uploads: list[Upload]
    ) -> Generator[Delta | Reply, None, None]:
        if (body := as_chat(self.keyed(request), uploads, self.settings)) is None:
            yield self.answer(request, uploads)
            return
        with _naming(file_params(body, uploads)):
            response = _retrying(lambda: self._send(body))
        with closing(response):
            if not _is_stream(response):
                yield self._reply_in(response)
                return
            try:
                events = httpx2.EventSource(response)
                yield from read_events(self._without_key(event.data) for event in events)
            except httpx2.RequestError:
                raise StartupError("The endpoint's answer broke off. Ask again.") from None

    def _score(self, body: dict[str, Any], stop: Event | None) -> Reply:
        with self._throttle.slot() as was_shared:
            if stop and stop.is_set():
                raise Stopped
            try:
                reply = self._reply_in(self._send(body))
                if was_shared() and _ran_out_of_time(reply):  # which it might not alone
                    final = StartupError("The endpoint stayed too slow. Lower --parallel.")
                    raise Transient("ran out of time", MANY_TRIES + self.width, final, busy=True)
            except Transient as transient:
                if transient.busy:
                    self._throttle.narrow()
                raise
            self._throttle.count_answer()
            return reply

    def _send(self, body: dict[str, Any]) -> httpx2.Response:
        """A response of status 200, which has been read unless it is the stream asked for."""
        seconds = (body.get("deadline_ms") or self.settings.deadline_ms) / 1000 + _LATE_SECONDS
        timeout = httpx2.Timeout(seconds, connect=_CONNECT_SECONDS)
        request = self._http.build_request(
            "POST", self._url, content=json.dumps(body), headers=_JSON, timeout=timeout
        )
        try:
            response = self._http.send(request, stream=True)
            self._has_answered = True
            if response.status_code == 200 and body.get("stream") and _is_stream(response):
                return response
            with closing(response):
                response.read()
        except httpx2.RequestError as error:
            # One that has answered before may be restarting. Otherwise the URL is likely wrong.
            is_patient = self._has_answered and not isinstance(error, httpx2.ReadTimeout)
            cause = f"gave no answer ({self._without_key(str(error)) or type(error).__name__})"
            final = StartupError(f"{self.url} {cause}. Check the URL, and that the service is up.")
            raise Transient(cause, MANY_TRIES if is_patient else FEW_TRIES, final) from None
        if response.status_code != 200:
            raise failure(response, self._without_key(response.text))
        return response

    def _reply_in(self, response: httpx2.Response) -> Reply:
        with suppress(ValidationError):
            reply = Reply.model_validate(json_object(response.text))
            if reply.result is not None or reply.answers or reply.pages:
                return reply
        raise failure(response, self._without_key(response.text))

    def _without_key(self, text: str) -> str:
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text


def _is_stream(response: httpx2.Response) -> bool:
    return "text/event-stream" in response.headers.get("content-type", "")


def _ran_out_of_time(reply: Reply) -> bool:
    """Whether an answer was cut short, other than one that names the pages to go on from."""
    return any(a.finish_reason == "deadline" and not a.next_pages for a in reply.each_answer())


def _retrying(attempt: Callable[[], _Result]) -> _Result:
    def transient(state: Any) -> Transient:
        error: Transient = state.outcome.exception()
        return error

    try:
        return tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Transient),
            stop=lambda state: state.attempt_number >= transient(state).tries,
            wait=lambda state: max(_BACK_OFF(state), min(transient(state).pause, _LONGEST_PAUSE)),
            before_sleep=lambda state: log.warning(
                "The endpoint %s. Trying again in %.1f s.", transient(state), state.upcoming_sleep
            ),
            reraise=True,
        )(attempt)
    except Transient as last:
        raise last.final from None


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
