"""Arithmetic on several float64 numbers at once. Running it writes LLVM's vector instructions."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba.core.base import BaseContext
from numba.core.cgutils import get_or_insert_function
from numba.core.typing import Signature

from jaxboost.backends.cpu.native.instructions import N_LANES, element_address

FLOATS, _INTEGERS = ir.VectorType(ir.DoubleType(), N_LANES), ir.VectorType(ir.IntType(64), N_LANES)


def _instruction(name: str, *options: str, swapped: bool = False) -> Callable[[Lanes, Any], Lanes]:
    def emit(own: Lanes, other: Any) -> Lanes:
        operands = own.value, own.like(other).value
        return Lanes(own.builder, getattr(own.builder, name)(*options, *operands[:: -1 if swapped else 1]))

    return emit


class Lanes:
    """Floats, their bits, or the results of comparing them. A Python number stands for itself in every lane."""

    def __init__(self, builder: IRBuilder, value: Any) -> None:
        self.builder, self.value = builder, value

    __add__ = __radd__ = _instruction("fadd")
    __mul__ = __rmul__ = _instruction("fmul")
    __sub__, __rsub__ = _instruction("fsub"), _instruction("fsub", swapped=True)
    __truediv__, __rtruediv__ = _instruction("fdiv"), _instruction("fdiv", swapped=True)
    __lt__, __le__ = _instruction("fcmp_ordered", "<"), _instruction("fcmp_ordered", "<=")
    __gt__, __ge__ = _instruction("fcmp_ordered", ">"), _instruction("fcmp_ordered", ">=")
    equals, differs = _instruction("fcmp_ordered", "=="), _instruction("fcmp_unordered", "!=")
    __and__, __or__ = _instruction("and_"), _instruction("or_")
    __lshift__, __rshift__ = _instruction("shl"), _instruction("lshr")

    def __neg__(self) -> Lanes:
        return Lanes(self.builder, self.builder.fneg(self.value))

    def __abs__(self) -> Lanes:
        return self.call("fabs")

    def like(self, other: Any) -> Lanes:
        """`other` as lanes, if it is a Python float or int."""
        if isinstance(other, Lanes):
            return other
        return Lanes(self.builder, (FLOATS if isinstance(other, float) else _INTEGERS)([other] * N_LANES))

    def choose(self, if_true: Any, if_false: Any) -> Lanes:
        """Choose lane by lane, by the result of a comparison."""
        return Lanes(self.builder, self.builder.select(self.value, self.like(if_true).value, self.like(if_false).value))

    def rarely(self, if_true: Callable[[], Lanes], if_false: Lanes) -> Lanes:
        """Like `choose`, but `if_true` is worked out only if some lane needs it."""
        builder, before = self.builder, self.builder.block
        bits = builder.bitcast(self.value, ir.IntType(N_LANES))
        with builder.if_then(builder.icmp_unsigned("!=", bits, bits.type(0)), likely=False):
            chosen, within = self.choose(if_true(), if_false), builder.block
        joined = builder.phi(FLOATS)
        joined.add_incoming(if_false.value, before)
        joined.add_incoming(chosen.value, within)
        return Lanes(builder, joined)

    def all_negative(self) -> Any:
        """Whether every sign bit is set."""
        bits, builder = self.recast().value, self.builder
        while (half := bits.type.count // 2) > 2:
            picks = (ir.VectorType(ir.IntType(32), half)(list(range(at, at + half))) for at in (0, half))
            bits = builder.and_(*(builder.shuffle_vector(bits, bits, pick) for pick in picks))
        signs = builder.bitcast(builder.icmp_signed("<", bits, bits.type(None)), ir.IntType(bits.type.count))
        return builder.icmp_signed("==", signs, signs.type(-1))

    def call(self, name: str, *others: Any) -> Lanes:
        """Apply one of LLVM's intrinsics to these floats and others."""
        operands = [self.value, *(self.like(other).value for other in others)]
        kind = ir.FunctionType(FLOATS, [FLOATS] * len(operands))
        function = get_or_insert_function(self.builder.module, kind, f"llvm.{name}.v{N_LANES}f64")
        return Lanes(self.builder, self.builder.call(function, operands))

    def recast(self) -> Lanes:
        """Read floats as their bits, or bits as floats."""
        return Lanes(self.builder, self.builder.bitcast(self.value, _INTEGERS if self.value.type == FLOATS else FLOATS))


def load_pairs(context: BaseContext, builder: IRBuilder, signature: Signature, args: Sequence[Value]) -> list[Lanes]:
    """The first and the second floats of `N_LANES` pairs, found as by `element_address`, in the quickest order."""
    floats = element_address(context, builder, signature, args, kind=ir.VectorType(ir.DoubleType(), 2 * N_LANES))
    both = builder.load(floats, align=8)
    pairs = [four + pair for four in range(0, N_LANES, 4) for pair in (0, 2, 1, 3)]
    picks = (ir.VectorType(ir.IntType(32), N_LANES)([2 * pair + part for pair in pairs]) for part in (0, 1))
    return [Lanes(builder, builder.shuffle_vector(both, both, pick)) for pick in picks]
