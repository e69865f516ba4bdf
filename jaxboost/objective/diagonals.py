"""The diagonal of a linear map on K numbers, such as the product with a Hessian, without holding its matrix.

In general that takes K products. But most losses mix their outputs only through a few sums, as a softmax does, and
their Hessian is then a diagonal plus a few outer products. One pass over the map's operations finds those.
"""

import contextlib
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxboost.objective.replay import replay

LinearMap = Callable[[Any], jax.Array]

FEW_OUTPUTS = 4
_MAX_SUMS = 12
_ENTRYWISE = {"add", "add_any", "convert_element_type", "copy", "div", "mul", "neg", "select_n", "sub", "transpose"}
_POOLING = {"dot_general", "dynamic_slice", "gather", "reduce_sum", "slice"}
_SPREADING = {"broadcast_in_dim", "dynamic_update_slice", "pad", "reshape", "scatter-add", "squeeze"}
_OWN = -1


def diagonal_of(times: LinearMap, like: jax.Array) -> jax.Array:
    """The diagonal of `times`, which maps arrays shaped like `like`, (K,), to the same shape."""
    if like.size <= FEW_OUTPUTS:
        return jnp.stack([times(unit)[index] for index, unit in enumerate(np.eye(like.size, dtype=like.dtype))])
    with contextlib.suppress(_TooMixed):
        return _Sums(like).diagonal_of(times)

    def entry(_: None, index: jax.Array) -> tuple[None, jax.Array]:
        return None, times((jnp.arange(like.size) == index).astype(like.dtype))[index]

    return jax.lax.scan(entry, None, jnp.arange(like.size))[1]


class _TooMixed(Exception):
    """The map mixes its entries in another way than through a few sums."""


class _Linear(dict[int, jax.Array]):
    """A value that is linear in the argument z: `self[_OWN] * z`, plus `self[j]` times sum number j, for each j."""


class _Sums:
    """The sums met so far."""

    def __init__(self, like: jax.Array) -> None:
        self._like, self._weights = like, {_OWN: jnp.ones_like(like)}  # sum j is `self._weights[j] @ z`

    def diagonal_of(self, times: LinearMap) -> jax.Array:
        (result,) = replay(jax.make_jaxpr(times)(self._like), [_Linear(self._weights)], self._follow)
        return self._combine(result if isinstance(result, _Linear) else {})

    def _follow(self, equation: Any, operands: list[Any]) -> list[Any]:
        name = equation.primitive.name
        if name not in _ENTRYWISE | _POOLING | _SPREADING:
            raise _TooMixed
        linear, result = [each for each in operands if isinstance(each, _Linear)], equation.outvars[0].aval
        keys = sorted(set().union(*linear))
        if not keys:
            return [equation.primitive.bind(*operands, **equation.params)]
        if _OWN not in keys or (_is_entrywise(equation) and result.shape == self._like.shape):
            return [_Linear({key: _apply(equation, operands, key) for key in keys})]
        if name not in _POOLING or result.size > 1 or len(self._weights) > _MAX_SUMS:
            raise _TooMixed
        (pooled,), number = linear, len(self._weights)

        def pool(entries: jax.Array) -> jax.Array:
            replaced = [entries if each is pooled else each for each in operands]
            return equation.primitive.bind(*replaced, **equation.params).sum()

        shares = jax.grad(pool)(pooled[_OWN])
        self._weights[number] = self._combine(
            {key: shares * part if key == _OWN else shares @ part for key, part in pooled.items()}
        )
        return [_Linear({number: jnp.ones_like(result)})]

    def _combine(self, factors: dict[int, jax.Array]) -> jax.Array:
        return sum((factor * self._weights[key] for key, factor in factors.items()), jnp.zeros_like(self._like))


def _is_entrywise(equation: Any) -> bool:
    if equation.primitive.name == "dot_general":
        (contracted, _), _ = equation.params["dimension_numbers"]
        return not contracted
    return equation.primitive.name in _ENTRYWISE


def _apply(equation: Any, operands: list[Any], key: int) -> jax.Array:
    """Apply a linear operation to one part of its linear operands."""
    parts = (
        each.get(key, jnp.zeros_like(variable.aval)) if isinstance(each, _Linear) else each
        for each, variable in zip(operands, equation.invars, strict=True)
    )
    return equation.primitive.bind(*parts, **equation.params)
