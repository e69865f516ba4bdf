"""A table with its labels, checked once and binned once."""

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxboost.arrays import Array, TableLike
from jaxboost.backends.cpu.native.threads import thread_count
from jaxboost.cluster import ALONE, Cluster
from jaxboost.data.binning import BinnedTable, bin_table
from jaxboost.data.checks import as_array, read_rows, read_weights, require_all, require_length, require_same_order
from jaxboost.data.columns import Labels, Times, Unreadable, read_objects
from jaxboost.data.inference import infer_schema
from jaxboost.data.offsets import Offset, OffsetSource, offset_like, read_offset
from jaxboost.data.schema import Schema
from jaxboost.data.tables import Table, read_table
from jaxboost.settings import Settings


class Targets(NamedTuple):
    """All that a loss sees of the rows."""

    y: Array
    weights: Array | None
    data: dict[str, Array]
    groups: Array | None  # numbered from 0
    row_ids: Array | None = None  # the user's row numbers, if rows were left out

    def take(self, rows: Array) -> Targets:
        """The targets of the given rows."""
        return Targets(
            self.y[rows],
            None if self.weights is None else self.weights[rows],
            {name: column[rows] for name, column in self.data.items()},
            None if self.groups is None else np.unique(self.groups[rows], return_inverse=True)[1],
            rows if self.row_ids is None else self.row_ids[rows],
        )

    def joined(self, cluster: Cluster) -> Targets:
        """The targets of every process's rows."""
        weights = None if self.weights is None else cluster.join(self.weights)
        data = {name: cluster.join(self.data[name]) for name in sorted(self.data)}
        return self._replace(y=cluster.join(self.y), weights=weights, data=data)

    def layout(self) -> dict[str, Any]:
        """What must be alike in every process."""
        return {
            "y's columns": self.y.shape[1:],
            "having sample_weight": self.weights is not None,
            "data's columns": {name: column.shape[1:] for name, column in self.data.items()},
        }


def read_targets(
    n_rows: int,
    y: Any,
    sample_weight: ArrayLike | None = None,
    data: Any = None,
    groups: ArrayLike | None = None,
    **beside: Any,
) -> Targets:
    """Check the per-row arguments of `train`. `beside` names any others that are about the same rows."""
    if y is None:
        raise ValueError("Training requires y to be passed, but the target y is None.")
    columns = read_columns(data)
    named = {f"data[{name!r}]": column for name, column in columns.items()}
    require_same_order(**beside, y=y, sample_weight=sample_weight, groups=groups, **named)
    return Targets(
        read_rows("y", y, n_rows, max_ndim=2, finite=False),
        None if sample_weight is None else read_weights(sample_weight, n_rows),
        {
            name: read_rows(f"data[{name!r}]", column, n_rows, max_ndim=2, keep_kind=True)
            for name, column in columns.items()
        },
        None if groups is None else _read_groups(groups, n_rows),
    )


def read_columns(data: Any) -> dict[str, Any]:
    """The columns of a dict, a data frame or a structured array, by name."""
    if isinstance(data, Mapping | None):
        return dict(data or {})
    names = (
        data.dtype.names
        if isinstance(data, np.ndarray)
        else getattr(data, "column_names", getattr(data, "columns", None))
    )
    if names is None:
        raise TypeError('data must be a dict or data frame of columns, such as data={"exposure": exposure}.')
    return {name: data[name] for name in names}


def _read_groups(given: Any, n_rows: int) -> Array:
    groups = as_array("groups", given).ravel()
    require_length("groups (a label per row, not the groups' sizes)", len(groups), n_rows)
    column = groups if groups.dtype.kind in "biuf" else read_objects(groups)
    if isinstance(column, Unreadable):
        raise ValueError(f"groups {column.reason}")
    keys = column[0] if isinstance(column, Labels | Times) else column
    present = keys >= 0 if isinstance(column, Labels) else np.ma.filled(keys == keys, False)
    require_all("groups", groups, present, "must not be missing", "Give every row a group.")
    return np.unique(keys, return_inverse=True)[1]


class Dataset:
    """Rows to train or validate on. The table is binned once, however many losses are tried.

    Parameters
    ----------
    X : array, sparse matrix or data frame, shape (n_rows, n_columns)
        NaN means missing. It is not copied, and the dataset is refused if it has changed since.
    y : array, shape (n_rows,) or (n_rows, k)
    sample_weight : array, shape (n_rows,), optional
        Multiplies each row's loss. Rows of weight zero are left out altogether.
    offset : array, shape (n_rows,) or (n_rows, n_outputs), or the name of a column of X, optional
        Added to the raw score. Trees do not split on a column so named. Several outputs take a
        list of names, with None for an output that has no offset.
    data : dict of arrays of shape (n_rows,) or (n_rows, k), or data frame, optional
        Extra columns, which reach the loss by name.
    groups : array, shape (n_rows,), optional
        Each row's group, for a loss with `scope="group"`.
    """

    def __init__(
        self,
        X: TableLike,
        y: Any,
        sample_weight: ArrayLike | None = None,
        offset: Offset = None,
        data: Mapping[str, Any] | None = None,
        groups: ArrayLike | None = None,
    ) -> None:
        self.table = read_table(X)
        n_rows = self.table.shape[0]
        if n_rows == 0:
            raise ValueError("X has no rows. Give it at least one.")
        self.targets = read_targets(n_rows, y, sample_weight, data, groups, X=X, offset=offset)
        self.offset, self.offset_source = read_offset(offset, self.table)
        self._watched = self._watch(X)
        self._schemas: dict[str, Schema] = {}
        self._binned: dict[int | None, tuple[Schema, BinnedTable]] = {}
        # Which of the rows given are here, shape (n_rows,).
        self.is_kept = np.broadcast_to(True, n_rows) if self.targets.weights is None else self.targets.weights > 0
        if not self.is_kept.all():
            self._keep(np.flatnonzero(self.is_kept))

    def __len__(self) -> int:
        return self.table.shape[0]

    def __repr__(self) -> str:
        return f"Dataset({len(self):,} rows, {self.table.shape[1]:,} columns)"

    def take(self, rows: Array, *, with_table: bool = True) -> Dataset:
        """The dataset of the given row indices, shape (m,), with every column still aligned, and perhaps without X."""
        subset = copy.copy(self)
        if with_table:
            self.require_unchanged()
        else:
            subset.table = Table(np.empty((len(self), 0)))
        subset.is_kept = np.ones(len(rows), bool)
        subset._schemas, subset._binned = {}, {}
        subset._keep(rows)
        subset._watched = None  # it holds a copy
        return subset

    def with_targets(self, targets: Targets) -> Dataset:
        """The same rows and weights with other labels or columns, sharing the bins."""
        other = copy.copy(self)
        other.targets = targets
        return other

    def with_offset_like(self, source: OffsetSource, refusal: str) -> Dataset:
        """These rows, for a model that remembers `source`. A named offset is read from X, and a lacking one refused."""
        if self.offset is not None or not source:
            return self
        other = copy.copy(self)
        other.offset, other.offset_source = read_offset(offset_like(source, None, self.table, refusal), self.table)
        other._schemas = {}
        return other

    def require_unchanged(self) -> None:
        """Refuse to go on if X has been written to, since the bins and labels would no longer belong to it."""
        if self._watched is not None:
            X, checksums = self._watched
            now = read_table(X).checksums()
            if any(now.get(part) != checksum for part, checksum in checksums.items()):
                raise ValueError("X has changed since this Dataset was made from it. Make a new jb.Dataset(X, y, ...).")

    def _watch(self, X: TableLike) -> tuple[Any, dict[Any, Any]] | None:
        return X, self.table.checksums()

    def _keep(self, rows: Array) -> None:
        self.table, self.targets = self.table.take(rows), self.targets.take(rows)
        self.offset = self.offset[rows] if self.offset is not None and self.offset.ndim else self.offset

    def schema(self, settings: Settings, cluster: Cluster = ALONE) -> Schema:
        """The columns' names and kinds."""
        # What processes agree on depends on the others' rows, so it is not kept.
        known, key = self._schemas if cluster.size == 1 else {}, repr(settings.categorical_features)
        if key not in known:
            known[key] = infer_schema(self.table, self.offset_source, settings.categorical_features, cluster)
        return known[key]

    def binned(self, schema: Schema, settings: Settings, cluster: Cluster = ALONE) -> BinnedTable:
        """The table's bins, kept for each `max_bin` that has been asked for."""
        known, max_bin = self._binned if cluster.size == 1 else {}, settings.max_bin
        if max_bin not in known or known[max_bin][0] != schema:
            table, n_threads = schema.encode(self.table), thread_count(settings.n_jobs)
            known[max_bin] = schema, bin_table(table, schema, self.targets.weights, max_bin, n_threads, cluster)
        return known[max_bin][1]


class TransientDataset(Dataset):
    """A dataset that lasts for one call, and so need not watch X."""

    def _watch(self, X: TableLike) -> None:
        return None


def as_dataset(X: TableLike | Dataset, y: Any, **columns: Any) -> Dataset:
    """Build a dataset, unless `X` is one already."""
    if not isinstance(X, Dataset):
        return TransientDataset(X, y, **columns)
    if repeated := [name for name, value in {"y": y, **columns}.items() if value is not None]:
        raise ValueError(f"X is a Dataset, so {repeated[0]} belongs inside it: jb.Dataset(X, y, ...).")
    X.require_unchanged()
    return X
