"""Backends own the loops over rows and bins. Every decision is the grower's."""

from typing import Any, Protocol

from jaxboost.tree.growth import Growth
from jaxboost.tree.pruning import Harvest
from jaxboost.tree.sampling import Bag


class Backend(Protocol):
    """What the builder needs from a backend, which holds a binned table and has access to g and h.

    Attributes
    ----------
    n_rows : int
    n_lanes : int
        How many nodes it can expand side by side.
    leaves : array, shape (n_trees, n_rows)
        Each row's leaf in each tree of the round.
    in_bag : array, shape (n_rows,), or None for every row
    """

    n_rows: int
    n_lanes: int
    leaves: Any
    in_bag: Any

    def attach(self, growth: Growth, tree: Harvest) -> None:
        """Use these arrays from now on."""

    def draw(self, bag: Bag) -> None:
        """Set `in_bag`."""

    def grow(self) -> None:
        """Drive the grower to a complete tree. Unless it ran out of nodes, harvest it and fill in `leaves`."""
