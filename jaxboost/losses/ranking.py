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


@factory
def lambdarank() -> Loss:
    """Log loss on pairs, each weighted by what swapping it would do to the group's NDCG.

    Burges (2010), "From RankNet to LambdaRank to LambdaMART: an overview".
    """

    def loss(y: Array, f: Array) -> Array:
        def discount(is_ahead: Array) -> Array:
            return 1 / jnp.log2(2.0 + is_ahead.sum(axis=1))

        gain, places = jnp.exp2(y - y.max()) - jnp.exp2(-y.max()), jnp.arange(y.size)
        best = gain @ discount((y > y[:, None]) | (y == y[:, None]) & (places < places[:, None]))
        now = discount((f > f[:, None]) | (f == f[:, None]) & (y < y[:, None]))  # ties go against the better row
        stakes = jnp.maximum(gain[:, None] - gain, 0) * abs(now[:, None] - now)
        return jnp.sum(stakes * softplus(f - f[:, None])) / jnp.where(best > 0, best, 1)

    return Loss(loss, target="nonnegative", scope="group")
