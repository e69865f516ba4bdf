"""The regressor."""

from collections.abc import Iterator
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags

from jaxboost import losses
from jaxboost.arrays import Array, TableLike
from jaxboost.data.checks import require_same_order
from jaxboost.data.offsets import Offset
from jaxboost.estimators.base import STOPPING, BoostingEstimator, constructor, resolve_loss
from jaxboost.settings import DEFAULTS


class JaxBoostRegressor(RegressorMixin, BoostingEstimator):
    """Boosted trees for any loss, as a scikit-learn regressor.

    Parameters
    ----------
    loss : function, jb.Loss or the name of one in jb.losses, optional
        By default squared error, summed over the columns of y.
    offset : str or list, optional
        The column of X that holds the offset, which then passes through pipelines and folds.
    early_stopping_rounds, eval_metric, cv
        As in `jb.train`. To stop early without an `eval_set`, `validation_fraction` of the rows is held out.
    **settings
        See docs/settings.md.

    Attributes
    ----------
    model_ : jb.Model
    """

    loss: Any
    __init__ = constructor({"loss": None, "offset": None} | STOPPING | DEFAULTS)

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        offset: Offset = None,
        data: Any = None,
        groups: ArrayLike | None = None,
        eval_set: Any = None,
        callbacks: Any = None,
        **columns: Any,
    ) -> Self:
        """Fit to X, shape (n_rows, n_columns), and y, shape (n_rows,) or (n_rows, k). See `jb.train`.

        The loss's extra columns may also be keywords, which cross-validation splits along with X.
        """
        rows = self._rows(X, y, sample_weight, offset, data, groups, columns)
        default = losses.squared() if rows.targets.y.ndim == 1 else losses.multi_squared(rows.targets.y.shape[1])
        return self._train(resolve_loss(self.loss, default), rows, eval_set, callbacks=callbacks)

    def predict(self, X: TableLike, *, offset: Offset = None) -> Array:
        """Predict through the loss's link, shape (n_rows,) or (n_rows, n_outputs)."""
        return self._fitted().predict(X, offset=offset)

    def staged_predict(self, X: TableLike, *, offset: Offset = None) -> Iterator[Array]:
        """Yield the prediction after each round."""
        return self._fitted().staged_predict(X, offset=offset)

    def score(
        self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None, *, offset: Offset = None
    ) -> float:
        """Return the R² of the predictions."""
        require_same_order(X=X, y=y, sample_weight=sample_weight)
        return r2_score(y, self.predict(X, offset=offset), sample_weight=sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
