"""Leaves that only vote, scaled by one line search. With exponential loss, AdaBoost.M1 and SAMME."""

import numpy as np

from jaxboost.arrays import Array
from jaxboost.boosting.leaves import Leaves

_ROUNDING = 1e-12


def vote(leaves: Leaves) -> Array | None:
    """Each leaf votes ±1, or for one of several outputs. Returns None if the vote is worthless.

    `err` is the share of Σ|g| on rows that the vote moves uphill. `alpha` is the distance that it
    puts between the side voted for and any other.
    """
    objective, rate = leaves.objective, leaves.settings.learning_rate
    G = leaves.G.reshape(objective.n_outputs, -1)
    if objective.n_outputs == 1:
        votes, span, n_sides = np.where(G[0] < -_ROUNDING * np.abs(G).max(), 1.0, -1.0), 2.0, 2
    else:
        winner = np.argmax(G.min(axis=0) + _ROUNDING * np.abs(G).max(axis=0) >= G, axis=0)
        votes, span, n_sides = (np.arange(len(G))[:, None] == winner).ravel().astype(np.float64), 1.0, len(G)

    uphill, pull = objective.uphill_pull(leaves.spread(votes), leaves.in_bag)
    if not pull:
        leaves.stop = "every row's weight has vanished"
        return None
    err = uphill / pull
    if err >= 1 - 1 / n_sides - _ROUNDING:
        leaves.stop = f"the best tree is no better than chance (err = {err:.3g})"
        return None
    if err == 0:  # the vote would be infinite; this one outweighs all that came before
        size = (1 / span + 2 / span * max(objective.cluster.gather(np.abs(objective.raw()).max()))) / rate
        leaves.stop = "a tree makes no mistakes (err = 0)"
    else:
        size = leaves.line_search(votes)
    leaves.record |= {"err": float(err), "alpha": rate * span * size}
    return size * votes
