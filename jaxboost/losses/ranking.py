"""Losses for ordering the rows of each group, such as a query's results. Higher y is better."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxboost.losses.factory import factory
from jaxboost.losses.stable import softplus
from jaxboost.objective.loss import Loss


@factory
def pairwise_logistic() -> Loss:
    """RankNet's log loss, averaged over a group's pairs of unequal y and weighted by their gap in 2ʸ."""

    def loss(y: Array, f: Array) -> Array:
        gain = jnp.exp2(y - y.max())
        gaps = jnp.maximum(gain[:, None] - gain, 0)
        return jnp.sum(gaps * softplus(f - f[:, None])) / jnp.where(gaps.any(), gaps.sum(), 1)

    return Loss(loss, scope="group")


@factory
def listwise_softmax() -> Loss:
    """Cross-entropy between the softmax of a group's scores and its shares of the gain 2ʸ − 1."""

    def loss(y: Array, f: Array) -> Array:
        gain = jnp.exp2(y - y.max()) - jnp.exp2(-y.max())
        return -jnp.sum(gain * jax.nn.log_softmax(f)) / jnp.where(gain.any(), gain.sum(), 1)

    return Loss(loss, target="nonnegative", scope="group")
