"""A model's splits as padded arrays, and sending rows down them within JAX."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxboost.arrays import Array, TableLike, power_of_two_below
from jaxboost.backends.cpu.native.threads import thread_count, thread_map
from jaxboost.model.model import Model
from jaxboost.tree.routing import find_leaves


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class EncodedTable:
    """A table as one model reads it, shape (n_rows, n_columns). It is a pytree, and indexing selects rows."""

    bins: Any

    def __getitem__(self, rows: Any) -> EncodedTable:
        return EncodedTable(self.bins[rows])

    def __len__(self) -> int:
        return len(self.bins)


class Nodes(NamedTuple):
    """Fields of `Tree`, each of shape (n_terms, trees_per_term, n_nodes). The padding is leaves that no row reaches."""

    left: Any
    column: Any
    cut: Any
    missing_left: Any
    categorical: Any
    right_bins: Any  # with a last axis of bytes


class Splits:
    """All of a model but its leaf values and intercept."""

    def __init__(self, model: Model) -> None:
        self.model = model = model.truncated()
        self.n_terms, self._sizes = len(model.trees) // model.trees_per_term, np.diff(model.forest.starts)
        self.n_nodes = power_of_two_below(2 * int(self._sizes.max(initial=1)) - 1)  # so that like models share code
        self._leaf_type = np.min_scalar_type(self.n_nodes - 1)
        self._is_node = np.arange(self.n_nodes) < self._sizes[:, None]

    def by_term(self, by_node: Array) -> Array:
        """From the forest's nodes end to end, to shape (n_terms, trees_per_term, n_nodes, ...)."""
        padded = np.zeros((*self._is_node.shape, *by_node.shape[1:]), by_node.dtype)
        padded[self._is_node] = by_node
        return padded.reshape(self.n_terms, self.model.trees_per_term, *padded.shape[1:])

    def by_output(self, values: Array) -> Array:
        """From the forest's values, to shape (n_terms, n_outputs, n_nodes)."""
        return self.by_term(values.T).swapaxes(2, 3).reshape(self.n_terms, self.model.n_outputs, self.n_nodes)

    @cached_property
    def nodes(self) -> Nodes:
        """The trees' structure."""
        nodes, right_bins = self.model.forest.nodes, self.model.forest.right_bins
        fields = (nodes[name].astype(np.int32) for name in Nodes._fields[:-1])
        return Nodes(
            *map(self.by_term, (*fields, right_bins if right_bins.size else np.zeros((len(nodes), 1), np.uint8)))
        )

    @cached_property
    def parents(self) -> Array:
        """Each node's parent, shaped as in `Nodes`. That of the root, and of the padding, is zero."""
        parents, (*trees, nodes) = np.zeros_like(left := self.nodes.left), left.nonzero()
        for side in (0, 1):
            parents[*trees, left[*trees, nodes] + side] = nodes
        return parents

    @cached_property
    def depth(self) -> int:
        """Of the deepest leaf, which in breadth-first order is its tree's last node."""
        parents, node, depth = self.parents.reshape(-1, self.n_nodes), self._sizes - 1, 0
        while node.any():
            node, depth = parents[np.arange(len(node)), node], depth + 1
        return depth

    def leaves_of(self, by_column: Array, n_terms: int) -> Array:
        """Each binned row's leaves, shape (n_terms, trees_per_term, n_rows), with zeros for terms beyond the last."""
        model, n_rows = self.model, by_column.shape[1]
        leaves = np.zeros((n_terms * model.trees_per_term, n_rows), self._leaf_type)

        def find(index: int) -> None:
            find_leaves(model.forest.tree(index), by_column, found := np.empty(n_rows, np.uint32), 1)
            leaves[index] = found

        thread_map(find, range(len(model.trees)), thread_count(model.n_jobs))
        return leaves.reshape(n_terms, model.trees_per_term, n_rows)

    def leaves_in_jax(self, bins: jax.Array, n_terms: int) -> jax.Array:
        """The same, for bins of shape (n_rows, n_columns)."""
        leaves = jax.lax.map(lambda term: route(term, bins, self.depth).astype(self._leaf_type), self.nodes)
        return jnp.pad(leaves, [(0, n_terms - self.n_terms), (0, 0), (0, 0)])

    def encode(self, X: TableLike) -> EncodedTable:
        """Bin any table that the model can read."""
        return EncodedTable(self.model._codes(self.model._read(X)).T)

    def bins_in_jax(self, X: jax.Array | EncodedTable) -> jax.Array:
        """The bins of a JAX array of numbers, shape (..., n_columns)."""
        schema, given = self.model.schema, X.bins if isinstance(X, EncodedTable) else X
        if given.shape[-1:] != (schema.n_columns,):
            raise ValueError(f"X has shape {given.shape}, but the model has {schema.n_columns} columns.")
        if isinstance(X, EncodedTable):
            return jnp.asarray(given)
        texts = [
            column for column, labels in schema.categories.items() if not all(isinstance(at, Real) for at in labels)
        ]
        if others := [*texts, *schema.ranked, *(schema.times or ())]:
            raise TypeError(
                f"Column {schema.name(others[0])!r} holds text, times or large integers, which a JAX array cannot. "
                "Pass the table itself, or trees.encode(table)."
            )
        X = X.astype(jnp.result_type(X.dtype, jnp.float32))
        edges, limits = self._edges(X.dtype), self.model.forest.bins.n_bins - 1
        below = jax.vmap(lambda own, x: jnp.searchsorted(own, x, side="right"), (0, -1), -1)(edges, X)
        bins = jnp.where(jnp.isnan(X), 0, jnp.minimum(below, limits))
        for column, labels in schema.categories.items():  # a new label goes with the missing values
            own, values = np.array(labels or [np.nan], np.float64).astype(X.dtype), X[..., column]
            order = jnp.argsort(own)
            at = order[jnp.searchsorted(jnp.sort(own), values).clip(max=len(own) - 1)]
            bins = bins.at[..., column].set(jnp.where(jnp.asarray(own)[at] == values, at + 1, 0).astype(bins.dtype))
        return bins

    def _edges(self, dtype: Any) -> Array:
        """Shape (n_columns, most edges). They are rounded up, which keeps every comparison with a `dtype`."""
        bins = self.model.forest.bins
        counts = np.where(bins.categorical, 1, bins.n_bins - 1)
        places = np.arange(counts.max())
        exact = np.where(
            places < counts[:, None], bins.edges.take(bins.starts[:-1, None] + places, mode="clip"), np.inf
        )
        with np.errstate(over="ignore"):
            rounded = exact.astype(dtype)
        return np.where(rounded < exact, np.nextafter(rounded, np.inf, dtype=dtype), rounded)


def route(nodes: Nodes, bins: jax.Array, depth: int) -> jax.Array:
    """One term's leaves, shape (trees_per_term, ...), for bins of shape (..., n_columns)."""

    def find(tree: Nodes) -> jax.Array:
        def descend(_: int, at: jax.Array) -> jax.Array:
            code = jnp.take_along_axis(bins, tree.column[at][..., None], -1)[..., 0].astype(jnp.int32)
            is_marked = tree.right_bins[at, code >> 3].astype(jnp.int32) >> (code & 7) & 1 == 1
            is_above = jnp.where(code == 0, tree.missing_left[at] == 0, code > tree.cut[at])
            goes_right = jnp.where(tree.categorical[at], is_marked, is_above)
            return jnp.where(tree.left[at], tree.left[at] + goes_right, at)

        return jax.lax.fori_loop(0, depth, descend, jnp.zeros(bins.shape[:-1], jnp.int32))

    return jax.vmap(find)(nodes)


def look_up(values: jax.Array, leaves: jax.Array) -> jax.Array:
    """What one term adds, shape (n_outputs, ...). `values` has shape (n_outputs, n_nodes)."""
    leaves = leaves.astype(jnp.int32)
    if len(leaves) == 1:
        return values.at[:, leaves[0]].get(mode="promise_in_bounds", wrap_negative_indices=False)
    return jax.vmap(lambda own, at: own.at[at].get(mode="promise_in_bounds", wrap_negative_indices=False))(
        values, leaves
    )
