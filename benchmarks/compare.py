"""vlscore, its earlier releases and its peers, in turn, over HTTP, with caches off."""

import argparse
import json
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from tests.support.server import Server, wait_for
from vlscore.engine.machine import usable_cores

from . import llama_cpp, openvino_peer
from .checkpoint import DEFAULT_MODEL, MODELS, WORK, page, photo
from .clients import LAST_RELEASE, RELEASE, chat, memory, timed, vlscore

OURS, OUR_DEFAULT = "vlscore", f"vlscore on {DEFAULT_MODEL}"
PHOTO, PAGE, DECODE = MEASURES = "first token, photo", "first token, page", "decode"
DECODED_TOKENS = 48
OUT_OF_REACH = 3.5  # a peer that takes so many times our time to a first token is timed only once


class Contender(NamedTuple):
    model: Callable[[], Path]
    start: Callable[[Path], Server]
    options: dict[str, Any]  # its own words for "exactly as many tokens as are asked for"
    route: str = "/score"
    measures: tuple[str, ...] = MEASURES


def _llama_cpp(model: Callable[[], Path], kind: str) -> Contender:
    def start(folder: Path) -> Server:
        return Server(WORK, llama_cpp.server_command(folder, usable_cores(), kind))

    options = {"ignore_eos": True, "cache_prompt": False}
    options |= {"chat_template_kwargs": {"enable_thinking": False}}
    return Contender(model, start, options, "/v1/chat/completions")


def _openvino(folder: Path) -> Server:
    command = openvino_peer.server_command(folder, usable_cores())
    return Server(WORK, command, **openvino_peer.ENVIRONMENT)


def _vlscore(model: Callable[[], Path], **options: Any) -> Contender:
    def start(folder: Path) -> Server:
        return vlscore(model=folder, cache_mb=0, **options)

    return Contender(model, start, {"stop_on_repetition": False})


def contenders(model: Callable[[], Path], cold: bool) -> dict[str, Contender]:
    return {
        OURS: _vlscore(model, cold=cold),
        "vlscore int4": _vlscore(model, precision="int4")._replace(measures=(DECODE,)),
        "vlscore w8a16": _vlscore(model, precision="w8a16"),
        OUR_DEFAULT: _vlscore(MODELS[DEFAULT_MODEL]),
        **{commit: _vlscore(model, commit=commit) for commit in (RELEASE, LAST_RELEASE)},
        "OpenVINO int8": Contender(model, _openvino, {}),
        **{f"llama.cpp {kind}": _llama_cpp(model, kind) for kind in ("Q4_K_M", "Q8_0")},
    }


def usual_peers(model: str) -> list[str]:
    """All of the contenders at once would not fit in 24 GiB."""
    if model == DEFAULT_MODEL:
        return ["vlscore int4", "OpenVINO int8", "llama.cpp Q4_K_M"]
    return [OUR_DEFAULT, "llama.cpp Q8_0", "llama.cpp Q4_K_M"]


def seconds(contender: Contender, server: Server, measure: str, seed: int) -> tuple[float, int]:
    """To the first token, or for a decode step, and the prompt's length."""

    def ask(picture: str | None, tokens: int) -> tuple[float, int]:
        spent, reply = timed(server, chat(picture, tokens) | contender.options, contender.route)
        assert reply["usage"]["completion_tokens"] == tokens, reply
        return spent, reply["usage"]["prompt_tokens"]

    if measure != DECODE:
        return ask((photo if measure == PHOTO else page)(seed), 1)
    (first, _), (whole, length) = ask(None, 1), ask(None, DECODED_TOKENS + 1)
    return (whole - first) / DECODED_TOKENS, length


def start(contender: Contender, stack: ExitStack) -> tuple[Server, float]:
    """A server that has had its first run, which is discarded, and the seconds it took to start."""
    server, began = stack.push(contender.start(contender.model())), time.perf_counter()
    route = "/" if contender.route == "/score" else "/health"
    wait_for(lambda: server.process.poll() is not None or server.is_alive(route=route), 600)
    assert server.process.poll() is None, server.log()
    ready = time.perf_counter() - began
    timed(server, chat(photo(0, (256, 256)), 2), contender.route)
    return server, ready


def run(field: dict[str, Contender], rounds: int, measures: list[str]) -> dict[str, Any]:
    names = list(field)
    times: dict[str, dict[str, list[float]]] = {measure: defaultdict(list) for measure in measures}
    with ExitStack() as stack:
        started = {name: start(field[name], stack) for name in names}
        for seed in range(rounds):
            for measure, runs in times.items():
                lengths = defaultdict(set)
                for name in names if seed % 2 else names[::-1]:
                    if measure not in field[name].measures or (
                        seed and measure != DECODE and runs[name][0] > OUT_OF_REACH * runs[OURS][0]
                    ):
                        continue
                    spent, length = seconds(field[name], started[name][0], measure, seed)
                    runs[name].append(spent)
                    lengths[field[name].model].add(length)
                    print(f"{measure}, {name}: {spent:.3f} s, {length} tokens", flush=True)
                assert all(len(each) == 1 for each in lengths.values()), "the prompts differ"
        peaks = {name: round(memory(server) / 1e9, 2) for name, (server, _) in started.items()}
    return {
        "start to ready (s)": started[OURS][1],
        "peak memory (GB)": peaks,
        **{
            m: {n: _summary(each, runs[OURS]) for n, each in runs.items()}
            for m, runs in times.items()
        },
    }


def _summary(theirs: list[float], ours: list[float]) -> dict[str, Any]:
    ratios = [round(their / our, 2) for their, our in zip(theirs, ours, strict=False)]
    return {"seconds": median(theirs), "over ours": median(ratios), "by round": str(ratios)}


def plot(results: dict[str, Any], names: list[str], model: str, file: str) -> None:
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
    figure.suptitle(f"{model}'s true size, seeded weights. Shorter is better.", fontsize=9)
    figure.savefig(file, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--model", choices=MODELS, default=DEFAULT_MODEL)
    parser.add_argument("--beside", nargs="+", choices=contenders(MODELS[DEFAULT_MODEL], False))
    parser.add_argument("--only", nargs="+", choices=MEASURES, metavar="MEASURE")
    parser.add_argument("--cold", action="store_true", help="start ours with nothing cached")
    parser.add_argument("--plot", default=str(WORK / "performance.png"))
    arguments = parser.parse_args()
    everyone = contenders(MODELS[arguments.model], arguments.cold)
    chosen = [OURS, *(arguments.beside or usual_peers(arguments.model))]
    wanted = arguments.only or list(MEASURES)
    measured = run({name: everyone[name] for name in chosen}, arguments.rounds, wanted)
    print(json.dumps(measured, indent=1))
    if not arguments.only:
        plot(measured, chosen, arguments.model, arguments.plot)
