"""Growing a tree on the devices. The host runs the grower, and hears of a batch of nodes at a time."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxboost.arrays import Array, power_of_four
from jaxboost.backends.cpu.native.jit import announced, kernel
from jaxboost.backends.xla.shards import Shards
from jaxboost.backends.xla.trees import rows
from jaxboost.backends.xla.trees.scan import Rules, scan_jobs
from jaxboost.data.binning import BinnedTable
from jaxboost.objective.jax_settings import own_jax_settings
from jaxboost.tree.backend import POOL_BYTES, require_room_for
from jaxboost.tree.grower import plant, split_next, take_in
from jaxboost.tree.growth import HESSIANS, NONE, WHOLE, Growth
from jaxboost.tree.pruning import FinishedTree, finish_tree
from jaxboost.tree.sampling import Bag
from jaxboost.tree.splits import CANDIDATE, record_split

_MOST_LANES, _FEWEST_NODES, _FEWEST_CELLS = 64, 256, 16
_SMALL_BYTES = 2**16  # a batch is padded at least to this, which saves compiling the narrow ones
_NOWHERE = 2**31 - 1


class XlaBackend:
    """See `Backend`. `gh` returns g and h as `shards` holds them, each of shape (n, n_outputs)."""

    def __init__(self, table: BinnedTable, gh: Callable[[], Any], n_values: int, shards: Shards) -> None:
        self._gh, self._shards, self._bins, self._n_values = gh, shards, table.bins, n_values
        n_columns, n_own_rows = table.by_column.shape
        n_cells = max(1 << int(table.bins.n_bins.max() - 1).bit_length(), _FEWEST_CELLS)
        self._shape = (-(-n_columns // 4) * 4, n_cells, n_values, 2)
        self._n_bytes = require_room_for(self._shape[0] * n_cells, n_values)
        self.n_rows, self.n_trees = shards.n_rows, gh()[0].shape[1] // n_values
        self.n_lanes = min(power_of_four(POOL_BYTES // (64 * self._n_bytes)), _MOST_LANES)
        self._codes, _ = shards.run(rows.transpose, shards.put(self._pad_columns(table.by_column.T)))
        self._at_root = shards.put(np.zeros(n_own_rows, np.int32))
        self._drawn = shards.put(np.ones(n_own_rows, bool), padding=False)
        self._leaves: list[Any] = [None] * self.n_trees
        self.in_bag = None

    @property
    def leaves(self) -> jax.Array:
        return self._shards.run(_side_by_side, self._leaves)[0]

    def divide(self) -> list[XlaBackend]:
        return [self]

    def attach(self, growth: Growth, tree: FinishedTree) -> None:
        self._growth, self._finished = growth, tree
        self._n_nodes = power_of_four(max(len(growth.nodes), _FEWEST_NODES))
        shape = (max(min(self._n_nodes, POOL_BYTES // self._n_bytes), 1), *self._shape)
        with own_jax_settings():
            self._kept = jnp.zeros(shape, device=self._at_root.addressable_data(0).device)

    def draw(self, bag: Bag) -> None:
        self.in_bag = self._drawn = self._shards.run(rows.draw, self._shards.row_ids, bag)[0]

    def grow(self) -> None:
        growth, batch, self._nodes = self._growth, np.full(self.n_lanes, NONE), self._at_root
        _plant(growth)
        self._find_splits([(0, _NOWHERE, 0)])
        n_split = 1
        while n_split := _advance(growth, self._finished, batch, n_split):
            if jobs := [job for parent in batch[:n_split].tolist() for job in self._plan(parent)]:
                self._find_splits(jobs)
        if not growth.tally[0]["out_of_nodes"]:
            splits = self._splits(self._finished.nodes, self._finished.right_bins)
            leaves, _ = self._shards.run(rows.route, (self._codes, self._at_root), splits)
            self._leaves[growth.policy[0]["tree"]] = leaves

    def _plan(self, parent: int) -> list[tuple[int, int, int]]:
        """Sum the lighter child and subtract it from its parent, if the parent's histogram was kept."""
        growth, left = self._growth, int(self._growth.nodes["left"][parent])
        light, heavy = sorted((left, left + 1), key=lambda child: growth.sums[child, WHOLE, :, HESSIANS].sum())
        if parent < len(self._kept) and growth.nodes["wanted"][heavy]:
            return [(light, heavy, parent)]
        return [(child, _NOWHERE, parent) for child in (light, heavy) if growth.nodes["wanted"][child]]

    def _find_splits(self, planned: list[tuple[int, int, int]]) -> None:
        growth, n_jobs = self._growth, power_of_four(max(len(planned), min(_SMALL_BYTES // self._n_bytes, _MOST_LANES)))
        jobs, job_of_node = np.full((3, n_jobs), _NOWHERE), np.full(self._n_nodes, n_jobs, np.int32)
        jobs[:, : len(planned)] = np.transpose(planned)
        job_of_node[jobs[0, : len(planned)]] = np.arange(len(planned))
        self._nodes, summed = self._shards.run(
            rows.fill,
            (self._codes, self._nodes, self._drawn, self._gh()),
            self._splits(growth.nodes, growth.right_bins),
            job_of_node,
            self._pad_columns(growth.in_tree),
            growth.policy[0]["tree"] * self._n_values,
            growth.state[0]["scale"],
            np.column_stack([growth.outputs["g_rounder"], growth.outputs["h_rounder"]]),
            n_jobs=n_jobs,
            n_cells=self._shape[1],
        )
        nodes = jobs[:2].ravel()
        scanned = growth.nodes.take(nodes, mode="clip")
        is_wanted = scanned["wanted"] & (nodes != _NOWHERE)
        allowed = self._pad_columns(growth.allowed[scanned["slot"]] & is_wanted[:, None])
        own = allowed, self._pad_columns(growth.drawn_cuts[scanned["slot"]]), growth.bounds.take(nodes, 0, mode="clip")
        with own_jax_settings():
            self._kept, found = scan_jobs(self._kept, summed, jobs, own, self._rules())
        fields, sums, orders = jax.device_get(found)
        candidates = np.empty(len(nodes), CANDIDATE)
        for name, values in fields.items():
            candidates[name] = values
        growth.sums[nodes[is_wanted]] = sums[is_wanted]
        _record(growth, nodes[is_wanted], candidates[is_wanted], orders[is_wanted].astype(np.uint32))

    def _rules(self) -> Rules:
        growth, bins = self._growth, self._bins
        state, outputs = _fields(growth.state[0]), _fields(growth.outputs)
        directions = growth.monotone.reshape(-1, len(growth.outputs), len(bins.n_bins))[growth.policy[0]["tree"]]
        n_bins, monotone, bias_factors = map(self._pad_columns, (bins.n_bins, directions, growth.bias_factors))
        return Rules(state, outputs, n_bins, monotone.T, bias_factors, np.flatnonzero(bins.categorical))

    def _splits(self, nodes: Array, right_bins: Array) -> rows.Splits:
        n_nodes, padded = self._growth.tally[0]["n_nodes"], np.zeros(self._n_nodes, nodes.dtype)
        padded[:n_nodes] = nodes[:n_nodes]
        left, column, cut = (padded[name].astype(np.int32) for name in ("left", "column", "cut"))
        right_bins = np.pad(right_bins, [(0, self._n_nodes - len(right_bins)), (0, 0)])
        return rows.Splits(left, column, cut, padded["missing_left"], padded["categorical"], right_bins)

    def _pad_columns(self, values: Array) -> Array:
        padded = np.zeros((*values.shape[:-1], self._shape[0]), values.dtype)
        padded[..., : values.shape[-1]] = values
        return padded


def _fields(records: Any) -> dict[str, Any]:
    return {name: records[name] for name in records.dtype.names}


def _side_by_side(leaves: list[jax.Array]) -> Any:
    return jnp.stack(leaves, axis=1), ()


@announced
@kernel
def _plant(growth: Growth) -> None:
    plant(growth)


@kernel
def _record(growth: Growth, nodes: Array, candidates: Array, orders: Array) -> None:
    for index in range(len(nodes)):
        if candidates[index].rank:
            record_split(growth, nodes[index], candidates[index], orders[index])


@kernel
def _advance(growth: Growth, tree: FinishedTree, batch: Array, n_split: int) -> int:
    """Take in a batch, and fill it with the next. Returns its size, or 0 when the growth has ended."""
    for parent in batch[:n_split]:
        take_in(growth, parent)
    for lane in range(len(batch)):
        batch[lane] = split_next(growth, lane)
        if batch[lane] == NONE:
            if lane == 0 and not growth.tally[0].out_of_nodes:
                finish_tree(growth, tree)
            return lane
    return len(batch)
