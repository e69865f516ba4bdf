"""Backends own the loops over rows and bins. Every decision is the grower's."""

from typing import Protocol


class Backend(Protocol):
    """What the builder needs from a backend.

    One is made from a binned table, a `Growth`, the array of g and h, shape (n_outputs, n_rows, 2),
    and the row lists, the first of which holds the root's rows.
    """

    def grow(self, first_output: int, n_rows: int) -> None:
        """Drive the grower to a complete tree, for the outputs from `first_output` on."""
