"""From a finished growth to a compact tree."""

import numpy as np

from jaxboost.arrays import Array
from jaxboost.native.jit import kernel
from jaxboost.tree.formulas import leaf_value
from jaxboost.tree.grower import Growth, node_limits


@kernel
def prune(growth: Growth) -> int:
    """Undo splits that gain no more than γ, from the bottom up; return the nodes left."""
    nodes, n_kept = growth.nodes, growth.state[0].n_nodes
    for index in range(n_kept - 1, -1, -1):
        node, left = nodes[index], np.int64(nodes[index].left)
        if left and node.gain <= growth.state[0].gamma and nodes[left].left == 0 and nodes[left + 1].left == 0:
            node.left = 0
            n_kept -= 2
    return n_kept


@kernel
def harvest(
    growth: Growth, edges: Array, edge_starts: Array, nodes: Array, values: Array, sums: Array, right_bins: Array
) -> None:
    """Copy the tree into zeroed arrays in breadth-first order, with its Newton leaves.

    `values` has shape (K, n_nodes), and `sums`, the leaves' G and H, (2, K, n_nodes).
    """
    queue, n_queued, scale = growth.open, 1, growth.state[0].scale
    queue[0] = 0
    for index in range(len(nodes)):
        source = queue[index]
        grown, node = growth.nodes[source], nodes[index]
        for output in range(len(values)):
            G, H = growth.sums[source, 0, output, 0], growth.sums[source, 0, output, 1]
            node.cover += H / scale / len(values)
            if grown.left == 0:
                sums[0, output, index], sums[1, output, index] = G / scale, H / scale
                values[output, index] = leaf_value(
                    G, H, growth.outputs[output].reg_lambda, node_limits(growth, source, output)
                )
        if grown.left == 0:
            continue
        node.left, node.column, node.gain = n_queued, grown.column, grown.gain / scale
        node.missing_left, node.categorical = grown.missing_left, grown.categorical
        if grown.categorical:
            for byte in range(right_bins.shape[1]):
                right_bins[index, byte] = growth.right_bins[source, byte]
        else:
            node.cut, node.threshold = grown.cut, edges[edge_starts[grown.column] + grown.cut]
        queue[n_queued], queue[n_queued + 1] = grown.left, grown.left + 1
        n_queued += 2
