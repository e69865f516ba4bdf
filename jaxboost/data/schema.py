"""What a model knows of its columns, and how any later table is made to match.

Trees see only floats. A category becomes its position among the training labels, a time becomes
microseconds, and an integer too large for float64 becomes its rank among the training values.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

import numpy as np

from jaxboost.arrays import Array
from jaxboost.data.columns import NUMBERS, Column, Labels, Times
from jaxboost.data.labels import Label, as_labels, find_levels
from jaxboost.data.offsets import OffsetSource
from jaxboost.data.tables import ColumnTable, Table
from jaxboost.errors import suggestion

MAX_CATEGORIES = 2**16 - 1
MAX_RANKS = 2**16
LAYOUTS = DENSE, SPARSE, SPARSE_WITH_NAN = "dense", "sparse", "sparse with NaN"


@dataclass(frozen=True)
class Schema:
    """The training table's columns. The dicts are by column index.

    Attributes
    ----------
    n_columns : int
    names : list of str, or None if the table had none
    categories : dict of sorted labels
    ranked : dict of sorted large integers
    times : dict of the kinds of time, or None if the model's file is too old to say
    label_types : dict of the names of the labels' NumPy types
    levels : dict of the labels that a data frame's categorical type listed, in its order and used or not
    layout : one of `LAYOUTS`
    offset : False, True if it was given as numbers, or the names of its columns
    has_integer_names : bool
        Whether some names were integers. It serves only to read a fit's settings, and is not saved.
    ordered : dict of the levels of ordered categoricals, from the lowest. It is not saved either.
    """

    n_columns: int
    names: list[str] | None = None
    categories: dict[int, list[Label]] = field(default_factory=dict)
    ranked: dict[int, list[int]] = field(default_factory=dict)
    times: dict[int, str] | None = field(default_factory=dict)
    label_types: dict[int, str] = field(default_factory=dict)
    levels: dict[int, list[Label]] = field(default_factory=dict)
    layout: str = DENSE
    offset: OffsetSource = False
    has_integer_names: bool = field(default=False, compare=False)
    ordered: dict[int, list[Label]] = field(default_factory=dict, compare=False)

    @property
    def n_category_bytes(self) -> int:
        """The bytes that hold a bit for each bin of any categorical column."""
        return -(-max((max(len(labels), 1) + 1 for labels in self.categories.values()), default=0) // 8)

    def name(self, column: int) -> str:
        """A column's name, or `x3` and the like."""
        return self.names[column] if self.names else f"x{column}"

    def indices(self, columns: Iterable[Any] | None, setting: str) -> list[int]:
        """Find the columns that `setting` gives by name or position. An integer that is a name counts as one."""
        columns = [] if columns is None else list(columns)
        place = {name: index for index, name in enumerate(self.names or ())}
        integers = [column for column in columns if isinstance(column, Integral) and not isinstance(column, bool)]
        positions = [column for column in integers if not (self.has_integer_names and str(column) in place)]
        if positions and (len(positions) < len(integers) or isinstance(self.offset, list)):
            raise ValueError(
                f"{setting} holds {positions[0]!r}, which is not the name of a column. Give names only: positions "
                "are ambiguous beside integer names, and where a column of X is the offset."
            )
        for column in columns:
            if positions and isinstance(column, Integral):
                is_known = not isinstance(column, bool) and 0 <= int(column) < self.n_columns
            else:
                is_known = str(column) in place
            if not is_known and place and isinstance(column, str):
                raise ValueError(f"{setting} names {column!r}, which is not in X. {suggestion(column, place)}")
            if not is_known:
                raise ValueError(
                    f"{setting} holds {column!r}. Give column indices from 0 to {self.n_columns - 1}, or "
                    "a data frame's column names."
                )
        return [int(each) if positions and isinstance(each, Integral) else place[str(each)] for each in columns]

    def encode(self, table: Table) -> Table:
        """Match a table's columns to these, and turn them all into numbers."""
        order = self.match(table)
        if order is None and not (self.categories or self.ranked or self.times or isinstance(table, ColumnTable)):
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

    def values_of(self, index: int, column: Column) -> Array | Labels:
        """A column's numbers or labels. Times must be of the kind seen in training, or they would be other instants."""
        expected = NUMBERS if self.times is None else self.times.get(index, NUMBERS)
        values, kind = column if isinstance(column, Times) else (column, NUMBERS)
        if self.times is not None and kind != expected and (as_labels(values).indices >= 0).any():
            held = "labels" if index in self.categories and expected == NUMBERS else expected
            raise ValueError(
                f"Column {self.name(index)!r} of X held {held} in training, but now holds "
                f"{'labels' if isinstance(column, Labels) else kind}. Convert it to {held}."
            )
        return values

    def find_labels(self, index: int, column: Labels) -> list[int | None]:
        """The position of each level among a column's categories, or None for a new label."""
        return find_levels(column, self.categories[index], self.label_types.get(index, ""), self.name(index))

    def _encode_column(self, index: int, given: Column) -> Array:
        column = self.values_of(index, given)
        if index in self.categories:
            labels = as_labels(column)
            return np.array([*self.find_labels(index, labels), None], np.float32)[labels.indices]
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


def _ranks(known: list[int], column: Array) -> Array:
    """The position of the last known integer that is not above each value, compared exactly."""
    values = np.ma.getdata(column)
    missing = np.ma.getmaskarray(column) | np.isnan(values)
    exact = np.array(known, np.int64 if known[-1] < 2**63 else np.uint64 if known[0] >= 0 else object)
    kind = exact.dtype if values.dtype == exact.dtype else object
    ranks = np.searchsorted(exact.astype(kind), np.where(missing, 0, values).astype(kind), side="right")
    return np.where(missing, np.nan, ranks - 1.0)
