"""Time limits on the client's socket, on which the server itself would wait for ever."""

import os
import selectors
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ..contract.settings import MB

_MOST_TO_DISCARD = 256 * MB
_LINGER_SECONDS = 30
_LONGEST_TIMEOUT = 86_400
_lingering = threading.BoundedSemaphore(128)


class Connection:
    """One client's socket. Under any server but gunicorn there is none, and this does nothing."""

    def __init__(self, environ: dict[str, Any]) -> None:
        self._socket: socket.socket | None = environ.get("gunicorn.socket")

    def has_closed(self) -> bool:
        if self._socket is None:
            return False
        try:
            with selectors.PollSelector() as selector:
                selector.register(self._socket, selectors.EVENT_READ)
                return bool(selector.select(0)) and not self._socket.recv(1, socket.MSG_PEEK)
        except (OSError, ValueError):
            return True

    def be_patient_for(self, seconds: float) -> None:
        """Set the timeout of each read and write. The server resets this between requests."""
        if self._socket:
            self._socket.settimeout(min(seconds, _LONGEST_TIMEOUT))

    def stop_reading_after(self, seconds: float) -> Callable[[], None]:
        """Start a timer that cuts short any read, and return the function that cancels it."""

        def shut() -> None:
            with suppress(OSError):
                if self._socket:
                    self._socket.shutdown(socket.SHUT_RD)

        timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), shut)
        timer.daemon = True
        timer.start()
        return timer.cancel

    def linger(self) -> None:
        """Take the socket from the server once the reply is written, and close it on a thread.

        A client that is still sending must be heard out, or it would see a reset and not our reply.
        Gunicorn would do that on a request's thread, and then on the one that accepts connections.
        """
        if self._socket is None:
            return
        with suppress(OSError), socket.socket() as unconnected:
            taken = self._socket.dup()
            os.dup2(unconnected.fileno(), self._socket.fileno(), inheritable=False)
            if _lingering.acquire(blocking=False):
                threading.Thread(target=_hear_out, args=(taken,), daemon=True).start()
            else:
                taken.close()


def _hear_out(connection: socket.socket) -> None:
    give_up, left = time.monotonic() + _LINGER_SECONDS, _MOST_TO_DISCARD
    with suppress(OSError), connection:
        connection.shutdown(socket.SHUT_WR)
        connection.settimeout(5)
        while left > 0 and time.monotonic() < give_up and (part := connection.recv(2**16)):
            left -= len(part)
    _lingering.release()
