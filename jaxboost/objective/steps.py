"""Steps that move all outputs, or the loss's parameters, together."""

import numpy as np

from jaxboost.arrays import Array
from jaxboost.errors import FitError
from jaxboost.objective.objective import Objective, Step
from jaxboost.objective.search import Minimum, Terms, minimise

_MAX_HALVINGS = 30


def line_search(
    objective: Objective, step: Step, in_bag: Array | None = None, tolerance: float = 0.0, guess: float = 0.0
) -> Minimum:
    """Find the one multiple of a step that minimises the true loss."""

    def probe(multiple: Array) -> Array:
        return objective.sums_along(step, float(multiple[0]), in_bag)[None]

    return minimise(probe, probe(np.zeros(1)), Terms(), tolerance=tolerance, guess=np.full(1, guess))


def newton_direction(gradients: Array, hessians: Array) -> Array:
    """Solve H·w = −g for a stack of systems, shapes (n, K) and (n, K, K), always downhill.

    Negative curvature counts as positive, and directions without curvature are left alone.
    """
    diagonal = np.abs(np.einsum("nkk->nk", hessians))
    unit = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))  # each output on its own scale
    curvatures, axes = np.linalg.eigh(hessians * unit[:, :, None] * unit[:, None, :])
    curvatures = np.abs(curvatures)
    curvatures[curvatures <= 1e-10 * curvatures.max(axis=1, keepdims=True)] = np.inf
    return -unit * np.einsum("nkj,nj->nk", axes, np.einsum("nkj,nk->nj", axes, gradients * unit) / curvatures)


def improve_params(objective: Objective) -> None:
    """Give the learned parameters one Newton step, halved until the loss falls."""
    start, before = objective.params, objective.current.loss
    _, gradient, hessian = objective.param_derivatives()
    if not np.isfinite(gradient).all():
        raise FitError(f"The gradient in params is not finite at {start}. Start them inside the loss's domain.")
    hessian = np.where(np.isfinite(hessian), hessian, 0.0)
    # A parameter without curvature tries a step of its own size, or of one.
    sizes = np.concatenate([np.abs(start[name]).ravel() for name in sorted(start)])
    hessian += np.diag(np.where(np.diag(hessian) == 0, np.abs(gradient) / np.maximum(sizes, 1.0), 0.0))
    direction = newton_direction(gradient[None], hessian[None])[0]
    for _ in range(_MAX_HALVINGS):
        if -gradient @ direction <= 1e-14 * abs(before):
            break
        moves = np.split(direction, np.cumsum([start[name].size for name in sorted(start)]))
        objective.params = {
            name: np.asarray(start[name] + move.reshape(start[name].shape))
            for name, move in zip(sorted(start), moves, strict=False)
        }
        proposal = objective.propose(objective.constant_step(0.0))
        if proposal.is_finite and proposal.loss - before <= 0.1 * gradient @ direction:
            objective.accept(proposal)
            return
        direction = direction / 2
    if objective.params is not start:
        objective.params = start
        objective.refresh()
