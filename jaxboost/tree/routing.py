"""Sending binned rows down a tree."""

from typing import Any

import numpy as np

from jaxboost.arrays import Array
from jaxboost.data.binning import share_rows
from jaxboost.native.instructions import signed
from jaxboost.native.jit import allocating_kernel, inline, subroutine
from jaxboost.native.threads import thread_map
from jaxboost.tree.tree import Tree

BLOCK = 1024
_FEW_ROWS = 32
_SWEPT_NODES = 255  # their numbers fit a byte


@inline
def above_cut(code: Any, cut: Any, missing_left: bool) -> bool:
    """Whether a bin goes right at a numeric split. Bin 0 holds the missing values."""
    # Where missing values go right, the cut is at least 1, and subtracting 1 wraps them to the top.
    kind, shift = type(code), not missing_left
    return kind(code - shift) > kind(cut - shift)


@inline
def goes_right(code: Any, node: Any, right_bins: Array) -> bool:
    """Whether a bin goes right at a split of either kind."""
    if node.categorical:
        return (right_bins[code >> 3] >> (code & 7)) & 1 == 1
    return above_cut(code, node.cut, node.missing_left)


@subroutine
def _sweep(nodes: Array, right_bins: Array, codes: Array, start: int, at: Array) -> None:
    """Visit each split near the top once, and compare all rows with it, dozens per instruction."""
    for row in range(len(at)):
        at[row] = 0
    for index in range(min(len(nodes), _SWEPT_NODES)):
        node = nodes[index]
        if node.left == 0 or node.left >= _SWEPT_NODES:
            continue
        column = codes[node.column][start : start + len(at)]
        here, left, right = np.uint8(index), np.uint8(node.left), np.uint8(node.left + 1)
        if node.categorical and right_bins.shape[1] <= 8:  # the set fits one word, so this vectorises
            word = np.uint64(0)
            for byte in range(right_bins.shape[1]):
                word |= np.uint64(right_bins[index, byte]) << np.uint64(8 * byte)
            for row in range(len(at)):
                child = right if (word >> np.uint64(column[row] & 63)) & np.uint64(1) else left
                at[row] = child if at[row] == here else at[row]
            continue
        if node.categorical:
            for row in range(len(at)):
                if at[row] == here:
                    at[row] = left + goes_right(column[row], node, right_bins[index])
            continue
        cut, missing_left = codes.dtype.type(node.cut), node.missing_left
        for row in range(len(at)):
            child = right if above_cut(column[row], cut, missing_left) else left
            at[row] = child if at[row] == here else at[row]


@subroutine
def _descend(nodes: Array, right_bins: Array, codes: Array, start: int, at: Array, moving: Array) -> None:
    """Move every unfinished row down one level at a time, so that their loads overlap."""
    n_moving = 0
    for row in range(len(at)):
        moving[n_moving] = row
        n_moving += nodes[at[row]].left != 0
    while n_moving:
        still_moving = np.uint64(0)
        for position in range(n_moving):
            row = moving[position]
            node = nodes[at[row]]
            code = codes[node.column, np.uint64(start) + row]
            child = np.uint32(node.left + goes_right(code, node, right_bins[at[row]]))
            at[row], moving[still_moving] = child, row
            still_moving += np.uint64(nodes[child].left != 0)
        n_moving = signed(still_moving)


@subroutine
def route_block(nodes: Array, right_bins: Array, codes: Array, start: int, leaves: Array, scratch: Array) -> None:
    """Fill `leaves` (at most `BLOCK`) with the leaf of each row from `start` on."""
    at, is_swept = scratch.view(np.uint8)[: len(leaves)], len(leaves) >= _FEW_ROWS
    if is_swept:
        _sweep(nodes, right_bins, codes, start, at)
    for row in range(len(leaves)):
        leaves[row] = at[row] if is_swept else 0
    if not is_swept or len(nodes) > _SWEPT_NODES:
        _descend(nodes, right_bins, codes, start, leaves, scratch)


def find_leaves(tree: Tree, by_column: Array, leaves: Array, n_threads: int) -> None:
    """Fill `leaves`, shape (n_rows,), with each binned row's leaf."""
    thread_map(
        lambda rows: _route(tree.nodes, tree.right_bins, by_column, rows.start, rows.stop, leaves),
        share_rows(len(leaves), n_threads, least=50_000),
        n_threads,
    )


@allocating_kernel
def _route(nodes: Array, right_bins: Array, codes: Array, start: int, stop: int, leaves: Array) -> None:
    """Fill `leaves[start:stop]` from `codes`, shape (n_columns, n_rows)."""
    scratch = np.empty(BLOCK, np.uint32)
    for first in range(start, stop, BLOCK):
        route_block(nodes, right_bins, codes, first, leaves[first : min(first + BLOCK, stop)], scratch)
