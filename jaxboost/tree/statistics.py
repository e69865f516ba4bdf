"""Totals of g and h, from which the builder takes its scale."""

import numpy as np

from jaxboost.arrays import Array
from jaxboost.native.jit import summing_kernel

# Columns of a totals array, shape (n_outputs, N_TOTALS)
ABS_G, ABS_H, SQUARED_G, POSITIVE_H, N_NONPOSITIVE_H = range(N_TOTALS := 5)


@summing_kernel
def add_totals(gh: Array, start: int, stop: int, totals: Array) -> None:
    """Add rows `start:stop` of `gh`, shape (n_outputs, n_rows, 2), to `totals`."""
    for output in range(len(gh)):
        pairs = gh[output][start:stop]
        abs_g = abs_h = squared_g = positive_h = n_nonpositive = 0.0
        for row in range(len(pairs)):
            g, h = pairs[row, 0], pairs[row, 1]
            abs_g, abs_h, squared_g = abs_g + abs(g), abs_h + abs(h), squared_g + g * g
            positive_h += h if (h > 0) & (h < np.inf) else 0.0
            n_nonpositive += 1.0 if h <= 0 else 0.0
        for column, total in enumerate((abs_g, abs_h, squared_g, positive_h, n_nonpositive)):
            totals[output, column] += total


def totals_of(gh: Array) -> Array:
    """Return the totals of all rows, shape (n_outputs, N_TOTALS)."""
    totals = np.zeros((len(gh), N_TOTALS))
    add_totals(gh, 0, gh.shape[1], totals)
    return totals
