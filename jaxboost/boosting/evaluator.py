"""Keeping track of where the backend's one set of scores, g and h belongs, so that points can be values."""

import math
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from jaxboost.arrays import Array
from jaxboost.boosting.ensemble import Ensemble, Factor, Term
from jaxboost.boosting.held_out import HeldOut
from jaxboost.boosting.origins import Site, summed_weights
from jaxboost.boosting.scoring import Scorer
from jaxboost.boosting.trees import Planter, Trees
from jaxboost.errors import FitError
from jaxboost.objective.calling import Params
from jaxboost.objective.objective import Proposal, Step
from jaxboost.objective.row_functions import GRADIENTS, HESSIANS, RowFunction
from jaxboost.objective.search import Minimum, Terms, minimise
from jaxboost.totals import ABS_G, ABS_H, POSITIVE_H


class Position(NamedTuple):
    """All that it takes to evaluate a point again, and the sums that were found there."""

    ensemble: Ensemble
    params: Params
    sums: Proposal


class Evaluator:
    """What the parts of one fit share.

    Attributes
    ----------
    latest : Position
        Whose scores and params the objective has.
    holds_derivatives : bool
        Whether it also has that position's g and h, and not ones that a method has put in their place.
    other_loss : str
        In a rehearsal on another loss, its name.
    params : dict
        The loss's learned parameters, for new points.
    """

    def __init__(self, scorer: Scorer, planter: Planter, held_out: HeldOut | None) -> None:
        self.scorer, self.planter, self._held_out = scorer, planter, held_out
        self.objective, self.settings, self.params = scorer.objective, planter.settings, scorer.objective.params
        self.round, self.met_no_minimiser, self.other_loss = 0, False, ""
        self.row_functions: dict[Hashable, RowFunction] = {}
        self._attempted: tuple[Ensemble, Term, Proposal] | None = None
        self.note_position()

    def note_position(self) -> Position:
        """Take the objective as it stands, freshly evaluated, for the latest position."""
        self.latest = Position(self.scorer.position, self.objective.params, self.objective.current)
        self.holds_derivatives, self._attempted = True, None
        return self.latest

    def position_of(self, ensemble: Ensemble, params: Params) -> Position:
        """Evaluate the loss, unless that has just been done."""
        if ensemble is self.latest.ensemble and params is self.latest.params:
            return self.latest
        if self._attempted and self._attempted[0] is ensemble and params is self.latest.params:
            self.scorer.accept(*self._attempted)
        else:
            self.objective.use_params(params)
            self.scorer.evaluate(ensemble)
        return self.note_position()

    def site_of(self, position: Position) -> Site | None:
        """A position as `refit` finds it again, unless the loss has been given arguments there."""
        if position.params.keys() != self.params.keys():
            return None
        objective = self.objective
        return Site(
            self.other_loss, summed_weights(position.ensemble._weights), objective.n_rows, objective.total_weight
        )

    def attempt(self, position: Position, trees: Trees, factor: Factor) -> tuple[Ensemble, Proposal]:
        """Evaluate a step without taking it. If `position_of` is asked for it next, it has nothing left to do."""
        self.visit(position, with_derivatives=False)
        ensemble, proposal = (
            position.ensemble + trees * factor,
            self.objective.propose(self.scorer.step(trees._term, factor)),
        )
        self.holds_derivatives, self._attempted = False, (ensemble, trees._term, proposal)
        return ensemble, proposal

    def visit(self, position: Position, *, with_derivatives: bool = True) -> None:
        """Give the objective a position's scores again, and perhaps its g and h."""
        self._attempted = None
        if position is not self.latest or (with_derivatives and not self.holds_derivatives):
            self.objective.use_params(position.params)
            self.scorer.evaluate(position.ensemble)
            self.latest, self.holds_derivatives = position, True

    def step_from(self, position: Position, trees: Trees) -> tuple[Step, Any]:
        """Visit a position, and return the step that some trees would take from it, with the rows drawn for them."""
        self.visit(position, with_derivatives=False)
        return self.scorer.step(trees._term), self.planter.in_bag(trees._splits.round)

    def held_out_at(self, position: Position) -> HeldOut:
        """The held-out rows, with a position's scores and learned parameters."""
        if self._held_out is None:
            raise FitError("This method needs held-out rows. Pass eval_set=(X_val, y_val).")
        self.visit(position, with_derivatives=False)
        self._held_out.scores.params = {name: position.params[name] for name in self.params}
        return self._held_out

    def require_curvature(self, position: Position) -> None:
        """Refuse a position whose h cannot be divided by."""
        if not (position.sums.is_finite and math.isfinite(sum(position.sums.totals[:, ABS_H].tolist()))):
            self.visit(position)
            self.objective.require_finite(f"In round {self.round}", curvature=True)
        self.require_positive(position.sums.totals, f"of the loss {self.objective.loss.name}")

    def require_positive(self, totals: Array, whose: str) -> None:
        """Refuse totals in which an output has a gradient, but no curvature to divide it by."""
        if any(2 * own[POSITIVE_H] <= own[ABS_H] and own[ABS_G] > 0 for own in totals.tolist()):
            raise FitError(
                f"In round {self.round}, the curvature h {whose} sums to zero or less, and this method divides by it. "
                'Use method="auto", which repairs h, or "mart" or "gradient", which need none.'
            )

    def search_along(self, position: Position, direction: Ensemble, tolerance: float) -> Minimum:
        """A line search along any ensemble, on the host."""
        objective, moves = self.objective, self.scorer.moves(direction).T

        def probe(multiple: Array) -> Array:
            total = self.position_of(position.ensemble + multiple.item() * direction, position.params).sums.loss
            g, h = (objective.own_rows(part).reshape(moves.shape) for part in (GRADIENTS, HESSIANS))
            with np.errstate(all="ignore"):  # the search backs away from what is not finite
                own = np.array([np.sum(g * moves), np.sum(h * moves**2), np.abs(g * moves).sum()])
            return np.array([[total, *objective.cluster.total(own)]])

        return minimise(probe, probe(np.zeros(1)), Terms(), tolerance=tolerance)
