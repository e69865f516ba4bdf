"""The fitted model."""

from collections.abc import Iterator
from functools import cached_property
from importlib import import_module
from itertools import islice, pairwise
from typing import Any

import numpy as np

from jaxboost.arrays import Array, TableLike
from jaxboost.backends.cpu.native.threads import thread_count
from jaxboost.data.binning import apply_bins
from jaxboost.data.checks import read_scores, require_same_order
from jaxboost.data.offsets import Offset, offset_like, read_offset
from jaxboost.data.tables import Table, read_table
from jaxboost.links import apply_link
from jaxboost.model.contents import Contents
from jaxboost.model.files import FilePath, read_file, save
from jaxboost.model.forest import Forest, pack
from jaxboost.model.format import VERSION, read_pickle, write_model
from jaxboost.model.inspection import importances, node_table
from jaxboost.model.shap import tree_shap
from jaxboost.model.xgboost_export import export_xgboost
from jaxboost.tree.routing import find_leaves


class Model(Contents):
    """An intercept plus trees. It holds no code, and predicts without JAX.

    Attributes
    ----------
    intercept : float, or array of shape (n_outputs,)
    trees : list of Tree
        In the order fitted, with the learning rate applied. Where later rounds reweight earlier trees, these
        and the intercept are as they were after the last round used.
    link : str or tuple of str
    history : dict of arrays, each with one entry per round
        `"train_loss"` and `"eval_loss"` are weighted means, taken after the round.
    best_iteration : int or None
        With early stopping, the index of the best round, which is the last one that is used.
    chosen : dict
        The settings that `n_estimators="auto"` chose. Adding them to the same call repeats the final fit.
    """

    def predict(self, X: TableLike, *, raw: bool = False, offset: Offset = None, n_rounds: int | None = None) -> Array:
        """Predict.

        Parameters
        ----------
        X : array, sparse matrix or data frame, shape (n_rows, n_columns)
        raw : bool
            Return the raw score f instead of passing it through the link.
        offset : array, shape (n_rows,) or (n_rows, n_outputs), or as in `Dataset`
            Added to the raw score. A model fitted with one needs one, unless it was a named column
            that X has too. 0 leaves it out.
        n_rounds : int, optional
            Use this many rounds. By default all, or those up to `best_iteration`.

        Returns
        -------
        array, shape (n_rows,) or (n_rows, n_outputs); (n_rows, n_classes) for an ordinal link
        """
        n_rounds = self._rounds_used(n_rounds)
        return self._finish(self.raw_scores(*self._read_with_offset(X, offset), n_rounds), raw, n_rounds)

    def staged_predict(
        self, X: TableLike, *, raw: bool = False, offset: Offset = None, n_rounds: int | None = None
    ) -> Iterator[Array]:
        """Yield what `predict` would return after one round, after two, and so on."""
        (table, offset), stages = self._read_with_offset(X, offset), self.all_stages()
        codes, n_threads = self._codes(table), thread_count(self.n_jobs)
        scores, leaves = self.raw_scores(table, offset, 0), np.empty(table.shape[0], np.uint32)
        weights, fixed = stages.weights(), scores.copy() if self.stages else scores
        for index, (before, after) in enumerate(islice(pairwise(weights), self._rounds_used(n_rounds)), 1):
            stage = stages.rounds[index]
            if self.stages:  # what is not trees, the offset and the intercept, is not scaled
                moved = (stage.intercept - stages.rounds[index - 1].intercept)[:, None]
                scores, fixed = fixed + stage.scale[:, None] * (scores - fixed) + moved, fixed + moved
            for term in stage.terms:
                added = after[term] - (stage.scale * before[term] if term < len(before) else 0.0)
                for number in range(term * self.trees_per_term, (term + 1) * self.trees_per_term):
                    find_leaves(self.forest.tree(number), codes, leaves, n_threads)
                    outputs = self.trees[number].outputs
                    scores[outputs] += (added[outputs, None] * stages.values[number])[:, leaves]
            is_last = self.stages and index == self._rounds_used(None)  # then it equals `predict` to the last bit
            yield self._finish(self.raw_scores(table, offset, index) if is_last else scores.copy(), raw, index)

    def apply(self, X: TableLike, *, n_rounds: int | None = None) -> Array:
        """Return each row's leaf in each tree, shape (n_rows, n_trees), as in `trees_table`."""
        codes = self._codes(self._read(X))
        found = np.empty((self.n_trees(self._rounds_used(n_rounds)), codes.shape[1]), np.uint32)
        for index, leaves in enumerate(found):
            find_leaves(self.forest.tree(index), codes, leaves, thread_count(self.n_jobs))
        return found.view(np.int32).T

    def trees_table(self) -> dict[str, Array]:
        """Describe every node, as columns of shape (n_nodes,) that `pandas.DataFrame` accepts."""
        counts = [self.n_trees(n_rounds + 1) for n_rounds in range(self.n_rounds)]
        return node_table(self.trees, self.schema, np.searchsorted(counts, np.arange(len(self.trees)), side="right"))

    def feature_importances(self, kind: str = "gain") -> Array:
        """Return each column's share of the total "gain", "split" count or "cover", shape (n_columns,)."""
        trees = [tree for tree in self.truncated().trees if self.stages is None or tree.values.any()]
        return importances(trees, self.schema.n_columns, kind)

    def shap_values(self, X: TableLike, *, n_rounds: int | None = None) -> Array:
        """Return exact TreeSHAP values, which add up to the raw score without any offset.

        The shape is (n_rows, n_columns + 1), or (n_rows, n_outputs, n_columns + 1). Columns are in
        training order, and the last is the bias.
        """
        model = self._as_of(n_rounds := self._rounds_used(n_rounds))
        values = tree_shap(
            model.forest, self.n_trees(n_rounds), self._read(X), self.n_outputs, thread_count(self.n_jobs)
        )
        values[:, :, -1] += model.intercept
        return values[:, 0] if self.n_outputs == 1 else values

    def explanation(self, X: TableLike, *, output: int = 0) -> Any:
        """Return one output's SHAP values as a `shap.Explanation`, for the shap package's plots."""
        import shap

        table, values = self._read(X), self.shap_values(X)
        values = values if self.n_outputs == 1 else values[:, output]
        numbers = np.empty(table.shape[::-1])
        table.read_block(0, numbers)
        shown = numbers.astype(object)
        for column, labels in self.schema.categories.items():
            shown[column] = np.array([*labels, None], object)[np.nan_to_num(numbers[column], nan=-1).astype(int)]
        names = [self.schema.name(column) for column in range(table.shape[1])]
        return shap.Explanation(values[:, :-1], values[:, -1], numbers.T, shown.T, feature_names=names)

    def to_jax(self) -> Any:
        """Return the rounds that `predict` uses as a `jb.JaxModel`, a pytree that `jit`, `vmap` and `grad` accept."""
        return import_module("jaxboost.differentiable.pytree").JaxModel.of(self)  # so that nothing else here loads JAX

    def save(self, path: FilePath) -> None:
        """Write the model as JSON, for `jb.load`. An existing file is replaced in one step."""
        save(self, path)

    def export_xgboost(
        self, path: FilePath, *, raw: bool = False, offset: int | None = None, sparse: bool | None = None
    ) -> None:
        """Write a JSON model that XGBoost 3.1 or later loads, or refuse if it would predict differently.

        Parameters
        ----------
        raw : bool
            Export the raw scores, which works for every link.
        offset : 0, optional
            Export a model that was fitted with an offset without it. XGBoost takes one as `base_margin`.
        sparse : bool, optional
            Whether XGBoost will get sparse matrices, whose absent entries it cannot tell from NaN. The
            file then reads both as zero. By default, whether the training table was sparse.
        """
        export_xgboost(self, path, raw, offset, sparse)

    def raw_scores(self, table: Table, offset: Any, n_rounds: int) -> Array:
        """Return the raw scores of an encoded table, shape (n_outputs, n_rows)."""
        model, scores = self._as_of(n_rounds), np.empty((self.n_outputs, table.shape[0]))
        scores.T[:] = model.intercept
        if offset is not None:
            scores += read_scores("offset", offset, table.shape[0], self.n_outputs)
        if n_trees := self.n_trees(n_rounds):
            model.forest.add_scores(table, n_trees, scores, thread_count(self.n_jobs))
        return scores

    def __repr__(self) -> str:
        leaves = sum(len(tree.nodes) + 1 for tree in self.trees) // 2
        parts = [f"loss={self.loss_name!r}"] if self.loss_name else []
        parts += [f"rounds={self.n_rounds}", f"leaves={leaves}", f"columns={self.schema.n_columns}"]
        parts += [f"outputs={self.n_outputs}"] if self.n_outputs > 1 else []
        parts += [f"link={self.link!r}"] if self.link != "identity" else []
        parts += [f"best_iteration={self.best_iteration}"] if self.best_iteration is not None else []
        used = self._rounds_used(None)
        parts += [
            f"{name}={self.history[name][used - 1]:.5g}"
            for name in ("train_loss", "eval_loss")
            if used and name in self.history
        ]
        parts += [f"chosen={self.chosen}"] if self.chosen else []
        return f"Model({', '.join(parts)})"

    def __getstate__(self) -> dict[str, Any]:
        return {"version": VERSION, "model": write_model(self), "n_jobs": self.n_jobs}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(read_pickle(state)), n_jobs=state["n_jobs"])

    @cached_property
    def forest(self) -> Forest:
        """The trees, packed for prediction."""
        return pack(self.trees, self.schema)

    def _read(self, X: TableLike) -> Table:
        return self.schema.encode(read_table(X))

    def _read_with_offset(self, X: TableLike, offset: Any) -> tuple[Table, Array | None]:
        table, refusal = read_table(X), "The model was fitted with an offset. Pass offset= for these rows"
        if offset is not None:
            require_same_order(X=X, offset=offset)
        return self.schema.encode(table), read_offset(offset_like(self.schema.offset, offset, table, refusal), table)[0]

    def _finish(self, scores: Array, raw: bool, n_rounds: int) -> Array:
        by_row = scores[0] if len(scores) == 1 else np.ascontiguousarray(scores.T)
        return by_row if raw else apply_link(self.link, by_row, self._params_after(n_rounds))

    def _codes(self, table: Table) -> Array:
        return apply_bins(table, self.forest.bins, thread_count(self.n_jobs))

    def _as_of(self, n_rounds: int) -> Model:
        """A model whose first trees have the values that they had after so many rounds."""
        return self if self.stages is None or n_rounds == self._rounds_used(None) else self.truncated(n_rounds)


def load(path: FilePath) -> Model:
    """Read a model that `Model.save` wrote. No code in the file is run, and JAX is not imported.

    Raises
    ------
    ValueError
        If the file is damaged, edited, or of a newer format.
    """
    return read_file(path, Model)[0]


Model.__module__ = "jaxboost"  # what a pickle refers to, so that this module can move
