"""A model's trees packed end to end for prediction."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxboost.arrays import Array
from jaxboost.data.binning import Bins, binned_blocks, make_bins, share_rows
from jaxboost.data.schema import Schema
from jaxboost.data.tables import Table
from jaxboost.native.cursors import GROUP
from jaxboost.native.jit import allocating_kernel
from jaxboost.native.threads import thread_map
from jaxboost.tree.routing import BLOCK, route_block
from jaxboost.tree.tree import NODE, Tree

_FEWEST_PADDED = 12  # rows; fewer are quicker walked than swept as a whole group
_WORTH_A_THREAD = 2**24  # rows times nodes


class Forest(NamedTuple):
    """Trees whose cuts refer to `bins`, which hold just the thresholds in use."""

    bins: Bins
    nodes: Array  # (n_nodes,), each tree numbered from 0
    values: Array  # (n_values, n_nodes)
    right_bins: Array  # (n_nodes, n_bytes)
    starts: Array  # (n_trees + 1,)
    outputs: Array  # (n_trees,)

    def add_scores(self, table: Table, trees: range, scores: Array, n_threads: int) -> None:
        """Add a range of trees, in order, to `scores`, shape (n_outputs, n_rows)."""
        starts, outputs = self.starts[trees.start : trees.stop + 1], self.outputs[trees.start : trees.stop]

        def add(rows: range) -> None:
            for block, codes in binned_blocks(table, self.bins, rows):
                _add_trees(self.nodes, self.values, self.right_bins, starts, outputs, codes, scores, block.start)

        least = min(max(_WORTH_A_THREAD // int(starts[-1] - starts[0]), GROUP), BLOCK)
        thread_map(add, share_rows(scores.shape[1], n_threads, least), n_threads)

    def tree(self, index: int) -> Tree:
        """One tree, with its cuts in this forest's bins."""
        own = slice(*self.starts[index : index + 2])
        return Tree(self.nodes[own], self.values[:, own], self.right_bins[own], int(self.outputs[index]))


def pack(trees: Sequence[Tree], schema: Schema) -> Forest:
    """Pack trees that may have been grown on different bins."""
    # As bytes, because NumPy joins records field by field, which is slow and drops their alignment.
    nodes = np.frombuffer(bytearray().join(tree.nodes.data for tree in trees), NODE)
    numeric = np.flatnonzero((nodes["left"] > 0) & ~nodes["categorical"] & (nodes["threshold"] > -np.inf))
    numeric = numeric[np.argsort(nodes["column"][numeric], kind="stable")]
    by_column = np.split(numeric, np.searchsorted(nodes["column"][numeric], np.arange(1, schema.n_columns)))
    thresholds = []
    for users in by_column:
        distinct, position = np.unique(nodes["threshold"][users], return_inverse=True)
        nodes["cut"][users] = position + 1
        thresholds.append(distinct)
    return Forest(
        make_bins(schema, dict(enumerate(thresholds))),
        nodes,
        np.concatenate([tree.values for tree in trees] or [np.zeros((1, 0))], axis=1),
        np.concatenate([tree.right_bins for tree in trees] or [np.zeros((0, 0), np.uint8)]),
        np.cumsum([0, *(len(tree.nodes) for tree in trees)]),
        np.array([tree.output for tree in trees], np.int64),
    )


@allocating_kernel
def _add_trees(
    nodes: Array,
    values: Array,
    right_bins: Array,
    starts: Array,
    outputs: Array,
    codes: Array,
    scores: Array,
    first_row: int,
) -> None:
    found, scratch, n_rows = np.empty(BLOCK, np.uint32), np.empty((3, BLOCK), np.uint32), codes.shape[1]
    if _FEWEST_PADDED <= n_rows < GROUP and len(codes) < len(nodes):  # or else padding costs more than it saves
        few, codes = codes, np.zeros((len(codes), GROUP), codes.dtype)
        for column in range(len(codes)):
            for row in range(n_rows):
                codes[column, row] = few[column, row]
    for first in range(0, n_rows, BLOCK):
        leaves, count = found[: min(BLOCK, codes.shape[1] - first)], min(BLOCK, n_rows - first)
        for tree in range(len(outputs)):
            start, stop = starts[tree], starts[tree + 1]
            route_block(nodes[start:stop], right_bins[start:stop], codes, first, count, leaves, scratch)
            for index in range(len(values)):
                target, leaf_values = scores[outputs[tree] + index][first_row + first :], values[index][start:]
                for row in range(count):
                    target[row] += leaf_values[leaves[row]]
