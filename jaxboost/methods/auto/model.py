"""The quadratic model that the trees are grown on, and the survey of the rows that shapes it."""

from typing import Any

import numpy as np

import jaxboost as jb
from jaxboost.arrays import Array
from jaxboost.methods.auto.row_model import concavity, damped, humbled, joint_concavity, survey
from jaxboost.methods.auto.steering import excess_h

FAR = 1000.0  # typical steps: a row that asks for more is flat
NOTABLE = 0.2  # a share of Σ|g| on flat rows that calls for smoothing, or of h added that calls for damping
WIDE = 14.0  # the largest radius in longest leaves, and the largest width in typical leaves
GROWTH = 1.3  # by which the radius and the width change in a round
_STARVED = 0.01  # of the mean h: only a typical h below this lightens a smooth loss's ridge
_RIDGE_H = 2.0  # the most that the ridge counts for a row, in typical h
_ONE_WAY = 0.6  # of mean |g|: a larger mean g may come from rows that share a kink, and is no guide
_SURVEYS = (4, 16, 32), (2, 4, 8, 16)  # rounds, on a well-behaved loss and on any other; the last recurs


class QuadraticModel:
    """Smooths and damps g and h as `fit.state` says. A width of zero there means no smoothing."""

    def __init__(self, fit: jb.Fit) -> None:
        self._fit, self._is_coupled, self.damping = fit, fit.loss.scope != "row", 0.0

    @property
    def width(self) -> list[Array]:
        """The last argument of a row function, if it is to smooth."""
        return [width] if any((width := self._fit.state["width"]).tolist()) else []

    def grow(self, point: jb.Point, criterion: str = "gain") -> jb.Trees:
        """The round's trees."""
        fit, state, derivatives = self._fit, self._fit.state, self._derivatives(point)
        is_uneven = state["uneven"]
        typical_h: tuple[Array, ...] | None = None
        if any(is_uneven.tolist()):
            typical_h = state["child_h"], state["ridge_h"]
            if not all(state["damped"].tolist()):
                is_uneven = np.where(self.is_constant(point), state["damped"], is_uneven)
                typical_h = tuple(np.where(is_uneven, typical_h, point.mean_h))
        more = {"multi_strategy": "multi_output_tree"} if state["jointly"][0] else {}
        trees = fit.tree(
            derivatives, criterion=criterion, inherit=True, typical_h=typical_h, hessian="diagonal", **more
        )
        if typical_h and any((is_small := trees.n_leaves < WIDE).tolist()):  # too little noise for a ridge to hold back
            state["ridge_h"] = np.where(
                is_small, np.minimum(state["ridge_h"], _RIDGE_H * state["child_h"]), state["ridge_h"]
            )
        if derivatives is not point and self.width:  # smoothing moves the minimum, so the next round moves it back
            drawn = fit.total_weight * fit.settings.subsample
            by_output = np.array([state["bias"], state["width"], *trees.totals, point.mean_g, point.mean_abs_g]).T
            state["bias"] = np.array([_corrected_bias(drawn, *own) for own in by_output.tolist()])
        elif (more or fit.settings.hessian == "full") and fit.loss.n_outputs > 1:
            return trees.with_values(point.solve(trees))
        return trees

    def revalue(self, point: jb.Point, trees: jb.Trees) -> jb.Trees:
        """Leaves for trees that were grown on something else."""
        G, H = point.sums(trees) if (derivatives := self._derivatives(point)) is point else derivatives.by_leaf(trees)
        return trees.with_values(-G / (H + point.reg_lambda[trees.output] + np.finfo(float).tiny))

    def is_concave(self, point: jb.Point) -> bool:
        """Whether the loss curves downwards in some output, or in several together."""
        length, notable = typical_step(point), point.mean_abs_g * self._fit.total_weight / FAR
        if (point.map(concavity, length, *self.width).total() > notable).any():
            return True
        return (
            len(length) > 1 and not self._is_coupled and point.map(joint_concavity, length).total() > notable @ length
        )

    def is_constant(self, point: jb.Point) -> Array:
        """Which outputs still have the mean h that they started with, as those of a quadratic loss do."""
        return abs(point.mean_h - self._fit.state["first_h"]) < 1e-9 * point.mean_h

    def survey(self, point: jb.Point) -> Array:
        """Decide on smoothing, on damping, and on the h that counts as a row. Return which outputs are flat."""
        state, (is_flat, h, typical) = self._fit.state, self._measure(point, *self.width)
        if not self._is_coupled and (is_flat != (state["width"] > 0)).any():
            state["width"] = is_flat * np.where(state["width"] > 0, state["width"], state["radius"] / WIDE)
            _, h, typical = self._measure(point, *self.width)
        if self.width:  # or rows that are almost home would seem to have far to go
            typical = np.minimum(typical, self._measure(point, is_flat * state["radius"])[2])
        most = np.where(is_flat | (typical < _STARVED * h), _RIDGE_H * typical, np.inf)
        state["child_h"], state["ridge_h"] = typical, h.clip(typical, most)
        state["damped"] = is_flat | (h > (1 + NOTABLE) * point.mean_h) | (typical < NOTABLE * h)
        state["uneven"] = state["damped"] | (typical > GROWTH * h)  # as for a rare class
        return is_flat

    def _derivatives(self, point: jb.Point) -> Any:
        """g and h to step on. Where the loss's own will do, they cost no pass over the rows."""
        state, index = self._fit.state, self._fit.round
        if index in (rounds := _SURVEYS[any(state["uneven"].tolist())]) or (index and index % rounds[-1] == 0):
            self.survey(point)
        if (is_sound := point.has_sound_h) and not any(state["damped"].tolist()):
            excess = excess_h(self._fit, point)
            self.damping = excess * point.mean_h.item(0) if excess > NOTABLE else 0.0
            return point.map(humbled, np.array(self.damping)) if self.damping else point
        radius = np.where(state["damped"], state["radius"], np.inf) if is_sound else state["radius"]
        self.damping = sum((point.mean_abs_g / radius).tolist()) / len(radius)
        return point.map(damped, radius, *self._corrections(point), *self.width)

    def _corrections(self, point: jb.Point) -> tuple[Array, Array]:
        return 2 * self._is_coupled * point.mean_h, self._fit.state["bias"] * self._fit.state["width"]

    def _measure(self, point: jb.Point, *width: Array) -> tuple[Array, Array, Array]:
        """Which outputs are flat; the mean h; and the h along the rows' own steps, as by Barzilai and Borwein."""
        terms = point.map(
            survey, FAR * typical_step(point), self._fit.state["radius"], *self._corrections(point), *width
        )
        flat_g, h, gain, squared_step = (total / self._fit.total_weight for total in terms.total())
        typical = np.divide(gain, squared_step, out=h.copy(), where=squared_step > 0)
        return flat_g > NOTABLE * point.mean_abs_g, h, typical


def _corrected_bias(weight: float, bias: float, width: float, G: float, H: float, g: float, abs_g: float) -> float:
    """In widths, the shift at which the smoothed G would have equalled the loss's own, whose mean is `g`."""
    is_known = width * H > 0 and abs(g) < _ONE_WAY * abs_g
    return min(max(bias + (G - g * weight) / (width * H), -1), 1) if is_known else bias


def typical_step(point: jb.Point) -> Array:
    """Σ|g|/Σh for each output, or one where that says nothing."""
    with np.errstate(all="ignore"):
        steps = point.mean_abs_g / point.mean_h
    return np.where((steps > 0) & (steps < np.inf), steps, 1.0)
