"""Users' tables, read in place: by column for quantiles, and by block of rows for binning."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from jaxboost.arrays import Array
from jaxboost.data.checks import unmask

MAX_ROWS, MAX_COLUMNS = 2**31 - 1, 2**20
LARGEST_EXACT_INTEGER = 2**53


class Labels(NamedTuple):
    """A column of categories: each row's index into `levels`, or -1 where it is missing."""

    indices: Array
    levels: list[Any]


Column = Array | Labels
Distributions = Callable[[int], tuple[Array, Array | None]]


@dataclass(frozen=True)
class Table:
    """A two-dimensional NumPy array of numbers, and the base of the other kinds of table."""

    source: Any
    names: list[str] | None = None

    @property
    def shape(self) -> tuple[int, int]:
        """(n_rows, n_columns)."""
        return self.source.shape

    def column(self, index: int) -> Column:
        """One column, in its own type."""
        return self.source[:, index]

    def fits_floats(self) -> bool:
        """Whether all values are known to be numbers that float64 tells apart."""
        source = self.source
        return source.dtype.kind in "bf" or max(int(source.max()), -int(source.min())) <= LARGEST_EXACT_INTEGER

    def distributions(self, weights: Array | None, rows: Array | slice = slice(None)) -> Distributions:
        """A function from a numeric column's index to its values in some rows, and their weights."""
        chosen = None if weights is None else weights[rows]
        return lambda index: (np.asarray(self.column(index))[rows], chosen)

    def read_block(self, start: int, block: Array) -> None:
        """Fill `block`, shape (n_columns, m), with the m rows from `start` on."""
        block[:] = self.source[start : start + block.shape[1]].T

    def take(self, rows: Array) -> Self:
        """The table of the given rows."""
        return replace(self, source=self.source[rows])


class SparseTable(Table):
    """A SciPy CSR array without repeated entries. Absent entries are zeros."""

    def column(self, index: int) -> Column:
        if "by_column" not in vars(self):
            vars(self)["by_column"] = self.source.tocsc()
        by_column = vars(self)["by_column"]
        stored = slice(*by_column.indptr[index : index + 2])
        column = np.zeros(self.shape[0], by_column.dtype)
        column[by_column.indices[stored]] = by_column.data[stored]
        return column

    def distributions(self, weights: Array | None, rows: Array | slice = slice(None)) -> Distributions:
        """Here one zero stands for all of a column's absent entries."""
        by_column = self.source[rows].tocsc()
        weights = np.ones(by_column.shape[0]) if weights is None else weights[rows]
        ends, counts = by_column.indptr[1:], np.diff(by_column.indptr)
        mass = weights[by_column.indices]
        absent = weights.sum() - np.bincount(np.repeat(np.arange(len(ends)), counts), mass, len(ends))
        values, mass = np.insert(by_column.data, ends, 0), np.insert(mass, ends, absent.clip(0))
        starts = by_column.indptr[:-1] + np.arange(len(ends))
        spans = list(map(slice, starts.tolist(), (starts + counts + (counts < len(weights))).tolist()))
        return lambda index: (values[spans[index]], mass[spans[index]])

    def read_block(self, start: int, block: Array) -> None:
        block[:] = self.source[start : start + block.shape[1]].toarray().T


class ColumnTable(Table):
    """A list of separate columns."""

    @property
    def shape(self) -> tuple[int, int]:
        first = self.source[0]
        return len(first.indices if isinstance(first, Labels) else first), len(self.source)

    def column(self, index: int) -> Column:
        return self.source[index]

    def fits_floats(self) -> bool:
        return False

    def read_block(self, start: int, block: Array) -> None:
        for target, column in zip(block, self.source, strict=True):
            target[:] = column[start : start + len(target)]

    def take(self, rows: Array) -> Self:
        taken = [Labels(c.indices[rows], c.levels) if isinstance(c, Labels) else c[rows] for c in self.source]
        return replace(self, source=taken)


def read_table(X: Any) -> Table:
    """Wrap an array, nested list, sparse matrix or data frame, without copying where possible."""
    table = _wrap(X)
    for count, limit, unit in zip(table.shape, (MAX_ROWS, MAX_COLUMNS), ("rows", "columns"), strict=True):
        if count > limit:
            raise ValueError(f"X has {count:,} {unit}; the limit is {limit:,}. Use fewer at a time.")
    return table


def _wrap(X: Any) -> Table:
    if not isinstance(X, np.ndarray | list | tuple):
        from jaxboost.data.frames import read_frame  # narwhals is slow to import

        if (frame := read_frame(X)) is not None:
            return frame
    sparse = sys.modules.get("scipy.sparse")
    is_sparse = sparse is not None and sparse.issparse(X)
    source: Any = X if is_sparse else np.asarray(unmask(X))
    if source.ndim != 2:
        raise ValueError(
            f"X must have shape (n_rows, n_columns), not {source.shape}. Reshape your data: "
            "X.reshape(-1, 1) for one column, or X.reshape(1, -1) for one row."
        )
    if source.shape[1] == 0:
        raise ValueError(f"X has 0 feature(s) (shape={source.shape}) while a minimum of 1 is required.")
    if source.dtype.kind == "c":
        raise ValueError("Complex data not supported: split X into real and imaginary columns.")
    if is_sparse:
        by_row = source.tocsr()
        if not by_row.has_canonical_format:
            by_row = by_row.copy()
            by_row.sum_duplicates()
        return SparseTable(by_row)
    if source.dtype.kind in "biuf":
        return Table(source)
    # Lists that mix text and numbers must not become all text.
    cells = np.array(X, dtype=object) if source.dtype.kind in "US" else source
    return ColumnTable([read_objects(column, index) for index, column in enumerate(cells.T)])


def read_objects(cells: Array, name: object) -> Column:
    """Read a column of Python objects or times: text becomes labels, and the rest numbers."""
    if cells.dtype.kind in "mM":
        microseconds = cells.astype(f"{cells.dtype.kind}8[us]").astype(np.int64)
        return np.where(np.isnat(cells), np.nan, microseconds)
    missing = find_missing(cells)
    present = cells[~missing].tolist()
    is_text = [isinstance(cell, str) for cell in present]
    if not any(is_text):
        if present and all(hasattr(cell, "isoformat") for cell in present):
            return read_objects(np.where(missing, np.array(None), cells).astype("M8[us]"), name)
        if present and all(isinstance(cell, int) and abs(cell) < 2**63 for cell in present):
            return whole_numbers(np.where(missing, 0, cells).astype(np.int64), missing)
        return np.where(missing, np.nan, cells).astype(np.float64)
    if not all(is_text):
        rows = np.flatnonzero(~missing)[[is_text.index(True), is_text.index(False)]]
        raise ValueError(
            f"Column {name!r} of X mixes text and other values: row {rows[0]} is {cells[rows[0]]!r} and row "
            f"{rows[1]} is {cells[rows[1]]!r}. Convert it to numbers, with NaN where missing, or to text."
        )
    position = {level: index for index, level in enumerate(dict.fromkeys(present))}
    indices = np.full(len(cells), -1)
    indices[~missing] = [position[cell] for cell in present]
    return Labels(indices, list(position))


def whole_numbers(values: Array, missing: Array) -> Array:
    """Integers with gaps, kept as integers so that large ones stay distinct."""
    return np.ma.masked_array(values, missing) if missing.any() else values


def find_missing(cells: Array) -> Array:
    """Which entries are None, NaN, NaT or NA, shape (n_rows,)."""
    return np.array([_is_missing(cell) for cell in cells], bool) if cells.dtype == object else cells != cells


def _is_missing(cell: Any) -> bool:
    # NaN and NaT differ from themselves, and pandas' NA does not know.
    return cell is None or (same := cell == cell) is not True and same is not np.True_
