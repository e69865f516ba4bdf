"""What a model knows of its columns, and how any later table is made to match.

Trees see only floats. A category becomes its position among the training labels, and an
integer too large for float64 becomes its rank among the training values.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

import numpy as np

from jaxboost.arrays import Array
from jaxboost.cluster import Cluster
from jaxboost.data.tables import LARGEST_EXACT_INTEGER, Column, ColumnTable, Labels, SparseTable, Table
from jaxboost.errors import suggestion

MAX_CATEGORIES = 2**16 - 1
_MAX_RANKS = 2**16

Label = str | int | float


@dataclass(frozen=True)
class Schema:
    """The training table's columns.

    Attributes
    ----------
    n_columns : int
    names : list of str, or None if the table had none
    categories : dict from column index to its sorted labels
    ranked : dict from column index to its sorted large integers
    """

    n_columns: int
    names: list[str] | None = None
    categories: dict[int, list[Label]] = field(default_factory=dict)
    ranked: dict[int, list[int]] = field(default_factory=dict)

    def name(self, column: int) -> str:
        """A column's name, or `x3` and the like."""
        return self.names[column] if self.names else f"x{column}"

    def index(self, column: Any, setting: str) -> int:
        """Find a column that `setting` gives by name or index."""
        if isinstance(column, str) and self.names:
            if column not in self.names:
                raise ValueError(f"{setting} names {column!r}, which is not in X. {suggestion(column, self.names)}")
            return self.names.index(column)
        if not isinstance(column, Integral) or isinstance(column, bool) or not 0 <= int(column) < self.n_columns:
            raise ValueError(
                f"{setting} holds {column!r}. Give column indices from 0 to {self.n_columns - 1}, or "
                "a data frame's column names."
            )
        return int(column)

    def encode(self, table: Table) -> Table:
        """Match a table's columns to these, and turn them all into numbers."""
        order = self.match(table)
        if order is None and not (self.categories or self.ranked or isinstance(table, ColumnTable)):
            return table
        columns = enumerate(range(self.n_columns) if order is None else order)
        return ColumnTable([self._encode_column(index, table.column(found)) for index, found in columns])

    def match(self, table: Table) -> list[int] | None:
        """Where each column is in a table, or None if they are in order."""
        if self.names and table.names and self.names != table.names:
            position = {name: index for index, name in enumerate(table.names)}
            if absent := [name for name in self.names if name not in position]:
                raise ValueError(
                    f"X lacks the columns {absent}, which the model was trained on. Add them, with NaN if unknown."
                )
            return [position[name] for name in self.names]
        if table.shape[1] != self.n_columns:
            raise ValueError(
                f"X has {table.shape[1]} features, but jaxboost is expecting {self.n_columns} "
                "features as input, as in training."
            )
        return None

    def _encode_column(self, index: int, column: Column) -> Array:
        if index in self.categories:
            known, (indices, levels) = self.categories[index], _as_labels(column)
            if (
                known
                and levels
                and not {isinstance(level, str) for level in known} & {isinstance(level, str) for level in levels}
            ):
                raise ValueError(
                    f"Column {self.name(index)!r} of X held labels like {known[0]!r} in training, but now "
                    f"holds {levels[0]!r}. Pass the labels in their original type."
                )
            position = {level: place for place, level in enumerate(known)}
            return np.array([*(position.get(level, np.nan) for level in levels), np.nan], np.float32)[indices]
        if isinstance(column, Labels):
            column = self._as_numbers(index, column)
        if index in self.ranked:
            return _ranks(self.ranked[index], column)
        return np.ma.filled(column.astype(np.float64), np.nan) if np.ma.is_masked(column) else column

    def _as_numbers(self, index: int, column: Labels) -> Array:
        if text := [level for level in column.levels if not isinstance(level, Real)]:
            raise ValueError(
                f"Column {self.name(index)!r} of X held numbers in training, but now holds "
                f"{text[0]!r}. Convert it to numbers."
            )
        return np.array([*column.levels, np.nan], np.float64)[column.indices]


def infer_schema(table: Table, categorical_features: Iterable[Any] | None, cluster: Cluster) -> Schema:
    """Learn the names, labels and large integers of a training table, of which this process holds some rows."""
    schema = cluster.gather(Schema(table.shape[1], table.names))[0]
    cluster.require_same({"X's columns": sorted(table.names) if table.names else table.shape[1]})
    listed = () if categorical_features is None else categorical_features
    declared = {schema.index(column, "categorical_features") for column in listed}
    if declared and isinstance(table, SparseTable):
        raise ValueError("categorical_features cannot be used with a sparse X. Pass a dense array or a data frame.")
    order = schema.match(table) or range(schema.n_columns)
    kinds = {} if table.fits_floats() else {index: _kind(table.column(found)) for index, found in enumerate(order)}
    found = {(index, kind) for own in cluster.gather(kinds) for index, kind in own.items() if kind}
    for index in sorted(declared | {index for index, _ in found}):
        column = table.column(order[index])
        if index in declared or (index, "labels") in found:
            present = set().union(*cluster.gather(_labels_present(_as_labels(column), schema.name(index))))
            schema.categories[index] = sorted(
                _require_few(present, schema.name(index)), key=lambda label: (isinstance(label, str), label)
            )
        elif values := _integers_that_floats_merge(column, cluster):
            schema.ranked[index] = values
    return schema


def _kind(column: Column) -> str:
    if isinstance(column, Labels):
        return "labels"
    values = np.ma.compressed(column) if column.dtype.kind in "iu" else ()
    return "large" if len(values) and max(int(np.max(values)), -int(np.min(values))) > LARGEST_EXACT_INTEGER else ""


def _as_labels(column: Column) -> Labels:
    """Labels as plain text or numbers, which compare equal across libraries and survive JSON."""
    if not isinstance(column, Labels):
        values = np.ma.getdata(column)
        levels, inverse = np.unique(values, return_inverse=True)
        missing = np.ma.getmaskarray(column) | np.isnan(values)
        column = Labels(np.where(missing, -1, inverse), levels[~np.isnan(levels)].tolist())
    plain = (level.item() if isinstance(level, np.generic) else level for level in column.levels)
    return Labels(column.indices, [level if isinstance(level, int | float) else str(level) for level in plain])


def _labels_present(column: Labels, name: str) -> set[Label]:
    counts = np.bincount(column.indices + 1, minlength=len(column.levels) + 1)[1:]
    return _require_few({level for level, count in zip(column.levels, counts, strict=True) if count}, name)


def _require_few(labels: set[Label], name: str) -> set[Label]:
    if len(labels) > MAX_CATEGORIES:
        raise ValueError(
            f"Column {name!r} of X has {len(labels):,} categories; the limit is {MAX_CATEGORIES:,}. "
            "Drop it if it is an identifier, or merge its rare labels."
        )
    return labels


def _integers_that_floats_merge(column: Any, cluster: Cluster) -> list[int]:
    own = np.unique(np.ma.compressed(column))
    merges = any(cluster.gather(not np.all(np.diff(own.astype(np.float64)) > 0)))
    own = own[own == own][:: max(-(-len(own) // _MAX_RANKS), 1)]
    distinct = sorted({int(value) for part in cluster.gather(own) for value in part.tolist()})
    merges |= len(set(map(float, distinct))) < len(distinct)
    return distinct[:: -(-len(distinct) // _MAX_RANKS)] if merges else []


def _ranks(known: list[int], column: Array) -> Array:
    """The position of the last known integer that is not above each value, compared exactly."""
    values = np.ma.getdata(column)
    missing = np.ma.getmaskarray(column) | np.isnan(values)
    exact = np.array(known, np.int64 if known[-1] < 2**63 else np.uint64)
    kind = exact.dtype if values.dtype == exact.dtype else object
    ranks = np.searchsorted(exact.astype(kind), np.where(missing, 0, values).astype(kind), side="right")
    return np.where(missing, np.nan, ranks - 1.0)
