"""The operations that bytecode can hold, mostly under JAX's names. Booleans and integers are held as floats."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from jaxboost.backends.cpu.native import elementary, special
from jaxboost.backends.cpu.native.instructions import N_LANES, element_address
from jaxboost.backends.cpu.native.lanes import FLOATS, Lanes

OPERATIONS: dict[str, Callable[..., Lanes]] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a / b,
    "neg": lambda a: -a,
    "abs": lambda a: abs(a),
    "sign": lambda a: (abs(a) > 0.0).choose(a.like(1.0).call("copysign", a), a),
    "max": lambda a, b: ((a > b) | a.differs(a)).choose(a, b),
    "min": lambda a, b: ((a < b) | a.differs(a)).choose(a, b),
    "eq": lambda a, b: a.equals(b).choose(1.0, 0.0),
    "ne": lambda a, b: a.differs(b).choose(1.0, 0.0),
    "lt": lambda a, b: (a < b).choose(1.0, 0.0),
    "le": lambda a, b: (a <= b).choose(1.0, 0.0),
    "is_finite": lambda a: (abs(a) < math.inf).choose(1.0, 0.0),
    "select_n": lambda which, first, second: which.equals(0.0).choose(first, second),
    "to_integer": lambda a: a.equals(a).choose(a.call("trunc") + 0.0, 0.0),  # never NaN or −0
    "floor": lambda a: a.call("floor"),
    "round_away": lambda a: a.call("round"),
    "round_to_even": lambda a: a.call("rint"),
    "sqrt": lambda a: a.call("sqrt"),
    "any_power": lambda a, b: a.call("pow", b),  # the C library's, one lane at a time
    "exp": elementary.exp,
    "expm1": elementary.expm1,
    "log": elementary.log,
    "log1p": elementary.log1p,
    "tanh": elementary.tanh,
    "logistic": lambda a: 1.0 / (1.0 + elementary.exp(-a)),
    "lgamma": special.lgamma,
    "digamma": special.digamma,
    "trigamma": special.trigamma,
    "erf": special.erf,
    "erfc": special.erfc,
}
CODES = {name: code for code, name in enumerate(OPERATIONS)}


@intrinsic
def operate(
    _: Context,
    memory: types.Type,
    n_uniform: types.Type,
    count: types.Type,
    code: types.Type,
    result: types.Type,
    a: types.Type,
    b: types.Type,
    c: types.Type,
) -> Any:
    """Apply an operation to `count` rows, a multiple of `N_LANES`. Its result and operands are places in `memory`.

    A place below `n_uniform` holds one vector, which stands for every row.
    """

    def emit(context: BaseContext, builder: IRBuilder, signature: Signature, args: Sequence[Value]) -> None:
        array, n_uniform, count, code, result, *operands = args
        masks = [builder.sext(builder.icmp_signed(">=", place, n_uniform), place.type) for place in operands]

        def address(place: Any, row: Any) -> Any:
            return element_address(context, builder, signature, (array, builder.add(place, row)), kind=FLOATS)

        done = builder.append_basic_block()
        switch = builder.switch(code, done)
        for number, operation in enumerate(OPERATIONS.values()):
            builder.position_at_end(builder.append_basic_block())
            switch.add_case(number, builder.block)
            with cgutils.for_range_slice(builder, count.type(0), count, count.type(N_LANES)) as (row, _):
                used = zip(operands[: operation.__code__.co_argcount], masks, strict=False)
                vectors = [builder.load(address(place, builder.and_(row, mask)), align=8) for place, mask in used]
                found = operation(*(Lanes(builder, vector) for vector in vectors))
                builder.store(found.value, address(result, row), align=8)
            builder.branch(done)
        builder.position_at_end(done)

    return types.void(memory, *[types.int64] * 7), emit
