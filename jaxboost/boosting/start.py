"""Where a fit starts: at an intercept, or at an earlier model."""

from dataclasses import replace

import numpy as np

from jaxboost.arrays import Array
from jaxboost.backends.placement import Place
from jaxboost.cluster import Cluster
from jaxboost.data.checks import read_scores
from jaxboost.data.dataset import Dataset
from jaxboost.links import by_output
from jaxboost.model.model import Model
from jaxboost.model.resuming import extended
from jaxboost.objective.intercept import fit_intercept
from jaxboost.objective.loss import Loss
from jaxboost.objective.objective import Objective
from jaxboost.settings import Settings
from jaxboost.tree.constraints import obeys_interactions, obeys_monotone, read_interactions, read_monotone
from jaxboost.tree.ordered import OrderedColumns


def first_model(
    loss: Loss, rows: Dataset, settings: Settings, init_model: Model | None, cluster: Cluster
) -> tuple[Model, Dataset]:
    """The model before the first new round, whose intercept may be yet to be fitted, and the rows with its offset."""
    cluster.require_same({"having init_model": init_model is not None})
    if init_model is not None:
        model = _resumable(init_model, loss, settings)
        rows = rows.with_offset_like(model.schema.offset, "init_model was fitted with an offset. Pass offset= again")
        model = extended(model, rows.table, rows.offset_source, cluster)
        _require_settings_met(model, settings)
    else:
        intercept = 0.0 if isinstance(settings.intercept, str) else settings.intercept
        if np.shape(intercept) not in ((), (loss.n_outputs,)):
            raise ValueError(f"intercept must be one number, or one for each of the {loss.n_outputs} outputs.")
        model = _with_intercept(
            Model(rows.schema(settings, cluster), 0.0, []), np.full(loss.n_outputs, intercept, float)
        )
    return replace(model, link=loss.link, loss_name=loss.name, n_jobs=settings.n_jobs, chosen={}), rows


def first_objective(model: Model, loss: Loss, rows: Dataset, place: Place) -> Objective:
    """The objective at a model's scores, not yet evaluated."""
    objective = place.hold_loss(loss, rows.targets, first_scores(model, rows))
    objective.params |= model.flat_params
    objective.traced().require_dependence_on_f()
    if objective.cluster.size > 1 and len(set(objective.cluster.gather(objective.traced().fingerprint()))) > 1:
        raise ValueError(
            f"The loss {loss.name} is not the same function in every process. Look for a number in it that comes "
            "from a process's own rows, such as y.std(), and give all the same one."
        )
    return objective


def start_fit(model: Model, objective: Objective, rows: Dataset, needs_intercept: bool) -> Model:
    """Evaluate the objective, and return the model that it starts from."""
    if needs_intercept:
        model = _with_intercept(model, fit_intercept(objective, _offset_by_row(rows, model.n_outputs)))
        objective.set_scores(first_scores(model, rows))  # from scratch, to be exactly what `predict` will give
    if not model.param_history:
        constant = {
            name: np.broadcast_to(value, (model.n_rounds + 1, *value.shape)) for name, value in objective.params.items()
        }
        model = replace(model, param_history=constant)
    objective.refresh()
    objective.require_finite(f"At the start (round {model.n_rounds})")
    return model


def _with_intercept(model: Model, intercept: Array) -> Model:
    return replace(model, intercept=intercept if len(intercept) > 1 else intercept.item())


def _offset_by_row(rows: Dataset, n_outputs: int) -> Array | None:
    return None if rows.offset is None else read_scores("offset", rows.offset, len(rows), n_outputs).T


def first_scores(model: Model, rows: Dataset) -> Array:
    """A model's raw scores, shape (n_outputs, n_rows). Without trees, it needs none of X."""
    if not model.trees and rows.offset is None:  # spares a large table an array
        return np.broadcast_to(np.reshape(model.intercept, (-1, 1)), (model.n_outputs, len(rows)))
    return model.raw_scores(model.schema.encode(rows.table) if model.trees else rows.table, rows.offset, model.n_rounds)


def _resumable(model: Model, loss: Loss, settings: Settings) -> Model:
    if not isinstance(model, Model):
        raise TypeError(f"init_model must be a jb.Model, not {type(model).__name__}. For a file, use jb.load(path).")
    if not isinstance(settings.intercept, str) and np.any(settings.intercept != model.intercept):
        raise ValueError("init_model has an intercept of its own. Leave out intercept.")
    if model.n_outputs != loss.n_outputs:
        raise ValueError(
            f"init_model has {model.n_outputs} outputs but the loss has {loss.n_outputs}. They must agree."
        )
    if by_output(model.link, model.n_outputs) != by_output(loss.link, loss.n_outputs):
        raise ValueError(
            f"init_model has link={model.link!r} but the loss has link={loss.link!r}, under which the same trees "
            "would predict something else. Give the loss that link, or start a new model from "
            "offset=init_model.predict(X, raw=True)."
        )
    shapes = [
        {name: value.shape for name, value in params.items()} for params in (model.flat_params, loss.initial_params())
    ]
    if shapes[0] and shapes[0] != shapes[1]:
        raise ValueError(
            f"init_model learned params of shapes {shapes[0]} but the loss has {shapes[1]}. They must agree."
        )
    if model.trees and len(model.trees[0].values) != settings.values_per_leaf(loss.n_outputs):
        raise ValueError("init_model was fitted with another multi_strategy. Use the same one.")
    return model.truncated()


def _require_settings_met(model: Model, settings: Settings) -> None:
    """Refuse settings that the earlier trees break, since no later tree could mend that."""
    schema = model.schema
    if not schema.categories.keys() >= set(schema.indices(settings.categorical_features, "categorical_features")):
        raise ValueError("categorical_features names a column that init_model treats as numbers. Leave it out.")
    monotone = read_monotone(settings.monotone_constraints, schema, model.n_outputs)
    ordered, together = OrderedColumns(schema, monotone), read_interactions(settings.interaction_constraints, schema)
    for name, obeys in (
        ("monotone_constraints", lambda tree: obeys_monotone(tree, monotone) and ordered.are_kept_by(tree)),
        ("interaction_constraints", lambda tree: obeys_interactions(tree, together)),
    ):
        if getattr(settings, name) is not None and not all(map(obeys, model.trees)):
            raise ValueError(f"init_model has trees that break {name}. Fit it under them too, or start afresh.")
