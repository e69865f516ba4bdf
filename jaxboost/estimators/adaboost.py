"""AdaBoost, which is the exponential loss with `method="discrete"`."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from jaxboost import losses
from jaxboost.arrays import Array, TableLike
from jaxboost.data.checks import require_same_order
from jaxboost.data.dataset import TransientDataset
from jaxboost.estimators.base import constructor
from jaxboost.estimators.classifier import BoostingClassifier
from jaxboost.estimators.label_coding import labels_for
from jaxboost.settings import DEFAULTS

_SHARED = ("max_leaves", "categorical_features", "random_state", "n_jobs", "verbose", "backend", "mesh")


class AdaBoostClassifier(BoostingClassifier):
    """AdaBoost.M1 for two classes, and SAMME for more.

    Parameters
    ----------
    n_estimators, learning_rate, max_depth
        By default 50 stumps at rate 1, as in scikit-learn.
    max_bin : int, optional
        By default every gap between distinct values is tried. 256 is faster on large tables.
    criterion : "gini" or "error"
        What the trees minimise. The weighted error is for two classes only.

    Attributes
    ----------
    model_ : jb.Model
    classes_ : array, shape (n_classes,)
    """

    criterion: str
    __init__ = constructor(
        {"n_estimators": 50, "learning_rate": 1.0, "max_depth": 1, "max_bin": None, "criterion": "gini"}
        | {name: DEFAULTS[name] for name in _SHARED}
    )

    def fit(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None, *, callbacks: Any = None) -> Self:
        """Fit to X, shape (n_rows, n_columns), and labels y, shape (n_rows,)."""
        methods = {"gini": "discrete", "error": "discrete_error"}
        if self.criterion not in methods:
            raise ValueError(f'criterion must be "gini" or "error", not {self.criterion!r}.')
        require_same_order(X=X, y=y, sample_weight=sample_weight)
        numbers = self._learn_classes(y)
        loss = losses.exponential() if len(self.classes_) == 2 else losses.multiclass_exponential(len(self.classes_))
        rows = TransientDataset(X, labels_for(loss, numbers), sample_weight)
        return self._train(loss, rows, method=methods[self.criterion], callbacks=callbacks)

    @property
    def estimator_weights_(self) -> Array:
        """Each tree's α, shape (n_rounds,)."""
        return self._fitted().history.get("alpha", np.zeros(0))

    @property
    def estimator_errors_(self) -> Array:
        """Each tree's weighted error, shape (n_rounds,)."""
        return self._fitted().history.get("err", np.zeros(0))
