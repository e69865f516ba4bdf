"""Passing a large named tuple to kernels as one pointer.

Numba copies every field of a tuple at every call and assignment, which is slow to compile and to run.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import NativeValue, infer_getattr, intrinsic, lower_getattr_generic, models, register_model, unbox

from jaxboost.arrays import Array
from jaxboost.native.jit import kernel

_ROOM = 1024  # in words


class Reference:
    """In a kernel, this has the tuple's attributes. A field that is itself a named tuple is a reference too."""

    def __init__(self, fields: tuple[Any, ...]) -> None:
        self._fields, self._memory = fields, np.empty(_ROOM, np.uint64)  # kept alive for the kernels
        self._numba_type_, self.address = _ReferenceType(numba.typeof(fields)), self._memory.ctypes.data
        _write(fields, self._memory)


class _ReferenceType(types.Type):
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"Reference({target})")

    def field(self, name: str) -> Any:
        kind = self.target[self.target.fields.index(name)]
        return _ReferenceType(kind) if isinstance(kind, types.BaseNamedTuple) else kind


@register_model(_ReferenceType)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, manager.lookup(kind.target).get_value_type().as_pointer())


@infer_getattr
class _Fields(AttributeTemplate):
    key = _ReferenceType

    def generic_resolve(self, kind: Any, name: str) -> Any:
        return kind.field(name) if name in kind.target.fields else None


@lower_getattr_generic(_ReferenceType)
def _read_field(context: Any, builder: Any, kind: Any, pointer: Any, name: str) -> Any:
    address = builder.gep(pointer, [ir.IntType(32)(0), ir.IntType(32)(kind.target.fields.index(name))], inbounds=True)
    if isinstance(kind.field(name), _ReferenceType):
        return address
    value = builder.load(address)
    value.set_metadata("invariant.load", builder.module.add_metadata([]))  # so that loops need not read it again
    return value


@unbox(_ReferenceType)
def _unbox(kind: Any, reference: Any, call: Any) -> NativeValue:
    address = call.pyapi.object_getattr_string(reference, "address")
    pointer = call.builder.bitcast(call.pyapi.long_as_voidptr(address), call.context.get_value_type(kind))
    call.pyapi.decref(address)
    return NativeValue(pointer)


@intrinsic
def _store(_: Any, fields: Any, memory: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        assert context.get_abi_sizeof(args[0].type) <= 8 * _ROOM
        start = context.make_array(memory)(context, builder, args[1]).data
        builder.store(args[0], builder.bitcast(start, args[0].type.as_pointer()))

    return types.void(fields, memory), emit


@kernel
def _write(fields: tuple[Any, ...], memory: Array) -> None:
    _store(fields, memory)
