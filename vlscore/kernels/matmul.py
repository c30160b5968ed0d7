"""The linear layer, for a matrix of any format: quantize the activations, then a tiled matmul.

A matrix is a run of panels of PANEL output channels. Each panel is streamed from start to end, a
group of inputs at a time, and ends with its float32 biases. Sums within a group are exact integers,
and groups are added in one order, so the result is batch-invariant, and the same on any number of
threads and at any vector width.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import prange
from numpy import float32, int8, int64
from numpy.typing import NDArray

from .prologue import activations, moments
from .simd import address, call_at, claim, keep_alive, load, pointer, prefetch, store
from .target import BLOCK, PANEL, ROWS, callback, inlined, kernel, routine, threaded

BIAS_BYTES = 4 * PANEL
THIRD, TWO_THIRDS = ROWS // 3, 2 * ROWS // 3
_CACHED_BYTES = 640_000  # of activations, which stay in cache while the panels stream past
_JOBS_A_THREAD = 16  # of a band

# The fields of a matrix's header. The last two say where, and for how many more rows, its inputs
# are recorded for calibration.
PANELS, QUANTIZER, MATMUL, TILE_BYTES, INPUT_FACTORS, LOOK_AHEAD, RECORD, RECORD_ROOM = range(8)


class Call(NamedTuple):
    """One linear layer's arguments, as a format's functions get them. Arrays are addresses."""

    x: int
    rows: int
    stride: int
    width: int
    prologue: int
    norm: int
    eps: float
    input_factors: int
    tiles: int  # the quantized activations, a tile of ROWS rows after another
    tile_bytes: int
    panels: int
    look_ahead: int  # how many bytes ahead to prefetch them, or 0 for not at all
    out: int
    out_width: int
    add: bool  # to `out`, as a residual
    threads: int
    counters: int  # of the rows and of the matmul's jobs that threads have claimed


SIGNATURE = numba.void(numba.typeof(Call._make([0] * 6 + [0.0] + [0] * 7 + [False, 0, 0])))


@dataclass(frozen=True, eq=False)
class Format:
    """How weights are packed, how activations are quantized, and the microkernel between them."""

    name: str
    group: int  # inputs that share a scale
    weight_bytes: int  # of one group in a panel
    activation_bytes: int  # of one group in a tile
    pack: Callable[[NDArray[np.float32], int, NDArray[np.int8]], None]  # rows, first row, panels
    unpack: Callable[[NDArray[np.int8], NDArray[np.int64]], NDArray[np.float32]]  # groups, rows
    quantizer: Callable[[Call], None]  # every thread runs these two
    matmul: Callable[[Call], None]
    is_rotated: bool = False  # if so, its quantizer applies the input factors

    @cached_property
    def entry_points(self) -> tuple[Any, Any]:
        """Compiled on first use, so that start-up pays only for the formats that a model has."""
        return callback(self.quantizer, SIGNATURE), callback(self.matmul, SIGNATURE)


@inlined
def claim_rows(call: Call) -> tuple[int, int]:
    """The first and the end of a tile's rows to quantize. There are none once all are claimed."""
    first = claim(pointer(call.counters, int64)) * ROWS
    return first, min(first + ROWS, call.rows)


@inlined
def claim_job(call: Call) -> tuple[bool, Any, Any]:
    """Whether a job was left, and its run of panels and its band of tiles.

    A band's runs get shorter, so that the threads end together.
    """
    tiles, panels = -(-call.rows // ROWS), call.out_width // PANEL
    bands = -(-tiles // max(2, _CACHED_BYTES // call.tile_bytes))
    runs = call.threads * _JOBS_A_THREAD
    band, run = divmod(claim(pointer(call.counters, int64) + 1), runs)
    left = runs - run
    return (
        band < bands,
        range(panels - panels * left**2 // runs**2, panels - panels * (left - 1) ** 2 // runs**2),
        range(band * tiles // bands, (band + 1) * tiles // bands),
    )


@inlined
def prefetch_output(call: Call, tile: int, panel: int) -> None:
    """Fetch the lines that `epilogue` will write, which are too far apart for the CPU to guess."""
    for row in range(tile * ROWS, min(tile * ROWS + ROWS, call.rows)):
        target = pointer(call.out, float32) + row * call.out_width + panel * PANEL
        for column in range(0, PANEL + 1, 16):
            prefetch(target + min(column, PANEL - 1))


@inlined
def epilogue(call: Call, sums: Any, biases: Any, tile: int, panel: int) -> None:
    bias = load(pointer(biases, float32), PANEL, 1, 0)
    for row in range(min(ROWS, call.rows - tile * ROWS)):
        target = pointer(call.out, float32) + (tile * ROWS + row) * call.out_width + panel * PANEL
        result = load(sums + row * PANEL, PANEL, 1, 0) + bias
        if call.add:
            result = result + load(target, PANEL, 1, 0)
        store(target, result, 0)


@routine
def _record(call: Call, header: Any) -> None:
    """Append the rows, as they are after the prologue, to a matrix's record."""
    for row in range(call.rows):
        x = pointer(call.x, float32) + row * call.stride
        mean, inverse = moments(x, call.width, call.prologue, call.eps)
        for start in range(0, call.width, BLOCK):
            store(pointer(header[RECORD], float32), activations(call, x, start, mean, inverse), 0)
            header[RECORD] += 4 * BLOCK
    header[RECORD_ROOM] -= call.rows


@routine
def _run(function: int, call: Any) -> None:
    call_at(function, call)


@threaded
def run_on_every_thread(function: int, call: Any) -> None:
    for _ in prange(call.threads):
        _run(function, call)


@kernel
def linear(
    x: Any,
    width: int,
    prologue: int,
    norm: int,
    eps: float,
    matrix: int,
    out: Any,
    add: bool,
    threads: int,
) -> None:
    """Write `prologue(x) @ matrix.T + bias` to `out`, or add it. `matrix` is a header's address."""
    header, rows, tile_bytes = pointer(matrix, int64), len(x), pointer(matrix, int64)[TILE_BYTES]
    if not rows:
        return
    tiles, counters = np.empty(-(-rows // ROWS) * tile_bytes + 64, int8), np.zeros(2, int64)
    tiles[-tile_bytes - 64 :] = 0  # the last tile's spare rows are multiplied too
    aligned = (address(tiles) + 63) & -64
    call = Call(
        address(x),
        rows,
        x.shape[1],
        width,
        prologue,
        norm,
        eps,
        header[INPUT_FACTORS],
        aligned,
        tile_bytes,
        header[PANELS],
        header[LOOK_AHEAD],
        address(out),
        out.shape[1],
        add,
        threads,
        address(counters),
    )
    if rows <= header[RECORD_ROOM]:
        _record(call, header)
    if rows > ROWS:
        run_on_every_thread(header[QUANTIZER], call)
    else:  # one tile is not worth a barrier
        _run(header[QUANTIZER], call)
    run_on_every_thread(header[MATMUL], call)
    keep_alive((x, out, tiles, counters))
