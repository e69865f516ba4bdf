"""One round's leaves, as a leaf rule sees them."""

from functools import cached_property

import numpy as np

from jaxboost.arrays import Array
from jaxboost.objective.objective import Objective, Step
from jaxboost.objective.search import Minimum, Probe, Terms, minimise, settle_plateaus
from jaxboost.objective.steps import leaf_probe, line_search, newton_direction
from jaxboost.objective.terms import CURVATURE, SLOPE
from jaxboost.tree.builder import Grown, TreeBuilder
from jaxboost.tree.constraints import enforce_monotone
from jaxboost.tree.formulas import leaf_value
from jaxboost.tree.regularisation import ridge
from jaxboost.tree.tree import Tree


class Leaves:
    """The leaves of the trees just grown. A leaf rule takes this, and returns their values.

    Arrays have shape (n_leaves,). With several outputs they list the leaves of each in turn.
    Sums are weighted, and cover the rows drawn for the round.

    Attributes
    ----------
    fitted : array
        The builder's own values, from the curvature that chose the splits.
    record : dict
        Numbers put here go into `model.history`.
    stop : str
        Set this to a reason to make the round the last.
    """

    def __init__(
        self,
        objective: Objective,
        builder: TreeBuilder,
        grown: list[Grown],
        mean_h: Array,
        true_curvature: bool,
    ) -> None:
        self.objective, self.settings = objective, builder.settings
        self.leaf_of_row, self.in_bag = builder.backend.leaves, builder.backend.in_bag
        self.record: dict[str, float] = {}
        self.stop, self.endless = "", False
        self._grown, self._builder, self._true_curvature = grown, builder, true_curvature
        self._mean_h = mean_h
        shape = objective.n_outputs, max(len(each.tree.nodes) for each in grown)
        self._is_leaf, values = np.zeros(shape, bool), np.zeros(shape)
        for tree, _ in grown:
            own = tree.outputs, slice(len(tree.nodes))
            self._is_leaf[own], values[own] = tree.is_leaf, tree.values
        self.fitted = values[self._is_leaf]

    @cached_property
    def output(self) -> Array:
        """The output that each leaf belongs to."""
        return np.nonzero(self._is_leaf)[0]

    @property
    def G(self) -> Array:
        """The sum of g in each leaf."""
        return self._split_sums[0].copy() if self._true_curvature else self._at_zero[:, SLOPE]

    @property
    def H(self) -> Array:
        """The sum of the loss's own h in each leaf."""
        return self.split_H if self._true_curvature else self._at_zero[:, CURVATURE]

    @property
    def split_H(self) -> Array:
        """The sum of the curvature that chose the splits."""
        return self._split_sums[1].copy()

    @property
    def weight(self) -> Array:
        """The sum of the row weights in each leaf: without weights, its number of rows."""
        step, outputs = self.spread(self.fitted), range(self.objective.n_outputs)
        return np.array([self.objective.leaf_weights(step, output, self.in_bag) for output in outputs])[self._is_leaf]

    @property
    def reg_lambda(self) -> Array:
        """λ for each leaf, with "auto" resolved."""
        return self._ridge[self.output]

    def newton(self) -> Array:
        """One Newton step in each leaf: −G/(H+λ), or the K×K solution if `hessian="full"`."""
        if self.settings.hessian == "full" and self.objective.n_outputs > 1:
            hessians = self.objective.leaf_hessians(self.spread(self.fitted), self.in_bag)[self._is_leaf[0]]
            gradients = self._split_sums[0].reshape(self.objective.n_outputs, -1).T
            return newton_direction(gradients, hessians + np.diag(self._ridge)).T.ravel()
        if self._true_curvature:
            return self.fitted
        return leaf_value(self.G, self.H, self.reg_lambda, (self.settings.reg_alpha, -np.inf, np.inf))

    def minimise(self) -> Array:
        """The value that minimises the true loss, plus the penalties, in each leaf.

        Of equally good values, such as two middle residuals, it is the lowest. With several outputs,
        each is minimised with the others held where they are.
        """
        if self.objective.loss.scope != "row":
            raise ValueError(
                "Leaves of a loss that couples rows cannot be minimised one by one. "
                'Use method="auto", "newton", "hybrid" or "gradient".'
            )
        found = []
        for output in range(self.objective.n_outputs):
            minimum = self.search(output)
            found.append(settle_plateaus(self._probe(output), minimum.position, self._terms(output), (-1,)))
        return np.concatenate(found)

    def search(self, output: int, tolerance: float = 0.0, guess: Array | None = None) -> Minimum:
        """Search all the leaves of one output at once; see `search.minimise`."""
        probe = self._probe(output)
        first = probe(np.zeros(self._is_leaf[output].sum()))
        minimum = minimise(probe, first, self._terms(output), tolerance=tolerance, guess=guess)
        self.endless |= minimum.endless
        return minimum

    def line_search(self, values: Array, tolerance: float = 0.0, guess: float = 0.0) -> float:
        """The one multiple of `values` that minimises the true loss."""
        minimum = line_search(self.objective, self.spread(values), self.in_bag, tolerance, guess)
        self.endless |= minimum.endless
        return float(minimum.position[0])

    def spread(self, values: Array) -> Step:
        """The step that adds `values` to the leaves' rows."""
        by_node = np.zeros(self._is_leaf.shape)
        by_node[self._is_leaf] = values
        return Step(self.leaf_of_row, by_node)

    def step(self, values: Array) -> Step:
        """Like `spread`, after applying `max_delta_step`, the constraints and the learning rate."""
        step, limit = self.spread(values), self.settings.max_delta_step
        if limit is not None:
            step.values.clip(-limit, limit, out=step.values)
        if self.settings.monotone_constraints is not None:
            for tree, _ in self._grown:
                for by_node in step.values[tree.outputs]:
                    enforce_monotone(tree.nodes, self._builder.monotone, by_node)
        step.values[:] *= self.settings.learning_rate
        return step

    def trees(self, step: Step) -> list[Tree]:
        """The round's trees, holding the values of `step`."""
        return [
            Tree(tree.nodes, step.values[tree.outputs, : len(tree.nodes)].copy(), tree.right_bins, tree.output)
            for tree, _ in self._grown
        ]

    @cached_property
    def _split_sums(self) -> Array:
        """G and H as the builder summed them, shape (2, n_leaves)."""
        by_node = np.zeros((2, *self._is_leaf.shape))
        for tree, sums in self._grown:
            by_node[:, tree.outputs, : len(tree.nodes)] = sums
        return by_node[:, self._is_leaf]

    @cached_property
    def _ridge(self) -> Array:
        return ridge(self.settings, self.objective.n_rows).given(self._mean_h)

    @cached_property
    def _at_zero(self) -> Array:
        outputs = range(self.objective.n_outputs)
        return np.concatenate([self._probe(output)(np.zeros(self._is_leaf[output].sum())) for output in outputs])

    def _probe(self, output: int) -> Probe:
        nodes = np.flatnonzero(self._is_leaf[output])
        return leaf_probe(
            self.objective, Step(self.leaf_of_row, np.zeros(self._is_leaf.shape)), output, nodes, self.in_bag
        )

    def _terms(self, output: int) -> Terms:
        return Terms(
            float(self._ridge[output]),
            float(self.settings.reg_alpha),
            self.objective.resolution(output),
        )
