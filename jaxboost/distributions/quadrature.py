"""Adaptive quadrature for many rows at once. A panel is cut until it is accurate and hides no peak."""

import numpy as np

from jaxboost.arrays import Array
from jaxboost.distributions.measures import COUNTS, MOST_COUNTS
from jaxboost.distributions.nodes import PLACES, Integrand
from jaxboost.distributions.refining import PANEL, choose_cuts, refine

FAINTEST = 1e-11
_AT_A_TIME = 1024  # panels, whose nodes fit the cache
_ENDLESS = 1e-6  # of the total, per unit of t: a density at the very end above which the integral diverges


class Panels:
    """Each row's support in stretches, starting from `edges`. Short rows end in panels of no width.

    Tails down to `faintest` are accurate. A row that lacks the `expected` log total is searched for more.

    Attributes
    ----------
    low, high : arrays, shape (n_rows, m)
    mass, below, above : arrays of that shape
        The shares of the row's integral in the panel, before it and after it.
    log_total : array, shape (n_rows,)
        It is inf if the integral diverges, −inf if it is zero, and NaN if it cannot be found.
    """

    def __init__(
        self, integrand: Integrand, edges: Array, faintest: float = FAINTEST, expected: float = np.nan
    ) -> None:
        self.integrand, self.log_total, edges = integrand, np.empty(len(edges)), np.sort(edges, axis=1)
        rows, places = (edges[:, 1:] > edges[:, :-1]).nonzero()
        panels, settled = np.zeros(len(rows), PANEL), []
        panels["is_new"] = True
        panels["row"], panels["low"], panels["high"] = rows, edges[rows, places], edges[rows, places + 1]
        while len(panels):
            self._evaluate(panels)
            done, panels = refine(panels, integrand.measure.support == COUNTS, faintest, expected, self.log_total)
            settled.append(done)
        self._tabulate(*(np.concatenate([each[name] for each in settled]) for name in ("row", "low", "high", "share")))
        for done in settled:
            self._note_endless(done)

    def share(self, rows: Array, low: Array, high: Array) -> tuple[Array, Array]:
        """Of the rows' integrals, between two values of t in one panel; and the density at those, shape (2, ·)."""
        found = np.empty((3, len(rows)))
        for start in range(0, len(rows), _AT_A_TIME):
            own = slice(start, start + _AT_A_TIME)
            nodes = self.integrand(rows[own], low[own], high[own])
            found[:, own] = np.exp(nodes.level - self.log_total[rows[own]]) * [nodes.mass, *nodes.density[[0, -1]]]
        return found[0], found[1:]

    def count_shares(self, rows: Array, low: Array, high: Array) -> Array:
        """The shares of the few counts from `low` on, shape (N_NODES, ·), with zeros from `high` on."""
        nodes = self.integrand(rows, low, high)
        return np.exp(nodes.level - self.log_total[rows]) * nodes.masses

    def _evaluate(self, panels: Array) -> None:
        new = np.flatnonzero(panels["is_new"])
        for start in range(0, len(new), _AT_A_TIME):
            own = new[start : start + _AT_A_TIME]
            nodes = self.integrand(*(panels[name][own] for name in ("row", "low", "high")))
            found = nodes.level, nodes.mass, nodes.error, nodes.density[0], nodes.density[-1]
            for name, values in zip(("level", "mass", "error", "first", "last"), found, strict=True):
                panels[name][own] = values
            choose_cuts(panels, own, nodes.logs, nodes.level, nodes.is_sum, PLACES)

    def _tabulate(self, rows: Array, low: Array, high: Array, shares: Array) -> None:
        """Each row's panels are listed together."""
        starts = np.flatnonzero(np.diff(rows, prepend=-1))
        places = np.arange(len(rows)) - np.repeat(starts, np.diff(starts, append=len(rows)))
        tables = np.zeros((3, len(starts), places.max() + 1))
        tables[:2] = high.max()
        tables[:, rows, places] = low, high, shares
        self.low, self.high, self.mass = tables
        self.below, self.above = _sums_before(self.mass), _sums_before(self.mass[:, ::-1])[:, ::-1]

    def _note_endless(self, panels: Array) -> None:
        measure = self.integrand.measure
        if measure.support == COUNTS:
            density = panels["last"] * (panels["high"] == MOST_COUNTS) * MOST_COUNTS
        else:
            density = panels["first"] * (panels["low"] == -measure.reach) + panels["last"] * (
                panels["high"] == measure.reach
            )
        self.log_total[panels["row"][density * panels["share"] > _ENDLESS * panels["mass"]]] = np.inf


def _sums_before(values: Array) -> Array:
    return np.pad(values[:, :-1].cumsum(axis=1), [(0, 0), (1, 0)])
