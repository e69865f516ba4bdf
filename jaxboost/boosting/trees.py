"""Growing a round's trees, and giving their leaves new values."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from jaxboost.arrays import Array
from jaxboost.backends.placement import Place
from jaxboost.boosting.ensemble import Ensemble, Factor, Recipe, Term, read_factor, side_by_side
from jaxboost.boosting.origins import OWN_DERIVATIVES, OWN_VALUES, Origin
from jaxboost.boosting.screening import CategoryScreen
from jaxboost.cluster import Cluster
from jaxboost.data.binning import BinnedTable
from jaxboost.data.schema import Schema
from jaxboost.errors import FitError, suggestion
from jaxboost.model.provenance import FROZEN, NEWTON
from jaxboost.settings import Settings
from jaxboost.totals import ABS_G, ABS_H, Scale
from jaxboost.tree.builder import Grown, TreeBuilder
from jaxboost.tree.constraints import enforce_monotone, read_interactions, read_monotone
from jaxboost.tree.growth import GRADIENTS, HESSIANS
from jaxboost.tree.ordered import OrderedColumns
from jaxboost.tree.sampling import order_by_content
from jaxboost.tree.summary import summarise

_PER_TREE = (
    "max_depth", "max_leaves", "reg_lambda", "min_child_weight", "reg_alpha", "gamma", "pruning", "colsample_bytree",
    "colsample_bynode", "random_splits", "multi_strategy",
)  # fmt: skip


class Planter:
    """Grows trees on whatever g and h the backend holds, and remembers where the latest ones put each row."""

    def __init__(
        self,
        place: Place,
        table: BinnedTable,
        schema: Schema,
        n_outputs: int,
        settings: Settings,
        seed: int,
        ledger: list[Term],
        cluster: Cluster,
    ) -> None:
        self.settings, self.n_outputs, self.seed = settings, n_outputs, seed
        self.monotone = read_monotone(settings.monotone_constraints, schema, n_outputs)
        self.ordered = OrderedColumns(schema, self.monotone)
        read_interactions(settings.interaction_constraints, schema)  # to refuse bad ones before the fit starts
        self.ledger = ledger
        self.screen = CategoryScreen(
            table, settings, [tree for term in ledger if term.is_earlier for tree in term.trees]
        )

        @lru_cache(2)
        def builder(inherits: bool, *changes: tuple[str, Any]) -> TreeBuilder:
            if unknown := [name for name, _ in changes if name not in _PER_TREE]:
                raise TypeError(f"fit.tree has no setting {unknown[0]!r}. {suggestion(unknown[0], _PER_TREE)}")
            own = replace(settings, **dict(changes))
            if (n_values := own.values_per_leaf(n_outputs)) < settings.values_per_leaf(n_outputs):
                raise FitError("A model of vector leaves cannot hold a tree for each output. Leave out multi_strategy.")
            draws_columns = own.random_splits or min(own.colsample_bytree, own.colsample_bynode) < 1
            order = order_by_content(table.by_column, cluster) if draws_columns and own.method == "auto" else None
            backend = place.tree_backend(table, n_values)
            return TreeBuilder(backend, table.bins, schema, n_values, own, seed, inherits, order)

        self._builder_for, self._n_in_round = builder, 0
        self._latest: Splits | None = None

    def grow(
        self,
        round_index: int,
        sizes: Scale,
        max_step: float | None,
        criterion: str = "gain",
        inherits: bool = False,
        changes: Mapping[str, Any] | None = None,
        source: Any = OWN_DERIVATIVES,
    ) -> Trees:
        """Grow one term. `changes` are to the fit's settings.

        `source` is the site, row function and arguments that gave g and h; or else an `Origin` that says why not.
        """
        self._builder, gain_unit = self._builder_for(inherits, *(changes or {}).items()), 1.0
        if criterion == "error":  # with leaves held to ±ε, a leaf's score is −ε|G|: the one gain formula ranks by error
            sum_abs_g, curvature = sizes.totals[0, [ABS_G, ABS_H]]
            max_step = gain_unit = 2.0**-80 * (sum_abs_g / curvature if sum_abs_g and curvature else 1.0)
        is_same_round = self._latest is not None and self._latest.round == round_index
        self._n_in_round, self._latest = self._n_in_round + 1 if is_same_round else 0, None
        if self.screen.has_doubted:
            self._builder.bias_factors[:] = self.screen.bias_factors
        grown = self._builder.grow(round_index, sizes, max_step or np.inf, gain_unit, self._n_in_round)
        if len(grown) * self.settings.values_per_leaf(self.n_outputs) < self.n_outputs:  # share out one tree's leaves
            ((tree, sums),) = grown
            grown = [
                Grown(tree._replace(values=tree.values[[k]], output=k), sums[:, [k]]) for k in range(self.n_outputs)
            ]
        values = side_by_side([tree.values for tree, _ in grown])
        self._latest, self._leaves = Splits(grown, round_index), self._builder.backend.leaves
        if not isinstance(origin := source, Origin):
            own = self._builder.settings, sizes.totals, sizes.ridge_h, max_step, inherits
            origin = Origin(NEWTON, source[0], *own, *source[1:]) if criterion == "gain" else OWN_VALUES
        return Trees(self, self._latest, values, origin)

    def leaves_of(self, term: Term) -> Any:
        """Each row's leaves as the backend holds them, if no trees have been grown since; or else None."""
        return self._leaves if self._latest is not None and term.trees is self._latest.trees else None

    def in_bag(self, round_index: int) -> Any:
        """The rows drawn for a round, as the backend holds them."""
        return self._builder.in_bag(round_index)


class Splits:
    """What `Trees` that differ only in their values have in common."""

    def __init__(self, grown: list[Grown], round_index: int) -> None:
        self._grown, self.round, self.trees = grown, round_index, [tree for tree, _ in grown]
        self.origins: dict[bytes, Origin] = {}  # of the values that a point has worked out for these leaves
        if len(grown) == 1:
            self.sums = grown[0].sums

    @cached_property
    def is_leaf(self) -> Array:
        """A boolean for each output and node."""
        return side_by_side([tree.is_leaf[None] for tree in self.trees] * len(self.trees[0].values))

    @property
    def n_leaves(self) -> Array:
        """For each output."""
        return np.array([(len(tree.nodes) + 1) // 2 for tree in self.trees] * len(self.trees[0].values))

    @cached_property
    def sums(self) -> Array:
        """The builder's G and H, shape (2, n_outputs, n_nodes)."""
        return np.array([side_by_side([sums[part] for _, sums in self._grown]) for part in (GRADIENTS, HESSIANS)])


class Trees(Ensemble):
    """What `fit.tree` returns: an ensemble of one term, whose leaves can be read and given new values.

    Arrays have shape (n_leaves,). With several outputs they list the leaves of each in turn.
    """

    _place: int | None = None  # in the ledger
    _summed: Array | None = None

    def __init__(self, planter: Planter, splits: Splits, by_node: Array, origin: Origin) -> None:
        self._planter, self._ledger, self._splits = planter, planter.ledger, splits
        self._term = Term(splits.trees, by_node, False, origin, splits.round)

    @property
    def values(self) -> Array:
        """What each leaf adds to the raw score."""
        return self._term.values[self._splits.is_leaf]

    @property
    def output(self) -> Array:
        """The output that each leaf belongs to."""
        return self._splits.is_leaf.nonzero()[0]

    @property
    def G(self) -> Array:
        """The sum in each leaf of the g that the trees were grown on."""
        return self._splits.sums[GRADIENTS][self._splits.is_leaf]

    @property
    def H(self) -> Array:
        """The same for h."""
        return self._splits.sums[HESSIANS][self._splits.is_leaf]

    @property
    def n_leaves(self) -> Array:
        """How many leaves each output has, shape (n_outputs,)."""
        return self._splits.n_leaves

    @property
    def totals(self) -> Array:
        """Σ G and Σ H over each output's leaves, shape (2, n_outputs)."""
        return self._splits.sums[:, :, 0].copy()

    @property
    def expansion(self) -> Array:
        """Σ G·value and Σ H·value² for each output, shape (2, n_outputs): the slope and curvature along the trees."""
        return self._summary()[:2].copy()

    @property
    def longest(self) -> Array:
        """The largest |value| for each output, shape (n_outputs,)."""
        return self._summary()[2].copy()

    def promise(self, factor: Factor) -> float:
        """The change in the total loss that their G and H predict for `factor * self`."""
        slope, curvature, _ = self._summary().tolist()
        if isinstance(factor, float):
            return factor * (sum(slope) + factor * sum(curvature) / 2)
        return float(np.sum(factor * (slope + np.multiply(factor, curvature) / 2)))

    def _summary(self) -> Array:
        if self._summed is None:
            self._summed = np.zeros((3, len(self._term.values)))
            summarise(self._term.values, self._splits.sums, self._summed)
        return self._summed

    def with_values(self, values: Any, *, constrained: bool = True) -> Trees:
        """The same splits with other leaves, which are held to `max_delta_step` and the monotone constraints.

        A direction to search along need not be `constrained`.
        """
        is_leaf, settings, values = self._splits.is_leaf, self._planter.settings, np.asarray(values, np.float64)
        if values.shape != (n_leaves := np.count_nonzero(is_leaf),):
            raise FitError(f"These trees have {n_leaves} leaves, so they need that many values, not {values.shape}.")
        by_node = np.zeros(is_leaf.shape)
        by_node[is_leaf] = values
        if by_node.tobytes() == self._term.values.tobytes():
            origin = self._term.origin
        else:
            origin = self._splits.origins.get(values.tobytes(), OWN_VALUES)
            if origin.site and settings.monotone_constraints is not None:
                origin = Origin("holds other leaves than the builder's to monotone_constraints")
        trees = Trees(self._planter, self._splits, by_node, origin)
        if constrained and settings.max_delta_step is not None:
            trees = trees.clipped(settings.max_delta_step)
        return trees._made_monotone() if constrained and settings.monotone_constraints is not None else trees

    def clipped(self, limit: Factor) -> Trees:
        """The same trees, with no leaf beyond ± a number, or one number for each output."""
        limit, origin = np.asarray(limit, np.float64), self._term.origin
        by_node = self._term.values.clip(-limit[..., None], limit[..., None])
        return Trees(self._planter, self._splits, by_node, origin._replace(clip=np.minimum(origin.clip, limit)))

    def frozen(self) -> Trees:
        """The same trees, whose leaves `jb.refit` is to keep as they are."""
        return Trees(self._planter, self._splits, self._term.values, Origin(FROZEN))

    def _made_monotone(self) -> Trees:
        """Even the builder's own values can break a constraint, by rounding."""
        by_node = self._term.values.copy()
        for tree in self._splits.trees:
            for directions, values in zip(self._planter.monotone[tree.outputs], by_node[tree.outputs], strict=True):
                enforce_monotone(tree.nodes, directions, values)
        return Trees(self._planter, self._splits, by_node, self._term.origin)

    def __mul__(self, factor: Factor) -> Ensemble:
        """Trees enter the ledger only once they are used as an ensemble, which most trial values never are."""
        if self._place is None:
            self._place = len(self._ledger)
            self._ledger.append(self._term)
        weights = np.zeros((self._place + 2, self._planter.n_outputs))
        weights[-1] = factor = read_factor(factor, weights.shape[1])
        return Ensemble(self._ledger, weights, {self._place: factor})

    __rmul__ = __mul__

    def __getattr__(self, name: str) -> Array | Recipe | None:
        if name not in ("_weights", "_recipe"):
            raise AttributeError(f"Trees have no attribute {name!r}.")
        vars(self).update(vars(self * 1.0))
        return vars(self)[name]
