"""Fill the kernels' cache from another process, while this one reads the weights.

A thread would not do: compiling is mostly Python, and holds the GIL.
"""

import os
import subprocess
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from . import decoder, target
from .formats import FORMATS
from .matmul import Format
from .matrix import Matrix
from .paged_kv import Heads
from .spans import self_attention, table

_LONGEST_SECONDS = 300


def compile_all(formats: Iterable[Format]) -> None:
    """Run each kernel on nothing, with the types that the engine gives it."""
    heads, rows = Heads(1, 1, 2, True, 1.0), np.zeros((0, 64), np.float32)
    for format in formats:
        (matrix := Matrix(1, 1, format)).apply(rows)
    self_attention(np.zeros((1, 64), np.float32), heads, [1])
    nothing = np.zeros(0, np.int64)
    weights = decoder.DecoderWeights(np.zeros((0, 8), np.int64), 0, matrix.address, 1, 1, heads)
    batch = decoder.ForwardBatch(rows, rows, rows[None][:0], nothing, table([]), nothing, table([]))
    decoder.forward(weights, batch, rows, 1)


@contextmanager
def compiling_aside(formats: Collection[Format]) -> Iterator[None]:
    """If this fails, each kernel is simply compiled when it is first called."""
    if not formats or target.CACHE is None or any(target.CACHE.glob("*/decoder.forward*.nbc")):
        yield
        return
    root = Path(__file__).parents[2]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(target.CACHE.parents[1])}
    command = [sys.executable, "-m", __name__, *(format.name for format in formats)]
    with subprocess.Popen(command, cwd=root, env=environment, stderr=subprocess.DEVNULL) as child:
        try:
            yield
            with suppress(subprocess.TimeoutExpired):
                child.wait(_LONGEST_SECONDS)
        finally:
            child.kill()


if __name__ == "__main__":
    compile_all(FORMATS[name] for name in sys.argv[1:])
