"""The real server in production's circumstances: probes, overload, lost clients, death, SIGTERM."""

import json
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import openai
import pytest

from .support.pictures import mosaic, saved
from .support.server import Server, wait_for
from .test_engine import ENDLESS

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
        with server.open(ENDLESS_CHAT | NO_LOOPS | {"deadline_ms": 4000}) as running:
            server.process.send_signal(signal.SIGTERM)
            events = running.read().decode()
        assert '"finish_detail": "deadline"' in events
        assert server.process.wait(60) == 0
