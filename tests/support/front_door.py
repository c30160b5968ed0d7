"""A stand-in for Azure's front door, on loopback, before the real inference server.

As Microsoft documents it: a wrong key gets a 401, and any status of ours but 200 becomes a 424.
"""

import json
import threading
from collections import deque
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from processing.errors import RequestError

KEY = "not-a-real/key+0123456789="
HANG_UP = "hang up"
_ENDLESS = 10**9


def relayed(status, body):
    return 424, {"ms-azureml-model-error-statuscode": status}, body


def refusal(code, message="It went wrong."):
    status = {"overloaded": 429, "internal_error": 500}.get(code, 400)
    return relayed(status, RequestError(code, message).as_json())


def events(*values):
    """A response that streams these values, or these texts as they are."""
    texts = (value if isinstance(value, str) else json.dumps(value) for value in values)
    return 200, {"Content-Type": "text/event-stream"}, "".join(f"data: {t}\n\n" for t in texts)


def held(response):
    """The response as the start of one that never ends, until the client hangs up."""
    status, headers, body = response
    return status, headers | {"Content-Length": _ENDLESS}, body


class FrontDoor(ThreadingHTTPServer):
    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.behind, self.url = server, f"http://127.0.0.1:{self.server_port}/score"
        self.reset()

    def reset(self):
        self.requests = []  # each one's body, whether or not it was let in
        self.script = deque()  # (status, headers, body) or HANG_UP, for the next requests
        self.intercept = lambda request: None  # the same, by request
        self.rewrite = lambda reply: reply  # what is done to a scoring reply
        self.hung_up = threading.Event()  # on a response that is `held`

    def respond(self, headers, request):
        self.requests.append(request)
        if headers["Authorization"] != f"Bearer {KEY}":
            return 401, {}, f"key_auth_access_denied: {headers['Authorization']}"
        with suppress(IndexError):
            return self.script.popleft()
        if intercepted := self.intercept(request):
            return intercepted
        with self.behind.open(request) as response:
            body, kind = response.read().decode(), response.headers["Content-Type"]
        if response.status != 200:
            return relayed(response.status, body)
        return (
            200,
            {"Content-Type": kind},
            self.rewrite(json.loads(body)) if "json" in kind else body,
        )


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if (response := self.server.respond(self.headers, json.loads(body))) == HANG_UP:
            return
        status, headers, body = response
        content = (body if isinstance(body, str) else json.dumps(body)).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in ({"Content-Length": len(content)} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)
        if headers.get("Content-Length") == _ENDLESS:
            with suppress(ConnectionError):
                self.rfile.read(1)
            self.server.hung_up.set()

    def log_message(self, *_):
        pass


@contextmanager
def front_door(server):
    with FrontDoor(server) as door:
        threading.Thread(target=door.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield door
        finally:
            door.shutdown()
