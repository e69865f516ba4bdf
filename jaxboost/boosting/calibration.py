"""A scale and a shift for each output, fitted on rows that the trees have not seen."""

import numpy as np

from jaxboost.arrays import Array
from jaxboost.backends.cpu.objective.scores import Scores
from jaxboost.cluster import Cluster

_STRETCHES, _SHIFTS = (-0.9, 3.0), (-20.0, 20.0)  # the limits; shifts are in spreads of the scores
_CHANCE = 2.0  # a calibration whose z² is no more is dropped


def calibration(held: Scores, moves: Array, cluster: Cluster) -> tuple[Array, Array]:
    """The multiple of `moves`, shape (n_outputs, n_rows), and the constant that are best added to each output.

    Both are shrunk by their standard error, as by James and Stein. Rows whose loss is not finite do not count.
    """
    from scipy.optimize import minimize  # slow to import, and a plain fit does not need it

    def mean(values: Array) -> Array:
        return cluster.total(np.where(np.isfinite(values), values, 0.0) @ shares)

    shares = held.weights / cluster.total(held.total_weight)
    scores, (losses, g, h) = np.atleast_2d(held.raw().T), held.per_row(None)
    counts, centre = np.isfinite(losses + g.sum(axis=0)), mean(moves)
    spread = np.sqrt(mean((moves - centre[:, None]) ** 2))
    with np.errstate(all="ignore"):  # an output that has not moved has only its Newton step to go by
        spread = np.where(spread > 1e-9 * abs(centre), spread, mean(abs(g)) / mean(abs(h)))
    spread[~np.isfinite(spread)] = 0.0
    directions = np.stack(np.broadcast_arrays(moves - centre[:, None], spread[:, None]))
    unit, best = mean(abs(g)) @ spread, np.zeros(2 * len(moves))  # about what the loss could change by

    def rise(amounts: Array) -> tuple[float, Array]:
        held.set_scores(scores + np.einsum("dk,dkn->kn", amounts.reshape(2, -1), directions))
        new_losses, new_g, _ = held.per_row(None)
        terms = np.vstack([new_losses - losses, *(directions * new_g)])
        sums = cluster.total(np.where(counts, terms, 0.0) @ shares) / unit
        return (sums[0], sums[1:]) if np.isfinite(sums).all() and sums[0] < 1 else (1.0, 0 * amounts)

    with np.errstate(all="ignore"):
        if 0 < unit < np.inf:
            bounds = np.repeat([_STRETCHES, _SHIFTS], len(moves), axis=0)
            best = minimize(rise, best, jac=True, bounds=bounds, options={"maxfun": 100, "ftol": 1e-7}).x
            held.set_scores(scores)
        slopes = np.where(counts, np.einsum("dk,dkn,kn->n", best.reshape(2, -1), directions, g), 0.0) / unit
        slope = mean(slopes)
        variance = cluster.total(np.sum(((slopes - slope) * shares) ** 2))
        stretch, shift = best.reshape(2, -1) * np.fmax(1 - _CHANCE * variance / slope**2, 0)
    return stretch, shift * spread - stretch * centre
