"""Our own faults, logged without anything that a user sent."""

import logging
import traceback

# The inference server shows only its own logger's children.
log = logging.getLogger("azmlinfsrv.vlscore")


def log_fault(doing: str, error: BaseException) -> None:
    """The type and the frames, but not the message, which may quote a prompt."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    log.error("%s while %s\n%s", type(error).__name__, doing, frames)
