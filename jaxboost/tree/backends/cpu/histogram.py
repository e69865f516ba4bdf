"""Summing g and h per bin.

A finished histogram holds running sums, so each cell is the left side of a candidate split.
"""

import numpy as np

from jaxboost.arrays import Array
from jaxboost.native.instructions import add_pair, copy_four, prefetch
from jaxboost.native.jit import inline, subroutine
from jaxboost.tree.backends.cpu.workspace import GROUP, Layout, Rows, Scratch
from jaxboost.tree.grower import Growth

_LOOK_AHEAD = 24


@subroutine
def add_rows(
    growth: Growth,
    rows: Rows,
    layout: Layout,
    members: Array,
    block: int,
    first_output: int,
    histogram: Array,
    scratch: Scratch,
) -> None:
    """Add a chunk of rows to one block of a histogram's columns."""
    first, stop = layout.blocks[block], layout.blocks[block + 1]
    columns, n_columns = scratch.rows[0], 0
    for column in range(first, stop):
        columns[n_columns] = column
        n_columns += growth.allowed[0, column]
    _gather_codes(rows.by_row, members, first, stop, scratch.codes)
    pairs = scratch.floats[0][: 2 * len(members)]
    for output in range(len(histogram)):
        grid, cells = growth.outputs[output], histogram[output]
        _gather_pairs(rows.gh[first_output + output], members, grid.g_rounder, grid.h_rounder, pairs)
        for index in range(0, n_columns - 3, 4):
            _add_to_four(
                pairs,
                _lane(layout, cells, scratch.codes, first, columns[index]),
                _lane(layout, cells, scratch.codes, first, columns[index + 1]),
                _lane(layout, cells, scratch.codes, first, columns[index + 2]),
                _lane(layout, cells, scratch.codes, first, columns[index + 3]),
            )
        for index in range(n_columns - n_columns % 4, n_columns):
            lane = _lane(layout, cells, scratch.codes, first, columns[index])
            for position in range(len(members)):
                _add(lane, position, pairs[2 * position], pairs[2 * position + 1])


@inline
def _gather_codes(by_row: Array, members: Array, first: int, stop: int, gathered: Array) -> None:
    """Copy the members' bins, so that each group of columns can be read in sequence."""
    width, n_groups, last = by_row.shape[1], (stop - first + GROUP - 1) // GROUP, len(members) - 1
    for position in range(len(members)):
        ahead = members[np.uint64(min(position + _LOOK_AHEAD, last))] * width
        prefetch(by_row, ahead + first)
        prefetch(by_row, ahead + stop - 1)
        start = members[position] * width + first
        for group in range(n_groups):
            copy_four(gathered, group * gathered.shape[1] + GROUP * position, by_row, start + GROUP * group)


@inline
def _gather_pairs(gh: Array, members: Array, g_rounder: float, h_rounder: float, pairs: Array) -> None:
    """Copy the members' g and h, rounded to the grid on which their sums are exact."""
    last = len(members) - 1
    for position in range(len(members)):
        prefetch(gh, 2 * members[np.uint64(min(position + 2 * _LOOK_AHEAD, last))])
        row = members[position]
        g, h = gh[row, 0], gh[row, 1]
        pairs[2 * position], pairs[2 * position + 1] = (g + g_rounder) - g_rounder, (h + h_rounder) - h_rounder


@inline
def _lane(layout: Layout, cells: Array, gathered: Array, first: int, column: int) -> tuple[Array, Array]:
    """One column's cells, and its gathered bins, which lie `GROUP` apart."""
    return cells[layout.starts[column] :], gathered[(column - first) // GROUP][(column - first) % GROUP :]


@inline
def _add(lane: tuple[Array, Array], position: int, g: float, h: float) -> None:
    cells, codes = lane
    add_pair(cells, 2 * codes[np.uint64(GROUP * position)], g, h)


@inline
def _add_to_four(pairs: Array, *lanes: tuple[Array, Array]) -> None:
    for position in range(len(pairs) // 2):
        g, h = pairs[np.uint64(2 * position)], pairs[np.uint64(2 * position + 1)]
        _add(lanes[0], position, g, h)
        _add(lanes[1], position, g, h)
        _add(lanes[2], position, g, h)
        _add(lanes[3], position, g, h)


@inline
def clear(cells: Array) -> None:
    """Zero a stretch of a histogram."""
    for index in range(len(cells)):
        cells[index] = 0.0


@inline
def add_cells(cells: Array, other: Array, sign: float) -> None:
    """Add or subtract a stretch of another histogram."""
    for index in range(len(cells)):
        cells[index] += sign * other[index]


@inline
def accumulate(cells: Array) -> None:
    """Turn one column's sums into running sums, four cells at a time to shorten the chain."""
    G = H = 0.0
    for quad in range(len(cells) // 8):
        g = h = 0.0
        for cell in range(4):
            at = np.uint64(8 * quad + 2 * cell)
            g, h = g + cells[at], h + cells[at + np.uint64(1)]
            cells[at], cells[at + np.uint64(1)] = G + g, H + h
        G, H = G + g, H + h
