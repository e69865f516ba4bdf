"""Between parameters as the user's pytrees, and as arrays by path."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import jax
import numpy as np

from jaxboost.arrays import Array
from jaxboost.data.checks import as_array
from jaxboost.params import SEPARATOR


def by_path(params: Mapping[str, Any] | None) -> dict[str, Array]:
    """Float64 arrays."""
    return {
        path: np.array(as_array(f"params[{path!r}]", leaf), np.float64)
        for name, tree in (params or {}).items()
        for path, leaf in _leaves(name, tree)[0]
    }


def shaped_like(params: Mapping[str, Any] | None, values: Mapping[str, Any]) -> dict[str, Any]:
    """Undo `by_path` for other values. Any that `params` lacks keep their names."""
    rest, trees = dict(values), {}
    for name, tree in (params or {}).items():
        leaves, structure = _leaves(name, tree)
        trees[name] = structure.unflatten([rest.pop(path) for path, _ in leaves])
    return trees | rest


def _leaves(name: str, tree: Any) -> tuple[list[tuple[str, Any]], Any]:
    found, structure = jax.tree.flatten_with_path(tree, _is_array)
    return [(SEPARATOR.join([name, *map(_step, path)]), leaf) for path, leaf in found], structure


def _step(key: Any) -> str:
    return str(key) if isinstance(key, jax.tree_util.SequenceKey) else jax.tree_util.keystr((key,), simple=True)


def _is_array(value: Any) -> bool:
    """A list of numbers is one array, and so is a list of such lists."""
    with suppress(TypeError, ValueError):
        return type(value) in (list, tuple) and np.asarray(value, np.float64).ndim > 0
    return False
