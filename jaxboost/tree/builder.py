"""The one tree builder: settings and a backend around the grower."""

from typing import Any, NamedTuple

import numpy as np

from jaxboost.arrays import Array
from jaxboost.backends.cpu.native.threads import thread_map
from jaxboost.cluster import Cluster
from jaxboost.data.binning import Bins
from jaxboost.data.schema import Schema
from jaxboost.settings import Settings
from jaxboost.totals import N_TOTALS, Scale
from jaxboost.tree.backend import Backend
from jaxboost.tree.constraints import read_interactions, read_monotone
from jaxboost.tree.growth import GROWING_NODE, OUTPUT, POLICY, STATE, TALLY, UNLIMITED, Growth
from jaxboost.tree.pruning import FinishedTree
from jaxboost.tree.regularisation import least_cover, ridge
from jaxboost.tree.sampling import Bag, round_seed
from jaxboost.tree.tree import NODE, Tree

_GOLDEN = 0x9E3779B97F4A7C15
_LIKELY_DEPTH = 10  # a larger tree is grown again, with more room


class Grown(NamedTuple):
    """A tree with Newton leaves, and each node's G and H, shape (2, n_values, n_nodes)."""

    tree: Tree
    sums: Array


class TreeBuilder:
    """Grows each round's trees, for whatever g and h the backend has at the time.

    `n_values` is the number of outputs per tree: 1, or all of them. If the builder `inherits`, an "auto" ridge
    pulls each node's value towards its parent's, so that a small leaf follows its neighbours instead of staying put.
    """

    def __init__(
        self,
        backend: Backend,
        bins: Bins,
        schema: Schema,
        n_values: int,
        settings: Settings,
        seed: int,
        inherits: bool = False,
        column_order: Array | None = None,
    ) -> None:
        self.backend, self.settings = backend, settings
        self.monotone = read_monotone(settings.monotone_constraints, schema, backend.n_trees * n_values)
        self._seed, self._drawn_for = seed, -1
        n_outputs, policy = backend.n_trees * n_values, np.zeros(1, POLICY)
        self._sizes = Scale(np.zeros((n_outputs, N_TOTALS)), *np.zeros((2, n_outputs)))
        for limit in ("max_depth", "max_leaves"):
            policy[limit] = min(getattr(settings, limit) or UNLIMITED, UNLIMITED)
        for name in ("gamma", "reg_alpha", "colsample_bytree", "colsample_bynode", "random_splits"):
            policy[name] = getattr(settings, name)
        policy["pre_stopping"], policy["inherits"] = (
            settings.pruning == "pre",
            inherits and settings.reg_lambda == "auto",
        )
        policy["ridge_rows"], policy["ridge"] = ridge(settings, backend.n_rows, inherits)
        policy["child_rows"], policy["child"] = least_cover(settings, backend.n_rows)
        interactions = read_interactions(settings.interaction_constraints, schema)
        self.bias_factors = np.ones(len(bins.n_bins))
        shared = {"sizes": self._sizes, "monotone": self.monotone, "interactions": interactions}
        shared["bias_factors"] = self.bias_factors
        shared["column_order"] = np.arange(len(bins.n_bins)) if column_order is None else column_order
        self._workspaces = [_Workspace(part, bins, n_values, policy.copy(), shared) for part in backend.divide()]

    def grow(
        self, round_index: int, sizes: Scale, max_step: float, gain_unit: float = 1.0, number: int = 0
    ) -> list[Grown]:
        """Grow a round's trees. Draws depend only on the seed, the round, and the `number` of earlier calls in it.

        Leaves are kept within `max_step`, and gains are counted in `gain_unit`.
        """
        seed, n_trees = round_seed(self._seed, round_index) ^ number * _GOLDEN % 2**63, self.backend.n_trees
        self._sizes.totals[:], self._sizes.child_h[:], self._sizes.ridge_h[:] = sizes
        self.in_bag(round_index)
        if n_trees == 1:
            return [self._workspaces[0].grow(0, seed, max_step, gain_unit)]
        waiting, grown = iter(range(n_trees)), {}

        def grow_on(workspace: _Workspace) -> None:
            for index in waiting:
                grown[index] = workspace.grow(index, seed, max_step, gain_unit)

        thread_map(grow_on, self._workspaces, len(self._workspaces))
        return [grown[index] for index in range(n_trees)]

    def in_bag(self, round_index: int) -> Any:
        """The rows drawn for a round, as the backend holds them."""
        if self.settings.subsample < 1 and round_index != self._drawn_for:
            self.backend.draw(
                Bag.draw(self.backend.n_rows, self.settings.subsample, round_seed(self._seed, round_index))
            )
            self._drawn_for = round_index
        return self.backend.in_bag


def agreed_seed(settings: Settings, cluster: Cluster) -> int:
    """The seed of every random draw in a fit, the same in all processes."""
    return cluster.gather(int(np.random.SeedSequence(settings.random_state).generate_state(1)[0]))[0]


class _Workspace:
    """The arrays in which one tree grows at a time."""

    def __init__(self, backend: Backend, bins: Bins, n_values: int, policy: Array, shared: dict[str, Any]) -> None:
        self._backend, self._bins, self._n_values, self._policy, self._shared = backend, bins, n_values, policy, shared
        self._per_tree = policy[["max_step", "gain_unit", "round_seed", "tree"]]
        self._allocate(2 * min(2 * policy["max_leaves"].item(), 2 ** min(policy["max_depth"].item(), _LIKELY_DEPTH)))

    def grow(self, index: int, seed: int, max_step: float, gain_unit: float) -> Grown:
        self._per_tree[0] = max_step, gain_unit, seed, index
        while True:
            self._backend.grow()
            n_nodes, *_, out_of_nodes = self._tally.item()
            if not out_of_nodes:
                break
            self._allocate(4 * len(self._finished.nodes))
        _, values, right_bins, sums, *_ = self._finished
        # Copied as bytes, because NumPy copies records field by field.
        own_nodes = np.frombuffer(self._node_bytes[: n_nodes * NODE.itemsize].copy(), NODE)
        tree = Tree(own_nodes, values[:, :n_nodes].copy(), right_bins[:n_nodes].copy(), index)
        return Grown(tree, sums[:, :, :n_nodes].copy())

    def _allocate(self, capacity: int) -> None:
        bins, n_values = self._bins, self._n_values
        n_bytes = -(-int(bins.n_bins.max(where=bins.categorical, initial=0)) // 8)
        self._tally = np.zeros(1, TALLY)
        growth = Growth(
            policy=self._policy,
            **self._shared,
            state=np.zeros(1, STATE),
            outputs=np.zeros(n_values, OUTPUT),
            tally=self._tally,
            nodes=np.zeros(capacity, GROWING_NODE),
            sums=np.zeros((capacity, 2, n_values, 2)),
            bounds=np.zeros((capacity, n_values, 2)),
            right_bins=np.zeros((capacity, n_bytes), np.uint8),
            open=np.zeros(capacity, np.int64),
            in_tree=np.zeros(len(bins.n_bins), bool),
            allowed=np.zeros((2 * self._backend.n_lanes, len(bins.n_bins)), bool),
            drawn_cuts=np.zeros((2 * self._backend.n_lanes, len(bins.n_bins))),
        )
        self._finished = FinishedTree(
            nodes=np.zeros(capacity, NODE),
            values=np.zeros((n_values, capacity)),
            right_bins=np.zeros((capacity, n_bytes), np.uint8),
            sums=np.zeros((2, n_values, capacity)),
            edges=bins.edges,
            edge_starts=bins.starts,
        )
        self._node_bytes = self._finished.nodes.view(np.uint8)
        self._backend.attach(growth, self._finished)
