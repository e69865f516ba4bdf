"""Ordering a node's categories, so that the numeric scan can split them."""

from jaxboost.arrays import Array
from jaxboost.native.instructions import never_inline, signed
from jaxboost.native.jit import inline, subroutine
from jaxboost.tree.backends.cpu.workspace import Scratch
from jaxboost.tree.growth import Growth
from jaxboost.tree.splits import NEARLY, category_key


@subroutine
def sort_categories(growth: Growth, histogram: Array, start: int, n_bins: int, scratch: Scratch) -> int:
    """Sort the bins present by their mean gradient, and return how many there are.

    Leaves the bins in `scratch.order` and their running sums in `scratch.floats[3:]`.
    """
    never_inline()
    n_present = 0
    for code in range(n_bins):
        present = False
        for output in range(len(histogram)):
            g, h = _own_sums(histogram[output][start:], code)
            present |= (g != 0) | (h != 0)
        scratch.order[n_present] = code
        n_present += present
    order, keys, widest = scratch.order[: max(n_present, 1)], scratch.floats[0], -1.0
    for output in range(len(histogram)):
        cells, trial, spread = histogram[output][start:], scratch.floats[1], 0.0
        G, H = cells[2 * n_bins - 2], cells[2 * n_bins - 1]
        for code in order:
            g, h = _own_sums(cells, signed(code))
            trial[code], part = category_key(g, h, G, H, growth.outputs[output].mean_h, n_present)
            spread += part
        if spread * NEARLY > widest:
            widest = spread
            for code in order:
                keys[code] = trial[code]
    _shell_sort(order, keys)
    for output in range(len(histogram)):
        running, G, H = scratch.floats[3 + output], 0.0, 0.0
        for position in range(len(order)):
            g, h = _own_sums(histogram[output][start:], signed(order[position]))
            G, H = G + g, H + h
            running[2 * position], running[2 * position + 1] = G, H
    return len(order)


@inline
def _own_sums(cells: Array, code: int) -> tuple[float, float]:
    if code == 0:
        return cells[0], cells[1]
    return cells[2 * code] - cells[2 * code - 2], cells[2 * code + 1] - cells[2 * code - 1]


@inline
def _shell_sort(order: Array, keys: Array) -> None:
    """Sort in place; NumPy's sorts allocate, which these kernels cannot."""
    gap = len(order)
    while gap > 1:
        gap = gap // 3 + 1 if gap > 2 else 1
        for position in range(gap, len(order)):
            code, at = order[position], position
            while at >= gap and (keys[order[at - gap]], order[at - gap]) > (keys[code], code):
                order[at] = order[at - gap]
                at -= gap
            order[at] = code
