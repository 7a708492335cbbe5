"""A vector of 32 float32 lanes for Numba code.

LLVM's own vectoriser gives up on loops as short as a tree's nodes. These operations state the
vectors outright, and LLVM lowers them to whatever registers the processor has.
Offsets are not checked: buffers need `LANES` spare elements at their end.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 32
TILE = 8

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INT = ir.IntType(32)
_lanes = type("LanesType", (types.Type,), {})("cohortlens.lanes")
register_model(type(_lanes))(
    lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, _VECTOR)
)


def _operation(result: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turn `emit(context, builder, types, *values)` into a function callable from kernels."""

    def wrap(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return emit(context, builder, signature.args, *values)

        # Numba reads the number of arguments from the typing function's own signature.
        typing_by_count: dict[int, Callable[..., Any]] = {
            1: lambda _, a: (result(a), generate),
            2: lambda _, a, b: (result(a, b), generate),
            4: lambda _, a, b, c, d: (result(a, b, c, d), generate),
        }
        typing = typing_by_count[emit.__code__.co_argcount - 3]
        typing.__name__ = emit.__name__
        return intrinsic(typing)

    return wrap


def _read(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, count: int) -> Any:
    """Read `count` float32 or int32 elements and repeat them across the lanes."""
    data = context.make_array(array_type)(context, builder, array).data
    chunk = ir.VectorType(context.get_data_type(array_type.dtype), count)
    vector = builder.load(builder.bitcast(builder.gep(data, [offset]), chunk.as_pointer()), align=4)
    if isinstance(array_type.dtype, types.Integer):
        vector = builder.sitofp(vector, ir.VectorType(ir.FloatType(), count))
    return _repeat(builder, vector, count)


def _repeat(builder: Any, vector: Any, count: int) -> Any:
    pattern = ir.Constant(ir.VectorType(_INT, LANES), [lane % count for lane in range(LANES)])
    return builder.shuffle_vector(vector, vector, pattern)


@_operation(_lanes)
def load(context: Any, builder: Any, kinds: Any, array: Any, offset: Any) -> Any:
    """Read `LANES` consecutive elements."""
    return _read(context, builder, kinds[0], array, offset, LANES)


@_operation(_lanes)
def load_tiled(context: Any, builder: Any, kinds: Any, array: Any, offset: Any) -> Any:
    """Read `TILE` consecutive elements and repeat them."""
    return _read(context, builder, kinds[0], array, offset, TILE)


@_operation(_lanes)
def splat(context: Any, builder: Any, kinds: Any, number: Any) -> Any:
    """Put one number in every lane."""
    single = context.cast(builder, number, kinds[0], types.float32)
    return _repeat(builder, builder.insert_element(_VECTOR(None), single, _INT(0)), 1)


@_operation(_lanes)
def if_less(_: Any, builder: Any, __: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane, `then if a < b else otherwise`."""
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


@_operation(types.float32)
def largest(_: Any, builder: Any, __: Any, vector: Any) -> Any:
    """Return the largest lane; none may be NaN."""
    signature = ir.FunctionType(ir.FloatType(), [_VECTOR])
    name = f"llvm.vector.reduce.fmax.v{LANES}f32"
    reduce = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(reduce, [vector], fastmath=("nnan",))


@_operation(types.uint64)
def equal_bits(_: Any, builder: Any, __: Any, a: Any, b: Any) -> Any:
    """Return an integer with a bit set for each lane in which `a == b`."""
    bits = builder.bitcast(builder.fcmp_ordered("==", a, b), ir.IntType(LANES))
    return builder.zext(bits, ir.IntType(64))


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
    def emit(_: Any, builder: Any, __: Any, a: Any, b: Any) -> Any:
        return getattr(builder, instruction)(a, b)

    apply = _operation(_lanes)(emit)
    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == _lanes else None)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
