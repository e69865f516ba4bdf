"""A trust region for a loss with many outputs.

Searching one output evaluates all of them, so searching each takes quadratic time. Instead, an output whose step
meets too much curvature gets a *reach*: a limit on its leaves, which shrinks until the step holds and then grows back.
"""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from jaxboost.arrays import Array
from jaxboost.boosting.leaves import Leaves
from jaxboost.boosting.repair import AGREEMENT, OutputRepair
from jaxboost.objective.objective import Proposal

_TOO_CURVED = 2.0  # times the curvature that h promised
_SHORTER, _LONGER = 0.5, 1.2
_MAX_ATTEMPTS = 6


class Attempt(NamedTuple):
    """Leaf values, and what they lead to."""

    values: Array
    proposal: Proposal
    open_to_search: Sequence[OutputRepair]  # the outputs that no reach has taken care of
    shortened: bool = False  # whether a longer step failed


def attempt_within_reach(leaves: Leaves, values: Array, outputs: Sequence[OutputRepair]) -> Attempt:
    """Cut the values down until no smooth output overreaches, and remember the limits."""
    # An output that was flat before it ever overreached needs the blur, which only a search can start.
    is_smooth = np.array([not (each.rough or each.held_back or (each.flat and not each.reach)) for each in outputs])
    reach = np.array([each.reach or np.inf for each in outputs])
    for n_failures in range(_MAX_ATTEMPTS):
        limits = reach[leaves.output] / leaves.settings.learning_rate
        values = values.clip(-limits, limits)
        proposal = leaves.objective.propose(leaves.step(values))
        longest, failed = np.abs(proposal.step.values).max(axis=1), is_smooth & _overreached(proposal)
        if not failed.any():
            break
        reach[failed] = _SHORTER * longest[failed]
        if n_failures == 0:
            for each, (*_, assumed, found) in zip(outputs, proposal.along.tolist(), strict=True):
                each.note_growth(found, assumed)
    reach[~failed & (_LONGER * longest > reach)] *= _LONGER
    for each, limit in zip(outputs, np.nan_to_num(reach, posinf=0.0).tolist(), strict=True):
        each.reach = limit
    return Attempt(values, proposal, list(compress(outputs, failed | ~is_smooth)), n_failures > 0)


def _overreached(proposal: Proposal) -> Array:
    """The outputs that met too much curvature, unless their own h held and the others are to blame."""
    before, after, assumed, found = proposal.along.T
    with np.errstate(all="ignore"):  # what is not finite counts as too much
        own_h_held = (assumed <= AGREEMENT * found) & (found <= AGREEMENT * assumed)
        return ~(own_h_held | (assumed == 0) | (after - before <= _TOO_CURVED * assumed))
