"""The classifier, and what it shares with AdaBoost."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from jaxboost import losses
from jaxboost.arrays import Array
from jaxboost.data.checks import read_weights, require_all
from jaxboost.data.dataset import Dataset, read_columns
from jaxboost.data.tables import find_missing
from jaxboost.estimators.base import SETTINGS, STOPPING, BoostingEstimator, constructor, resolve_loss
from jaxboost.objective.inspection import mean_loss
from jaxboost.objective.loss import Loss


class BoostingClassifier(ClassifierMixin, BoostingEstimator):
    """Labels of any type, and predictions from raw scores."""

    classes_: Array

    def decision_function(self, X: Any) -> Array:
        """Return raw scores: shape (n_rows,) for two classes, else (n_rows, n_classes)."""
        return self._decision(self._fitted().predict(X, raw=True))

    def predict_proba(self, X: Any) -> Array:
        """Return the classes' probabilities, shape (n_rows, n_classes)."""
        return _by_class(self._fitted().predict(X))

    def predict(self, X: Any) -> Array:
        """Return the most probable class, shape (n_rows,)."""
        return self._winner(self.predict_proba(X))

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """Yield `decision_function` after each round."""
        return map(self._decision, self._fitted().staged_predict(X, raw=True))

    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        """Yield `predict_proba` after each round."""
        return map(_by_class, self._fitted().staged_predict(X))

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Yield `predict` after each round."""
        return map(self._winner, self.staged_predict_proba(X))

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Yield the accuracy after each round."""
        return (float(np.average(labels == np.ravel(y), weights=sample_weight)) for labels in self.staged_predict(X))

    def _winner(self, probabilities: Array) -> Array:
        return self.classes_[probabilities.argmax(axis=1)]

    def _decision(self, raw: Array) -> Array:
        return raw[:, 1] - raw[:, 0] if raw.shape[1:] == (2,) else raw

    def _learn_classes(self, y: Any) -> Array:
        """Set `classes_`, and return each row's class number."""
        y = column_or_1d(y, warn=True)
        require_all("y", y, ~find_missing(y), "must not be missing (NaN)", "Drop that row.")
        check_classification_targets(y)
        classes, numbers = np.unique(y, return_inverse=True)
        if len(classes) == 1:
            raise ValueError(f"y has only one class, {classes.tolist()[0]!r}. A classifier needs at least two.")
        self.classes_ = classes
        return numbers


def _by_class(probabilities: Array) -> Array:
    return np.column_stack([1 - probabilities, probabilities]) if probabilities.ndim == 1 else probabilities


def labels_for(loss: Loss, numbers: Array) -> Array:
    """Class numbers, recoded as -1 and +1 if the loss wants that."""
    return 2 * numbers - 1 if loss.target == "signed" else numbers


def _require_signed_scores(loss: Loss) -> None:
    """Refuse a loss under which the first class would never win, as when f is meant to be a probability."""
    if loss.link in ("logit", "half_logit") and loss.scope == "row" and not loss.required_columns():
        first_class = labels_for(loss, np.zeros(1))
        if not mean_loss(loss, first_class, -0.1) < mean_loss(loss, first_class, 0.0):
            raise ValueError(
                f"The classifier reads f < 0 as the first class, but the loss {loss.name} does not move that "
                "class there. Take f as the log-odds, as in (y - jax.nn.sigmoid(f)) ** 2, or use "
                "jb.Loss(fn, target='signed') for y = ±1."
            )


class JaxBoostClassifier(BoostingClassifier):
    """Boosted trees for any loss, as a scikit-learn classifier.

    Parameters
    ----------
    loss : function, jb.Loss or the name of one in jb.losses, optional
        By default log loss. With two classes, a bare function gets y as 0 or 1 and f as the
        log-odds; with more, y as the class number and f as a score per class. For y = ±1, use
        `jb.Loss(fn, target="signed")`. A loss without a link gets the logit or softmax.
    class_weight : dict or "balanced", optional
    early_stopping_rounds, eval_metric
        As in `jb.train`. Without an `eval_set`, `validation_fraction` of the rows is held out.
    **settings
        See docs/settings.md.

    Attributes
    ----------
    model_ : jb.Model
    classes_ : array, shape (n_classes,)
    """

    loss: Any
    class_weight: Any
    __init__ = constructor({"loss": None, "class_weight": None} | STOPPING | SETTINGS)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        data: Any = None,
        groups: Any = None,
        eval_set: Any = None,
        **columns: Any,
    ) -> Self:
        """Fit to X, shape (n_rows, n_columns), and labels y, shape (n_rows,). See `JaxBoostRegressor.fit`.

        `eval_set` is (X, y) with the same labels, or a `jb.Dataset` of y as the loss receives it.
        """
        numbers = self._learn_classes(y)
        loss, weights = self._loss(), None if sample_weight is None else read_weights(sample_weight, len(numbers))
        by_class = None
        if self.class_weight is not None:
            by_class = compute_class_weight(self.class_weight, classes=self.classes_, y=self.classes_[numbers])
            weights = by_class[numbers] * (1.0 if weights is None else weights)
        _require_signed_scores(loss)
        rows = Dataset(X, labels_for(loss, numbers), weights, offset, read_columns(data) | columns, groups)
        eval_set = eval_set[0] if isinstance(eval_set, list) and len(eval_set) == 1 else eval_set
        if isinstance(eval_set, tuple | list):
            X_val, y_val = eval_set[0], column_or_1d(eval_set[1])
            require_all(
                "eval_set's y",
                y_val,
                np.isin(y_val, self.classes_),
                "must hold classes seen in training",
                "Drop that row.",
            )
            held_out = np.searchsorted(self.classes_, y_val)
            eval_set = Dataset(X_val, labels_for(loss, held_out), None if by_class is None else by_class[held_out])
        return self._train(loss, rows, eval_set)

    def _loss(self) -> Loss:
        n_classes = len(self.classes_)
        default = losses.logistic() if n_classes == 2 else losses.softmax(n_classes)
        loss = resolve_loss(self.loss, default)
        if not isinstance(loss, Loss):
            return Loss(loss, n_outputs=default.n_outputs, link=default.link, target=default.target)
        if loss.link == "identity":
            loss = replace(loss, link="logit" if loss.n_outputs == 1 else "softmax")
        if loss.link not in ("logit", "half_logit", "softmax", "ordinal"):
            raise ValueError(f"A classifier needs probabilities, which link={loss.link!r} does not give.")
        covered = len(loss.initial_params()["cuts"]) + 1 if loss.link == "ordinal" else max(loss.n_outputs, 2)
        if covered != n_classes:
            raise ValueError(
                f"The loss {loss.name} is for {covered} classes, but y has {n_classes}. "
                f"Choose one such as jb.losses.softmax({n_classes})."
            )
        return loss
