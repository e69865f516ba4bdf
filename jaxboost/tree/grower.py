"""Growth policy: which nodes split, in what order, on which columns and within what bounds.

The grower never sees a row. A backend drives it, through one or more lanes that work side by side::

    plant(growth)
    # find the root's best split
    take_in(growth, NONE)
    while (node := split_next(growth, lane)) != NONE:
        # partition the node, and find the best split of each wanted child
        take_in(growth, node)

Rationed leaves go to the best splits, in order. Lanes may try the runners-up meanwhile, but a
split counts only once it is the best, so the tree does not depend on the lanes.
"""

from typing import Any

import numpy as np

from jaxboost.backends.cpu.native.instructions import signed
from jaxboost.backends.cpu.native.jit import inline, subroutine
from jaxboost.tree.formulas import leaf_value
from jaxboost.tree.growth import (
    GRADIENTS,
    HESSIANS,
    HIGHEST,
    LEFT,
    LOWEST,
    NONE,
    UNLIMITED,
    WHOLE,
    Growth,
    direction_of,
    node_limits,
)
from jaxboost.tree.sampling import scramble, thin, uniform
from jaxboost.tree.splits import NEARLY
from jaxboost.tree.units import choose_units


@subroutine
def plant(growth: Growth) -> None:
    """Start a new tree, whose root waits for a split."""
    choose_units(growth)
    policy, tally = growth.policy[0], growth.tally[0]
    tally.n_nodes, tally.n_leaves, tally.n_open, tally.out_of_nodes = 1, 1, 0, False
    seed = policy.round_seed + np.uint64(1 + policy.tree)
    for column in range(len(growth.in_tree)):
        growth.in_tree[column] = True
    thin(growth.in_tree, growth.column_order, policy.colsample_bytree, seed)
    for output in range(len(growth.outputs)):
        growth.bounds[0, output, LOWEST], growth.bounds[0, output, HIGHEST] = -policy.max_step, policy.max_step
    root = growth.nodes[0]
    root.left, root.gain, root.parent, root.depth, root.explored = 0, 0.0, NONE, 0, False
    root.seed, root.wanted, root.slot = scramble(seed, -2), True, 0
    _allow_columns(growth, root)


@subroutine
def take_in(growth: Growth, parent: int) -> None:
    """Note that the best splits of a node's children have been found, or the root's if it is NONE."""
    nodes, tally = growth.nodes, growth.tally[0]
    if parent == NONE:
        _offer(growth, signed(0))  # a literal would be compiled separately
    elif not _is_rationed(growth):
        _keep_split(growth, parent)
    else:
        nodes[parent].explored = True
        while tally.n_open and _room(growth) and nodes[growth.open[tally.n_open - 1]].explored:
            tally.n_open -= 1
            _keep_split(growth, growth.open[tally.n_open])


@subroutine
def next_position(growth: Growth, lane: int) -> int:
    """Where in `open` the next node for a lane is, or NONE."""
    tally = growth.tally[0]
    if tally.out_of_nodes or not tally.n_open:
        return NONE
    for position in range(tally.n_open - 1, max(tally.n_open - _room(growth), 0) - 1, -1):
        node = growth.nodes[growth.open[position]]
        # Where order cannot change the tree, a lane goes deep into its own subtree, which keeps few histograms alive.
        if node.left == 0 if _is_rationed(growth) else node.slot // 2 == lane:
            return position
    return NONE if _is_rationed(growth) else 0


@subroutine
def split_next(growth: Growth, lane: int) -> int:
    """Make a split, and return its node, or NONE. The lane's last node must have been taken in."""
    tally, position = growth.tally[0], next_position(growth, lane)
    tally.out_of_nodes |= position != NONE and tally.n_nodes + 2 > len(growth.nodes)
    if position == NONE or tally.out_of_nodes:
        return NONE
    node = growth.open[position]
    if not _is_rationed(growth):
        tally.n_open -= 1
        for later in range(position, tally.n_open):
            growth.open[later] = growth.open[later + 1]
    _split(growth, node, lane)
    return node


@inline
def _is_rationed(growth: Growth) -> bool:
    return growth.policy[0].max_leaves != UNLIMITED


@inline
def _room(growth: Growth) -> int:
    return growth.policy[0].max_leaves - growth.tally[0].n_leaves


@inline
def _keep_split(growth: Growth, node: int) -> None:
    growth.tally[0].n_leaves += 1
    for side in range(2):
        _offer(growth, signed(growth.nodes[node].left) + side)


@subroutine
def _offer(growth: Growth, node: int) -> None:
    """Open a node if its split is worth making. With rationed leaves, the best stays on top."""
    tally, gain = growth.tally[0], growth.nodes[node].gain
    if not gain > (growth.state[0].gamma if growth.policy[0].pre_stopping else 0.0):
        return
    position = tally.n_open
    # Older nodes win ties, rounding aside.
    while _is_rationed(growth) and position and growth.nodes[growth.open[position - 1]].gain >= gain * NEARLY:
        growth.open[position] = growth.open[position - 1]
        position -= 1
    growth.open[position] = node
    tally.n_open += 1


@subroutine
def _split(growth: Growth, node: int, lane: int) -> None:
    tally, parent, sums = growth.tally[0], growth.nodes[node], growth.sums
    left = tally.n_nodes
    parent.left = left
    tally.n_nodes += 2
    for output in range(len(growth.outputs)):
        for part in range(2):
            sums[left, WHOLE, output, part] = sums[node, LEFT, output, part]
            sums[left + 1, WHOLE, output, part] = sums[node, WHOLE, output, part] - sums[node, LEFT, output, part]
        _bound_children(growth, node, output)
    for side in range(2):
        cover = 0.0
        for output in range(len(growth.outputs)):
            cover += sums[left + side, WHOLE, output, HESSIANS] * growth.outputs[output].cover_per_h
        child = growth.nodes[left + side]
        child.left, child.gain, child.parent, child.depth, child.explored = 0, 0.0, node, parent.depth + 1, False
        child.seed, child.slot = scramble(parent.seed, -3 - side), 2 * lane + side
        may_split = child.depth < growth.policy[0].max_depth and _room(growth) > 1
        child.wanted = may_split and cover >= 2 * growth.state[0].min_cover
        if child.wanted:
            _allow_columns(growth, child)


@inline
def _bound_children(growth: Growth, node: int, output: int) -> None:
    """Below a monotone split, keep each side to its own side of the children's midpoint."""
    left, direction = np.int64(growth.nodes[node].left), direction_of(growth, output, growth.nodes[node].column)
    limits, reg_lambda, middle = node_limits(growth, node, output), growth.outputs[output].reg_lambda, 0.0
    for child in range(left, left + 2):
        growth.bounds[child, output, LOWEST], growth.bounds[child, output, HIGHEST] = limits[1], limits[2]
        G, H = growth.sums[child, WHOLE, output, GRADIENTS], growth.sums[child, WHOLE, output, HESSIANS]
        middle += leaf_value(G, H, reg_lambda, limits) / 2
    if direction:
        growth.bounds[left + (direction < 0), output, HIGHEST] = middle
        growth.bounds[left + (direction > 0), output, LOWEST] = middle


@subroutine
def _allow_columns(growth: Growth, node: Any) -> None:
    allowed, in_tree = growth.allowed[node.slot], growth.in_tree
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
        thin(allowed, growth.column_order, growth.policy[0].colsample_bynode, node.seed)
    if growth.policy[0].random_splits:
        is_random = uniform(node.seed, -5) < growth.policy[0].random_splits
        for turn, column in enumerate(growth.column_order):
            growth.drawn_cuts[node.slot, column] = is_random * uniform(node.seed, len(allowed) + turn)
