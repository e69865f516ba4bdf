"""Losses for two classes, many classes and ordered classes."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxboost.losses.factory import factory, require_between
from jaxboost.losses.stable import magnitude, softplus
from jaxboost.objective.loss import Loss


@factory
def logistic() -> Loss:
    """Log loss for y in [0, 1]. f is the log-odds, and the prediction a probability."""

    def loss(y: Array, f: Array) -> Array:
        # softplus(f) − yf, grouped so that a confident, correct row does not cancel to zero.
        return ((f > 0) - y) * f + jnp.log1p(jnp.exp(-magnitude(f)))

    return Loss(loss, link="logit", target="binary")


@factory
def brier() -> Loss:
    """The squared error of the probability σ(f), for y in [0, 1]. It is bounded, so a wrong label does little harm."""
    return Loss(lambda y, f: (y - jax.nn.sigmoid(f)) ** 2, link="logit", target="binary")


@factory
def binomial_deviance() -> Loss:
    """log(1 + e^(−2yf)) for y = ±1. f is half the log-odds, and the prediction a probability."""
    return Loss(lambda y, f: softplus(-2 * y * f), link="half_logit", target="signed")


@factory
def exponential() -> Loss:
    """AdaBoost's e^(−yf) for y = ±1. f is half the log-odds, and the prediction a probability."""
    return Loss(lambda y, f: jnp.exp(-y * f), link="half_logit", target="signed")


@factory
def hinge() -> Loss:
    """max(0, 1 − yf) for y = ±1. The prediction's sign is the class."""
    return Loss(lambda y, f: jnp.maximum(0, 1 - y * f), target="signed")


@factory
def squared_hinge() -> Loss:
    """max(0, 1 − yf)² for y = ±1. The prediction's sign is the class."""
    return Loss(lambda y, f: jnp.maximum(0, 1 - y * f) ** 2, target="signed")


@factory
def focal(gamma: float = 2.0, alpha: float | None = None) -> Loss:
    """Log loss times (1 − p)^`gamma`, where p is the probability given to the true class.

    With `alpha`, the positive class is weighted by it and the negative by 1 − `alpha`.
    """
    require_between("gamma", gamma, -1)
    if alpha is not None:
        require_between("alpha", alpha, 0, 1)
    positive, negative = (1.0, 1.0) if alpha is None else (alpha, 1 - alpha)

    def loss(y: Array, f: Array) -> Array:
        if_one, if_zero = softplus(-f), softplus(f)  # −log p and −log(1 − p)
        return (
            positive * y * jnp.exp(-gamma * if_zero) * if_one + negative * (1 - y) * jnp.exp(-gamma * if_one) * if_zero
        )

    return Loss(loss, link="logit", target="binary")


@factory
def softmax(n_classes: int) -> Loss:
    """Cross-entropy for y in 0..`n_classes` − 1. Predicts the classes' probabilities."""
    return Loss(lambda y, f: jax.nn.logsumexp(f) - f[y], n_outputs=n_classes, link="softmax", target="class")


@factory
def multiclass_exponential(n_classes: int) -> Loss:
    """exp(mean(f) − f[y]), which `method="discrete"` turns into SAMME. Predicts probabilities."""
    return Loss(lambda y, f: jnp.exp(f.mean() - f[y]), n_outputs=n_classes, link="softmax", target="class")


@factory
def ordinal(n_classes: int) -> Loss:
    """Proportional odds for ordered y in 0..`n_classes` − 1, with thresholds learned as `cuts`.

    P(y ≤ k) = σ(cuts[k] − f). Predicts the classes' probabilities.
    """
    require_between("n_classes", n_classes, 1)

    def loss(y: Array, f: Array, cuts: Array) -> Array:
        has_below, has_above = y > 0, y < n_classes - 1
        below, above = cuts[jnp.maximum(y - 1, 0)], cuts[jnp.minimum(y, n_classes - 2)]
        # σ(a) − σ(b) = σ(a) σ(−b) (1 − e^(b − a)), whose log is safe in both tails.
        width = jnp.where(has_below & has_above, above - below, 50.0)
        level = has_above * softplus(f - above) + has_below * softplus(below - f) - jnp.log(-jnp.expm1(-width))
        # Nothing else keeps the thresholds in order around a class that has no rows.
        return jnp.where(jnp.all(jnp.diff(cuts) > 0), level, jnp.inf)

    return Loss(loss, link="ordinal", target="class", params={"cuts": np.arange(n_classes - 1) - (n_classes - 2) / 2})
