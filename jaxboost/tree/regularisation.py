"""What "auto" means for `reg_lambda` and `min_child_weight`: so many rows of typical curvature."""

from typing import Any, NamedTuple

from jaxboost.settings import Settings

RIDGE_ROWS = 20.0
INHERITED_RIDGE_ROWS = 40.0  # it holds back only the difference from the parent, and so can be stronger
CHILD_ROWS = 5.0
_FULL_SIZE = 600  # a smaller table gets fewer rows, by the root of its size


class Amount(NamedTuple):
    """An amount of curvature, in rows or in absolute units. One of the two is zero."""

    rows: float
    absolute: float

    def given(self, row_h: Any) -> Any:
        """The amount, given a row's curvature or an array of them."""
        return self.rows * row_h + self.absolute


def ridge(settings: Settings, n_rows: int, inherits: bool = False) -> Amount:
    """λ, which pulls a leaf towards its parent's value if it `inherits`, and else towards zero."""
    return _resolve(settings.reg_lambda, INHERITED_RIDGE_ROWS if inherits else RIDGE_ROWS, n_rows)


def least_cover(settings: Settings, n_rows: int) -> Amount:
    """The least H in a child."""
    return _resolve(settings.min_child_weight, CHILD_ROWS, n_rows)


def _resolve(chosen: float | str, rows: float, n_rows: int) -> Amount:
    return Amount(rows * min(n_rows / _FULL_SIZE, 1.0) ** 0.5, 0.0) if chosen == "auto" else Amount(0.0, float(chosen))
