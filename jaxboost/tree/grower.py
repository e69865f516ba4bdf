"""Growth policy: which nodes split, in what order, on which columns and within what bounds.

The grower never sees a row. A backend drives it, through one or more lanes that work side by side::

    plant(growth)
    # find the root's best split, and offer(growth, 0)
    while (node := split_next(growth, lane)) != NONE:
        # partition the node; find the best split of each wanted child, and offer it
"""

from typing import Any

import numpy as np

from jaxboost.native.jit import inline, subroutine
from jaxboost.tree.formulas import leaf_value
from jaxboost.tree.growth import NONE, UNLIMITED, Growth, node_limits
from jaxboost.tree.sampling import scramble, thin
from jaxboost.tree.units import choose_units


@subroutine
def plant(growth: Growth) -> None:
    """Start a new tree, whose root waits for a split."""
    choose_units(growth)
    policy, tally = growth.policy[0], growth.tally[0]
    tally.n_nodes, tally.n_open, tally.out_of_nodes = 1, 0, False
    seed = policy.round_seed + np.uint64(1 + policy.tree)
    for column in range(len(growth.in_tree)):
        growth.in_tree[column] = True
    thin(growth.in_tree, policy.colsample_bytree, seed)
    for output in range(len(growth.outputs)):
        growth.bounds[0, output, 0], growth.bounds[0, output, 1] = -policy.max_step, policy.max_step
    root = growth.nodes[0]
    root.left, root.gain, root.parent, root.depth = 0, 0.0, -1, 0
    root.seed, root.wanted, root.seat = scramble(seed, -2), True, 0
    _allow_columns(growth, root)


@subroutine
def offer(growth: Growth, node: int) -> None:
    """Take in a node's best split. When leaves are rationed, the best of all stays on top."""
    policy, tally, gain = growth.policy[0], growth.tally[0], growth.nodes[node].gain
    if not gain > (growth.state[0].gamma if policy.pre_stopping else 0.0):
        return
    position = tally.n_open
    if policy.max_leaves != UNLIMITED:  # older nodes win ties, rounding aside
        while position and growth.nodes[growth.open[position - 1]].gain >= gain * (1 - 1e-9):
            growth.open[position] = growth.open[position - 1]
            position -= 1
    growth.open[position] = node
    tally.n_open += 1


@subroutine
def split_next(growth: Growth, lane: int) -> int:
    """Make a split, and return its node, or NONE. The lane's last children must have been offered.

    Rationed leaves have one lane. Otherwise order cannot change the tree, so a lane goes deep into
    its own subtree, which keeps few histograms alive, and then takes the oldest node of another.
    """
    tally = growth.tally[0]
    tally.out_of_nodes |= tally.n_open > 0 and _has_room(growth) and tally.n_nodes + 2 > len(growth.nodes)
    if tally.out_of_nodes or not _has_room(growth):
        tally.n_open = 0
    if not tally.n_open:
        return NONE
    tally.n_open -= 1
    position = tally.n_open
    while position and growth.nodes[growth.open[position]].seat // 2 != lane:
        position -= 1
    node = growth.open[position]
    for later in range(position, tally.n_open):
        growth.open[later] = growth.open[later + 1]
    _split(growth, node, lane)
    return node


@inline
def _has_room(growth: Growth) -> bool:
    return (growth.tally[0].n_nodes + 1) // 2 < growth.policy[0].max_leaves


@subroutine
def _split(growth: Growth, node: int, lane: int) -> None:
    tally, parent, sums = growth.tally[0], growth.nodes[node], growth.sums
    left = tally.n_nodes
    parent.left = left
    tally.n_nodes += 2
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
        child.seed, child.seat = scramble(parent.seed, -3 - side), 2 * lane + side
        may_split = child.depth < growth.policy[0].max_depth and _has_room(growth)
        child.wanted = may_split and cover >= 2 * growth.state[0].min_cover
        if child.wanted:
            _allow_columns(growth, child)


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
    allowed, in_tree = growth.allowed[node.seat], growth.in_tree
    for column in range(len(allowed)):
        allowed[column] = in_tree[column] and len(growth.interactions) == 0
    for index in range(len(growth.interactions)):
        together, ancestor = growth.interactions[index], node.parent
        while ancestor >= 0 and together[growth.nodes[ancestor].column]:
            ancestor = growth.nodes[ancestor].parent
        if ancestor < 0:  # the set holds every column on the path
            for column in range(len(allowed)):
                allowed[column] |= together[column] and in_tree[column]
    if growth.policy[0].colsample_bynode < 1:
        thin(allowed, growth.policy[0].colsample_bynode, node.seed)
