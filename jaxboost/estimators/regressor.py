"""The regressor."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags

from jaxboost import losses
from jaxboost.arrays import Array, TableLike
from jaxboost.boosting.train import train
from jaxboost.data.checks import require_same_order
from jaxboost.data.dataset import read_columns
from jaxboost.data.offsets import Offset
from jaxboost.estimators.base import STOPPING, BoostingEstimator, constructor, resolve_loss
from jaxboost.lab.derivatives import mean_loss
from jaxboost.objective.loss import Loss, as_loss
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
    __metadata_request__score = {"data": True}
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
        eval_metric: Any = None,
        init_model: Any = None,
        callbacks: Any = None,
        **columns: Any,
    ) -> Self:
        """Fit to X, shape (n_rows, n_columns), and y, shape (n_rows,) or (n_rows, k). See `jb.train`.

        The loss's extra columns may also be keywords, which cross-validation splits along with X.
        `init_model` may be a fitted estimator, and `eval_metric` overrides the parameter.
        """
        rows = self._rows(X, y, sample_weight, offset, data, groups, columns)
        default = losses.squared() if rows.targets.y.ndim == 1 else losses.multi_squared(rows.targets.y.shape[1])
        given = {"eval_metric": eval_metric, "init_model": self._earlier_model(init_model), "callbacks": callbacks}
        return self._train(resolve_loss(self.loss, default), rows, eval_set, **given)

    def predict(self, X: TableLike, *, offset: Offset = None) -> Array:
        """Predict through the loss's link, shape (n_rows,) or (n_rows, n_outputs)."""
        return self._fitted().predict(X, offset=offset)

    def staged_predict(self, X: TableLike, *, offset: Offset = None) -> Iterator[Array]:
        """Yield the prediction after each round."""
        return self._fitted().staged_predict(X, offset=offset)

    def score(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        offset: Offset = None,
        data: Any = None,
        **columns: Any,
    ) -> float:
        """Return the R²; or minus the mean loss, if it predicts something else than a centre of y.

        That holds for a quantile or a distribution. The loss then needs its columns, as in `fit`.
        """
        require_same_order(X=X, y=y, sample_weight=sample_weight)
        model, predicted = self._fitted(), self.predict(X, offset=offset)
        loss = None if self.loss is None else as_loss(resolve_loss(self.loss, losses.squared()))
        if loss is None or (predicted.size == np.size(y) and _predicts_a_centre(loss)):
            return r2_score(y, predicted, sample_weight=sample_weight)
        raw = model.predict(X, raw=True, offset=offset)
        return -mean_loss(
            loss, y, raw, sample_weight=sample_weight, data=read_columns(data) | columns, params=model.params
        )

    def get_metadata_routing(self) -> Any:
        """`score` asks for the columns that `fit` cannot do without."""
        request = super().get_metadata_routing()
        for name in request.fit.requests.keys() - inspect.signature(self.fit).parameters.keys():
            request.score.add_request(param=name, alias=request.fit.requests[name])
        return request

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _predicts_a_centre(loss: Loss) -> bool:
    """Whether the best constant for labels that are symmetric is their middle. It counts as such if none is found."""
    if loss.n_outputs > 1 or loss.scope != "row" or loss.required_columns():
        return True
    labels = np.linspace(0.1, 0.9, 101)
    with suppress(ValueError, TypeError), warnings.catch_warnings(action="ignore"):
        constant = train(loss, np.zeros((len(labels), 1)), labels, n_estimators=0, n_jobs=1).predict([[0]])
        return bool(np.allclose(constant, 0.5, rtol=1e-3))
    return True
