"""Fill the kernels' cache from another process, while this one reads the weights.

A thread would not do: compiling is mostly Python, and holds the GIL.
"""

import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from . import decoder, target
from .attention.paged_kv import Heads
from .attention.spans import self_attention, table
from .formats import BY_NAME, Compilable
from .matmul import linear

_LONGEST_SECONDS = 300


def _compile_decoder() -> None:
    """Run the decoder's kernels on empty arrays, with the types that the engine gives them."""
    heads, rows = Heads(1, 1, 2, True, 1.0), np.zeros((0, 64), np.float32)
    self_attention(np.zeros((1, 64), np.float32), heads, [1])
    header, nothing = np.zeros(8, np.int64), np.zeros(0, np.int64)
    linear(rows, 1, 0, 0, 0.0, header.ctypes.data, rows, False, 1)
    weights = decoder.DecoderWeights(np.zeros((0, 9), np.int64), 0, header.ctypes.data, 1, 1, heads)
    none = table([])
    batch = decoder.ForwardBatch(rows, rows, rows[None][:0], nothing, none, nothing, none, none)
    decoder.forward(weights, batch, rows, 1)


def _compile(names: Iterable[str]) -> None:
    for name in names:
        _ = BY_NAME[name].entry_points


def is_compiled() -> bool:
    """Whether an earlier start has left the kernels in the cache."""
    return target.CACHE is not None and any(target.CACHE.glob("*/decoder.forward*.nbc"))


def load_kernels(parts: Iterable[Compilable | None]) -> None:
    """Load a recipe's kernels, so that their first use takes no longer than a later one."""
    if names := {part.name for part in parts if part}:
        _compile(names)
        _compile_decoder()


@contextmanager
def compiling_aside(parts: Iterable[Compilable | None]) -> Iterator[None]:
    """Compile in a second process during the block. If that fails, kernels compile on first use."""
    names = sorted({part.name for part in parts if part})
    if not names or target.CACHE is None or is_compiled():
        yield
        return
    root = Path(__file__).parents[2]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(target.CACHE.parents[1])}
    command = [sys.executable, "-m", __name__, *names]
    with subprocess.Popen(command, cwd=root, env=environment, stderr=subprocess.DEVNULL) as child:
        try:
            yield
            _compile(reversed(names))  # from the other end, until the two meet
            with suppress(subprocess.TimeoutExpired):
                child.wait(_LONGEST_SECONDS)
        finally:
            child.kill()


if __name__ == "__main__":
    _compile_decoder()
    _compile(sys.argv[1:])
