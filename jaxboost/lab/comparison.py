"""`compare`: losses or methods on the same folds, seeds and bins."""

import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from jaxboost.arrays import Array, TableLike
from jaxboost.backends.cpu.native.threads import thread_count
from jaxboost.backends.placement import require_one_process
from jaxboost.boosting.judge import Judge
from jaxboost.boosting.method import method_name
from jaxboost.boosting.metrics import Metric
from jaxboost.boosting.train import train
from jaxboost.data.dataset import Dataset, as_dataset
from jaxboost.data.folds import Fold, hold_out, make_folds
from jaxboost.errors import FitWarning
from jaxboost.lab.canvas import literal, panels
from jaxboost.lab.report import Report
from jaxboost.model.model import Model
from jaxboost.objective.loss import as_loss

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_VALIDATION_SHARE = 0.2
_DEFAULTS = {"n_estimators": 1000, "early_stopping_rounds": 30, "verbose": False}


@dataclass(repr=False)
class Comparison(Report):
    """Each candidate's mean `score`, its paired `difference` from the first, and that difference's 95% interval.

    The interval is Nadeau and Bengio's, which allows for the overlap between training folds.

    Attributes
    ----------
    scores : dict of arrays, shape (n_folds,)
    best : str
    """

    table: dict[str, Array]
    scores: dict[str, Array]
    best: str
    _metric: str

    def summary(self) -> str:
        names = list(self.scores)
        return (
            f"Held-out {self._metric} over {len(self.scores[names[0]])} folds; {self.best} is best. "
            f"Differences are from {names[0]}, with 95% intervals. Rounds and seconds are means per fold."
        )

    def plot(self) -> Figure:
        table, names = self.table, list(self.scores)
        figure, (ax,) = panels(
            f"held-out {self._metric}, less that of {names[0]}", height=1.4 + 0.45 * len(names), width=6
        )
        ax.axvline(0, color="grey", linewidth=0.5)
        for position, scores in enumerate(self.scores.values()):
            ax.plot(scores - self.scores[names[0]], np.full(len(scores), position), "|", color="grey")
        ax.errorbar(
            table["difference"], range(len(names)), xerr=table["high"] - table["difference"], fmt="o", capsize=4
        )
        ax.set_yticks(range(len(names)), map(literal, names))
        ax.set(ylim=(len(names) - 0.5, -0.5), xlabel="mean, 95% interval and single folds")
        return figure


def compare(
    candidates: Any,
    X: TableLike | Dataset,
    y: ArrayLike | None = None,
    *,
    methods: Sequence[Any] | None = None,
    metric: Any = None,
    cv: Any = 5,
    **arguments: Any,
) -> Comparison:
    """Cross-validate several losses or methods, each stopped early inside its training folds.

    Parameters
    ----------
    candidates : a loss, a list of them, or a dict from names to them
        In place of a loss, a dict such as `{"loss": fn, "max_depth": 3}` adds settings of its own.
        Labels are recoded between 0/1 and ±1 for a loss whose `target` asks for it.
    X, y
        As in `train`. X has shape (n_rows, n_columns). Groups are kept within one fold.
    methods : list, optional
        Try each loss under each of these methods.
    metric : str, function, Metric or Loss, optional
        As `eval_metric` in `train`. By default the first loss, if all share its link.
    cv : int, scikit-learn splitter or list of index pairs
        The folds. A random fifth of each training fold is used for early stopping.
    **arguments
        Passed to `train`. Here `n_estimators` defaults to 1000 and `early_stopping_rounds` to 30.
    """
    rows = as_dataset(
        X, y, **{name: arguments.pop(name, None) for name in ("sample_weight", "offset", "data", "groups")}
    )
    entries = _entries(candidates, methods, _DEFAULTS | arguments)
    if metric is None:
        metric, *others = (entry["loss"] for entry in entries.values())
        if any(
            (other.link, other.n_outputs, other.target) != (metric.link, metric.n_outputs, metric.target)
            for other in others
            if {other.link, metric.link} != {"identity"}
        ):
            raise ValueError(
                "These losses have different links or labels, so give a common metric, such as "
                'metric="rmse" or "logloss".'
            )
    sign = _sign(metric, rows, next(iter(entries.values())))
    seed = arguments.get("random_state", 0)
    if len(folds := make_folds(rows, cv, seed)) < 2:
        raise ValueError("cv has one fold, and an interval needs two or more.")
    results = np.array(
        [
            [_trial(entry, metric, sign, fold, warm_up=not number) for entry in entries.values()]
            for number, fold in enumerate(_parts(rows, each, seed) for each in folds)
        ]
    )
    scores, rounds, seconds = results.transpose(2, 1, 0)
    if not np.isfinite(scores).all():
        name = list(entries)[np.isfinite(scores).all(axis=1).argmin()]
        warnings.warn(
            f"The metric is not finite on some test rows of {name}. Choose another.", FitWarning, stacklevel=2
        )
    differences = scores - scores[0]
    overlap = sum(len(test) for _, test in folds) / sum(len(training) for training, _ in folds)
    margin = stdtrit(len(folds) - 1, 0.975) * differences.std(axis=1, ddof=1) * np.sqrt(1 / len(folds) + overlap)
    mean = differences.mean(axis=1)
    table = {
        "name": np.array(list(entries)),
        "score": scores.mean(axis=1),
        "difference": mean,
        "low": mean - margin,
        "high": mean + margin,
        "rounds": rounds.mean(axis=1),
        "seconds": seconds.mean(axis=1),
    }
    metric_name = metric if isinstance(metric, str) else getattr(metric, "name", getattr(metric, "__name__", "metric"))
    return Comparison(
        table, dict(zip(entries, scores, strict=True)), list(entries)[np.nanargmin(sign * table["score"])], metric_name
    )


def _entries(candidates: Any, methods: Sequence[Any] | None, shared: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Each candidate's name, and its arguments for `train`."""
    listed = (
        candidates.items()
        if isinstance(candidates, Mapping)
        else (("", each) for each in ([candidates] if callable(candidates) else candidates))
    )
    entries: dict[str, dict[str, Any]] = {}
    for given_name, candidate in listed:
        entry = shared | (dict(candidate) if isinstance(candidate, Mapping) else {"loss": candidate})
        if "loss" not in entry:
            raise ValueError('Each dict of settings needs its loss, as in {"loss": fn, "max_depth": 3}.')
        require_one_process(entry, "compare")
        entry["loss"] = as_loss(entry["loss"])
        for method in methods or [None]:
            name = str(given_name or entry["loss"].name) + (f", {method_name(method)}" if method else "")
            entries[f"{name} #{len(entries) + 1}" if name in entries else name] = entry | (
                {"method": method} if method else {}
            )
    if not entries:
        raise ValueError("There is nothing to compare. Give a list or dict of losses.")
    return entries


def _parts(rows: Dataset, fold: Fold, seed: int | None) -> list[Dataset]:
    """Training, validation and test rows."""
    rest, test = map(rows.take, fold)
    return [*map(rest.take, hold_out(rest, _VALIDATION_SHARE, seed)), test]


def _sign(metric: Any, rows: Dataset, entry: dict[str, Any]) -> float:
    """1 if less of the metric is better, and −1 if more is. It is settled once, for all candidates."""
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        constant = train(entry["loss"], entry["loss"].suit(rows), n_estimators=0, n_jobs=entry.get("n_jobs"))
    return _judge(metric, rows, rows, entry).sign(_raw_scores(constant, rows), constant.flat_params)


def _trial(
    entry: dict[str, Any], metric: Any, sign: float, fold: list[Dataset], *, warm_up: bool
) -> tuple[float, int, float]:
    training, validation, test = fold
    judge = _judge(metric, validation, training, entry)

    def on_original_labels(_: Array, raw: Array, params: dict[str, Array], sample_weight: Array | None) -> float:
        return judge(raw, params)

    arguments: dict[str, Any] = entry | {
        "X": entry["loss"].suit(training),
        "eval_set": entry["loss"].suit(validation),
        "eval_metric": Metric(on_original_labels, greater_is_better=sign < 0, raw=True),
    }
    if warm_up:  # compile, so that the time is the fit's alone
        with warnings.catch_warnings(action="ignore", category=FitWarning):
            brief: dict[str, Any] = arguments | {"n_estimators": 1}
            train(**brief)
    start = time.perf_counter()
    model = train(**arguments).truncated()
    seconds = time.perf_counter() - start
    return _judge(metric, test, training, entry)(_raw_scores(model, test), model.flat_params), model.n_rounds, seconds


def _judge(metric: Any, rows: Dataset, training: Dataset, entry: dict[str, Any]) -> Judge:
    return Judge(metric, rows.targets, entry["loss"], training.targets.y, thread_count(entry.get("n_jobs")))


def _raw_scores(model: Model, rows: Dataset) -> Array:
    scores = model.raw_scores(model.schema.encode(rows.table), rows.offset, model.n_rounds)
    return scores[0] if len(scores) == 1 else scores.T
