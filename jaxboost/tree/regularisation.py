"""What "auto" means for `reg_lambda` and `min_child_weight`: so many rows of typical curvature."""

from typing import Any

from jaxboost.settings import Settings

RIDGE_ROWS = 20.0
CHILD_ROWS = 9.0
_FULL_SIZE = 600  # a smaller table gets fewer rows, by the root of its size


def ridge(settings: Settings, row_h: Any, n_rows: int) -> Any:
    """λ, given a row's curvature or an array of them."""
    return _resolve(settings.reg_lambda, RIDGE_ROWS, row_h, n_rows)


def least_cover(settings: Settings, row_h: Any, n_rows: int) -> Any:
    """The least H in a child, given a row's curvature."""
    return _resolve(settings.min_child_weight, CHILD_ROWS, row_h, n_rows)


def _resolve(chosen: float | str, rows: float, row_h: Any, n_rows: int) -> Any:
    return rows * min(n_rows / _FULL_SIZE, 1.0) ** 0.5 * row_h if chosen == "auto" else float(chosen) + 0 * row_h
