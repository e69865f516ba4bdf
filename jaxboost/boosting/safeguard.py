"""The leaf half of `auto`: try the Newton step, check it on the true loss, and search if it fails.

The check is free, because it needs only the loss and gradient that the next round needs anyway.
"""

import numpy as np

from jaxboost.arrays import Array
from jaxboost.boosting.leaves import Leaves
from jaxboost.boosting.repair import AGREEMENT, Repair
from jaxboost.objective.objective import Objective, Proposal, Step
from jaxboost.tree.statistics import N_NONPOSITIVE_H

_MIN_DELIVERED = 0.3  # of the fall that a blurred loss promises
_SEARCH_TOLERANCE = 0.03
_MAX_HALVINGS = 12
_ROUNDING = 1e-13


def safeguarded_step(leaves: Leaves, repair: Repair) -> tuple[Step, Proposal]:
    """Value the leaves, and return a step that does not raise the loss."""
    objective, rough, by_row = leaves.objective, repair.rough, leaves.objective.loss.scope == "row"
    jointly = leaves.settings.hessian == "full" and objective.n_outputs > 1 and not rough.any()
    values, searched = leaves.newton() if jointly else leaves.fitted, bool(repair.lopsided.any())
    if searched:
        values = _search(leaves, values, rough, rough)
    step = leaves.step(values)
    proposal = objective.propose(step)
    if not (
        searched
        or _holds(objective, proposal, ~repair.follows, blurred=by_row and bool(rough.any()), jointly=jointly)
        or _is_faulty(objective, proposal)
    ):
        before, after, assumed, found = proposal.along.T
        met, alone = after - before, np.sum(~repair.follows) == 1
        doubted = (rough | ~_agree(found, assumed) | alone) & ~repair.follows
        if proposal.is_finite and not doubted.any() and met.sum() > 0:  # the outputs only got in each other's way
            values = values * min(assumed.sum() / met.sum(), 1.0)
        elif jointly or not by_row:
            values = values * leaves.line_search(values, _SEARCH_TOLERANCE)
        else:
            values = _search(leaves, values, doubted, rough)
            repair.note_growth(found, assumed)
            hidden_bend = met > AGREEMENT * np.maximum(assumed, found)  # which neither end of the step shows
            rough |= doubted & (hidden_bend | repair.flat)
        step, searched = leaves.step(values), True
        proposal = objective.propose(step)
    for output in np.flatnonzero(rough & by_row).tolist():
        own = leaves.output == output
        repair.follow(output, values[own], leaves.split_H[own], searched)
    leaves.record |= {
        "nonpositive_h": objective.current.totals[:, N_NONPOSITIVE_H].sum() / objective.gh[..., 0].size,
        "damping": repair.damping.sum() / objective.n_outputs,
        "searched": searched,
    }
    return _descend(leaves, step, proposal)


def _holds(objective: Objective, proposal: Proposal, checked: Array, *, blurred: bool, jointly: bool) -> bool:
    """Whether the quadratic model described the `checked` outputs' step well enough."""
    if not proposal.is_finite:
        return False
    slope_before, slope_after, assumed, _ = proposal.along[checked].sum(axis=0).tolist()
    promised, met = -slope_before - assumed / 2, slope_after - slope_before
    if blurred:
        return objective.current.loss - proposal.loss >= _MIN_DELIVERED * promised > 0
    is_negligible = abs(promised) <= _ROUNDING * abs(objective.current.loss)
    return is_negligible or (slope_after <= 0 if jointly else bool(_agree(met, assumed)))


def _agree(met: Array | float, assumed: Array | float) -> Array:
    return np.logical_and(assumed / AGREEMENT <= met, met <= assumed * AGREEMENT)


def _is_faulty(objective: Objective, proposal: Proposal) -> bool:
    """Whether a step that the loss approves of has a gradient that is not finite."""
    return not proposal.is_finite and proposal.loss <= objective.current.loss


def _search(leaves: Leaves, values: Array, doubted: Array, rough: Array) -> Array:
    values = values.copy()
    for output in np.flatnonzero(doubted).tolist():
        own = leaves.output == output
        values[own] = leaves.search(output, _SEARCH_TOLERANCE, values[own] if rough[output] else None).position
    return values


def _descend(leaves: Leaves, step: Step, proposal: Proposal) -> tuple[Step, Proposal]:
    """Halve the step until the loss does not rise."""
    objective, settings, share = leaves.objective, leaves.settings, 1.0
    highest = objective.current.loss
    if leaves.in_bag is not None:  # a step fitted to a sample may cost the other rows what it gains
        highest += abs(float(leaves.fitted**2 @ leaves.split_H)) * settings.learning_rate / settings.subsample
    if _is_faulty(objective, proposal):  # step off an isolated bad point; the loop reports any other
        share, proposal = 0.999, objective.propose(Step(step.leaves, 0.999 * step.values))
    for n_halvings in range(_MAX_HALVINGS + 1):
        if proposal.loss <= highest:
            break
        hopeless = proposal.is_finite and (
            n_halvings == _MAX_HALVINGS or proposal.loss - highest <= _ROUNDING * abs(highest)
        )
        share = 0.0 if hopeless else share / 2
        proposal = objective.propose(Step(step.leaves, share * step.values))
    leaves.record["step_share"] = share
    return Step(step.leaves, share * step.values) if share < 1 else step, proposal
