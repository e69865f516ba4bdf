"""Steps that move all outputs, or the loss's parameters, together."""

from typing import Any

import numpy as np

from jaxboost.arrays import Array
from jaxboost.errors import FitError
from jaxboost.objective.objective import Objective, Step
from jaxboost.objective.search import Minimum, Probe, Terms, minimise


def leaf_probe(objective: Objective, zeros: Step, output: int, nodes: Array, in_bag: Any = None) -> Probe:
    """The sums in some leaves of one output, as a function of their values. `zeros` is overwritten."""

    def probe(values: Array) -> Array:
        zeros.values[output, nodes] = values
        return objective.leaf_sums(zeros, output, in_bag)[nodes]

    return probe


def line_search(
    objective: Objective, step: Step, in_bag: Any = None, tolerance: float = 0.0, guess: float = 0.0
) -> Minimum:
    """Find the one multiple of a step that minimises the true loss."""

    def probe(multiple: Array) -> Array:
        return objective.sums_along(step, float(multiple[0]), in_bag)[None]

    return minimise(probe, probe(np.zeros(1)), Terms(), tolerance=tolerance, guess=np.array([guess]))


def newton_direction(gradients: Any, hessians: Any) -> Any:
    """Solve H·w = −g for a stack of systems, shapes (n, K) and (n, K, K), always downhill.

    Negative curvature counts as positive, and directions without curvature are left alone.
    """
    xp = hessians.__array_namespace__()
    diagonal = abs(xp.einsum("nkk->nk", hessians))
    unit = 1 / xp.sqrt(xp.where(diagonal > 0, diagonal, 1.0))  # each output on its own scale
    curvatures, axes = xp.linalg.eigh(hessians * unit[:, :, None] * unit[:, None, :])
    curvatures = abs(curvatures)
    curvatures = xp.where(curvatures <= 1e-10 * curvatures.max(axis=1, keepdims=True), np.inf, curvatures)
    return -unit * xp.einsum("nkj,nj->nk", axes, xp.einsum("nkj,nk->nj", axes, gradients * unit) / curvatures)


def improve_params(objective: Objective) -> None:
    """Give the learned parameters one Newton step, whose length is checked by a search."""
    start, (level, gradient, hessian) = objective.params, objective.param_derivatives()
    if not np.isfinite(gradient).all():
        raise FitError(f"The gradient in params is not finite at {start}. Start them inside the loss's domain.")
    usable = np.where(np.isfinite(hessian), hessian, 0.0)
    usable += np.diag(np.where(np.diag(usable) == 0, np.abs(gradient), 0.0))  # no curvature: try a step of one
    direction = newton_direction(gradient[None], usable[None])[0]
    if -gradient @ direction <= 1e-14 * abs(level):
        return
    names = sorted(start)  # the order in which JAX flattens them
    moves = dict(zip(names, np.split(direction, np.cumsum([start[name].size for name in names])), strict=False))

    def move(multiple: Array) -> None:
        objective.params = {
            name: np.asarray(start[name] + (multiple * moves[name]).reshape(start[name].shape)) for name in start
        }

    def along(level: Array, gradient: Array, hessian: Array) -> Array:
        with np.errstate(all="ignore"):  # the search backs away from what is not finite
            slopes = gradient * direction
            return np.array([[level, slopes.sum(), direction @ hessian @ direction, np.abs(slopes).sum()]])

    def probe(multiple: Array) -> Array:
        move(multiple)
        return along(*objective.param_derivatives())

    move(minimise(probe, along(level, gradient, hessian), Terms(), tolerance=0.01, guess=np.ones(1)).position)
    proposal = objective.propose(objective.constant_step(0.0))
    if proposal.is_finite and proposal.loss <= objective.current.loss:
        objective.accept(proposal)
    else:
        objective.params = start
        objective.refresh()
