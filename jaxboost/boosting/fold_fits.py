"""Fits on several folds that advance round by round, so that all their held-out rows judge each round together."""

from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from jaxboost.arrays import Array
from jaxboost.boosting.loop import each_round
from jaxboost.boosting.method import as_method
from jaxboost.boosting.progress import Progress
from jaxboost.boosting.setup import Setup
from jaxboost.boosting.stopping import Stopping
from jaxboost.boosting.validation import Validation
from jaxboost.cluster import ALONE


class FoldFit:
    """One fold's fit, which takes a round when asked."""

    def __init__(self, setup: Setup) -> None:
        self.fit, validation, self.progress = setup.begin()
        self.validation = cast(Validation, validation)
        self._rounds = each_round(as_method(setup.settings.method), self.fit, validation, self.progress)

    def reach(self, index: int) -> bool:
        """Fit up to a round, and say whether the method and the settings let it get there."""
        return self.progress.round == index or next(self._rounds, None) is not None


class FoldFits:
    """Each call of `on_round` gets the first fold's progress.

    Attributes
    ----------
    stopping : Stopping
        Follows the mean over all held-out rows.
    best_scores : list of arrays
        Each fold's held-out raw scores in the best round.
    """

    def __init__(self, folds: Sequence[FoldFit], patience: float, on_round: Callable[[Progress], object]) -> None:
        self.folds, self._on_round, self.n_rounds = folds, on_round, 0
        held = [fold.validation.scores for fold in folds]
        self.stopping = Stopping(patience, np.concatenate([each.weights for each in held]), ALONE)
        self.best_scores: list[Array] = [each.raw() for each in held]
        self._shares = np.array([each.total_weight for each in held]) / sum(each.total_weight for each in held)

    @property
    def n_best_rounds(self) -> int:
        """The rounds up to the best, and at least one."""
        return (self.stopping.best_round or 0) + 1

    def advance(self, n_rounds: int) -> None:
        """Go on until there are so many rounds, or patience runs out, or any fold ends."""
        stopping, verdicts = self.stopping, [fold.validation for fold in self.folds]
        while self.n_rounds < n_rounds and not stopping.has_run_out:
            if not all(fold.reach(self.n_rounds) for fold in self.folds):
                return
            value = float(self._shares @ [each.value for each in verdicts])
            losses = np.concatenate([each.losses for each in verdicts])
            stopping.follow(self.n_rounds, value, losses, is_their_mean=not verdicts[0].has_metric)
            self.n_rounds += 1
            if stopping.has_improved:
                self.best_scores = [each.scores.raw() for each in verdicts]
            if stopping.lacks_a_verdict:
                max(verdicts, key=lambda each: each.trouble).require_a_verdict(stopping)
            self._on_round(self.folds[0].progress)
