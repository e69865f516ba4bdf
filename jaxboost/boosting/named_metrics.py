"""The metrics that have names. Each reads a model's predictions according to its loss's link and labels."""

import re
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from jaxboost.arrays import Array
from jaxboost.boosting.metrics import Metric
from jaxboost.boosting.rank_metrics import auc, average_precision, ndcg
from jaxboost.errors import suggestion
from jaxboost.links import gives_probabilities
from jaxboost.objective.loss import Loss

_TINY = 1e-300


def named_metric(name: object, loss: Loss, predicted_labels: Callable[[], Array | None]) -> Metric:
    """Look a metric up.

    `predicted_labels` gives the sorted labels that a prediction is rounded to, or None if its sign is the class.
    """
    metrics = {
        "rmse": Metric(partial(_rmse, loss), False),
        "mae": Metric(partial(_mae, loss), False),
        "logloss": Metric(partial(_log_loss, loss), False),
        "error": Metric(partial(_error, loss, cache(predicted_labels)), False),
        # Links on single outputs keep the order, and raw scores do not saturate into ties.
        **{
            rule.__name__: Metric(partial(_by_label, rule, loss), True, raw=loss.link not in ("softmax", "sorted"))
            for rule in (auc, average_precision)
        },
        "ndcg": Metric(partial(ndcg, np.inf), True, raw=True),
    }
    if isinstance(name, str) and (depth := re.fullmatch(r"ndcg@([1-9]\d*)", name)):
        return Metric(partial(ndcg, int(depth[1])), True, raw=True)
    if not isinstance(name, str) or name not in metrics:
        raise ValueError(
            f"eval_metric must be a function, a jb.Loss or a name, not {name!r}. {suggestion(name, metrics)}"
        )
    return metrics[name]


def like_predictions(y: Array, loss: Loss) -> Array:
    """The labels in the units of the predictions: ±1 become 0 and 1 beside probabilities."""
    return np.maximum(y, 0) if gives_probabilities(loss.link) and np.isin(y, (-1, 1)).all() else y


def _rmse(loss: Loss, y: Array, prediction: Array, sample_weight: Array | None) -> float:
    errors = like_predictions(y, loss) - _shaped_like(y, prediction)
    xp = errors.__array_namespace__()
    return xp.sqrt(xp.average(_mean_over_labels(errors**2), weights=sample_weight))


def _mae(loss: Loss, y: Array, prediction: Array) -> Array:
    return _mean_over_labels(abs(like_predictions(y, loss) - _shaped_like(y, prediction)))


def _log_loss(loss: Loss, y: Array, probability: Array) -> Array:
    if probability.min() < 0 or probability.max() > 1:
        raise ValueError('eval_metric="logloss" needs probabilities. Give the loss a link: jb.Loss(fn, link="logit").')
    if y.ndim < probability.ndim:
        own = probability[np.arange(len(y)), _class_numbers(y, probability.shape[1], "logloss")]
        return -_log(own / probability.sum(axis=1))
    y = np.maximum(y, 0) if np.isin(y, (-1, 1)).all() else y
    if y.min() < 0 or y.max() > 1:
        raise ValueError('eval_metric="logloss" needs labels from 0 to 1, or ±1. Recode y, or pass a function.')
    if_true = -y * _log(_shaped_like(y, probability))
    if loss.link == "softmax":  # y holds each row's shares of the classes
        return if_true.sum(axis=1)
    return _mean_over_labels(if_true - (1 - y) * _log(1 - probability))


def _log(probability: Array) -> Array:
    xp = probability.__array_namespace__()
    return xp.log(xp.maximum(probability, _TINY))


def _error(loss: Loss, predicted_labels: Callable[[], Array | None], y: Array, prediction: Array) -> Array:
    if y.ndim < prediction.ndim:
        if not (gives_probabilities(loss.link) or loss.link == "identity"):
            raise ValueError(f'eval_metric="error" cannot read a class from link={loss.link!r}. Pass a function.')
        return prediction.argmax(axis=1) != _class_numbers(y, prediction.shape[1], "error")
    if loss.link == "softmax":
        return prediction.argmax(axis=1) != y.argmax(axis=1)
    if gives_probabilities(loss.link):
        return _mean_over_labels((_shaped_like(y, prediction) > 0.5) != (y > 0.5))
    if (labels := predicted_labels()) is None:
        return _mean_over_labels((_shaped_like(y, prediction) > 0) != (y > 0))
    if np.any(labels % 1):
        raise ValueError('eval_metric="error" needs classes, but y holds fractions. Use "mae" or "rmse".')
    nearest = labels[np.searchsorted(labels[:-1] / 2 + labels[1:] / 2, _shaped_like(y, prediction))]
    return _mean_over_labels(nearest != y)


def _by_label(rule: Callable[..., float], loss: Loss, y: Array, score: Array, sample_weight: Array | None) -> float:
    """The mean of a rule for two classes over the columns of y, or over each class present against the rest."""
    name, weights = rule.__name__, np.ones(len(y)) if sample_weight is None else sample_weight
    if y.ndim < score.ndim and (loss.link == "softmax" or loss.target == "class"):
        if score.shape[1] == 2:
            score = score[:, 1] - score[:, 0]
        else:
            present = np.unique(_class_numbers(y, score.shape[1], name))
            y, score = y[:, None] == present, score[:, present]
    found = []
    for labels, own in zip(np.atleast_2d(y.T), np.atleast_2d(_shaped_like(y, score).T), strict=True):
        is_positive = labels == labels.max()
        if is_positive.all() or np.any(labels[~is_positive] != labels.min()):
            raise ValueError(
                f'eval_metric="{name}" needs both classes in eval_set, and no third unless each has a score. '
                "Choose another metric."
            )
        found.append(rule(is_positive, own, weights))
    return float(np.mean(found))


def _mean_over_labels(values: Array) -> Array:
    return values.mean(axis=1) if values.ndim == 2 else values


def _shaped_like(y: Array, prediction: Array) -> Array:
    if prediction.shape != y.shape:
        raise ValueError(
            f"This eval_metric compares y, shape {y.shape}, with a prediction of shape "
            f"{prediction.shape}. Pass a function."
        )
    return prediction


def _class_numbers(y: Array, n_classes: int, name: str) -> Array:
    if not np.isin(y, np.arange(n_classes)).all():
        raise ValueError(
            f'eval_metric="{name}" needs y to number the {n_classes} predicted classes from 0. Pass a function.'
        )
    return y.astype(np.intp)
