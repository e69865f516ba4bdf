"""The memory that the CPU kernels share."""

from typing import NamedTuple

import numpy as np

from jaxboost.arrays import Array, aligned_zeros
from jaxboost.data.binning import BinnedTable, padded
from jaxboost.data.quantiles import SPARE_BINS
from jaxboost.native.instructions import STRETCH
from jaxboost.tree.grower import UNLIMITED, Growth

_MAX_CHUNK = 16384
GATHERED = 2048  # rows copied side by side before they are summed
_CACHE_BYTES = 2**21
MAX_HISTOGRAM_BYTES = 2**30
_POOL_BYTES = 2**28

# Columns of `Workspace.places`
START, STOP, SLOT, LEFT_END, RIGHT_START = range(5)
# Columns of `Workspace.jobs`: a node to sum from its rows, and a sibling to get by subtraction
SUMMED, SUBTRACTED = range(2)

CANDIDATE = np.dtype(
    [("rank", np.int64), ("column", np.int64), ("cut", np.int64), ("missing_left", np.bool_)], align=True
)


class Rows(NamedTuple):
    """The training rows, and which of them each node holds."""

    by_row: Array  # as in BinnedTable
    by_column: Array  # (n_columns, n_rows): the same bins
    gh: Array  # (n_outputs, n_rows, 2)
    lists: Array  # (2, n_rows): two lists of rows, which the depths use in turn
    places: Array  # (capacity, 8): each node's stretch of its list, and its histogram's slot
    chunk: int  # rows in a task
    far_apart: bool  # whether the rows overflow the cache


class Layout(NamedTuple):
    """Where each column sits in a histogram, shape (K, 2 * n_cells), of (G, H) pairs."""

    starts: Array  # (n_columns + 1,), in floats; each column is padded to eight cells
    n_bins: Array  # (n_columns,), the missing bin included
    categorical: Array  # (n_columns,)
    crowded: Array  # (n_columns,), as in BinnedTable
    blocks: Array  # (n_blocks + 1,): the first column of each block


class Scratch(NamedTuple):
    """One thread's own memory. In the workspace, each array has a leading thread axis."""

    codes: Array  # (GATHERED * STRETCH,)
    rows: Array  # (3, chunk)
    floats: Array  # (K + 3, 2 * max(GATHERED, widest column))
    order: Array  # (widest column,)


class Workspace(NamedTuple):
    """Everything that a task may touch."""

    growth: Growth
    rows: Rows
    layout: Layout
    scratch: Scratch
    histograms: Array  # (n_slots, K, 2 * n_cells); slot t < n_threads holds thread t's partial sums
    free_slots: Array  # (n_slots + 1,): a stack, its height first
    jobs: Array  # (2 * max_batch, 2)
    candidates: Array  # CANDIDATE, (n_blocks, lanes): each wanted node's best split per block
    board: Array  # see team.py


def allocate(table: BinnedTable, growth: Growth, gh: Array, lists: Array, n_threads: int) -> Workspace:
    """Lay out a workspace. Histogram slots take up memory only once they are used."""
    n_columns, n_values, max_batch = len(table.by_column), len(growth.outputs), len(growth.batch)
    widths = padded(table.bins.n_bins) + SPARE_BINS * (table.crowded >= 0)
    starts = np.concatenate([[0], np.cumsum(2 * widths)])
    n_bytes = 8 * n_values * int(starts[-1])
    if n_bytes > MAX_HISTOGRAM_BYTES:
        raise ValueError(
            f"One histogram of {widths.sum():,} bins and {n_values} outputs needs {n_bytes / 2**30:.1f} GiB; "
            "the limit is 1 GiB. Lower max_bin, or use fewer columns."
        )
    chunk = min(max(gh.shape[1] // (8 * n_threads * GATHERED), 1) * GATHERED, _MAX_CHUNK)
    n_fours = -(-n_columns // 4)
    n_blocks = max(-(-n_columns // STRETCH), min(n_fours, n_threads))
    blocks = np.minimum(np.arange(n_blocks + 1) * n_fours // n_blocks * 4, n_columns)
    state = growth.state[0]  # depth first, about a batch of histograms waits at each level
    n_waiting = state["max_leaves"] if state["max_leaves"] != UNLIMITED else max_batch * state["max_depth"]
    n_slots = n_threads + 2 * max_batch + min(n_waiting, len(growth.nodes) // 2, _POOL_BYTES // n_bytes)
    return Workspace(
        growth,
        Rows(
            table.by_row,
            table.by_column,
            gh,
            lists,
            np.zeros((len(growth.nodes), 8), np.int64),
            chunk,
            table.by_row.nbytes + gh[0].nbytes > _CACHE_BYTES,
        ),
        Layout(starts, table.bins.n_bins, table.bins.categorical, table.crowded, blocks),
        Scratch(
            np.empty((n_threads, GATHERED * STRETCH), table.by_row.dtype),
            np.empty((n_threads, 3, chunk + 80), np.uint32),
            aligned_zeros(n_threads, n_values + 3, 2 * max(GATHERED, int(widths.max())) + 40),
            np.empty((n_threads, widths.max()), np.uint32),
        ),
        aligned_zeros(n_slots, n_values, int(starts[-1])),
        np.zeros(n_slots + 1, np.int64),
        np.zeros((2 * max_batch, 2), np.int64),
        np.zeros((n_blocks, len(growth.allowed) + 2), CANDIDATE),
        np.zeros(48, np.int64),
    )
