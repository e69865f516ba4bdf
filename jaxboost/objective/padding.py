"""Running a function of one group on padded arrays, as if they were not padded.

JAX compiles once per shape, and groups come in many sizes. So the function is traced with a
symbolic number of rows, and replayed on padded arrays with a mask before each operation that
mixes rows. An operation that is not known to be safe raises `CannotPad`.
"""

import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import export

from jaxboost.devices.context import own_jax_settings
from jaxboost.objective.replay import replay

# These move or pick entries without mixing them, provided that each ragged axis keeps its size.
_REARRANGING = {
    "broadcast_in_dim", "concatenate", "dynamic_slice", "dynamic_update_slice", "iota", "pad", "reshape",
    "slice", "split", "squeeze", "stack", "transpose", "unstack",
}  # fmt: skip
_ELEMENTWISE_PARAMS = {
    "accuracy",
    "new_dtype",
    "out_dtype",
    "out_sharding",
    "rounding_method",
    "sharding",
    "weak_type",
    "y",
}
# What a padded entry must be for each operation to pass over it.
_NEUTRAL = {
    **dict.fromkeys(["reduce_sum", "cumsum", "reduce_or"], 0),
    **dict.fromkeys(["reduce_prod", "cumprod", "reduce_and"], 1),
    **dict.fromkeys(["reduce_max", "cummax", "argmax", "cumlogsumexp"], -np.inf),
    **dict.fromkeys(["reduce_min", "cummin", "argmin"], np.inf),
}


class CannotPad(Exception):
    """The function does something with its rows that masking cannot reproduce."""


def padded_version(function: Callable[..., Any], rows: Any, *shared: Any) -> Callable[..., Any]:
    """From `function(rows, *shared)`, make `padded(length, rows, *shared)`.

    Every array in the pytree `rows` has rows on its first axis, of which the first `length` count.
    """
    (n_rows,) = export.symbolic_shape("m")
    symbolic = jax.tree.map(lambda column: jax.ShapeDtypeStruct((n_rows, *column.shape[1:]), column.dtype), rows)
    try:
        with own_jax_settings():
            traced = jax.make_jaxpr(function)(symbolic, *shared)
    except Exception as error:
        raise CannotPad("needs the group's size as a Python number (write y.size for len(y))") from error

    def padded(length: jax.Array, rows: Any, *shared: Any) -> Any:
        return replay(traced, jax.tree.leaves((rows, *shared)), _Masking(length, len(jax.tree.leaves(rows)[0])).apply)

    with own_jax_settings():
        jax.eval_shape(padded, 1, rows, *shared)
    return padded


class _Masking:
    def __init__(self, length: jax.Array, size: int) -> None:
        self.length, self.size = length, size

    def apply(self, equation: Any, operands: list[Any]) -> list[Any]:
        name, params = equation.primitive.name, dict(equation.params)
        if name == "dim_as_value":
            return [jnp.asarray(_evaluate(params["dim"], self.length), equation.outvars[0].aval.dtype)]
        ragged = [_ragged_axes(variable, name) for variable in (*equation.invars, *equation.outvars)]
        if name in _NEUTRAL:
            axes = params["axes"] if "axes" in params else [params["axis"]]
            operands[0] = self._masked(operands[0], ragged[0] & set(axes), _NEUTRAL[name])
        elif name == "dot_general":
            for side, contracted in enumerate(params["dimension_numbers"][0]):
                operands[side] = self._masked(operands[side], ragged[side] & set(contracted), 0)
        elif name == "scatter-add":
            operands[2] = self._masked(operands[2], ragged[2], 0)
        elif name == "gather":  # reads past the end are clamped, so padding must repeat the last row
            for axis in ragged[0]:
                operands[0] = jnp.take(operands[0], jnp.minimum(jnp.arange(self.size), self.length - 1), axis)
        elif name == "sort":
            last = self._masked(jnp.zeros(operands[0].shape, np.int8), ragged[0] & {params["dimension"]}, 1)
            return list(jax.lax.sort([last, *operands], params["dimension"], True, params["num_keys"] + 1))[1:]
        elif name == "rev":
            for axis in ragged[0] & set(params["dimensions"]):
                operands[0] = jnp.roll(operands[0], self.size - self.length, axis)
        elif any(ragged) and not _keeps_rows_apart(equation):
            raise CannotPad(f"applies `{name}` along a group's rows")
        results = equation.primitive.bind(*operands, **{key: self._concrete(value) for key, value in params.items()})
        return results if equation.primitive.multiple_results else [results]

    def _masked(self, values: Any, axes: set[int], neutral: float) -> Any:
        if np.isinf(neutral) and jnp.issubdtype(values.dtype, jnp.integer):
            neutral = jnp.iinfo(values.dtype).max if neutral > 0 else jnp.iinfo(values.dtype).min
        elif values.dtype == bool:
            neutral = neutral > 0
        for axis in axes:
            is_real = jax.lax.broadcasted_iota(np.int64, values.shape, axis) < self.length
            values = jnp.where(is_real, values, jnp.asarray(neutral, values.dtype))
        return values

    def _concrete(self, value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(self._concrete, value))
        return int(_evaluate(value, self.size)) if export.is_symbolic_dim(value) else value


def _ragged_axes(variable: Any, operation: str) -> set[int]:
    sizes = {axis: str(size) for axis, size in enumerate(variable.aval.shape) if export.is_symbolic_dim(size)}
    if set(sizes.values()) - {"m"}:
        raise CannotPad(f"slices, joins or flattens a group's rows (`{operation}`)")
    return set(sizes)


def _keeps_rows_apart(equation: Any) -> bool:
    name, params = equation.primitive.name, equation.params
    if name == "reshape":  # rows may gain or lose axes of size one, and no more
        before, after = (
            [str(size) for size in each.aval.shape if size != 1] for each in (equation.invars[0], equation.outvars[0])
        )
        return before == after and params.get("dimensions") is None
    if name == "slice":
        return not any(map(export.is_symbolic_dim, params["start_indices"]))
    if name == "pad":
        return not any(export.is_symbolic_dim(low) or low < 0 for low, _, _ in params["padding_config"])
    is_matrix_routine = name in ("cholesky", "lu")
    return name in _REARRANGING or (params.keys() <= _ELEMENTWISE_PARAMS and not is_matrix_routine)


def _evaluate(size: Any, n_rows: Any) -> Any:
    """JAX prints a symbolic size as arithmetic in m, and offers no public way to evaluate one."""
    names = {"m": n_rows, "floordiv": operator.floordiv, "mod": operator.mod, "max": _larger, "min": _smaller}
    return eval(str(size).replace("^", "**"), {"__builtins__": {}}, names)


def _larger(a: Any, b: Any) -> Any:
    return (a + b + abs(a - b)) // 2


def _smaller(a: Any, b: Any) -> Any:
    return (a + b - abs(a - b)) // 2
