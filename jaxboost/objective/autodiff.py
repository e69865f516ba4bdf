"""Every derivative that the library uses. Each takes a scalar function of f, and f."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxboost.objective.diagonals import diagonal_of

Scalar = Callable[[jax.Array], jax.Array]
Derivative = Callable[..., tuple[Any, ...]]


def value(loss: Scalar, f: jax.Array) -> tuple[jax.Array]:
    """(L,)."""
    return (loss(f),)


def along(loss: Scalar, f: jax.Array, direction: jax.Array) -> tuple[jax.Array, ...]:
    """L, with its first and second derivatives in one direction."""
    (level, slope), (_, curvature) = jax.jvp(lambda f: jax.jvp(loss, (f,), (direction,)), (f,), (direction,))
    return level, slope, curvature


def expansion(loss: Scalar, f: jax.Array, step: jax.Array) -> tuple[jax.Array, ...]:
    """L, L after a step, and the first three derivatives along the step."""
    (level, first, second), (*_, third) = jax.jvp(lambda f: along(loss, f, step), (f,), (step,))
    return level, loss(f + step), first, second, third


def probed(loss: Scalar, f: jax.Array, signs: jax.Array) -> tuple[jax.Array, ...]:
    """L, g and z ⊙ Hz. For random signs z, the last is an unbiased estimate of h."""
    (level, g), (_, product) = jax.jvp(jax.value_and_grad(loss), (f,), (signs,))
    return level, g, signs * product


def diagonal(loss: Scalar, f: jax.Array) -> tuple[jax.Array, ...]:
    """L, g and h, the Hessian's diagonal."""
    if f.size == 1:
        return probed(loss, f, jnp.ones_like(f))
    (level, g), change = jax.linearize(jax.value_and_grad(loss), f)
    return level, g, diagonal_of(lambda direction: change(direction)[1], f)


def full(loss: Scalar, f: jax.Array) -> tuple[jax.Array, ...]:
    """L, g and the whole Hessian."""

    def gradient(f: jax.Array) -> Any:
        level, g = jax.value_and_grad(loss)(f)
        return g, (level, g)

    hessian, (level, g) = jax.jacfwd(gradient, has_aux=True)(f)
    return level, g, hessian
