"""The best constant raw score, found numerically."""

import warnings

import numpy as np

from jaxboost.arrays import Array
from jaxboost.errors import FitWarning
from jaxboost.objective.joint_minimum import minimise_jointly
from jaxboost.objective.objective import Objective
from jaxboost.objective.search import SUM_ERROR, Terms, minimise, settle_plateaus
from jaxboost.objective.steps import improve_params, line_search
from jaxboost.objective.terms import ABS_SLOPE, CURVATURE, SLOPE
from jaxboost.totals import ABS_G, ABS_H, POSITIVE_H, SUM_G

_MAX_SWEEPS = 30
_MAX_JOINT_STEPS = 20
_SETTLED = 1e-9  # of Σ|g|
_SAMPLE_ROWS = 10_000


def fit_intercept(objective: Objective, offset: Array | None = None) -> Array:
    """Return the best constant, shape (n_outputs,), for an objective whose scores are the offset.

    The objective and its parameters are left there.
    """
    (intercept, spread), endless = _best_start(objective, offset), np.zeros(objective.n_outputs, bool)
    held = endless.copy()
    if objective.n_outputs > 1:
        intercept, held = minimise_jointly(objective, intercept, spread)
    objective.refresh(objective.constant_step(intercept))
    objective.require_finite("At the start (round 0)")
    for _ in range(_MAX_SWEEPS):  # for the last digits, kinks and learned parameters
        before = objective.current
        if objective.n_outputs > 1 and not (endless | held).any():
            intercept += _step_jointly(objective)
        slopes = np.abs(objective.current.totals[:, SUM_G])
        unsettled = slopes > _SETTLED * objective.current.totals[:, ABS_G]
        for output in np.flatnonzero((unsettled | (objective.n_outputs == 1)) & ~endless & ~held):
            move, endless[output] = _search_output(objective, int(output))
            intercept[output] += move
        if objective.params:
            improve_params(objective)
        if (objective.n_outputs == 1 and not objective.params) or before.loss - objective.current.loss <= 1e-14 * abs(
            before.loss
        ):
            break
    if objective.n_outputs == 1 and (endless.all() or _has_saturated(objective, intercept)) and _labels_vary(objective):
        # As for soft Dice: the best constant saturates, and trees could not get away from it.
        objective.refresh(objective.constant_step(-intercept))
        return np.zeros(1)
    intercept = _onto_a_label(objective, intercept)
    if endless.any():
        warnings.warn(
            f"The loss {objective.loss.name} has no finite minimiser on this y, as when a class is absent or there is "
            f"only one. The intercept stops at {intercept.squeeze()}, where the slope has faded.",
            FitWarning,
            stacklevel=4,
        )
    return intercept


def finite_labels(y: Array) -> Array:
    """Shape (n_rows, k), with the column's median for any label that is NaN or infinite."""
    y = y.reshape(len(y), -1)
    if (is_finite := np.isfinite(y)).all():
        return y
    return np.where(is_finite, y, np.ma.median(np.ma.masked_invalid(y), axis=0).filled(0.0))


def _best_start(objective: Objective, offset: Array | None) -> tuple[Array, float]:
    """The best of a few natural constants, so that a flat or bumpy loss starts well, and the labels' spread."""
    if offset is None:
        offset = np.broadcast_to(0.0, (len(objective.targets.y), objective.n_outputs))
    y, offset = (objective.cluster.sample(rows, _SAMPLE_ROWS) for rows in (objective.targets.y, offset))
    y, offset = finite_labels(y), offset.reshape(len(y), -1)
    residuals = y - offset if y.shape == offset.shape else y[:, :1] - offset
    typical = np.quantile(residuals, [0.5, 0.25, 0.75], axis=0)
    zero, ones = np.zeros(objective.n_outputs), np.ones(objective.n_outputs)
    # The last two are for a loss that is undefined at zero, or at the labels themselves.
    candidates = [zero, *typical, residuals.mean(axis=0), ones]
    if (spread := float(residuals.std())) and objective.n_outputs > 1:
        candidates.append(np.log(spread) * ones)  # any output may be a log-scale
    best, least = zero, np.inf
    for candidate in map(np.array, dict.fromkeys(map(tuple, candidates))):
        proposal = objective.propose(objective.constant_step(candidate))
        if not proposal.is_finite:
            continue
        # As for a correlation, which is 0/0 at any constant but for rounding.
        is_noise = proposal.totals[:, ABS_G] @ np.abs(candidate) > 1e13 * abs(proposal.loss) and np.ptp(residuals) > 0
        if not is_noise and proposal.loss < least - 1e-9 * abs(proposal.loss):
            best, least = candidate, proposal.loss
    return best, spread


def _onto_a_label(objective: Objective, intercept: Array) -> Array:
    """Move a constant that is within rounding of a label, as a median is, exactly onto it.

    That row then sits on the kink, and the order of a sum cannot decide which way it pulls.
    """
    if objective.current.totals[:, POSITIVE_H].all():
        return intercept
    y = finite_labels(objective.targets.y)
    labels = np.broadcast_to(y if y.shape[1] == len(intercept) else y[:, :1], (len(y), len(intercept)))

    def nearest(labels: Array) -> Array:
        return np.take_along_axis(labels, np.abs(labels - intercept).argmin(axis=0)[None], axis=0)

    (closest,) = nearest(objective.cluster.join(nearest(labels)))
    moved = np.where(np.abs(closest - intercept) <= 1e-12 * np.abs(closest), closest, intercept)
    proposal = objective.propose(objective.constant_step(moved - intercept))
    if not proposal.is_finite:  # a cusp
        objective.refresh()
        return intercept
    objective.accept(proposal)
    return moved


def _has_saturated(objective: Objective, intercept: Array) -> bool:
    """Whether no row has a slope left, and going as far again would change nothing."""
    if objective.current.totals[:, ABS_G].any():
        return False
    beyond = objective.propose(objective.constant_step(intercept))
    objective.refresh()
    return beyond.loss == objective.current.loss


def _labels_vary(objective: Objective) -> bool:
    y = finite_labels(objective.targets.y)
    return bool(np.ptp(objective.cluster.gather([y.min(), y.max()])))


def _search_output(objective: Objective, output: int) -> tuple[float, bool]:
    unit = np.arange(objective.n_outputs) == output

    def probe(move: Array) -> Array:
        return objective.leaf_sums(objective.constant_step(move * unit), output)

    terms, first = Terms(resolution=objective.resolution(output)), probe(np.zeros(1))
    if objective.loss.scope != "row" and abs(first[0, SLOPE]) <= _SETTLED * first[0, ABS_SLOPE]:
        return 0.0, False  # as for a ranking loss, which no constant changes
    minimum = minimise(probe, first, terms)
    move, is_curved = minimum.position, minimum.last[0, CURVATURE] > 0
    if not (minimum.endless or is_curved):
        move = settle_plateaus(probe, move, terms, (-1, 1))
    objective.refresh(objective.constant_step(move * unit))
    return float(move[0]), minimum.endless


def _step_jointly(objective: Objective) -> Array:
    """Diagonal Newton steps while they work well, which spares many outputs a search each."""
    moved, last_gain = np.zeros(objective.n_outputs), np.inf
    for _ in range(_MAX_JOINT_STEPS):
        totals = objective.current.totals
        G, H = totals[:, SUM_G], 2 * totals[:, POSITIVE_H] - totals[:, ABS_H]
        if not np.all(H > 0) or np.all(np.abs(G) <= SUM_ERROR * totals[:, ABS_G]):
            break
        if (gain := G @ (G / H)) > last_gain / 2:
            break
        move = -G / H * line_search(objective, objective.constant_step(-G / H), tolerance=1e-3).position
        before, proposal = objective.current.loss, objective.propose(objective.constant_step(move))
        if not (proposal.is_finite and proposal.loss <= before + SUM_ERROR * abs(before)):
            objective.refresh()
            break
        objective.accept(proposal)
        moved, last_gain = moved + move, gain
    return moved
