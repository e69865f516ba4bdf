"""A tree under construction, as arrays that kernels share."""

from typing import NamedTuple

import numpy as np

from jaxboost.arrays import Array
from jaxboost.backends.cpu.native.jit import inline
from jaxboost.totals import Scale
from jaxboost.tree.tree import NODE

UNLIMITED = 2**31 - 1
NONE = -1
# Indices into `Growth.sums` and `Growth.bounds`
WHOLE, LEFT = 0, 1  # a node, and the left side of its best split
GRADIENTS, HESSIANS = 0, 1
LOWEST, HIGHEST = 0, 1

GROWING_NODE = np.dtype(
    [
        ("parent", np.int64),
        ("depth", np.int64),
        ("seed", np.uint64),  # a hash of the path, so draws do not depend on node numbers
        ("wanted", np.bool_),  # whether the backend should look for a split
        ("explored", np.bool_),  # whether its children's splits are known
        ("slot", np.int64),  # twice the lane that made the node, plus its side
        *((name, NODE[name]) for name in NODE.names or ()),  # last, or Numba takes this for a subtype
    ],
    align=True,
)
POLICY = np.dtype(
    [
        ("max_depth", np.int64),
        ("max_leaves", np.int64),
        ("pre_stopping", np.bool_),
        ("inherits", np.bool_),  # whether the ridge pulls a node towards its parent's value, rather than zero
        ("gamma", np.float64),
        ("reg_alpha", np.float64),
        ("colsample_bytree", np.float64),
        ("colsample_bynode", np.float64),
        ("random_splits", np.float64),
        ("ridge_rows", np.float64),  # these four as in regularisation.Amount
        ("ridge", np.float64),
        ("child_rows", np.float64),
        ("child", np.float64),
        ("max_step", np.float64),
        ("gain_unit", np.float64),
        ("round_seed", np.uint64),
        ("tree", np.int64),  # which of the round's trees to grow
    ],
    align=True,
)
STATE = np.dtype(
    [
        ("scale", np.float64),  # a power of two that multiplies g, h and all that is in their units
        ("gamma", np.float64),
        ("reg_alpha", np.float64),
        ("min_cover", np.float64),
        ("noise_gain", np.float64),  # the mean gain of a random split: ½ Σg² / Σh
        ("has_negative_h", np.bool_),
    ],
    align=True,
)
TALLY = np.dtype(
    [("n_nodes", np.int64), ("n_leaves", np.int64), ("n_open", np.int64), ("out_of_nodes", np.bool_)], align=True
)
OUTPUT = np.dtype(
    [
        ("reg_lambda", np.float64),
        ("cover_per_h", np.float64),  # a child needs Σ H · cover_per_h ≥ min_cover
        ("mean_h", np.float64),
        ("g_rounder", np.float64),  # adding and subtracting these rounds to the exact grid
        ("h_rounder", np.float64),
    ]
)


class Growth(NamedTuple):
    """K is the number of values in a leaf."""

    policy: Array  # POLICY, (1,): what the builder asks for
    sizes: Scale  # of every output of the round
    monotone: Array  # (n_outputs, n_columns) of -1, 0, 1
    interactions: Array  # (n_sets, n_columns): the sets of columns that may share a path
    bias_factors: Array  # (n_columns,): how many times a column of categories must repay its selection bias
    column_order: Array  # (n_columns,): in which they get their random numbers
    state: Array  # STATE, (1,): the policy in this tree's units
    outputs: Array  # OUTPUT, (K,)
    tally: Array  # TALLY, (1,)
    nodes: Array  # GROWING_NODE, (capacity,); a backend writes each wanted node's best split
    sums: Array  # (capacity, 2, K, 2): by node, WHOLE or LEFT, output, and GRADIENTS or HESSIANS
    bounds: Array  # (capacity, K, 2): the LOWEST and HIGHEST leaf value
    right_bins: Array  # (capacity, n_bytes), as in Tree
    open: Array  # (capacity,): a stack of nodes whose split is known but not yet part of the tree
    in_tree: Array  # (n_columns,): the columns drawn for the tree
    allowed: Array  # (2 * n_lanes, n_columns): those that each slot's node may split on
    drawn_cuts: Array  # like `allowed`: the share of the node's H at which a numeric column must be cut, or 0 for any


@inline
def direction_of(growth: Growth, output: int, column: int) -> int:
    """The monotone constraint on one of this tree's outputs."""
    return growth.monotone[growth.policy[0].tree * len(growth.outputs) + output, column]


@inline
def node_limits(growth: Growth, node: int, output: int) -> tuple[float, float, float]:
    """The limits that the formulas take for one output of one node."""
    return growth.state[0].reg_alpha, growth.bounds[node, output, LOWEST], growth.bounds[node, output, HIGHEST]
