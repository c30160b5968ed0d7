"""What an endpoint's status means. Azure's front door relays each of our errors as a 424."""

import json
from contextlib import suppress
from typing import Any, get_args

import httpx2

from processing.errors import Code, RequestError, StartupError, quoted

# With the back-off, these come to about 1.5 seconds, 8 seconds and 90 seconds.
FEW_TRIES, SOME_TRIES, MANY_TRIES = 3, 5, 9
_OUR_STATUS = "ms-azureml-model-error-statuscode"
_KEY = "Set VLSCORE_KEY to the endpoint's key, or to a token that has not expired."
_CURES = {
    401: _KEY,
    403: _KEY,
    404: "Give the scoring URI, which ends in /score, and check that a deployment has traffic.",
    408: "Raise the deployment's request_timeout_ms, or send a `deadline_ms` below it.",
    429: "Try later, or add instances.",
}


class Refusal(RequestError):
    """The service's own error, as it sent it."""

    def __init__(self, error: dict[str, Any]) -> None:
        super().__init__(error["code"], error["message"], error.get("param"))
        self._error = error

    def as_json(self) -> dict[str, Any]:
        return {"error": super().as_json()["error"] | self._error}


class Transient(Exception):
    """A failure that another try may cure. `final` is raised when there have been `tries`."""

    def __init__(
        self, cause: str, tries: int, final: Exception, busy: bool = False, pause: float = 0.0
    ) -> None:
        super().__init__(cause)
        self.tries, self.final, self.busy, self.pause = tries, final, busy, pause


def json_object(text: str) -> dict[str, Any]:
    """The JSON object in `text`, or an empty one if it holds anything else."""
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), dict):
            return value
    return {}


def refusal_in(body: dict[str, Any]) -> Refusal | None:
    """Our own error in a body. Gateways' have its shape, but neither our codes nor `retryable`."""
    match body:
        case {"error": {"code": str(code), "message": str()} as error} if (
            code in get_args(Code) or "retryable" in error
        ):
            return Refusal(error)
    return None


def failure(response: httpx2.Response, text: str) -> Exception:
    """The exception for a response that holds no reply. `text` is its body."""
    inner = response.headers.get(_OUR_STATUS, "")
    status = int(inner) if inner.isdecimal() else response.status_code
    after = response.headers.get("retry-after", "")
    pause = float(after) if after.isdecimal() else 0.0
    if refusal := refusal_in(json_object(text)):
        if refusal.code == "overloaded":
            final = StartupError(f"The endpoint stayed busy. {refusal}")
            return Transient("is busy", MANY_TRIES, final, True, pause)
        if refusal.as_json()["error"]["retryable"]:
            return Transient(f"failed ({refusal.code})", SOME_TRIES, refusal, pause=pause)
        return refusal

    relayed = f" (its container's {status})" if status != response.status_code else ""
    cause = f"answered {response.status_code}{relayed}"
    said = f"The endpoint {cause}" + (f": {quoted(text.strip(), 200)}." if text.strip() else ".")
    if status == 413:
        return RequestError("too_large", f"{said} Send a smaller file.")
    if status in (424, 500):  # perhaps this one file's doing, so the others go on
        return Transient(cause, SOME_TRIES, RequestError("internal_error", said), pause=pause)
    if status < 300:
        return StartupError(f"{said} That is not a vlscore reply. {_CURES[404]}")
    if status < 400:
        return StartupError(f"{said} A redirect is not followed. Give the final URL.")
    final = StartupError(f"{said} {_CURES.get(status, '')}".strip())
    if status in (408, 429) or status > 500:
        tries = FEW_TRIES if status == 408 else MANY_TRIES  # a 408 may take three minutes
        return Transient(cause, tries, final, status == 429, pause)
    return final
