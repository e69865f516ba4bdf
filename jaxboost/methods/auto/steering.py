"""What each round learns from the gap between the training rows and the held-out rows.

It is kept in `fit.state`. The `steering` setting replaces it with curves that other fits have measured.
"""

from typing import Any

import numpy as np

import jaxboost as jb
from jaxboost.arrays import Array

_MEMORY, _SLOWEST = 0.8, 0.05


def pace(fit: jb.Fit, point: jb.Point, trees: jb.Trees) -> Array | float:
    """A share of the learning rate for each output. One that describes another's residuals overfits at full speed."""
    state = fit.state
    if fit.loss.n_outputs == 1 or fit.loss.target == "class" or state["jointly"][0]:
        return 1.0
    with np.errstate(all="ignore"):
        # The more that one output's curvature has been raised, the longer the others wait.
        shares = _of_largest(np.where(state["first_h"] > 0, np.fmax(point.mean_h / state["first_h"], 1), 1.0))
        if fit.stops_early:  # and each waits as much as its gain fails to carry over to new rows
            state["held_out_slope"] = _MEMORY * state.get("held_out_slope", 0) + point.held_out_slope(trees)
            state["slope"] = _MEMORY * state.get("slope", 0) + trees.expansion[0] / fit.total_weight
            carried = np.fmin(np.fmax(fit.settings.subsample * state["held_out_slope"] / state["slope"], 0), 1)
            state["pace"] = np.fmin(_of_largest(carried), 1)
        return np.fmax(_of_largest(np.fmin(shares, _steered(fit, "pace", 1.0))), _SLOWEST)


def excess_h(fit: jb.Fit, point: jb.Point) -> float:
    """By what share held-out rows curve more, as they do once a fit has flattened its own training loss."""
    if fit.stops_early and fit.loss.n_outputs == 1 and fit.round % 4 == 3 and point.mean_h.item():
        fit.state["excess_h"] = point.held_out_h / point.mean_h - 1
    return _steered(fit, "excess_h", [0.0])[0]


def _steered(fit: jb.Fit, name: str, neutral: Any) -> Any:
    if curve := (fit.settings.steering or {}).get(name):
        return curve[min(len(curve) * fit.round // fit.settings.n_estimators, len(curve) - 1)]
    return fit.state.get(name, neutral) if fit.stops_early else neutral


def _of_largest(values: Array) -> Array:
    return values / values.max()
