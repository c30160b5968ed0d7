"""Trying a request again after a transient failure, with pauses that grow."""

import logging
from collections.abc import Callable, Iterator
from threading import Event
from typing import Any

import tenacity

from .failures import Transient

_LONGEST_PAUSE = 30
_BACK_OFF = tenacity.wait_exponential(0.5, _LONGEST_PAUSE) + tenacity.wait_random(0, 0.25)
OnRetry = Callable[[str], None]  # it is given a sentence on why the answer is late

log = logging.getLogger("vlscore")


def attempts(stop: Event | None, on_retry: OnRetry | None) -> Iterator[tenacity.AttemptManager]:
    """A context for each try. After the last, its failure's `final` error is raised.

    `stop` cuts a pause short.
    """

    def announce(state: tenacity.RetryCallState) -> None:
        cause = _transient(state)
        log.warning("The endpoint %s. Trying again in %.1f s.", cause, state.upcoming_sleep)
        if on_retry:
            tries = f"{state.attempt_number + 1} of {cause.tries}"
            on_retry(f"The endpoint {cause}. Trying again ({tries}).")

    def sleep(seconds: float) -> None:
        (stop.wait if stop else tenacity.sleep)(seconds)

    try:
        yield from tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Transient),
            stop=lambda state: state.attempt_number >= _transient(state).tries,
            wait=lambda state: max(_BACK_OFF(state), min(_transient(state).pause, _LONGEST_PAUSE)),
            before_sleep=announce,
            sleep=sleep,
            reraise=True,
        )
    except Transient as last:
        raise last.final from None


def _transient(state: Any) -> Transient:
    error: Transient = state.outcome.exception()
    return error
