"""Vectors of float32 lanes, and short ones of float64, for Numba code.

LLVM's own vectoriser gives up on loops as short as a tree's nodes or a table's rows. These
operations state the vectors outright, and LLVM lowers them to the registers that the processor
has. A plain number beside a vector stands for itself in every lane.

Offsets are not checked: buffers need a whole vector's room after the last offset.
"""

import operator
from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from cohortlens.arrays import Floats

LANES = 32
TILE = 8

_INT, _FLOAT = ir.IntType(32), ir.FloatType()


def aligned_zeros(*shape: int) -> Floats:
    """Start on a cache line, since a vector that lies across two is slow to write."""
    size = prod(shape)
    cells = np.zeros(size + TILE)
    return cells[-cells.ctypes.data // cells.itemsize % TILE :][:size].reshape(shape)


class _Vector(types.Type):
    def __init__(self, count: int, element: Any = types.float32) -> None:
        super().__init__(f"cohortlens.lanes{count}{element}")
        self.count, self.element = count, element


_WORDS = _Vector(LANES, types.uint32)


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        element = manager.lookup(kind.element).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.count))  # type: ignore[no-untyped-call]


def _vector_among(kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, _Vector)), None)


def _operation(result: Any = None) -> Callable[[Callable[..., Any]], Any]:
    """Turn `emit(context, builder, types, *values)` into a function callable from kernels.

    Without a `result` type, it returns the kind of vector that it was given.
    """

    def wrap(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return emit(context, builder, signature.args, *values)

        def typed(*kinds: Any) -> Any:
            return (result or _vector_among(kinds))(*kinds), generate

        # Numba reads the number of arguments from the typing function's own signature.
        typing_by_count: dict[int, Callable[..., Any]] = {
            1: lambda _, a: typed(a),
            2: lambda _, a, b: typed(a, b),
            3: lambda _, a, b, c: typed(a, b, c),
            4: lambda _, a, b, c, d: typed(a, b, c, d),
        }
        typing = typing_by_count[emit.__code__.co_argcount - 3]
        typing.__name__ = emit.__name__
        return intrinsic(typing)

    return wrap


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any, count: int) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    chunk = ir.VectorType(context.get_data_type(kind.dtype), count)
    return builder.bitcast(builder.gep(data, [offset]), chunk.as_pointer())


def _read(context: Any, builder: Any, kind: Any, array: Any, offset: Any, count: int) -> Any:
    """Read `count` floats, or int32 elements as float32."""
    vector = builder.load(_address(context, builder, kind, array, offset, count), align=4)
    if isinstance(kind.dtype, types.Integer):
        return builder.sitofp(vector, ir.VectorType(_FLOAT, count))
    return vector


def _repeat(builder: Any, vector: Any, count: int) -> Any:
    lanes = [lane % vector.type.count for lane in range(count)]
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT, count)(lanes))


def _spread(context: Any, builder: Any, kind: Any, value: Any, like: _Vector) -> Any:
    if isinstance(kind, _Vector):
        return value
    single = context.cast(builder, value, kind, like.element)
    vector = builder.insert_element(ir.VectorType(single.type, 1)(None), single, _INT(0))
    return _repeat(builder, vector, like.count)


def _all_spread(context: Any, builder: Any, kinds: Any, *values: Any) -> list[Any]:
    like = _vector_among(kinds)
    return [_spread(context, builder, *pair, like) for pair in zip(kinds, values, strict=True)]


def _reduce(builder: Any, name: str, *values: Any, fastmath: str) -> Any:
    signature = ir.FunctionType(_FLOAT, [value.type for value in values])
    name = f"llvm.vector.reduce.{name}.v{values[-1].type.count}f32"
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, values, fastmath=(fastmath,))


@_operation(_Vector(LANES))
def load(context: Any, builder: Any, kinds: Any, array: Any, offset: Any) -> Any:
    """Read `LANES` consecutive elements."""
    return _read(context, builder, kinds[0], array, offset, LANES)


@_operation(_Vector(TILE))
def load_tile(context: Any, builder: Any, kinds: Any, array: Any, offset: Any) -> Any:
    """Read `TILE` consecutive elements."""
    return _read(context, builder, kinds[0], array, offset, TILE)


@_operation(_Vector(TILE, types.float64))
def load_doubles(context: Any, builder: Any, kinds: Any, array: Any, offset: Any) -> Any:
    """Read `TILE` consecutive float64 elements."""
    return _read(context, builder, kinds[0], array, offset, TILE)


@_operation(_Vector(LANES))
def repeated(_: Any, builder: Any, __: Any, tile: Any) -> Any:
    """Repeat a tile across `LANES` lanes."""
    return _repeat(builder, tile, LANES)


@_operation(_Vector(LANES))
def splat(context: Any, builder: Any, kinds: Any, number: Any) -> Any:
    """Put one number in `LANES` lanes."""
    return _spread(context, builder, kinds[0], number, _Vector(LANES))


@_operation(types.none)
def store(context: Any, builder: Any, kinds: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write a vector to consecutive floats of its own size, or to int32 elements."""
    if isinstance(kinds[0].dtype, types.Integer):
        vector = builder.fptosi(vector, ir.VectorType(_INT, kinds[2].count))
    address = _address(context, builder, kinds[0], array, offset, kinds[2].count)
    builder.store(vector, address, align=4)
    return context.get_dummy_value()


@_operation()
def if_less(context: Any, builder: Any, kinds: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
    """Lane by lane, `yes if a < b else no`."""
    a, b, yes, no = _all_spread(context, builder, kinds, a, b, yes, no)
    return builder.select(builder.fcmp_ordered("<", a, b), yes, no)


@_operation(types.float32)
def largest(_: Any, builder: Any, __: Any, vector: Any) -> Any:
    """Return the largest lane; none may be NaN."""
    return _reduce(builder, "fmax", vector, fastmath="nnan")


@_operation(types.float32)
def lane_sum(_: Any, builder: Any, __: Any, vector: Any) -> Any:
    """Return the sum of the lanes."""
    return _reduce(builder, "fadd", _FLOAT(-0.0), vector, fastmath="reassoc")


def _as_bits(builder: Any, truths: Any) -> Any:
    return builder.zext(builder.bitcast(truths, ir.IntType(truths.type.count)), ir.IntType(64))


@_operation(types.uint64)
def equal_bits(context: Any, builder: Any, kinds: Any, a: Any, b: Any) -> Any:
    """Return an integer with a bit set for each lane in which `a == b`."""
    a, b = _all_spread(context, builder, kinds, a, b)
    return _as_bits(builder, builder.fcmp_ordered("==", a, b))


@_operation(types.uint64)
def at_most_bits(context: Any, builder: Any, kinds: Any, a: Any, b: Any) -> Any:
    """Return an integer with a bit set for each lane in which `a <= b`."""
    a, b = _all_spread(context, builder, kinds, a, b)
    return _as_bits(builder, builder.fcmp_ordered("<=", a, b))


@_operation(types.uint64)
def lacking_bits(context: Any, builder: Any, kinds: Any, array: Any, offset: Any, mark: Any) -> Any:
    """Return an integer with a bit set for each of `LANES` uint32 elements that lacks `mark`."""
    words = builder.load(_address(context, builder, kinds[0], array, offset, LANES), align=4)
    marked = builder.and_(words, _spread(context, builder, kinds[2], mark, _WORDS))
    return _as_bits(builder, builder.icmp_unsigned("==", marked, marked.type(None)))


@_operation(types.float32)
def lane_at(_: Any, builder: Any, __: Any, vector: Any, lane: Any) -> Any:
    """Return one lane."""
    return builder.extract_element(vector, lane)


@_operation(types.int64)
def lowest_bit(_: Any, builder: Any, __: Any, word: Any) -> Any:
    """Return the position of the lowest set bit of a non-zero 64-bit word."""
    return builder.cttz(word, ir.IntType(1)(1))


@_operation(types.int64)
def count_bits(_: Any, builder: Any, __: Any, word: Any) -> Any:
    """Return the number of set bits in a 64-bit word."""
    return builder.ctpop(word)


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    """Give vectors an arithmetic operator. Lowering it in place compiles faster than a call."""

    @type_callable(symbol)
    def result_of(_: Any) -> Any:
        return lambda a, b: _vector_among((a, b))

    @lower_builtin(symbol, _Vector, _Vector)
    @lower_builtin(symbol, _Vector, types.Number)
    @lower_builtin(symbol, types.Number, _Vector)
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = _all_spread(context, builder, signature.args, *values)
        return getattr(builder, instruction)(*operands)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
