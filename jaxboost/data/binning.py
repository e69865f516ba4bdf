"""Turning values into bin numbers. Bin 0 holds the missing values."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxboost.arrays import Array
from jaxboost.cluster import Cluster
from jaxboost.data.quantiles import column_thresholds, sample_rows, summarise
from jaxboost.data.schema import Schema
from jaxboost.data.tables import Table
from jaxboost.native.instructions import COMPARED, count_at_most
from jaxboost.native.jit import kernel
from jaxboost.native.threads import thread_map
from jaxboost.settings import MAX_BINS

MAX_CELLS = 2**35
_BLOCK_VALUES = 2**16
_FEWEST_BLOCK_ROWS = 256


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
    sample, numeric = (
        sample_rows(n_rows, max_bin),
        [index for index in range(n_columns) if index not in schema.categories],
    )

    def for_each_column(function: Callable[[Array], Array]) -> list[Array]:
        return thread_map(lambda index: function(np.asarray(table.column(index))), numeric, n_threads)

    if cluster.size == 1:
        thresholds = for_each_column(lambda column: column_thresholds(column, weights, max_bin, sample))
    else:
        summaries = cluster.gather(for_each_column(lambda column: summarise(column, weights, max_bin)))
        merged = (np.hstack(parts) for parts in zip(*summaries, strict=True))
        thresholds = [column_thresholds(values, mass, max_bin, None) for values, mass in merged]
    bins = make_bins(schema, dict(zip(numeric, thresholds, strict=True)))
    return BinnedTable(bins, apply_bins(table, bins, n_threads))


def apply_bins(table: Table, bins: Bins, n_threads: int) -> Array:
    """Return an encoded table's bins, shape (n_columns, n_rows)."""
    by_column = np.empty(table.shape[::-1], bins.dtype)

    def fill(rows: range) -> None:
        for block, codes in binned_blocks(table, bins, rows):
            by_column[:, block] = codes

    thread_map(fill, share_rows(table.shape[0], n_threads), n_threads)
    return by_column


def share_rows(n_rows: int, n_threads: int, least: int = 2048) -> list[range]:
    """Cut the rows into a few stretches per thread, none much shorter than `least`."""
    n_parts = max(1, min(n_rows // least, 4 * n_threads)) if n_threads > 1 else 1
    return [range(n_rows * part // n_parts, n_rows * (part + 1) // n_parts) for part in range(n_parts)]


def binned_blocks(table: Table, bins: Bins, rows: range) -> Iterator[tuple[slice, Array]]:
    """Yield cache-sized blocks of rows with their bins, shape (n_columns, m)."""
    n_columns = len(bins.n_bins)
    size, dtype = max(1, min(len(rows), max(_FEWEST_BLOCK_ROWS, _BLOCK_VALUES // n_columns))), bins.dtype
    buffer, guide = np.empty(n_columns * size), np.empty(COMPARED)
    for start in range(rows.start, rows.stop, size):
        count = min(size, rows.stop - start)
        block, codes = buffer[: n_columns * count].reshape(n_columns, count), np.empty((n_columns, count), dtype)
        table.read_block(start, block)
        _search(block, bins.edges, bins.starts, codes, guide)
        yield slice(start, start + count), codes


@kernel
def _search(block: Array, all_edges: Array, starts: Array, codes: Array, guide: Array) -> None:
    """Compare each value with a few evenly spaced edges at once, and then with those between two of them."""
    for column in range(len(block)):
        edges, values, target = all_edges[starts[column] : starts[column + 1]], block[column], codes[column]
        stride = max(len(edges) // COMPARED, COMPARED)
        for index in range(COMPARED):
            guide[index] = edges[min((index + 1) * stride, len(edges)) - 1]
        for row in range(len(values)):
            value, step = values[row], stride // 2
            found = stride * count_at_most(guide, 0, value)
            while step >= COMPARED:
                found += step * (edges[found + step - 1] <= value)
                step //= 2
            target[row] = found + count_at_most(edges, found, value)
