"""Ends a request in flight from another thread, by closing its connection.

That is the only way in which the service learns that nobody waits for the answer.
"""

import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread
from typing import Any

from .base import Stopped

_POLL_SECONDS = 0.05


@contextmanager
def hanging_up_on(stop: Event | None) -> Iterator[dict[str, Callable[..., None]]]:
    """Gives httpx's `extensions` for a request on a new connection. Raises `Stopped` on `stop`."""
    if stop is None:
        yield {}
        return
    sockets, ended = list[socket.socket](), Event()

    def trace(event: str, details: dict[str, Any]) -> None:
        if event.endswith("connect_tcp.complete"):  # a copy, since TLS takes the original over
            sockets.append(details["return_value"].get_extra_info("socket").dup())

    def watch() -> None:
        while not ended.wait(_POLL_SECONDS):
            for connection in sockets if stop.is_set() else ():
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)

    if stop.is_set():
        raise Stopped
    (watcher := Thread(target=watch, name="vlscore-hang-up", daemon=True)).start()
    try:
        yield {"trace": trace}
    except Exception:
        if stop.is_set():  # the failure is our own doing
            raise Stopped from None
        raise
    finally:
        ended.set()
        watcher.join()
        for connection in sockets:
            connection.close()
