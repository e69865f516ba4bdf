"""Trust-region boosting, after Nocedal and Wright (2006), "Numerical optimization", algorithm 4.1."""

import math
import sys
from collections.abc import Iterator

import numpy as np

import jaxboost as jb
from jaxboost.arrays import Array
from jaxboost.methods.auto.model import FAR, GROWTH, NOTABLE, WIDE, QuadraticModel, typical_step
from jaxboost.methods.auto.row_model import smoothed
from jaxboost.methods.auto.steering import pace

Round = tuple[jb.Ensemble, dict[str, float]]

_FIRST_RADIUS = 6.0  # typical steps
_AGREEMENT = 0.75  # of the promised fall, for a step to be trusted
_SEARCH_ROWS = 20  # in the ridge of a search


class TrustRegion:
    """Takes steps, and remembers only `fit.state`. `jointly` solves for all outputs at once, on shared splits."""

    def __init__(self, fit: jb.Fit, start: jb.Ensemble, jointly: bool = False) -> None:
        self._fit, self.model = fit, QuadraticModel(fit)
        if not (fit.resumes and np.all(fit.state.get("radius", 0))):
            self._begin(fit.at(start), jointly)

    def rounds(self, f: jb.Ensemble) -> Iterator[Round]:
        """The method itself."""
        while True:
            point = self._fit.at(f)
            f, record = self.step(point, self.model.grow(point))
            yield f, record

    def step(self, point: jb.Point, trees: jb.Trees) -> Round:
        """Take as much of the step as does not raise the loss."""
        fit, radius, is_smoothed, searched = self._fit, self._fit.state["radius"], bool(self.model.width), False
        if (reach := max((trees.longest / radius).tolist())) > 1 and not self._is_exact(point, trees):
            trees = trees.clipped(radius)
        rate = fit.learning_rate * pace(fit, point, trees)
        promised, rounding = -trees.promise(rate) / fit.total_weight, 1e-12 * abs(point.loss)
        # A step that is fitted to a sample may cost the other rows what it gains.
        excused = abs(promised) / fit.settings.subsample if fit.settings.subsample < 1 else 0.0
        for share in (1.0, 0.5, 0.25, 0.125, 0.0):
            tried = point.attempt(trees if share else trees.clipped(0.0), (share or 1) * rate)
            if tried.loss <= point.loss and not math.isfinite(tried.slope):  # step off an isolated bad point
                tried = point.attempt(trees, 0.999 * share * rate)
            fall = point.loss - tried.loss + excused
            if not is_smoothed and tried.loss < math.inf and -tried.slope > NOTABLE * share * promised > rounding:
                fall = max(fall, -tried.slope)  # no news for a convex loss, but it overrules a rough one's jumps
            if fall >= 0:
                break
            if is_smoothed and share == 1 and (exact := point.attempt(self._search(point), rate)).loss < point.loss:
                tried, searched = exact, True
                break
        is_trusted = share == 1 and fall >= _AGREEMENT * promised
        if promised > rounding and not searched and (is_smoothed or not is_trusted or WIDE * reach > 1):
            self.adapt(trees, is_trusted, has_failed=share < 1)
        return tried.ensemble, {
            "nonpositive_h": point.nonpositive_h,
            "damping": self.model.damping,
            "searched": searched or share < 1,
            "step_share": share,
        }

    def adapt(self, trees: jb.Trees, is_trusted: bool, has_failed: bool = False) -> None:
        """Let the radius follow the model's success, and the width the size of the leaves."""
        state, radius, width = self._fit.state, self._fit.state["radius"], self._fit.state["width"]
        wanted = np.maximum(radius, WIDE * trees.longest) if is_trusted else np.maximum(radius / GROWTH, 1e-150)
        if self.model.width and not has_failed:  # smoothing breaks its promises, and a shorter step would not cure that
            wanted = np.maximum(wanted, 2 * trees.longest)
        state["radius"] = np.minimum(wanted, GROWTH * radius)
        if self.model.width:
            leaf = np.sqrt(trees.expansion[1] / (trees.totals[1] + sys.float_info.min))
            # Smoothing trades noise for bias. Few leaves have little noise, and monotone trees cannot take a bias back.
            most = 0 if has_failed else WIDE if self._fit.settings.monotone_constraints is None else 1
            wanted = np.minimum(trees.n_leaves, most) * leaf
            state["width"] = np.minimum(np.maximum(wanted, width / GROWTH), width * GROWTH)
            state["radius"] = np.maximum(state["radius"], state["width"])

    def _is_exact(self, point: jb.Point, trees: jb.Trees) -> bool:
        """Whether the loss is its own quadratic model, and so needs no radius."""
        if not self.model.is_constant(point).all():
            return False
        return math.isclose(point.attempt(trees, 1).loss - point.loss, trees.promise(1.0) / self._fit.total_weight)

    def _search(self, point: jb.Point) -> jb.Trees:
        """Friedman's round: least-squares splits with exact leaves, which smoothing cannot bias."""
        fit, state = self._fit, self._fit.state
        length, ones = np.maximum(state["radius"], state["width"]), np.ones(fit.loss.n_outputs)
        state["width"] = np.maximum(state["width"] / GROWTH, (state["width"] > 0) * length / FAR**2)
        slopes = point.map(lambda row, width: (smoothed(row, width)[0], row.weight), state["width"])
        trees = fit.tree(slopes, typical_h=(ones, 0 * ones), max_delta_step=None, hessian="diagonal")
        ridge = _SEARCH_ROWS * fit.row_weight * point.mean_abs_g / length if fit.settings.reg_lambda == "auto" else None
        trees = trees.with_values(point.minimise(trees, ridge, tolerance=0.1))
        state["radius"] = np.maximum(state["radius"], trees.longest)
        return trees.frozen()

    def _begin(self, point: jb.Point, jointly: bool) -> None:
        fit, steps, zeros = self._fit, typical_step(point), np.zeros(self._fit.loss.n_outputs)
        fit.state = {"radius": _FIRST_RADIUS * steps, "first_h": point.mean_h, "jointly": zeros + jointly}
        fit.state |= {"width": zeros, "bias": zeros}
        if (is_flat := self.model.survey(point)).any():  # h gives no length, so look along leaves of at most one
            signs = point.map(lambda row: (row.g, abs(row.g)))
            trees = fit.tree(signs, inherit=True, max_delta_step=None, hessian="diagonal")
            for output in np.flatnonzero(is_flat):
                fit.state["radius"][output] = _length_of_fall(point, trees, np.arange(len(zeros)) == output)
            fit.state["width"] = (fit.state["width"] > 0) * fit.state["radius"]
            self.model.survey(point)


def _length_of_fall(point: jb.Point, trees: jb.Trees, unit: Array) -> float:
    """About how far along one output's trees the loss has most of its fall; or else where its tangents reach zero."""

    def is_short(length: float) -> bool:
        near, far = (point.loss - point.attempt(trees, times * length * unit).loss for times in (1, 2))
        return far > GROWTH * near > 0

    if is_short(guess := abs(point.loss) / (point.mean_abs_g @ unit) or 1.0):
        return next((guess * 2.0**n for n in range(1, 30) if not is_short(guess * 2.0**n)), guess)
    return next((guess / 2.0**n for n in range(30) if is_short(guess / 2.0 ** (n + 1))), guess)
