"""A loss's derivatives at scores of the caller's choosing."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxboost.arrays import Array
from jaxboost.backends.cpu.native.threads import thread_count
from jaxboost.backends.cpu.objective.scores import Scores
from jaxboost.data.checks import read_scores
from jaxboost.data.dataset import read_targets
from jaxboost.objective import autodiff
from jaxboost.objective.loss import Loss, as_loss
from jaxboost.objective.param_trees import by_path


def scores_at(
    loss: Loss | Callable[..., Any],
    y: Any,
    f: Any,
    sample_weight: ArrayLike | None = None,
    data: Any = None,
    groups: ArrayLike | None = None,
    params: Any = None,
) -> Scores:
    """Check the arguments, and bind the loss to them."""
    loss, y = as_loss(loss), y if np.ndim(y) else np.full(len(f) if np.ndim(f) else 1, y)
    targets = read_targets(len(y), y, sample_weight, data, groups, f=f)
    loss.check(targets)
    scores = Scores(loss, targets, read_scores("f", f, len(y), loss.n_outputs), thread_count(None))
    scores.params |= by_path(params)
    return scores


def derivatives(
    loss: Loss | Callable[..., Any],
    y: Any,
    f: Any,
    *,
    sample_weight: ArrayLike | None = None,
    data: Mapping[str, Any] | None = None,
    groups: ArrayLike | None = None,
    params: Mapping[str, Any] | None = None,
) -> tuple[Array, Array]:
    """Return g and h, the gradient and the Hessian's diagonal, in float64.

    Parameters
    ----------
    loss : function or Loss
    y : array, shape (n_rows,) or (n_rows, k)
    f : array, shape (n_rows,) or (n_rows, n_outputs)
        Raw scores. Either of y and f may be one number for all rows.
    sample_weight, data, groups
        As in `train`.
    params : dict, optional
        Such as `model.params`. By default, the loss's starting values.

    Returns
    -------
    g, h : arrays shaped like f
        h is exact for coupled rows too, at a cost quadratic in the size of a group or batch.
    """
    scores = scores_at(loss, y, f, sample_weight, data, groups, params)
    weights = 1.0 if scores.targets.weights is None else scores.targets.weights
    shape = (scores.n_rows, scores.n_outputs)[: 1 + (scores.n_outputs > 1)] if np.ndim(y) or np.ndim(f) else ()
    _, g, h = scores.per_row(autodiff.diagonal)
    return (weights * g).T.reshape(shape), (weights * h).T.reshape(shape)


def mean_loss(loss: Loss | Callable[..., Any], y: Any, f: Any, **arguments: Any) -> float:
    """Return the weighted mean loss per row, as `history` reports it. The arguments are those of `derivatives`."""
    scores = scores_at(loss, y, f, **arguments)
    return scores.total_loss() / scores.total_weight


def row_weights(loss: Loss | Callable[..., Any], y: Any, f: Any, **arguments: Any) -> Array:
    """Return each row's share of Σ|g|, shape (n_rows,). For exponential loss, AdaBoost's weights.

    The arguments are those of `derivatives`. With `f = model.predict(X, raw=True, n_rounds=m)`,
    these are the weights after m rounds.
    """
    g, _ = derivatives(loss, y, f, **arguments)
    size = np.abs(g).reshape(len(g), -1).sum(axis=1)
    return size / size.sum()
