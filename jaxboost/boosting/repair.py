"""The curvature half of `auto`: g and h that are fit to split on, whatever the loss.

An output is *rough* when h misdescribes the loss over the length of a step: at kinks, and on flat
or concave stretches. Its g and h are then those of the loss blurred over a few steps' length.
"""

import math
from collections.abc import Sequence

import numpy as np

from jaxboost.arrays import Array
from jaxboost.boosting.followers import SLOWDOWN, find_followers, leading_curvature
from jaxboost.objective.objective import Objective
from jaxboost.tree.statistics import ABS_G, ABS_H, POSITIVE_H, SQUARED_G, SQUARED_H, SUM_G, Scale, concentration

AGREEMENT = 1.5  # the factor by which two curvatures may differ and still count as the same
_FAR = 35.0  # times the typical Newton step: a row that asks for more has no useful curvature
_MAX_FLAT_SHARE = 0.1  # of Σ|g|, on such rows
_SLACK = 1.2  # by which the limits of a flat row are loosened, to hold for the next round too
_WIDE_BLUR = 10.0  # times the typical leaf, while Newton steps hold
_DOUBT_RATE = 0.05  # the weight of the latest round
_NARROWING = 0.6  # per round, unless the blur is far too wide
_MIN_PULL_KEPT = 0.3  # of Σ|g|, at the edges of the blur
_MAX_BIAS = 0.99  # Σg over Σ|g|, of a blurred loss
_MIN_MINORITY = 0.3  # the share of rows that pull the less common way
_TIE_BLUR, _SEARCH_RIDGE = 0.3, 0.03  # for a lopsided loss, times the typical leaf and the usual ridge
_TAIL_ROWS = 1.6  # times the usual child, so that a lopsided loss's leaf holds rows that pull the rare way
_PINNED = 1e-6  # of the blur: a leaf that moves less has not left its kink
_MAX_ATTEMPTS = 30
_NORMAL_CONCENTRATION = math.pi / 2  # of normally distributed residuals
_FEWEST_ROWS = 100  # that a table counts as, however few hold its gradient
_ECHO_TOLERANCE = 0.05  # by which h may vary more or less than |g| from row to row, and still only echo it
_ECHO_DAMPING, _ECHO_RIDGE = 1.5, 3.0  # times the mean h, and the usual ridge
_STATE = ("width", "growth", "peak_h", "follows", "doubt", "informed", "jammed")


class Repair:
    """Rewrites an objective's g and h each round."""

    def __init__(self, objective: Objective, state: dict[str, Array]) -> None:
        remembered = np.transpose([state.get(name, np.zeros(objective.n_outputs)) for name in _STATE]).tolist()
        self.objective = objective
        self.outputs = [OutputRepair(objective, index, values) for index, values in enumerate(remembered)]

    def state(self) -> dict[str, list[float]]:
        """What a later fit needs to go on exactly as this one would."""
        return {name: [float(getattr(each, name)) for each in self.outputs] for name in _STATE}

    def apply(self) -> tuple[Scale, Array]:
        """Repair g and h. Return their scale, and the row curvature behind the ridge of a search."""
        objective, outputs, totals = self.objective, self.outputs, self.objective.current.totals
        if not any(each.peak_h for each in outputs):  # only at the start, before the fit itself ties h to g
            for each, follows in zip(outputs, find_followers(totals, objective.n_rows).tolist(), strict=True):
                each.follows = follows
        for each, own in zip(outputs, totals.tolist(), strict=True):
            each.begin(own)
        for each, sums in zip(outputs, self._survey(), strict=True):
            each.diagnose(*sums)
        while not all(each.blur() for each in outputs if each.width):
            objective.refresh()  # one proved smooth after all, and needs its own g and h back
        has_followers = any(each.follows for each in outputs)
        repaired = np.array([each.damp() for each in outputs])
        child_h, ridge_h, search_h = np.array([each.row_curvatures(has_followers) for each in outputs]).T
        return Scale(repaired, child_h, ridge_h), search_h

    def _survey(self) -> list[list[float]]:
        """The sums of `survey_terms`, or zeros if the last proposal has shown that they do not matter."""
        objective, limits = self.objective, [each.flat_limits for each in self.outputs]
        evidence = zip(self.outputs, objective.current.flat_pull.tolist(), objective.watched.tolist(), strict=True)
        is_needed = any(each.needs_survey(flat_pull, *watched) for each, flat_pull, watched in evidence)
        objective.watched[:] = [(radius / _SLACK, low_h * _SLACK) for radius, low_h in limits]
        return objective.survey(np.array(limits)).tolist() if is_needed else [[0.0] * 4] * len(limits)


class OutputRepair:
    """What is known of one output.

    Attributes
    ----------
    width : float
        How far to either side the loss is blurred; zero where h is trusted.
    growth : float
        The largest factor by which a step has raised h. A rare class shows its curvature only so.
    peak_h : float
        The largest mean h so far, per unit of weight.
    follows : bool
        Whether the output is held back; see followers.py.
    informed : bool
        Whether h has, in any round, told the rows apart in a way that |g| did not.
    echoes : bool
        Whether h varies, but only as |g| does. Every row then asks for an equally long step, however well it is
        fitted, and Newton steps grow overconfident. Most of h is replaced by a constant.
    doubt : float
        The recent share of blurred rounds whose Newton step failed. The blur narrows as it grows.
    lopsided : bool
        Whether most rows pull one way, as for a quantile. Blurring would shift such a loss's minimum,
        so it is blurred only enough to break ties, split on unit curvature, and always searched.
    jammed : bool
        Whether a lopsided round has found every leaf pinned to a kink, as a hinge on a rare class can. From then
        on the loss is blurred like any other, with small leaves.
    flat_limits : pair of floats
        The Newton step and the h that make a row flat; see `survey_terms`.
    flat : bool
        Whether much of this round's gradient is on rows with far too little curvature for it.
    damping : float
        The curvature added to each row in this round, per unit of weight.
    """

    def __init__(self, objective: Objective, index: int, remembered: Sequence[float]) -> None:
        self._objective, self.index = objective, index
        self.width, self.growth, self.peak_h, follows, self.doubt, informed, jammed = remembered
        self.follows, self.informed, self.jammed = bool(follows), bool(informed), bool(jammed)
        self.damping, self.flat, self.lopsided, self.echoes = 0.0, False, False, False

    @property
    def held_back(self) -> bool:
        """Whether the steps fall short on purpose, and so are not checked."""
        return self.follows or self.echoes

    @property
    def rough(self) -> bool:
        """Whether h is distrusted in this round."""
        return self.damping > 0 and not self.held_back

    def begin(self, totals: Sequence[float]) -> None:
        """Start a round."""
        self._true = self._totals = totals
        pull, curvature = totals[ABS_G], totals[POSITIVE_H]
        mean_h = curvature / self._objective.total_weight
        self.peak_h = max(self.peak_h, mean_h)
        self.damping, self.width = (SLOWDOWN * self.peak_h, 0.0) if self.follows else (0.0, self.width)
        self.echoes = not (self.informed or self.follows or self.width) and self._h_echoes_g()
        if self.echoes:
            self.damping = _ECHO_DAMPING * mean_h
        # In a small table, min_child_weight is a larger share of H, and would block such rows sooner.
        far = min(_FAR, 0.8 * self._objective.n_rows**0.5)
        self.flat_limits = (far * pull / curvature, mean_h / 2) if curvature else (0.0, 0.0)

    def needs_survey(self, flat_pull: float, radius: float, low_h: float) -> bool:
        """Whether the output might be flat, given Σ|g| on the rows that are flat under other limits."""
        is_bound = radius <= self.flat_limits[0] and low_h >= self.flat_limits[1]
        is_curved = is_bound and flat_pull <= _MAX_FLAT_SHARE * self._true[ABS_G]
        return self._true[POSITIVE_H] > 0 and not (self.held_back or is_curved)

    def diagnose(self, flat_pull: float, dead_pull: float, flat_h: float, flat_weight: float) -> None:
        """Take in the survey. Where the flat rows have no curvature at all, start to blur."""
        objective, pull, curvature = self._objective, self._true[ABS_G], self._true[POSITIVE_H]
        self.flat = not self.held_back and pull > 0 and (flat_pull > _MAX_FLAT_SHARE * pull or not curvature)
        self._flat_h = flat_h / flat_weight if flat_weight else 0.0
        self._dead = self.flat and (dead_pull > flat_pull / 2 or not curvature)
        self._uneven = self._dead and not curvature and self._pulls_unevenly()
        if objective.loss.scope != "row":  # blurring every row at once says little about any one
            self.width = 0.0
            self.damping = (curvature / objective.total_weight / 2 or 1.0) if self.flat else self.damping
        elif self._dead and not self.width:
            # A first guess: how far the rows would have to move to bring their losses to zero.
            self.width = abs(objective.current.loss) / self._pull() or 1.0

    def blur(self) -> bool:
        """Blur widely enough to meet a bend, but not so widely that a loss with flat tails disappears.

        Returns False, and gives up blurring, if h accounts for the curvature after all.
        """
        pull, may_widen = self._pull(), self._dead
        for _ in range(_MAX_ATTEMPTS):
            totals, pull_at_ends = self._objective.blur(self.index, self.width)
            if pull_at_ends < _MIN_PULL_KEPT * pull:
                self.width, may_widen = self.width / 3, False
            elif may_widen and not totals[POSITIVE_H]:
                self.width *= 3
            else:
                break
        if not self.flat and self._true[POSITIVE_H] >= totals[POSITIVE_H] / AGREEMENT:
            self.width, self.damping, self._totals = 0.0, 0.0, self._true
            return False
        self._totals = totals.tolist()
        curvature = self._totals[POSITIVE_H] or self._totals[ABS_G] / self.width
        self.damping = curvature / self._objective.total_weight / 2
        return True

    def damp(self) -> Sequence[float]:
        """Make every h positive, and return the totals."""
        objective, totals = self._objective, self._totals
        self._one_way = abs(totals[SUM_G]) > _MAX_BIAS * totals[ABS_G]
        self.lopsided = self.width > 0 and not self.jammed and (self._uneven or self._one_way)
        if not self.damping and totals[ABS_H] <= totals[POSITIVE_H]:
            return totals
        kept = 0.0 if self.follows or self.lopsided else 0.5 if self.damping else 1.0
        mean_g = totals[SUM_G] / objective.total_weight if self.lopsided else 0.0
        return objective.damp(self.index, kept, self.damping, mean_g).tolist()

    def row_curvatures(self, has_followers: bool) -> tuple[float, float, float]:
        """What "auto" is relative to: for `min_child_weight`, for `reg_lambda`, and for the ridge of a search."""
        child_h, ridge_h = self._own_row_curvatures()
        if has_followers and not self.follows:
            low = leading_curvature(self._objective.sample(self.index)[:, 1])
            child_h, ridge_h = min(child_h, low), min(ridge_h, low)
        return child_h, ridge_h, _SEARCH_RIDGE * ridge_h if self.lopsided else ridge_h

    def note_growth(self, found: float, assumed: float) -> None:
        """Take in Σ hΔ² after and before a step that failed."""
        if assumed > 0 and math.isfinite(found / assumed) and not self.flat and not self.damping:
            self.growth = max(self.growth, found / assumed)

    def follow(self, values: Array, cover: Array, searched: bool) -> None:
        """Set the blur from the leaves, weighted by their size so that pinned ones do not count."""
        lengths = np.abs(values)
        travel = float(lengths @ cover)
        size = float(lengths * cover @ lengths) / travel if travel else 0.0
        if self.lopsided:
            self.jammed = bool(lengths.max() < _PINNED * self.width)
            wanted = _TIE_BLUR * size
        else:
            self.doubt += _DOUBT_RATE * (searched - self.doubt)
            wanted = size * _WIDE_BLUR ** (1 - self.doubt) / (2 if searched else 1)
        narrowed = min(_NARROWING * self.width, (3 if self.lopsided else 30) * wanted or math.inf)
        self.width = max(wanted, narrowed, 1000 * self._objective.resolution(self.index), 1e-150)

    def _own_row_curvatures(self) -> tuple[float, float]:
        objective = self._objective
        weight_per_row = objective.total_weight / objective.n_typical_rows
        added_h = self.damping * weight_per_row
        if self.held_back or (self.jammed and self.damping):
            return added_h, added_h * (_ECHO_RIDGE if self.echoes else 1)
        # Where few rows hold the gradient, as in a rare class or an extreme quantile, a leaf needs more rows.
        scarcity = self._concentration() / objective.weight_concentration
        if self.damping:
            scarcity = min(max(scarcity, 1), 9)
            rows = 2 if not self.lopsided else 1 if self._one_way else _TAIL_ROWS * scarcity**0.75
            return rows * added_h, 2 * scarcity**0.5 * added_h
        if self.flat:  # small counts beside large ones: do not regularise them to a standstill
            return (self._flat_h * weight_per_row,) * 2
        dilution = min(scarcity / _NORMAL_CONCENTRATION, self.growth, objective.n_rows / _FEWEST_ROWS)
        return (max(dilution, 1) * self._true[POSITIVE_H] / objective.n_typical_rows,) * 2

    def _concentration(self) -> float:
        return concentration(self._true[SQUARED_G], self._true[ABS_G], self._objective.n_rows)

    def _h_echoes_g(self) -> bool:
        objective = self._objective
        of_h = concentration(self._true[SQUARED_H], self._true[POSITIVE_H], objective.n_rows)
        excess = abs(self._concentration() - objective.weight_concentration)
        self.informed = abs(of_h - self._concentration()) > _ECHO_TOLERANCE * excess + 1e-9 * of_h
        return not self.informed and excess > 1e-6 * of_h

    def _pulls_unevenly(self) -> bool:
        g = self._objective.sample(self.index)[:, 0]
        up, down = np.count_nonzero(g < 0), np.count_nonzero(g > 0)
        return bool(min(up, down) < _MIN_MINORITY * (up + down))

    def _pull(self) -> float:
        """Σ|g| before blurring, unless a row on a cusp has swamped it."""
        n_rows = self._objective.n_rows
        if self._concentration() < n_rows / 10:
            return self._true[ABS_G]
        pulls = np.abs(self._objective.sample(self.index)[:, 0])
        if not pulls.any():
            return self._true[ABS_G]
        return float(np.minimum(pulls, 100 * np.median(pulls[pulls > 0])).mean()) * n_rows
