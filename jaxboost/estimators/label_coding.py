"""Between a classifier's labels and its loss."""

from dataclasses import fields
from functools import partial
from typing import Any

import jax
import numpy as np
from scipy.sparse import issparse

from jaxboost.arrays import Array, TableLike
from jaxboost.data.checks import as_array, require_all, require_same_order
from jaxboost.data.dataset import Dataset, TransientDataset
from jaxboost.lab.derivatives import mean_loss
from jaxboost.objective.loss import Loss

BINARY_LINKS = "logit", "half_logit"


def labels_for(loss: Loss, numbers: Array) -> Array:
    """Class numbers, recoded as -1 and +1 if the loss wants that."""
    return 2 * numbers - 1 if loss.target == "signed" else numbers


def indicators(loss: Loss, y: Any) -> Array:
    """A column of 0 or 1 for each label, as the loss wants them."""
    values = as_array("y", y.toarray() if issparse(y) else y).astype(np.float64)
    require_all("y", values, np.isin(values, (0, 1)), "must be 0 or 1 for each of several labels", "Recode it.")
    return labels_for(loss, values)


def several_held_out(loss: Loss, X: TableLike, y: Any) -> Dataset:
    """Held-out rows with several labels."""
    require_same_order(X_val=X, y_val=y)
    return TransientDataset(X, indicators(loss, y))


def for_each_label(loss: Loss, n_labels: int) -> Loss:
    """The sum over the labels of a loss for two classes."""
    if loss.n_outputs > 1 or loss.scope != "row" or loss.link not in BINARY_LINKS:
        raise ValueError(f"Several labels need a loss of one row and one log-odds, unlike {loss.name}. Try logistic().")

    def each(function: Any) -> Any:
        return lambda y, f, **named: jax.vmap(partial(function, **named))(y, f)

    def total(y: Any, f: Any, **named: Any) -> Any:
        return each(loss.fn)(y, f, **named).sum()

    described: dict[str, Any] = {field.name: getattr(loss, field.name) for field in fields(Loss)}
    described |= {"fn": total, "n_outputs": n_labels, "curvature": loss.curvature and each(loss.curvature)}
    return Loss(**described)


def require_signed_scores(loss: Loss) -> None:
    """Refuse a loss under which the first class would never win, as when f is meant to be a probability."""
    if loss.link in BINARY_LINKS and loss.scope == "row" and not loss.required_columns():
        first_class = labels_for(loss, np.zeros(1))
        if not mean_loss(loss, first_class, -0.1) < mean_loss(loss, first_class, 0.0):
            raise ValueError(
                f"The classifier reads f < 0 as the first class, but the loss {loss.name} does not move that "
                "class there. Take f as the log-odds, as in (y - jax.nn.sigmoid(f)) ** 2, or use "
                "jb.Loss(fn, target='signed') for y = ±1."
            )
