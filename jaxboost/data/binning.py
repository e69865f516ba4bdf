"""Turning values into bin numbers. Bin 0 holds the missing values."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from jaxboost.arrays import Array
from jaxboost.backends.cpu.native.cursors import GROUP
from jaxboost.backends.cpu.native.instructions import COMPARED, count_at_most
from jaxboost.backends.cpu.native.jit import inline, kernel
from jaxboost.backends.cpu.native.threads import thread_map
from jaxboost.cluster import Cluster
from jaxboost.data.quantiles import column_thresholds, summarise, threshold_finder
from jaxboost.data.schema import Schema
from jaxboost.data.tables import SparseTable, Table
from jaxboost.settings import MAX_BINS

MAX_CELLS = 2**35
_BLOCK_VALUES = 2**16
_SPARSE_BLOCK_VALUES = 2**22
_LARGE_CELLS, _SPARSE_SHARE = 2**22, 0.03  # a larger array, with a smaller share of non-zeros, is binned as sparse
_FEW_ENTRIES = 2000  # in a column: sorting them takes less time than handing over the GIL


class Bins(NamedTuple):
    """Each column's edges: −inf, then its thresholds. A value's bin counts the edges at or below it."""

    edges: Array  # all columns end to end, each padded with NaN to a power of two
    starts: Array  # (n_columns + 1,)
    n_bins: Array  # (n_columns,), the missing bin included
    categorical: Array  # (n_columns,)
    dtype: np.dtype  # the smallest integer type that holds every bin


@dataclass(frozen=True, eq=False)
class BinnedTable:
    """A table's bins."""

    bins: Bins
    by_column: Array  # (n_columns, n_rows)

    def take(self, rows: Array) -> BinnedTable:
        """The table of the given rows."""
        return BinnedTable(self.bins, self.by_column.take(rows, axis=1))


def make_bins(schema: Schema, numeric: Mapping[int, Array]) -> Bins:
    """Pack each numeric column's sorted thresholds. A categorical column gets a bin per label."""
    thresholds = [
        np.arange(1, len(schema.categories[index])) - 0.5 if index in schema.categories else numeric[index]
        for index in range(schema.n_columns)
    ]
    n_bins = np.array([len(cuts) + 2 for cuts in thresholds])
    if n_bins.max() > MAX_BINS:
        name = schema.name(int(n_bins.argmax()))
        raise ValueError(f"Column {name!r} of X has more than {MAX_BINS - 1:,} distinct values. Set max_bin.")
    starts = np.cumsum([0, *(max(1 << (count - 1).bit_length(), COMPARED) for count in n_bins.tolist())])
    edges = np.full(starts[-1], np.nan)
    edges[starts[:-1]] = -np.inf
    for start, cuts in zip(starts, thresholds, strict=False):
        edges[start + 1 : start + 1 + len(cuts)] = cuts
    categorical = np.array([index in schema.categories for index in range(len(n_bins))])
    return Bins(edges, starts, n_bins, categorical, np.min_scalar_type(n_bins.max() - 1))


def bin_table(
    table: Table, schema: Schema, weights: Array | None, max_bin: int | None, n_threads: int, cluster: Cluster
) -> BinnedTable:
    """Choose bins for an encoded training table, and apply them to this process's rows."""
    n_rows, n_columns = table.shape
    if n_rows * n_columns > MAX_CELLS:
        raise ValueError(
            f"X has {n_rows * n_columns:,} cells, each of which takes two bytes once binned, even if X is sparse; "
            f"the limit is {MAX_CELLS:,}. Drop rare columns, or sample rows."
        )
    table = _sparse_if_mostly_zeros(table, n_threads)
    numeric = [index for index in range(n_columns) if index not in schema.categories]
    if cluster.size == 1:
        n_sorters = 1 if isinstance(table, SparseTable) and table.source.nnz < _FEW_ENTRIES * n_columns else n_threads
        thresholds = thread_map(threshold_finder(table, weights, max_bin), numeric, n_sorters)
    else:
        own = table.distributions(weights)
        summaries = cluster.gather(thread_map(lambda index: summarise(*own(index), max_bin), numeric, n_threads))
        merged = (np.hstack(parts) for parts in zip(*summaries, strict=True))
        thresholds = [column_thresholds(values, mass, max_bin) for values, mass in merged]
    bins = make_bins(schema, dict(zip(numeric, thresholds, strict=True)))
    return BinnedTable(bins, apply_bins(table, bins, n_threads))


def _sparse_if_mostly_zeros(table: Table, n_threads: int) -> Table:
    """A large array that is nearly all zeros, as a sparse matrix. Any other table stays as it is."""
    if type(table) is not Table or table.source.size < _LARGE_CELLS:
        return table
    cells, (n_rows, n_columns) = table.source, table.shape
    if np.mean(cells[:: n_rows // 64 + 1] != 0) > _SPARSE_SHARE:
        return table
    from scipy.sparse import csr_array  # slow to import

    step = _LARGE_CELLS // 4 // n_columns

    def find(start: int) -> Array:
        return np.flatnonzero(cells[start : start + step] != 0) + start * n_columns

    rows, columns = np.divmod(np.concatenate(thread_map(find, range(0, n_rows, step), n_threads)), n_columns)
    entries = cells[rows, columns].astype(np.float64), columns, rows.searchsorted(np.arange(n_rows + 1))
    return SparseTable(csr_array(entries, table.shape))


def apply_bins(table: Table, bins: Bins, n_threads: int) -> Array:
    """Return an encoded table's bins, shape (n_columns, n_rows)."""
    by_column = np.empty(table.shape[::-1], bins.dtype)

    def fill(rows: range) -> None:
        for block, codes in binned_blocks(table, bins, rows):
            by_column[:, block] = codes

    thread_map(fill, share_rows(table.shape[0], n_threads), n_threads)
    return by_column


def share_rows(n_rows: int, n_threads: int, least: int = 2048) -> list[range]:
    """Cut the rows into a few stretches per thread, none much shorter than `least`, and in whole groups."""
    n_parts = min(n_rows // least, 4 * n_threads)
    if n_threads == 1 or n_parts < 2:
        return [range(n_rows)]
    unit = min(least, GROUP)
    starts = [n_rows * part // n_parts // unit * unit for part in range(n_parts)]
    return [range(start, stop) for start, stop in pairwise([*starts, n_rows])]


def binned_blocks(table: Table, bins: Bins, rows: range) -> Iterator[tuple[slice, Array]]:
    """Yield cache-sized blocks of rows with their bins, shape (n_columns, m)."""
    n_columns, is_sparse = len(bins.n_bins), isinstance(table, SparseTable)
    most = GROUP * max((_SPARSE_BLOCK_VALUES if is_sparse else _BLOCK_VALUES) // (GROUP * n_columns), 1)
    guide = np.empty(COMPARED)
    for start in range(rows.start, rows.stop, most):
        stop = min(start + most, rows.stop)
        codes = np.empty((n_columns, stop - start), bins.dtype)
        if is_sparse:
            by_column = table.source[start:stop].tocsc()
            entries = by_column.indptr, by_column.indices, by_column.data.astype(np.float64, copy=False)
            _bin_entries(*entries, bins.edges, bins.starts, codes, guide)
        else:
            block = np.empty(codes.shape)
            table.read_block(start, block)
            _bin_block(block, bins.edges, bins.starts, codes, guide)
        yield slice(start, stop), codes


@kernel
def _bin_block(block: Array, all_edges: Array, starts: Array, codes: Array, guide: Array) -> None:
    for column in range(len(block)):
        edges, values, target = all_edges[starts[column] : starts[column + 1]], block[column], codes[column]
        stride = _fill_guide(edges, guide)
        for row in range(len(values)):  # in two loops, so that more rows overlap
            target[row] = count_at_most(guide, 0, values[row])
        for row in range(len(values)):
            target[row] = _bin_from(stride * target[row], values[row], edges, stride)


@kernel
def _bin_entries(
    bounds: Array, rows: Array, values: Array, all_edges: Array, starts: Array, codes: Array, guide: Array
) -> None:
    for column in range(len(codes)):
        edges, target = all_edges[starts[column] : starts[column + 1]], codes[column]
        stride = _fill_guide(edges, guide)
        of_zero = _bin_of(0.0, edges, guide, stride)
        for row in range(len(target)):
            target[row] = of_zero
        for entry in range(bounds[column], bounds[column + 1]):
            target[rows[entry]] = _bin_of(values[entry], edges, guide, stride)


@inline
def _fill_guide(edges: Array, guide: Array) -> int:
    """Pick evenly spaced edges, and return their spacing."""
    stride = max(len(edges) // COMPARED, COMPARED)
    for index in range(COMPARED):
        guide[index] = edges[min((index + 1) * stride, len(edges)) - 1]
    return stride


@inline
def _bin_of(value: float, edges: Array, guide: Array, stride: int) -> int:
    """Compare a value with the whole guide at once, and then with the edges between two of its entries."""
    return _bin_from(stride * count_at_most(guide, 0, value), value, edges, stride)


@inline
def _bin_from(found: int, value: float, edges: Array, stride: int) -> int:
    step = stride // 2
    while step >= COMPARED:
        found += step * (edges[found + step - 1] <= value)
        step //= 2
    return found + count_at_most(edges, found, value)
