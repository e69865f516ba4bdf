"""Losses with several outputs: whole distributions, several targets and several quantiles.

The likelihoods are negative logs with their constants, so that they can be compared.
"""

import math
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln

from jaxboost.losses.factory import factory, require_between
from jaxboost.losses.stable import softplus
from jaxboost.objective.loss import Loss

_LOCATION_AND_SCALE = ("identity", "log")


@factory
def multi_squared(n_outputs: int) -> Loss:
    """Half the squared error, summed over the `n_outputs` columns of y."""

    def loss(y: Array, f: Array) -> Array:
        if y.shape != f.shape:
            raise ValueError(f"y must have {n_outputs} columns, one for each output, not {y.size}.")
        return jnp.sum((y - f) ** 2) / 2

    return Loss(loss, n_outputs=n_outputs)


@factory
def multi_quantile(alphas: Sequence[float] = (0.1, 0.5, 0.9)) -> Loss:
    """The pinball loss summed over increasing `alphas`. Predictions are sorted, so they never cross.

    Sorting a row's quantiles can only lower this loss.
    """
    levels = np.array(alphas, np.float64)
    if levels.size < 2 or not np.all(np.diff([0, *levels, 1]) > 0):
        raise ValueError(f"alphas must be two or more increasing numbers between 0 and 1, not {alphas!r}.")
    return Loss(
        lambda y, f: jnp.maximum(levels * (y - f), (levels - 1) * (y - f)).sum(), n_outputs=len(levels), link="sorted"
    )


@factory
def gaussian() -> Loss:
    """A normal distribution. Predicts the mean and the standard deviation."""

    def loss(y: Array, f: Array) -> Array:
        return ((y - f[0]) * jnp.exp(-f[1])) ** 2 / 2 + f[1] + np.log(2 * np.pi) / 2

    return Loss(loss, n_outputs=2, link=_LOCATION_AND_SCALE)


@factory
def laplace() -> Loss:
    """A Laplace distribution. Predicts the median and the scale."""
    return Loss(
        lambda y, f: jnp.abs(y - f[0]) * jnp.exp(-f[1]) + f[1] + np.log(2), n_outputs=2, link=_LOCATION_AND_SCALE
    )


@factory
def student_t(df: float = 4.0) -> Loss:
    """Student's t with `df` degrees of freedom. Predicts the location and the scale."""
    require_between("df", df, 0)
    constant = math.lgamma(df / 2) - math.lgamma((df + 1) / 2) + math.log(df * math.pi) / 2

    def loss(y: Array, f: Array) -> Array:
        return (df + 1) / 2 * jnp.log1p(((y - f[0]) * jnp.exp(-f[1])) ** 2 / df) + f[1] + constant

    return Loss(loss, n_outputs=2, link=_LOCATION_AND_SCALE)


@factory
def negative_binomial(dispersion: float = 1.0) -> Loss:
    """Counts of variance μ + `dispersion`·μ². Predicts the mean μ, and learns `log_dispersion`."""
    require_between("dispersion", dispersion, 0)

    def loss(y: Array, f: Array, log_dispersion: Array) -> Array:
        size, log_odds = jnp.exp(-log_dispersion), f + log_dispersion
        return size * softplus(log_odds) + y * softplus(-log_odds) + gammaln(size) + gammaln(y + 1) - gammaln(y + size)

    return Loss(loss, link="log", target="nonnegative", params={"log_dispersion": np.log(dispersion)})


@factory
def zero_inflated_poisson() -> Loss:
    """Poisson counts mixed with extra zeros. Predicts the Poisson rate, and the extra zeros' probability."""

    def loss(y: Array, f: Array) -> Array:
        rate, log_odds = jnp.exp(f[0]), f[1]
        if_counted = y * f[0] - rate - gammaln(y + 1)
        return softplus(log_odds) - jnp.where(y == 0, jnp.logaddexp(log_odds, if_counted), if_counted)

    return Loss(loss, n_outputs=2, link=("log", "logit"), target="nonnegative")
