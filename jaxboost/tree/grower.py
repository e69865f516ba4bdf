"""Growth policy: which nodes split, in what order, on which columns and within what bounds.

The grower never sees a row. A backend drives it::

    plant(growth)
    # find the root's best split
    while next_batch(growth):
        # partition the nodes in growth.batch; find the best split of each wanted child
"""

from typing import Any, NamedTuple

import numpy as np

from jaxboost.arrays import Array
from jaxboost.native.jit import inline, subroutine
from jaxboost.tree.formulas import leaf_value
from jaxboost.tree.sampling import scramble, thin
from jaxboost.tree.tree import NODE

UNLIMITED = 2**31 - 1

GROWING_NODE = np.dtype(
    [
        ("parent", np.int64),
        ("depth", np.int64),
        ("seed", np.uint64),  # a hash of the path, so draws do not depend on node numbers
        ("wanted", np.bool_),  # whether the backend should look for a split
        ("lane", np.int64),  # the node's row of `Growth.allowed`
        *((name, NODE[name]) for name in NODE.names or ()),  # last, or Numba takes this for a subtype
    ],
    align=True,
)
STATE = np.dtype(
    [
        ("max_depth", np.int64),
        ("max_leaves", np.int64),
        ("pre_stopping", np.bool_),
        ("scale", np.float64),  # a power of two that multiplies g, h and all that is in their units
        ("gamma", np.float64),
        ("reg_alpha", np.float64),
        ("max_step", np.float64),
        ("min_cover", np.float64),
        ("colsample_bytree", np.float64),
        ("colsample_bynode", np.float64),
        ("seed", np.uint64),
        ("n_nodes", np.int64),
        ("n_open", np.int64),
        ("n_batch", np.int64),
        ("out_of_nodes", np.bool_),
    ],
    align=True,
)
OUTPUT = np.dtype(
    [
        ("reg_lambda", np.float64),
        ("cover_per_h", np.float64),  # a child needs Σ H · cover_per_h ≥ min_cover
        ("mean_h", np.float64),
        ("noise_gain", np.float64),  # the mean gain of a random split: ½ Σg² / Σh
        ("g_rounder", np.float64),  # adding and subtracting these rounds to the exact grid
        ("h_rounder", np.float64),
    ]
)


class Growth(NamedTuple):
    """A tree under construction. K is the number of values in a leaf."""

    state: Array  # STATE, (1,)
    outputs: Array  # OUTPUT, (K,)
    nodes: Array  # GROWING_NODE, (capacity,); a backend writes each wanted node's best split
    sums: Array  # (capacity, 2, K, 2): (G, H) of the node, and of its best split's left side
    bounds: Array  # (capacity, K, 2): the lowest and highest leaf value
    right_bins: Array  # (capacity, n_bytes), as in Tree
    open: Array  # (capacity,): a stack of nodes whose split is known but not yet made
    batch: Array  # (max_batch,): the nodes just split
    allowed: Array  # (1 + 2 * max_batch, n_columns): the tree's columns, then each lane's
    monotone: Array  # (n_columns,) of -1, 0, 1
    interactions: Array  # (n_sets, n_columns): the sets of columns that may share a path


@inline
def node_limits(growth: Growth, node: int, output: int) -> tuple[float, float, float]:
    """The limits that the formulas take for one output of one node."""
    return growth.state[0].reg_alpha, growth.bounds[node, output, 0], growth.bounds[node, output, 1]


@subroutine
def plant(growth: Growth) -> None:
    """Start a new tree, whose root waits for a split."""
    state = growth.state[0]
    state.n_nodes, state.n_open, state.n_batch, state.out_of_nodes = 1, 0, 0, False
    for column in range(growth.allowed.shape[1]):
        growth.allowed[0, column] = True
    thin(growth.allowed[0], state.colsample_bytree, state.seed)
    for output in range(len(growth.outputs)):
        growth.bounds[0, output, 0], growth.bounds[0, output, 1] = -state.max_step, state.max_step
    root = growth.nodes[0]
    root.left, root.gain, root.parent, root.depth = 0, 0.0, -1, 0
    root.seed, root.wanted, root.lane = scramble(state.seed, -2), True, 1
    _allow_columns(growth, root)


@subroutine
def next_batch(growth: Growth) -> int:
    """Take in the splits just found, make the next ones, and return how many were made."""
    state = growth.state[0]
    for node in range(max(0, state.n_nodes - max(1, 2 * state.n_batch)), state.n_nodes):
        if growth.nodes[node].gain > (state.gamma if state.pre_stopping else 0.0):
            _push(growth, node)
    state.n_batch = 0
    while state.n_open and state.n_batch < len(growth.batch) and _has_room(state):
        if state.n_nodes + 2 > len(growth.nodes):
            state.out_of_nodes = True
            return 0
        state.n_open -= 1
        _split(growth, growth.open[state.n_open])
    return state.n_batch


@inline
def _has_room(state: Any) -> bool:
    return (state.n_nodes + 1) // 2 < state.max_leaves


@inline
def _push(growth: Growth, node: int) -> None:
    """Keep the best split on top when leaves are rationed.

    Otherwise order cannot change the tree, and going deep first keeps few histograms alive.
    """
    state, position = growth.state[0], growth.state[0].n_open
    if state.max_leaves != UNLIMITED:
        gain = growth.nodes[node].gain * (1 - 1e-9)  # older nodes win ties, rounding aside
        while position and growth.nodes[growth.open[position - 1]].gain >= gain:
            growth.open[position] = growth.open[position - 1]
            position -= 1
    growth.open[position] = node
    state.n_open += 1


@subroutine
def _split(growth: Growth, node: int) -> None:
    state, parent, sums = growth.state[0], growth.nodes[node], growth.sums
    left = state.n_nodes
    parent.left = left
    state.n_nodes += 2
    for output in range(len(growth.outputs)):
        for part in range(2):
            sums[left, 0, output, part] = sums[node, 1, output, part]
            sums[left + 1, 0, output, part] = sums[node, 0, output, part] - sums[node, 1, output, part]
        _bound_children(growth, node, output)
    for side in range(2):
        cover = 0.0
        for output in range(len(growth.outputs)):
            cover += sums[left + side, 0, output, 1] * growth.outputs[output].cover_per_h
        child = growth.nodes[left + side]
        child.left, child.gain, child.parent, child.depth = 0, 0.0, node, parent.depth + 1
        child.seed, child.lane = scramble(parent.seed, -3 - side), 1 + 2 * state.n_batch + side
        child.wanted = child.depth < state.max_depth and _has_room(state) and cover >= 2 * state.min_cover
        if child.wanted:
            _allow_columns(growth, child)
    growth.batch[state.n_batch] = node
    state.n_batch += 1


@inline
def _bound_children(growth: Growth, node: int, output: int) -> None:
    """Below a monotone split, keep each side to its own side of the children's midpoint."""
    left, direction = np.int64(growth.nodes[node].left), growth.monotone[growth.nodes[node].column]
    limits, reg_lambda, middle = node_limits(growth, node, output), growth.outputs[output].reg_lambda, 0.0
    for child in range(left, left + 2):
        growth.bounds[child, output, 0], growth.bounds[child, output, 1] = limits[1], limits[2]
        middle += leaf_value(growth.sums[child, 0, output, 0], growth.sums[child, 0, output, 1], reg_lambda, limits) / 2
    if direction:
        growth.bounds[left + (direction < 0), output, 1] = middle
        growth.bounds[left + (direction > 0), output, 0] = middle


@subroutine
def _allow_columns(growth: Growth, node: Any) -> None:
    allowed, in_tree = growth.allowed[node.lane], growth.allowed[0]
    for column in range(len(allowed)):
        allowed[column] = in_tree[column] and len(growth.interactions) == 0
    for index in range(len(growth.interactions)):
        together, ancestor = growth.interactions[index], node.parent
        while ancestor >= 0 and together[growth.nodes[ancestor].column]:
            ancestor = growth.nodes[ancestor].parent
        if ancestor < 0:  # the set holds every column on the path
            for column in range(len(allowed)):
                allowed[column] |= together[column] and in_tree[column]
    if growth.state[0].colsample_bynode < 1:
        thin(allowed, growth.state[0].colsample_bynode, node.seed)
