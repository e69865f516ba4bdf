"""Taking a traced function of one row apart into operations on single numbers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from jaxboost.arrays import Array
from jaxboost.backends.cpu.bytecode.graph import Graph
from jaxboost.backends.cpu.bytecode.interpreter import Node, evaluate
from jaxboost.backends.cpu.bytecode.operations import OPERATIONS
from jaxboost.backends.cpu.bytecode.rules import RULES, wrap_int32
from jaxboost.objective.jax_settings import on_host
from jaxboost.objective.replay import own_name, replay
from jaxboost.objective.tracing import nested_jaxprs

_NODES_PER_NUMBER = 64  # that goes in or comes out; XLA is quicker on a longer formula
_STEPS_PER_NODE = 4  # of lowering, many of which make no node
_TYPES = [np.dtype(name) for name in ("float64", "int64", "int32", "bool")]
_CONSTANT_TYPES = [*_TYPES, np.dtype("float32")]  # that of a `jnp` array made outside the loss
# By the kind of the result, what would come out otherwise on floats.
_INEXACT = {
    "i": {"and", "div", "dot_general", "integer_pow", "mul", "neg", "not", "or", "square"},
    "b": {"dot_general"},
}
_MAY_OVERFLOW = {"abs", "add", "add_any", "reduce_sum", "sub"}
_MODEST = 1e-300, 1e300
_NEUTRAL = {("add", 0, 0.0), ("add", 1, 0.0), ("sub", 1, 0.0), ("mul", 0, 1.0), ("mul", 1, 1.0), ("div", 1, 1.0)}


class _CannotLower(Exception):
    """The function is too long, or does what bytecode cannot."""


def lower(closed: Any, n_uniform: int) -> Graph | None:
    """The graph of a jaxpr, if bytecode can hold it. Its first `n_uniform` arguments are the same for all rows."""
    inputs, results = closed.in_avals, closed.out_avals
    if any(each.dtype not in _TYPES for each in inputs) or any(each.dtype != np.float64 for each in results):
        return None
    lowering = _Lowering(_NODES_PER_NUMBER * sum(each.size for each in [*inputs, *results]))
    try:
        arguments = [
            lowering.argument("uniform" if index < n_uniform else "row", each.shape)
            for index, each in enumerate(inputs)
        ]
        found = [lowering.nodes_of(result) for result in replay(closed, arguments, lowering.follow, RULES)]
    except _CannotLower:
        return None
    return Graph(list(dict.fromkeys(lowering.known.values())), found)


def has_large_integers(values: Array) -> bool:
    """Whether sums of these might be inexact as floats, so that bytecode cannot hold them."""
    return values.dtype.kind == "i" and not -(2**31) < values.min(initial=0) <= values.max(initial=0) < 2**31


class _Lowering:
    """Values are arrays of nodes. A node is made once, and only if no simpler one will do."""

    def __init__(self, most_nodes: int) -> None:
        self.known: dict[Any, Node] = {}
        self._most_nodes, self._steps_left = most_nodes, _STEPS_PER_NODE * most_nodes

    def argument(self, kind: str, shape: tuple[int, ...]) -> Array:
        return np.reshape(np.array([self._keep(len(self.known), Node(kind)) for _ in np.ndindex(shape)], object), shape)

    def nodes_of(self, value: Any) -> Array:
        """A value as nodes, even if it is a constant."""
        if getattr(value, "dtype", np.float64) not in [*_CONSTANT_TYPES, object]:
            raise _CannotLower
        value = np.asarray(value)
        if value.size > self._most_nodes or has_large_integers(value):
            raise _CannotLower
        return value if value.dtype == object else _entrywise(self._constant, value)

    def apply(self, name: str, *operands: Any) -> Array:
        """Apply an operation entry by entry."""
        self._steps_left -= np.broadcast(*operands).size
        if self._steps_left < 0:
            raise _CannotLower
        return _entrywise(partial(self._node, name), *map(self.nodes_of, operands))

    def follow(self, equation: Any, operands: list[Any]) -> list[Any]:
        name, kinds = own_name(equation), [variable.aval for variable in equation.outvars]
        if any(each.dtype not in _CONSTANT_TYPES or each.size > self._most_nodes for each in kinds):
            raise _CannotLower
        operands = [self.nodes_of(operand) for operand in operands]
        if not _fits_bytecode(name, kinds):
            found = _fold(equation, operands)
        elif name == "convert_element_type" and _holds_int32(kinds) and equation.invars[0].aval.dtype == np.int64:
            found = wrap_int32(self.apply, *operands)
        elif name in RULES:
            found = RULES[name](self.apply, *operands, **equation.params)
        else:
            found = self.apply(name, *operands)
        if name in _MAY_OVERFLOW and _holds_int32(kinds):
            found = wrap_int32(self.apply, found)
        results = found if equation.primitive.multiple_results else [found]
        return [np.reshape(result, each.shape) for result, each in zip(results, kinds, strict=True)]

    def _constant(self, value: float) -> Node:
        return self._keep(float(value).hex(), Node("constant", value=float(value)))

    def _node(self, name: str, *operands: Node) -> Node:
        values = [operand.value for operand in operands]
        if name not in OPERATIONS or len(operands) != OPERATIONS[name].__code__.co_argcount:
            raise _CannotLower
        if (key := (name, *operands)) in self.known:
            return self.known[key]
        if None not in values:
            return self.known.setdefault(key, self._constant(evaluate(name, values)))
        if name == "select_n" and (values[0] is not None or operands[1] is operands[2]):
            return operands[2 if values[0] else 1]
        for position, value in enumerate(values):
            if (name, position, value) in _NEUTRAL:
                return operands[1 - position]
        if name == "div" and (divisor := values[1]) and _MODEST[0] < abs(divisor) < _MODEST[1]:  # as XLA does
            return self._node("mul", operands[0], self._constant(1 / divisor))
        return self._without_negation(name, *operands) or self._keep(key, Node(name, operands))

    def _without_negation(self, name: str, *operands: Node) -> Node | None:
        """Autodiff negates often. Moved outwards, negations meet and cancel."""
        bare = [each.operands[0] if each.name == "neg" else each for each in operands]
        match name, *(each.name == "neg" for each in operands):
            case "neg", True:
                return bare[0]
            case "add" | "sub", _, True:
                return self._node("sub" if name == "add" else "add", operands[0], bare[1])
            case "add", True, False:
                return self._node("sub", bare[1], bare[0])
            case "mul" | "div", first, second if first or second:
                return self._node(name, *bare) if first == second else self._node("neg", self._node(name, *bare))
        return None

    def _keep(self, key: Any, node: Node) -> Node:
        if len(self.known) > self._most_nodes:
            raise _CannotLower
        return self.known.setdefault(key, node)


def _fits_bytecode(name: str, results: list[Any]) -> bool:
    return (name in OPERATIONS or name in RULES) and all(
        each.dtype in _TYPES and name not in _INEXACT.get(each.dtype.kind, ()) for each in results
    )


def _holds_int32(results: list[Any]) -> bool:
    return results[0].dtype == np.int32


def _fold(equation: Any, operands: list[Array]) -> Any:
    """Let JAX work out an operation that bytecode lacks, if it is a plain one on constants."""
    values = [[node.value for node in operand.flat] for operand in operands]
    is_plain = not (
        equation.effects or "callback" in equation.params or any(nested_jaxprs([*equation.params.values()]))
    )
    if not is_plain or any(None in each for each in values):
        raise _CannotLower
    kinds = (variable.aval for variable in equation.invars)
    arrays = [np.array(each, kind.dtype).reshape(kind.shape) for each, kind in zip(values, kinds, strict=True)]
    with on_host():
        return jax.tree.map(np.asarray, equation.primitive.bind(*arrays, **equation.params))


def _entrywise(function: Callable[..., Node], *arrays: Array) -> Array:
    with np.errstate(all="ignore"):  # a constant may be NaN
        return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)
