"""Where a fit starts: at an intercept, or at an earlier model."""

from dataclasses import replace

import numpy as np

from jaxboost.boosting.method import Method
from jaxboost.data.dataset import Dataset
from jaxboost.model.model import Model
from jaxboost.native.threads import thread_count
from jaxboost.objective.backends.cpu.objective import CpuObjective
from jaxboost.objective.intercept import fit_intercept
from jaxboost.objective.loss import Loss
from jaxboost.objective.objective import Objective
from jaxboost.settings import Settings


def start_fit(
    loss: Loss, rows: Dataset, method: Method, settings: Settings, init_model: Model | None
) -> tuple[Model, Objective]:
    """Return the model before the first new round, and the objective at its scores."""
    if init_model is None:
        model = Model(rows.schema(settings), np.zeros(loss.n_outputs), [])
    else:
        model = _resumable(init_model, loss, method, settings)
    table = model.schema.encode(rows.table) if model.trees else rows.table
    objective = CpuObjective(
        loss, rows.targets, model.raw_scores(table, rows.offset, model.n_rounds), thread_count(settings.n_jobs)
    )
    objective.params |= model.params
    objective.traced().require_dependence_on_f()
    if init_model is None:
        if not isinstance(settings.intercept, str):
            if np.shape(settings.intercept) not in ((), (loss.n_outputs,)):
                raise ValueError(f"intercept must be one number, or one for each of the {loss.n_outputs} outputs.")
            model.intercept[:] = settings.intercept
        elif method.leaves != "vote":  # a committee of votes starts from nothing
            model.intercept[:] = fit_intercept(objective)
        # From scratch, so that these scores are exactly what `predict` will give.
        objective.set_scores(model.raw_scores(table, rows.offset, 0))
        model = replace(model, intercept=model.intercept if loss.n_outputs > 1 else float(model.intercept[0]))
    if not model.param_history:
        constant = {
            name: np.broadcast_to(value, (model.n_rounds + 1, *value.shape)) for name, value in objective.params.items()
        }
        model = replace(model, param_history=constant)
    objective.refresh()
    objective.require_finite(f"At the start (round {model.n_rounds})")
    return replace(model, link=loss.link, loss_name=loss.name, n_jobs=settings.n_jobs), objective


def _resumable(model: Model, loss: Loss, method: Method, settings: Settings) -> Model:
    if not isinstance(model, Model):
        raise TypeError(f"init_model must be a jb.Model, not {type(model).__name__}. For a file, use jb.load(path).")
    if not isinstance(settings.intercept, str) and np.any(settings.intercept != model.intercept):
        raise ValueError("init_model has an intercept of its own. Leave out intercept.")
    if model.n_outputs != loss.n_outputs:
        raise ValueError(
            f"init_model has {model.n_outputs} outputs but the loss has {loss.n_outputs}. They must agree."
        )
    shapes = [{name: value.shape for name, value in params.items()} for params in (model.params, loss.initial_params())]
    if shapes[0] and shapes[0] != shapes[1]:
        raise ValueError(
            f"init_model learned params of shapes {shapes[0]} but the loss has {shapes[1]}. They must agree."
        )
    if model.trees and len(model.trees[0].values) != method.values_per_leaf(loss.n_outputs, settings):
        raise ValueError("init_model was fitted with another multi_strategy. Use the same one.")
    declared = () if settings.categorical_features is None else settings.categorical_features
    if any(model.schema.index(column, "categorical_features") not in model.schema.categories for column in declared):
        raise ValueError("categorical_features names a column that init_model treats as numbers. Leave it out.")
    return model.truncated()
