"""uint8 x int8 dot products, in two forms. Each has portable IR that gives the same integers.

With a `run` of 0, four products are added straight to an int32, which is VNNI's `vpdpbusd`.
Otherwise two are added to an int16, which is `vpmaddubsw`, and so on for a run of that many
products before the sum is widened. That is exact only for operands that `quantize` has bounded.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from .simd import (
    I32,
    Block,
    by_row,
    call_llvm,
    joined,
    larger,
    load_row,
    pick,
    rows_of,
    word,
)
from .target import BYTE_LANES, HAS_AVX2, HAS_VNNI

_BYTES, _SHORTS, _INTS = (
    ir.VectorType(ir.IntType(bits), BYTE_LANES * 32 // bits) for bits in (8, 16, 32)
)
_VPDPBUSD = f"llvm.x86.avx512.vpdpbusd.{32 * BYTE_LANES}"
_VPMADDUBSW = {8: "llvm.x86.avx2.pmadd.ub.sw", 16: "llvm.x86.avx512.pmaddubs.w.512"}[BYTE_LANES]
_VPMADDWD = {8: "llvm.x86.avx2.pmadd.wd", 16: "llvm.x86.avx512.pmaddw.d.512"}[BYTE_LANES]


SLICE = 16  # inputs of a signed row that lie together. The next row's follow them


def step(run: int) -> int:
    """The inputs that one `add_byte_dots` takes."""
    return min(2 * run, 32) if run else 16


def _registers(b: Any, row: Any) -> list[Any]:
    return [pick(b, row, range(n, n + BYTE_LANES)) for n in range(0, row.type.count, BYTE_LANES)]


def _row(b: Any, registers: list[Any]) -> Any:
    while len(registers) > 1:
        registers = [joined(b, *pair) for pair in zip(registers[::2], registers[1::2], strict=True)]
    return registers[0]


def _short_dots(b: Any, left: Any, right: Any) -> Any:
    """Each int32 is the sum of two products of int16."""
    if HAS_AVX2:
        return call_llvm(b, _VPMADDWD, _INTS, left, right)
    wide = ir.VectorType(I32, _SHORTS.count)
    products = b.mul(b.sext(left, wide), b.sext(right, wide))
    return b.add(*(pick(b, products, range(first, wide.count, 2)) for first in (0, 1)))


def _as_shorts(b: Any, unsigned: Any, signed: Any) -> list[tuple[Any, Any]]:
    """Both operands' even bytes, and both operands' odd bytes, as int16."""
    left, right = b.bitcast(unsigned, _SHORTS), b.bitcast(signed, _SHORTS)
    byte = _SHORTS([8] * _SHORTS.count)
    return [
        (b.lshr(b.shl(left, byte), byte), b.ashr(b.shl(right, byte), byte)),
        (b.lshr(left, byte), b.ashr(right, byte)),
    ]


def _add_to_int32(b: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    if HAS_VNNI:
        return call_llvm(b, _VPDPBUSD, _INTS, sums, unsigned, signed)
    even, odd = (_short_dots(b, *pair) for pair in _as_shorts(b, unsigned, signed))
    return b.add(sums, b.add(even, odd))


def _add_to_int16(b: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    sums = b.bitcast(sums, _SHORTS)
    if not HAS_AVX2:
        even, odd = (b.mul(*pair) for pair in _as_shorts(b, unsigned, signed))
        return b.bitcast(b.add(sums, b.add(even, odd)), _INTS)
    sums = b.bitcast(b.add(sums, call_llvm(b, _VPMADDUBSW, _SHORTS, unsigned, signed)), _INTS)
    # An empty barrier. Without it LLVM loads far ahead, and then has to spill the sums.
    return b.asm(ir.FunctionType(_INTS, [_INTS]), "", "=v,0,~{memory}", [sums], side_effect=True)


@word
def add_byte_dots(
    typing: Any, sums: Any, left: Any, stride: Any, right: Any, bits: Any, run: Any
) -> Any:
    """`sums + left @ right`, over `step(run)` inputs.

    `left` is int8, as [slice][row][SLICE], with slices `stride` apart. `right` is unsigned, as
    [quad][lane][4] at 8 `bits`; at 4, each odd quad is in the high nibbles of the one before.
    With a `run`, each lane of `sums` is two int16 sums, which may wrap on their way to a result
    that fits.
    """
    add, line_bytes = _add_to_int16 if run.literal_value else _add_to_int32, 4 * sums.lanes

    def unsigned_quad(b: Any, at: Any, quad: int) -> list[Any]:
        line, nibble = divmod(quad, 8 // bits.literal_value)
        packed = load_row(b, at, I32(line_bytes), line, ir.VectorType(I32, sums.lanes))
        if bits.literal_value == 4:
            shift, mask = (packed.type([n] * sums.lanes) for n in (4 * nibble, 0x0F0F0F0F))
            packed = b.and_(b.lshr(packed, shift), mask)
        return [b.bitcast(register, _BYTES) for register in _registers(b, packed)]

    def emit(context: Any, b: Any, signature: Any, values: Any) -> Any:
        rows = rows_of(context, b, values[0], sums, sums)
        for quad in range(step(run.literal_value) // 4):
            columns, (slices, offset) = unsigned_quad(b, values[3], quad), divmod(4 * quad, SLICE)
            start = b.mul(values[2], values[2].type(slices))
            at = b.gep(values[1], [b.add(start, start.type(offset))])
            for number, row in enumerate(rows):
                four = load_row(b, at, I32(SLICE), number, ir.VectorType(I32, 1))
                signed = b.bitcast(pick(b, four, [0] * BYTE_LANES), _BYTES)
                pairs = zip(_registers(b, row), columns, strict=True)
                rows[number] = _row(b, [add(b, part, column, signed) for part, column in pairs])
        return cgutils.pack_array(b, rows)

    return sums(sums, left, stride, right, bits, run), emit


@word
def widen(typing: Any, sums: Any, multipliers: Any) -> Any:
    """Each lane's two int16 sums, times its two int16 multipliers, added up in int32."""

    def emit_row(b: Any, *rows: Any) -> Any:
        shorts = ([b.bitcast(each, _SHORTS) for each in _registers(b, row)] for row in rows)
        return _row(b, [_short_dots(b, *pair) for pair in zip(*shorts, strict=True)])

    return sums(sums, multipliers), by_row(emit_row)


# A run is the inputs whose products meet in one int16: one pair from each of its quads. So the runs
# of a row come in twos, interleaved.


def _fold(b: Any, row: Any, bit: int, combine: Callable[..., Any]) -> Any:
    low = [lane for lane in range(row.type.count) if not lane & bit]
    return combine(b, pick(b, row, low), pick(b, row, [lane + bit for lane in low]))


def _add(b: Any, x: Any, y: Any) -> Any:
    return b.fadd(x, y)


def _over_runs(x: Any, run: Any, combine: Callable[..., Any]) -> Any:
    """Add up each pair, and `combine` the pairs of each run. A `run` of 0 is taken as 16."""
    length = run.literal_value or 16

    def emit(context: Any, b: Any, signature: Any, values: Any) -> Any:
        row, bit = _fold(b, b.extract_value(values[0], 0), 1, _add), length
        while (bit := bit // 2) > 1:
            row = _fold(b, row, bit, combine)
        return cgutils.pack_array(b, [row])

    return Block(x.dtype, 1, x.lanes // length)(x, run), emit


@word
def run_sums(typing: Any, x: Any, run: Any) -> Any:
    return _over_runs(x, run, _add)


@word
def largest_pairs(typing: Any, x: Any, run: Any) -> Any:
    return _over_runs(x, run, larger)


@word
def spread(typing: Any, x: Any, run: Any) -> Any:
    """From a number for each run, that number in each of the run's lanes."""
    length = run.literal_value or 16
    lanes = [lane // (2 * length) * 2 + lane // 2 % 2 for lane in range(x.lanes * length)]

    def emit(context: Any, b: Any, signature: Any, values: Any) -> Any:
        return cgutils.pack_array(b, [pick(b, b.extract_value(values[0], 0), lanes)])

    return Block(x.dtype, 1, len(lanes))(x, run), emit
