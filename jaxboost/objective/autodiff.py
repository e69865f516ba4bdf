"""Every derivative that the library uses. Each takes a scalar function of f, and f."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

Scalar = Callable[[jax.Array], jax.Array]
Derivative = Callable[..., tuple[Any, ...]]

FEW_OUTPUTS = 4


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
    """L, g and h, the Hessian's diagonal, found one entry at a time so that no matrix is held."""
    if f.size == 1:
        return probed(loss, f, jnp.ones_like(f))
    (level, g), hessian_times = jax.linearize(jax.value_and_grad(loss), f)

    def entry(_: None, index: jax.Array) -> tuple[None, jax.Array]:
        unit = (jnp.arange(f.size) == index).astype(f.dtype).reshape(f.shape)
        return None, hessian_times(unit)[1].ravel()[index]

    _, h = jax.lax.scan(entry, None, jnp.arange(f.size), unroll=f.size <= FEW_OUTPUTS)
    return level, g, h.reshape(f.shape)


def full(loss: Scalar, f: jax.Array) -> tuple[jax.Array, ...]:
    """L, g and the whole Hessian."""

    def gradient(f: jax.Array) -> Any:
        level, g = jax.value_and_grad(loss)(f)
        return g, (level, g)

    hessian, (level, g) = jax.jacfwd(gradient, has_aux=True)(f)
    return level, g, hessian
