"""Random rows and columns, drawn by hashing, so that no draw depends on the order of work."""

from typing import Any

import numpy as np

from jaxboost.arrays import Array
from jaxboost.native.instructions import signed
from jaxboost.native.jit import inline, kernel, subroutine


@inline
def scramble(seed: Any, index: Any) -> np.uint64:
    """Return number `index` of the SplitMix64 stream that starts at `seed`."""
    bits = np.uint64(seed) + np.uint64(index + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@subroutine
def thin(chosen: Array, share: float, seed: Any) -> None:
    """Clear random entries of a boolean array until `share` of them, and at least one, remain."""
    available = 0
    for index in range(len(chosen)):
        available += chosen[index]
    wanted = max(1, int(share * available + 0.5))
    for index in range(len(chosen)):
        if chosen[index]:
            draw = np.int64(scramble(seed, index) >> np.uint64(11)) * 2.0**-53
            keep = bool(draw * available < wanted)
            chosen[index] = keep
            wanted -= keep
            available -= 1


@kernel
def draw_rows(in_bag: Array, share: float, seed: int) -> None:
    """Mark a sample of the rows."""
    for row in range(len(in_bag)):
        in_bag[row] = True
    thin(in_bag, share, seed)


@kernel
def list_rows(in_bag: Array | None, rows: Array) -> int:
    """List the sample, or else every row, at the front of `rows`, and return how many that is."""
    size = np.uint64(0)
    for row in range(len(rows)):
        rows[size] = row
        size += np.uint64(True if in_bag is None else in_bag[row])
    return signed(size)
