"""Distributions from bare likelihoods, against SciPy."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.scipy.special import betaln, gammaln
from scipy import integrate, optimize, special, stats

import jaxboost as jb
from jaxboost.settings import Settings

LEVELS = np.array([1e-6, 0.003, 0.05, 0.31, 0.5, 0.77, 0.95, 1 - 1e-6])
exp, log = jnp.exp, jnp.log


def with_scores(loss, scores, **arguments):
    """The distributions at raw scores of shape (n_rows, n_outputs)."""
    scores = np.array(scores, float)
    X, loss = (
        np.zeros((len(scores), 1)),
        loss if isinstance(loss, jb.Loss) else jb.Loss(loss, n_outputs=scores.shape[1]),
    )
    fields = {"link": loss.link, "param_history": {name: value[None] for name, value in loss.initial_params().items()}}
    model = jb.Model(jb.Dataset(X, X[:, 0]).schema(Settings()), np.zeros(loss.n_outputs), [], **fields)
    return jb.distribution(model, loss, X, offset=scores, **arguments)


class Mixture:
    """Of SciPy's distributions, or of one with an atom at zero."""

    def __init__(self, share, first, second):
        self._parts = [(share, first), (1 - share, second)]

    def _sum(self, name, *arguments):
        return sum(share * getattr(part, name)(*arguments) for share, part in self._parts)

    def cdf(self, y):
        return self._sum("cdf", y)

    def sf(self, y):
        return self._sum("sf", y)

    def mean(self):
        return self._sum("mean")

    def std(self):
        return sum(share * (part.var() + (part.mean() - self.mean()) ** 2) for share, part in self._parts) ** 0.5

    def ppf(self, levels):
        def find(level):
            low, high = sorted(part.ppf(level) for _, part in self._parts)
            if self.cdf(low) >= level:
                return low
            return optimize.brentq(lambda y: self.cdf(y) - level, low, high + 1e-6, xtol=1e-14)

        return np.vectorize(find, [float])(levels)


class Family(NamedTuple):
    loss: Callable
    ranges: list  # of each output
    reference: Callable


LOCATION, LOG_SCALE = (-1e3, 1e3), (-8, 12)
FAMILIES = {
    "normal": Family(
        lambda y, f: ((y - f[0]) / exp(f[1])) ** 2 / 2 + f[1],
        [LOCATION, LOG_SCALE],
        lambda m, s: stats.norm(m, np.exp(s)),
    ),
    "laplace": Family(
        lambda y, f: abs(y - 3 * f[0]) / exp(f[1]) + f[1],
        [LOCATION, LOG_SCALE],
        lambda m, s: stats.laplace(3 * m, np.exp(s)),
    ),
    "student_t": Family(
        lambda y, f: -jax.scipy.stats.t.logpdf(y, f[2], f[0], exp(f[1])),
        [LOCATION, LOG_SCALE, (1.3, 30)],
        lambda m, s, df: stats.t(df, m, np.exp(s)),
    ),
    "gumbel": Family(
        lambda y, f: (z := (y - f[0]) / exp(f[1])) + exp(-z) + f[1],
        [LOCATION, LOG_SCALE],
        lambda m, s: stats.gumbel_r(m, np.exp(s)),
    ),
    "gamma": Family(
        lambda y, f: y / exp(f[0]) + exp(f[1]) * f[0] - (exp(f[1]) - 1) * log(y) + gammaln(exp(f[1])),
        [(-20, 20), (-2, 6)],
        lambda s, k: stats.gamma(np.exp(k), scale=np.exp(s)),
    ),
    "lognormal without its log y": Family(
        lambda y, f: ((log(y) - f[0]) / f[1]) ** 2 / 2 + log(f[1]),
        [(-20, 20), (0.01, 3)],
        lambda m, s: stats.lognorm(s, scale=np.exp(m)),
    ),
    "beta": Family(
        lambda y, f: (1 - exp(f[0])) * log(y) + (1 - exp(f[1])) * jnp.log1p(-y) + betaln(exp(f[0]), exp(f[1])),
        [(-1.5, 6), (-1.5, 6)],
        lambda a, b: stats.beta(np.exp(a), np.exp(b)),
    ),
    "poisson": Family(
        lambda y, f: -jax.scipy.stats.poisson.logpmf(y, exp(f)), [(-5, 14)], lambda f: stats.poisson(np.exp(f))
    ),
    "negative binomial": Family(
        lambda y, f: gammaln(exp(f[1])) - gammaln(y + exp(f[1])) + (y + exp(f[1])) * jax.nn.softplus(f[0]) - y * f[0],
        [(-3, 7), (-1, 3)],
        lambda odds, size: stats.nbinom(np.exp(size), special.expit(-odds)),
    ),
    "zero-inflated exponential": Family(
        lambda y, f: jax.nn.softplus(f[1]) + jnp.where(y == 0, -f[1], y / exp(f[0]) + f[0]),
        [LOG_SCALE, (-3, 3)],
        lambda s, odds: Mixture(
            special.expit(odds), stats.rv_discrete(values=([0], [1])), stats.expon(scale=np.exp(s))
        ),
    ),
    "two normals": Family(
        lambda y, f: -jnp.logaddexp(-((y - f[0]) ** 2) / 2, log(0.4) - ((y - f[1]) / exp(f[2])) ** 2 / 2 - f[2]),
        [(-50, 50), (-50, 50), (-5, 3)],
        lambda a, b, s: Mixture(1 / 1.4, stats.norm(a), stats.norm(b, np.exp(s))),
    ),
}


def crps_by_its_definition(reference, y):
    if isinstance(getattr(reference, "dist", None), stats.rv_discrete):
        counts = np.arange(max(reference.ppf(1 - 1e-9), y) + 1)
        return np.sum((reference.cdf(counts) - (counts >= y)) ** 2)
    tails = 10.0 ** np.arange(-9, 0, 0.5)
    ends = np.unique([y, *reference.ppf(np.concatenate([tails, 1 - tails, np.linspace(0.01, 0.99, 99)]))])
    pieces = integrate.tanhsinh(
        lambda x: np.where(x < y, reference.cdf(x), reference.sf(x)) ** 2, ends[:-1], ends[1:], maxlevel=7
    )
    return np.nansum(pieces.integral)


@pytest.mark.parametrize("name", FAMILIES)
@settings(max_examples=6)
@given(data=st.data())
def test_a_family_equals_scipy(name, data):
    family = FAMILIES[name]
    f = [data.draw(st.floats(*bounds)) for bounds in family.ranges]
    found, reference = with_scores(family.loss, [f]), family.reference(*f)
    labels, near_zero = reference.ppf(LEVELS), 1e-6 * np.ptp(reference.ppf([0.1, 0.9]))
    np.testing.assert_allclose(found.quantile(LEVELS)[0], labels, rtol=1e-4, atol=near_zero)
    np.testing.assert_allclose(found.cdf(labels[None])[0], reference.cdf(labels), rtol=1e-4)
    np.testing.assert_allclose(found.survival(labels[None])[0], reference.sf(labels), rtol=1e-4, atol=1e-12)
    np.testing.assert_allclose(found.mean(), reference.mean(), rtol=1e-4, atol=near_zero)
    np.testing.assert_allclose(found.crps(labels[5]), crps_by_its_definition(reference, labels[5]), rtol=1e-4)
    if name != "student_t":
        np.testing.assert_allclose(found.std(), reference.std(), rtol=1e-4)


def test_heavy_tails_have_quantiles_and_scores_but_no_moments():
    found = with_scores(FAMILIES["student_t"].loss, [[0, 0, 1.0], [0, 0, 1.7], [0, 0, 2.5], [0, 0, 0.3]])
    np.testing.assert_allclose(found.quantile(0.99), stats.t([1, 1.7, 2.5, 0.3]).ppf(0.99), rtol=1e-4)
    np.testing.assert_allclose(found.mean(), [np.nan, 0, 0, np.nan], atol=1e-5)
    np.testing.assert_allclose(found.std(), [np.inf, np.inf, 5**0.5, np.inf], rtol=1e-4)
    assert found.crps(0)[0] == pytest.approx(np.log(4) / np.pi, rel=1e-4)


def test_a_far_mode_is_found_even_if_no_score_points_at_it():
    found = with_scores(lambda y, f: -jnp.logaddexp(-((y - 100 * f) ** 2), -((y + 7777 * f) ** 2)), [[1.0], [3.0]])
    np.testing.assert_allclose(found.quantile([0.25, 0.75]), [[-7777, 100], [-23331, 300]])


@pytest.mark.parametrize(
    ("loss", "reference"),
    [
        (jb.losses.poisson(), stats.poisson(np.exp(-0.5))),
        (jb.losses.gamma(), stats.expon(scale=np.exp(-0.5))),
        (jb.losses.logistic(), stats.bernoulli(special.expit(-0.5))),
        (jb.losses.lognormal_aft(0.5), stats.lognorm(0.5, scale=np.exp(-0.5))),
        (jb.losses.weibull_aft(0.5), stats.weibull_min(2, scale=np.exp(-0.5))),
    ],
    ids=lambda each: getattr(each, "name", ""),
)
def test_the_catalogue(loss, reference):
    found, labels = with_scores(loss, [[-0.5]]), np.array([-1, 0.5, 1, 2])
    np.testing.assert_allclose(found.survival(labels[None])[0], reference.sf(labels), atol=1e-6)
    expected = getattr(reference, "logpmf" if hasattr(reference.dist, "pmf") else "logpdf")(labels)
    np.testing.assert_allclose(found.logpdf(labels[None])[0], expected, atol=1e-6)


def test_columns_shapes_and_samples():
    found = with_scores(
        lambda y, f, sd: ((y - f) / sd) ** 2 / 2, np.arange(5000.0)[:, None], data={"sd": np.arange(1, 5001)}
    )
    np.testing.assert_allclose(found.cdf(2 * np.arange(5000) + 1), stats.norm.cdf(1), rtol=1e-6)
    draws = found.sample(2, seed=0)
    assert stats.kstest(((draws.T - np.arange(5000)) / np.arange(1, 5001)).ravel(), "norm").pvalue > 0.01
    for call, value, message in ((found.cdf, [1, 2], r"y\[None\]"), (found.quantile, 95, "between 0 and 1")):
        with pytest.raises(ValueError, match=message):
            call(value)


@pytest.mark.parametrize(
    "loss",
    [jb.losses.tukey(), jb.losses.hinge(), jb.losses.focal(), jb.losses.tweedie(), lambda y, f: (y / exp(f)) ** 2],
    ids=["tukey", "hinge", "focal", "tweedie", "no log scale"],
)
def test_what_is_no_likelihood_is_refused(loss):
    with pytest.raises(ValueError, match="is not a negative log-likelihood"):
        with_scores(loss, [[0.3], [1.0]])
