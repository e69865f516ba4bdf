"""Machine operations that Numba does not offer, as portable LLVM instructions.

Indices count elements from the start of a contiguous array, whatever its shape.
"""

import os
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

_I32 = ir.IntType(32)
_PAIR = ir.VectorType(ir.DoubleType(), 2)

yield_core: Callable[[], int] = types.ExternalFunction(
    "SwitchToThread" if os.name == "nt" else "sched_yield", types.int32()
)


def _address(context: Any, builder: Any, signature: Any, args: Any, at: int = 0) -> Any:
    """Point to the element named by arguments `at` (an array) and `at + 1` (an index)."""
    array = context.make_array(signature.args[at])(context, builder, args[at])
    index = context.cast(builder, args[at + 1], signature.args[at + 1], types.intp)
    if context.enable_boundscheck:
        with builder.if_then(builder.icmp_unsigned(">=", index, array.nitems)):
            context.call_conv.return_user_exc(builder, IndexError, ("index is out of bounds",))
    return builder.gep(array.data, [index])


@intrinsic
def add_pair(_: Any, array: Any, index: Any, first: Any, second: Any) -> Any:
    """Add two floats to `array[index]` and `array[index + 1]` in one vector operation."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        target = builder.bitcast(_address(context, builder, signature, args), _PAIR.as_pointer())
        pair = builder.insert_element(ir.Constant(_PAIR, None), args[2], _I32(0))
        pair = builder.insert_element(pair, args[3], _I32(1))
        builder.store(builder.fadd(builder.load(target, align=8), pair), target, align=8)

    return types.void(array, index, types.float64, types.float64), emit


@intrinsic
def copy_four(_: Any, target: Any, target_index: Any, source: Any, source_index: Any) -> Any:
    """Copy four neighbouring integers with one load and one store."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        word = ir.IntType(4 * source.dtype.bitwidth).as_pointer()
        to, of = (builder.bitcast(_address(context, builder, signature, args, at), word) for at in (0, 2))
        builder.store(builder.load(of, align=1), to, align=1)

    return types.void(target, target_index, source, source_index), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` into the cache."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        byte = ir.IntType(8).as_pointer()
        kind = ir.FunctionType(ir.VoidType(), [byte, _I32, _I32, _I32])
        address = builder.bitcast(_address(context, builder, signature, args), byte)
        function = builder.module.declare_intrinsic("llvm.prefetch", [byte], kind)
        builder.call(function, [address, _I32(0), _I32(3), _I32(1)])  # read, keep, data

    return types.void(array, index), emit


@intrinsic
def float_bits(_: Any, value: Any) -> Any:
    """Read a float64 as an int64. Positive floats keep their order."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.IntType(64))

    return types.int64(types.float64), emit


def _atomic_update(operation: str) -> Any:
    @intrinsic
    def update(_: Any, array: Any, index: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            address = _address(context, builder, signature, args)
            return builder.atomic_rmw(operation, address, args[2], "seq_cst")

        return array.dtype(array, index, array.dtype), emit

    return update


# Each takes (array, index, value) and returns what the element held before.
atomic_add = _atomic_update("add")
atomic_swap = _atomic_update("xchg")


@intrinsic
def atomic_load(_: Any, array: Any, index: Any) -> Any:
    """Read an int64 that another thread may be writing."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature, args)
        return builder.load_atomic(address, "acquire", 8, typ=ir.IntType(64))

    return types.int64(array, index), emit
