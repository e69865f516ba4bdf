"""A few rows' losses as functions of one score, for probing at will."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxboost.arrays import Array
from jaxboost.backends.cpu.objective.scores import Scores
from jaxboost.data.dataset import Targets
from jaxboost.objective import autodiff
from jaxboost.objective.intercept import finite_labels
from jaxboost.objective.loss import Loss

_COUPLED_ROWS, _COUPLED_CURVES = 24, 4
_BISECTIONS = 50


class Values(NamedTuple):
    """The loss and its derivatives at scores f, each of shape (n_curves, n_points)."""

    f: Array
    L: Array
    g: Array
    h: Array

    @property
    def finite(self) -> Array:
        """Where L and g are finite."""
        return np.isfinite(self.L) & np.isfinite(self.g)


class Curves:
    """Each curve moves one output of one row, with all other scores held at `start`.

    Attributes
    ----------
    targets : Targets
        Of the curves' rows, which cover the range of y and of the data columns.
    """

    def __init__(self, loss: Loss, targets: Targets, start: Array, params: dict[str, Array], output: int = 0) -> None:
        self._loss, self._start, self._params, self._output = loss, start, params, output
        self._bound: dict[int, Scores] = {}
        if loss.scope == "row":
            self.targets = self._context = targets._replace(weights=None).take(_varied_rows(targets))
        else:
            largest = (
                np.ones(len(targets.y), bool)
                if targets.groups is None
                else targets.groups == np.bincount(targets.groups).argmax()
            )
            self._context = targets._replace(weights=None).take(np.flatnonzero(largest)[:_COUPLED_ROWS])
            self.targets = self._context.take(np.arange(min(_COUPLED_CURVES, len(self._context.y))))

    def __len__(self) -> int:
        return len(self.targets.y)

    def at(self, f: Array) -> Values:
        """Evaluate each curve at its own points, shape (n_curves, n_points)."""
        if self._loss.scope == "row":
            return Values(
                f, *(values.reshape(f.shape) for values in self._evaluate(f.shape[1], slice(None), f.ravel()))
            )
        sums = [[part.sum() for part in self._evaluate(1, row, f[row, point])] for row, point in np.ndindex(f.shape)]
        return Values(f, *np.transpose(sums).reshape(3, *f.shape))

    def bisect(self, inside: Array, outside: Array, is_inside: Callable[[Values], Array]) -> Values:
        """Return each curve's values just inside the edge of a region, given a point on either side."""
        for _ in range(_BISECTIONS):
            middle = inside / 2 + outside / 2
            stays = is_inside(self.at(middle))
            inside, outside = np.where(stays, middle, inside), np.where(stays, outside, middle)
        return self.at(inside)

    def _evaluate(self, repeats: int, rows: int | slice, f: Array) -> list[Array]:
        scores = np.repeat(self._start[:, None], repeats * len(self._context.y), axis=1)
        if repeats not in self._bound:
            self._bound[repeats] = Scores(
                self._loss, self._context.take(np.arange(len(self._context.y)).repeat(repeats)), scores, 1
            )
            self._bound[repeats].params = self._params
        direction = np.zeros(scores.shape)
        scores[self._output, rows], direction[self._output, rows] = f, 1.0
        self._bound[repeats].set_scores(scores)
        # The derivatives that training uses: forward mode alone would hide some NaNs.
        losses, g, h = self._bound[repeats].per_row(autodiff.probed, direction)
        return [losses, g[self._output, rows], h[self._output, rows]]


def _varied_rows(targets: Targets) -> Array:
    """Rows spread over y, with each extreme of every other column at both ends of y."""
    y = finite_labels(targets.y)
    by_y = np.argsort(y[:, 0], kind="stable")
    chosen = [*by_y[np.linspace(0, len(y) - 1, 7).astype(int)], np.abs(y[:, 0]).argmin()]
    for column in np.column_stack([y[:, 1:], *targets.data.values()]).T[:8]:
        for extreme in (column.min(), column.max()):
            chosen += by_y[column[by_y] == extreme][[0, -1]].tolist()
    return np.unique(chosen)
