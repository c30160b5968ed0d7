"""A linear layer's packed weights, and the calls of it from Python."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numba
import numpy as np
from numpy import float32, int8
from numpy.typing import NDArray

from . import gptq
from .matmul import BIAS_BYTES, LOOK_AHEAD, RECORD, RECORD_ROOM, Format, linear
from .prologue import PLAIN
from .target import BLOCK, PANEL

Floats = NDArray[np.float32]
Bytes = NDArray[np.int8]
USUAL_LOOK_AHEAD = 1024


def padded(count: int, multiple: int = BLOCK) -> int:
    return -(-count // multiple) * multiple


def pad_columns(x: Floats, multiple: int = BLOCK) -> Floats:
    """`x` as contiguous float32 rows, padded with zeros."""
    if extra := -x.shape[-1] % multiple:
        x = np.pad(x, [(0, 0), (0, extra)])
    return np.ascontiguousarray(x, float32)


def aligned_zeros(size: int) -> Bytes:
    """Bytes that start on a cache line."""
    room = np.zeros(size + 64, int8)
    return room[-room.ctypes.data % 64 :][:size]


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
    """A packed weight matrix, filled a few rows at a time so that no float copy is ever whole."""

    def __init__(
        self,
        outputs: int,
        inputs: int,
        format: Format,
        data: Bytes | None = None,
        allocate: Callable[[int], Bytes] = aligned_zeros,
    ) -> None:
        """An empty matrix or, given the `data` of a filled one, that matrix again."""
        self.outputs, self.inputs, self.format = outputs, inputs, format
        self._groups = -(-inputs // format.group)
        shape = padded(outputs) // PANEL, self._groups * format.weight_bytes + BIAS_BYTES
        panel_bytes, factor_bytes = shape[0] * shape[1], 4 * self._groups * format.group
        self.data = allocate(panel_bytes + factor_bytes) if data is None else data
        self.panels = self.data[:panel_bytes].reshape(shape)
        # Activations are multiplied by these, and weights are divided by them.
        self.input_factors = self.data[panel_bytes:].view(float32)
        if data is None:
            self.input_factors[:] = 1

    @cached_property
    def _header(self) -> NDArray[np.int64]:
        functions = [function.address for function in self.format.entry_points]
        tile_bytes = self._groups * self.format.activation_bytes
        panels, factors = self.panels.ctypes.data, self.input_factors.ctypes.data
        return np.array([panels, *functions, tile_bytes, factors, USUAL_LOOK_AHEAD, 0, 0], np.int64)

    def set_look_ahead(self, distance: int) -> None:
        """Prefetch the weights so many bytes ahead, or not at all if that is 0."""
        self._header[LOOK_AHEAD] = distance

    @property
    def address(self) -> int:
        """What kernels take. Asking for it compiles the format."""
        return int(self._header.ctypes.data)

    def equalize(self, samples: list[Floats]) -> None:
        """Before any row is set, even out the columns by some rows of each stacked layer.

        A trained layer has small weights for its large inputs, and a rotation would lose that by
        mixing them with the rest. This is the half of SmoothQuant that needs no calibration data.
        """
        squares = [np.square(rows, dtype=np.float64).mean(axis=0) + 1e-30 for rows in samples]
        relative = np.mean([each / each.mean() for each in squares], axis=0)
        self.input_factors[: self.inputs] = np.clip(relative**0.25, 1 / 8, 8)

    def start_recording(self, most_rows: int) -> None:
        """Keep the inputs of the calls that follow, which must come from one thread."""
        self._record = np.empty((most_rows, padded(self.inputs)), float32)
        self._header[[RECORD, RECORD_ROOM]] = self._record.ctypes.data, most_rows

    def stop_recording(self) -> Floats:
        """The inputs since `start_recording`, after their prologue."""
        rows = self._record[: len(self._record) - self._header[RECORD_ROOM], : self.inputs]
        self._header[[RECORD, RECORD_ROOM]] = 0
        del self._record
        return rows

    def set_rows(self, first: int, weights: Floats, hessian_factors: Floats | None = None) -> None:
        """Pack some rows. A 4-bit format may take a factorized Hessian, to round them by GPTQ."""
        if weights.shape[1] != self.inputs or not 0 <= first <= self.outputs - len(weights):
            raise ValueError(f"{weights.shape} does not fit at row {first}")
        rows = pad_columns(weights, self.format.group)
        if self.format.is_rotated:
            rows = rows / self.input_factors
        if hessian_factors is None:
            self.format.pack(rows, first, self.panels)
        else:
            gptq.pack(rows, first, hessian_factors, self.panels)

    def set_bias(self, first: int, bias: Floats) -> None:
        rows = first + np.arange(len(bias))
        self.panels[:, -BIAS_BYTES:].view(float32)[rows // PANEL, rows % PANEL] = bias

    def rows(self, numbers: NDArray[np.int64]) -> Floats:
        """Rows of weights as floats again: the lookup of an embedding table."""
        groups = self.panels[:, :-BIAS_BYTES].reshape(len(self.panels), self._groups, -1)
        rows = self.format.unpack(groups, numbers).reshape(len(numbers), -1) * self.input_factors
        return rows[:, : self.inputs]

    def apply(
        self,
        x: Floats,
        prologue: int = PLAIN,
        norm: Norm = NO_NORM,
        out: Floats | None = None,
        add: bool = False,
    ) -> Floats:
        """The layer on padded rows, giving padded rows. It may write or `add` them to an `out`."""
        threads = numba.get_num_threads()
        out = np.empty((len(x), padded(self.outputs)), float32) if out is None else out
        linear(x, self.inputs, prologue, norm.address, norm.eps, self.address, out, add, threads)
        return out

    def __call__(self, x: Floats) -> Floats:
        if x.shape[1] != self.inputs:
            raise ValueError(f"expected rows of {self.inputs} numbers, not {x.shape[1]}")
        return self.apply(pad_columns(x))[:, : self.outputs]
