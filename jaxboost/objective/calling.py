"""Calling the user's function, and explaining the usual ways in which that fails."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxboost.arrays import Array
from jaxboost.data.dataset import Targets
from jaxboost.objective.loss import Loss
from jaxboost.objective.param_trees import shaped_like

Inputs = tuple[Any, dict[str, Any]]  # y, and the data columns
Params = dict[str, Array]

_MOST_OUTPUTS_TRIED = 16
_MISTAKES: dict[type[Exception], str] = {
    jax.errors.TracerArrayConversionError: "uses NumPy (or SciPy) on y or f. Use jax.numpy: jnp.log(f), not np.log(f)",
    jax.errors.TracerBoolConversionError: (
        "uses a Python `if`, `and`, `max` or `min` on y or f. "
        "Write jnp.where(y > f, a, b) for `a if y > f else b`, and jnp.maximum(a, b) for `max(a, b)`"
    ),
    jax.errors.TracerIntegerConversionError: (
        "indexes a list with y or f. Index an array: jnp.array(costs)[y.astype(int)]"
    ),
    jax.errors.NonConcreteBooleanIndexError: (
        "selects rows with a mask. Write jnp.where(mask, f, 0).sum() for `f[mask].sum()`"
    ),
    jax.errors.ConcretizationTypeError: (
        "turns y or f into a Python number. Use jax.numpy: jnp.exp(f), not math.exp(f) or float(f)"
    ),
}


def inputs_of(loss: Loss, targets: Targets) -> Inputs:
    """The per-row arguments, in the types that the function receives."""
    data = targets.data
    if loss.weighs_rows:
        data = {"sample_weight": np.ones(len(targets.y)) if targets.weights is None else targets.weights} | data
    return targets.y.astype(np.int64) if loss.target == "class" else targets.y, data


def call_loss(loss: Loss, inputs: Inputs, params: Mapping[str, Array], f: jax.Array) -> jax.Array:
    """Evaluate the loss on one row, group or batch."""
    (y, data), params = inputs, shaped_like(loss.params, params)
    # A jitted function would answer from its own, possibly stale, trace.
    function = loss.fn.__wrapped__ if isinstance(loss.fn, jax.stages.Wrapped) else loss.fn  # type: ignore[attr-defined]
    try:
        result = function(y, f, **data, **params)
    except Exception as error:
        if mistake := next((text for kind, text in _MISTAKES.items() if isinstance(error, kind)), None):
            raise TypeError(f"The loss {loss.name} {mistake}.") from error
        if loss.n_outputs == 1 and (count := _outputs_wanted(lambda f: function(y, f, **data, **params), f)):
            raise TypeError(
                f"The loss {loss.name} reads several scores from f, which has one for each row. Say how many: "
                f"jb.Loss(fn, n_outputs={count}), or more if it reads more."
            ) from error
        error.add_note(
            f"The loss {loss.name} was called on one {loss.scope}, with y: "
            f"{y.dtype}{list(y.shape)} and f: {f.dtype}{list(f.shape)}. "
            'jb.Loss(fn, n_outputs=..., scope=...) changes the shapes, and target="class" makes y an integer.'
        )
        raise
    if result is None or isinstance(result, tuple | list):
        raise TypeError(f"The loss {loss.name} must return one number, not {result!r}.")
    if jnp.ndim(result) != 0:
        raise TypeError(
            f"The loss {loss.name} returns a vector of shape {jnp.shape(result)}, but must return a scalar "
            f"for one {loss.scope}. Add its terms with jnp.sum, and if each has a score of its own, say how "
            "many there are: jb.Loss(fn, n_outputs=...)."
        )
    return jnp.asarray(result, f.dtype)


def call_curvature(loss: Loss, inputs: Inputs, params: Params, f: jax.Array) -> jax.Array:
    """Evaluate the loss's own `curvature`: shaped like f, or a matrix for one row's outputs."""
    y, data = inputs
    result = jnp.asarray(loss.curvature(y, f, **data, **shaped_like(loss.params, params)), f.dtype)  # type: ignore[misc]
    if result.shape in ((), f.shape):
        return jnp.broadcast_to(result, f.shape)
    if loss.scope != "row" or result.shape != 2 * f.shape:
        raise TypeError(
            f"The curvature of the loss {loss.name} has shape {result.shape}. Return one number, an array of f's shape "
            f"{f.shape}, or for one row's outputs a matrix."
        )
    return result


def _outputs_wanted(function: Callable[[jax.Array], Any], f: jax.Array) -> int:
    """The fewest outputs with which a function that failed on one gives a scalar, or 0."""
    for count in range(2, _MOST_OUTPUTS_TRIED + 1):
        with suppress(Exception):
            if jax.eval_shape(function, jax.ShapeDtypeStruct((*f.shape, count), f.dtype)).shape == ():
                return count
    return 0
