"""The classifier, and what it shares with AdaBoost."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets, is_multilabel
from sklearn.utils.validation import column_or_1d

from jaxboost import losses
from jaxboost.arrays import Array, TableLike
from jaxboost.boosting.eval_sets import named_sets
from jaxboost.data.checks import as_array, read_weights, require_all, require_same_order
from jaxboost.data.columns import find_missing
from jaxboost.data.dataset import Dataset, TransientDataset, read_columns
from jaxboost.data.frames import declared_order
from jaxboost.data.offsets import Offset
from jaxboost.estimators.base import STOPPING, BoostingEstimator, constructor, resolve_loss
from jaxboost.estimators.label_coding import (
    BINARY_LINKS,
    for_each_label,
    indicators,
    labels_for,
    require_signed_scores,
    several_held_out,
)
from jaxboost.objective.loss import Loss
from jaxboost.settings import DEFAULTS


class BoostingClassifier(ClassifierMixin, BoostingEstimator):
    """Labels of any type, and predictions from raw scores."""

    classes_: Array

    def decision_function(self, X: TableLike, *, offset: Offset = None) -> Array:
        """Return scores whose sign gives one of two classes, shape (n_rows,), or else (n_rows, n_classes).

        They are the raw scores. Votes among several classes are centred, and an ordinal loss gives log probabilities.
        """
        model = self._fitted()
        return self._decision(model.predict(X, raw=model.link != "ordinal", offset=offset))

    def predict_proba(self, X: TableLike, *, offset: Offset = None) -> Array:
        """Return the probabilities of `classes_`, shape (n_rows, n_classes)."""
        return _by_class(self._fitted().predict(X, offset=offset))

    def predict(self, X: TableLike, *, offset: Offset = None) -> Array:
        """Return the most probable class, shape (n_rows,)."""
        return self._winner(self.predict_proba(X, offset=offset))

    def score(
        self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None, *, offset: Offset = None
    ) -> float:
        """Return the accuracy."""
        require_same_order(X=X, y=y, sample_weight=sample_weight)
        return accuracy_score(y, self.predict(X, offset=offset), sample_weight=sample_weight)

    def staged_decision_function(self, X: TableLike, *, offset: Offset = None) -> Iterator[Array]:
        """Yield `decision_function` after each round."""
        model = self._fitted()
        return map(self._decision, model.staged_predict(X, raw=model.link != "ordinal", offset=offset))

    def staged_predict_proba(self, X: TableLike, *, offset: Offset = None) -> Iterator[Array]:
        """Yield `predict_proba` after each round."""
        return map(_by_class, self._fitted().staged_predict(X, offset=offset))

    def staged_predict(self, X: TableLike, *, offset: Offset = None) -> Iterator[Array]:
        """Yield `predict` after each round."""
        return map(self._winner, self.staged_predict_proba(X, offset=offset))

    def staged_score(
        self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None, *, offset: Offset = None
    ) -> Iterator[float]:
        """Yield the accuracy after each round."""
        require_same_order(X=X, y=y, sample_weight=sample_weight)
        return (
            accuracy_score(y, labels, sample_weight=sample_weight) for labels in self.staged_predict(X, offset=offset)
        )

    def _winner(self, probabilities: Array) -> Array:
        return (
            (probabilities > 0.5).astype(int)
            if self._has_several_labels
            else self.classes_[probabilities.argmax(axis=1)]
        )

    @property
    def _has_several_labels(self) -> bool:
        return self.model_.n_outputs > 1 and self.model_.link in BINARY_LINKS

    def _decision(self, scores: Array) -> Array:
        if self.model_.link == "ordinal":
            scores = np.log(np.maximum(scores, np.finfo(float).tiny))
        elif scores.ndim == 2 and "alpha" in self.model_.history:
            scores = scores - scores.mean(axis=1, keepdims=True)
        return scores[:, 1] - scores[:, 0] if scores.shape[1:] == (2,) and not self._has_several_labels else scores

    def _learn_classes(self, y: ArrayLike) -> Array:
        """Set `classes_`, and return each row's class number."""
        labels = column_or_1d(as_array("y", y) if isinstance(y, np.ma.MaskedArray) else y, warn=True)
        require_all("y", labels, ~find_missing(labels), "must not be missing (NaN)", "Drop that row.")
        check_classification_targets(labels)
        classes, numbers = np.unique(labels, return_inverse=True)
        if len(classes) == 1:
            raise ValueError(f"y has only one class, {classes.tolist()[0]!r}. A classifier needs at least two.")
        self.classes_ = classes
        return numbers


def _by_class(probabilities: Array) -> Array:
    return np.column_stack([1 - probabilities, probabilities]) if probabilities.ndim == 1 else probabilities


class JaxBoostClassifier(BoostingClassifier):
    """Boosted trees for any loss, as a scikit-learn classifier.

    Parameters
    ----------
    loss : function, jb.Loss or the name of one in jb.losses, optional
        By default log loss. With two classes, a bare function gets y as 0 or 1 and f as the
        log-odds; with more, y as the class number and f as a score per class. For y = ±1, use
        `jb.Loss(fn, target="signed")`. A loss without a link gets the logit or softmax. An ordinal
        loss takes numbers, or an ordered categorical, whose order `classes_` then has.
    class_weight : dict or "balanced", optional
        "balanced" gives each class the same total weight.
    offset : str or list, optional
        The column of X that holds the offset, which then passes through pipelines and folds.
    early_stopping_rounds, eval_metric, cv
        As in `jb.train`. To stop early without an `eval_set`, `validation_fraction` of the rows is held out.
    **settings
        See docs/settings.md.

    Attributes
    ----------
    model_ : jb.Model
    classes_ : array, shape (n_classes,)
    """

    loss: Any
    class_weight: Any
    __init__ = constructor({"loss": None, "class_weight": None, "offset": None} | STOPPING | DEFAULTS)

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
        """Fit to X, shape (n_rows, n_columns), and labels y, shape (n_rows,). See `JaxBoostRegressor.fit`.

        For several labels, y has a column of 0 or 1 for each, and so have the predictions.
        `eval_set` is (X, y) with the same labels, or a `jb.Dataset` of y as the loss receives it.
        """
        others = {"sample_weight": sample_weight, "offset": offset, "groups": groups} | read_columns(data) | columns
        require_same_order(**{"X": X, "y": y} | others)
        earlier, known = self._earlier_model(init_model), getattr(init_model, "classes_", None)
        if is_multilabel(y):
            loss, labels, weights = self._learn_labels(y, sample_weight)
            read_pair = partial(several_held_out, loss)
        else:
            loss, labels, weights, by_class = self._learn_one_label(y, sample_weight)
            read_pair = partial(self._held_out, loss, by_class)
        if known is not None and not np.array_equal(known, self.classes_):
            raise ValueError(f"init_model has the classes {known}, but y has {self.classes_}. Give y rows of each.")
        rows = self._rows(X, labels, weights, offset, data, groups, columns)
        sets = {
            name: read_pair(*own) if isinstance(own, tuple | list) and len(own) == 2 else own
            for name, own in named_sets(eval_set).items()
        }
        return self._train(loss, rows, sets or None, eval_metric=eval_metric, init_model=earlier, callbacks=callbacks)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _learn_one_label(self, y: ArrayLike, sample_weight: Any) -> tuple[Loss, Array, Array | None, Array | None]:
        """Set `classes_`, and return the loss, its labels, the rows' weights and the classes'."""
        numbers = self._learn_classes(y)
        loss = self._loss(len(self.classes_))
        if loss.link == "ordinal" and len(self.classes_) > 2:
            numbers = self._rank_classes(y)[numbers]
        weights = None if sample_weight is None else read_weights(sample_weight, len(numbers))
        by_class = self._class_weights(numbers, weights)
        if by_class is not None:
            weights = by_class[numbers] * (1.0 if weights is None else weights)
        require_signed_scores(loss)
        return loss, labels_for(loss, numbers), weights, by_class

    def _learn_labels(self, y: Any, sample_weight: Any) -> tuple[Loss, Array, Any]:
        """The same for a column of 0 or 1 for each label."""
        if self.class_weight is not None:
            raise ValueError("class_weight is for one label. With several, weight them in the loss.")
        self.classes_ = np.arange(n_labels := np.shape(y)[1])
        if isinstance(loss := self.loss, Loss) and loss.n_outputs == n_labels:
            loss = loss if loss.link in BINARY_LINKS else replace(loss, link="logit")
        else:
            require_signed_scores(loss := self._loss(2))
            loss = for_each_label(loss, n_labels)
        return loss, indicators(loss, y), sample_weight

    def _rank_classes(self, y: ArrayLike) -> Array:
        """Put `classes_` from lowest to highest, and return each class's new number."""
        classes, levels = self.classes_.tolist(), declared_order(y)
        if levels is None and isinstance(classes[0], str):
            raise ValueError(
                f"An ordinal loss needs the order of the classes {classes}. "
                "Pass y as pd.Categorical(y, categories=[lowest, ..., highest], ordered=True), or as numbers."
            )
        order = np.argsort([(levels or classes).index(label) for label in classes])
        self.classes_ = self.classes_[order]
        return np.argsort(order)

    def _class_weights(self, numbers: Array, weights: Array | None) -> Array | None:
        if self.class_weight is None:
            return None
        if not (isinstance(self.class_weight, str) and self.class_weight == "balanced"):
            return compute_class_weight(self.class_weight, classes=self.classes_, y=self.classes_[numbers])
        totals = np.bincount(numbers, weights)
        return totals.sum() / (len(totals) * np.where(totals > 0, totals, np.inf))

    def _held_out(self, loss: Loss, by_class: Array | None, X: TableLike, given: ArrayLike) -> Dataset:
        require_same_order(X_val=X, y_val=given)
        y, by_label = column_or_1d(given), np.argsort(self.classes_)
        require_all("eval_set's y", y, ~find_missing(y), "must not be missing", "Drop that row.")
        require_all(
            "eval_set's y", y, np.isin(y, self.classes_), "must hold classes seen in training", "Drop that row."
        )
        numbers = by_label[np.searchsorted(self.classes_, y, sorter=by_label)]
        return TransientDataset(X, labels_for(loss, numbers), None if by_class is None else by_class[numbers])

    def _loss(self, n_classes: int) -> Loss:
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
