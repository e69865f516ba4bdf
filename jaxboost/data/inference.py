"""Learning a schema from a training table, of which this process holds some rows."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from jaxboost.arrays import Array
from jaxboost.cluster import Cluster
from jaxboost.data.columns import NUMBERS, TIME_KINDS, Column, Labels, Times
from jaxboost.data.labels import Label, as_labels, in_order, plain
from jaxboost.data.offsets import OffsetSource
from jaxboost.data.schema import DENSE, LAYOUTS, MAX_CATEGORIES, MAX_RANKS, SPARSE, SPARSE_WITH_NAN, Schema
from jaxboost.data.tables import LARGEST_EXACT_INTEGER, SparseTable, Table

_LABELS, _LARGE_INTEGERS = "labels", "large integers"


def infer_schema(
    table: Table, offset: OffsetSource, categorical_features: Iterable[Any] | None, cluster: Cluster
) -> Schema:
    """Learn the names and kinds of a table's columns, other than those that hold the offset."""
    names = table.names and [name for name in table.names if not (isinstance(offset, list) and name in offset)]
    if names == []:
        raise ValueError("X has no columns but the offset. Add at least one to split on.")
    own = Schema(len(names) if names else table.shape[1], names)
    cluster.require_same({"X's columns": sorted(names) if names else own.n_columns})
    schema = _with_table_form(cluster.gather(own)[0], table, offset, cluster)
    declared = set(schema.indices(categorical_features, "categorical_features"))
    if declared and isinstance(table, SparseTable):
        raise ValueError("categorical_features cannot be used with a sparse X. Pass a dense array or a data frame.")
    order = schema.match(table) or range(schema.n_columns)
    kinds = {} if table.fits_floats() else {index: _kind(table.column(found)) for index, found in enumerate(order)}
    found = sorted({(index, kind) for own in cluster.gather(kinds) for index, kind in own.items() if kind != NUMBERS})
    schema = replace(schema, times={index: kind for index, kind in found if kind in TIME_KINDS})
    for index in sorted(declared | {index for index, kind in found if kind == _LABELS}):
        schema.categories[index] = []
        _learn_labels(schema, index, table.column(order[index]), cluster)
    for index in (index for index, kind in found if kind == _LARGE_INTEGERS and index not in schema.categories):
        values, merge_as_floats = _distinct_integers(table.column(order[index]), MAX_RANKS, cluster)
        if merge_as_floats:
            schema.ranked[index] = values
    return schema


def extend_schema(
    earlier: Schema, split_at: dict[int, set[int]], table: Table, offset: OffsetSource, cluster: Cluster
) -> Schema:
    """Add the labels and large integers of a new table. `split_at` has the large integers that trees rely on."""
    copies: dict[str, Any] = {
        part: dict(getattr(earlier, part)) for part in ("categories", "ranked", "label_types", "levels", "ordered")
    }
    schema = _with_table_form(replace(earlier, **copies), table, offset, cluster)
    order = schema.match(table) or range(schema.n_columns)
    for index in sorted(earlier.categories):
        _learn_labels(schema, index, table.column(order[index]), cluster)
    for index, known in sorted(earlier.ranked.items()):
        column = schema.values_of(index, table.column(order[index]))
        column = np.zeros(0) if isinstance(column, Labels) else column
        if not set(known).issuperset(_distinct_integers(column, MAX_RANKS, cluster)[0]):
            room = MAX_RANKS - len(split_at[index])
            schema.ranked[index] = sorted(split_at[index].union(_distinct_integers(column, room, cluster)[0][:room]))
    return schema


def _with_table_form(schema: Schema, table: Table, offset: OffsetSource, cluster: Cluster) -> Schema:
    layout = DENSE
    if isinstance(table, SparseTable):
        layout = SPARSE_WITH_NAN if np.isnan(table.source.data).any() else SPARSE
    layout = max([schema.layout, *cluster.gather(layout)], key=LAYOUTS.index)
    cluster.require_same({"having an offset": offset})
    return replace(schema, layout=layout, offset=offset, has_integer_names=table.has_integer_names)


def _kind(column: Column) -> str:
    if isinstance(column, Labels):
        return _LABELS
    if isinstance(column, Times):
        return column.kind
    values = np.ma.compressed(column) if column.dtype.kind in "iu" else ()
    is_large = len(values) and max(int(np.max(values)), -int(np.min(values))) > LARGEST_EXACT_INTEGER
    return _LARGE_INTEGERS if is_large else NUMBERS


def _learn_labels(schema: Schema, index: int, given: Column, cluster: Cluster) -> None:
    """Add a column's new labels to the schema's."""
    column, known = as_labels(schema.values_of(index, given)), schema.categories[index]
    counts = np.bincount(column.indices + 1, minlength=len(column.levels) + 1)[1:]
    places = schema.find_labels(index, column) if known else [None] * len(counts)
    levels = [plain(level) if at is None else known[at] for level, at in zip(column.levels, places, strict=True)]
    if all(cluster.gather(column.ordered)):
        schema.ordered[index] = cluster.gather(levels)[0]
    present = _commonest(
        known, cluster.gather({level: n for level, n in zip(levels, counts.tolist(), strict=True) if n})
    )
    schema.categories[index] = in_order(present)
    dtype, is_declared, levels = zip(*cluster.gather((column.dtype, column.declared, levels)), strict=True)  # type: ignore[assignment]
    if not known:
        schema.label_types[index] = dtype[0]
        listed = {level for own in levels for level in own}  # type: ignore[union-attr]
        if not is_declared[0] and listed != present and all(isinstance(level, str) for level in listed):
            schema.levels[index] = in_order(listed)  # the frame's codes also count rows that the fit leaves out
    if index in schema.levels or (is_declared[0] and not known):  # codes that are in use never change
        every = [*schema.levels.get(index, ()), *(level for own in levels for level in own)]  # type: ignore[union-attr]
        schema.levels[index] = list(dict.fromkeys(every))


def _commonest(known: list[Label], own_counts: list[dict[Label, int]]) -> set[Label]:
    """The known labels and the new ones. If those are too many, the rarest are left to count as missing."""
    counts: Counter[Label] = Counter()
    for own in own_counts:
        counts.update(own)
    new, room = counts.keys() - set(known), MAX_CATEGORIES - len(known)
    too_rare = sorted(map(counts.__getitem__, new), reverse=True)[room] if len(new) > room else 0
    return {*known, *(label for label in new if counts[label] > too_rare)}


def _distinct_integers(column: Any, most: int, cluster: Cluster) -> tuple[list[int], bool]:
    """At most about `most` of a column's values, evenly spread, and whether float64 merges any two of them all."""
    own: Array = np.unique(np.ma.compressed(column))
    merges = any(cluster.gather(not np.all(np.diff(own.astype(np.float64)) > 0)))
    own = own[np.isfinite(own)][:: max(-(-len(own) // MAX_RANKS), 1)]
    distinct = sorted({int(value) for part in cluster.gather(own) for value in part.tolist()})
    merges |= len(set(map(float, distinct))) < len(distinct)
    return distinct[:: -(-len(distinct) // max(most, 1)) or 1], merges
