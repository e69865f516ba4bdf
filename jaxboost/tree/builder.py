"""The one tree builder: settings and a backend around the grower."""

import math
from typing import NamedTuple

import numpy as np

from jaxboost.arrays import Array
from jaxboost.data.binning import BinnedTable, share_rows
from jaxboost.data.schema import Schema
from jaxboost.native.threads import thread_count, thread_map
from jaxboost.settings import Settings
from jaxboost.tree.backends import Backend
from jaxboost.tree.backends.cpu.backend import CpuBackend
from jaxboost.tree.constraints import read_interactions, read_monotone
from jaxboost.tree.grower import GROWING_NODE, OUTPUT, STATE, UNLIMITED, Growth
from jaxboost.tree.pruning import harvest, prune
from jaxboost.tree.regularisation import least_cover, ridge
from jaxboost.tree.routing import route
from jaxboost.tree.sampling import draw_rows, list_rows
from jaxboost.tree.statistics import ABS_G, ABS_H, POSITIVE_H, SQUARED_G, Scale
from jaxboost.tree.tree import NODE, Tree

_FIRST_CAPACITY = 255
_TINY = float(np.finfo(np.float64).tiny)


class Grown(NamedTuple):
    """A tree with Newton leaves, and the G and H behind them, shape (2, n_values, n_nodes)."""

    tree: Tree
    sums: Array


class TreeBuilder:
    """Grows trees on one binned table, for whatever is in `gh` at the time.

    Parameters
    ----------
    gh : array, shape (n_outputs, n_rows, 2)
        Weighted g and h.
    n_values : int
        Outputs per tree: 1, or all of them.
    """

    def __init__(self, table: BinnedTable, schema: Schema, gh: Array, n_values: int, settings: Settings) -> None:
        self.table, self.gh, self.n_values, self.settings = table, gh, n_values, settings
        self.monotone = read_monotone(settings.monotone_constraints, schema)
        self.in_bag = np.ones(gh.shape[1], bool) if settings.subsample < 1 else None
        self._interactions = read_interactions(settings.interaction_constraints, schema)
        self._n_threads = thread_count(settings.n_jobs)
        self._seed = int(np.random.SeedSequence(settings.random_state).generate_state(1)[0])
        self._row_lists = np.empty((2, gh.shape[1]), np.uint32)
        self._allocate(_FIRST_CAPACITY)

    def start_round(self, round_index: int) -> None:
        """Draw the round's rows. Draws depend on the seed and the round alone."""
        self._round_seed = (self._seed << 31) + (round_index << 13)
        if self.in_bag is not None:
            draw_rows(self.in_bag, float(self.settings.subsample), self._round_seed)

    def grow(self, output: int, sizes: Scale, max_step: float, gain_unit: float = 1.0) -> Grown:
        """Grow the tree whose first output is `output`.

        Leaves are kept within `max_step`, and gains are counted in `gain_unit`.
        """
        while True:
            self._configure(output, sizes, max_step, gain_unit)
            self._backend.grow(output, list_rows(self.in_bag, self._row_lists[0]))
            if not self._state["out_of_nodes"]:
                break
            self._allocate(4 * len(self._growth.nodes))
        growth, bins = self._growth, self.table.bins
        n_nodes = prune(growth)
        tree = Tree(
            np.zeros(n_nodes, NODE),
            np.zeros((self.n_values, n_nodes)),
            np.zeros((n_nodes, growth.right_bins.shape[1]), np.uint8),
            output,
        )
        sums = np.zeros((2, self.n_values, n_nodes))
        harvest(growth, bins.edges, bins.starts, tree.nodes, tree.values, sums, tree.right_bins)
        if gain_unit != 1:
            tree.nodes["gain"] /= gain_unit
        return Grown(tree, sums)

    def _configure(self, first: int, sizes: Scale, max_step: float, gain_unit: float) -> None:
        settings, state, own_totals = self.settings, self._state, sizes.totals[first : first + self.n_values].tolist()
        # With Σ|g| near one, the products in the gain stay in range whatever the loss's scale.
        scale = math.ldexp(1.0, min(-math.frexp(max(total[ABS_G] for total in own_totals))[1], 1000))
        relative, n_rows = settings.min_child_weight == "auto", self.gh.shape[1]
        # Just under a whole number of rows, so that rounding cannot decide.
        min_cover = (
            least_cover(settings, 1 - 1e-7, n_rows)
            if relative
            else max(scale * float(settings.min_child_weight), _TINY)
        )
        state["scale"], state["min_cover"], state["max_step"] = scale, min_cover, max_step
        state["gamma"], state["reg_alpha"] = scale * settings.gamma * gain_unit, scale * settings.reg_alpha
        state["seed"] = self._round_seed + 1 + first
        for index, total in enumerate(own_totals):
            mean = float(sizes.child_h[first + index])
            self._growth.outputs[index] = (
                scale * ridge(settings, float(sizes.ridge_h[first + index]), n_rows),
                1 / (self.n_values * (max(scale * mean, _TINY) if relative else 1)),
                scale * mean,
                scale * total[SQUARED_G] / max(2 * total[POSITIVE_H], _TINY),
                _rounder(scale * total[ABS_G]),
                _rounder(scale * total[ABS_H]),
            )

    def _allocate(self, capacity: int) -> None:
        settings, bins, n_values = self.settings, self.table.bins, self.n_values
        state = np.zeros(1, STATE)
        self._state = state[0]
        for limit in ("max_depth", "max_leaves"):
            state[limit] = min(getattr(settings, limit) or UNLIMITED, UNLIMITED)
        for name in ("colsample_bytree", "colsample_bynode"):
            state[name] = getattr(settings, name)
        state["pre_stopping"] = settings.pruning == "pre"
        max_batch = 1 if settings.max_leaves else self._n_threads
        n_bytes = -(-int(bins.n_bins.max(where=bins.categorical, initial=0)) // 8)
        self._growth = Growth(
            state=state,
            outputs=np.zeros(n_values, OUTPUT),
            nodes=np.zeros(capacity, GROWING_NODE),
            sums=np.zeros((capacity, 2, n_values, 2)),
            bounds=np.zeros((capacity, n_values, 2)),
            right_bins=np.zeros((capacity, n_bytes), np.uint8),
            open=np.zeros(capacity, np.int64),
            batch=np.zeros(max_batch, np.int64),
            allowed=np.zeros((1 + 2 * max_batch, len(bins.n_bins)), bool),
            monotone=self.monotone,
            interactions=self._interactions,
        )
        self._backend: Backend = CpuBackend(self.table, self._growth, self.gh, self._row_lists, self._n_threads)


def _rounder(total: float) -> float:
    """A number so large that adding it rounds values to a grid on which all their sums are exact."""
    return math.ldexp(3.0, min(math.frexp(total)[1], 1020))


def find_leaves(tree: Tree, by_column: Array, leaves: Array, n_threads: int) -> None:
    """Fill `leaves`, shape (n_rows,), with each binned row's leaf."""
    thread_map(
        lambda rows: route(tree.nodes, tree.right_bins, by_column, rows.start, rows.stop, leaves),
        share_rows(len(leaves), n_threads, least=50_000),
        n_threads,
    )
