"""What an endpoint's status means. Azure's front door relays each of our errors as a 424."""

import json
import re
from contextlib import suppress
from typing import Any, get_args

import httpx2

from processing.errors import Code, RequestError, StartupError, quoted

from .redaction import Redactor

# With the back-off, these come to about 1.5 seconds, 8 seconds, 90 seconds and 5 minutes.
FEW_TRIES, SOME_TRIES, MANY_TRIES, RESTART_TRIES = 3, 5, 9, 16
_OUR_STATUS = "ms-azureml-model-error-statuscode"
_KEY = "Set VLSCORE_KEY to the endpoint's key, or to a token that has not expired."
_DOWN = "Its container has not come back. See why with: az ml online-deployment get-logs"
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


def retried_if_curable(refusal: Refusal, pause: float = 0.0) -> Exception:
    """The refusal itself, or a `Transient` if another try may fare better."""
    if refusal.code == "overloaded":
        final = StartupError(f"The endpoint stayed busy. {refusal}")
        return Transient("is busy", MANY_TRIES, final, True, pause)
    if refusal.as_json()["error"]["retryable"]:
        return Transient(f"failed ({refusal.code})", SOME_TRIES, refusal, pause=pause)
    return refusal


def failure(response: httpx2.Response, redactor: Redactor) -> Exception:
    """The exception for a response that holds no reply."""
    inner = response.headers.get(_OUR_STATUS, "")
    status = int(inner) if re.fullmatch("[1-5][0-9][0-9]", inner) else response.status_code
    after = response.headers.get("retry-after", "")
    pause = float(after) if after.isdecimal() else 0.0
    if refusal := refusal_in(redactor.json(json_object(response.text))):
        return retried_if_curable(refusal, pause)

    relayed = f" (its container's {status})" if status != response.status_code else ""
    cause = f"answered {response.status_code}{relayed}"
    # The refusal of a key is likely to quote it, in some form that we may not know.
    text = "" if status in (401, 403) else redactor.text(response.text).strip()
    said = f"The endpoint {cause}" + (f": {quoted(text, 200)}." if text else ".")
    if status == 413:
        return RequestError("too_large", f"{said} Send a smaller file.")
    if response.status_code == 424 and (status == 424 or status > 500):  # our code did not answer
        final = StartupError(f"{said} {_DOWN}")
        return Transient(f"{cause}, and may be restarting", RESTART_TRIES, final, pause=pause)
    if status == 500:  # perhaps this one file's doing, so the others go on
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
