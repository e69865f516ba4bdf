"""pandas, Polars and Arrow tables, through narwhals."""

from collections import Counter
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from jaxboost.data.tables import Column, ColumnTable, Labels, read_objects, whole_numbers


def read_frame(X: Any) -> ColumnTable | None:
    """Read a data frame's columns, or return None if `X` is not a data frame."""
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
    return ColumnTable([_read_series(series) for series in frame.iter_columns()], names)


def _read_series(series: Any) -> Column:
    dtype = series.dtype
    if dtype.is_integer() or dtype == nw.Boolean:
        if not series.null_count():
            return series.to_numpy()
        filled = series.fill_null(0 if dtype.is_integer() else False).to_numpy()
        return whole_numbers(filled, series.is_null().to_numpy())
    if dtype.is_numeric():
        return (series if dtype.is_float() else series.cast(nw.Float64)).to_numpy()
    if dtype in (nw.Datetime, nw.Date):
        return series.dt.timestamp("us").cast(nw.Float64).to_numpy()
    if dtype == nw.Duration:
        return read_objects(series.to_numpy(), series.name)
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        return _read_labels(series)
    if dtype in (nw.Object, nw.Unknown):
        return read_objects(np.fromiter(series.to_list(), object), series.name)
    raise ValueError(f"Column {series.name!r} of X has type {dtype}. Convert it to numbers, text or dates.")


def _read_labels(series: "nw.Series[Any]") -> Column:
    if series.implementation.is_pandas() and hasattr(native := series.to_native().array, "codes"):
        return Labels(native.codes.astype(np.intp), native.categories.tolist())  # far quicker than matching text
    present = series.drop_nulls()
    levels = present.unique().to_list()
    indices = np.full(len(series), -1)
    if levels:
        if series.dtype == nw.String and not all(isinstance(level, str) for level in levels):
            return read_objects(series.to_numpy(), series.name)  # pandas objects that begin with text
        positions = present.replace_strict(levels, list(range(len(levels))), return_dtype=nw.Int64)
        indices[~series.is_null().to_numpy()] = positions.to_numpy()
    return Labels(indices, levels)
