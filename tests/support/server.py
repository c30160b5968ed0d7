"""Azure's real inference server, on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import suppress
from pathlib import Path

import psutil

from vlscore.command.serve import LAUNCH

ROOT = Path(__file__).parents[2]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=60):
    give_up = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < give_up, "waited too long"
        time.sleep(0.05)
    return result


def is_alive(process):
    """A container's first process may leave orphans as zombies."""
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def workers_under(pid):
    found = []
    for child in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.Error):
            found += [child] * ("vlscore.media.workers" in child.cmdline())
    return found


class Server:
    def __init__(
        self, scratch, command=None, root=ROOT, script="score.py", port=None, **environment
    ):
        """`command` stands in for the stock one; "{port}" in it is filled in."""
        self.port = port or free_port()
        self.url, self.log_file = (
            f"http://127.0.0.1:{self.port}",
            Path(scratch) / f"{self.port}.log",
        )
        command = command or [
            sys.executable,
            "-c",
            LAUNCH,
            "--entry_script",
            script,
            "--port",
            "{port}",
        ]
        with self.log_file.open("w") as log:
            self.process = subprocess.Popen(
                [str(word).replace("{port}", str(self.port)) for word in command],
                cwd=root,
                env=os.environ | {"PYTHONUNBUFFERED": "1"} | environment,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    def __enter__(self):
        try:
            wait_for(lambda: self.process.poll() is not None or self.is_alive(), 600)
            assert self.process.poll() is None, self.log()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def log(self):
        return self.log_file.read_text()

    def request_lines(self):
        lines = (line for line in self.log().splitlines() if '{"event": "request"' in line)
        return [json.loads(line[line.index("{") :]) for line in lines]

    def is_alive(self, timeout=2, route="/"):
        with suppress(OSError), urllib.request.urlopen(self.url + route, timeout=timeout) as reply:
            return reply.status == 200
        return False

    def open(self, body, content_type="application/json", route="/score", **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        request = urllib.request.Request(
            self.url + route, body, {"Content-Type": content_type} | headers
        )
        try:
            return urllib.request.urlopen(request, timeout=600)
        except urllib.error.HTTPError as error:
            return error

    def post(self, body, *arguments, **options):
        """The status and the decoded reply."""
        with self.open(body, *arguments, **options) as reply:
            return reply.status, json.load(reply)
