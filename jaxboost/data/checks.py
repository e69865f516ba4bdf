"""Checks on the arrays that have one entry per row. Errors name the argument and the row."""

from typing import Any

import numpy as np

from jaxboost.arrays import Array, aligned_copy


def read_rows(name: str, given: Any, n_rows: int, max_ndim: int = 1, *, keep_kind: bool = False) -> Array:
    """Copy `given` into a finite numeric array of `n_rows` rows; (n, 1) becomes (n,).

    It is float64. With `keep_kind`, booleans stay boolean and integers become int64.
    """
    values = np.asarray(unmask(given))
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
    values = values.astype(exact) if exact else aligned_copy(values)
    hint = "Drop or fill that row; only X may hold NaN or inf."
    require_all(name, values, np.isfinite(values), "must be finite", hint)
    return values


def unmask(given: Any) -> Any:
    """Turn a masked array's hidden entries into NaN, which `np.asarray` would simply reveal."""
    return given.astype(np.float64).filled(np.nan) if np.ma.is_masked(given) else given


def _is_number(value: Any) -> bool:
    try:
        float(value)
    except (TypeError, ValueError):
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
    """Check raw scores or offsets, and view them with shape (n_outputs, n_rows)."""
    scores = read_rows(name, np.full(n_rows, given) if np.ndim(given) == 0 else given, n_rows, max_ndim=2)
    scores = np.atleast_2d(scores.T)
    if len(scores) != n_outputs:
        raise ValueError(
            f"{name} has {len(scores)} columns but there are {n_outputs} outputs. "
            "Give it one column for each, zero where unused."
        )
    return scores
