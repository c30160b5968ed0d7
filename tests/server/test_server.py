"""The real server in production's circumstances: probes, overload, lost clients, death, SIGTERM."""

import json
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPConnection, HTTPResponse

import openai
import psutil
import pytest

from ..engine.test_engine import ENDLESS
from ..support.pictures import mosaic, saved
from ..support.server import Server, is_alive, wait_for

ENDLESS_CHAT = {
    "model": "",
    "messages": [{"role": "user", "content": "Go"}],
    "response_format": {
        "type": "json_schema",
        "json_schema": {"name": "a", "schema": ENDLESS["schema"]},
    },
    "stream": True,
}
NO_LOOPS = {"stop_on_repetition": False}


def line_of(server, request_id):
    return wait_for(lambda: [line for line in server.request_lines() if line["id"] == request_id])[
        0
    ]


def test_the_probe_is_answered_while_the_instance_is_full(server):
    with ExitStack() as streams:
        for _ in range(12):
            assert streams.enter_context(server.open(ENDLESS_CHAT | NO_LOOPS)).status == 200
        assert server.is_alive(timeout=30)
        status, reply = server.post({"prompt": "Go"})
        assert (status, reply["error"]["code"], reply["error"]["retryable"]) == (
            429,
            "overloaded",
            True,
        )
    wait_for(lambda: sum(line["status"] == 499 for line in server.request_lines()) >= 12)
    assert server.post({"prompt": "Go", "max_tokens": 1})[0] == 200


def test_work_stops_for_a_client_that_has_gone(server):
    body = json.dumps({"prompt": "Go", **ENDLESS}).encode()
    head = "POST /score HTTP/1.1\r\nHost: a\r\nx-request-id: gone\r\n"
    head += f"Content-Length: {len(body)}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(head.encode() + body)
    line = line_of(server, "gone")
    assert (line["status"], line["finish_reason"]) == (499, None)


def test_each_request_logs_one_line_with_nothing_that_was_sent(server):
    route = "/score?prompt=confidential&max_tokens=20"
    _, reply = server.post(saved(mosaic(1)), "image/png", route, **{"x-request-id": "logged"})
    server.post({"confidential": 1}, **{"x-request-id": "refused"})
    line = line_of(server, "logged")
    assert reply["usage"].items() <= line.items()
    assert (line["status"], line["first_token_ms"]) == (200, reply["timings"]["first_token_ms"])
    assert (line_of(server, "refused")["status"], line_of(server, "refused")["code"]) == (
        400,
        "invalid_request",
    )
    assert server.log().count('"id": "logged"') == 1
    assert "confidential" not in server.log()
    assert reply["result"] not in server.log()


def connect(server, head):
    connection = socket.create_connection(("127.0.0.1", server.port), 60)
    connection.sendall(head.encode())
    return connection


def reply_on(connection):
    with HTTPResponse(connection) as reply:
        reply.begin()
        return reply.status, json.load(reply)


@contextmanager
def trickling(server, paths):
    """Uploads that never fall silent, and never end."""
    head = "POST {} HTTP/1.1\r\nHost: a\r\nContent-Length: 99999\r\n\r\n"
    done = threading.Event()

    def trickle():
        while not done.wait(0.1):
            for connection in connections:
                with suppress(OSError):
                    connection.sendall(b" ")

    with ExitStack() as stack:
        connections = [stack.enter_context(connect(server, head.format(path))) for path in paths]
        threading.Thread(target=trickle, daemon=True).start()
        stack.callback(done.set)
        yield connections


def test_slow_uploads_block_nothing_and_lose_their_places(server):
    with trickling(server, ["/score?deadline_ms=4000"] * 32 + ["/nowhere"] * 16) as uploads:
        assert server.is_alive(timeout=60)
        replies = [reply_on(upload) for upload in uploads]
        assert sorted(status for status, _ in replies) == [400] * 12 + [404] * 16 + [429] * 20
        assert all(
            "arriving" in reply["error"]["message"] for code, reply in replies if code == 400
        )
        assert server.post({"prompt": "Go", "max_tokens": 1})[0] == 200


def test_a_connection_is_kept_unless_a_body_was_left_unread(server):
    client = HTTPConnection("127.0.0.1", server.port, timeout=60)
    for body, status, kept in (b"{", 400, True), (bytes(65 * 2**20), 413, False):
        client.request("POST", "/score", body)
        with client.getresponse() as reply:
            assert (reply.status, not reply.will_close, "error" in json.load(reply)) == (
                status,
                kept,
                True,
            )


def test_a_stream_that_nobody_reads_loses_its_place(server):
    wordy = {"logprobs": True, "top_logprobs": 20, "deadline_ms": 4000}
    body = json.dumps(ENDLESS_CHAT | NO_LOOPS | wordy)
    head = f"POST /score HTTP/1.1\r\nHost: a\r\nx-request-id: unread\r\nContent-Length: {len(body)}"
    with socket.socket() as connection:
        # The server sizes its own buffer by these, so that both soon fill.
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 100)
        connection.connect(("127.0.0.1", server.port))
        connection.sendall(f"{head}\r\n\r\n{body}".encode())
        assert line_of(server, "unread")["status"] == 499


@pytest.mark.parametrize(
    "start",
    [
        "POST /score/?prompt=private HTTP/1.1",
        "GET /?prompt=private HTTP/1.1",
        "GET /v1/models?private HTTP/1.1",
        "GET /swagger.json?version=3&private HTTP/1.1",
        "POST /score%3Fprompt=private HTTP/1.1",
        "POST /score&prompt=private HTTP/1.1",
        "POST http://a/score?prompt=private HTTP/1.1",
        "POST /score?prompt=a private matter HTTP/1.1",
        "POST /score?prompt=private",
        '{"prompt": "private"}',
        "POST /score?prompt=private HTTP/1.1\r\nContent-Length: x",
        "POST /score HTTP/1.1\r\nprivate matter",
        "POST /score HTTP/1.1\r\nReferer: http://a/?prompt=private",
        "POST /score?private HTTP/1.1\r\nTransfer-Encoding: chunked\r\nHost: a\r\n\r\nprivate",
    ],
)
def test_no_query_or_bad_request_line_is_logged(server, start):
    with connect(server, f"{start}\r\nHost: a\r\nConnection: close\r\n\r\n") as connection:
        assert connection.makefile("rb").read().startswith((b"HTTP/1.1 2", b"HTTP/1.1 4"))
    assert "private" not in server.log()


def test_a_dead_engine_comes_back_and_sigterm_drains(tiny, tmp_path):
    kill, script = tmp_path / "kill", "tests/support/faulty_score.py"
    threads = {"GUNICORN_CMD_ARGS": "--threads 16", "KILL": str(kill)}
    with (
        Server(tmp_path, script=script, VLSCORE_MODEL=str(tiny()[0]), **threads) as server,
        ThreadPoolExecutor() as pool,
    ):
        client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", max_retries=0)
        stream = client.chat.completions.create(**ENDLESS_CHAT, extra_body=NO_LOOPS)
        next(stream)
        kill.touch()
        wait_for(lambda: not kill.exists())
        waiting = pool.submit(server.post, {"prompt": "Go"})
        with pytest.raises(openai.APIError, match="restarting"):
            list(stream)
        assert (waiting.result()[0], waiting.result()[1]["error"]["code"]) == (
            500,
            "internal_error",
        )

        wait_for(lambda: server.log().count("ready for serving") == 2, 300)
        family = psutil.Process(server.process.pid).children(recursive=True)
        with server.open(ENDLESS_CHAT | NO_LOOPS | {"deadline_ms": 4000}) as running:
            server.process.send_signal(signal.SIGTERM)
            events = running.read().decode()
        assert '"finish_detail": "deadline"' in events
        assert server.process.wait(60) == 0
        wait_for(lambda: not any(map(is_alive, family)))
