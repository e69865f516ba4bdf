"""Each built-in loss, with a way to draw labels for it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from examples import regression

import jaxboost as jb
from jaxboost import losses


class Case(NamedTuple):
    loss: jb.Loss
    labels: Callable

    def sample(self, n_rows=300, seed=0):
        """X, and the other per-row arguments of `train`."""
        X, signal = regression(n_rows, seed=seed)
        rows = self.labels(signal, np.random.default_rng(seed))
        return X, rows if isinstance(rows, dict) else {"y": rows}


def real(signal, rng):
    return signal + 0.5 * rng.normal(size=len(signal))


def binary(signal, rng):
    return (real(signal, rng) > 0.3).astype(float)


def signed(signal, rng):
    return 2 * binary(signal, rng) - 1


def classes(signal, rng):
    return np.digitize(real(signal, rng), [-1, 0.5, 1.5])


def counts(signal, rng):
    return rng.poisson(np.exp(signal / 2 + 0.5)) * (rng.random(len(signal)) < 0.8)


def times(signal, rng):
    return {"y": np.exp(real(signal, rng) / 2).round(1) + 0.1, "data": {"event": rng.random(len(signal)) < 0.7}}


def queries(signal, rng):
    return {"y": classes(signal, rng), "groups": rng.integers(max(2, len(signal) // 10), size=len(signal))}


_BY_LABELS = {
    real: [
        losses.squared(),
        losses.absolute(),
        losses.huber(),
        losses.pseudo_huber(),
        losses.log_cosh(),
        losses.quantile(0.8),
        losses.expectile(0.8),
        losses.cauchy(),
        losses.tukey(),
        losses.gaussian(),
        losses.laplace(),
        losses.student_t(),
        losses.multi_quantile(),
        losses.normal_mixture(),
        losses.normal_crps(),
    ],
    binary: [losses.logistic(), losses.focal(alpha=0.25), losses.brier()],
    signed: [losses.binomial_deviance(), losses.exponential(), losses.hinge(), losses.squared_hinge()],
    classes: [losses.softmax(4), losses.multiclass_exponential(4), losses.ordinal(4)],
    counts: [
        losses.poisson(),
        losses.tweedie(),
        losses.negative_binomial(),
        losses.zero_inflated_poisson(),
        losses.negative_binomial_with_shape(),
        losses.zero_inflated_lognormal(),
    ],
    times: [losses.lognormal_aft(), losses.weibull_aft(), losses.cox()],
    queries: [losses.pairwise_logistic(), losses.listwise_softmax(), losses.lambdarank()],
    lambda signal, rng: np.exp(real(signal, rng) / 2): [losses.gamma(), losses.gamma_with_shape()],
    lambda signal, rng: 1 / (1 + np.exp(-real(signal, rng) / 2)): [losses.beta()],
    lambda signal, rng: np.column_stack([real(signal, rng), 100 * real(signal**2, rng)]): [
        losses.multi_squared(2),
        losses.multivariate_normal(),
    ],
}
CASES = {loss.name.partition("(")[0]: Case(loss, labels) for labels, listed in _BY_LABELS.items() for loss in listed}
