"""Early stopping: which round is the best so far, and whether patience has run out."""

import math

import numpy as np

from jaxboost.arrays import Array
from jaxboost.cluster import Cluster


class Stopping:
    """Follows a held-out value. Each process has the `weights` of its own held-out rows, shape (n_rows,).

    Attributes
    ----------
    best_round : int or None
        None until a round has been judged.
    best : float
        That round's value, of which less is better.
    losses : array, shape (n_rows,)
        That round's loss on each row.
    """

    def __init__(self, patience: float, weights: Array, cluster: Cluster) -> None:
        self.patience, self._weights, self._cluster = patience, weights, cluster
        self.best_round: int | None = None
        self.best, self.losses = math.inf, np.zeros(len(weights))
        self._n_no_better = self._n_unjudged = 0

    @property
    def has_run_out(self) -> bool:
        """Whether the fit should end."""
        return self._n_no_better >= self.patience

    @property
    def lacks_a_verdict(self) -> bool:
        """Whether all its patience has gone on rounds that could not be judged."""
        return self._n_unjudged >= self.patience

    @property
    def has_improved(self) -> bool:
        """Whether the last value is the best so far."""
        return self._n_no_better == self._n_unjudged == 0

    def follow(self, index: int, value: float, losses: Array, is_their_mean: bool = True) -> None:
        """Take in a round's value, and each row's loss."""
        change = value - self.best
        if is_their_mean and not (math.isfinite(change) or self.best_round is None and math.isfinite(value)):
            change = self._change_on_finite_rows(losses)
        elif value == math.inf:
            change = math.nan
        if math.isnan(change):  # no news of progress, either way
            self._n_unjudged += 1
        elif change < 0 or self.best_round is None:
            self.best_round, self.best, self.losses = index, value, losses
            self._n_no_better = self._n_unjudged = 0
        else:
            self._n_no_better, self._n_unjudged = self._n_no_better + 1, 0

    def _change_on_finite_rows(self, losses: Array) -> float:
        """The change in the total loss since the best round, on the rows that were finite then and are now."""
        both = np.isfinite(losses) & np.isfinite(self.losses)
        change = np.sum((losses[both] - self.losses[both]) * self._weights[both])
        return float(self._cluster.total(change)) if self._cluster.total(int(both.sum())) else math.nan
