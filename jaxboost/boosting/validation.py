"""Following a fit on held-out rows."""

import math
from typing import Any

import numpy as np

from jaxboost.arrays import Array
from jaxboost.boosting.eval_sets import named_metrics
from jaxboost.boosting.held_out import HeldOut
from jaxboost.boosting.judge import Judge
from jaxboost.boosting.stopping import Stopping
from jaxboost.data.dataset import Dataset
from jaxboost.errors import FitError
from jaxboost.model.model import Model


class Validation:
    """The verdict of the held-out rows on each round, and the best so far.

    Attributes
    ----------
    stopping : Stopping
        It follows nothing without `patience`.
    value, losses
        The last loss or metric, signed so that lower is better, and each row's loss.
    trouble : str
        What to tell the user of the first value that was not finite.
    """

    n_finite_rounds: float = math.inf  # before that value

    def __init__(
        self, sets: dict[str, HeldOut], training: Dataset, metric: Any, patience: int | None, start: Model
    ) -> None:
        """The last set gives the verdict, by the last metric."""
        *_, self._name = self._sets = sets
        self.scores = scores = sets[self._name].scores
        self._cluster = cluster = sets[self._name].cluster
        metrics, labels, self._sign = named_metrics(metric), training.targets.y, 1.0
        labels = cluster.join(np.unique(labels)) if metrics and cluster.size > 1 else labels
        self._judges = {
            name: {
                key: Judge(each, own.scores.targets.joined(cluster), scores.loss, labels, scores.n_threads)
                for key, each in metrics.items()
            }
            for name, own in sets.items()
        }
        self._judge = next(reversed(self._judges[self._name].values()), None)
        self._names_all = len(sets) > 1 or len(metrics) > 1 or self._name != "eval"
        self.stopping, self.trouble = Stopping(patience or math.inf, scores.weights, cluster), ""
        self._stops_early, self.has_metric = patience is not None, bool(metrics)
        if patience:
            self.learn_direction(start.flat_params)
        if start.n_rounds:
            self.record(start.n_rounds - 1, start.flat_params)

    def learn_direction(self, params: dict[str, Array]) -> None:
        """Find out whether more or less of the metric is better, which signs `value`."""
        if self._judge is not None:
            self._sign = self._judge.sign(self._cluster.join(self.scores.raw()), params)

    def record(self, index: int, params: dict[str, Array]) -> dict[str, float]:
        """Judge the scores after a round, and return its entries for the history."""
        self.losses = np.empty(self.scores.n_rows)
        by_set = {name: self._measure(name, params) for name in self._sets}
        loss, *metrics = by_set[self._name].values()
        record = {"eval_loss": loss} | ({"eval_metric": metrics[-1]} if metrics else {})
        if not self.trouble and not all(map(math.isfinite, record.values())):
            self.trouble, self.n_finite_rounds = self._describe(index, record, self.losses), index
        self.value = self._sign * record.get("eval_metric", record["eval_loss"])
        if self._stops_early:
            self.stopping.follow(index, self.value, self.losses, is_their_mean=self._judge is None)
        if self._names_all:
            record |= {f"{name}/{key}": value for name, own in by_set.items() for key, value in own.items()}
        return record

    def require_a_verdict(self, stopping: Stopping) -> None:
        """Refuse to go on with early stopping once its patience has gone on rounds that could not be judged."""
        if stopping.lacks_a_verdict:
            raise FitError(f"Early stopping needs a finite value on eval_set. {self.trouble}")

    def _measure(self, name: str, params: dict[str, Array]) -> dict[str, float]:
        """One set's loss, and then its metrics."""
        own, judges = self._sets[name], self._judges[name]
        own.scores.params = params
        total = self._cluster.total(own.scores.total_loss(self.losses if name == self._name else None))
        raw = self._cluster.join(own.scores.raw()) if judges else self.losses
        return {"loss": total / own.total_weight} | {key: judge(raw, params) for key, judge in judges.items()}

    def _describe(self, index: int, record: dict[str, float], losses: Array) -> str:
        targets, bad = self.scores.targets, np.flatnonzero(~np.isfinite(losses))
        if math.isfinite(record["eval_loss"]):
            return (
                f"eval_metric was first not finite ({record['eval_metric']}) in round {index}, and no such round can "
                "be the best or use up early stopping's patience. Check that it suits this model's predictions."
            )
        rows = [
            f" It is {losses[at]} at row {at if targets.row_ids is None else targets.row_ids[at]} of eval_set, where "
            f"y = {targets.y[at]} and f = {self.scores.raw()[at]}."
            for at in bad[:1]
        ]
        return (
            f"The validation loss was first NaN or infinite in round {index}."
            f"{next(filter(None, self._cluster.gather(''.join(rows))), '')} The loss is not defined there, as when a "
            "new row lies outside a distribution's support. Early stopping on the loss compares rounds on the "
            "other rows."
        )
