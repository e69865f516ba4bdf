"""Evaluating −L at many labels for each row."""

import copy
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.scipy.special import gammaln

from jaxboost.arrays import Array
from jaxboost.backends.cpu.objective.compiling import compile_for
from jaxboost.objective.calling import Params
from jaxboost.objective.loss import Loss
from jaxboost.objective.tracing import TracedLoss, one_row

N_LABELS = 19  # in one evaluation, as in a panel of the quadrature
_BATCH = 1024


class Likelihood:
    """A loss with some rows' raw scores, shape (n_rows, n_outputs), and extra columns."""

    def __init__(self, loss: Loss, scores: Array, data: dict[str, Array], params: Params) -> None:
        self.loss, self.scores, self.data, self._params = loss, scores, data, params
        self._label_type = np.int64 if loss.target == "class" else np.float64
        self._traced = TracedLoss(loss, *one_row(loss, (np.zeros(1, self._label_type), data)), params)
        self._programs: dict[bool, Callable[..., Any]] = {}

    def __len__(self) -> int:
        return len(self.scores)

    def take(self, rows: Array, scores: Array | None = None) -> Likelihood:
        """Some of the rows, perhaps with other scores."""
        other = copy.copy(self)
        other.scores, other.data, _ = self._columns(rows)
        other.scores = other.scores if scores is None else scores
        return other

    def __call__(self, y: Array, rows: Array, over_factorial: bool = False) -> Array:
        """−L for y of shape (m, len(rows)), where m is at most `N_LABELS`; perhaps less log y!."""
        found = np.empty(y.shape)
        for start in range(0, len(rows), _BATCH):
            own, labels = y[:, start : start + _BATCH], np.ones((N_LABELS, _BATCH), self._label_type)
            labels[: len(own), : own.shape[1]] = own
            (values,) = self._program(over_factorial)(
                labels, *self._columns(rows.take(np.arange(start, start + _BATCH), mode="clip"))
            )
            found[:, start : start + _BATCH] = values[: len(own), : own.shape[1]]
        return found

    def _program(self, over_factorial: bool) -> Callable[..., Any]:
        def evaluate(y: Any, f: Any, data: Any, params: Params) -> list[Any]:
            """Terms of f alone are worked out once for all labels."""
            on_rows = jax.vmap(lambda y, f, data: -traced(f.squeeze(), (y, data), params))
            return [jax.vmap(on_rows, (0, None, None))(y, f, data) - (gammaln(y + 1.0) if over_factorial else 0.0)]

        if over_factorial not in self._programs:
            traced, labels = self._traced, np.zeros((N_LABELS, _BATCH), self._label_type)
            example = labels, *self._columns(np.zeros(_BATCH, int))
            self._programs[over_factorial] = compile_for(
                evaluate, *example, known_as=(Likelihood, traced, over_factorial)
            )
        return self._programs[over_factorial]

    def _columns(self, rows: Array) -> tuple[Array, dict[str, Array], Params]:
        return self.scores.take(rows, axis=0), {name: column[rows] for name, column in self.data.items()}, self._params
