"""A linear layer's weights, rounded to int8 and packed for the multiply."""

from typing import Any, NamedTuple

import numba
import numpy as np
from numpy import float32, int8, int16, int32
from numpy.typing import NDArray

from .maths import to_int16
from .matmul import BIAS_BYTES, GROUP_BYTES, PAIR_BYTES, PAIRS, linear
from .quantize import PLAIN
from .simd import absolute, convert, largest, load, pointer, scratch, store
from .target import GROUP, PANEL, kernel

Floats = NDArray[np.float32]


def padded(count: int, multiple: int = GROUP) -> int:
    return -(-count // multiple) * multiple


def pad_columns(x: Floats) -> Floats:
    """`x` as contiguous float32 rows of whole groups."""
    if extra := -x.shape[-1] % GROUP:
        x = np.pad(x, [(0, 0), (0, extra)])
    return np.ascontiguousarray(x, float32)


def aligned_zeros(size: int) -> NDArray[np.int8]:
    """Bytes that start on a cache line."""
    room = np.zeros(size + 64, int8)
    return room[-room.ctypes.data % 64 :][:size]


@kernel
def _pack(weights: Any, first_row: int, panels: Any) -> None:
    bits, rounded = scratch(1, int32), scratch(GROUP, int8)
    scale = pointer(bits, float32)
    for number in range(len(weights)):
        row = first_row + number
        panel = pointer(panels, int8) + row // PANEL * panels.shape[1]
        for group in range(weights.shape[1] // GROUP):
            start = pointer(weights, float32) + number * weights.shape[1] + group * GROUP
            part = load(start, GROUP, 1, 0)
            scale[0] = max(largest(absolute(part)), float32(1e-12)) / float32(127)
            # Rounded up to bfloat16 before it is used, so its fewer bits add no error.
            bits[0] = (bits[0] + 0xFFFF) & ~0xFFFF
            store(rounded, convert(to_int16(part * (float32(1) / scale[0])), int8), 0)
            column = pointer(panel + group * GROUP_BYTES, int16) + row % PANEL
            column[0] = bits[0] >> 16
            for pair in range(PAIRS):
                column[(pair + 1) * PANEL] = pointer(rounded, int16)[pair]


class Norm(NamedTuple):
    """A norm's gains and shifts, as the kernels read them."""

    table: Floats
    eps: float

    @classmethod
    def of(cls, gains: Floats, shifts: Floats | None, eps: float) -> "Norm":
        shifts = np.zeros_like(gains) if shifts is None else shifts
        return cls(pad_columns(np.stack([gains, shifts])), eps)

    @property
    def address(self) -> int:
        return int(self.table.ctypes.data) if self.table.size else 0


NO_NORM = Norm(np.zeros((2, 0), float32), 0.0)


class Matrix:
    """Starts as zeros, and is filled a few rows at a time so that no float copy is ever whole."""

    def __init__(self, outputs: int, inputs: int) -> None:
        self.outputs, self.inputs = outputs, inputs
        shape = padded(outputs) // PANEL, padded(inputs) // GROUP * GROUP_BYTES + BIAS_BYTES
        self.panels = aligned_zeros(shape[0] * shape[1]).reshape(shape)
        self.address = int(self.panels.ctypes.data)

    def set_rows(self, first: int, weights: Floats) -> None:
        if weights.shape[1] != self.inputs or not 0 <= first <= self.outputs - len(weights):
            raise ValueError(f"{weights.shape} does not fit at row {first}")
        _pack(pad_columns(weights), first, self.panels)

    def set_bias(self, first: int, bias: Floats) -> None:
        rows = first + np.arange(len(bias))
        self.panels[:, -BIAS_BYTES:].view(float32)[rows // PANEL, rows % PANEL] = bias

    def rows(self, numbers: NDArray[np.int64]) -> Floats:
        """Rows of weights as floats again: the lookup of an embedding table."""
        groups = self.panels[:, :-BIAS_BYTES].view(int16)
        groups = groups.reshape(len(self.panels), -1, GROUP_BYTES // PAIR_BYTES, PANEL)
        columns = np.ascontiguousarray(groups[numbers // PANEL, :, :, numbers % PANEL])
        scales = (columns[:, :, :1].astype(int32) << 16).view(float32)
        weights: Floats = columns[:, :, 1:].view(int8) * scales
        return weights.reshape(len(numbers), -1)[:, : self.inputs]

    def apply(
        self, x: Floats, before: int = PLAIN, norm: Norm = NO_NORM, add_to: Floats | None = None
    ) -> Floats:
        """The layer on padded rows, giving padded rows."""
        add, threads = add_to is not None, numba.get_num_threads()
        out = np.empty((len(x), padded(self.outputs)), float32) if add_to is None else add_to
        linear(x, self.inputs, before, norm.address, norm.eps, self.address, out, add, threads)
        return out

    def __call__(self, x: Floats) -> Floats:
        if x.shape[1] != self.inputs:
            raise ValueError(f"expected rows of {self.inputs} numbers, not {x.shape[1]}")
        return self.apply(pad_columns(x))[:, : self.outputs]
