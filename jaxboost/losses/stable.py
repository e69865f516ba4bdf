"""Pieces whose derivatives autodiff gets right at zero and in both tails."""

import jax.numpy as jnp
from jax import Array


def magnitude(x: Array) -> Array:
    """|x|, which at zero takes the same branch as any other test of `x > 0`."""
    return jnp.where(x > 0, x, -x)


def softplus(x: Array) -> Array:
    """log(1 + eˣ). `jax.nn.softplus` computes h as p(1 − p), which is lost once p rounds to 1."""
    return jnp.where(x > 0, x, 0) + jnp.log1p(jnp.exp(-magnitude(x)))
