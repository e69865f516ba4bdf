"""The integrand at the nodes of panels: stretches of t, each of one row.

The rule is that of Clenshaw and Curtis (1960), "A method for numerical integration on an automatic computer".
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from jaxboost.arrays import Array
from jaxboost.distributions.likelihood import N_LABELS, Likelihood
from jaxboost.distributions.measures import COUNTS, LINE, MOST_COUNTS, Measure

N_NODES = N_LABELS - 2  # the others lie just outside the panel, and show whether an end is a peak
_UNRESOLVED = 200.0  # a panel whose log density changes by more will be cut, or is negligible


def _running_weights(n_nodes: int) -> Array:
    """From values at the nodes of [0, 1] to their integrals up to each node."""
    x = chebyshev.chebpts2(n_nodes)
    return chebyshev.chebval(x, chebyshev.chebint(chebyshev.chebfit(x, np.eye(n_nodes), n_nodes - 1), lbnd=-1)).T / 2


_INNER = (chebyshev.chebpts2(N_NODES) + 1) / 2
PLACES = np.concatenate([[-_INNER[1]], _INNER, [1 + _INNER[1]]])
_RUNNING = _running_weights(N_NODES)
_WEIGHTS = _RUNNING[-1]
_ERROR = _WEIGHTS - np.insert(_running_weights(N_NODES // 2 + 1)[-1], range(1, N_NODES // 2 + 1), 0)  # against half


class Nodes(NamedTuple):
    """The arrays have the panels on their last axis. The integrand is `density` times e to the `level`."""

    y: Array  # (N_LABELS, ·)
    logs: Array  # (N_LABELS, ·): of the integrand, but for any factor that is smooth and slow
    level: Array
    density: Array  # (N_NODES, ·)
    width: Array
    is_sum: Array  # whether the nodes are all the panel's counts, in turn
    is_discrete: bool

    @property
    def masses(self) -> Array:
        """Each node's share of the integral, shape (N_NODES, ·)."""
        weights = _WEIGHTS[:, None] * self.width
        if self.is_discrete:
            weights[[0, -1]] += [[0.5], [-0.5]]  # a sum is a trapezoid rule, but for its ends
            np.copyto(weights, np.arange(N_NODES)[:, None] < self.width, where=self.is_sum)
        return weights * self.density

    @property
    def mass(self) -> Array:
        """The integral."""
        return self.masses.sum(axis=0) if self.is_discrete else np.einsum("k,kn", _WEIGHTS, self.density) * self.width

    @property
    def error(self) -> Array:
        """A generous estimate."""
        error = abs(np.einsum("k,kn", _ERROR, self.density)) * self.width
        if not self.is_discrete:
            return error
        first, middle, last = self.logs[[1, N_LABELS // 2, -2]]  # the lines between counts meet at an angle
        roughness = ((last - first) ** 2 + 4 * abs(first - 2 * middle + last)) / (8 * self.width**2)
        return np.where(self.is_sum, 0.0, error + self.mass * np.fmin(roughness, 1))

    @property
    def below(self) -> Array:
        """The integral up to each node, with half of that node's own mass, shape (N_NODES, ·)."""
        below = np.einsum("jk,kn->jn", _RUNNING, self.density) * self.width
        if not self.is_discrete:
            return below
        return np.where(self.is_sum, self.masses.cumsum(axis=0) - self.masses / 2, below + self.density[0] / 2)


class Integrand:
    """exp(−L) over a measure, times |y − centre| to some power. `centres` has shape (n_rows,)."""

    def __init__(self, likelihood: Likelihood, measure: Measure, power: int = 0, centres: Array | None = None) -> None:
        self.likelihood, self.measure, self._power, self._centres = likelihood, measure, power, centres

    def __call__(self, rows: Array, low: Array, high: Array) -> Nodes:
        """The nodes of some panels."""
        width, is_discrete = high - low, self.measure.support == COUNTS
        t, is_sum = low + PLACES[:, None] * width, is_discrete & (width < N_NODES)
        if is_discrete:
            y = np.where(is_sum, np.minimum(low + np.arange(-1, N_NODES + 1)[:, None], high), t).clip(0)
            logs, slow = self._between_counts(y, rows), 1.0
        else:
            (y, logs), slow = self._along(np.sinh(t), rows), np.cosh(t[1:-1])
            if self.measure.has_atom and (is_atom := low < -self.measure.reach).any():
                y[:, is_atom], slow[:, is_atom] = 0.0, 1.0  # type: ignore[index]
                logs[:, is_atom] = self._at(y[:1, is_atom], rows[is_atom])
        logs[~(logs < np.inf)] = -np.inf  # outside the loss's domain, or at a pole
        level = logs[1:-1].max(axis=0, initial=-1e300)
        return Nodes(
            y,
            logs,
            level,
            np.exp(np.maximum(logs[1:-1] - level, -700)) * slow * (level > -1e300),
            width,
            is_sum,
            is_discrete,
        )

    def _at(self, y: Array, rows: Array) -> Array:
        logs = self.likelihood(y, rows, self.measure.support == COUNTS and self.measure.lacks_base)
        return logs if self._centres is None else logs + self._power * np.log(abs(y - self._centres[rows]))

    def _along(self, u: Array, rows: Array) -> tuple[Array, Array]:
        if self.measure.support == LINE:
            return u, self._at(u, rows)
        y, logs = self._within(held := u.clip(*self.measure.limits), rows)
        return y, logs + abs(u - held) * np.where(u < held, *self._outward_slopes[:, rows])

    def _within(self, u: Array, rows: Array) -> tuple[Array, Array]:
        y = self.measure.label(u)
        return y, self._at(y, rows) + self.measure.log_stretch(u)

    @cached_property
    def _outward_slopes(self) -> Array:
        """Of the log density at the limits of u, where a power of y or of 1 − y makes it straight."""
        (low, high), rows = self.measure.limits, np.arange(len(self.likelihood))
        logs = self._within(np.tile([[low], [high], [low + 1], [high - 1]], len(rows)), rows)[1]
        return np.nan_to_num(logs[:2] - logs[2:], nan=-1.0, posinf=-1.0, neginf=-1.0)

    def _between_counts(self, y: Array, rows: Array) -> Array:
        """The loss may be defined at whole numbers only, so straight lines join those."""

        def at(counts: Array, rows: Array) -> Array:
            logs = self._at(counts, rows)
            return np.where((counts < limit) & (logs < np.inf), logs, -np.inf)

        limit = self.measure.n_counts if self.measure.n_counts < MOST_COUNTS else np.inf

        logs = at(counts := np.floor(y), rows)
        wide = np.flatnonzero((y > counts).any(axis=0) & ~(abs(logs[2] - logs[-3]) > _UNRESOLVED))
        share, above = (y - counts)[:, wide], at(counts[:, wide] + 1, rows[wide])
        level = np.maximum(logs[:, wide], above).clip(-1e300)
        logs[:, wide] = level + np.log((1 - share) * np.exp(logs[:, wide] - level) + share * np.exp(above - level))
        return logs
