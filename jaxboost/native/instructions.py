"""Machine operations that Numba does not offer, as portable LLVM instructions.

Indices count elements from the start of a contiguous array, whatever its shape.
"""

import os
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, register_model

_I32 = ir.IntType(32)
STRETCH, DEALT, COMPARED = 32, 16, 16  # elements that each vector operation takes

# In a kernel, `int` keeps an unsigned type, which then mixes with signed ones as a float.
signed: Callable[[Any], int] = types.int64

yield_core: Callable[[], int] = types.ExternalFunction(
    "SwitchToThread" if os.name == "nt" else "sched_yield", types.int32()
)


class Vector(types.Type):
    """A type whose values, which exist only inside kernels, are `count` numbers in vector registers."""

    def __init__(self, element: Any, count: int) -> None:
        super().__init__(f"Vector({element}, {count})")
        self.element, self.count = element, count


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.element).get_value_type(), kind.count))


def element_address(context: Any, builder: Any, signature: Any, args: Any, at: int = 0, kind: Any = None) -> Any:
    """Point, as to a `kind`, at the element named by arguments `at` (an array) and `at + 1` (an index)."""
    assert signature.args[at].layout == "C"
    array = context.make_array(signature.args[at])(context, builder, args[at])
    index = context.cast(builder, args[at + 1], signature.args[at + 1], types.intp)
    if context.enable_boundscheck:
        last = builder.add(index, index.type(getattr(kind, "count", 1) - 1))
        with builder.if_then(builder.or_(*(builder.icmp_unsigned(">=", end, array.nitems) for end in (index, last)))):
            context.call_conv.return_user_exc(builder, IndexError, ("index is out of bounds",))
    address = builder.gep(array.data, [index])
    return address if kind is None else builder.bitcast(address, kind.as_pointer())


@intrinsic
def copy_stretch(_: Any, target: Any, target_index: Any, source: Any, source_index: Any) -> Any:
    """Copy `STRETCH` neighbouring integers as one vector."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = ir.VectorType(ir.IntType(source.dtype.bitwidth), STRETCH)
        to, of = (element_address(context, builder, signature, args, at, vector) for at in (0, 2))
        builder.store(builder.load(of, align=1), to, align=1)

    return types.void(target, target_index, source, source_index), emit


@intrinsic
def deal(
    _: Any, source: Any, at: Any, flags: Any, flags_at: Any, left: Any, left_at: Any, right: Any, right_at: Any
) -> Any:
    """Pack `DEALT` 32-bit integers into `right` where a flag byte is set, and else into `left`.

    Returns how many went right. Both sides are overwritten for the whole length.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, flag_bytes = ir.VectorType(_I32, DEALT), ir.VectorType(ir.IntType(8), DEALT)
        values = builder.load(element_address(context, builder, signature, args, 0, vector), align=1)
        marks = builder.load(element_address(context, builder, signature, args, 2, flag_bytes), align=1)
        for side, test in ((4, "=="), (6, "!=")):
            chosen = builder.icmp_unsigned(test, marks, flag_bytes(None))
            kind = ir.FunctionType(vector, [vector, chosen.type, vector])
            compress = get_or_insert_function(builder.module, kind, f"llvm.experimental.vector.compress.v{DEALT}i32")
            packed = builder.call(compress, [values, chosen, vector(ir.Undefined)])
            builder.store(packed, element_address(context, builder, signature, args, side, vector), align=1)
        return _count_true(builder, chosen)

    return types.int64(source, at, flags, flags_at, left, left_at, right, right_at), emit


@intrinsic
def deals_quickly(_: Any) -> Any:
    """Whether the target has an instruction for `deal`. Elsewhere a plain loop is three times as fast."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        *_, features = context.codegen().magic_tuple()
        return context.get_constant(types.boolean, "+avx512f" in features)

    return types.boolean(), emit


@intrinsic
def count_at_most(_: Any, array: Any, index: Any, value: Any) -> Any:
    """How many of `COMPARED` neighbouring floats are at most `value`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(ir.DoubleType(), COMPARED)
        floats = builder.load(element_address(context, builder, signature, args, kind=vector), align=8)
        return _count_true(builder, builder.fcmp_ordered("<=", floats, repeat(builder, args[2], COMPARED)))

    return types.int64(array, index, types.float64), emit


def repeat(builder: Any, value: Any, count: int) -> Any:
    """A vector of `count` copies."""
    first = builder.insert_element(ir.VectorType(value.type, count)(None), value, _I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_I32, count)(None))


def _count_true(builder: Any, flags: Any) -> Any:
    return builder.ctpop(builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), ir.IntType(64)))


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` into the second-level cache."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = element_address(context, builder, signature, args, kind=ir.IntType(8))
        kind = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, _I32(0), _I32(2), _I32(1)])  # to read, at level two, as data

    return types.void(array, index), emit


@intrinsic
def float_bits(_: Any, value: Any) -> Any:
    """Read a float64 as an int64. Positive floats keep their order."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.IntType(64))

    return types.int64(types.float64), emit


@intrinsic
def never_inline(_: Any) -> Any:
    """Keep LLVM from copying the calling function into its callers."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.function.attributes.add("noinline")

    return types.void(), emit


def _atomic_update(operation: str) -> Any:
    @intrinsic
    def update(_: Any, array: Any, index: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            address = element_address(context, builder, signature, args)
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
        address = element_address(context, builder, signature, args)
        return builder.load_atomic(address, "acquire", 8, typ=ir.IntType(64))

    return types.int64(array, index), emit
