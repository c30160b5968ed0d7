"""vlscore against itself at a model's true size: batching, caches, tasks, prediction and growth."""

import argparse
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from statistics import median
from typing import Any

import numpy as np
from PIL import Image

from tests.support.pictures import b64, mosaic, pdf, saved
from tests.support.server import Server, wait_for
from vlscore.engine.machine import usable_cores

from .checkpoint import DEFAULT_MODEL, MODELS, page, photo
from .clients import chat, memory, timed, token_times, vlscore

FIXED = {"stop_on_repetition": False}
_SPIN = """
import os, sys, time
any(os.fork() == 0 for _ in range(int(sys.argv[1]) - 1))
end = time.time() + 600
while time.time() < end: pass
"""
Results = dict[str, Any]


def rate(server: Server, bodies: list[dict[str, Any]]) -> float:
    """Tokens a second over all of the answers, while every one of them is running."""
    with ThreadPoolExecutor(len(bodies)) as pool:
        streams = list(pool.map(lambda body: token_times(server, body, []), bodies))
    start, end = max(times[0] for times in streams), min(times[-1] for times in streams)
    return sum(start < moment <= end for times in streams for moment in times) / (end - start)


def batching(server: Server) -> Results:
    bodies = [chat(None, 56, f"Story {number}.") for number in range(8)]
    rounds = [[rate(server, bodies[:count]) for count in (1, 4, 8)] for _ in range(3)]
    return {
        "one (tokens/s)": median(one for one, _, _ in rounds),
        "four over one": median(four / one for one, four, _ in rounds),
        "eight over one": median(eight / one for one, _, eight in rounds),
    }


def schema(server: Server) -> Results:
    """One long string, so that no token is forced and every step computes a mask."""
    text = {"type": "string", "minLength": 2000}
    rules = {
        "schema": {"type": "object", "properties": {"text": text}, "required": ["text"]},
        "show_schema": False,
    }

    def step(fields: dict[str, Any]) -> float:
        _, reply = timed(server, {"prompt": "Write.", "max_new_tokens": 64} | FIXED | fields)
        return (reply["timings"]["total_ms"] - reply["timings"]["first_token_ms"]) / (
            reply["usage"]["completion_tokens"] - 1
        )

    return {"step with a schema over one without": median(step(rules) / step({}) for _ in range(7))}


def questions(server: Server) -> Results:
    asks = {
        name: {"prompt": f"What is the {name}?"} for name in ("total", "date", "number", "vendor")
    }
    body = {"image": page(0), "max_new_tokens": 20} | FIXED
    pairs = [
        (timed(server, body | asks["total"])[0], timed(server, body | {"questions": asks})[0])
        for _ in range(3)
    ]
    return {
        "one (s)": median(one for one, _ in pairs),
        "four over one": median(four / one for one, four in pairs),
    }


def prediction(server: Server) -> Results:
    """In rising order from a new server, so that the first rests on warm-up alone."""
    ratios = {}
    for side in 8, 16, 24, 32:
        _, reply = timed(
            server, {"image": photo(side, (32 * side, 32 * side)), "max_new_tokens": 1}
        )
        line = server.request_lines()[-1]
        ratios[f"{reply['images'][0]['tokens']} tokens"] = (
            line["estimated_ms"] / line["first_token_ms"]
        )
    return {"predicted over real": ratios}


def pause_and_second_question(server: Server) -> Results:
    times: list[float] = []
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(token_times, server, chat(None, 300), times)
        wait_for(lambda: times)
        timed(server, chat(page(1), 1))
        assert not answer.done(), "the answer must outlast the prefill"
    first = timed(server, chat(page(2), 1))[0]
    second = timed(server, chat(page(2), 1, "What is the total of the last line?"))[0]
    return {
        "longest pause (s)": float(np.diff(times).max()),
        "second question over first": second / first,
    }


def short_request_behind_a_page(server: Server) -> Results:
    """The text request comes 2 s in, and its 32 tokens are decoded beside the prefill."""
    waits, ratios = [], []
    for seed in range(2):
        alone = timed(server, chat(page(seed), 1))[0]
        with ThreadPoolExecutor(1) as pool:
            passed = pool.submit(timed, server, chat(page(seed), 1))
            time.sleep(2)
            sent = time.perf_counter()
            waits.append(token_times(server, chat(None, 32), [])[0] - sent)
            ratios.append(passed.result()[0] / alone)
    return {"first token (s)": waits, "the page's time over its time alone": ratios}


def busy_machine(server: Server) -> Results:
    """Beside one spinning process for each core, which should halve the share of CPU.

    Linux may share the CPU out by session. The spinners then need to be in one, as our threads are:
    with a session each, they leave us a third.
    """
    body = chat(photo(0, (256, 256)), 32) | FIXED

    def beside(sessions: int) -> float:
        with ExitStack() as stack:
            for _ in range(sessions):
                command = [sys.executable, "-c", _SPIN, str(usable_cores() // sessions)]
                spinners = stack.enter_context(subprocess.Popen(command, start_new_session=True))
                stack.callback(os.killpg, spinners.pid, signal.SIGKILL)
            time.sleep(0.5)
            return timed(server, body)[0]

    rounds = [(beside(0), beside(1), beside(usable_cores())) for _ in range(3)]
    return {
        "time beside them over time alone": median(one / alone for alone, one, _ in rounds),
        "with a session each": median(each / alone for alone, _, each in rounds),
    }


def growth(server: Server) -> Results:
    results = {}
    for tokens in 100, 1000:
        spent, _ = timed(server, chat(None, tokens) | FIXED)
        results[f"{tokens} tokens"] = {
            "ms a token": 1000 * spent / tokens,
            "peak GB": memory(server) / 1e9,
        }
    for count in 5, 50:
        spent = sum(
            timed(server, chat(photo(n, (96, 96)), 2) | {"max_image_tokens": 9})[0]
            for n in range(count)
        )
        results[f"{count} requests"] = {
            "s each": spent / count,
            "GB after": memory(server, "VmRSS") / 1e9,
        }
    return results


def limits(server: Server) -> Results:
    """The seconds that each refusal takes, and what large files cost beyond their tokens."""
    small, pages = b64(mosaic(0, (8, 8))), [mosaic(n, (595, 842)) for n in range(33)]
    refused = {
        "body": b"{" + b" " * 2**26,
        "pixels": {"image": b64(Image.new("1", (12_000, 11_000)))},
        "pictures": {"images": [small] * 33},
        "pages": {"image": b64(pdf(*pages))},
        "context, pages": {"image": b64(pdf(*pages[:30]))},
        "context, text": {"prompt": "ab " * 130_000},
        "context, 60 MB of text": {"prompt": "ab, " * 15_000_000},
        "depth": b"[" * 10**5,
        "values": b"[" + b"[]," * 20_000_000 + b"1]",
        "schema": {"prompt": "?", "schema": {"title": "x" * 10**6}},
        "labels": {"prompt": "?", "labels": [*map(str, range(10**5))]},
        "questions": {"questions": {str(n): {"prompt": "?"} for n in range(30_000)}},
    }
    results: Results = {"refusal (s)": {}}
    for name, body in refused.items():
        data, began = (
            body if isinstance(body, bytes) else json.dumps(body).encode(),
            time.perf_counter(),
        )
        assert server.post(data)[1]["error"]["code"] in ("too_large", "context_length_exceeded")
        results["refusal (s)"][name] = time.perf_counter() - began
    results["peak after them (GB)"] = memory(server) / 1e9
    answered = {
        "photo at its budget": (photo(0, (576, 448)), 256),
        "48-megapixel photo": (b64(saved(mosaic(0, (8000, 6000)), "JPEG")), 256),
        "PDF of 3 pages": (b64(pdf(*pages[:3])), 24),
        "PDF of 30 pages": (b64(pdf(*pages[:30])), 24),
    }
    for name, (file, budget) in answered.items():
        spent, reply = timed(
            server, {"image": file, "max_image_tokens": budget, "max_new_tokens": 1}
        )
        results[name] = {
            "ms a token": 1000 * spent / reply["usage"]["prompt_tokens"],
            "peak GB": memory(server) / 1e9,
        }
    return results


Measure = Callable[[Server], Results]
BY_CACHE_MB: dict[int, list[Measure]] = {
    0: [
        prediction,
        batching,
        schema,
        questions,
        short_request_behind_a_page,
        busy_machine,
        growth,
        limits,
    ],
    1024: [pause_and_second_question],
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", help="all of them, if none is named")
    parser.add_argument("--commit", help="measure that commit in place of this checkout")
    parser.add_argument("--precision", default="int8")
    parser.add_argument("--model", choices=MODELS, default=DEFAULT_MODEL)
    options = parser.parse_args()
    for cache_mb, measures in BY_CACHE_MB.items():
        if chosen := [
            m for m in measures if m.__name__ in options.measures or not options.measures
        ]:
            settings = {"cache_mb": cache_mb, "precision": options.precision}
            with vlscore(
                commit=options.commit, model=MODELS[options.model](), **settings
            ) as running:
                for measure in chosen:
                    print(measure.__name__, json.dumps(measure(running), indent=1), flush=True)
