"""Totals of g and h, from which the builder takes its scale."""

from typing import NamedTuple

import numpy as np

from jaxboost.arrays import Array
from jaxboost.native.jit import summing_kernel

# Columns of a totals array, shape (n_outputs, N_TOTALS)
SUM_G, ABS_G, ABS_H, SQUARED_G, SQUARED_H, G_TIMES_H, POSITIVE_H, N_NONPOSITIVE_H = range(N_TOTALS := 8)


@summing_kernel
def add_totals(gh: Array, start: int, stop: int, totals: Array) -> None:
    """Add rows `start:stop` of `gh`, flattened to shape (n_outputs, 2 * n_rows), to `totals`."""
    for output in range(len(gh)):
        pairs = gh[output][2 * start :]
        sum_g = abs_g = abs_h = squared_g = squared_h = g_times_h = positive_h = n_nonpositive = 0.0
        for row in range(stop - start):
            g, h = pairs[2 * row], pairs[2 * row + 1]
            sum_g, abs_g, abs_h, squared_g = sum_g + g, abs_g + abs(g), abs_h + abs(h), squared_g + g * g
            usable_h = h if (h > 0) & (h < np.inf) else 0.0
            positive_h, squared_h = positive_h + usable_h, squared_h + usable_h * usable_h
            g_times_h += g * usable_h
            n_nonpositive += 1.0 if h <= 0 else 0.0
        for column, total in enumerate(
            (sum_g, abs_g, abs_h, squared_g, squared_h, g_times_h, positive_h, n_nonpositive)
        ):
            totals[output, column] += total


def totals_of(gh: Array) -> Array:
    """Return the totals of all rows, shape (n_outputs, N_TOTALS)."""
    totals = np.zeros((len(gh), N_TOTALS))
    add_totals(gh.reshape(len(gh), -1), 0, gh.shape[1], totals)
    return totals


class Scale(NamedTuple):
    """The totals of g and h, and the row curvatures, shape (n_outputs,), that "auto" is relative to."""

    totals: Array
    child_h: Array  # for min_child_weight
    ridge_h: Array  # for reg_lambda


def plain_scale(totals: Array, n_typical_rows: float) -> Scale:
    """The scale in which both settings are relative to the mean h; see `typical_rows`."""
    mean_h = totals[:, POSITIVE_H] / n_typical_rows
    return Scale(totals, mean_h, mean_h.copy())


def typical_rows(weights: Array | None, n_rows: int) -> float:
    """The total weight, counted in rows of typical weight, so that a few heavy rows do not set the scale."""
    return n_rows if weights is None else max(n_rows, float(weights.sum() / np.quantile(weights, 0.8)))


def concentration(sum_of_squares: float, total: float, n_rows: int) -> float:
    """n·Σx²/(Σ|x|)²: 1 if all rows are alike, and n if one holds everything."""
    return n_rows * sum_of_squares / total / total if 1e-140 < total < 1e140 else 1.0
