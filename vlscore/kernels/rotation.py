"""A randomised Hadamard rotation of a group of inputs, which spreads its outliers over all of it.

Weights and activations get the same rotation, which scales a dot product by its length.
"""

from typing import Any

import numpy as np

from .simd import by_row, float_call, pick, word

SIZE = 128
# Fixed for good, as answers depend on them. With no signs, a group's mean would pile into one lane.
_SIGNS = [-1.0 if 0x243F6A8885A308D313198A2E03707344 >> n & 1 else 1.0 for n in range(SIZE)]
# `rotate(x)` is `x @ ROTATION`.
ROTATION = np.array(
    [[sign * (-1) ** (i & j).bit_count() for j in range(SIZE)] for i, sign in enumerate(_SIGNS)],
    np.float32,
)


@word
def rotate(typing: Any, x: Any) -> Any:
    """A row of up to SIZE lanes, through the fast Walsh-Hadamard transform."""
    lanes = range(x.lanes)

    def emit_row(b: Any, row: Any) -> Any:
        row, distance = b.fmul(row, row.type(_SIGNS[: x.lanes])), x.lanes
        while distance := distance // 2:
            signs = row.type([-1.0 if lane & distance else 1.0 for lane in lanes])
            row = float_call(b, "fma", row, signs, pick(b, row, [n ^ distance for n in lanes]))
        return row

    return x(x), by_row(emit_row)
