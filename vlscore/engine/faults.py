"""Our own faults, logged without anything that a user sent."""

import logging
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from processing.errors import RequestError

# The inference server shows only its own logger's children.
log = logging.getLogger("azmlinfsrv.vlscore")
start_log = log.getChild("start")  # each slow stage of a start, as it begins


def log_fault(doing: str, error: BaseException) -> None:
    """The type and the frames, but not the message, which may quote a prompt."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    log.error("%s while %s\n%s", type(error).__name__, doing, frames)


@contextmanager
def ending_on_fault(end: Callable[[RequestError], None], doing: str) -> Iterator[None]:
    """Confine an exception to the one job or sequence that `end` ends."""
    try:
        yield
    except RequestError as error:
        end(error)
    except Exception as error:
        log_fault(doing, error)
        end(RequestError.internal())
