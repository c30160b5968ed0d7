"""vlscore, llama.cpp and the usual transformers script, in turn, over HTTP, with caches off."""

import argparse
import json
import time
from collections import defaultdict
from contextlib import ExitStack
from statistics import median
from typing import Any

from matplotlib.figure import Figure

from tests.support.server import Server, wait_for
from vlscore.engine.machine import usable_cores

from . import limits, llama_cpp
from .checkpoint import WORK, page, photo, qwen3_vl_2b
from .clients import chat, memory, timed, vlscore

OURS, PEER, STOCK = "vlscore", "llama.cpp", "transformers"
PHOTO, PAGE, DECODE = "first token, photo", "first token, page", "decode"
# Each is told, in its own words, to write exactly as many tokens as are asked for.
OPTIONS = {
    OURS: {"stop_on_repetition": False},
    PEER: {"ignore_eos": True, "cache_prompt": False},
    STOCK: {},
}
DECODED_TOKENS = 48
WEIGHT_BYTES = 1_720_451_072 * 33 / 32  # what a decode step reads: int8, and a scale for every 64


def operations(picture_tokens: int, prompt_tokens: int) -> float:
    """Multiplications and additions up to Qwen3-VL-2B's first token."""
    patches = 4 * picture_tokens
    tower = patches * (2 * 303.6e6 + 4 * 24 * 1024 * patches) + picture_tokens * 2 * 100.7e6
    return tower + prompt_tokens * (2 * 1409.3e6 + 2 * 28 * 2048 * prompt_tokens)


def seconds(name: str, server: Server, measure: str, seed: int) -> tuple[float, int]:
    """To the first token, or for a decode step, and the prompt's length."""

    def ask(picture: str | None, tokens: int) -> tuple[float, int]:
        route = "/v1/chat/completions" if name == PEER else "/score"
        spent, reply = timed(server, chat(picture, tokens) | OPTIONS[name], route)
        assert reply["usage"]["completion_tokens"] == tokens, reply
        return spent, reply["usage"]["prompt_tokens"]

    if measure != DECODE:
        return ask((photo if measure == PHOTO else page)(seed), 1)
    (first, _), (whole, length) = ask(None, 1), ask(None, DECODED_TOKENS + 1)
    return (whole - first) / DECODED_TOKENS, length


def start(stack: ExitStack, results: dict[str, Any]) -> dict[str, Server]:
    checkpoint = qwen3_vl_2b()
    command = llama_cpp.server_command(checkpoint, usable_cores())
    began = time.perf_counter()
    servers = {OURS: stack.enter_context(vlscore(cache_mb=0, cold=True))}
    results["start to ready, no kernel cached (s)"] = time.perf_counter() - began
    stock = Server(
        WORK, script="benchmarks/stock_score.py", MODEL=str(checkpoint), WORKER_TIMEOUT="900"
    )
    servers[STOCK] = stack.enter_context(stock)
    servers[PEER] = stack.push(Server(WORK, command))
    wait_for(lambda: servers[PEER].is_alive(route="/health"), 300)
    for name, server in servers.items():
        timed(
            server,
            chat(photo(0, (128, 128)), 2),
            "/v1/chat/completions" if name == PEER else "/score",
        )
    return servers


def run(rounds: int) -> dict[str, Any]:
    results: dict[str, Any] = {}
    times: dict[tuple[str, str], list[float]] = defaultdict(list)
    shares: dict[str, list[float]] = defaultdict(list)
    rates: dict[str, list[float]] = defaultdict(list)
    with ExitStack() as stack:
        servers = start(stack, results)
        for seed in range(rounds):
            for measure in PHOTO, PAGE, DECODE:
                rate = (
                    limits.bytes_a_second() if measure == DECODE else limits.operations_a_second()
                )
                rates["GB/s" if measure == DECODE else "Gop/s"].append(rate / 1e9)
                lengths = set()
                for name, server in servers.items():
                    spent, length = seconds(name, server, measure, seed)
                    times[measure, name].append(spent)
                    lengths.add(length)
                    print(f"{measure}, {name}: {spent:.3f} s", flush=True)
                assert len(lengths) == 1, f"they read prompts of different lengths: {lengths}"
                work = {PHOTO: operations(300, length), PAGE: operations(1008, length)}
                shares[measure].append(
                    work.get(measure, WEIGHT_BYTES) / times[measure, OURS][-1] / rate
                )
        results["peak memory (GB)"] = {
            name: memory(server) / 1e9 for name, server in servers.items()
        }
    results["machine"] = {unit: median(values) for unit, values in rates.items()}
    for measure, share in shares.items():
        ours = times[measure, OURS]
        results[measure] = {
            "seconds": {name: median(times[measure, name]) for name in OPTIONS},
            "times as fast as": {
                name: median(
                    theirs / own for theirs, own in zip(times[measure, name], ours, strict=True)
                )
                for name in (PEER, STOCK)
            },
            "share of the machine's limit": median(share),
        }
    return results


def plot(results: dict[str, Any], file: str) -> None:
    figure = Figure((9, 2.2), layout="constrained")
    titles = (
        "First token, 640x480 photo (s)",
        "First token, 896x1152 page (s)",
        "Decode (ms a token)",
    )
    for axes, measure, title in zip(
        figure.subplots(1, 3, sharey=True), (PHOTO, PAGE, DECODE), titles, strict=True
    ):
        values = [
            s * (1000 if measure == DECODE else 1) for s in results[measure]["seconds"].values()
        ]
        axes.bar_label(
            axes.barh([*OPTIONS][::-1], values[::-1], color=["#aaa", "#aaa", "#0a6ebd"]),
            fmt=" %.1f",
        )
        axes.set(title=title, xticks=[], xlim=(0, 1.25 * max(values)))
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.suptitle("Qwen3-VL-2B's true size, seeded weights. Shorter is better.", fontsize=9)
    figure.savefig(file, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--plot", default=str(WORK / "performance.png"))
    arguments = parser.parse_args()
    measured = run(arguments.rounds)
    print(json.dumps(measured, indent=1))
    plot(measured, arguments.plot)
