"""Checking that a model from a file is sound, since kernels follow its indices without checks."""

from typing import Any

import numpy as np

from jaxboost.data.schema import MAX_CATEGORIES, Schema
from jaxboost.data.tables import MAX_COLUMNS
from jaxboost.model.links import check_link
from jaxboost.model.model import Model
from jaxboost.tree.tree import Tree


def require(condition: Any, otherwise: str) -> None:
    """Raise a `ValueError` that says `otherwise`, unless the condition holds."""
    if not condition:
        raise ValueError(otherwise)


def check_model(model: Model) -> None:
    """Refuse a model that `train` could not have made."""
    _check_schema(model.schema)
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
        _check_splits(tree, model.schema, f"tree {index}")
    best = model.best_iteration
    require(
        best is None or (type(best) is int and 0 <= best < model.n_rounds), "best_iteration is not one of the rounds"
    )
    require(all(len(values) == model.n_rounds for values in model.history.values()), "the history has the wrong length")
    for values in model.param_history.values():
        require(
            len(values) == model.n_rounds + 1 and np.isfinite(values).all(), "the learned parameters are incomplete"
        )
    require(
        all(values.shape == (model.n_rounds + 1, model.n_outputs) for values in model.method_state.values()),
        "the method's state is incomplete",
    )
    check_link(model.link, model.n_outputs, model.params)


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
    labelled: list[tuple[int, Any]] = [*schema.categories.items(), *schema.ranked.items()]
    for column, labels in labelled:
        require(
            type(column) is int and 0 <= column < schema.n_columns, "labels are given for a column that does not exist"
        )
        is_plain = isinstance(labels, list) and all(isinstance(label, str | int | float) for label in labels)
        require(
            is_plain and len(set(labels)) == len(labels) <= MAX_CATEGORIES + 1,
            f"the labels of column {column} are not distinct values",
        )
    for values in schema.ranked.values():
        require(
            values
            and all(type(value) is int and -(2**63) <= value < 2**64 for value in values)
            and values == sorted(values),
            "ranked values are not sorted integers",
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
    require(
        np.all((tree.nodes["cover"][1:] > 0) & (tree.nodes["cover"][1:] < np.inf)), f"{name} has a node without cover"
    )
