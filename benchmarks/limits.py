"""This machine's limits, and the share of them that each phase of a request reaches.

The limits are bare loops on every thread: byte dot products from the L1 cache, and a read of more
memory than any cache holds. The phases run in this process, at Qwen3-VL-2B's true size.
"""

import argparse
import json
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from statistics import median
from typing import Any
from unittest import mock

import numba
import numpy as np
import torch
from llvmlite.binding import get_host_cpu_name

from processing.picture import Size
from tests.support.pictures import mosaic
from vlscore.contract.settings import Settings
from vlscore.engine import machine
from vlscore.engine.model import Model
from vlscore.engine.runners.decoder import ForwardInput
from vlscore.kernels.attention.encoder import Int8Attention
from vlscore.kernels.byte_dots import add_byte_dots, step
from vlscore.kernels.matrix import Matrix, aligned_zeros
from vlscore.kernels.simd import load, pointer, prefetch, store, zeros
from vlscore.kernels.target import HAS_VNNI, PANEL, ROWS
from vlscore.service.runtime import Runtime

from .checkpoint import DEFAULT_MODEL, MODELS, PAGE

THREADS = machine.usable_cores()
RUN = 0 if HAS_VNNI else 64  # with no widening, which is the most that `vpmaddubsw` can do
STEP = step(RUN)
_DOT_STEPS, _READ_BYTES, _CHUNK = 10**7, 2**31, 264


@numba.njit(nogil=True)
def _dots(room: Any, steps: int) -> None:
    sums, at = zeros(np.int32, PANEL, ROWS), pointer(room, np.int8)
    for number in range(steps):
        operands = at + number % 8 * 1024
        sums = add_byte_dots(sums, operands, STEP, operands, 8, RUN)
    store(pointer(room, np.int32), sums, PANEL)


@numba.njit(nogil=True)
def _read(room: Any, streams: int, look_ahead: int) -> None:
    sums, length = zeros(np.int32, 16, 1), len(room) // 4 // streams
    for start in range(0, length, 16):
        for stream in range(streams):
            at = pointer(room, np.int32) + (stream * length + start)
            if look_ahead:
                prefetch(at + look_ahead // 4)
            sums = sums + load(at, 16, 1, 0)
    store(pointer(room, np.int32), sums, 0)


def _seconds(work: Callable[..., object], *arguments: Any) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def _on_every_thread(work: Callable[..., None], rooms: list[Any], *arguments: int) -> float:
    with ThreadPoolExecutor(THREADS) as pool:
        return _seconds(lambda: list(pool.map(lambda room: work(room, *arguments), rooms)))


def dot_rate() -> float:
    """Operations a second, at best."""
    rooms = [aligned_zeros(2**14) for _ in range(THREADS)]
    seconds = min(_on_every_thread(_dots, rooms, _DOT_STEPS) for _ in range(4))
    return 2 * THREADS * _DOT_STEPS * STEP * PANEL * ROWS / seconds


def reader() -> Callable[[], float]:
    """Gives the bytes a second that memory can be read at just now, in the best of several ways."""
    rooms = np.split(aligned_zeros(_READ_BYTES // THREADS // 4096 * 4096 * THREADS), THREADS)
    for room in rooms:
        room[:] = 1
    ways = [(streams, look_ahead) for streams in (1, 2, 4) for look_ahead in (0, 2048)]
    passes = [[_on_every_thread(_read, rooms, *way) for way in ways] for _ in range(5)]
    best = ways[np.median(passes, axis=0).argmin()]
    return lambda: sum(map(len, rooms)) / _on_every_thread(_read, rooms, *best)


@contextmanager
def _counted(
    owner: type, method: str, operations: Callable[..., int], totals: Counter[str]
) -> Iterator[None]:
    original = getattr(owner, method)

    def timed(*arguments: Any, **options: Any) -> Any:
        began = time.perf_counter()
        result = original(*arguments, **options)
        totals.update(seconds=time.perf_counter() - began, work=operations(*arguments))
        return result

    with mock.patch.object(owner, method, timed):
        yield


def _encoder(model: Model) -> dict[str, Counter[str]]:
    layout, matmuls, attention = model.plugin.fit(Size(*PAGE), 1024, True), Counter(), Counter()
    with (
        _counted(Matrix, "apply", lambda m, x, *_: 2 * len(x) * m.inputs * m.outputs, matmuls),
        _counted(Int8Attention, "__call__", lambda _, x, n, *__: 256 * n * len(x) ** 2, attention),
    ):
        whole = _seconds(model.encode, [mosaic(0, PAGE)], layout)
    rest = Counter(seconds=whole - matmuls["seconds"] - attention["seconds"])
    return {"encoder's matmuls": matmuls, "encoder's attention": attention, "encoder's rest": rest}


def _feed(kv_cache: Any, tokens: int, num_logits: int) -> ForwardInput:
    ids = kv_cache.length + np.arange(tokens)
    return ForwardInput(kv_cache, ids, np.tile(ids, (3, 1)), num_logits)


def _prefill(model: Model) -> Counter[str]:
    """Its work is the matmuls' and attention's, though attention is int16 and so half as fast."""
    layers, kv_cache, tokens = model.decoder_spec.layers, model.decoder.new_kv_cache(), 4 * _CHUNK
    seconds = sum(_seconds(model.decoder.forward, [_feed(kv_cache, _CHUNK, 0)]) for _ in range(4))
    kv_cache.release()
    pairs = sum(layer.num_heads * layer.head_dim for layer in layers) * tokens**2 / 2
    parameters = sum(layer.parameters for layer in layers[:-1])  # the last is mostly skipped
    return Counter(seconds=seconds, work=2 * parameters * tokens + 4 * pairs)


def _decode(model: Model, rows: int, read_rate: Callable[[], float]) -> str:
    """Steps and bare reads take turns, since a shared machine's memory is quick only at times."""
    decoder, steps, limits = model.decoder, [], []
    caches = [decoder.new_kv_cache() for _ in range(rows)]
    for _ in range(21):
        limits.append(read_rate())
        steps.append(_seconds(decoder.forward, [_feed(each, 1, 1) for each in caches]))
    for kv_cache in caches:
        kv_cache.release()
    weight_bytes = sum(matrix.panels.nbytes for matrix in decoder.matrices)
    share = median(weight_bytes / step / limit for step, limit in zip(steps, limits, strict=True))
    return f"{1000 * median(steps):.1f} ms, {share:.0%} of {median(limits) / 1e9:.1f} GB/s"


@torch.inference_mode()
def measure(model: Model, read_rate: Callable[[], float], with_page: bool) -> dict[str, str]:
    results = {f"decode, {rows} at once": _decode(model, rows, read_rate) for rows in (1, 8)}
    if with_page:
        dots = dot_rate()
        for name, totals in (_encoder(model) | {"prefill": _prefill(model)}).items():
            share = totals["work"] / totals["seconds"] / dots
            results[name] = f"{totals['seconds']:.2f} s, {share:.0%} of {dots / 1e9:.0f} GOPS"
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", choices=MODELS, default=DEFAULT_MODEL)
    parser.add_argument("--precision", default="int8")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--decode-only", action="store_true")
    options = parser.parse_args()
    folder = str(MODELS[options.model]())
    runtime = Runtime(Settings(model=folder, precision=options.precision, ocr_model="none"))
    runtime.saving.join()
    machine.use_threads(THREADS)
    print(f"{get_host_cpu_name()}, {THREADS} threads")
    rate = reader()
    for _ in range(options.rounds):
        print(json.dumps(measure(runtime.engine.model, rate, not options.decode_only), indent=1))
    runtime.close()
