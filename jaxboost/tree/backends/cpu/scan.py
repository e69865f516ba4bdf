"""Finding a node's best split in its histogram of running sums.

Splits are compared by rank: the gain's leading 30 bits, as an integer. Gains that differ only
by rounding therefore tie, and ties go to the lower column and the lower cut.
"""

from typing import Any

import numpy as np

from jaxboost.arrays import Array
from jaxboost.settings import MAX_BINS
from jaxboost.native.instructions import float_bits
from jaxboost.native.jit import inline, subroutine
from jaxboost.tree.backends.cpu.categories import mark_right_bins, selection_bias, sort_categories
from jaxboost.tree.backends.cpu.workspace import Layout, Scratch
from jaxboost.tree.formulas import leaf_score, leaf_value, split_gain
from jaxboost.tree.grower import Growth, node_penalty

_CUT_BITS = MAX_BINS - 1
_ROUNDING_ERROR = 2.0**-48  # of a gain, relative to the node's score


@subroutine
def scan_column(
    growth: Growth, layout: Layout, node: int, histogram: Array, column: int, best: Any, scratch: Scratch
) -> None:
    """Replace the candidate `best` if this column has a better split."""
    start, stop = layout.starts[column], layout.starts[column + 1]
    n_cuts, n_passes, handicap = (stop - start) // 2, 1, 0.0
    if layout.categorical[column]:
        n_cuts = sort_categories(growth, histogram, start, layout.n_bins[column], scratch)
        histogram, start, handicap = scratch.floats[3:], 0, selection_bias(growth, n_cuts)
    elif not _same_cells(histogram, start, -1):
        n_passes = 2
    for attempt in range(n_passes):
        missing_left = attempt == 0
        # Cutting after the last bin would mirror the first pass's cut after the missing bin.
        n_tried = n_cuts if missing_left else layout.n_bins[column] - 1
        key = _best_cut(
            growth,
            node,
            histogram,
            start,
            n_cuts,
            n_tried,
            missing_left,
            growth.monotone[column],
            handicap,
            scratch.floats,
        )
        if key & ~_CUT_BITS > best.rank:
            best.rank, best.cut = key & ~_CUT_BITS, ~key & _CUT_BITS
            best.column, best.missing_left = column, missing_left


@inline
def _best_cut(
    growth: Growth,
    node: int,
    histogram: Array,
    start: int,
    n_cells: int,
    n_tried: int,
    missing_left: bool,
    direction: int,
    handicap: float,
    floats: Array,
) -> int:
    """Return the highest rank, with its cut (inverted) in the low bits. The loop vectorises."""
    gains, covers, min_cover = floats[0], floats[1], growth.state[0].min_cover
    best, cover, noise = 0, 0.0, 0.0
    for output in range(len(histogram)):
        cells, penalty = histogram[output][start:], node_penalty(growth, node, output)
        G, H = cells[2 * n_cells - 2], cells[2 * n_cells - 1]
        G_moved, H_moved = (0.0, 0.0) if missing_left else (cells[0], cells[1])
        cover_per_h = growth.outputs[output].cover_per_h
        cover += H * cover_per_h
        noise -= _ROUNDING_ERROR * leaf_score(G, H, penalty)
        best = 0  # only the pass over the last output sees whole gains
        for cut in range(n_tried):
            G_left, H_left = cells[np.uint64(2 * cut)] - G_moved, cells[np.uint64(2 * cut + 1)] - H_moved
            gain = split_gain(G_left, H_left, G, H, penalty) + (gains[cut] if output else -handicap)
            left_cover = H_left * cover_per_h + (covers[cut] if output else 0.0)
            if direction:
                rise = leaf_value(G - G_left, H - H_left, penalty) - leaf_value(G_left, H_left, penalty)
                gain = gain if direction * rise >= 0 else -np.inf
            gains[cut], covers[cut] = gain, left_cover
            valid = (gain > abs(noise)) & (left_cover >= min_cover) & (cover - left_cover >= min_cover)
            key = ((float_bits(gain) + _CUT_BITS // 2) | _CUT_BITS) - cut
            best = max(best, key if valid else 0)
    return best


@subroutine
def record_split(growth: Growth, layout: Layout, node: int, histogram: Array, best: Any, scratch: Scratch) -> None:
    """Write the winning candidate, its gain and its left side's sums into the growth."""
    split, start, n_bins = growth.nodes[node], layout.starts[best.column], layout.n_bins[best.column]
    split.column, split.missing_left = best.column, best.missing_left
    split.categorical, n_present = layout.categorical[best.column], 0
    has_missing = not _same_cells(histogram, start, -1)
    if split.categorical:
        n_present = sort_categories(growth, histogram, start, n_bins, scratch)
        histogram, start = scratch.floats[3:], 0
    left_excess = 0.0
    for output in range(len(histogram)):
        cells, sums = histogram[output][start:], growth.sums[node]
        for part in range(2):
            sums[1, output, part] = cells[2 * best.cut + part] - (0.0 if best.missing_left else cells[part])
        G_left, H_left, G, H = sums[1, output, 0], sums[1, output, 1], sums[0, output, 0], sums[0, output, 1]
        split.gain += split_gain(G_left, H_left, G, H, node_penalty(growth, node, output))
        left_excess += (H_left - (H - H_left) * (1 - 1e-9)) * growth.outputs[output].cover_per_h
    if not has_missing and (best.cut or split.categorical):
        split.missing_left = left_excess >= 0  # with nothing to learn from, join the heavier child
    if split.categorical:
        mark_right_bins(split, scratch.order[:n_present], best.cut, growth.right_bins[node])
        return
    last = best.cut
    while last and _same_cells(histogram, start + 2 * last + 2, start + 2 * last):
        last += 1
    split.cut = (best.cut + min(last, n_bins - 2)) // 2  # the middle of the node's empty bins


@inline
def _same_cells(histogram: Array, at: int, other: int) -> bool:
    """Whether two cells are equal for every output. `other = -1` compares with zero."""
    for output in range(len(histogram)):
        for part in range(2):
            if histogram[output, at + part] != (histogram[output, other + part] if other >= 0 else 0.0):
                return False
    return True
