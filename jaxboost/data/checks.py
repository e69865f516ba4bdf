"""Checks on the arrays that have one entry per row. Errors name the argument and the row."""

from itertools import combinations
from typing import Any

import numpy as np

from jaxboost.arrays import Array, aligned_copy
from jaxboost.errors import refuse_tracer


def read_rows(
    name: str, given: Any, n_rows: int, max_ndim: int = 1, *, keep_kind: bool = False, finite: bool = True
) -> Array:
    """Copy `given` into a numeric array of `n_rows` rows, by default a `finite` one; (n, 1) becomes (n,).

    It is float64. With `keep_kind`, booleans stay boolean and integers become int64.
    """
    values = as_array(name, given)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if not 1 <= values.ndim <= max_ndim:
        shapes = "(n_rows,)" if max_ndim == 1 else "(n_rows,) or (n_rows, k)"
        raise ValueError(f"{name} must have shape {shapes}, not {values.shape}.")
    require_length(name, len(values), n_rows)
    if values.dtype.kind in "OUS":
        is_number = np.vectorize(_is_number, otypes=[bool])(values)
        require_all(
            name, values, is_number, "must hold numbers", "Encode labels as numbers, and drop or fill missing ones."
        )
    elif values.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, not {values.dtype}.")
    exact = {"b": bool, "i": np.int64, "u": np.int64}.get(values.dtype.kind) if keep_kind else None
    if exact and values.dtype == np.uint64:
        require_all(name, values, values < 2**63, "must fit int64", "Subtract an origin, or convert it to floats.")
    values = values.astype(exact) if exact else aligned_copy(values)
    if finite:
        require_all(name, values, np.isfinite(values), "must be finite", "Drop or fill that row.")
    return values


def as_array(name: str, given: Any) -> Array:
    """Like `np.asarray`, but a masked array's hidden entries become missing instead of being revealed."""
    if type(given) is np.ndarray:
        return given
    refuse_tracer(name, given)
    if isinstance(given, np.ma.MaskedArray) and np.ma.is_masked(given):
        is_numeric = given.dtype.kind in "biuf"
        return np.where(given.mask, np.nan if is_numeric else np.array(None), given.data)
    return np.asarray(given)


def require_same_order(**arguments: Any) -> None:
    """Refuse pandas arguments whose indexes hold the same labels in different orders. Rows pair by position."""
    indexes = [(name, given.index) for name, given in arguments.items() if hasattr(given, "iloc")]
    for (first, one), (second, other) in combinations(indexes, 2):
        may_match = len(one) == len(other) and one.nlevels == other.nlevels and not one.equals(other)
        if may_match and one.isin(other).all() and other.isin(one).all():
            raise ValueError(
                f"{first} and {second} have the same index labels in different orders, and rows are paired by "
                f"position. Pass {second}.loc[{first}.index] to pair them by label, or {second}.to_numpy() if the "
                "positions are right."
            )


def _is_number(value: Any) -> bool:
    try:
        float(value)
    except TypeError, ValueError:
        return False
    return not isinstance(value, str | bytes)


def require_length(name: str, length: int, n_rows: int) -> None:
    """Refuse an argument that does not have one entry per row."""
    if length != n_rows:
        raise ValueError(
            f"{name} has {length:,} rows but {n_rows:,} are needed, so row {min(length, n_rows)} has no partner. "
            "Give one entry for each row."
        )


def require_all(name: str, values: Array, good: Array, rule: str, cure: str, row_ids: Array | None = None) -> None:
    """Refuse the first row that is not `good`, a boolean array shaped like `values`."""
    if not good.all():
        row = int(np.argwhere(~good)[0, 0])
        shown = np.asarray(values[row]).tolist()
        raise ValueError(f"{name} {rule}, but row {row if row_ids is None else row_ids[row]} is {shown!r}. {cure}")


def read_weights(given: Any, n_rows: int) -> Array:
    """Check `sample_weight`, and return it as float64, shape (n_rows,)."""
    weights = read_rows("sample_weight", given, n_rows)
    require_all("sample_weight", weights, weights >= 0, "must not be negative", "Use 0 to leave a row out.")
    if not weights.any():
        raise ValueError("sample_weight is zero for every row. Give at least one row a positive weight.")
    return weights


def read_scores(name: str, given: Any, n_rows: int, n_outputs: int) -> Array:
    """Check raw scores or offsets, or one number for them all, and view them with shape (n_outputs, n_rows)."""
    if np.ndim(given) == 0:
        return np.broadcast_to(read_rows(name, as_array(name, given)[None], 1), (n_outputs, n_rows))
    scores = np.atleast_2d(read_rows(name, given, n_rows, max_ndim=2).T)
    if len(scores) != n_outputs:
        raise ValueError(
            f"{name} has {len(scores)} columns but there are {n_outputs} outputs. "
            "Give it one column for each, zero where unused."
        )
    return scores
