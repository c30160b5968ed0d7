"""vlscore, its first release and its peers, in turn, over HTTP, with caches off."""

import argparse
import json
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from statistics import median
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from tests.support.server import Server, wait_for
from vlscore.engine.machine import usable_cores

from . import llama_cpp, openvino_peer
from .checkpoint import WORK, page, photo, qwen3_vl_2b
from .clients import RELEASE, chat, memory, timed, vlscore

OURS = "vlscore"
PHOTO, PAGE, DECODE = MEASURES = "first token, photo", "first token, page", "decode"
DECODED_TOKENS = 48
OUT_OF_REACH = 2.5  # a peer that takes so many times our time to a first token is timed only once


class Contender(NamedTuple):
    start: Callable[[], Server]
    options: dict[str, Any]  # its own words for "exactly as many tokens as are asked for"
    route: str = "/score"
    measures: tuple[str, ...] = MEASURES


def _llama_cpp(kind: str) -> Contender:
    def start() -> Server:
        return Server(WORK, llama_cpp.server_command(qwen3_vl_2b(), usable_cores(), kind))

    return Contender(start, {"ignore_eos": True, "cache_prompt": False}, "/v1/chat/completions")


def _openvino() -> Server:
    command = openvino_peer.server_command(qwen3_vl_2b(), usable_cores())
    return Server(WORK, command, **openvino_peer.ENVIRONMENT)


def _vlscore(**options: Any) -> Contender:
    return Contender(partial(vlscore, cache_mb=0, **options), {"stop_on_repetition": False})


CONTENDERS = {
    OURS: _vlscore(cold=True),
    "vlscore int4": _vlscore(precision="int4")._replace(measures=(DECODE,)),
    "vlscore w8a16": _vlscore(precision="w8a16"),
    RELEASE: _vlscore(commit=RELEASE),
    "OpenVINO int8": Contender(_openvino, {}),
    "llama.cpp Q4_K_M": _llama_cpp("Q4_K_M"),
    "llama.cpp Q8_0": _llama_cpp("Q8_0"),
}
USUAL = list(CONTENDERS)[:-1]  # all of them at once would not fit in 24 GiB


def seconds(name: str, server: Server, measure: str, seed: int) -> tuple[float, int]:
    """To the first token, or for a decode step, and the prompt's length."""

    def ask(picture: str | None, tokens: int) -> tuple[float, int]:
        _, options, route, _ = CONTENDERS[name]
        spent, reply = timed(server, chat(picture, tokens) | options, route)
        assert reply["usage"]["completion_tokens"] == tokens, reply
        return spent, reply["usage"]["prompt_tokens"]

    if measure != DECODE:
        return ask((photo if measure == PHOTO else page)(seed), 1)
    (first, _), (whole, length) = ask(None, 1), ask(None, DECODED_TOKENS + 1)
    return (whole - first) / DECODED_TOKENS, length


def start(name: str, stack: ExitStack) -> tuple[Server, float]:
    """A server that has had its first run, which is discarded, and the seconds it took to start."""
    server, began = stack.push(CONTENDERS[name].start()), time.perf_counter()
    route = "/health" if name.startswith("llama") else "/"
    wait_for(lambda: server.process.poll() is not None or server.is_alive(route=route), 600)
    assert server.process.poll() is None, server.log()
    ready = time.perf_counter() - began
    timed(server, chat(photo(0, (256, 256)), 2), CONTENDERS[name].route)
    return server, ready


def run(names: list[str], rounds: int, measures: tuple[str, ...]) -> dict[str, Any]:
    times: dict[str, dict[str, list[float]]] = {measure: defaultdict(list) for measure in measures}
    with ExitStack() as stack:
        started = {name: start(name, stack) for name in names}
        for seed in range(rounds):
            for measure, runs in times.items():
                lengths = set()
                for name in names if seed % 2 else names[::-1]:
                    if measure not in CONTENDERS[name].measures or (
                        seed and measure != DECODE and runs[name][0] > OUT_OF_REACH * runs[OURS][0]
                    ):
                        continue
                    spent, length = seconds(name, started[name][0], measure, seed)
                    runs[name].append(spent)
                    lengths.add(length)
                    print(f"{measure}, {name}: {spent:.3f} s, {length} tokens", flush=True)
                assert len(lengths) == 1, f"their prompts differ in length: {lengths}"
        peaks = {name: round(memory(server) / 1e9, 2) for name, (server, _) in started.items()}
    return {
        "start to ready, no kernel cached (s)": started[OURS][1],
        "peak memory (GB)": peaks,
        **{
            m: {n: _summary(each, runs[OURS]) for n, each in runs.items()}
            for m, runs in times.items()
        },
    }


def _summary(theirs: list[float], ours: list[float]) -> dict[str, Any]:
    ratios = [round(their / our, 2) for their, our in zip(theirs, ours, strict=False)]
    return {"seconds": median(theirs), "over ours": median(ratios), "by round": str(ratios)}


def plot(results: dict[str, Any], names: list[str], file: str) -> None:
    figure = Figure((9.5, 2.8), layout="constrained")
    titles = (
        "First token, 640x480 photo (s)",
        "First token, 896x1152 page (s)",
        "Decode (ms a token)",
    )
    colours = ["#0a6ebd" if name.startswith(OURS) else "#aaa" for name in names]
    panels = figure.subplots(1, 3, sharey=True)
    for axes, measure, title in zip(panels, MEASURES, titles, strict=True):
        unit = 1000 if measure == DECODE else 1
        values = [unit * results[measure].get(name, {}).get("seconds", 0) for name in names]
        labels = [f" {value:.1f}" if value else "" for value in values]
        axes.bar_label(axes.barh(names, values, color=colours), labels)
        axes.set(
            title=title, xticks=[], xlim=(0, 1.25 * max(values)), ylim=(len(names) - 0.5, -0.5)
        )
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.suptitle("Qwen3-VL-2B's true size, seeded weights. Shorter is better.", fontsize=9)
    figure.savefig(file, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--beside", nargs="+", choices=list(CONTENDERS)[1:], default=USUAL[1:])
    parser.add_argument("--only", choices=MEASURES, metavar="MEASURE")
    parser.add_argument("--plot", default=str(WORK / "performance.png"))
    arguments = parser.parse_args()
    measured = run(
        [OURS, *arguments.beside],
        arguments.rounds,
        (arguments.only,) if arguments.only else MEASURES,
    )
    print(json.dumps(measured, indent=1))
    if not arguments.only:
        plot(measured, [OURS, *arguments.beside], arguments.plot)
