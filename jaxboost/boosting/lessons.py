"""What the folds' held-out rows taught the default method, as the `steering` setting of a fit that has none."""

from typing import Any

import numpy as np

from jaxboost.arrays import Array
from jaxboost.backends.cpu.objective.scores import Scores
from jaxboost.boosting.calibration import calibration
from jaxboost.boosting.fold_fits import FoldFits
from jaxboost.boosting.setup import Setup
from jaxboost.boosting.start import first_scores
from jaxboost.cluster import ALONE

_N_STEPS = 8  # in a curve over the rounds


def steering_from(fits: FoldFits, setup: Setup, held_out: Array, slowing: float, share: float) -> dict[str, Any]:
    """`held_out` lists the folds' held-out rows, end to end.

    The next fit takes `slowing` times their rounds, and they had a `share` of the rows that folds usually have.
    """
    models = [fold.progress.model for fold in fits.folds]
    n_rounds = fits.n_best_rounds

    def mean(name: str) -> Array:
        """Over the folds, for each round. A state that a fold lacks counts as zero."""
        lacking = np.zeros((n_rounds + 1, setup.loss.n_outputs))
        return np.mean([model.method_state.get(name, lacking)[1 : n_rounds + 1] for model in models], axis=0)

    def curve(name: str) -> Array:
        return np.round([part.mean(axis=0) for part in np.array_split(mean(name), min(_N_STEPS, n_rounds))], 2)

    lessons = {
        "jointly": bool(mean("jointly").any()),
        "warm_up": round(slowing * mean("warm_up")[0, 0]),
        "warm_calibration": [mean("warm_stretch")[0], mean("warm_shift")[0]],
        "pace": curve("pace"),
        "excess_h": curve("excess_h").clip(0),
    }
    if setup.settings.allows_calibration:
        rows = setup.rows.take(held_out, with_table=False)
        scores = np.atleast_2d(np.concatenate(fits.best_scores).T)
        pooled = Scores(setup.loss, rows.targets, scores, 1)
        pooled.params = {
            name: np.mean([each.param_history[name][n_rounds] for each in models], 0) for name in pooled.params
        }
        # What it corrects fades as rows are added.
        lessons["calibration"] = np.multiply(
            calibration(pooled, scores - first_scores(setup.start, rows), ALONE), share
        )
    return {name: np.asarray(value).tolist() for name, value in lessons.items() if np.any(value)}
