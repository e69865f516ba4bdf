"""The curvature half of `auto`: g and h that are fit to split on, whatever the loss.

An output is *rough* when h misdescribes the loss over the length of a step: at kinks, and on flat
or concave stretches. Its g and h are then those of the loss blurred over a few steps' length.
"""

import numpy as np

from jaxboost.arrays import Array
from jaxboost.boosting.followers import SLOWDOWN, find_followers, leading_curvature
from jaxboost.objective.objective import Objective
from jaxboost.tree.statistics import (
    ABS_G,
    ABS_H,
    POSITIVE_H,
    SQUARED_G,
    SUM_G,
    Scale,
    concentration,
    plain_scale,
    totals_of,
)

AGREEMENT = 1.5  # the factor by which two curvatures may differ and still count as the same
_FAR = 35.0  # times the typical Newton step: a row that asks for more has no useful curvature
_MAX_FLAT_SHARE = 0.1  # of Σ|g|, on such rows
_WIDE_BLUR, _NARROW_BLUR = 10.0, 5.0  # times the typical leaf, after a Newton step and after a search
_NARROWING = 0.6  # per round, unless the blur is far too wide
_MIN_PULL_KEPT = 0.3  # of Σ|g|, at the edges of the blur
_MAX_BIAS = 0.99  # Σg over Σ|g|, of a blurred loss
_MIN_MINORITY = 0.3  # the share of rows that pull the less common way
_TIE_BLUR, _SEARCH_RIDGE = 0.3, 0.01  # for a lopsided loss, times the typical leaf and the usual ridge
_MAX_ATTEMPTS = 30
_NORMAL_CONCENTRATION = np.pi / 2  # of normally distributed residuals
_FEWEST_ROWS = 100  # that a table counts as, however few hold its gradient
_SAMPLE_ROWS = 2000
_STATE = ("width", "growth", "peak_h", "follows")


class Repair:
    """Rewrites an objective's `gh` each round. Arrays have shape (n_outputs,).

    Attributes
    ----------
    width : array
        How far to either side the loss is blurred; zero where h is trusted.
    growth : array
        The largest factor by which a step has raised h. A rare class shows its curvature only so.
    peak_h : array
        The largest mean h so far, per unit of weight.
    follows : array
        Whether the output is held back; see followers.py.
    lopsided : array
        Whether most rows pull one way, as for a quantile. Blurring would shift such a loss's minimum,
        so it is blurred only enough to break ties, split on unit curvature, and always searched.
    flat : array
        Whether much of this round's gradient is on rows with far too little curvature for it.
    damping : array
        The curvature added to each row in this round, per unit of weight.
    """

    def __init__(self, objective: Objective, state: dict[str, Array]) -> None:
        self.objective, self.damping = objective, np.zeros(objective.n_outputs)
        self.width, self.growth, self.peak_h, follows = (state.get(name, self.damping).copy() for name in _STATE)
        weights = objective.targets.weights
        self._weight_concentration = 1.0 if weights is None else float(np.mean((weights / weights.mean()) ** 2))
        self.follows = follows > 0
        self.flat = self.lopsided = np.zeros(objective.n_outputs, bool)

    @property
    def rough(self) -> Array:
        """Whether each output's h is distrusted in this round."""
        return (self.damping > 0) & ~self.follows

    def state(self) -> dict[str, Array]:
        """What a later fit needs to go on exactly as this one would."""
        return {name: getattr(self, name).astype(np.float64) for name in _STATE}

    def apply(self) -> tuple[Scale, Array]:
        """Repair `gh`. Return its scale, and the row curvature behind the ridge of a search."""
        objective, totals = self.objective, self.objective.current.totals
        if not self.peak_h.any():  # only at the start, before the fit itself ties h to g
            self.follows = find_followers(totals, objective.n_rows)
        self.peak_h = np.maximum(self.peak_h, totals[:, POSITIVE_H] / objective.total_weight)
        self.damping, self.width = self.follows * SLOWDOWN * self.peak_h, self.width * ~self.follows
        dead, flat_h = np.transpose([self._survey(output) for output in range(len(totals))])
        dead, self.flat = dead > 0, ~np.isnan(flat_h)
        uneven = [bool(dead[output]) and self._is_linear_and_uneven(output) for output in range(len(totals))]
        if objective.loss.scope != "row":  # blurring every row at once says little about any one
            mean_h = totals[:, POSITIVE_H] / objective.total_weight
            self.damping[self.flat] = np.where(mean_h > 0, mean_h / 2, 1.0)[self.flat]
        elif dead.any() or self.width.any():
            totals = self._blur(dead)
            for output in np.flatnonzero(self.width).tolist():
                curvature = totals[output, POSITIVE_H] or totals[output, ABS_G] / self.width[output]
                self.damping[output] = curvature / objective.total_weight / 2
        one_way = np.abs(totals[:, SUM_G]) > _MAX_BIAS * totals[:, ABS_G]
        self.lopsided = (self.width > 0) & (uneven | one_way)
        to_repair = np.flatnonzero((self.damping > 0) | ~(totals[:, ABS_H] <= totals[:, POSITIVE_H]))
        for output in to_repair.tolist():
            kept = 0.0 if self.follows[output] or self.lopsided[output] else 0.5 if self.damping[output] else 1.0
            mean_g = totals[output, SUM_G] / objective.total_weight * self.lopsided[output]
            objective.damp(output, kept, self.damping[output], mean_g)
        sizes = Scale(
            totals_of(objective.gh) if len(to_repair) else totals,
            *self._row_curvatures(flat_h, self.lopsided & ~one_way),
        )
        return sizes, np.where(self.lopsided, _SEARCH_RIDGE, 1.0) * sizes.ridge_h

    def _is_linear_and_uneven(self, output: int) -> bool:
        if self.objective.current.totals[output, POSITIVE_H]:
            return False
        g = self.objective.gh[output, :: -(-self.objective.n_rows // _SAMPLE_ROWS), 0]
        up, down = np.count_nonzero(g < 0), np.count_nonzero(g > 0)
        return bool(min(up, down) < _MIN_MINORITY * (up + down))

    def _row_curvatures(self, flat_h: Array, needs_tail: Array) -> tuple[Array, Array]:
        """What "auto" is relative to, for `min_child_weight` and for `reg_lambda`.

        Where `needs_tail`, a leaf must be large enough to hold some rows that pull the rare way.
        """
        totals, n_rows = self.objective.current.totals, self.objective.n_rows
        _, child_h, ridge_h = plain_scale(totals, self.objective.n_typical_rows)
        weight_per_row = self.objective.total_weight / self.objective.n_typical_rows
        for output in np.flatnonzero(self.flat | (self.damping > 0) | (self.growth > 1)):
            # Where few rows hold the gradient, as in a rare class or an extreme quantile, a leaf needs more rows.
            scarcity = (
                concentration(totals[output, SQUARED_G], totals[output, ABS_G], n_rows) / self._weight_concentration
            )
            if self.follows[output]:
                child_h[output] = ridge_h[output] = self.damping[output] * weight_per_row
            elif self.damping[output]:
                scarcity, added_h = min(max(scarcity, 1), 9), self.damping[output] * weight_per_row
                child_h[output] = added_h * (
                    scarcity**0.75 if needs_tail[output] else 1 if self.lopsided[output] else 2
                )
                ridge_h[output] = added_h * 2 * scarcity**0.5
            elif self.flat[output]:  # small counts beside large ones: do not regularise them to a standstill
                child_h[output] = ridge_h[output] = flat_h[output] * weight_per_row
            else:
                dilution = min(scarcity / _NORMAL_CONCENTRATION, self.growth[output], n_rows / _FEWEST_ROWS)
                child_h[output] = ridge_h[output] = max(dilution, 1) * child_h[output]
        for output in np.flatnonzero(self.follows.any() & ~self.follows):
            low = leading_curvature(self.objective.gh[output, :, 1])
            child_h[output], ridge_h[output] = min(child_h[output], low), min(ridge_h[output], low)
        return child_h, ridge_h

    def note_growth(self, found: Array, assumed: Array) -> None:
        """Take in Σ hΔ² after and before a step that failed."""
        trusted = (assumed > 0) & np.isfinite(found) & ~self.flat & (self.damping == 0)
        self.growth = np.fmax(self.growth, np.divide(found, assumed, out=np.zeros(len(found)), where=trusted))

    def follow(self, output: int, values: Array, cover: Array, searched: bool) -> None:
        """Set an output's blur from its leaves, weighted by their size so that pinned ones do not count."""
        travel = np.abs(values) * cover
        size = travel @ np.abs(values) / travel.sum() if travel.any() else 0.0
        wanted = size * (_TIE_BLUR if self.lopsided[output] else _NARROW_BLUR if searched else _WIDE_BLUR)
        narrowed = min(_NARROWING * self.width[output], (3 if self.lopsided[output] else 30) * wanted or np.inf)
        self.width[output] = max(wanted, narrowed, 1000 * self.objective.resolution(output), 1e-150)

    def _survey(self, output: int) -> tuple[bool, float]:
        """Whether much of the gradient is on rows without curvature; and if on flat rows, their mean h."""
        objective = self.objective
        pull, curvature = objective.current.totals[output, [ABS_G, POSITIVE_H]].tolist()
        if self.follows[output]:
            return False, np.nan
        if not (pull and curvature):
            return pull > 0, 0.0 if pull else np.nan
        # In a small table, min_child_weight is a larger share of H, and would block such rows sooner.
        far = min(_FAR, 0.8 * objective.n_rows**0.5)
        flat_pull, dead_pull, flat_h, flat_weight = objective.survey(
            output, far * pull / curvature, curvature / objective.total_weight / 2
        )
        if flat_pull <= _MAX_FLAT_SHARE * pull:
            return False, np.nan
        return dead_pull > flat_pull / 2, flat_h / flat_weight

    def _blur(self, dead: Array) -> Array:
        objective, current = self.objective, self.objective.current
        for output in np.flatnonzero(dead & (self.width == 0)).tolist():
            # A first guess: how far the rows would have to move to bring their losses to zero.
            self.width[output] = abs(current.loss) / self._pull(output) or 1.0
        for output in np.flatnonzero(self.width).tolist():
            self._blur_output(output, may_widen=dead[output])
        totals = totals_of(objective.gh)
        smooth = (self.width > 0) & ~self.flat & (current.totals[:, POSITIVE_H] >= totals[:, POSITIVE_H] / AGREEMENT)
        if not smooth.any():
            return totals
        self.width[smooth] = 0.0  # h accounts for the curvature after all
        objective.refresh()
        return self._blur(dead) if self.width.any() else current.totals

    def _blur_output(self, output: int, *, may_widen: bool) -> None:
        """Blur widely enough to meet a bend, but not so widely that a loss with flat tails disappears."""
        objective, pull = self.objective, self._pull(output)
        for _ in range(_MAX_ATTEMPTS):
            if objective.blur(output, self.width[output]) < _MIN_PULL_KEPT * pull:
                self.width[output], may_widen = self.width[output] / 3, False
            elif may_widen and not objective.gh[output, :, 1].max() > 0:
                self.width[output] *= 3
            else:
                return

    def _pull(self, output: int) -> float:
        """Σ|g| before blurring, unless a row on a cusp has swamped it."""
        objective = self.objective
        squares, pull = objective.current.totals[output, [SQUARED_G, ABS_G]].tolist()
        if concentration(squares, pull, objective.n_rows) < objective.n_rows / 10:
            return pull
        pulls = np.abs(objective.gh[output, :, 0])
        return float(np.minimum(pulls, 100 * np.median(pulls[pulls > 0])).sum())
