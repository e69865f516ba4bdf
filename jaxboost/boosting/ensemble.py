"""Ensembles: immutable sums of an intercept and weighted trees."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from jaxboost.arrays import Array
from jaxboost.boosting.origins import OWN_VALUES, Origin
from jaxboost.errors import FitError
from jaxboost.tree.tree import Tree

NOT_FINITE = (
    "That is a step that is not finite. Look for a division by zero, and bound the step, as in "
    "trees.with_values(np.clip(np.nan_to_num(values), -1, 1))."
)
_NUMBERS = float, Real  # the first is much the quicker to check
Factor = float | Array  # one number, or one for each output


class Term(NamedTuple):
    """Trees that were grown together, one for each output or one for them all, with values for their leaves."""

    trees: list[Tree]  # whose own values do not count
    values: Array  # (n_outputs, most nodes in a tree)
    is_earlier: bool = False  # whether it belongs to `init_model`, and so was grown on other bins
    origin: Origin = OWN_VALUES
    round: int = 0  # in which it was grown

    def weighted(self, weight: Factor) -> list[Tree]:
        """The trees, holding these values times a weight."""
        values = self.values * by_output(weight)
        if len(self.trees) == 1:
            return [Tree(self.trees[0].nodes, values, self.trees[0].right_bins)]
        return [
            Tree(tree.nodes, values[tree.outputs, : len(tree.nodes)].copy(), tree.right_bins, tree.output)
            for tree in self.trees
        ]


def side_by_side(by_node: Sequence[Array]) -> Array:
    """Join each tree's array, shape (n_values, n_nodes), to shape (n_outputs, most nodes in a tree)."""
    if len(by_node) == 1:
        return by_node[0]
    joined = np.zeros((len(by_node), max([each.shape[1] for each in by_node])), by_node[0].dtype)
    for own, (each,) in zip(joined, by_node, strict=True):
        own[: len(each)] = each
    return joined


def by_output(factor: Factor) -> Factor:
    """A factor for arrays that have the outputs on their first axis, of two."""
    return factor if isinstance(factor, float) else factor[:, None]


class Ensemble:
    """An intercept plus weighted trees.

    Ensembles add and subtract, and multiply or divide by a number or by one number per output. Adding a number moves
    the intercept. None of this touches a row: scores are worked out when `fit.at` asks for them.
    """

    __array_ufunc__ = None  # so that `array * ensemble` comes here

    def __init__(self, ledger: list[Term], weights: Array, recipe: Recipe | None) -> None:
        self._ledger = ledger  # every term of the fit
        self._weights = weights  # (1 + n_terms, n_outputs): the intercept, then the ledger's first terms
        # How to get the scores from those of ensembles that have been scored. None if this is one of them.
        self._recipe = recipe

    @property
    def intercept(self) -> float | Array:
        """A number, or an array of shape (n_outputs,)."""
        return self._weights[0].copy() if self._weights.shape[1] > 1 else self._weights.item(0)

    @property
    def terms(self) -> Terms:
        """The weighted trees, oldest first, without the intercept. Those that one `fit.tree` grew are one term."""
        return Terms(self)

    def __add__(self, other: Ensemble | Factor) -> Ensemble:
        if not isinstance(other, Ensemble):
            shift = self._factor(other)
            other = Ensemble(self._ledger, np.full((1, self._weights.shape[1]), shift), {None: shift})
        elif other._ledger is not self._ledger:
            raise FitError("These ensembles belong to different fits. Pass an earlier model as init_model instead.")
        short, long = self._weights, other._weights
        if len(short) > len(long):
            short, long = long, short
        weights, recipe = long.copy(), self._parts().copy()
        weights[: len(short)] += short
        for part, factor in other._parts().items():
            recipe[part] = recipe[part] + factor if part in recipe else factor
        return Ensemble(self._ledger, weights, recipe)

    def __mul__(self, factor: Factor) -> Ensemble:
        factor = self._factor(factor)
        return Ensemble(
            self._ledger, factor * self._weights, {part: factor * own for part, own in self._parts().items()}
        )

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Ensemble:
        return self * -1.0

    def __sub__(self, other: Ensemble | Factor) -> Ensemble:
        return self + (-other if isinstance(other, Ensemble) else -self._factor(other))

    def __rsub__(self, other: Factor) -> Ensemble:
        return -self + other

    def __truediv__(self, divisor: Factor) -> Ensemble:
        with np.errstate(divide="ignore"):
            return self * np.reciprocal(self._factor(divisor))

    def __repr__(self) -> str:
        return f"Ensemble(intercept={self.intercept}, terms={len(self.terms)})"

    def _parts(self) -> Recipe:
        return {self: 1.0} if self._recipe is None else self._recipe

    def _factor(self, given: Any) -> Factor:
        return read_factor(given, self._weights.shape[1])


def read_factor(given: Any, n_outputs: int) -> Factor:
    """Check what an ensemble is combined with."""
    if isinstance(given, _NUMBERS) and math.isfinite(given):
        return float(given)
    factor = np.array(None if isinstance(given, Ensemble) else given)
    if factor.dtype.kind not in "biuf" or factor.shape not in ((), (n_outputs,)):
        found = f"an array of shape {factor.shape}" if factor.ndim else repr(given)
        raise FitError(
            f"An ensemble combines with a number, or one for each of its {n_outputs} outputs, not with {found}. "
            "To move each row in its own way, fit a tree to the moves: fit.tree(-moves, 1)."
        )
    if not np.isfinite(factor).all():
        raise FitError(f"The method multiplied or shifted an ensemble by {given}. {NOT_FINITE}")
    return factor.astype(np.float64) if factor.size > 1 else float(factor.item())


# From a scored ensemble, a place in the ledger, or None for the constant one, to its factor.
Recipe = dict[Ensemble | int | None, Factor]


class Terms(Sequence[Ensemble]):
    """An ensemble's terms. A slice, a list of positions or a boolean mask gives the sum of those that it selects."""

    def __init__(self, whole: Ensemble) -> None:
        self._whole, self._places = whole, np.flatnonzero(whole._weights[1:].any(axis=1))

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, selected: Any) -> Ensemble:  # type: ignore[override]
        places, times = np.unique(self._places[selected], return_counts=True)
        weights = np.zeros(self._whole._weights.shape)
        weights[1 + places] = times[:, None] * self._whole._weights[1 + places]
        return Ensemble(self._whole._ledger, weights, {place: weights[1 + place].copy() for place in places.tolist()})
