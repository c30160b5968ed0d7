"""The watchdog for a dead or stalled engine, which Azure's liveness probe would not notice."""

import logging
import os
import threading
import time

from ..engine.faults import log
from .service import Service

_POLL_SECONDS = 0.5
_GRACE_SECONDS = 5.0


def watch(service: Service, exit_process: bool) -> None:
    """If the engine dies or stalls, fail its requests and perhaps exit, for a new worker."""
    threading.Thread(
        target=_watch, args=(service, exit_process), name="vlscore-watchdog", daemon=True
    ).start()


def _watch(service: Service, exit_process: bool) -> None:
    engine = service.engine
    # Silent polls are counted, since a clock would run on while the process is suspended.
    patience, silent = service.settings.stall_seconds, 0
    recent = min(patience, 2 * _POLL_SECONDS)
    while engine.thread.is_alive() and silent < max(2, (patience - recent) / _POLL_SECONDS):
        time.sleep(_POLL_SECONDS)
        silent = 0 if engine.is_healthy(recent) else silent + 1
    if engine.is_shut_down:
        return
    log.error("The engine has %s.", "stalled" if engine.thread.is_alive() else "died")
    service.close()
    if exit_process:
        give_up = time.monotonic() + _GRACE_SECONDS
        while service.admission.count and time.monotonic() < give_up:
            time.sleep(0.05)
        time.sleep(_POLL_SECONDS)  # for the errors to reach their sockets
        logging.shutdown()
        os._exit(1)
