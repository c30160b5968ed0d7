"""A worker: it takes one job at a time from the socket that it is started with."""

import ctypes
import fcntl
import os
import resource
import signal
import socket
import sys
import traceback
from contextlib import suppress
from pathlib import Path

from processing.errors import RequestError
from processing.pdf.pdfium import find_more_fonts

from .channel import Channel
from .jobs import JOBS


def _settle_in() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the command to act on
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core dump would put a user's file on disk
    if sys.platform == "linux":
        # The kernel kills us when the service's end of stdin closes, even inside a decoder.
        fcntl.fcntl(0, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(0, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(0, fcntl.F_SETFL, os.O_ASYNC)
        with suppress(OSError):  # if the container runs out of memory, it is us that go
            Path("/proc/self/oom_score_adj").write_text("1000")
    find_more_fonts()


def _do_one_job(channel: Channel) -> None:
    arguments, data = channel.receive()
    channel.send({"begun": True})
    ending: dict[str, object] = {}
    try:
        for message in JOBS[arguments.pop("job")](data, **arguments):
            channel.send(*message)
    except RequestError as error:
        ending = {"refusal": [error.code, error.message, error.param]}
    except MemoryError:
        ending = {"out_of_memory": True}
    except Exception as error:  # without its message, which may quote the file
        ending = {"fault": [type(error).__name__, *traceback.format_tb(error.__traceback__)]}
    del data
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
    channel.send({"ended": True, **ending})


if __name__ == "__main__":
    _settle_in()
    service = Channel(socket.socket(fileno=int(sys.argv[1])))
    with suppress(ConnectionError):
        while True:
            _do_one_job(service)
