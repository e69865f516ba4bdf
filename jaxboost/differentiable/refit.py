"""`refit`: a model's leaves as a JAX function of the rows and the loss."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxboost.arrays import Array, TableLike
from jaxboost.data.checks import read_scores
from jaxboost.data.dataset import Dataset, as_dataset, read_columns
from jaxboost.differentiable.pytree import JaxModel, splits_of
from jaxboost.differentiable.replay import Plan, Rows, Step, replay
from jaxboost.differentiable.rows import bind
from jaxboost.differentiable.schedule import schedule
from jaxboost.differentiable.splits import EncodedTable
from jaxboost.methods.auto.warm_up import convex_loss
from jaxboost.model.model import Model
from jaxboost.objective.loss import Loss, loss_for


def refit(
    model: Model,
    loss: Loss | Callable[..., Any],
    X: TableLike | Dataset,
    y: Any = None,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    data: Mapping[str, Any] | None = None,
    groups: Any = None,
) -> JaxModel:
    """Fit a model's leaves again, on its own splits. On the training rows, this gives the model back.

    JAX can differentiate the result in `y`, `sample_weight`, `offset`, `data` and all that the loss closes over.
    The work is done in float64, and the result has the caller's precision.

    Parameters
    ----------
    model : Model
        Fitted by the method "auto", or by one with Newton leaves.
    loss, X, y, sample_weight, offset, data, groups
        As in `train`. X has shape (n_rows, n_columns).
    """
    loss, columns = loss_for(loss, model), read_columns(data)
    is_in_jax = isinstance(X, jax.core.Tracer | EncodedTable)
    rows = as_dataset(
        np.zeros((len(X), 1)) if is_in_jax else X,  # type: ignore[arg-type]
        _stand_in(y),
        sample_weight=_stand_in(sample_weight),
        offset=_stand_in(offset),
        data={name: _stand_in(column) for name, column in columns.items()} or None,
        groups=groups,
    )
    traced = {"y": y, "weights": sample_weight, "offset": offset, "data": columns}
    checked = replace(loss, target="extended") if isinstance(y, jax.core.Tracer) else loss
    return Refit(model, checked, rows, X if is_in_jax else None)(loss, **traced)


class Refit:
    """A model's splits with the leaves of some rows found. `in_jax` stands for their table if JAX holds it.

    Attributes
    ----------
    weights : array, shape (n_rows,)
    """

    def __init__(self, model: Model, loss: Loss, rows: Dataset, in_jax: Any = None) -> None:
        self._splits = splits = splits_of(model)
        self._plan, self._steps, self._start = schedule(splits)
        self._rows = rows = rows.with_offset_like(
            model.schema.offset, "The model was fitted with an offset. Pass it again"
        )
        self._targets = rows.targets if loss.scope == "group" else rows.targets._replace(groups=None)
        loss.check(self._targets)
        self.weights = np.ones(len(rows)) if rows.targets.weights is None else rows.targets.weights
        n_terms = len(self._steps.rule)
        if in_jax is None:
            self._leaves: Any = splits.leaves_of(splits.model._codes(model.schema.encode(rows.table)), n_terms)
        else:
            self._leaves = splits.leaves_in_jax(self._kept(splits.bins_in_jax(in_jax)), n_terms)

    def __call__(
        self, loss: Loss, y: Any = None, weights: Any = None, offset: Any = None, data: Mapping[str, Any] | None = None
    ) -> JaxModel:
        """Fit the leaves. An argument that JAX is tracing takes the place of the rows' own."""
        splits, targets, dtype = self._splits, self._targets, jnp.result_type(float)
        with jax.enable_x64(True):
            y, weights = self._either(y, targets.y), self._either(weights, self.weights)
            data = {name: self._either((data or {}).get(name), column) for name, column in targets.data.items()}
            if self._rows.offset is not None:
                shape = read_scores("offset", self._rows.offset, len(y), loss.n_outputs).shape
                offset = jnp.broadcast_to(self._either(offset, self._rows.offset).T, shape)
            losses = {"": bind(loss, y, data, targets.groups, splits.model.flat_params, weights)}
            for name in {rule.loss for rule in self._plan.rules} - {""}:
                lowest = jnp.min(jax.lax.stop_gradient(y).ravel(), where=weights != 0, initial=jnp.inf)
                losses[name] = bind(convex_loss(name, loss.n_outputs, lowest), y, {}, None, {}, weights)
            rows = Rows(losses, weights, 0.0 if offset is None else offset)
            run = replay if dtype == np.float64 else _replay_for_float32
            values, start = run(self._plan, self._steps, self._leaves, rows, self._start)
            intercept = np.atleast_1d(splits.model.intercept) + (start - self._start)
            return JaxModel(values[: splits.n_terms].astype(dtype), intercept.astype(dtype), splits)

    def _either(self, given: Any, own: Array) -> jax.Array:
        return self._kept(given.astype(own.dtype)) if isinstance(given, jax.core.Tracer) else jnp.asarray(own)

    def _kept(self, values: jax.Array) -> jax.Array:
        """Without the rows of weight zero, if it still has them."""
        return values[np.flatnonzero(self._rows.is_kept)] if values.ndim and len(values) > len(self._rows) else values


def _replay_for_float32(plan: Plan, steps: Step, leaves: Any, rows: Rows, start: Array) -> Any:
    """JAX runs a backward pass in the precision mode of that moment, so it too has to switch to float64."""

    @jax.custom_vjp
    def run(leaves: Any, rows: Rows) -> Any:
        return replay(plan, steps, leaves, rows, start)

    def forward(leaves: Any, rows: Rows) -> Any:
        with jax.enable_x64(True):
            return jax.vjp(lambda rows: replay(plan, steps, leaves, rows, start), rows)

    def backward(pull_back: Any, cotangents: Any) -> Any:
        with jax.enable_x64(True):
            return None, *pull_back(cotangents)

    run.defvjp(forward, backward)
    return run(leaves, rows)


def _stand_in(given: Any) -> Any:
    """Ones in place of what JAX is tracing, so that its shape can be checked."""
    return np.ones(given.shape, given.dtype) if isinstance(given, jax.core.Tracer) else given
