"""Putting a fit together, and the private rehearsals that share its rows, bins and trees."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jaxboost.arrays import Array
from jaxboost.backends.placement import place_rows
from jaxboost.boosting.ensemble import Ensemble
from jaxboost.boosting.evaluator import Evaluator
from jaxboost.boosting.fit import Fit
from jaxboost.boosting.held_out import HeldOut
from jaxboost.boosting.loop import boost
from jaxboost.boosting.progress import Progress
from jaxboost.boosting.scoring import ScoredRows, Scorer
from jaxboost.boosting.staging import ensembles_of
from jaxboost.boosting.start import first_objective, start_fit
from jaxboost.boosting.trees import Planter
from jaxboost.boosting.validation import Validation
from jaxboost.cluster import Cluster
from jaxboost.data.binning import BinnedTable
from jaxboost.data.dataset import Dataset
from jaxboost.model.model import Model
from jaxboost.objective.loss import Loss
from jaxboost.settings import Settings


class Setup(NamedTuple):
    """The checked arguments of `train`. `start` is the model before the first new round."""

    loss: Loss
    rows: Dataset
    table: BinnedTable
    eval_sets: dict[str, tuple[Dataset, BinnedTable]]  # the last is the one that steers and stops the fit
    metric: Any
    patience: int | None
    start: Model
    settings: Settings
    seed: int
    cluster: Cluster
    needs_intercept: bool

    def with_settings(self, **changes: Any) -> Setup:
        """The same rows under other settings."""
        return self._replace(settings=replace(self.settings, **changes))

    def split(self, training: Array, held_out: Array) -> Setup:
        """Train on some rows and hold out others, in the same bins. The start has no trees, so X is left behind."""
        (rows, table), eval_set = (
            (self.rows.take(part, with_table=False), self.table.take(part)) for part in (training, held_out)
        )
        return self._replace(rows=rows, table=table, eval_sets={"eval": eval_set})

    def begin(self, ensembles: tuple[Ensemble, Ensemble] | None = None) -> tuple[Fit, Validation | None, Progress]:
        """A fit at the start. `ensembles` are the `previous` and `start` of another."""
        loss, cluster, validation = self.loss, self.cluster, None
        held_out: HeldOut | None = None
        with cluster.together():
            place = place_rows(self.settings, cluster, len(self.rows))
            objective = first_objective(self.start, loss, self.rows, place)
        start = start_fit(self.start, objective, self.rows, self.needs_intercept)
        previous, first = ensembles = ensembles or ensembles_of(start, [])
        with cluster.together():
            planter = Planter(
                place, self.table, start.schema, loss.n_outputs, self.settings, self.seed, first._ledger, cluster
            )
            scored = [ScoredRows(objective, self.rows, self.table.by_column, start)]
            if sets := {name: HeldOut(*own, loss, start, cluster) for name, own in self.eval_sets.items()}:
                validation = Validation(sets, self.rows, self.metric, self.patience, start)
                held_out, *watched = reversed(sets.values())
                scored += [own.rows for own in (held_out, *watched)]
        evaluator = Evaluator(Scorer(objective, planter, first, scored), planter, held_out)
        rehearse = partial(self._replace(start=start, needs_intercept=False)._rehearse, ensembles)
        fit = Fit(evaluator, previous, start, rehearse, stops_early=self.patience is not None)
        return fit, validation, Progress(start, fit.at(first).loss)

    def with_intercept(self) -> Setup:
        """Fit the start's intercept now, for several fits to share."""
        objective = first_objective(
            self.start, self.loss, self.rows, place_rows(self.settings, self.cluster, len(self.rows))
        )
        return self._replace(
            start=start_fit(self.start, objective, self.rows, self.needs_intercept), needs_intercept=False
        )

    def _rehearse(
        self, ensembles: tuple[Ensemble, Ensemble], method: Callable[..., Any], n_rounds: int, loss: Loss | None
    ) -> tuple[Ensemble, float]:
        own = self.with_settings(n_estimators=n_rounds, steering=None)
        own = own._replace(eval_sets=dict(list(self.eval_sets.items())[-1:] if self.patience else ()))
        if loss is not None:
            own = own._replace(loss=loss, metric=None, start=replace(self.start, param_history={}))
            own = own._replace(rows=loss.suit(own.rows))
            own = own._replace(
                eval_sets={name: (loss.suit(rows), table) for name, (rows, table) in own.eval_sets.items()}
            )
        fit, validation, progress = own.begin(ensembles=ensembles)
        fit._evaluator.other_loss = "" if loss is None else loss.name
        ensemble = boost(method, fit, validation, progress)
        if validation is None:
            return ensemble, np.nan
        is_sound = validation.n_finite_rounds > (validation.stopping.best_round or 0)
        return ensemble, validation.stopping.best if is_sound else np.inf
