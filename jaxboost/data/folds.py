"""Dividing rows into those to train on and those to hold out."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from jaxboost.arrays import Array
from jaxboost.data.dataset import Dataset
from jaxboost.settings import integer

Fold = tuple[Array, Array]  # indices of the training rows and of the held-out rows

_MOST_CLASSES = 1000


def make_folds(rows: Dataset, cv: Any, seed: int | None) -> list[Fold]:
    """Read `cv`: a number of folds, a scikit-learn splitter, or pairs of indices into the rows that the user gave."""
    if isinstance(cv, Integral):
        if not integer(2, n_units(rows)).accepts(cv):
            raise ValueError(f"cv must be an integer from 2 to the {n_units(rows)} rows or groups, not {cv!r}.")
        fold_of_row = _deal(rows, np.arange(n_units(rows)) % int(cv), seed)
        return [(np.flatnonzero(fold_of_row != fold), np.flatnonzero(fold_of_row == fold)) for fold in range(int(cv))]
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise TypeError(f"cv must be a number of folds, a scikit-learn splitter or a list of index pairs, not {cv!r}.")
    place = (np.cumsum(rows.is_kept) - 1).clip(0)  # a row of zero weight stands in as a copy of its neighbour
    if hasattr(cv, "split"):
        groups = rows.targets.groups
        cv = cv.split(np.zeros((len(place), 1)), rows.targets.y[place], None if groups is None else groups[place])
    if not (folds := [_read_pair(pair, rows.is_kept, place) for pair in cv]):
        raise ValueError("cv has no folds. If it is a generator that has been used up, pass list(...) of it.")
    return folds


def hold_out(rows: Dataset, share: float, seed: int | None) -> Fold:
    """One split, which holds out about `share` of the rows or groups, or so many if it is an integer."""
    count = n_units(rows)
    if not (count > 1 and 0 < share < (count if isinstance(share, Integral) else 1)):
        raise ValueError(f"Holding out {share!r} needs a share in (0, 1) or a count, and two or more rows or groups.")
    n_held = int(share) if isinstance(share, Integral) else min(max(round(share * count), 1), count - 1)
    turns = np.zeros(count, bool)
    turns[np.linspace(0, count, n_held, endpoint=False).astype(int)] = True
    is_held = _deal(rows, turns, seed)
    return np.flatnonzero(~is_held), np.flatnonzero(is_held)


def n_units(rows: Dataset) -> int:
    """How many groups there are, or else rows."""
    return len(rows) if rows.targets.groups is None else int(rows.targets.groups.max()) + 1


def _deal(rows: Dataset, turns: Array, seed: int | None) -> Array:
    """Deal `turns` to shuffled groups or rows. Where labels recur, as classes do, each gets its share of every turn."""
    y, groups = rows.targets.y, rows.targets.groups
    order = np.random.default_rng(seed).permutation(len(turns))
    if groups is None and y.ndim == 1:
        _, classes, counts = np.unique(y[order], return_inverse=True, return_counts=True)
        if len(counts) <= min(_MOST_CLASSES, len(y) / 2):  # the rarest first, so that the first folds have them
            order = order[np.lexsort((classes, counts[classes]))]
    dealt = np.empty_like(turns)
    dealt[order] = turns
    return dealt if groups is None else dealt[groups]


def _read_pair(pair: Any, is_kept: Array, place: Array) -> Fold:
    try:
        training, held_out = (np.sort(np.arange(len(place))[np.asarray(part)]) for part in pair)
    except (IndexError, TypeError, ValueError) as error:
        raise ValueError(f"Each fold of cv must be a pair of arrays of row indices: {error}.") from None
    training, held_out = (place[part[is_kept[part]]] for part in (training, held_out))
    if not (len(training) and len(held_out)) or np.isin(held_out, training).any():
        raise ValueError("Each fold of cv needs rows of positive weight on both sides, and none on both at once.")
    return training, held_out
