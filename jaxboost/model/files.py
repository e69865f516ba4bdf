"""Saving and loading models as JSON, which holds no code. docs/files.md describes the format."""

import hashlib
import json
import math
import os
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxboost.arrays import Array
from jaxboost.data.schema import Schema
from jaxboost.model.inspection import categories_sent
from jaxboost.model.integrity import check_model, require
from jaxboost.model.model import Model
from jaxboost.tree.tree import NODE, Tree

FORMAT, VERSION = "jaxboost", 1
FilePath = str | os.PathLike[str]

_NODE_FIELDS = ("left", "column", "missing_left", "threshold", "gain", "cover")
_PER_ROUND = ("history", "param_history", "method_state")


def write_atomically(path: FilePath, text: str) -> None:
    """Replace a file in one step, so that a failure leaves the old one whole."""
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}")
    try:
        with draft.open("x", encoding="utf-8") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def save(model: Model, path: FilePath) -> None:
    """Write a model to a file."""
    schema = model.schema
    body = {
        "loss": model.loss_name,
        "link": model.link,
        "intercept": _write_array(np.atleast_1d(model.intercept)),
        "best_iteration": model.best_iteration,
        "n_columns": schema.n_columns,
        "names": schema.names,
        "categories": [
            [column, [_write_label(label) for label in labels]] for column, labels in schema.categories.items()
        ],
        "ranked": list(schema.ranked.items()),
        **{part: {name: _write_array(values) for name, values in getattr(model, part).items()} for part in _PER_ROUND},
        "trees": [_write_tree(tree, schema) for tree in model.trees],
    }
    write_atomically(
        path, _dump({"format": FORMAT, "version": VERSION, "sha256": checksum(body), "model": body}) + "\n"
    )


def load(path: FilePath) -> Model:
    """Read a model that `Model.save` wrote. No code in the file is run, and JAX is not imported.

    Raises
    ------
    ValueError
        If the file is damaged, edited, or of a newer format.
    """
    content = Path(path).read_bytes()
    try:
        document = json.loads(content)
        require(isinstance(document, dict) and document.get("format") == FORMAT, "it is not a jaxboost model")
        version = document["version"]
        require(
            version == VERSION,
            f"it has format version {version!r}, and this release reads {VERSION}; upgrade jaxboost-trees",
        )
        require(document["sha256"] == checksum(document["model"]), "its checksum differs, so it was edited or damaged")
        model = _read_model(document["model"])
        check_model(model)
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as error:
        reason = (
            f"it is cut short or not JSON ({error})"
            if isinstance(error, json.JSONDecodeError | UnicodeError)
            else error
        )
        reason = f"it lacks {error}" if isinstance(error, KeyError) else reason
        raise ValueError(
            f"Cannot load {os.fspath(path)!r}: {reason}. Restore the file, or save the model again."
        ) from None
    return model


def checksum(body: Any) -> str:
    """A digest of the model's content, whatever the layout of its text."""
    return hashlib.sha256(_dump(body, sort_keys=True).encode()).hexdigest()


def _dump(content: Any, sort_keys: bool = False) -> str:
    return json.dumps(content, separators=(",", ":"), allow_nan=False, sort_keys=sort_keys)


def _write_array(values: Array) -> Any:
    """JSON has no NaN or infinity, so those are written as text."""
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        return np.where(np.isfinite(values), values.astype(object), values.astype(str)).tolist()
    return values.tolist()


def _read_array(content: Any) -> Array:
    values = np.array(content)
    require(values.dtype.kind in "biufU" and values.ndim > 0, "an array holds something other than numbers")
    return np.array(content, object).astype(np.float64) if values.dtype.kind == "U" else values


def _write_label(label: Any) -> Any:
    return {"number": str(label)} if isinstance(label, float) and math.isinf(label) else label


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


def _read_model(body: Mapping[str, Any]) -> Model:
    categories = {
        column: [float(label["number"]) if isinstance(label, dict) else label for label in labels]
        for column, labels in body["categories"]
    }
    schema = Schema(body["n_columns"], body["names"], categories, dict(body["ranked"]))
    intercept, link = _read_array(body["intercept"]).astype(np.float64), body["link"]
    require(intercept.ndim == 1, "the intercept is not a list of numbers")
    n_bytes = -(-max((max(len(labels), 1) + 1 for labels in categories.values()), default=0) // 8)
    per_round: dict[str, Any] = {
        part: {name: _read_array(values) for name, values in body[part].items()} for part in _PER_ROUND
    }
    return Model(
        schema,
        float(intercept[0]) if len(intercept) == 1 else intercept,
        [_read_tree(tree, schema, n_bytes) for tree in body["trees"]],
        link if isinstance(link, str) else tuple(link),
        best_iteration=body["best_iteration"],
        loss_name=str(body["loss"]),
        **per_round,
    )


def _read_tree(content: Mapping[str, Any], schema: Schema, n_bytes: int) -> Tree:
    nodes = np.zeros(len(content["left"]), NODE)
    for name in _NODE_FIELDS:
        values = _read_array(content[name])
        fits = NODE[name].kind == "f" or (
            values.dtype.kind in "bi" and np.array_equal(values.astype(NODE[name]), values)
        )
        require(values.shape == nodes.shape and fits, f"a tree's {name!r} has the wrong length or an impossible entry")
        nodes[name] = values
    right_bins = np.zeros((len(nodes), n_bytes), np.uint8)
    for node, positions in content["against_missing"]:
        require(type(node) is int and 0 <= node < len(nodes), "a categorical split names a node that does not exist")
        n_labels = len(schema.categories.get(int(nodes["column"][node]), ()))
        require(
            all(type(position) is int and 0 <= position < n_labels for position in positions),
            "a split names a category that does not exist",
        )
        against = np.isin(np.arange(8 * n_bytes) - 1, positions)
        right_bins[node] = np.packbits(against == nodes["missing_left"][node], bitorder="little")
        nodes["categorical"][node] = True
    return Tree(nodes, _read_array(content["values"]).astype(np.float64), right_bins, content["output"])
