"""Keeping identifiers out of the trees: a column of many labels is doubted until the gradient shows that it matters.

Sorting thousands of labels wins gain from pure noise, and a node knows too little of its own noise to subtract that
exactly. All the rows together give a reliable test.
"""

import numpy as np

from jaxboost.arrays import Array
from jaxboost.data.binning import BinnedTable
from jaxboost.objective.objective import Objective
from jaxboost.objective.row_functions import GRADIENTS, HESSIANS
from jaxboost.settings import Settings
from jaxboost.tree.tree import Tree

_MANY_LABELS = 32
# Times the selection bias. A strong interaction can still repay the first; a column that matters is no pure noise.
_DOUBTED, _TRUSTED = 10.0, 0.5
_EVIDENCE = 4.0  # standard errors
_ROUNDS_BETWEEN_TESTS = 16


class CategoryScreen:
    """`bias_factors` is as in `Growth`. A column that `earlier` trees split on is not doubted."""

    def __init__(self, table: BinnedTable, settings: Settings, earlier: list[Tree]) -> None:
        has_many = table.bins.categorical & (table.bins.n_bins > _MANY_LABELS) & (settings.min_child_weight == "auto")
        self.bias_factors, self.has_doubted = np.where(has_many, _DOUBTED, 1.0), bool(has_many.any())
        for tree in earlier if self.has_doubted else ():
            used = tree.nodes["column"][~tree.is_leaf]
            self.bias_factors[used[has_many[used]]] = _TRUSTED
        self._table, self._next_test = table, 0

    def review(self, objective: Objective, round_index: int) -> None:
        """Now and then, test the doubted columns on the g and h that the objective holds."""
        if not self.has_doubted or round_index < self._next_test or self.bias_factors.max() <= 1:
            return
        self._next_test = (round_index // _ROUNDS_BETWEEN_TESTS + 1) * _ROUNDS_BETWEEN_TESTS
        total = objective.cluster.total
        for g, h in zip(*(np.atleast_2d(objective.own_rows(part).T) for part in (GRADIENTS, HESSIANS)), strict=True):
            residuals = g - h * (total(g.sum()) / (total(h.sum()) or np.inf))
            residuals /= total(abs(residuals).sum()) or 1.0
            for column in np.flatnonzero(self.bias_factors > 1):
                codes, n_bins = self._table.by_column[column], self._table.bins.n_bins[column]
                sums = total(np.array([np.bincount(codes, each, n_bins) for each in _powers(residuals)]))
                if _is_evident(*sums):
                    self.bias_factors[column] = _TRUSTED


def _powers(values: Array) -> tuple[Array, Array, Array]:
    squares = values * values
    return values, squares, squares * squares


def _is_evident(sums: Array, squares: Array, fourth_powers: Array) -> bool:
    """Whether the residuals of rows that share a label agree, over all such pairs, more than by chance."""
    agreement, variance = np.sum(sums**2 - squares), 2 * np.sum(squares**2 - fourth_powers)
    return bool(agreement > 0 and agreement**2 > _EVIDENCE**2 * variance)
