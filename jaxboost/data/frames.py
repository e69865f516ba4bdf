"""pandas, Polars and Arrow tables, through narwhals."""

from collections import Counter
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from jaxboost.data.columns import INSTANTS, LOCAL_TIMES, Column, Labels, Times, Unreadable, read_objects, whole_numbers


def read_frame(X: Any) -> tuple[list[Column | Unreadable], list[str], bool] | None:
    """A data frame's columns, their names and whether some of those were integers; or None for anything else."""
    try:
        frame = nw.from_native(X, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"Columns of X are matched by name, so rename those that repeat. {error}") from None
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame) or not frame.columns:
        return None
    names = [str(name) for name in frame.columns]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"Columns of X are matched by name, so rename those that repeat: {repeated}.")
    has_integer_names = any(isinstance(name, Integral) for name in frame.columns)
    return [_read_series(series) for series in frame.iter_columns()], names, has_integer_names


def declared_order(column: Any) -> list[Any] | None:
    """The levels of an ordered categorical column, or None if it is anything else."""
    dtype: Any = getattr(column, "dtype", None)
    if getattr(dtype, "ordered", False) and hasattr(dtype, "categories"):
        return list(dtype.categories)  # pandas, whose Categorical is no Series
    found = nw.from_native(column, allow_series=True, pass_through=True)
    series = found[:, 0] if isinstance(found, nw.DataFrame) else found
    is_ordered = isinstance(series, nw.Series) and nw.is_ordered_categorical(series)
    return _declared_levels(series).to_list() if is_ordered else None


def _read_series(series: Any) -> Column | Unreadable:
    dtype = series.dtype
    if dtype in (nw.Int128, nw.UInt128):  # which NumPy lacks
        return read_objects(np.fromiter(series.to_list(), object))
    if dtype.is_integer() or dtype == nw.Boolean:
        if not series.null_count():
            return series.to_numpy()
        filled = series.fill_null(0 if dtype.is_integer() else False).to_numpy()
        return whole_numbers(filled, series.is_null().to_numpy())
    if dtype.is_numeric():
        return (series if dtype.is_float() else series.cast(nw.Float64)).to_numpy()
    if dtype in (nw.Datetime, nw.Date):
        kind = INSTANTS if getattr(dtype, "time_zone", None) else LOCAL_TIMES
        return Times(series.dt.timestamp("us").cast(nw.Float64).to_numpy(), kind)
    if dtype == nw.Duration:
        return read_objects(series.to_numpy())
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        found = _read_labels(series)
        return found._replace(ordered=_is_ordered(series)) if isinstance(found, Labels) and found.declared else found
    if dtype.is_nested():
        return Unreadable(f"has type {dtype}. Give each cell one number, text or time, or drop the column.")
    return read_objects(np.fromiter(series.to_list(), object))


def _is_ordered(series: nw.Series[Any]) -> bool:
    if series.implementation.is_pandas():  # narwhals fails on its Arrow dictionaries
        dtype = series.to_native().dtype
        return bool(getattr(dtype, "pyarrow_dtype", dtype).ordered)
    return nw.is_ordered_categorical(series)


def _read_labels(series: nw.Series[Any]) -> Column | Unreadable:
    native = series.to_native()
    if series.implementation.is_pandas() and hasattr(native.array, "codes"):  # far quicker than matching text
        levels = native.array.categories
        return Labels(native.array.codes.astype(np.intp), levels.tolist(), np.asarray(levels[:0]).dtype.name, True)
    if "string_view" in str(getattr(native, "type", None) or native.dtype):  # Arrow can neither filter nor match it
        return read_objects(np.fromiter(series.to_list(), object))
    # Polars shares one Categorical's codes between all columns, so they say nothing of this one.
    is_declared = series.dtype == nw.Enum or (series.dtype == nw.Categorical and not series.implementation.is_polars())
    present = series.drop_nulls()
    try:
        distinct = _declared_levels(series) if is_declared else present.unique(maintain_order=True)
        levels, indices = distinct.to_list(), np.full(len(series), -1)
        is_plain = series.dtype != nw.String or all(isinstance(level, str) for level in levels)
    except TypeError:  # a cell that cannot be hashed
        is_plain = False
    if not is_plain:  # pandas objects that only begin with text
        return read_objects(series.to_numpy())
    if len(present):
        used = {level: place for place, level in enumerate(levels)}
        indices[~series.is_null().to_numpy()] = present.replace_strict(used, return_dtype=nw.Int64).to_numpy()
    return Labels(
        indices, levels, distinct.to_numpy().dtype.name if distinct.dtype.is_numeric() else "object", is_declared
    )


def _declared_levels(series: nw.Series[Any]) -> nw.Series[Any]:
    if series.implementation.is_pandas() and hasattr(series.to_native().dtype, "pyarrow_dtype"):
        series = nw.from_native(series.to_frame().to_arrow(), eager_only=True)[:, 0]
    return series.cat.get_categories().drop_nulls()
