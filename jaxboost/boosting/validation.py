"""Following a fit on held-out rows."""

from typing import Any

import numpy as np

from jaxboost.arrays import Array
from jaxboost.boosting.metrics import as_metric
from jaxboost.cluster import Cluster
from jaxboost.data.binning import Bins, apply_bins
from jaxboost.data.dataset import Dataset, Targets
from jaxboost.errors import FitError
from jaxboost.model.links import Link, apply_link
from jaxboost.model.model import Model
from jaxboost.native.threads import thread_count
from jaxboost.objective.backends.cpu.scores import Scores
from jaxboost.objective.loss import Loss
from jaxboost.objective.objective import Step
from jaxboost.tree.routing import find_leaves
from jaxboost.tree.tree import Tree


class Judge:
    """An `eval_metric` bound to its rows. A `Loss` counts as a metric of the raw scores."""

    def __init__(self, metric: Any, targets: Targets, link: Link, n_threads: int) -> None:
        self._targets, self._link, self._n_threads = targets, link, n_threads
        self._metric = metric if isinstance(metric, Loss) else as_metric(metric)
        self._scores: Scores | None = None
        self.sign = -1.0 if getattr(self._metric, "greater_is_better", False) else 1.0

    def __call__(self, raw: Array, params: dict[str, Array]) -> float:
        """Judge raw scores, shape (n_rows,) or (n_rows, n_outputs)."""
        metric, by_output = self._metric, np.atleast_2d(raw.T)
        if not isinstance(metric, Loss):
            return metric(self._targets, raw if metric.raw else apply_link(self._link, raw, params), params)
        if self._scores is None:
            if metric.n_outputs != len(by_output):
                raise ValueError(
                    f"eval_metric has {metric.n_outputs} outputs but the loss has {len(by_output)}. Pass a function."
                )
            self._scores = Scores(metric, metric.select(self._targets), by_output, self._n_threads)
        self._scores.set_scores(by_output)
        self._scores.params |= {name: params[name] for name in self._scores.params.keys() & params.keys()}
        return self._scores.total_loss() / self._scores.total_weight


class Validation:
    """The held-out scores, kept up to date on the CPU, and the best round so far."""

    def __init__(self, rows: Dataset, loss: Loss, metric: Any, start: Model, bins: Bins, cluster: Cluster) -> None:
        n_threads = thread_count(start.n_jobs)
        try:
            table = start.schema.encode(rows.table)
        except ValueError as error:
            raise ValueError(f"In eval_set: {error}") from None
        self._scores = Scores(loss, rows.targets, start.raw_scores(table, rows.offset, start.n_rounds), n_threads)
        self._codes = apply_bins(table, bins, n_threads)
        self._judge = None if metric is None else Judge(metric, rows.targets.joined(cluster), loss.link, n_threads)
        self._cluster, self._total_weight = cluster, cluster.total(self._scores.total_weight)
        self._best_round: int | None = None
        self._best = np.inf
        if start.n_rounds:
            self.record(start.n_rounds - 1, [], start.params)

    def record(self, index: int, trees: list[Tree], params: dict[str, Array]) -> dict[str, float]:
        """Add one round's trees, and return its entries for the history."""
        scores = self._scores
        if trees:
            leaves = np.empty((len(trees), scores.n_rows), np.uint32)
            values = np.zeros((scores.n_outputs, max(len(tree.nodes) for tree in trees)))
            for tree, leaf_of_row in zip(trees, leaves, strict=True):
                find_leaves(tree, self._codes, leaf_of_row, scores.n_threads)
                values[tree.outputs, : len(tree.nodes)] = tree.values
            scores.move(Step(leaves, values))
        scores.params = params
        record = {"eval_loss": self._cluster.total(scores.total_loss()) / self._total_weight}
        badness = record["eval_loss"]
        if self._judge is not None:
            record["eval_metric"] = self._judge(self._cluster.join(scores.raw()), params)
            badness = self._judge.sign * record["eval_metric"]
        if badness < self._best:
            self._best_round, self._best = index, badness
        return record

    def require_best(self, record: dict[str, float]) -> int:
        """The best round so far, for early stopping. `record` is the latest round's."""
        if self._best_round is None:
            raise FitError(f"Early stopping needs a finite value on eval_set, but the first round gave {record}.")
        return self._best_round
