"""Deciding which panels of the quadrature to cut, and where."""

from typing import Any

import numpy as np

from jaxboost.arrays import Array
from jaxboost.backends.cpu.native.jit import allocating_kernel, inline, kernel

PANEL = np.dtype(
    [("row", np.int64), ("is_new", np.bool_), ("hides_peak", np.bool_)]
    # Its mass, error and the densities at its ends are in units of e to the `level`. Cuts are shares of its width.
    + [(name, np.float64) for name in ("low", "high", "level", "mass", "error", "first", "last", "share")]
    + [("low_cut", np.float64), ("high_cut", np.float64)],
    align=True,
)
SAME = 2e-5  # difference of two log totals
_TOLERANCE = 1e-5  # of the tail that a panel belongs to
_SHARP = 4.0  # a peak whose log density drops by more to a neighbouring node may be far higher
_NEGLIGIBLE = 35.0  # a drop in the log density
_MOST_PANELS = 800  # in a row; more mean that the loss is too rough
_MOST_IN_A_SEARCH = 400  # for mass that the row should have, but does not show


@kernel
def choose_cuts(panels: Array, indices: Array, logs: Array, level: Array, is_sum: Array, places: Array) -> None:
    """A panel would be cut around a sharp peak, or around all that is not negligible, or else in half.

    `logs` has shape (n_places, len(indices)). The outermost `places` lie just outside the panel.
    """
    for number, index in enumerate(indices):
        panel, first, last, peak = panels[index], len(places), 0, 0
        for node in range(1, len(places) - 1):
            here = logs[node, number]
            rise, fall = here - logs[node - 1, number], here - logs[node + 1, number]
            if here > level[number] - _NEGLIGIBLE:
                first, last = min(first, node), node
            if rise > 0 and fall >= 0 and max(rise, fall) > _SHARP + 1e-9 * abs(here):
                peak = node
        panel.hides_peak = peak > 0 and not is_sum[number]
        first, last = (peak, peak) if peak else (first, last)
        low, high = (max(places[first - 1], 0.0), min(places[last + 1], 1.0)) if last else (0.0, 1.0)
        panel.low_cut, panel.high_cut = (low, high) if high - low < 0.6 else (0.5, 0.5)


@allocating_kernel
def refine(
    panels: Array, is_discrete: bool, faintest: float, expected: float, log_totals: Array
) -> tuple[Array, Array]:
    """The panels of the rows that are settled, and those of the others once cut. All are sorted by row and place.

    Tails down to `faintest` are to be accurate. Each row's log total, which should be `expected`, is noted.
    """
    settled, following = np.empty(len(panels), PANEL), np.empty(3 * len(panels), PANEL)
    n_settled = n_following = start = 0
    while start < len(panels):
        stop = start + 1
        while stop < len(panels) and panels[stop].row == panels[start].row:
            stop += 1
        own = panels[start:stop]
        log_total = log_totals[own[0].row] = _share_out(own)
        if not _mark_inaccurate(own, faintest) and len(own) < _MOST_IN_A_SEARCH and abs(log_total - expected) > SAME:
            for panel in own:
                panel.is_new, panel.low_cut, panel.high_cut = _may_hold_more(panel, is_discrete), 0.5, 0.5
        end = _cut(own, is_discrete, following, n_following)
        if end - n_following == len(own) or len(own) > _MOST_PANELS:
            log_totals[own[0].row] = log_total if len(own) <= _MOST_PANELS else np.nan
            for panel in own:
                settled[n_settled] = panel
                n_settled += 1
        else:
            n_following = end
        start = stop
    return settled[:n_settled], following[:n_following]


@inline
def _share_out(panels: Array) -> float:
    """Set one row's shares, and return its log total."""
    top, total = -np.inf, 0.0
    for panel in panels:
        top = max(top, panel.level)
    for panel in panels:
        panel.share = panel.mass * np.exp(panel.level - top) if panel.level - top > -700 else 0.0
        total += panel.share
    for panel in panels:
        panel.share = panel.share / total if total > 0 else 0.0
    return top + np.log(total) if total > 0 else -np.inf


@inline
def _mark_inaccurate(panels: Array, faintest: float) -> bool:
    """Set `is_new` for those of one row's panels that are to be cut, and say whether any is."""
    below, has_any = 0.0, False
    for panel in panels:
        tail, width = min(below + panel.share, max(1 - below, panel.share)), panel.high - panel.low
        blur = 2e-14 * max(abs(panel.low), abs(panel.high)) / width  # of the nodes, by rounding
        allowed = _TOLERANCE * max(tail, faintest) + blur * panel.share
        is_inaccurate = panel.hides_peak or panel.share * panel.error > allowed * panel.mass
        panel.is_new = is_inaccurate and blur < 0.1 and width > 1e-100
        below, has_any = below + panel.share, has_any or panel.is_new
    return has_any


@inline
def _may_hold_more(panel: Any, is_discrete: bool) -> bool:
    """Whether it spans a wide range of ordinary labels, or else is the heavy one whose error was misjudged."""
    width = panel.high - panel.low
    if is_discrete:
        return width > 1 and (width > panel.low / 4 or panel.share > 0.02)
    return (width > 0.5 and panel.low < 40 and panel.high > -40) or panel.share > 0.02


@inline
def _cut(panels: Array, is_discrete: bool, target: Any, end: int) -> int:
    """Append the panels, or the pieces of those that are marked, and return the new end."""
    for panel in panels:
        first = second = panel.high
        if panel.is_new:
            width = panel.high - panel.low
            first, second = panel.low + panel.low_cut * width, panel.high - (1 - panel.high_cut) * width
            first, second = (np.floor(first), np.ceil(second)) if is_discrete else (first, second)
            second = first if panel.low_cut == panel.high_cut else second
        for low, high in ((panel.low, first), (first, second), (second, panel.high)):
            if high > low:
                target[end] = panel
                target[end].low, target[end].high = low, high
                end += 1
    return end
