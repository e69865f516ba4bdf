"""The processes that share a fit. Their rows count as one table, in the order of the processes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from jaxboost.arrays import Array
from jaxboost.errors import FitError

Item = TypeVar("Item")


class Cluster:
    """One process alone, and the base of several. Every process must make the same calls, in the same order."""

    index, size = 0, 1

    def gather(self, item: Item) -> list[Item]:
        """Every process's item."""
        return [item]

    def total(self, part: Any) -> Any:
        """The sum of every process's part."""
        return sum(self.gather(part))

    def locate(self, n_own_rows: int) -> tuple[int, int]:
        """The number of this process's first row, and of rows in all."""
        counts = self.gather(n_own_rows)
        return sum(counts[: self.index]), sum(counts)

    def sample(self, own_rows: Array, most: int) -> Array:
        """At most `most` evenly spaced rows of the whole table."""
        first, n_rows = self.locate(len(own_rows))
        stride = -(-n_rows // most)
        return np.concatenate(self.gather(own_rows[-first % stride :: stride]))

    def require_same(self, **items: Any) -> None:
        """Refuse to go on unless the processes agree on each item."""
        first, *others = self.gather(items)
        for index, other in enumerate(others, 1):
            if name := next((name for name in first if other[name] != first[name]), None):
                raise ValueError(
                    f"Process 0 has {name}={first[name]} but process {index} has {other[name]}. "
                    "Every process must make the same call, each with its own rows."
                )

    @contextmanager
    def together(self) -> Iterator[None]:
        """Run a block that calls on no other process. If it fails in one process, it fails in all."""
        try:
            yield
        except BaseException as error:
            self.gather(f"{type(error).__name__}: {error}")
            raise
        for index, failure in enumerate(self.gather("")):
            if failure:
                raise FitError(f"Process {index} stopped with {failure}")


ALONE = Cluster()
