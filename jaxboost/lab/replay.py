"""Stepping through a fitted model's rounds on its training rows."""

from collections.abc import Iterator

import numpy as np

from jaxboost.arrays import Array
from jaxboost.backends.cpu.native.threads import thread_count
from jaxboost.backends.cpu.objective.objective import CpuObjective
from jaxboost.data.binning import Bins
from jaxboost.data.dataset import Dataset
from jaxboost.model.model import Model
from jaxboost.objective.loss import Loss
from jaxboost.settings import Settings, integer
from jaxboost.tree.routing import find_leaves
from jaxboost.tree.tree import Tree


class Replay:
    """The scores before any round, and the step that the round took."""

    def __init__(self, loss: Loss, rows: Dataset, model: Model, settings: Settings) -> None:
        self.loss, self.rows, self.model, self.settings = loss, rows, model, settings
        self.table, self._n_threads = rows.binned(model.schema, settings), thread_count(settings.n_jobs)
        self.weights = np.ones(len(rows)) if rows.targets.weights is None else rows.targets.weights

    def before(self, index: int) -> CpuObjective:
        """The objective at the start of a round."""
        if not (accepted := integer(0, self.model.n_rounds - 1)).accepts(index):
            raise ValueError(f"round must be {accepted.words}, not {index!r}.")
        self.rows.require_unchanged()
        scores = self.model.raw_scores(self.model.schema.encode(self.rows.table), self.rows.offset, index)
        objective = CpuObjective(self.loss, self.rows.targets, scores, self._n_threads)
        objective.params = self.model.truncated(index).flat_params
        objective.refresh()
        return objective

    def trees(self, index: int) -> Iterator[tuple[int, Tree, Array]]:
        """A round's new trees as they were then, each with its index in the model and the leaf of each row."""
        model = self.model.truncated(index + 1) if self.model.stages else self.model
        for number in range(model.n_trees(index), model.n_trees(index + 1)):
            leaf, tree = np.empty(len(self.rows), np.uint32), model.trees[number]
            find_leaves(_with_cuts(tree, self.table.bins), self.table.by_column, leaf, self._n_threads)
            yield number, tree, leaf

    def only_tree(self, index: int, tool: str) -> tuple[Tree, Array]:
        """A round's one new tree, and the leaf of each row."""
        if len(trees := list(self.trees(index))) != 1:
            raise ValueError(f"{tool} studies a round that adds one tree, but round {index} adds {len(trees)}.")
        return trees[0][1:]

    def step(self, index: int, moves: list[Array] | None = None) -> Array:
        """What a round adds to the scores, shape (n_outputs, n_rows). `moves` may have each new tree's `move`."""
        if self.model.stages is None:
            return np.sum(moves or [self.move(tree, leaf) for _, tree, leaf in self.trees(index)], axis=0)
        table = self.model.schema.encode(self.rows.table)
        return self.model.raw_scores(table, None, index + 1) - self.model.raw_scores(table, None, index)

    def move(self, tree: Tree, leaf: Array) -> Array:
        """What one tree adds to the scores, shape (n_outputs, n_rows)."""
        move = np.zeros((self.model.n_outputs, len(leaf)))
        move[tree.outputs] = tree.values[:, leaf]
        return move

    def require_one_score_per_row(self, tool: str) -> None:
        """Refuse a study that needs leaves to be separate one-dimensional problems."""
        if self.loss.n_outputs > 1 or self.loss.scope != "row":
            raise ValueError(
                f"{tool} needs a loss of one row and one output. The report's rounds and remainder work for any loss."
            )


def _with_cuts(tree: Tree, bins: Bins) -> Tree:
    """The tree with its thresholds as bins, which a model does not keep when it is pickled."""
    nodes = tree.nodes.copy()
    for node in np.flatnonzero(~tree.is_leaf & ~nodes["categorical"]).tolist():
        column, threshold = nodes[["column", "threshold"]][node].item()
        nodes["cut"][node] = bins.edges[slice(*bins.starts[column : column + 2])].searchsorted(threshold)
    return tree._replace(nodes=nodes)
