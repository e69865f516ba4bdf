"""Tail masses, quantiles, moments and scores from a block of rows' panels. Labels and levels have shape (n_rows, m)."""

from typing import NamedTuple

import numpy as np

from jaxboost.arrays import Array
from jaxboost.distributions.measures import COUNTS
from jaxboost.distributions.nodes import N_NODES, Integrand
from jaxboost.distributions.quadrature import Panels

_MOST_STEPS = 100
_SETTLED = 1e-4  # a miss of this share of the tail, after which one more Newton step leaves about its square


def tail(panels: Panels, y: Array, is_upper: bool) -> Array:
    """The mass up to y, or beyond it."""
    t = panels.integrand.measure.coordinate(y)
    rows, at = _panels_of(t, panels.low)
    t, low, high = t.ravel(), panels.low[rows, at], panels.high[rows, at]
    part = panels.share(rows, *((t, high) if is_upper else (low, t)))[0]
    return ((panels.above if is_upper else panels.below)[rows, at] + part).clip(0, 1).reshape(y.shape)


class _Search(NamedTuple):
    """For each level, the panel that holds its quantile. The mass is counted from the nearer tail, for precision."""

    rows: Array
    low: Array
    high: Array
    is_upper: Array
    wanted: Array  # the mass between the quantile and the panel's end on that side
    size: Array  # of the whole tail


def quantile(panels: Panels, levels: Array) -> Array:
    """The least label whose CDF reaches each level."""
    measure, is_upper = panels.integrand.measure, levels.ravel() > 0.5
    rows, from_below = _panels_of(levels, panels.below)
    at = rows, np.where(is_upper, _panels_of(levels - 1, -panels.above - panels.mass)[1], from_below)
    size = np.where(is_upper, 1 - levels.ravel(), levels.ravel())
    wanted = size - np.where(is_upper, panels.above[at], panels.below[at])
    search = _Search(rows, panels.low[at], panels.high[at], is_upper, wanted, size)
    if measure.support == COUNTS:
        return _find_count(panels, search).reshape(levels.shape)
    return measure.label(np.sinh(_find_root(panels, search, wanted / panels.mass[at]))).reshape(levels.shape)


def _find_root(panels: Panels, search: _Search, guess: Array) -> Array:
    """Newton steps in t, within a bracket. `guess` is a share of the panel."""
    rows, start, stop, is_upper, wanted, size = search
    low, high, side, own = start.copy(), stop.copy(), np.where(is_upper, -1, 1), np.arange(len(rows))
    t = np.where(is_upper, stop, start) + side * np.nan_to_num(guess).clip(0, 1) * (stop - start)
    for _ in range(_MOST_STEPS):
        upper, tried = is_upper[own], t[own]
        found, density = panels.share(rows[own], np.where(upper, tried, start[own]), np.where(upper, stop[own], tried))
        excess = side[own] * (found - wanted[own])
        low[own], high[own] = np.where(excess < 0, [tried, high[own]], [low[own], tried])
        stepped = tried - excess / np.where(upper, *density)
        is_inside, is_near = (low[own] <= stepped) & (stepped <= high[own]), abs(excess) < _SETTLED * size[own]
        t[own] = np.where(is_inside, stepped, np.where(is_near, tried, low[own] / 2 + high[own] / 2))
        if not len(own := own[~is_near]):
            break
    return t


def _find_count(panels: Panels, search: _Search) -> Array:
    """Bisection, until few enough counts are left to add up."""
    rows, low, high, is_upper, wanted, size = search
    wanted = wanted + np.where(is_upper, 1e-12, -1e-12) * size  # so that rounding does not decide a tie
    while len(own := np.flatnonzero(high - low >= N_NODES)):
        upper, middle = is_upper[own], (low[own] + high[own]) // 2
        nearer = panels.share(rows[own], np.where(upper, middle, low[own]), np.where(upper, high[own], middle))[0]
        is_beyond = nearer < wanted[own]
        wanted[own] -= is_beyond * nearer
        low[own], high[own] = np.where(is_beyond != upper, [middle, high[own]], [low[own], middle])
    shares = panels.count_shares(rows, low, high)
    is_short = np.where(is_upper, shares.sum(axis=0) - shares.cumsum(axis=0) > wanted, shares.cumsum(axis=0) < wanted)
    return np.minimum(low + is_short.sum(axis=0), high - 1)


def moment(panels: Panels, centres: Array, power: int) -> Array:
    """The mean of (y − centre) to a power, shape (n_rows,). It is infinite, or NaN, if the tails are too heavy."""
    weighted = _weighted(panels, centres, power)
    is_above = weighted.low >= panels.integrand.measure.coordinate(centres)[:, None]
    balance = np.sum(np.where(is_above, 1, (-1) ** power) * weighted.mass, axis=1)
    sizes = np.exp(weighted.log_total - panels.log_total)
    return np.where(np.isinf(sizes) & (abs(balance) < 1 - 1e-6), np.nan, balance * sizes)


def crps(panels: Panels, y: Array) -> Array:
    """Twice the mean of (x − y)(1[x > y] − F(x)), shape (n_rows,), for y of that shape."""
    weighted = _weighted(panels, y, 1)
    fine = Panels(panels.integrand, np.hstack([weighted.low, weighted.high[:, -1:]]))
    total = np.zeros(len(y))
    for low, high, below, above, mass in zip(
        *(each.T for each in (fine.low, fine.high, fine.below, fine.above, fine.mass)), strict=True
    ):
        rows = np.flatnonzero(mass > 0)
        nodes = panels.integrand(rows, low[rows], high[rows])
        factor, gaps = np.exp(nodes.level - fine.log_total[rows]), nodes.y[1:-1] - y[rows]
        within = (factor * nodes.below).clip(0, mass[rows])
        tails = np.where(gaps > 0, above[rows] + (mass[rows] - within), below[rows] + within)
        total[rows] += 2 * np.sum(abs(gaps) * tails * (factor * nodes.masses), axis=0)
    return total


def _weighted(panels: Panels, centres: Array, power: int) -> Panels:
    """Panels of the density times a power of the distance, with an edge at the centre."""
    likelihood, measure = panels.integrand.likelihood, panels.integrand.measure
    edges = [panels.low, panels.high[:, -1:], measure.coordinate(centres)[:, None].clip(-measure.reach)]
    return Panels(Integrand(likelihood, measure, power, centres), np.hstack(edges))


def _panels_of(values: Array, starts: Array) -> tuple[Array, Array]:
    """For each value in turn, its row and the last panel that starts below it, or else the first."""
    places = np.zeros(values.shape, int)
    for start in starts.T[1:]:
        places += start[:, None] < values
    return np.repeat(np.arange(len(values)), values.shape[1]), places.ravel()
