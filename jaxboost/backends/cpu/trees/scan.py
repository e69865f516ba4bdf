"""Finding a node's best split in its histogram of running sums."""

from typing import Any, NamedTuple

import numpy as np

from jaxboost.arrays import Array
from jaxboost.backends.cpu.native.instructions import N_LANES, bits_as_float, float_bits
from jaxboost.backends.cpu.native.jit import inline, subroutine
from jaxboost.backends.cpu.trees.categories import sort_categories
from jaxboost.backends.cpu.trees.gain_bound import GainBound, any_outside, gain_bound_below
from jaxboost.backends.cpu.trees.layout import Layout
from jaxboost.backends.cpu.trees.workspace import Scratch
from jaxboost.settings import MAX_BINS
from jaxboost.tree.formulas import LEAST_CURVATURE, Limits, split_gain
from jaxboost.tree.growth import LEFT, Growth, direction_of, node_limits
from jaxboost.tree.splits import CUT_BITS, obeys, rank_of, record_split, rounding_error, selection_bias

_FEW_BINS = 4  # with more, scanning the padding too makes whole vectors


@inline
def is_exhausted(growth: Growth, layout: Layout, histogram: Array, column: int) -> bool:
    """Whether too little lies outside a column's commonest bin for any split, in this node or below it."""
    common, cover = layout.starts[column] + 2 * layout.common[column] + 1, 0.0
    for output in range(len(histogram)):
        cells = histogram[output]
        in_common = cells[common] - (cells[common - 2] if layout.common[column] else 0.0)
        cover += (cells[layout.starts[column + 1] - 1] - in_common) * growth.outputs[output].cover_per_h
    return cover < growth.state[0].min_cover and not growth.state[0].has_negative_h


@inline
def scan_column(
    growth: Growth, layout: Layout, node: int, histogram: Array, column: int, best: Any, scratch: Scratch
) -> None:
    """Replace the candidate `best` if this column has a better split."""
    start, stop = layout.starts[column], layout.starts[column + 1]
    n_cells, n_passes, handicap, first, most_cuts = (stop - start) // 2, 1, 0.0, 0, MAX_BINS
    if layout.categorical[column]:
        n_cells = sort_categories(growth, histogram, start, layout.n_bins[column], scratch)
        histogram, start = scratch.floats[3:], 0
        handicap = selection_bias(growth.state[0].noise_gain * growth.bias_factors[column], n_cells)
    else:
        n_passes += not _same_cells(histogram, start, -1)
        drawn = growth.drawn_cuts[growth.nodes[node].slot, column]
        if drawn > 0:  # cut on either side of the bin that it hits
            first, most_cuts = max(_n_cells_below(histogram[0][start:stop], drawn) - 1, 0), 2
    min_cover = growth.state[0].min_cover
    for attempt in range(n_passes):
        missing_left = attempt == 0
        # Cutting after the last bin would mirror the first pass's cut after the missing bin.
        n_cuts = (
            n_cells if missing_left and layout.n_bins[column] > _FEW_BINS else min(layout.n_bins[column] - 1, n_cells)
        )
        n_cuts = min(n_cuts - first, most_cuts)
        key, cover, least_gain = 0, 0.0, handicap
        for output in range(len(histogram)):  # only the last one's key has seen the whole gain
            cells, own, limits = histogram[output][start:], growth.outputs[output], node_limits(growth, node, output)
            G, H = cells[2 * n_cells - 2], cells[2 * n_cells - 1]
            cover += H * own.cover_per_h
            least_gain += rounding_error(G, H, own.reg_lambda, limits)
            scan = _Scan(G, H, own.reg_lambda, own.cover_per_h, min_cover, cover, least_gain, handicap)
            moved = (0.0, 0.0) if missing_left else (cells[0], cells[1])
            cells = cells[2 * first :]
            direction = direction_of(growth, output, column)
            is_free = not direction and limits == (0.0, -np.inf, np.inf)
            extras = direction, output > 0, scratch.floats[0], scratch.floats[1]
            if is_free and len(histogram) == 1:
                key = _best_promising_cut(best.rank, cells, n_cuts, moved, scan)
            elif is_free and own.reg_lambda > LEAST_CURVATURE and not growth.state[0].has_negative_h:
                key = _best_cut(cells, n_cuts, moved, scan, None, extras)
            else:
                key = _best_cut(cells, n_cuts, moved, scan, limits, extras)
        if key & ~CUT_BITS > best.rank:
            best.rank, best.cut = key & ~CUT_BITS, first + (~key & CUT_BITS)
            best.column, best.missing_left = column, missing_left


@inline
def _n_cells_below(cells: Array, share: float) -> int:
    count, limit = 0, share * cells[len(cells) - 1]
    for cell in range(len(cells) // 2):
        count += cells[np.uint64(2 * cell + 1)] < limit
    return count


class _Scan(NamedTuple):
    G: float
    H: float
    reg_lambda: float
    cover_per_h: float
    min_cover: float
    cover: float
    least_gain: float
    handicap: float


@inline
def _best_promising_cut(rank: int, cells: Array, n_cuts: int, moved: tuple[float, float], scan: _Scan) -> int:
    """Like `_best_cut` without limits, but it skips the runs of cuts that cannot beat `rank`, which are most."""
    best, gain_bound = 0, _gain_bound_of(rank, scan, moved)
    first = 0
    while True:
        while first + N_LANES <= n_cuts and not any_outside(cells, 2 * first, gain_bound):
            first += N_LANES
        if first >= n_cuts:
            break
        best = max(best, _best_cut(cells[2 * first :], min(N_LANES, n_cuts - first), moved, scan, None, None) - first)
        gain_bound, first = _gain_bound_of(max(rank, best), scan, moved), first + N_LANES
    return best


@inline
def _gain_bound_of(rank: int, scan: _Scan, moved: tuple[float, float]) -> GainBound:
    return gain_bound_below(bits_as_float(rank) + scan.handicap, scan.G, scan.H, scan.reg_lambda, moved)


@inline
def _best_cut(cells: Array, n_cuts: int, moved: tuple[float, float], scan: _Scan, limits: Limits, extras: Any) -> int:
    """Return the highest rank, with its cut (inverted) in the low bits. The loop vectorises.

    `moved` leaves the left side. `extras` holds the monotone direction, whether an earlier output
    has been scanned, and the gains and covers so far.
    """
    best, G, H, reg_lambda = 0, scan.G, scan.H, scan.reg_lambda
    for cut in range(n_cuts):
        G_left, H_left = cells[np.uint64(2 * cut)] - moved[0], cells[np.uint64(2 * cut + 1)] - moved[1]
        gain, left_cover = split_gain(G_left, H_left, G, H, reg_lambda, limits), H_left * scan.cover_per_h
        if extras is not None:
            direction, carry, gains, covers = extras
            if direction:
                gain = gain if obeys(direction, G_left, H_left, G, H, reg_lambda, limits) else -np.inf
            gain, left_cover = gain + (gains[cut] if carry else 0.0), left_cover + (covers[cut] if carry else 0.0)
            gains[cut], covers[cut] = gain, left_cover
        valid = (gain > scan.least_gain) & (left_cover >= scan.min_cover) & (scan.cover - left_cover >= scan.min_cover)
        key = rank_of(float_bits(gain - scan.handicap)) - cut
        best = max(best, key if valid else 0)
    return best


@subroutine
def record_best(growth: Growth, layout: Layout, node: int, histogram: Array, best: Any, scratch: Scratch) -> None:
    """Complete the winning candidate, and write it and its left side's sums into the growth."""
    start, n_bins = layout.starts[best.column], layout.n_bins[best.column]
    best.has_missing, best.n_present, best.last_cut = not _same_cells(histogram, start, -1), 0, best.cut
    if layout.categorical[best.column]:
        best.n_present = sort_categories(growth, histogram, start, n_bins, scratch)
        histogram, start = scratch.floats[3:], 0
    else:
        at = start + 2 * best.cut
        while best.last_cut < n_bins - 2 and _same_cells(histogram, start + 2 * best.last_cut + 2, at):
            best.last_cut += 1
    for output in range(len(histogram)):
        cells = histogram[output][start:]
        for part in range(2):
            growth.sums[node, LEFT, output, part] = cells[2 * best.cut + part] - (
                0.0 if best.missing_left else cells[part]
            )
    record_split(growth, node, best, scratch.order)


@inline
def _same_cells(histogram: Array, at: int, other: int) -> bool:
    """Whether two cells are equal for every output. `other = -1` compares with zero."""
    for output in range(len(histogram)):
        for part in range(2):
            if histogram[output, at + part] != (histogram[output, other + part] if other >= 0 else 0.0):
                return False
    return True
