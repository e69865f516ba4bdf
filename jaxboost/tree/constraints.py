"""Monotone and interaction constraints."""

from collections.abc import Mapping
from itertools import chain, islice
from typing import Any

import numpy as np

from jaxboost.arrays import Array
from jaxboost.backends.cpu.native.jit import allocating_kernel
from jaxboost.data.schema import Schema
from jaxboost.tree.tree import Tree


def read_monotone(given: Any, schema: Schema, n_outputs: int) -> Array:
    """Return each column's direction for each output, shape (n_outputs, n_columns), of -1, 0 and 1."""
    directions = np.zeros((n_outputs, schema.n_columns), np.int64)
    if given is None:
        return directions
    if isinstance(given, Mapping):
        columns, given = schema.indices(given, "monotone_constraints"), list(given.values())
    elif len(given) == schema.n_columns:
        columns = list(range(schema.n_columns))
    else:
        raise ValueError(
            f"monotone_constraints has {len(given)} entries but X has {schema.n_columns} columns. "
            "Give one for each, or a dict."
        )
    for index, direction in zip(columns, given, strict=True):
        own = np.array(direction, object)
        if own.shape not in ((), (n_outputs,)) or not all(each in (-1, 0, 1) for each in own.flat):
            raise ValueError(
                f"monotone_constraints gives {direction!r} for {schema.name(index)!r}. Use -1, 0 or 1"
                + (f", or one of those for each of the {n_outputs} outputs." if n_outputs > 1 else ".")
            )
        if own.any() and index in schema.categories and index not in schema.ordered:
            raise ValueError(
                f"monotone_constraints names {schema.name(index)!r}, whose categories have no "
                "order. Make it an ordered categorical, or encode it as numbers."
            )
        directions[:, index] = own
    return directions


def read_interactions(given: Any, schema: Schema) -> Array:
    """Return the sets of columns that may share a path, as booleans, shape (n_sets, n_columns)."""
    if given is None:
        return np.zeros((0, schema.n_columns), bool)
    if any(np.isscalar(columns) for columns in given):
        raise ValueError(f"interaction_constraints must be a list of lists of columns, not {given!r}.")
    found = iter(schema.indices(chain(*given), "interaction_constraints"))
    sets = [list(islice(found, len(columns))) for columns in given]
    sets += [[column] for column in sorted(set(range(schema.n_columns)).difference(*sets))]
    together = np.zeros((len(sets), schema.n_columns), bool)
    for members, columns in zip(together, sets, strict=True):
        members[columns] = True
    return together


def obeys_monotone(tree: Tree, directions: Array) -> bool:
    """Whether a tree could have been grown under these directions, shape (n_outputs, n_columns)."""
    clipped = tree.values.copy()
    for own, values in zip(directions[tree.outputs], clipped, strict=True):
        enforce_monotone(tree.nodes, own, values)
    return np.array_equal(clipped, tree.values)


def obeys_interactions(tree: Tree, together: Array) -> bool:
    """Whether each path's columns lie in one of the sets, shape (n_sets, n_columns)."""
    holds_path = np.ones((len(tree.nodes), len(together)), bool)
    for node in np.flatnonzero(~tree.is_leaf).tolist():
        left, column = tree.nodes[["left", "column"]][node].item()
        holds_path[left : left + 2] = holds_path[node] & together[:, column]
    return bool(holds_path.any(axis=1).all())


@allocating_kernel
def enforce_monotone(nodes: Array, directions: Array, values: Array) -> None:
    """Clip one output's leaves so that they obey every monotone split, whatever rule set them.

    Where the two sides of such a split overlap, they meet in the middle of the overlap.
    """
    lowest, highest = values.copy(), values.copy()
    for index in range(len(nodes) - 1, -1, -1):
        left = np.int64(nodes[index].left)
        if left:
            lowest[index], highest[index] = min(lowest[left], lowest[left + 1]), max(highest[left], highest[left + 1])
    floor, ceiling = np.full(len(nodes), -np.inf), np.full(len(nodes), np.inf)
    for index in range(len(nodes)):
        left, direction = np.int64(nodes[index].left), directions[nodes[index].column]
        if not left:
            values[index] = min(max(values[index], floor[index]), ceiling[index])
            continue
        floor[left : left + 2], ceiling[left : left + 2] = floor[index], ceiling[index]
        if direction:
            lower, upper = left + (direction < 0), left + (direction > 0)
            middle = min(max(highest[lower] / 2 + lowest[upper] / 2, floor[index]), ceiling[index])
            ceiling[lower] = floor[upper] = middle
