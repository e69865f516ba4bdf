"""What a method can measure on the held-out rows."""

import numpy as np

from jaxboost.arrays import Array
from jaxboost.backends.cpu.native.threads import thread_count
from jaxboost.backends.cpu.objective.scores import Scores
from jaxboost.boosting.ensemble import Term
from jaxboost.boosting.scoring import ScoredRows
from jaxboost.boosting.start import first_scores
from jaxboost.cluster import Cluster
from jaxboost.data.binning import BinnedTable
from jaxboost.data.dataset import Dataset
from jaxboost.model.model import Model
from jaxboost.objective.loss import Loss


class HeldOut:
    """The held-out scores, which lie on the CPU and which a `Scorer` moves. Sums cover every process."""

    def __init__(self, rows: Dataset, table: BinnedTable, loss: Loss, start: Model, cluster: Cluster) -> None:
        self.scores = Scores(loss, rows.targets, first_scores(start, rows), thread_count(start.n_jobs))
        self.rows = ScoredRows(self.scores, rows, table.by_column, start)
        self.cluster, self.total_weight = cluster, cluster.total(self.scores.total_weight)
        self._shares = self.scores.weights / self.total_weight

    def mean_loss(self) -> float:
        """The weighted mean loss."""
        return self.cluster.total(self.scores.total_loss()) / self.total_weight

    def slope(self, term: Term) -> Array:
        """The mean of g times each output's leaves, shape (n_outputs,)."""
        moves = np.take_along_axis(term.values, self.rows.leaves(term), axis=1)
        return self._mean(self.scores.per_row(None)[1] * moves)

    def mean_h(self) -> Array:
        """The mean of h, shape (n_outputs,)."""
        return self._mean(self.scores.per_row(None)[2])

    def _mean(self, values: Array) -> Array:
        return self.cluster.total(np.where(np.isfinite(values), values, 0.0) @ self._shares)
