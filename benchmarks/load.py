"""Three times what the instance can serve, for five minutes.

Heavy PDFs, bad requests and lost clients are mixed in. With --quick, 30 s on a tiny model.
"""

import json
import random
import socket
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from tests.support import pdfs
from tests.support.pictures import b64
from tests.support.server import Server, workers_under

from .checkpoint import WORK, photo
from .clients import memory, timed
from .quick import QUICK, model

SECONDS, DEADLINE_MS = (30, 8_000) if QUICK else (300, 30_000)
OVERLOAD = 3
HEAVY_EVERY = DEADLINE_MS / 2000  # seconds, on average, so that about two are being drawn
CACHE_MB = 256  # small enough to fill early in the run
BAD = [b"{", b'{"imgae": ""}', b'{"image": "AAAA"}', b'{"prompt": "?", "schema": {"type": 1}}']


def good(seed: int) -> bytes:
    body = {"image": photo(seed, (320, 256)), "max_new_tokens": 24, "deadline_ms": DEADLINE_MS}
    return json.dumps(body | {"stop_on_repetition": False}).encode()


def heavy(seed: int) -> bytes:
    """In turn, a plan that takes seconds and 400 MB to draw, and a page that takes minutes."""
    file = pdfs.endless() if seed % 2 else pdfs.plan(3000, seed)
    body = {"file": b64(file), "max_image_tokens": 80, "max_new_tokens": 24}
    return json.dumps(body | {"deadline_ms": DEADLINE_MS}).encode()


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


def send_heavy(server: Server, pool: ThreadPoolExecutor) -> list[tuple[str, float]]:
    draw, began, replies = random.Random(1), time.perf_counter(), []
    for seed, moment in enumerate(moments(draw, int(SECONDS / HEAVY_EVERY))):
        time.sleep(max(0, began + moment - time.perf_counter()))
        replies.append(pool.submit(send, server, heavy(seed)))
    return [reply.result() for reply in replies]


def moments(draw: random.Random, count: int) -> list[float]:
    return sorted(draw.uniform(0, SECONDS) for _ in range(count))


def run(server: Server) -> dict[str, Any]:
    draw, capacity = random.Random(0), requests_a_second(server)
    with ThreadPoolExecutor(64) as pool:
        probes, heavies = pool.submit(probe, server), pool.submit(send_heavy, server, pool)
        count, began = int(SECONDS * capacity * OVERLOAD), time.perf_counter()
        replies, drops = [], []
        for number, moment in enumerate(moments(draw, count)):
            time.sleep(max(0, began + moment - time.perf_counter()))
            replies.append(pool.submit(send, server, good(number)))
            if draw.random() < 0.15:
                replies.append(pool.submit(send, server, draw.choice(BAD)))
            if draw.random() < 0.15:
                drops.append(pool.submit(drop, server, good(count + number), draw.random() < 0.5))
        documents = heavies.result()
    outcomes, (waits, held) = (
        [reply.result() for reply in replies],
        zip(*probes.result(), strict=True),
    )
    return {
        "capacity (requests a minute)": 60 * capacity,
        "replies": Counter(outcome for outcome, _ in outcomes),
        "replies to heavy PDFs": Counter(outcome for outcome, _ in documents),
        "dropped connections": len([each.result() for each in drops]),
        "slowest reply (s)": max(spent for _, spent in outcomes + documents),
        "slowest refusal (s)": max(
            spent for outcome, spent in outcomes if not outcome.startswith("200")
        ),
        "slowest probe (s)": max(waits),
        "most memory in each minute (GB)": [
            max(held[n : n + 60]) / 1e9 for n in range(0, SECONDS, 60)
        ],
        "workers left": len(workers_under(server.process.pid)),
    }


if __name__ == "__main__":
    with Server(WORK, VLSCORE_MODEL=str(model()), VLSCORE_CACHE_MB=str(CACHE_MB)) as running:
        results = run(running)
    print(json.dumps(results, indent=1))
    assert results["slowest reply (s)"] <= DEADLINE_MS / 1000 + 1
    assert results["slowest probe (s)"] <= 2
    assert results["workers left"] <= 2
    outcomes = results["replies"] + results["replies to heavy PDFs"]
    assert not any(outcome.startswith("5") for outcome in outcomes)
