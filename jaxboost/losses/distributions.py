"""Losses with several outputs: whole distributions, several targets and several quantiles.

The likelihoods are negative logs with their constants, so that they can be compared.
"""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import erf, gammaln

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
    return Loss(lambda y, f: _normal(y, f[0], f[1]), n_outputs=2, link=_LOCATION_AND_SCALE)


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
    return Loss(_negative_binomial, link="log", target="nonnegative", params={"log_dispersion": np.log(dispersion)})


@factory
def negative_binomial_with_shape() -> Loss:
    """Counts of variance μ + μ²/shape. Predicts the mean μ and the shape."""
    return Loss(lambda y, f: _negative_binomial(y, f[0], -f[1]), n_outputs=2, link="log", target="nonnegative")


def _negative_binomial(y: Array, f: Array, log_dispersion: Array) -> Array:
    size, log_odds = jnp.exp(-log_dispersion), f + log_dispersion
    return size * softplus(log_odds) + y * softplus(-log_odds) + gammaln(size) + gammaln(y + 1) - gammaln(y + size)


@factory
def zero_inflated_poisson() -> Loss:
    """Poisson counts mixed with extra zeros. Predicts the Poisson rate, and the extra zeros' probability."""

    def loss(y: Array, f: Array) -> Array:
        rate, log_odds = jnp.exp(f[0]), f[1]
        if_counted = y * f[0] - rate - gammaln(y + 1)
        return softplus(log_odds) - jnp.where(y == 0, jnp.logaddexp(log_odds, if_counted), if_counted)

    return Loss(loss, n_outputs=2, link=("log", "logit"), target="nonnegative")


@factory
def gamma_with_shape() -> Loss:
    """A gamma distribution. Predicts the mean μ and the shape, which give the variance μ²/shape."""

    def loss(y: Array, f: Array) -> Array:
        shape, log_ratio = jnp.exp(f[1]), jnp.log(y) - f[0]
        return shape * (jnp.exp(log_ratio) - log_ratio - f[1]) + _log_gamma_of_exp(f[1]) + jnp.log(y)

    return Loss(loss, n_outputs=2, link="log", target="positive")


@factory
def beta() -> Loss:
    """A beta distribution, for y strictly between 0 and 1. Predicts the mean, and the precision a + b."""

    def loss(y: Array, f: Array) -> Array:
        log_a, log_b = f[1] - softplus(-f[0]), f[1] - softplus(f[0])
        log_beta = _log_gamma_of_exp(log_a) + _log_gamma_of_exp(log_b) - _log_gamma_of_exp(f[1])
        return log_beta - jnp.expm1(log_a) * jnp.log(y) - jnp.expm1(log_b) * jnp.log1p(-y)

    return Loss(loss, n_outputs=2, link=("logit", "log"), target="unit")


@factory
def zero_inflated_lognormal() -> Loss:
    """Zero, or else a lognormal amount. Predicts that one's median, the deviation of its log, and P(y = 0)."""

    def loss(y: Array, f: Array) -> Array:
        log_y = jnp.log(jnp.where(y == 0, 1.0, y))
        return jnp.where(y == 0, softplus(-f[2]), softplus(f[2]) + _normal(log_y, f[0], f[1]) + log_y)

    return Loss(loss, n_outputs=3, link=("log", "log", "logit"), target="nonnegative")


@factory
def normal_mixture(n_components: int = 2) -> Loss:
    """A mixture of normals. Predicts their means, their deviations, and a share for each but the last.

    Each component takes its share of the probability that those before it have left.
    """
    require_between("n_components", n_components, 1)

    def loss(y: Array, f: Array) -> Array:
        means, log_sds, log_odds = jnp.split(f, [n_components, 2 * n_components])
        passed_over = np.tri(n_components, n_components - 1, -1) @ softplus(log_odds)
        return -jax.nn.logsumexp(-_normal(y, means, log_sds) - passed_over - jnp.append(softplus(-log_odds), 0.0))

    link = ("identity",) * n_components + ("log",) * n_components + ("logit",) * (n_components - 1)
    return Loss(loss, n_outputs=len(link), link=link)


@factory
def multivariate_normal(n_labels: int = 2) -> Loss:
    """A normal distribution of y's columns, each given those before it.

    Predicts the means; each column's deviation given the earlier ones; and the slopes of the second on the first,
    of the third on the first and second, and so on.
    """
    require_between("n_labels", n_labels, 1)
    pairs = list(zip(*np.tril_indices(n_labels, -1), strict=True))

    def loss(y: Array, f: Array) -> Array:
        if y.shape != (n_labels,):
            raise ValueError(f"y must have {n_labels} columns, not {y.size}.")
        means, log_sds, slopes = jnp.split(f, [n_labels, 2 * n_labels])
        expected = list(means)
        for slope, (later, earlier) in zip(slopes, pairs, strict=True):
            expected[later] += slope * (y[earlier] - means[earlier])
        return _normal(y, jnp.stack(expected), log_sds).sum()

    link = ("identity",) * n_labels + ("log",) * n_labels + ("identity",) * len(pairs)
    return Loss(loss, n_outputs=len(link), link=link)


@factory
def normal_crps() -> Loss:
    """The continuous ranked probability score of a normal distribution. Predicts its mean and deviation."""

    def loss(y: Array, f: Array) -> Array:
        z = (y - f[0]) * jnp.exp(-f[1]) / np.sqrt(2)
        return jnp.exp(f[1]) * (np.sqrt(2) * z * erf(z) + (np.sqrt(2) * jnp.exp(-(z**2)) - 1) / np.sqrt(np.pi))

    return Loss(loss, n_outputs=2, link=_LOCATION_AND_SCALE)


def _log_gamma_of_exp(x: Array) -> Array:
    """By Γ(a) = Γ(a + 1)/a, which holds up where eˣ underflows."""
    return gammaln(jnp.exp(x) + 1) - x


def _normal(y: Array, mean: Array, log_sd: Array) -> Array:
    return ((y - mean) * jnp.exp(-log_sd)) ** 2 / 2 + log_sd + np.log(2 * np.pi) / 2
