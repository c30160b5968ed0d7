"""SIMD intrinsics for the kernels: pointers, and blocks of numbers that live in vector registers.

A block has rows and lanes, both fixed at compile time. Arithmetic broadcasts as NumPy's does: over
a scalar, a single row or a single lane. All of it is portable IR, which LLVM lowers for the CPU.
"""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

I32 = ir.IntType(32)
word: Any = intrinsic(prefer_literal=True)


class Block(types.Type):
    def __init__(self, dtype: Any, rows: int, lanes: int) -> None:
        self.dtype, self.rows, self.lanes = dtype, rows, lanes
        super().__init__(f"Block({dtype}, {rows}, {lanes})")


@register_model(Block)
class _BlockModel(models.PrimitiveModel):
    def __init__(self, manager: Any, block: Block) -> None:
        row = ir.VectorType(manager.lookup(block.dtype).get_value_type(), block.lanes)
        super().__init__(manager, block, ir.ArrayType(row, block.rows))


def call_llvm(b: Any, name: str, result: Any, *values: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    return b.call(cgutils.get_or_insert_function(b.module, signature, name), values)


def pick(b: Any, row: Any, lanes: Any) -> Any:
    lanes = list(lanes)
    return b.shuffle_vector(row, row, ir.VectorType(I32, len(lanes))(lanes))


def float_call(b: Any, name: str, *rows: Any) -> Any:
    return call_llvm(b, f"llvm.{name}.v{rows[0].type.count}f32", rows[0].type, *rows)


def rows_of(context: Any, b: Any, value: Any, kind: Any, like: Block) -> list[Any]:
    """The rows of a block or scalar, broadcast to the shape of `like`."""
    if isinstance(kind, Block):
        rows = [b.extract_value(value, row) for row in range(kind.rows)]
    else:
        scalar = context.cast(b, value, kind, like.dtype)
        rows = [b.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, I32(0))]
    if rows[0].type.count == 1:
        rows = [pick(b, row, [0] * like.lanes) for row in rows]
    return rows * (like.rows // len(rows))


def _broadcast(*kinds: Any) -> Block | None:
    blocks = [kind for kind in kinds if isinstance(kind, Block)]
    if not blocks:
        return None
    return Block(blocks[0].dtype, max(x.rows for x in blocks), max(x.lanes for x in blocks))


def by_row(emit_row: Callable[..., Any]) -> Callable[..., Any]:
    """Code for an operation that `emit_row(builder, *rows)` writes for one row of each operand."""

    def emit(context: Any, b: Any, signature: Any, values: Any) -> Any:
        like = _broadcast(*signature.args)
        assert like is not None
        operands = [
            rows_of(context, b, value, kind, like)
            for value, kind in zip(values, signature.args, strict=True)
        ]
        return cgutils.pack_array(b, [emit_row(b, *rows) for rows in zip(*operands, strict=True)])

    return emit


def _define(operation: Any, for_floats: str, for_integers: str) -> None:
    def emit_row(b: Any, x: Any, y: Any) -> Any:
        return getattr(b, for_floats if x.type.element == ir.FloatType() else for_integers)(x, y)

    type_callable(operation)(lambda context: lambda x, y: _broadcast(x, y))
    for operands in (Block, Block), (Block, types.Number), (types.Number, Block):
        lower_builtin(operation, *operands)(by_row(emit_row))


_define(operator.add, "fadd", "add")
_define(operator.sub, "fsub", "sub")
_define(operator.mul, "fmul", "mul")
_define(operator.truediv, "fdiv", "sdiv")
_define(operator.lshift, "shl", "shl")
_define(operator.and_, "and_", "and_")
_define(operator.or_, "or_", "or_")


# Pointers. `at + n` moves n elements on, and `at[n]` reads or writes one.


@type_callable(operator.add)
def _type_offset(context: Any) -> Any:
    return lambda at, count: at if isinstance(at, types.CPointer) else None


@lower_builtin(operator.add, types.CPointer, types.Integer)
def _offset(context: Any, b: Any, signature: Any, values: Any) -> Any:
    return b.gep(values[0], [values[1]])


@word
def pointer(typing: Any, source: Any, dtype: Any) -> Any:
    """A pointer to `dtype`, from an address, another pointer or an array, which must outlive it."""
    result = types.CPointer(dtype.dtype)

    def emit(context: Any, b: Any, signature: Any, values: Any) -> Any:
        start = values[0]
        if isinstance(source, types.Array):
            start = context.make_array(source)(context, b, start).data
        cast = b.inttoptr if isinstance(source, types.Integer) else b.bitcast
        return cast(start, context.get_value_type(result))

    return result(source, dtype), emit


@word
def address(typing: Any, array: Any) -> Any:
    """Where an array starts. Numba frees it after its last use, so end with `keep_alive`."""

    def emit(context: Any, b: Any, signature: Any, values: Any) -> Any:
        return b.ptrtoint(context.make_array(array)(context, b, values[0]).data, ir.IntType(64))

    return types.int64(array), emit


@word
def keep_alive(typing: Any, arrays: Any) -> Any:
    return types.void(arrays), lambda *_: None


@word
def call_at(typing: Any, function: Any, argument: Any) -> Any:
    """Call the `callback` at an address."""

    def emit(context: Any, b: Any, signature: Any, values: Any) -> None:
        kind = ir.FunctionType(context.get_value_type(types.void), [values[1].type])
        b.call(b.inttoptr(values[0], kind.as_pointer()), values[1:])

    return types.void(function, argument), emit


@word
def scratch(typing: Any, count: Any, dtype: Any) -> Any:
    """Uninitialised room on the calling function's stack."""

    def emit(context: Any, b: Any, signature: Any, values: Any) -> Any:
        room = cgutils.alloca_once(b, context.get_value_type(dtype.dtype), count.literal_value)
        room.align = 64
        # Hidden from LLVM, which would move it into registers that it then has to spill.
        return b.asm(ir.FunctionType(room.type, [room.type]), "", "=r,0", [room], side_effect=False)

    return types.CPointer(dtype.dtype)(count, dtype), emit


def emit_prefetch(b: Any, at: Any) -> None:
    line = b.bitcast(at, cgutils.voidptr_t)
    call_llvm(b, "llvm.prefetch.p0", ir.VoidType(), line, I32(0), I32(3), I32(1))


@word
def prefetch(typing: Any, at: Any) -> Any:
    """Start to fetch a cache line. The address need not be valid."""
    return types.void(at), lambda context, b, signature, values: emit_prefetch(b, values[0])


@word
def claim(typing: Any, counter: Any) -> Any:
    """Take the next number from an int64 that the threads share."""

    def emit(context: Any, b: Any, signature: Any, values: Any) -> Any:
        return b.atomic_rmw("add", values[0], ir.IntType(64)(1), "monotonic")

    return types.int64(counter), emit


# Blocks to and from memory.


def _row_address(b: Any, at: Any, stride: Any, row: int, kind: Any) -> Any:
    return b.bitcast(b.gep(at, [b.mul(stride, stride.type(row))]), kind.as_pointer())


def load_row(b: Any, at: Any, stride: Any, row: int, kind: Any) -> Any:
    return b.load(_row_address(b, at, stride, row, kind), align=1, typ=kind)


@word
def load(typing: Any, at: Any, lanes: Any, rows: Any, stride: Any) -> Any:
    """`rows` runs of `lanes` elements, which start `stride` elements apart."""
    result = Block(at.dtype, rows.literal_value, lanes.literal_value)

    def emit(context: Any, b: Any, signature: Any, values: Any) -> Any:
        kind = context.get_value_type(result).element
        rows = [load_row(b, values[0], values[3], row, kind) for row in range(result.rows)]
        return cgutils.pack_array(b, rows)

    return result(at, lanes, rows, stride), emit


@word
def store(typing: Any, at: Any, block: Any, stride: Any) -> Any:
    def emit(context: Any, b: Any, signature: Any, values: Any) -> None:
        for number, row in enumerate(rows_of(context, b, values[1], block, block)):
            b.store(row, _row_address(b, values[0], values[2], number, row.type), align=1)

    return (types.void(at, block, stride), emit) if at.dtype == block.dtype else None


@word
def zeros(typing: Any, dtype: Any, lanes: Any, rows: Any) -> Any:
    result = Block(dtype.dtype, rows.literal_value, lanes.literal_value)
    return result(dtype, lanes, rows), lambda context, *_: context.get_value_type(result)(None)


# Conversions.


def _conversion(block: Block, dtype: Any, instruction: str) -> Any:
    result = Block(dtype.dtype, block.rows, block.lanes)

    def emit(context: Any, b: Any, signature: Any, values: Any) -> Any:
        kind = context.get_value_type(result).element
        rows = rows_of(context, b, values[0], block, block)
        return cgutils.pack_array(b, [getattr(b, instruction)(row, kind) for row in rows])

    return result(block, dtype), emit


@word
def convert(typing: Any, block: Any, dtype: Any) -> Any:
    """An integer block's values as floats, or as wider or narrower integers."""
    if dtype.dtype == types.float32:
        return _conversion(block, dtype, "sitofp")
    wider = dtype.dtype.bitwidth > block.dtype.bitwidth
    return _conversion(block, dtype, "sext" if wider else "trunc")


@word
def truncated(typing: Any, block: Any, dtype: Any) -> Any:
    """A float block's whole parts, which must fit the integer type."""
    return _conversion(block, dtype, "fptosi")


@word
def view(typing: Any, block: Any, dtype: Any) -> Any:
    """The same bits as another type of the same width."""
    return _conversion(block, dtype, "bitcast")


# Arithmetic beyond the operators.


def in_order(b: Any, sums: Any) -> Any:
    """Keep LLVM from regrouping sums or loading ahead, for which it has no registers to spare."""
    floats = b.bitcast(sums, ir.VectorType(ir.FloatType(), sums.type.count))
    fenced = b.bitcast(float_call(b, "arithmetic.fence", floats), sums.type)
    b.asm(ir.FunctionType(ir.VoidType(), []), "", "~{memory}", [], side_effect=True)
    return fenced


@word
def add_dots(typing: Any, sums: Any, left: Any, stride: Any, right: Any, pairs: Any) -> Any:
    """`sums + left @ right`, over `pairs` pairs of inputs.

    `left` holds a pair of int16 in each int32, in rows `stride` apart. `right` is int8 or int16, as
    [pair][lane][2]. This is `vpmaddwd` on x86, `vpdpwssd` with VNNI, and `smull` on Arm.
    """
    count, width = pairs.literal_value, 2 * sums.lanes

    def emit(context: Any, b: Any, signature: Any, values: Any) -> Any:
        single, line = ir.VectorType(I32, 1), context.get_value_type(Block(right.dtype, 1, width))
        narrow, wide = (ir.VectorType(ir.IntType(bits), width) for bits in (16, 32))
        rows = rows_of(context, b, values[0], sums, sums)
        for pair in range(count):
            columns = load_row(b, values[3], I32(width), pair, line.element)
            columns, at = b.sext(b.sext(columns, narrow), wide), b.gep(values[1], [I32(pair)])
            for row in range(sums.rows):
                inputs = pick(b, load_row(b, at, values[2], row, single), [0] * sums.lanes)
                products = b.mul(b.sext(b.bitcast(inputs, narrow), wide), columns)
                even, odd = (pick(b, products, range(first, width, 2)) for first in (0, 1))
                added = b.add(rows[row], b.add(even, odd))
                rows[row] = in_order(b, added) if count > 1 else added
        return cgutils.pack_array(b, rows)

    return sums(sums, left, stride, right, pairs), emit


def _typed(*operands: Any) -> Any:
    return _broadcast(*operands)(*operands)  # type: ignore[misc]


def larger(b: Any, x: Any, y: Any) -> Any:
    return b.select(b.fcmp_ordered(">", x, y), x, y)


@word
def fma(typing: Any, x: Any, y: Any, z: Any) -> Any:
    """x * y + z, rounded once."""
    return _typed(x, y, z), by_row(lambda b, *rows: float_call(b, "fma", *rows))


@word
def maximum(typing: Any, x: Any, y: Any) -> Any:
    return _typed(x, y), by_row(larger)


@word
def minimum(typing: Any, x: Any, y: Any) -> Any:
    return _typed(x, y), by_row(lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))


@word
def absolute(typing: Any, x: Any) -> Any:
    return _typed(x), by_row(lambda b, row: float_call(b, "fabs", row))


@word
def square_root(typing: Any, x: Any) -> Any:
    return _typed(x), by_row(lambda b, row: float_call(b, "sqrt", row))


def joined(b: Any, low: Any, high: Any) -> Any:
    count = 2 * low.type.count
    return b.shuffle_vector(low, high, ir.VectorType(I32, count)(list(range(count))))


@word
def join(typing: Any, low: Any, high: Any) -> Any:
    """Two blocks side by side."""
    return Block(low.dtype, low.rows, 2 * low.lanes)(low, high), by_row(joined)


@word
def keep_first(typing: Any, x: Any, count: Any, filler: Any) -> Any:
    """A float block's first `count` lanes, and `filler` in the others."""

    def emit_row(b: Any, row: Any, counts: Any, fillers: Any) -> Any:
        numbers = row.type([float(lane) for lane in range(x.lanes)])
        return b.select(b.fcmp_ordered("<", numbers, counts), row, fillers)

    return _typed(x, count, filler), by_row(emit_row)


def _reduction(block: Block, combine: Callable[..., Any]) -> Any:
    """Fold a row in halves: the order, and so the result, is the same at every vector width."""

    def emit(context: Any, b: Any, signature: Any, values: Any) -> Any:
        row = b.extract_value(values[0], 0)
        while half := row.type.count // 2:
            row = combine(b, pick(b, row, range(half)), pick(b, row, range(half, 2 * half)))
        return b.extract_element(row, I32(0))

    return block.dtype(block), emit


@word
def column_maxima(typing: Any, block: Any) -> Any:
    def emit(context: Any, b: Any, signature: Any, values: Any) -> Any:
        rows = rows_of(context, b, values[0], block, block)
        return cgutils.pack_array(b, [reduce(partial(larger, b), rows)])

    return Block(block.dtype, 1, block.lanes)(block), emit


@word
def largest(typing: Any, row: Any) -> Any:
    return _reduction(row, larger)


@word
def total(typing: Any, row: Any) -> Any:
    return _reduction(row, lambda b, x, y: b.fadd(x, y))
