"""A model as plain lists and dicts, in each version of the format. docs/files.md describes them."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxboost.arrays import Array
from jaxboost.data.labels import Label
from jaxboost.data.schema import DENSE, Schema
from jaxboost.model.contents import Contents
from jaxboost.model.inspection import categories_sent, right_bins_of
from jaxboost.model.integrity import require
from jaxboost.model.provenance import ARGUMENTS, MOST_ARGUMENTS, Provenance, Rule
from jaxboost.model.stages import Stage, Stages
from jaxboost.tree.tree import NODE, Tree

VERSION = 2

_NODE_FIELDS = ("left", "column", "missing_left", "threshold", "gain", "cover")
_PER_ROUND = ("history", "param_history", "method_state")
_UNKNOWN_IN_VERSION_1: dict[str, Any] = {
    "times": None,
    "label_types": [],
    "levels": [],
    "layout": DENSE,
    "offset": False,
}


def write_model(model: Contents) -> dict[str, Any]:
    """The content of a file's `model`, in the current version."""
    schema = model.schema
    return (
        {
            "loss": model.loss_name,
            "link": model.link,
            "intercept": _write_array(np.atleast_1d(model.intercept)),
            "best_iteration": model.best_iteration,
            "n_columns": schema.n_columns,
            "names": schema.names,
            "categories": _write_labels(schema.categories),
            "ranked": list(schema.ranked.items()),
            "times": None if schema.times is None else list(schema.times.items()),
            "label_types": list(schema.label_types.items()),
            "levels": _write_labels(schema.levels),
            "layout": schema.layout,
            "offset": schema.offset,
            **{
                part: {name: _write_array(values) for name, values in getattr(model, part).items()}
                for part in _PER_ROUND
            },
            "trees": [_write_tree(tree, schema) for tree in model.trees],
        }
        | ({"stages": _write_stages(model.stages)} if model.stages else {})
        | ({"provenance": _write_provenance(model.provenance)} if model.provenance else {})
        | ({"chosen": model.chosen} if model.chosen else {})
    )


def require_known(version: Any) -> None:
    """Refuse a version that a later release wrote."""
    require(
        type(version) is int and 1 <= version <= VERSION,
        f"it has format version {version!r}, and this release reads 1 to {VERSION}; upgrade jaxboost-trees",
    )


def read_model(body: Mapping[str, Any], version: int) -> Contents:
    """Undo `write_model`, of this release or an earlier one."""
    require_known(version)
    if version == 1:
        body = {**body, **_UNKNOWN_IN_VERSION_1}
    schema = Schema(
        body["n_columns"],
        body["names"],
        _read_labels(body["categories"]),
        dict(body["ranked"]),
        None if body["times"] is None else dict(body["times"]),
        dict(body["label_types"]),
        _read_labels(body["levels"]),
        body["layout"],
        body["offset"],
    )
    intercept, link = _read_array(body["intercept"]).astype(np.float64), body["link"]
    require(intercept.ndim == 1, "the intercept is not a list of numbers")
    per_round: dict[str, Any] = {
        part: {name: _read_array(values) for name, values in body[part].items()} for part in _PER_ROUND
    }
    return Contents(
        schema,
        float(intercept[0]) if len(intercept) == 1 else intercept,
        [_read_tree(tree, schema) for tree in body["trees"]],
        link if isinstance(link, str) else tuple(link),
        best_iteration=body["best_iteration"],
        loss_name=str(body["loss"]),
        stages=_read_stages(body["stages"]) if "stages" in body else None,
        chosen=dict(body.get("chosen", {})),
        provenance=_read_provenance(body["provenance"], len(intercept)) if "provenance" in body else None,
        **per_round,
    )


def read_pickle(state: Mapping[str, Any]) -> Contents:
    """The model in a pickle. Those of version 1 hold its fields, and later ones the content of a file."""
    if "version" in state:
        return read_model(state["model"], state["version"])
    return Contents(**{**state, "schema": Schema(**vars(state["schema"]), times=None)})


def _write_array(values: Array) -> Any:
    """JSON has no NaN or infinity, so those are written as text."""
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        return np.where(np.isfinite(values), values.astype(object), values.astype(str)).tolist()
    return values.tolist()


def _read_array(content: Any) -> Array:
    values = np.array(content)
    require(values.dtype.kind in "biufU" and values.ndim > 0, "an array holds something other than numbers")
    return np.array(content, object).astype(np.float64) if values.dtype.kind == "U" else values


def _write_labels(by_column: dict[int, list[Label]]) -> list[Any]:
    def write(label: Label) -> Any:
        return {"number": str(label)} if isinstance(label, float) and not math.isfinite(label) else label

    return [[column, list(map(write, labels))] for column, labels in by_column.items()]


def _read_labels(content: Any) -> dict[int, list[Label]]:
    return {
        column: [float(label["number"]) if isinstance(label, dict) else label for label in labels]
        for column, labels in content
    }


def _write_stages(stages: Stages) -> dict[str, Any]:
    rounds = [{name: np.asarray(part).tolist() for name, part in stage._asdict().items()} for stage in stages.rounds]
    return {"values": list(map(_write_array, stages.values)), "rounds": rounds}


def _read_stages(content: Mapping[str, Any]) -> Stages:
    def read(stage: Mapping[str, Any]) -> Stage:
        intercept, scale, weights = (np.array(stage[name], np.float64) for name in ("intercept", "scale", "weights"))
        return Stage(stage["n_terms"], intercept, scale, list(stage["terms"]), weights.reshape(-1, intercept.size))

    return Stages([np.array(values, np.float64) for values in content["values"]], list(map(read, content["rounds"])))


def _write_provenance(provenance: Provenance) -> dict[str, Any]:
    distinct = {rule: index for index, rule in enumerate(dict.fromkeys(provenance.rules))}
    return provenance._asdict() | {
        "distinct_rules": [rule._asdict() for rule in distinct],
        "rules": [distinct[rule] for rule in provenance.rules],
        "numbers": _write_array(provenance.numbers),
    }


def _read_provenance(content: Mapping[str, Any], n_outputs: int) -> Provenance:
    distinct, fields = (
        [Rule(**rule) for rule in content["distinct_rules"]],
        {name: content[name] for name in Provenance._fields},
    )
    fields["numbers"] = _read_array(content["numbers"]).astype(float).reshape(-1, ARGUMENTS + MOST_ARGUMENTS, n_outputs)
    fields["rules"] = [distinct[index] for index in content["rules"]]
    return Provenance(**fields)


def _write_tree(tree: Tree, schema: Schema) -> dict[str, Any]:
    categorical = np.flatnonzero(tree.nodes["categorical"]).tolist()
    return {
        "output": int(tree.output),
        **{name: _write_array(tree.nodes[name]) for name in _NODE_FIELDS},
        "values": _write_array(tree.values),
        "against_missing": [
            [node, categories_sent(tree, node, schema, right=tree.nodes["missing_left"][node])] for node in categorical
        ],
    }


def _read_tree(content: Mapping[str, Any], schema: Schema) -> Tree:
    nodes = np.zeros(len(content["left"]), NODE)
    for name in _NODE_FIELDS:
        values = _read_array(content[name])
        fits = NODE[name].kind == "f" or (
            values.dtype.kind in "bi" and np.array_equal(values.astype(NODE[name]), values)
        )
        require(values.shape == nodes.shape and fits, f"a tree's {name!r} has the wrong length or an impossible entry")
        nodes[name] = values
    right_bins = np.zeros((len(nodes), schema.n_category_bytes), np.uint8)
    for node, positions in content["against_missing"]:
        require(type(node) is int and 0 <= node < len(nodes), "a categorical split names a node that does not exist")
        n_labels = len(schema.categories.get(int(nodes["column"][node]), ()))
        require(
            all(type(position) is int and 0 <= position < n_labels for position in positions),
            "a split names a category that does not exist",
        )
        right_bins[node] = right_bins_of(positions, nodes["missing_left"][node], schema)
        nodes["categorical"][node] = True
    return Tree(nodes, _read_array(content["values"]).astype(np.float64), right_bins, content["output"])
