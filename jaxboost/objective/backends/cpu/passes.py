"""Loops over one chunk of rows, on either side of the call to JAX. Each adds its terms to `sums`.

A step is `leaves`, shape (1 or n_outputs, n_rows), and `values`, shape (n_outputs, n_nodes).
Here `gh` and `pairs` hold g and h in turn along their last axis: a known stride lets loops vectorise.
"""

import numpy as np

from jaxboost.arrays import Array
from jaxboost.native.jit import kernel
from jaxboost.native.pairs import add_pair, pair
from jaxboost.native.sums import add_to, plus
from jaxboost.objective.terms import N_SUMS, Terms, blurred, damped, search_terms, step_terms, survey_terms
from jaxboost.tree.statistics import NO_TOTALS, total_terms

COPIES = 4  # of the leaves' sums, since adding to one cell row after row is slow
_FOUR_ZEROS = (0.0,) * 4


@kernel
def shift(scores: Array, leaves: Array, values: Array, start: int, count: int, moved: Array) -> None:
    """Write scores plus a step into `moved`. The padding repeats the first row."""
    for output in range(len(scores)):
        leaf, leaf_values = leaves[output % len(leaves)][start:], values[output]
        source, target, only_value = scores[output], moved[output], leaf_values[0]
        if len(leaf_values) == 1:
            for row in range(count):
                target[row] = source[row] + only_value
        else:
            for row in range(count):
                target[row] = source[row] + leaf_values[leaf[row]]
        for row in range(count, len(target)):
            target[row] = target[0]


@kernel
def weighted_sum(losses: Array, weights: Array) -> float:
    """Σ w·L over the rows that are not padding."""
    total = (0.0,)
    for row in range(len(weights)):
        total = plus(total, (weights[row] * losses[row],))
    return total[0]


@kernel
def store(
    losses: Array,
    g: Array,
    h: Array,
    weights: Array,
    scores: Array,
    moved: Array,
    limits: Array,
    start: int,
    gh: Array,
    sums: Array,
) -> None:
    """Replace `gh` with the weighted g and h at `moved`. The sums are those of a `Proposal`, and the loss."""
    for output in range(len(gh)):
        pairs, before, after = gh[output][2 * start :], scores[output], moved[output]
        slopes, curvatures, totals = g[output], h[output], NO_TOTALS + _FOUR_ZEROS + (0.0, 0.0)
        radius, low_h = limits[output, 0], limits[output, 1]
        for row in range(len(weights)):
            new_g, new_h = weights[row] * slopes[row], weights[row] * curvatures[row]
            along = step_terms(pairs[2 * row], pairs[2 * row + 1], new_g, new_h, after[row] - before[row])
            flat_pull = survey_terms(weights[row], new_g, new_h, radius, low_h)[0]
            totals = plus(totals, total_terms(new_g, new_h) + along + (flat_pull, weights[row] * losses[row]))
            pairs[2 * row], pairs[2 * row + 1] = new_g, new_h
        add_to(sums[output], totals)


@kernel
def sum_by_leaf(losses: Array, g: Array, h: Array, weights: Array, leaf: Array, sums: Array) -> None:
    """Add each row's `search_terms` to its leaf in `sums`, shape (COPIES, n_nodes, N_SUMS)."""
    for row in range(len(weights)):
        terms = search_terms(weights[row], losses[row], g[row], h[row], 1.0)
        at = N_SUMS * (row % COPIES * sums.shape[1] + leaf[row])
        add_pair(sums, at, pair(terms[0], terms[1]))
        add_pair(sums, at + 2, pair(terms[2], terms[3]))


@kernel
def sum_along(
    losses: Array, g: Array, h: Array, weights: Array, leaves: Array, values: Array, start: int, sums: Array
) -> None:
    """Add up the `search_terms` along a step."""
    for output in range(len(g)):
        leaf, leaf_values = leaves[output % len(leaves)][start:], values[output]
        slopes, curvatures, totals = g[output], h[output], _FOUR_ZEROS
        for row in range(len(weights)):
            loss = 0.0 if output else losses[row]
            totals = plus(
                totals, search_terms(weights[row], loss, slopes[row], curvatures[row], leaf_values[leaf[row]])
            )
        add_to(sums, totals)


@kernel
def sum_matrices_by_leaf(matrices: Array, weights: Array, leaf: Array, sums: Array) -> None:
    """Add the upper triangles of (K, K, rows) to `sums`, shape (K, K, n_nodes)."""
    for first in range(len(matrices)):
        for second in range(first, len(matrices)):
            entries, totals = matrices[first, second], sums[first, second]
            for row in range(len(weights)):
                if weights[row] and np.isfinite(entries[row]):
                    totals[leaf[row]] += weights[row] * entries[row]


@kernel
def blur(low: Terms, high: Terms, width: float, weights: Array, pairs: Array, sums: Array) -> None:
    """Store the `blurred` g and h. The sums are their totals, and the pull at the ends."""
    totals = NO_TOTALS + (0.0,)
    for row in range(len(weights)):
        below, above = (low[0][row], low[1][row]), (high[0][row], high[1][row])
        g, h, pull = blurred(weights[row], pairs[2 * row], pairs[2 * row + 1], below, above, width)
        totals = plus(totals, total_terms(g, h) + (pull,))
        pairs[2 * row], pairs[2 * row + 1] = g, h
    add_to(sums, totals)


@kernel
def damp(pairs: Array, weights: Array, kept: float, damping: float, mean_g: float, low_h: float, sums: Array) -> None:
    """Store the `damped` g and h. The sums are their totals."""
    totals = NO_TOTALS
    for row in range(len(weights)):
        g, h = damped(weights[row], pairs[2 * row], pairs[2 * row + 1], kept, damping, mean_g, low_h)
        totals = plus(totals, total_terms(g, h))
        pairs[2 * row], pairs[2 * row + 1] = g, h
    add_to(sums, totals)


@kernel
def survey(gh: Array, start: int, weights: Array, limits: Array, sums: Array) -> None:
    """Add up each output's `survey_terms`."""
    for output in range(len(gh)):
        pairs, radius, low_h, totals = gh[output][2 * start :], limits[output, 0], limits[output, 1], _FOUR_ZEROS
        for row in range(len(weights)):
            totals = plus(totals, survey_terms(weights[row], pairs[2 * row], pairs[2 * row + 1], radius, low_h))
        add_to(sums[output], totals)
