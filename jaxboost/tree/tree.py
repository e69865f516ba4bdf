"""A fitted tree."""

from typing import NamedTuple

import numpy as np

from jaxboost.arrays import Array

NODE = np.dtype(
    [
        ("left", np.uint32),  # 0 in a leaf; the right child is left + 1
        ("column", np.uint32),
        ("cut", np.uint32),  # bins up to this one go left
        ("missing_left", np.bool_),
        ("categorical", np.bool_),
        ("threshold", np.float64),  # the cut as a value: smaller ones go left
        ("gain", np.float64),  # before γ
        ("cover", np.float64),  # H, averaged over the outputs
    ],
    align=True,
)


class Tree(NamedTuple):
    """Nodes in breadth-first order, with what each leaf adds to the raw score.

    Attributes
    ----------
    nodes : array of `NODE`, shape (n_nodes,)
    values : array, shape (n_values, n_nodes)
        Added to outputs `output` to `output + n_values - 1`. Zero at a split.
    right_bins : array of uint8, shape (n_nodes, n_bytes)
        At a categorical split, bit b (lowest first) is set when bin b goes right.
    output : int
    """

    nodes: Array
    values: Array
    right_bins: Array
    output: int = 0

    @property
    def is_leaf(self) -> Array:
        """A boolean per node, shape (n_nodes,)."""
        return self.nodes["left"] == 0

    @property
    def outputs(self) -> slice:
        """The outputs that this tree adds to."""
        return slice(self.output, self.output + len(self.values))
