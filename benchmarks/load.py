"""Three times what the instance can serve, for five minutes, with bad requests and lost clients."""

import json
import random
import socket
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from tests.support.server import Server

from .checkpoint import photo
from .clients import memory, timed, vlscore

SECONDS, OVERLOAD, DEADLINE_MS = 300, 3, 30_000
CACHE_MB = 256  # small enough to fill early in the run
BAD = [b"{", b'{"imgae": ""}', b'{"image": "AAAA"}', b'{"prompt": "?", "schema": {"type": 1}}']


def good(seed: int) -> bytes:
    body = {"image": photo(seed, (320, 256)), "max_new_tokens": 24, "deadline_ms": DEADLINE_MS}
    return json.dumps(body | {"stop_on_repetition": False}).encode()


def send(server: Server, body: bytes) -> tuple[str, float]:
    began = time.perf_counter()
    status, reply = server.post(body)
    return (
        f"{status} {reply.get('finish_reason') or reply['error']['code']}",
        time.perf_counter() - began,
    )


def drop(server: Server, body: bytes, whole: bool) -> None:
    head = f"POST /score HTTP/1.1\r\nHost: a\r\nContent-Length: {len(body)}\r\n\r\n".encode()
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(head + (body if whole else body[: len(body) // 2]))
        time.sleep(1)


def probe(server: Server) -> list[tuple[float, int]]:
    """Each second, how long the probe took and the memory in use."""
    samples = []
    for _ in range(SECONDS):
        began = time.perf_counter()
        assert server.is_alive(timeout=30)
        samples.append((time.perf_counter() - began, memory(server, "VmRSS")))
        time.sleep(max(0, began + 1 - time.perf_counter()))
    return samples


def requests_a_second(server: Server, count: int = 6) -> float:
    """With the default deadline, so that a slow machine refuses none of them."""
    bodies = [json.loads(good(-1 - n)) | {"deadline_ms": None} for n in range(count)]
    with ThreadPoolExecutor(count) as pool:
        began = time.perf_counter()
        list(pool.map(lambda body: timed(server, body), bodies))
    return count / (time.perf_counter() - began)


def run(server: Server) -> dict[str, Any]:
    draw, capacity = random.Random(0), requests_a_second(server)
    with ThreadPoolExecutor(64) as pool:
        probes, replies, drops = pool.submit(probe, server), [], []
        count, began = int(SECONDS * capacity * OVERLOAD), time.perf_counter()
        for number, moment in enumerate(sorted(draw.uniform(0, SECONDS) for _ in range(count))):
            time.sleep(max(0, began + moment - time.perf_counter()))
            replies.append(pool.submit(send, server, good(number)))
            if draw.random() < 0.15:
                replies.append(pool.submit(send, server, draw.choice(BAD)))
            if draw.random() < 0.15:
                drops.append(pool.submit(drop, server, good(count + number), draw.random() < 0.5))
    outcomes, (waits, held) = (
        [reply.result() for reply in replies],
        zip(*probes.result(), strict=True),
    )
    return {
        "capacity (requests a minute)": 60 * capacity,
        "replies": Counter(outcome for outcome, _ in outcomes),
        "dropped connections": len([each.result() for each in drops]),
        "slowest reply (s)": max(spent for _, spent in outcomes),
        "slowest refusal (s)": max(
            spent for outcome, spent in outcomes if not outcome.startswith("200")
        ),
        "slowest probe (s)": max(waits),
        "most memory in each minute (GB)": [
            max(held[n : n + 60]) / 1e9 for n in range(0, SECONDS, 60)
        ],
    }


if __name__ == "__main__":
    with vlscore(cache_mb=CACHE_MB) as running:
        results = run(running)
    print(json.dumps(results, indent=1))
    assert results["slowest reply (s)"] <= DEADLINE_MS / 1000 + 1
    assert results["slowest probe (s)"] <= 2
    assert not any(outcome.startswith("5") for outcome in results["replies"])
