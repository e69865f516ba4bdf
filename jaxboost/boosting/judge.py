"""Applying any kind of metric to a model's scores, and finding out which way is better."""

import math
import warnings
from typing import Any, cast

import numpy as np

from jaxboost.arrays import Array
from jaxboost.backends.cpu.objective.scores import Scores
from jaxboost.boosting.metrics import Metric
from jaxboost.boosting.named_metrics import like_predictions, named_metric
from jaxboost.data.dataset import Targets
from jaxboost.links import apply_link, by_output, gives_probabilities, relink
from jaxboost.objective import autodiff
from jaxboost.objective.loss import Loss

_STEP_LENGTHS = 4.0 ** np.arange(-20, 21)
_MOST_OF_THE_FALL = 0.9  # a longer step would only saturate the predictions
_SHRINKAGE = 0.01  # keeps the raw scores of perfect predictions finite
_MULTIPLES = 4.0 ** np.array([0, 1, -1, -2, -3, 2])  # of that step, in the order tried


class Judge:
    """A metric bound to held-out rows, for models of one loss. Raw scores have shape (n_rows,) or (n_rows, n_outputs).

    `training_y` has the labels that the models know, which the held-out rows may not all show.
    """

    def __init__(self, metric: Any, targets: Targets, loss: Loss, training_y: Array, n_threads: int) -> None:
        self._targets, self._loss, self._training_y, self._n_threads = targets, loss, training_y, n_threads
        if not isinstance(metric, Loss | Metric):
            metric = Metric(metric) if callable(metric) else named_metric(metric, loss, self._predicted_labels)
        self._metric: Loss | Metric = metric
        self._scores: Scores | None = None
        self._takes_raw = False
        self._params: dict[str, Array] = {}

    def __call__(self, raw: Array, params: dict[str, Array]) -> float:
        """The metric's value."""
        metric, self._params = self._metric, params
        if isinstance(metric, Loss):
            return self._mean_loss(metric, raw, params)
        return metric(*self.reading(raw, params)[1:], params)

    def reading(self, raw: Any, params: dict[str, Array]) -> tuple[Loss | Metric, Targets, Array]:
        """The metric, with the targets and the scores or predictions that it sees. Call the judge once before."""
        if isinstance(metric := self._metric, Metric):
            return metric, self._targets, raw if metric.raw else apply_link(self._loss.link, raw, params)
        return metric, cast(Scores, self._scores).targets, self._seen_by(metric, raw, params)

    def sign(self, raw: Array, params: dict[str, Array]) -> float:
        """1 if less is better, and −1 if more is. Where that is not known, it is measured near the given scores."""
        if isinstance(self._metric, Loss):
            return 1.0
        if self._metric.greater_is_better is not None:
            return -1.0 if self._metric.greater_is_better else 1.0
        step, failure = self._step_towards_the_labels(raw, params), None
        moves = step, -step, np.random.default_rng(0).permutation(step), np.abs(step), -np.abs(step)
        for share in _MULTIPLES:
            try:
                with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                    better, *others = (self(raw + share * move, params) for move in moves)
            except (ValueError, ArithmeticError) as error:  # the step may have left the metric's domain
                failure = error
                continue
            # A measure of calibration cannot tell the steps apart, but does object to moving all rows alike.
            opposite, shuffled, *shifted = (
                np.sign(each - better) * (not math.isclose(each, better)) for each in others
            )
            if {1.0, -1.0} <= {opposite, shuffled, *shifted}:
                break
            if opposite == shuffled != 0:
                return float(opposite)
        self(raw, params)  # an error that the steps did not cause is the one to report
        raise ValueError(
            f"The metric {self._metric.name} does not show whether more or less is better. "
            "Say which: jb.Metric(fn, greater_is_better=True) or False."
        ) from failure

    def _mean_loss(self, metric: Loss, raw: Array, params: dict[str, Array]) -> float:
        """A loss sees the scores from which its own link would give the model's predictions."""
        link, targets = self._loss.link, self._targets
        if self._scores is None:
            if metric.link == "identity" and set(by_output(link, 1)) != {"identity"}:
                self._takes_raw = self._prefers_raw(metric, raw, params)
                targets = targets if self._takes_raw else targets._replace(y=like_predictions(targets.y, self._loss))
            self._scores = self._bound(metric, targets, self._seen_by(metric, raw, params), params)
        self._scores.set_scores(np.atleast_2d(self._seen_by(metric, raw, params).T))
        self._scores.params |= {name: params[name] for name in self._scores.params.keys() & params.keys()}
        return self._scores.total_loss() / self._scores.total_weight

    def _seen_by(self, metric: Loss, raw: Array, params: dict[str, Array]) -> Array:
        return raw if self._takes_raw else relink(raw, self._loss.link, params, metric.link)

    def _prefers_raw(self, metric: Loss, raw: Array, params: dict[str, Array]) -> bool:
        """Whether a loss without a link is plainly written for raw scores, as a hinge or a bare log loss is.

        It then rates the raw scores of nearly perfect predictions above those predictions.
        """
        link, targets = self._loss.link, self._targets
        if link in ("sorted", "ordinal"):
            return False
        y = like_predictions(targets.y, self._loss)
        perfect = y[:, None] == np.arange(raw.shape[1]) if link == "softmax" and y.ndim == 1 else y
        if perfect.shape == raw.shape:  # or else the outputs describe a distribution, and the fit so far must do
            middle = 0.5 if gives_probabilities(link) else np.abs(perfect).min(where=perfect != 0, initial=1.0)
            exact, near = (
                relink(perfect + share * (middle - perfect), "identity", params, link) for share in (0.0, _SHRINKAGE)
            )
            raw = np.where(np.isfinite(exact), exact, near)
        readings = (targets, raw), (targets._replace(y=y), apply_link(link, raw, params))
        of_raw, of_predictions = (self._bound(metric, *reading, params).total_loss() for reading in readings)
        return of_raw < of_predictions

    def _bound(self, loss: Loss, targets: Targets, f: Array, params: dict[str, Array]) -> Scores:
        scores = np.atleast_2d(f.T)
        if loss.n_outputs != len(scores):
            raise ValueError(
                f"eval_metric takes {loss.n_outputs} outputs but the model predicts {len(scores)}. Pass a function."
            )
        bound = Scores(loss, loss.select(targets), scores, self._n_threads)
        bound.params |= {name: params[name] for name in bound.params.keys() & params.keys()}
        return bound

    def _step_towards_the_labels(self, raw: Array, params: dict[str, Array]) -> Array:
        """A move of each score against its gradient, all by the one length that lowers the loss."""
        scores = self._bound(self._loss, self._targets, raw, params)
        start, g, _ = scores.per_row(None)
        downhill, falls = -np.sign(np.nan_to_num(g)), []
        for length in _STEP_LENGTHS:
            scores.set_scores(np.atleast_2d(raw.T) + length * downhill)
            (moved,) = scores.per_row(autodiff.value)
            with np.errstate(all="ignore"):
                falls.append(np.fmax(np.sum(start - moved, where=np.isfinite(start)), 0.0))
        is_enough = np.array(falls) >= _MOST_OF_THE_FALL * max(falls)
        return _STEP_LENGTHS[is_enough.argmax()] * downhill.T.reshape(raw.shape)

    def _predicted_labels(self) -> Array | None:
        """The labels, unless the loss would rather have scores of either sign than 0 and 1, as log loss would."""
        y = self._targets.y
        labels = np.union1d(self._training_y, y)
        if self._loss.link == "identity" and np.isin(labels, (0, 1)).all():
            as_signs, as_labels = (
                self._bound(self._loss, self._targets, f, self._params).total_loss() for f in (2 * y - 1, y)
            )
            return None if as_signs < as_labels or self._loss.target == "signed" else labels
        return labels
