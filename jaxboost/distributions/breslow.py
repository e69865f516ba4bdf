"""Survival curves for a proportional-hazards model. Breslow (1972), "Discussion of Professor Cox's paper"."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from jaxboost.arrays import Array, TableLike
from jaxboost.data.checks import read_rows, require_all
from jaxboost.data.dataset import read_targets
from jaxboost.data.offsets import Offset
from jaxboost.model.model import Model


@dataclass(frozen=True, eq=False)
class Baseline:
    """What `breslow` returns.

    Attributes
    ----------
    times, cumulative_hazard : arrays, shape (n_times,)
        The distinct times of events, and the hazard up to each of a row whose raw score is zero.
    """

    model: Model
    times: Array
    cumulative_hazard: Array

    def survival(self, X: TableLike, times: ArrayLike, *, offset: Offset = None) -> Array:
        """Each row's probability of outliving a time, shape (n_rows,), or m times, shape (n_rows, m)."""
        if np.isnan(times := np.asarray(times, np.float64)).any():
            raise ValueError("times holds NaN. Drop it.")
        hazard = np.append(0.0, self.cumulative_hazard)[np.searchsorted(self.times, times, side="right")]
        return np.exp(-np.multiply.outer(np.exp(self.model.predict(X, raw=True, offset=offset)), hazard))


def breslow(
    model: Model,
    X: TableLike,
    y: ArrayLike,
    event: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    offset: Offset = None,
) -> Baseline:
    """Estimate the baseline hazard of a model whose raw score is a log hazard ratio, as that of `cox()` is.

    The arguments are the training rows: times y and `event`, which is 1 unless censored, have shape (n_rows,).
    """
    if model.n_outputs > 1:
        raise ValueError(f"A baseline hazard needs a model of one output, not {model.n_outputs}.")
    scores = model.predict(X, raw=True, offset=offset)
    y, given, data, *_ = read_targets(len(scores), y, sample_weight, {"event": event}, X=X)
    y, event, weights = read_rows("y", y, len(scores)), data["event"], 1.0 if given is None else given
    require_all("event", event, np.isin(event, (0, 1)), "must be 0 or 1", "Recode it, as in event == 2.")
    times, tied = np.unique(y, return_inverse=True)
    events, at_risk = (
        np.bincount(tied, weights * event),
        np.bincount(tied, weights * np.exp(scores))[::-1].cumsum()[::-1],
    )
    return Baseline(model, times[events > 0], np.cumsum(events[events > 0] / at_risk[events > 0]))
