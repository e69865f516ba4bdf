"""Every derivative that the library uses. Each takes a scalar function of f, and f.

Forward mode is the cheaper, but JAX refuses it for a `custom_vjp`, as in `odeint`. Reverse mode then takes its place.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from jaxboost.arrays import Array
from jaxboost.objective.calling import Params
from jaxboost.objective.diagonals import diagonal_of
from jaxboost.objective.tracing import nested_jaxprs

Scalar = Callable[[jax.Array], jax.Array]
Derivative = Callable[..., tuple[Any, ...]]


def value(loss: Scalar, f: jax.Array) -> tuple[jax.Array]:
    """(L,)."""
    return (loss(f),)


def along(loss: Scalar, f: jax.Array, direction: jax.Array) -> tuple[jax.Array, ...]:
    """L, with its first and second derivatives in one direction."""
    return _one_more(lambda f: _one_more(lambda f: (loss(f),), f, direction), f, direction)


def expansion(loss: Scalar, f: jax.Array, step: jax.Array) -> tuple[jax.Array, ...]:
    """L, L after a step, and the first three derivatives along the step."""
    level, *slopes = _one_more(lambda f: along(loss, f, step), f, step)
    return level, loss(f + step), *slopes


def probed(loss: Scalar, f: jax.Array, signs: jax.Array) -> tuple[jax.Array, ...]:
    """L, g and z ⊙ Hz. For random signs z, the last is an unbiased estimate of h."""
    if _needs_reverse_twice(loss, f):
        level, g, times = _reverse_twice(loss, f)
        return level, g, signs * times(signs)
    (level, g), (_, product) = jax.jvp(jax.value_and_grad(loss), (f,), (signs,))
    return level, g, signs * product


def random_signs(n_rows: int, n_outputs: int) -> Array:
    """The signs with which a loss that couples rows is `probed`, shape (n_rows, n_outputs)."""
    return np.random.default_rng(0).choice([-1.0, 1.0], (n_rows, n_outputs))


def diagonal(loss: Scalar, f: jax.Array) -> tuple[jax.Array, ...]:
    """L, g and h, the Hessian's diagonal."""
    if f.size == 1:
        return probed(loss, f, jnp.ones_like(f))
    if _needs_reverse_twice(loss, f):
        level, g, times = _reverse_twice(loss, f)
        return level, g, diagonal_of(times, f)
    (level, g), change = jax.linearize(jax.value_and_grad(loss), f)
    return level, g, diagonal_of(lambda direction: change(direction)[1], f)


def full(loss: Scalar, f: jax.Array) -> tuple[jax.Array, ...]:
    """L, g and the whole Hessian."""

    def gradient(f: jax.Array) -> Any:
        level, g = jax.value_and_grad(loss)(f)
        return g, (level, g)

    jacobian = jax.jacrev if _needs_reverse_twice(loss, f) else jax.jacfwd
    hessian, (level, g) = jacobian(gradient, has_aux=True)(f)
    return level, g, hessian


def with_curvature(derivative: Derivative, curvature: Scalar | None) -> Derivative:
    """A derivative in which a given curvature stands for the Hessian. Those that study the loss keep the true one."""
    if curvature is None or derivative not in (diagonal, full, along):
        return derivative

    def replaced(loss: Scalar, f: jax.Array, *direction: jax.Array) -> tuple[jax.Array, ...]:
        (level, g), given = jax.value_and_grad(loss)(f), curvature(f)
        is_matrix = given.size > f.size
        if derivative is diagonal:
            return level, g, jnp.diag(given) if is_matrix else given.reshape(f.shape)
        matrix = given if is_matrix else jnp.diag(given.reshape(f.shape))
        return (
            (level, g, matrix)
            if derivative is full
            else (level, g @ direction[0], direction[0] @ matrix @ direction[0])
        )

    return replaced


def in_params(total: Callable[[Params], jax.Array], params: Params) -> tuple[jax.Array, ...]:
    """Differentiate a total loss twice in the flattened parameters."""
    flat, unflatten = ravel_pytree(params)
    return full(lambda flat: total(unflatten(flat)), flat)


def _one_more(series: Callable[[jax.Array], Any], f: jax.Array, direction: jax.Array) -> tuple[jax.Array, ...]:
    """A tuple of scalars, and then the derivative of its last in one direction."""
    if _has_custom_vjp(series, f):
        g, terms = jax.grad(lambda f: ((terms := series(f))[-1], terms), has_aux=True)(f)
        return *terms, jnp.vdot(g, direction)
    terms, changes = jax.jvp(series, (f,), (direction,))
    return *terms, changes[-1]


def _reverse_twice(loss: Scalar, f: jax.Array) -> tuple[jax.Array, jax.Array, Scalar]:
    """L, g, and the product with the Hessian, which is its own transpose."""
    g, pull_back, level = jax.vjp(lambda f: jax.value_and_grad(loss)(f)[::-1], f, has_aux=True)
    return level, g, lambda direction: pull_back(direction)[0]


def _needs_reverse_twice(loss: Scalar, f: jax.Array) -> bool:
    return _has_custom_vjp(loss, f) and _has_custom_vjp(jax.value_and_grad(loss), f)


def _has_custom_vjp(function: Callable[[jax.Array], Any], f: jax.Array) -> bool:
    inner = nested_jaxprs(jax.make_jaxpr(function)(f))
    return any(equation.primitive.name == "custom_vjp_call" for each in inner for equation in each.eqns)
