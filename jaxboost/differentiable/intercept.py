"""The intercept as a root, which JAX differentiates implicitly."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

_SETTLED = 1e-13  # of the mean |g|
_MOST_TRIALS = 200
_SHORTEST = 2.0**-40  # share of a Newton step


def root_near(residual: Callable[[jax.Array], jax.Array], start: jax.Array, size: jax.Array) -> jax.Array:
    """Where a mean of g is zero, by Newton steps that are halved until they help. `size` is the mean |g|."""

    def solve(residual: Callable[[jax.Array], jax.Array], start: jax.Array) -> jax.Array:
        def try_step(state: Any) -> Any:
            at, step, least, share, n_trials = state
            found, change = jax.linearize(residual, tried := at - share * step)
            miss = jnp.sum((found / size) ** 2)
            better = tried, _invert(change, found, size), miss, 1.0
            return *jax.tree.map(partial(jnp.where, miss < least), better, (at, step, least, share / 2)), n_trials + 1

        def goes_on(state: Any) -> jax.Array:
            _, _, least, share, n_trials = state
            return (least > _SETTLED**2) & (share > _SHORTEST) & (n_trials < _MOST_TRIALS)

        return jax.lax.while_loop(goes_on, try_step, (start, 0 * start, jnp.array(jnp.inf, float), jnp.ones(()), 0))[0]

    size = jnp.where(size > 0, size, 1.0)
    return jax.lax.custom_root(residual, start, solve, lambda change, found: _invert(change, found, size))


def _invert(change: Callable[[jax.Array], jax.Array], found: jax.Array, size: jax.Array) -> jax.Array:
    """Solve a linear system, with each output on its own scale. A direction that changes nothing is left alone."""
    if len(found) == 1:
        slope = change(jnp.ones(1))
        return found / jnp.where(slope == 0, jnp.inf, slope)
    matrix = jax.lax.map(change, jnp.eye(len(found))).T / size[:, None]
    diagonal = jax.lax.stop_gradient(abs(jnp.diag(matrix)))
    unit = 1 / jnp.where(diagonal > 0, diagonal, 1.0)
    return unit * (jnp.linalg.pinv(matrix * unit, rtol=1e-10) @ (found / size))
