"""A metric on held-out rows, as a JAX function of a model."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxboost.backends.cpu.native.threads import thread_count
from jaxboost.boosting.judge import Judge
from jaxboost.data.dataset import Dataset, TransientDataset
from jaxboost.differentiable.pytree import JaxModel
from jaxboost.differentiable.rows import bind
from jaxboost.model.model import Model
from jaxboost.objective import autodiff
from jaxboost.objective.loss import Loss


def read_pair(name: str, given: Any) -> Dataset:
    """A `Dataset`, or one made of a pair."""
    if isinstance(given, Dataset):
        given.require_unchanged()
        return given
    if not (isinstance(given, tuple | list) and len(given) == 2):
        raise TypeError(f"{name} must be a pair (X, y), or a jb.Dataset if it has weights, offsets, data or groups.")
    return TransientDataset(*given)


class HeldOutMetric:
    """`metric` is read as `eval_metric` is, for models like this one. None stands for the loss.

    Attributes
    ----------
    sign : float
        1 if less is better, and −1 if more is.
    """

    def __init__(self, model: Model, loss: Loss, metric: Any, rows: Dataset, training: Dataset) -> None:
        if isinstance(metric, str) and metric.startswith(("error", "auc", "average_precision", "ndcg")):
            raise ValueError(
                f'metric="{metric}" moves in steps, and so has no gradient. Use "logloss", or a smooth function.'
            )
        self._rows = rows = rows.with_offset_like(model.schema.offset, "The held-out rows need an offset too")
        self._judge = Judge(
            loss if metric is None else metric, rows.targets, loss, training.targets.y, thread_count(model.n_jobs)
        )
        self.of_model(model)
        self.sign = self._judge.sign(self._raw(model), model.flat_params)

    def of_model(self, model: Model) -> float:
        """The metric's value."""
        with jax.enable_x64(True):
            return self._judge(self._raw(model), model.flat_params)

    def __call__(self, trees: JaxModel) -> jax.Array:
        """The same within JAX."""
        params = trees.splits.model.flat_params
        metric, targets, seen = self._judge.reading(
            trees.raw_scores(self._table(trees.splits.model), self._rows.offset), params
        )
        if not isinstance(metric, Loss):
            try:
                return metric.value(targets, seen, params)
            except jax.errors.JAXTypeError as error:
                raise TypeError(
                    f"JAX cannot differentiate the metric {metric.name}. Write it with jax.numpy."
                ) from error
        params = {name: params.get(name, own) for name, own in metric.initial_params().items()}
        weights = np.ones(len(seen)) if targets.weights is None else targets.weights
        bound = bind(metric, targets.y, targets.data, targets.groups, params, weights)
        return jnp.average(bound.evaluate(autodiff.value, jnp.atleast_2d(seen.T), params)[0], weights=weights)

    def _table(self, model: Model) -> Any:
        return model.schema.encode(self._rows.table)

    def _raw(self, model: Model) -> Any:
        scores = model.raw_scores(self._table(model), self._rows.offset, model._rounds_used(None))
        return scores[0] if len(scores) == 1 else scores.T
