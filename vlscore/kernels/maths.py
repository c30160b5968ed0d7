"""Rounding, exponentials and activations, on blocks."""

from typing import Any

from numpy import float32, int16, int32

from .simd import convert, fma, maximum, minimum, truncated, view
from .target import inlined

LOG2_E = 1.4426950408889634
# Adding this to a small float leaves the nearest integer in the low bits of the sum.
ROUNDER, ROUNDER_BITS = 1.5 * 2**23, 0x4B400000


@inlined
def nearest(x: Any) -> Any:
    return (x + ROUNDER) - ROUNDER


@inlined
def to_int16(x: Any) -> Any:
    return convert(view(x + ROUNDER, int32), int16)


@inlined
def up_to_bfloat16(scale: Any) -> tuple[Any, Any]:
    """Round a scale to 16 bits, and give both. Rounding it before use adds no error."""
    bits = int32((float32(scale).view(int32) + 0xFFFF) & ~0xFFFF)
    return int32(bits).view(float32), bits >> 16


@inlined
def from_bfloat16(bits: Any) -> Any:
    return view(convert(bits, int32) << 16, float32)


@inlined
def exp2(x: Any, floor: float = -125.0) -> Any:
    """2 ** max(x, floor) for x up to 126, to four parts in a million, exact at whole numbers."""
    x = maximum(x, floor)
    shifted = x + ROUNDER
    fraction = x - (shifted - ROUNDER)
    power = fma(fraction, 0.009582853, 0.055906425)
    power = fma(power, fraction, 0.24024099)
    power = fma(power, fraction, 0.69312419)
    power = fma(power, fraction, 1.0)
    return view(view(power, int32) + (view(shifted, int32) << 23), float32)


@inlined
def rough_exp2(fixed: Any) -> tuple[Any, Any]:
    """Two factors whose product is 2 ** x to 0.35%, given (x + 127) * 2 ** 23, for x over -40.

    That number is the bits of a float which is right at whole x, and linear in between
    (Schraudolph's method). The second factor corrects it, from its mantissa.
    """
    bits = truncated(maximum(fixed, 87.0 * 2**23), int32)
    mantissa = view(bits & 0x007F_FFFF | 0x3F80_0000, float32)
    return view(bits, float32), fma(fma(mantissa, 0.2337067, -0.6942359), mantissa, 1.4570882)


@inlined
def times_sigmoid(x: Any, gate: Any) -> Any:
    return x / (1.0 + exp2(minimum(gate * -LOG2_E, 60.0)))


@inlined
def gelu_tanh(x: Any) -> Any:
    return times_sigmoid(x, x * fma(x * x, 0.07135481627, 1.5957691216))
