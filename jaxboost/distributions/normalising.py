"""Finding the measure over which a loss is a likelihood: the one on which exp(−L) has the same total at every f.

Only then is the distribution the one that the fit has made likely. This also tells counts from amounts, and shows
whether a term such as log y! has been left out.
"""

import numpy as np

from jaxboost.distributions.likelihood import Likelihood
from jaxboost.distributions.measures import COUNTS, LINE, POSITIVE, Measure, candidates
from jaxboost.distributions.nodes import Integrand
from jaxboost.distributions.quadrature import Panels
from jaxboost.distributions.refining import SAME

_N_PROBED = 5
_NUDGE = 0.03
# Large counts are as good as continuous, so smaller scores break the tie.
_SHRINKAGES = np.array([0.3, 1e-2, 1e-5])


def find_measure(likelihood: Likelihood) -> tuple[Measure, float]:
    """The measure, and the log total if the rows tried share one, or else NaN.

    Raises
    ------
    ValueError
        If the loss is not a likelihood.
    """
    loss = likelihood.loss
    rows = np.unique(np.linspace(0, len(likelihood) - 1, _N_PROBED).astype(int))
    scores, n_outputs = likelihood.scores[rows], loss.n_outputs
    nudges = _NUDGE * np.random.default_rng(0).uniform(0.5, 1, (2, 1, n_outputs)) * [[[1]], [[-1]]]
    near = [scores, *(scores + nudges * np.fmin(abs(scores) + 0.1, 1)), scores * (1 + nudges[0])]
    probes = np.concatenate([near, _SHRINKAGES[:, None, None] * scores])
    probed = likelihood.take(np.tile(rows, len(probes)), probes.reshape(-1, n_outputs))
    passed: list[tuple[int, Measure, float]] = []
    has_total = False
    for measure in _possible(likelihood):
        if passed and measure.support != COUNTS:
            continue
        totals = Panels(Integrand(probed, measure), measure.dense_edges(probed.scores), 1.0).log_total.reshape(
            len(probes), -1
        )
        is_same, has_total = abs(totals - totals[0]) < SAME, has_total or bool(np.isfinite(totals[0]).all())
        if is_same[0].all() and (is_same | ~(totals > -np.inf))[: len(near)].all() and is_same[1 : len(near)].any():
            passed.append((is_same.sum(), measure, totals[0, 0] if np.ptp(totals[0]) < SAME else np.nan))
            if is_same.all():
                break
    if not passed:
        problem = "a total that changes with f" if has_total else "no finite total"
        raise ValueError(
            f"The loss {loss.name} is not a negative log-likelihood: over the labels that its target={loss.target!r} "
            f"allows, exp(−L) has {problem}. Only constants may be left out, so add any term such as log σ."
        )
    return max(passed, key=lambda each: each[0])[1:]


def _possible(likelihood: Likelihood) -> list[Measure]:
    """Supports that reach beyond the loss's domain come last, since a pole at its end is easier on a log scale."""
    loss, rows = likelihood.loss, np.arange(len(likelihood))
    is_defined = np.isfinite(likelihood(np.tile([[-1e-9], [2.0]], len(rows)), rows)).any(axis=1)
    is_too_wide = {LINE: not is_defined.all(), POSITIVE: not is_defined[1]}
    return sorted(candidates(loss.target, loss.n_classes), key=lambda each: is_too_wide.get(each.support, False))
