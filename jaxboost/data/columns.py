"""The kinds of column that a table holds, and reading them from Python objects."""

import datetime
import uuid
from functools import cache
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from jaxboost.arrays import Array

NUMBERS, TEXT = "numbers", "text"
TIME_KINDS = LOCAL_TIMES, INSTANTS, DURATIONS, TIMES_OF_DAY = (
    "times without a time zone",
    "times with a time zone",
    "durations",
    "times of day",
)
_EPOCH, _MICROSECOND = datetime.datetime(1970, 1, 1), datetime.timedelta(microseconds=1)


class Labels(NamedTuple):
    """A column of categories."""

    indices: Array  # each row's index into `levels`, or -1 where it is missing
    levels: list[Any]
    dtype: str = "object"  # of the levels
    declared: bool = False  # whether the column's own type lists the levels, in this order
    ordered: bool = False  # whether that order means something


class Times(NamedTuple):
    """A column of one of the `TIME_KINDS`."""

    microseconds: Array  # NaN where missing
    kind: str


class Unreadable(NamedTuple):
    """A column that is refused once it is used. A model may have no use for it."""

    reason: str


Column = Array | Labels | Times


def read_objects(cells: Array) -> Column | Unreadable:
    """Read a column of Python objects or NumPy times, shape (n_rows,)."""
    if cells.dtype.kind in "mM":
        microseconds = cells.astype(f"{cells.dtype.kind}8[us]").astype(np.int64)
        return Times(
            np.where(np.isnat(cells), np.nan, microseconds), LOCAL_TIMES if cells.dtype.kind == "M" else DURATIONS
        )
    missing = find_missing(cells)
    rows, present = np.flatnonzero(~missing), cells[~missing].tolist()
    kinds = list(map(_kind_of, present))
    if "" in kinds:
        at = kinds.index("")
        return Unreadable(
            f"holds {type(present[at]).__name__} objects, as in row {rows[at]}. "
            "Give each cell one number, text or time, or drop the column."
        )
    kind = kinds[0] if kinds else NUMBERS
    if len(set(kinds)) > 1:
        at = next(index for index, other in enumerate(kinds) if other != kind)
        return Unreadable(
            f"mixes {kind} and other values: row {rows[0]} is {present[0]!r} and row {rows[at]} is "
            f"{present[at]!r}. Convert it to one kind, with NaN where missing."
        )
    if kind == TEXT:
        position = {level: index for index, level in enumerate(dict.fromkeys(present))}
        indices = np.full(len(cells), -1)
        indices[rows] = [position[cell] for cell in present]
        return Labels(indices, list(position))
    if (
        kind == NUMBERS
        and present
        and all(isinstance(cell, int | np.integer) and abs(int(cell)) < 2**63 for cell in present)
    ):
        return whole_numbers(np.where(missing, 0, cells).astype(np.int64), missing)
    values = np.full(len(cells), np.nan)
    values[rows] = present if kind == NUMBERS else list(map(_microseconds, present))
    return values if kind == NUMBERS else Times(values, kind)


def whole_numbers(values: Array, missing: Array) -> Array:
    """Integers with gaps, kept as integers so that large ones stay distinct."""
    return np.ma.masked_array(values, missing) if missing.any() else values


def find_missing(cells: Array) -> Array:
    """Which entries are None, NaN, NaT or NA, shape (n_rows,)."""
    return np.array([_is_missing(cell) for cell in cells], bool) if cells.dtype == object else cells != cells


def _is_missing(cell: Any) -> bool:
    # NaN and NaT differ from themselves, and pandas' NA answers with itself.
    if cell is None or (same := cell == cell) is False or same is np.False_:
        return True
    return same is cell and not isinstance(cell, Integral | np.bool_)


def _kind_of(cell: Any) -> str:
    """What a cell holds, or "" if it cannot be read."""
    kind = _kind_of_type(type(cell))  # type: ignore[arg-type]
    if kind == NUMBERS:
        return "" if getattr(cell, "ndim", 0) else kind
    if getattr(cell, "tzinfo", None) is not None:
        return INSTANTS if kind == LOCAL_TIMES else ""
    return kind


@cache
def _kind_of_type(kind: type) -> str:
    if issubclass(kind, str | bytes | uuid.UUID):
        return TEXT
    if issubclass(kind, datetime.date | np.datetime64) or hasattr(kind, "start_time"):  # a pandas Period
        return LOCAL_TIMES
    if issubclass(kind, datetime.timedelta | np.timedelta64):
        return DURATIONS
    if issubclass(kind, datetime.time):
        return TIMES_OF_DAY
    return NUMBERS if hasattr(kind, "__float__") and not issubclass(kind, complex | np.complexfloating) else ""


def _microseconds(cell: Any) -> int:
    if isinstance(cell, np.generic):
        return int(cell.astype(f"{cell.dtype.kind}8[us]").astype(np.int64))
    if isinstance(cell, datetime.timedelta):
        return cell // _MICROSECOND
    if isinstance(cell, datetime.datetime):
        return (cell - (_EPOCH if cell.tzinfo is None else _EPOCH.replace(tzinfo=datetime.UTC))) // _MICROSECOND
    if isinstance(cell, datetime.date):
        return (cell - _EPOCH.date()) // _MICROSECOND
    return _microseconds(
        datetime.datetime.combine(_EPOCH, cell) if isinstance(cell, datetime.time) else cell.start_time
    )
