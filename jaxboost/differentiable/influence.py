"""What each training row does to a held-out metric.

Sharchilev, Ustinovsky, Serdyukov and de Rijke (2018), "Finding influential training samples for gradient boosted
decision trees", replay a fit once for each row. One backward pass gives them all.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxboost.arrays import Array
from jaxboost.differentiable.held_out import HeldOutMetric, read_pair
from jaxboost.differentiable.refit import Refit
from jaxboost.model.model import Model
from jaxboost.objective.jax_settings import own_jax_settings
from jaxboost.objective.loss import Loss, loss_for


def influence(model: Model, loss: Loss | Callable[..., Any], training: Any, held_out: Any, metric: Any = None) -> Array:
    """The derivative of the mean held-out loss in each training row's weight, with the splits held.

    Parameters
    ----------
    model, loss
        As in `refit`.
    training, held_out : (X, y) or Dataset
        The rows that the model was fitted on, in the same order, and others.
    metric : Loss, JAX function, Metric, "rmse", "mae" or "logloss", optional
        In place of the loss. It is read as `eval_metric` is, and negated if more is better.

    Returns
    -------
    array, shape (n_rows,)
        Positive is harmful. A row of weight zero gets zero.
    """
    loss, rows = loss_for(loss, model), read_pair("training", training)
    judged, fit = HeldOutMetric(model, loss, metric, read_pair("held_out", held_out), rows), Refit(model, loss, rows)
    found = np.zeros(len(rows.is_kept))
    with own_jax_settings():
        found[rows.is_kept] = jax.grad(lambda weights: judged.sign * judged(fit(loss, weights=weights)))(fit.weights)
    if not np.isfinite(found).all():
        raise ValueError("The gradient is not finite. Check the loss's third derivative, and the metric's first.")
    return found
