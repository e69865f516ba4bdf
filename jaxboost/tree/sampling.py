"""Random rows and columns, drawn by hashing, so that no draw depends on the order of work."""

import hashlib
import zlib
from typing import Any, NamedTuple

import numpy as np

from jaxboost.arrays import Array
from jaxboost.backends.cpu.native.instructions import signed
from jaxboost.backends.cpu.native.jit import formula, inline, kernel, subroutine, where
from jaxboost.backends.cpu.native.sharing import Team, part_of, share
from jaxboost.cluster import Cluster

_SWAPS = 5
_SAMPLED_ROWS = 2**14


@inline
def scramble(seed: Any, index: Any) -> np.uint64:
    """Return number `index` of the SplitMix64 stream that starts at `seed`."""
    bits = np.uint64(seed) + np.uint64(index + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inline
def uniform(seed: Any, index: Any) -> float:
    """The same, as a number in [0, 1)."""
    return np.int64(scramble(seed, index) >> np.uint64(11)) * 2.0**-53


@subroutine
def thin(chosen: Array, order: Array, kept: float, seed: Any) -> None:
    """Clear random entries of a boolean array until the share `kept` of them, and at least one, remain."""
    available = 0
    for index in range(len(chosen)):
        available += chosen[index]
    wanted = max(1, int(kept * available + 0.5))
    for turn, index in enumerate(order):
        if chosen[index]:
            keep = bool(uniform(seed, turn) * available < wanted)
            chosen[index] = keep
            wanted -= keep
            available -= 1


def order_by_content(by_column: Array, cluster: Cluster) -> Array:
    """An order in which to draw for the columns that does not depend on where they stand in the table."""
    sample = np.ascontiguousarray(cluster.sample(by_column.T, _SAMPLED_ROWS).T)
    return np.argsort([zlib.crc32(column) for column in sample], kind="stable")


class Bag(NamedTuple):
    """A sample of exactly `size` rows: those that a shuffle puts first. No row needs to know of another."""

    n_rows: int
    size: int
    turn: int
    pivots: Array  # (_SWAPS,)
    multipliers: Array

    @classmethod
    def draw(cls, n_rows: int, kept: float, seed: int) -> Bag:
        """A random bag, with the share `kept` of the rows."""
        return cls.from_bits(n_rows, max(1, int(kept * n_rows + 0.5)), random_bits(seed))

    @classmethod
    def from_bits(cls, n_rows: Any, size: Any, bits: Any) -> Bag:
        """The bag that some `random_bits` stand for."""
        places = bits[_SWAPS:] * n_rows >> 32
        return cls(n_rows, size, places[0], places[1:], bits[:_SWAPS] | 1)


def random_bits(seed: int) -> Array:
    """As many random 32-bit numbers as a bag takes."""
    return np.frombuffer(hashlib.shake_128(b"%d" % seed).digest(8 * _SWAPS + 4), "<u4").astype(np.int64)


def round_seed(seed: int, round_index: int) -> int:
    """The seed of one round's draws."""
    return (seed << 31) + (round_index << 13)


@formula
def is_drawn(bag: Bag, row: Any) -> Any:
    """Rotate the rows, and shuffle by swap-or-not: mirror them about a pivot, and swap each pair or not by its hash."""
    row = where(row < bag.turn, row - bag.turn + bag.n_rows, row - bag.turn)
    for swap in range(_SWAPS):
        partner = bag.pivots[swap] - row
        partner = where(partner < 0, partner + bag.n_rows, partner)
        pair_hash = (where(partner > row, partner, row) & 0xFFFFFFFF) * (bag.multipliers[swap] & 0xFFFFFFFF)
        row = where(pair_hash & 0x80000000 != 0, partner, row)
    return row < bag.size


@kernel
def mark_rows(bag: Bag, in_bag: Array, n_parts: int, team: Team) -> None:
    """Mark the rows drawn."""
    for part in share(team, n_parts):
        own = part_of(len(in_bag), part, n_parts)
        marks = in_bag[own]
        for row in range(len(marks)):
            marks[row] = is_drawn(bag, own.start + row)


@inline
def list_rows(in_bag: Array, rows: Array) -> int:
    """List the marked rows, or all if `in_bag` is empty, at the front of `rows`. Return how many that is."""
    if not len(in_bag):
        for row in range(len(rows)):
            rows[row] = row
        return len(rows)
    size = np.uint64(0)
    for row in range(len(rows)):
        rows[size] = row
        size += np.uint64(in_bag[row])
    return signed(size)
