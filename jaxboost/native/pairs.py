"""Two floats in one vector register, such as (g, h). Pairs add, subtract and multiply."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, type_callable

from jaxboost.native.instructions import Vector, element_address

Pair = Any  # exists only inside kernels
_VECTOR = ir.VectorType(ir.DoubleType(), 2)
_PAIR = Vector(types.float64, 2)


@intrinsic
def pair(_: Any, first: Any, second: Any) -> Any:
    """Make a pair."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        half = builder.insert_element(ir.Constant(_VECTOR, None), args[0], ir.IntType(32)(0))
        return builder.insert_element(half, args[1], ir.IntType(32)(1))

    return _PAIR(types.float64, types.float64), emit


@intrinsic
def load_pair(_: Any, array: Any, index: Any) -> Any:
    """Read `array[index]` and the float after it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(element_address(context, builder, signature, args, kind=_VECTOR), align=8)

    return _PAIR(array, index), emit


@intrinsic
def store_pair(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write `array[index]` and the float after it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], element_address(context, builder, signature, args, kind=_VECTOR), align=8)

    return types.void(array, index, _PAIR), emit


@intrinsic
def add_pair(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Add to `array[index]` and the float after it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = element_address(context, builder, signature, args, kind=_VECTOR)
        builder.store(builder.fadd(builder.load(address, align=8), args[2]), address, align=8)

    return types.void(array, index, _PAIR), emit


def _define(operation: Callable[..., Any], instruction: str) -> None:
    type_callable(operation)(lambda _: lambda left, right: _PAIR if left == _PAIR == right else None)
    lower_builtin(operation, _PAIR, _PAIR)(lambda _, builder, __, args: getattr(builder, instruction)(*args))


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
