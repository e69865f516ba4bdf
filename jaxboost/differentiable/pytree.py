"""A model as a pytree."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxboost.arrays import TableLike
from jaxboost.data.tables import Table
from jaxboost.differentiable.splits import EncodedTable, Nodes, Splits, look_up, route
from jaxboost.model.model import Model


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class JaxModel:
    """A model whose leaf values are JAX arrays, in the caller's precision. `jit`, `vmap` and `grad` accept it.

    Attributes
    ----------
    values : array, shape (n_terms, n_outputs, n_nodes)
        What each leaf adds to the raw score, with nodes as in `Model.apply`. No row reaches the other entries.
    intercept : array, shape (n_outputs,)
    """

    values: jax.Array
    intercept: jax.Array
    splits: Splits = field(metadata={"static": True})

    @classmethod
    def of(cls, model: Model) -> JaxModel:
        """What `Model.to_jax` returns."""
        splits = splits_of(model)
        model = splits.model
        return cls(
            jnp.asarray(splits.by_output(model.forest.values)),
            jnp.atleast_1d(jnp.asarray(model.intercept, float)),
            splits,
        )

    def __call__(self, X: TableLike | jax.Array | EncodedTable, offset: Any = None) -> jax.Array:
        """The raw scores, shape (n_rows,) or (n_rows, n_outputs).

        X is any table that `Model.predict` takes, a JAX array of shape (..., n_columns), or a result of `encode`.
        `offset` is as in `Model.predict`, or a JAX array.
        """
        splits, model = self.splits, self.splits.model
        if not isinstance(X, jax.Array | EncodedTable):
            table, read = model._read_with_offset(X, 0 if isinstance(offset, jax.Array) else offset)
            return self.raw_scores(table, offset if isinstance(offset, jax.Array) else read)
        if offset is None and model.schema.offset:
            raise ValueError("The model was fitted with an offset. Pass offset= for these rows, or offset=0.")
        return self._finish(_route_and_add(self.values, splits.nodes, splits.bins_in_jax(X), splits.depth), offset)

    def raw_scores(self, table: Table, offset: Any) -> jax.Array:
        """The same for a table that the model's schema has encoded."""
        leaves = self.splits.leaves_of(self.splits.model._codes(table), self.splits.n_terms)
        return self._finish(_add_terms(self.values, leaves), offset)

    def encode(self, X: TableLike) -> EncodedTable:
        """A table of any kind as a pytree of integers, which can pass through `jit` and be indexed by row."""
        return self.splits.encode(X)

    def to_model(self) -> Model:
        """A `Model` with these values, in which each term is a round. It has no history."""
        model, values, intercept = self.splits.model, np.array(self.values, float), np.array(self.intercept, float)
        by_tree = [
            values[index // model.trees_per_term, tree.outputs, : len(tree.nodes)]
            for index, tree in enumerate(model.trees)
        ]
        trees = [
            tree._replace(values=np.where(tree.is_leaf, own, 0.0))
            for tree, own in zip(model.trees, by_tree, strict=True)
        ]
        if not (np.isfinite(intercept).all() and all(np.isfinite(tree.values).all() for tree in trees)):
            raise ValueError("Some leaf values are NaN or infinite. Look for a step that diverged.")
        return Model(
            model.schema,
            intercept if len(intercept) > 1 else intercept.item(),
            trees,
            model.link,
            param_history={
                name: np.repeat([value], len(values) + 1, axis=0) for name, value in model.flat_params.items()
            },
            loss_name=model.loss_name,
            n_jobs=model.n_jobs,
        )

    def _finish(self, by_output: jax.Array, offset: Any) -> jax.Array:
        scores = jnp.moveaxis(by_output, 0, -1) + self.intercept
        scores = scores[..., 0] if len(by_output) == 1 else scores
        if offset is None:
            return scores
        offset = jnp.asarray(offset, scores.dtype)
        if offset.shape not in ((), scores.shape, (*scores.shape, 1)):
            raise ValueError(
                f"offset must be one number, or have the scores' shape {scores.shape}, not {offset.shape}."
            )
        return scores + (offset.reshape(scores.shape) if offset.ndim else offset)

    def __repr__(self) -> str:
        return f"JaxModel(terms={self.splits.n_terms}, outputs={self.splits.model.n_outputs})"


def splits_of(model: Model) -> Splits:
    """One object for each model, so that its pytrees have one structure."""
    if "splits" not in vars(model):
        vars(model)["splits"] = Splits(replace(model))  # of a copy, or the two would keep each other alive
    return vars(model)["splits"]


@jax.jit
def _add_terms(values: jax.Array, leaves: jax.Array) -> jax.Array:
    """The sum of the terms at known leaves, shape (n_outputs, n_rows)."""
    zeros = jnp.zeros((values.shape[1], leaves.shape[2]), values.dtype)
    return jax.lax.scan(jax.checkpoint(lambda total, term: (total + look_up(*term), None)), zeros, (values, leaves))[0]


@partial(jax.jit, static_argnames="depth")
def _route_and_add(values: jax.Array, nodes: Nodes, bins: jax.Array, depth: int) -> jax.Array:
    @jax.checkpoint
    def add(total: jax.Array, term: Any) -> tuple[jax.Array, None]:
        return total + look_up(term[0], route(term[1], bins, depth)), None

    return jax.lax.scan(add, jnp.zeros((values.shape[1], *bins.shape[:-1]), values.dtype), (values, nodes))[0]
