"""Loops over one chunk of rows, on either side of the call to JAX.

A step is `leaves`, shape (1 or n_outputs, n_rows), and `values`, shape (n_outputs, n_nodes).
Here `gh` and `pairs` hold g and h in turn along their last axis: a known stride lets loops vectorise.
"""

import numpy as np

from jaxboost.arrays import Array
from jaxboost.native.jit import kernel, summing_kernel
from jaxboost.native.pairs import add_pair, pair

# Columns of leaf sums: of the loss, g, h, |g| and the row weights.
LOSS, SLOPE, CURVATURE, ABS_SLOPE, WEIGHT = range(5)
N_SUMS = 6
# Columns of sums along a step Δ: Σ gΔ and Σ hΔ², before and after it.
SLOPE_BEFORE, SLOPE_AFTER, CURVATURE_BEFORE, CURVATURE_AFTER = range(4)


@kernel
def shift(scores: Array, leaves: Array, values: Array, start: int, count: int, moved: Array) -> None:
    """Write scores plus a step into `moved`."""
    for output in range(len(scores)):
        leaf, leaf_values = leaves[output % len(leaves)][start:], values[output]
        source, target = scores[output], moved[output]
        for row in range(count):
            target[row] = source[row] + leaf_values[leaf[row]]


@summing_kernel
def weighted_sum(losses: Array, weights: Array) -> float:
    """Σ w·L over the rows that are not padding."""
    total = 0.0
    for row in range(len(weights)):
        total += weights[row] * losses[row]
    return total


@summing_kernel
def store(g: Array, h: Array, weights: Array, scores: Array, moved: Array, start: int, gh: Array, along: Array) -> None:
    """Replace `gh` with the weighted g and h at `moved`, comparing old and new along the step."""
    for output in range(len(gh)):
        pairs, new_g, new_h, before, after = (
            gh[output][2 * start :],
            g[output],
            h[output],
            scores[output],
            moved[output],
        )
        slope_before = slope_after = curvature_before = curvature_after = 0.0
        for row in range(len(weights)):
            step, weighted_g, weighted_h = (
                after[row] - before[row],
                weights[row] * new_g[row],
                weights[row] * new_h[row],
            )
            slope_before += pairs[2 * row] * step
            curvature_before += pairs[2 * row + 1] * step * step
            slope_after += weighted_g * step
            curvature_after += weighted_h * step * step
            pairs[2 * row], pairs[2 * row + 1] = weighted_g, weighted_h
        along[output, SLOPE_BEFORE], along[output, SLOPE_AFTER] = slope_before, slope_after
        along[output, CURVATURE_BEFORE], along[output, CURVATURE_AFTER] = curvature_before, curvature_after


@kernel
def sum_by_leaf(losses: Array, g: Array, h: Array, weights: Array, leaf: Array, sums: Array) -> None:
    """Add each row of non-zero weight to its leaf's entry of `sums`, shape (n_nodes, N_SUMS)."""
    for row in range(len(weights)):
        weight = weights[row]
        if weight:
            at = N_SUMS * leaf[row]
            add_pair(sums, at + LOSS, pair(weight * losses[row], weight * g[row]))
            add_pair(sums, at + CURVATURE, pair(weight * h[row], weight * abs(g[row])))
            sums[leaf[row], WEIGHT] += weight


@summing_kernel
def sum_along(
    losses: Array, g: Array, h: Array, weights: Array, leaves: Array, values: Array, start: int, sums: Array
) -> None:
    """Like `sum_by_leaf` for a single leaf, with derivatives taken along a step."""
    for output in range(len(g)):
        leaf, leaf_values, slopes, curvatures = (
            leaves[output % len(leaves)][start:],
            values[output],
            g[output],
            h[output],
        )
        level = slope = curvature = mass = 0.0
        for row in range(len(weights)):
            weight, step = weights[row], leaf_values[leaf[row]]
            pull = weight * slopes[row] * step if weight else 0.0
            level += weight * losses[row] if weight else 0.0
            curvature += weight * curvatures[row] * step * step if weight else 0.0
            slope, mass = slope + pull, mass + abs(pull)
        sums[LOSS] = level
        sums[SLOPE] += slope
        sums[CURVATURE] += curvature
        sums[ABS_SLOPE] += mass


@kernel
def sum_matrices_by_leaf(matrices: Array, weights: Array, leaf: Array, sums: Array) -> None:
    """Add the upper triangles of (K, K, rows) to `sums`, shape (K, K, n_nodes)."""
    for first in range(len(matrices)):
        for second in range(first, len(matrices)):
            entries, totals = matrices[first, second], sums[first, second]
            for row in range(len(weights)):
                if weights[row] and np.isfinite(entries[row]):
                    totals[leaf[row]] += weights[row] * entries[row]


@summing_kernel
def blend(
    low_losses: Array, high_losses: Array, low_g: Array, high_g: Array, width: float, weights: Array, pairs: Array
) -> float:
    """Store g and h of the loss averaged over `width` to either side, from L and g at the two ends.

    Returns Σ|g|, averaged over the two ends.
    """
    pull = 0.0
    for row in range(len(weights)):
        per_length = weights[row] / (2 * width)
        g, h = per_length * (high_losses[row] - low_losses[row]), per_length * (high_g[row] - low_g[row])
        within_domain = abs(g) + abs(h) < np.inf
        pairs[2 * row], pairs[2 * row + 1] = (
            g if within_domain else pairs[2 * row],
            h if within_domain else pairs[2 * row + 1],
        )
        pull += weights[row] * (abs(low_g[row]) + abs(high_g[row])) / 2
    return pull


@kernel
def damp(pairs: Array, weights: Array, kept: float, damping: float, mean_g: float) -> None:
    """Replace h with kept · max(h, 0) + damping, and take `mean_g` from g. A non-finite h counts as zero."""
    for row in range(len(weights)):
        h = pairs[2 * row + 1]
        pairs[2 * row] -= mean_g * weights[row]
        pairs[2 * row + 1] = (kept * h if (h > 0) & (h < np.inf) else 0.0) + damping * weights[row]


@summing_kernel
def survey(pairs: Array, weights: Array, radius: float, low_h: float, sums: Array) -> None:
    """Add up the flat rows: those with h below `low_h` whose own Newton step is beyond `radius`.

    `sums` gains their Σ|g|, the part of it on rows without positive h, their Σh and their weight.
    """
    flat_pull = dead_pull = flat_h = flat_weight = 0.0
    for row in range(len(weights)):
        pull, h = abs(pairs[2 * row]), pairs[2 * row + 1]
        is_flat = not ((pull <= radius * h) | (h >= low_h * weights[row]) | (pull == 0))
        flat_pull += pull if is_flat else 0.0
        dead_pull += 0.0 if h > 0 else pull
        flat_h += h if is_flat & (h > 0) else 0.0
        flat_weight += weights[row] if is_flat else 0.0
    for index, total in enumerate((flat_pull, dead_pull, flat_h, flat_weight)):
        sums[index] += total
