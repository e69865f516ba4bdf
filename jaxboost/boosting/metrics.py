"""Measures of a model on held-out rows."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxboost.arrays import Array
from jaxboost.data.dataset import Targets
from jaxboost.errors import suggestion


@dataclass(frozen=True)
class Metric:
    """A function `fn(y, prediction)` of whole NumPy arrays, and which way is better.

    The prediction has been through the link, unless `raw`. The function returns one number, or
    one per row to be averaged with the weights. It also receives `sample_weight`, `groups`, the
    learned `params` and any `data` column, if it has an argument of that name.
    """

    fn: Callable[..., Any]
    greater_is_better: bool = False
    raw: bool = False

    def __call__(self, targets: Targets, prediction: Array, params: dict[str, Array]) -> float:
        """Evaluate the metric."""
        offered = {"sample_weight": targets.weights, "groups": targets.groups, "params": params} | targets.data
        wanted = inspect.signature(self.fn).parameters
        result = np.asarray(
            self.fn(targets.y, prediction, **{name: offered[name] for name in offered if name in wanted})
        )
        if result.shape == (len(prediction),):
            return float(np.average(result, weights=targets.weights))
        if result.ndim:
            raise ValueError(
                f"eval_metric must return one number, or one per row, not an array of shape {result.shape}."
            )
        return float(result)


def _rmse(y: Array, prediction: Array, sample_weight: Array | None) -> float:
    return np.sqrt(np.average((y - _like(y, prediction)) ** 2, axis=0, weights=sample_weight).mean())


def _mae(y: Array, prediction: Array) -> Array:
    return np.abs(y - _like(y, prediction)).reshape(len(y), -1).mean(axis=1)


def _like(y: Array, prediction: Array) -> Array:
    if prediction.shape != y.shape:
        raise ValueError(
            f"This eval_metric compares y, shape {y.shape}, with a prediction of shape "
            f"{prediction.shape}. Pass a function."
        )
    return prediction


def _log_loss(y: Array, probability: Array) -> Array:
    if probability.min() < 0 or probability.max() > 1:
        raise ValueError('eval_metric="logloss" needs probabilities. Give the loss a link: jb.Loss(fn, link="logit").')
    if probability.ndim == 2:
        return -np.log(np.maximum(probability[np.arange(len(y)), y.astype(int)], 1e-300))
    y = np.maximum(y, 0)
    return -y * np.log(np.maximum(probability, 1e-300)) - (1 - y) * np.log(np.maximum(1 - probability, 1e-300))


def _error(y: Array, prediction: Array) -> Array:
    return prediction.argmax(axis=1) != y if prediction.ndim == 2 else (prediction > 0) != (y > 0)


def _auc(y: Array, score: Array, sample_weight: Array | None) -> float:
    weights = np.ones(len(y)) if sample_weight is None else sample_weight
    tied = np.unique(_like(y, score), return_inverse=True)[1]
    positive, negative = np.bincount(tied, weights * (y > 0)), np.bincount(tied, weights * (y <= 0))
    if not (positive.any() and negative.any()):
        raise ValueError('eval_metric="auc" needs both classes in eval_set.')
    return positive @ (np.cumsum(negative) - negative / 2) / (positive.sum() * negative.sum())


_NAMED = {
    "rmse": Metric(_rmse),
    "mae": Metric(_mae),
    "logloss": Metric(_log_loss),
    "error": Metric(_error, raw=True),
    "auc": Metric(_auc, greater_is_better=True, raw=True),
}


def as_metric(metric: str | Metric | Callable[..., Any]) -> Metric:
    """Look up a name, or wrap a function. As in scikit-learn, `*_score` functions are maximised."""
    if isinstance(metric, Metric):
        return metric
    if callable(metric):
        name = getattr(getattr(metric, "func", metric), "__name__", "")
        return Metric(metric, greater_is_better=name.endswith("_score"))
    if not isinstance(metric, str) or metric not in _NAMED:
        raise ValueError(
            f"eval_metric must be one function, jb.Loss or name, not {metric!r}. {suggestion(metric, _NAMED)}"
        )
    return _NAMED[metric]
