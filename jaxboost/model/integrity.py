"""Checking that a model from a file is sound, since kernels follow its indices without checks."""

from typing import Any

import numpy as np

from jaxboost.data.columns import TIME_KINDS
from jaxboost.data.schema import LAYOUTS, MAX_RANKS, Schema
from jaxboost.data.tables import MAX_COLUMNS
from jaxboost.links import check_link
from jaxboost.model.contents import Contents
from jaxboost.model.stages import Stages
from jaxboost.tree.tree import Tree

_CURVES = {"train_loss", "eval_loss", "eval_metric"}


def require(condition: Any, otherwise: str) -> None:
    """Raise a `ValueError` that says `otherwise`, unless the condition holds."""
    if not condition:
        raise ValueError(otherwise)


def check_model(model: Contents) -> None:
    """Refuse a model that `train` could not have made."""
    _check_schema(model.schema)
    _check_table_form(model.schema, model.n_outputs)
    require(model.n_outputs and np.isfinite(model.intercept).all(), "the intercept is not finite")
    n_values = len(model.trees[0].values) if model.trees else 1
    require(
        n_values in (1, model.n_outputs) and len(model.trees) * n_values % model.n_outputs == 0,
        "the trees do not fill whole rounds",
    )
    for index, tree in enumerate(model.trees):
        require(
            type(tree.output) is int and tree.output == index * n_values % model.n_outputs,
            f"tree {index} adds to the wrong output",
        )
        require(
            tree.values.shape == (n_values, len(tree.nodes)) and np.isfinite(tree.values).all(),
            f"tree {index} has bad leaf values",
        )
        require(not tree.values[:, ~tree.is_leaf].any(), f"tree {index} has a value at a split")
        _check_splits(tree, model.schema, f"tree {index}")
    if model.stages is not None:
        _check_stages(model, model.stages)
    if (provenance := model.provenance) is not None:
        require(
            {len(each) for each in provenance[-4:]} == {len(model.trees) // model.trees_per_term}
            and np.shape(provenance.monotone) in ((0,), (model.n_outputs, model.schema.n_columns)),
            "the provenance does not match the trees",
        )
    best = model.best_iteration
    require(
        best is None or (type(best) is int and 0 <= best < model.n_rounds), "best_iteration is not one of the rounds"
    )
    require(
        all(len(values) == model.n_rounds for values in model.history.values())
        and all(model.history[name].ndim == 1 for name in model.history.keys() & _CURVES),
        "the history has the wrong length",
    )
    for values in model.param_history.values():
        require(
            len(values) == model.n_rounds + 1 and np.isfinite(values).all(), "the learned parameters are incomplete"
        )
    require(
        all(values.shape == (model.n_rounds + 1, model.n_outputs) for values in model.method_state.values()),
        "the method's state is incomplete",
    )
    check_link(model.link, model.n_outputs, model.params)


def _check_stages(model: Contents, stages: Stages) -> None:
    for tree, values in zip(model.trees, stages.values, strict=True):
        is_sound = (
            values.shape == tree.values.shape and np.isfinite(values).all() and not values[:, ~tree.is_leaf].any()
        )
        require(is_sound, "a tree has bad values before its weight")
    counts = [stage.n_terms for stage in stages.rounds]
    require(
        all(type(count) is int for count in counts)
        and counts[:1] == [0]
        and counts == sorted(counts)
        and counts[-1] * model.trees_per_term == len(model.trees),
        "the stages do not match the trees",
    )
    for stage in stages.rounds:
        require(
            stage.intercept.shape == stage.scale.shape == (model.n_outputs,)
            and len(stage.weights) == len(set(stage.terms)) == len(stage.terms)
            and all(type(term) is int and 0 <= term < stage.n_terms for term in stage.terms)
            and all(np.isfinite(part).all() for part in (stage.intercept, stage.scale, stage.weights)),
            "a stage has impossible weights",
        )


def _check_schema(schema: Schema) -> None:
    names = schema.names
    require(
        type(schema.n_columns) is int and 0 < schema.n_columns <= MAX_COLUMNS, "the number of columns is impossible"
    )
    require(
        names is None
        or (
            isinstance(names, list)
            and all(isinstance(name, str) for name in names)
            and len(set(names)) == len(names) == schema.n_columns
        ),
        "the names do not match the columns",
    )
    labelled: list[tuple[int, Any]] = [*schema.categories.items(), *schema.ranked.items(), *schema.levels.items()]
    for column, labels in labelled:
        require(
            type(column) is int and 0 <= column < schema.n_columns, "labels are given for a column that does not exist"
        )
        is_plain = isinstance(labels, list) and all(isinstance(label, str | int | float) for label in labels)
        require(
            is_plain and len({label for label in labels if label == label}) == len(labels),
            f"the labels of column {column} are not distinct values",
        )
    known: list[list[Any]] = [*schema.categories.values(), *schema.ranked.values()]
    require(all(len(values) <= MAX_RANKS for values in known), "a column has too many labels")
    require(schema.categories.keys().isdisjoint(schema.ranked), "a column has both labels and ranks")
    for values in schema.ranked.values():
        require(
            values
            and all(type(value) is int and -(2**63) <= value < 2**64 for value in values)
            and values == sorted(values),
            "ranked values are not sorted integers",
        )


def _check_table_form(schema: Schema, n_outputs: int) -> None:
    for column, kind in (schema.times or {}).items():
        require(
            type(column) is int and 0 <= column < schema.n_columns and kind in TIME_KINDS,
            "a column's times are unknown",
        )
    for column, dtype in schema.label_types.items():
        require(column in schema.categories and isinstance(dtype, str), "a type is given for labels that do not exist")
    for column, levels in schema.levels.items():
        require(
            column in schema.categories and set(levels).issuperset(schema.categories[column]),
            f"the levels of column {column} lack some of its labels",
        )
    require(schema.layout in LAYOUTS, "the table's layout is unknown")
    offset = schema.offset
    require(
        isinstance(offset, bool)
        or (isinstance(offset, list) and len(offset) == n_outputs and all(isinstance(at, str | None) for at in offset)),
        "the offset's columns do not match the outputs",
    )


def _check_splits(tree: Tree, schema: Schema, name: str) -> None:
    at = np.flatnonzero(~tree.is_leaf)
    splits = tree.nodes[at]
    in_order = np.array_equal(splits["left"], 1 + 2 * np.arange(len(at))) and np.all(splits["left"] > at)
    require(len(tree.nodes) == 2 * len(at) + 1 and in_order, f"{name} has children that are out of place")
    require(np.all(tree.nodes["column"] < schema.n_columns), f"{name} splits on a column that does not exist")
    require(
        np.array_equal(splits["categorical"], np.isin(splits["column"], list(schema.categories))),
        f"{name} splits a column as the wrong kind",
    )
    require(not tree.nodes["categorical"][tree.is_leaf].any(), f"{name} has categories in a leaf")
    usable = (splits["threshold"] > -np.inf) | ((splits["threshold"] == -np.inf) & splits["missing_left"])
    require(usable.all(), f"{name} has an impossible threshold")
    for column, values in schema.ranked.items():
        ranks = splits["threshold"][(splits["column"] == column) & (splits["threshold"] > -np.inf)]
        require(np.all((ranks > -1) & (ranks <= len(values) - 1)), f"{name} splits at a rank that does not exist")
    covers = tree.nodes["cover"] if len(at) else np.ones(1)
    require(np.all((covers[1:] > 0) & (covers[1:] < np.inf)) and covers[0] > 0, f"{name} has a node without cover")
    require(not np.isnan(tree.nodes["gain"]).any(), f"{name} has a gain that is not a number")
