"""Between a model's stages and a fit's ensembles."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from jaxboost.arrays import Array
from jaxboost.boosting.ensemble import NOT_FINITE, Ensemble, Term, side_by_side
from jaxboost.errors import FitError
from jaxboost.model.model import Model
from jaxboost.model.stages import Stage
from jaxboost.tree.constraints import obeys_monotone
from jaxboost.tree.ordered import OrderedColumns
from jaxboost.tree.tree import Tree


def ensembles_of(model: Model, ledger: list[Term]) -> tuple[Ensemble, Ensemble]:
    """Enter a model's terms in an empty ledger. Return its ensembles one round before its last, and after that."""
    stages, per_term = model.all_stages(), model.trees_per_term
    for first in range(0, len(model.trees), per_term):
        trees = [model.forest.tree(index) for index in range(first, first + per_term)]
        ledger.append(Term(trees, side_by_side(stages.values[first : first + per_term]), is_earlier=True))
    last_two = deque(zip(stages.rounds, stages.weights(), strict=True), maxlen=2)
    ensembles = [Ensemble(ledger, np.vstack([stage.intercept, weights]), None) for stage, weights in last_two]
    return ensembles[0], ensembles[-1]


class Change(NamedTuple):
    """What a round did to the model."""

    terms: list[Term]  # the new ones
    trees: list[Tree]  # theirs, with their weights applied
    stage: Stage
    is_plain: bool  # whether it added one term, and did nothing else
    rows: list[int]  # the new terms', in an ensemble's weights


class Staging:
    """Turns each ensemble that a method yields into a change from the last. `monotone` is as in `read_monotone`."""

    def __init__(self, start: Ensemble, monotone: Array, ordered: OrderedColumns) -> None:
        self._ordered = ordered
        self._ledger, self._last, self._monotone = start._ledger, start._weights, monotone if monotone.any() else None
        self._rows = list(range(1, len(self._last)))  # of an ensemble's weights, for each of the model's terms
        self._ones, self._intercept = np.ones(self._last.shape[1]), self._last[0]

    def change_to(self, ensemble: Ensemble, index: int) -> Change:
        """The change that round `index` made."""
        weights, last = ensemble._weights, self._last
        is_plain = len(weights) == len(last) + 1 and weights[:-1].tobytes() == last.tobytes()
        if is_plain:
            new = [len(last)]
            stage = Stage(len(self._rows) + 1, self._intercept, self._ones, [len(self._rows)], weights[-1:].copy())
        else:
            weights, rows = (
                np.concatenate([weights, np.zeros(last[len(weights) :].shape)]),
                np.array(self._rows, np.intp),
            )
            is_new = weights.any(axis=1)
            is_new[0] = is_new[rows] = False
            new = np.flatnonzero(is_new).tolist()
            stage = Stage.between(last[rows], weights[np.append(rows, new).astype(np.intp)], weights[0].copy())
            is_plain = len(stage.terms) == len(new) == 1 and (stage.scale == 1).all() and (last[0] == weights[0]).all()
        terms = [self._ledger[row - 1] for row in new]
        trees = [tree for term, row in zip(terms, new, strict=True) for tree in term.weighted(weights[row])]
        if not (all(map(_has_finite_leaves, trees)) and (is_plain or np.isfinite(weights).all())):
            raise FitError(f"In round {index}, the method yielded leaves of NaN or infinity. {NOT_FINITE}")
        if self._monotone is not None:
            self._require_monotone(weights, index)
        self._last, self._intercept = weights, stage.intercept
        self._rows += new
        return Change(terms, list(map(self._ordered.by_label, trees)), stage, is_plain, new)

    def revision(self, ensemble: Ensemble, index: int) -> tuple[Array, Array]:
        """The intercept and the terms' weights of an ensemble that is to replace that of round `index`."""
        weights = np.pad(ensemble._weights, [(0, max(len(self._last) - len(ensemble._weights), 0)), (0, 0)])
        if np.count_nonzero(weights[1:]) > np.count_nonzero(weights[self._rows]):
            raise FitError("fit.finish may reweight and shift the trees that a round has, but not add any.")
        if self._monotone is not None:
            self._require_monotone(weights, index)
        return weights[0].copy(), weights[self._rows]

    def _require_monotone(self, weights: Array, index: int) -> None:
        """A term that obeyed the constraints still does, unless its weight has changed sign."""
        signs = np.sign(np.pad(self._last, [(0, len(weights) - len(self._last)), (0, 0)]))
        for row in np.flatnonzero((np.sign(weights) != signs)[1:].any(axis=1)).tolist():
            if not all(obeys_monotone(tree, self._monotone) for tree in self._ledger[row].weighted(weights[1 + row])):  # type: ignore[arg-type]
                raise FitError(
                    f"In round {index}, the method gave a tree a weight or values that break monotone_constraints. "
                    "Keep weights positive, and set values with trees.with_values(values)."
                )


def _has_finite_leaves(tree: Tree) -> bool:
    """The first test is the quicker, but may overflow."""
    return math.isfinite(np.vdot(tree.values, tree.values)) or bool(np.isfinite(tree.values).all())
