"""`n_estimators="auto"`: quick fits on held-out rows choose the settings of one careful fit on all rows.

A fit's length is its rounds times its rate. Fits of one length are much alike, and the slower is a little better.
"""

import math
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from jaxboost.boosting.fold_fits import FoldFit, FoldFits
from jaxboost.boosting.lessons import steering_from
from jaxboost.boosting.progress import Progress
from jaxboost.boosting.setup import Setup
from jaxboost.data.dataset import Dataset
from jaxboost.data.folds import Fold, hold_out, make_folds, n_units
from jaxboost.errors import FitError

Choice = dict[str, Any]

_FEWEST_ROWS = 20  # fewer cannot spare any
_HELD_OUT_ROWS, _MOST_ROWS = 3000, 150_000  # enough to judge by, and to try settings on
_N_FOLDS, _MOST_FOLDS = 5, 3  # of which only some are fitted
_QUICK_RATE, _SLOWEST_RATE = 0.2, 0.025
_FINAL_ROUNDS = 800  # the rate is lowered until the final fit takes about so many
_PATIENCE, _TRIAL, _LONGEST = 4.0, 16.0, 60.0  # lengths
_LONG = 10.0  # a fit that improves for longer may gain from deeper trees
_SHALLOW, _USUAL, _DEEP = 3, 6, 8
_SMOOTH, _SHARP = {"random_splits": 1.0, "colsample_bynode": 1.0}, {"random_splits": 0.0, "colsample_bynode": 0.4}


def own_folds(rows: Dataset, cv: Any, seed: int) -> list[Fold]:
    """The user's folds; or else as many as hold out enough rows, of a sample if the table is very large."""
    if cv is not None:
        return make_folds(rows, cv, seed)
    if len(rows) < _FEWEST_ROWS or n_units(rows) == 1:
        return []
    sample = np.arange(len(rows))
    if (share := _MOST_ROWS / len(rows)) < 1 and share * n_units(rows) >= _N_FOLDS:
        sample = hold_out(rows, share, seed)[1]
        rows = rows.take(sample, with_table=False)
    folds = make_folds(rows, min(_N_FOLDS, n_units(rows)), seed)
    n_folds = min(math.ceil(_HELD_OUT_ROWS * _N_FOLDS / len(rows)), _MOST_FOLDS)
    return [(sample[training], sample[held_out]) for training, held_out in folds[:n_folds]]


class Search:
    """Tries a few values of the `free` settings. With no `folds`, the setup's own held-out rows serve."""

    _leader: FoldFits  # the best trial so far, or the first while it runs

    def __init__(
        self, setup: Setup, folds: Sequence[Fold], free: Sequence[str], on_round: Callable[[Progress], object]
    ) -> None:
        self._setup, self._folds, self._on_round = setup, folds, on_round
        self._free = set(free) - ({"max_depth"} if setup.settings.max_leaves else set())
        self._splits = [setup.split(*fold)._replace(metric=None) for fold in folds] or [setup]
        self._rate, self._is_quick = setup.settings.rate_in(0), False
        self._steering = dict(setup.settings.steering or {})
        self._tried: list[Choice] = []
        self._best: Choice = {}

    @property
    def progress(self) -> Progress | None:
        """That of the best trial's first fold, once one has begun."""
        return self._leader.folds[0].progress if self._tried else None

    def choose(self) -> Choice:
        """The settings of the final fit; or none, if the held-out rows can judge no round."""
        try:
            if "learning_rate" in self._free and self._takes_newton_steps():
                self._rate, self._is_quick = _QUICK_RATE, True
            self._try({"max_depth": _USUAL} | _SMOOTH)
            self._try(self._best | {"max_depth": _DEEP if self._best_length() > _LONG else _SHALLOW})
            self._try(self._best | _SHARP)
            return self._for_refit() if self._folds else self._for_early_stopping()
        except FitError:  # if the fault is not the folds' own, the plain fit will meet it too
            return {}

    def _takes_newton_steps(self) -> bool:
        """Otherwise the method adapts round by round, and what one rate shows does not hold for another."""
        probe = FoldFit(self._splits[0].with_settings(steering={"warm_up": 0})._replace(patience=1))
        probe.reach(0)
        return not (probe.progress.record["damping"] or "pace" in probe.fit.state)

    def _try(self, wanted: Choice) -> None:
        if (choice := {name: value for name, value in wanted.items() if name in self._free}) in self._tried:
            return
        trial = FoldFits(
            [self._begin(split, choice) for split in self._splits], self._rounds(_PATIENCE), self._on_round
        )
        if not self._tried:
            self._leader, self._best = trial, choice
        self._tried.append(choice)
        trial.advance(self._rounds(_TRIAL))
        if np.fmin(trial.stopping.best, np.inf) < np.fmin(self._leader.stopping.best, np.inf):  # NaN counts as worst
            self._leader, self._best = trial, choice
        if self._leader.stopping.best_round is None:
            raise FitError("No round could be judged.")

    def _begin(self, split: Setup, choice: Choice) -> FoldFit:
        n_rounds, rate = self._rounds(_LONGEST), {"learning_rate": self._rate} if self._is_quick else {}
        own = split.with_settings(**choice, **rate, n_estimators=n_rounds, steering=self._steering)
        fold = FoldFit(own._replace(patience=self._rounds(_PATIENCE)))
        if "warm_up" not in self._steering:  # the very first fold rehearses the rivals, for all
            fold.reach(0)
            has_warm_up, jointly = "warm_up" in fold.fit.state, bool(fold.fit.state["jointly"][0])
            self._steering = {"warm_up": n_rounds * has_warm_up, "jointly": jointly} | self._steering
        return fold

    def _for_early_stopping(self) -> Choice:
        slowing = self._slowing(self._best_length())
        n_rounds = math.ceil(2 * self._rounds(_LONGEST) * slowing)
        steering = self._steering | {"warm_up": n_rounds * bool(self._steering["warm_up"])}
        return self._choice(n_rounds, slowing, steering)

    def _for_refit(self) -> Choice:
        leader, setup = self._leader, self._setup
        leader.advance(self._rounds(_LONGEST))
        share = min(fmean(len(split.rows) for split in self._splits) / len(setup.rows) / (1 - 1 / _N_FOLDS), 1.0)
        # Many more rows than a fold has bear a longer fit, and so does one that was cut short.
        growth = share**-0.5 * (1 if leader.stopping.has_run_out else 1.5)
        slowing = self._slowing(growth * self._best_length())
        n_rounds = round(slowing * min(growth * leader.n_best_rounds, 2 * self._rounds(_LONGEST)))
        held_out = np.concatenate([rows for _, rows in self._folds])
        lessons = steering_from(leader, setup, held_out, growth * slowing, share)
        return self._choice(n_rounds, slowing, lessons | (setup.settings.steering or {}))

    def _choice(self, n_rounds: int, slowing: float, steering: dict[str, Any]) -> Choice:
        rate = {"learning_rate": round(self._rate / slowing, 3)} if "learning_rate" in self._free else {}
        return {"n_estimators": n_rounds, **rate, **self._best} | ({"steering": steering} if steering else {})

    def _slowing(self, length: float) -> float:
        """The trials' rate over the final fit's."""
        return self._rate / min(max(length / _FINAL_ROUNDS, _SLOWEST_RATE), self._rate) if self._is_quick else 1.0

    def _best_length(self) -> float:
        """The leader's, with any warm-up."""
        warm_up = fmean(fold.fit.state.get("warm_up", [0])[0] for fold in self._leader.folds)
        return (self._leader.n_best_rounds + warm_up) * self._rate

    def _rounds(self, length: float) -> int:
        return math.ceil(length / min(max(self._rate, _SLOWEST_RATE), _QUICK_RATE))
