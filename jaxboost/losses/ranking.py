"""Losses for ordering the rows of each group, such as a query's results. Higher y is better."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxboost.losses.factory import factory, require_between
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
def lambdarank(depth: int = 30) -> Loss:
    """Log loss on pairs, each weighted by what swapping it would do to the group's NDCG.

    Only pairs with a row in the first `depth` places count. Burges (2010), "From RankNet to LambdaRank to LambdaMART".
    """
    require_between("depth", depth, 0)

    def loss(y: Array, f: Array) -> Array:
        gain, places = jnp.exp2(y - y.max()) - jnp.exp2(-y.max()), jnp.arange(y.size)
        discounts, top = 1 / jnp.log2(2.0 + places), jnp.minimum(jnp.arange(depth), places.max())[:, None]
        best = -jnp.sort(-gain) @ discounts
        order = jnp.lexsort((y, -f))  # ties go against the better row
        gain, f = gain[order], f[order]
        stakes = (gain[top] - gain) * jnp.maximum(discounts[top] - discounts, 0)
        return jnp.sum(abs(stakes) * softplus(jnp.sign(stakes) * (f - f[top]))) / jnp.where(best > 0, best, 1)

    return Loss(loss, target="nonnegative", scope="group")
