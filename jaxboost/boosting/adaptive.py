"""The default method: Newton where the quadratic model holds, repairs and a search where not."""

import os
import numpy as np

from jaxboost.arrays import Array
from jaxboost.boosting.leaves import Leaves
from jaxboost.objective import passes
from jaxboost.objective.objective import Objective, Proposal, Step
from jaxboost.objective.passes import (
    CURVATURE,
    CURVATURE_AFTER,
    CURVATURE_BEFORE,
    LOSS,
    SLOPE,
    SLOPE_AFTER,
    SLOPE_BEFORE,
    WEIGHT,
)
from jaxboost.objective.search import Minimum
from jaxboost.tree.statistics import ABS_G, ABS_H, N_NONPOSITIVE_H, POSITIVE_H, totals_of

_AGREEMENT = 1.5  # the factor by which the curvature met may differ from the one assumed
_FAR = 50.0  # times the typical Newton step: a row that asks for more has no useful curvature
_MAX_FLAT_SHARE = 0.1  # of Σ|g| on such rows
_MAX_MISSING_SHARE = 0.25  # of the mean h
_BLUR = 1.0  # times the typical leaf
_SEARCH_TOLERANCE = 0.03
_MAX_HALVINGS = 12


class Adaptive:
    """What `auto` carries from round to round, for each output.

    Attributes
    ----------
    missing : array, shape (n_outputs,)
        The curvature per unit weight that the last search met and h did not show.
    reach : array, shape (n_outputs,)
        The typical leaf of the last search, or zero if the last round took Newton steps.
    """

    def __init__(self, objective: Objective, state: dict[str, Array]) -> None:
        self.objective, zeros = objective, np.zeros(objective.n_outputs)
        self.missing, self.reach = state.get("missing", zeros).copy(), state.get("reach", zeros).copy()
        self._rough, self._damping = np.zeros(objective.n_outputs, bool), zeros

    def state(self) -> dict[str, Array]:
        """What a later fit needs to go on exactly as this one would."""
        return {"missing": self.missing.copy(), "reach": self.reach.copy()}

    def is_rough(self, output: int) -> bool:
        """Whether this round distrusts the output's h."""
        return bool(self._rough[output])

    def repair(self) -> tuple[Array, Array]:
        """Make `gh` fit to split on. Return its totals, and each output's mean row curvature."""
        objective, totals = self.objective, self.objective.current.totals
        flat = np.array([self._flat_share(output) for output in range(len(totals))])
        self._rough = (flat > _MAX_FLAT_SHARE) | (
            self.missing > _MAX_MISSING_SHARE * totals[:, POSITIVE_H] / objective.total_weight
        )
        self._damping = np.zeros(len(totals))
        needs_repair = self._rough | ~(totals[:, ABS_H] <= totals[:, POSITIVE_H])
        if not needs_repair.any():
            return totals, totals[:, POSITIVE_H] / objective.n_rows
        if self._rough.any() and objective.loss.scope == "row":
            objective.blur(np.where(self._rough, _BLUR * self.reach + self._tie_width(), 0.0))
            totals = totals_of(objective.gh)
        mean_h = totals[:, POSITIVE_H] / objective.total_weight
        self._damping = np.where(self._rough, np.maximum(self.missing, flat * mean_h), 0.0)
        for output in np.flatnonzero(needs_repair):
            if self._rough[output] and not (self.reach[output] and self._damping[output]):
                # No scale is known yet, so split on unit curvature and let the search find it.
                self._damping[output], self.reach[output] = 0.0, 0.0
                objective.damp(output, 0.0, mean_h[output] if mean_h[output] > 1e-100 else 1.0)
            else:
                objective.damp(output, 1.0, self._damping[output])
        return totals_of(objective.gh), (mean_h + self._damping) * objective.total_weight / objective.n_rows

    def _flat_share(self, output: int) -> float:
        pull, curvature = self.objective.current.totals[output, [ABS_G, POSITIVE_H]].tolist()
        if not (pull and curvature):
            return float(pull > 0)
        return passes.gradient_beyond(self.objective.gh[output], _FAR * pull / curvature) / pull

    def _tie_width(self) -> Array:
        """Far enough to step off a kink that rows sit on, and no further."""
        current, outputs = self.objective.current, range(self.objective.n_outputs)
        scale = abs(current.loss) / np.maximum(current.totals[:, ABS_G], 1e-300)
        return 1e-9 * scale + 4 * np.array([self.objective.resolution(output) for output in outputs])

    def step(self, leaves: Leaves) -> tuple[Step, Proposal]:
        """Value the leaves, and return a step that does not raise the loss."""
        objective, values, searched = self.objective, leaves.fitted, self._rough.copy()
        jointly = leaves.settings.hessian == "full" and objective.n_outputs > 1
        if jointly:
            values = leaves.solve_jointly(
                self._damping[leaves.output] * leaves.weight if searched.any() else np.zeros(len(values))
            )
        leaves.record |= {
            "nonpositive_h": objective.current.totals[:, N_NONPOSITIVE_H].mean() / objective.n_rows,
            "damping": self._damping.mean(),
            "searched": True,
        }
        if not searched.any():
            step = leaves.step(values)
            proposal = objective.propose(step)
            if self._is_faulty(proposal):
                return self._descend(leaves, step, proposal)
            before, after, assumed, found = proposal.along.T
            met = after.sum() - before.sum()
            negligible = abs(before.sum()) <= 1e-13 * abs(objective.current.loss)
            agrees = _agree(met, assumed.sum()) or negligible
            searched = ~_agree(found, assumed) if objective.n_outputs > 1 else np.ones(1, bool)
            if proposal.is_finite and (agrees or (jointly and met < -before.sum())):
                leaves.record["searched"] = False
                self.missing[:] = self.reach[:] = 0.0
                return self._descend(leaves, step, proposal)
            if objective.n_outputs > 1 and proposal.is_finite and not searched.any() and met > 0:
                step = leaves.step(values * min(assumed.sum() / met, 1.0))
                return self._descend(leaves, step, objective.propose(step))
        if objective.loss.scope != "row" or (jointly and not self._rough.any()):
            values = values * leaves.line_search(values, _SEARCH_TOLERANCE)
        else:
            values = values.copy()
            for output in np.flatnonzero(searched):
                own = leaves.output == output
                scale_known = self.reach[output] or not self._rough[output]
                guess = leaves.fitted[own] if self._damping[output] else None
                minimum = leaves.search(output, _SEARCH_TOLERANCE if scale_known else 0.0, guess)
                values[own] = minimum.position
                self._learn(output, minimum, leaves.split_H[own], leaves.reg_lambda[own])
        step = leaves.step(values)
        return self._descend(leaves, step, objective.propose(step))

    def _is_faulty(self, proposal: Proposal) -> bool:
        """Whether a step that the loss approves of has a gradient that is not finite."""
        return not proposal.is_finite and proposal.loss <= self.objective.current.loss

    def _learn(self, output: int, minimum: Minimum, split_H: Array, ridge: Array) -> None:
        """Compare the curvature that each leaf met on its way with what h promised."""
        size, weight = np.abs(minimum.position), minimum.first[:, WEIGHT]
        if not (travelled := size @ weight):
            self.reach[output] /= 4
            return
        if not self._rough[output]:
            promised = np.fmax(minimum.first[:, CURVATURE], minimum.last[:, CURVATURE])
        else:
            promised = split_H - self._damping[output] * weight if self.reach[output] else 0.0
        unexplained = np.abs(minimum.first[:, SLOPE]) - (ridge + promised) * size
        self.missing[output] = np.maximum(unexplained, 0.0)[size > 1e-6 * size.max()].sum() / travelled
        self.reach[output] = travelled / weight.sum()

    def _descend(self, leaves: Leaves, step: Step, proposal: Proposal) -> tuple[Step, Proposal]:
        """Halve the step until the loss does not rise."""
        objective, share = self.objective, 1.0
        before = objective.current.loss
        # A step fitted to a sample may cost the other rows as much as it gains.
        allowance = (
            0.0
            if leaves.in_bag is None
            else abs(leaves.fitted**2 @ leaves.split_H) * leaves.settings.learning_rate / leaves.settings.subsample
        )
        if self._is_faulty(proposal):  # step off an isolated bad point; the loop reports any other
            step = Step(step.leaves, 0.999 * step.values)
            proposal = objective.propose(step)
            if self._is_faulty(proposal):
                return step, proposal
        for n_halvings in range(_MAX_HALVINGS + 1):
            if proposal.is_finite and proposal.loss <= before + allowance:
                break
            hopeless = proposal.is_finite and (
                n_halvings == _MAX_HALVINGS or proposal.loss - before <= 1e-13 * abs(before)
            )
            share = 0.0 if hopeless else share / 2
            proposal = objective.propose(Step(step.leaves, share * step.values))
        leaves.record["step_share"] = share
        return Step(step.leaves, share * step.values) if share < 1 else step, proposal


def _agree(met: Array, assumed: Array) -> Array:
    return (assumed / _AGREEMENT <= met) & (met <= assumed * _AGREEMENT)
