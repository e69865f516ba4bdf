"""The results of a row function at a point, which the backend works out only when it is told what to do with them."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np

from jaxboost.arrays import Array
from jaxboost.boosting.evaluator import Evaluator, Position
from jaxboost.boosting.origins import fits_provenance
from jaxboost.boosting.trees import Trees
from jaxboost.errors import FitError
from jaxboost.objective.captures import fixed_form
from jaxboost.objective.objective import Objective
from jaxboost.objective.row_functions import GRADIENTS, HESSIANS, RowCall, RowFunction

_QUANTILE_ROWS = 20_000


class RowValues:
    """What `Point.map` returns. If the function returns a tuple, so does each method here.

    A pair (g, h) may also go to `fit.tree`. Sums cover the rows of every process.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        position: Position,
        function: Callable[..., Any],
        shared: Sequence[Any],
        columns: Mapping[str, Any],
    ) -> None:
        self._evaluator, self._position, objective = evaluator, position, evaluator.objective
        shared, columns = (
            [each.copy() if type(each) is np.ndarray else jax.tree.map(np.array, each) for each in shared],
            columns and {name: np.array(columns[name], float) for name in sorted(columns)},
        )
        for name, column in columns.items():
            if column.shape[:1] != objective.targets.y.shape[:1]:
                raise FitError(
                    f"{name} has shape {column.shape}, but a keyword of map needs an entry for each of the "
                    f"{len(objective.targets.y)} rows. Pass what all rows share by position."
                )
        arguments, structure = jax.tree.flatten((position.params, shared))
        kinds = [(each.shape, each.dtype) for each in (*arguments, *columns.values())]
        key = (form := fixed_form(function)), structure, *kinds, *columns
        if form is None or key not in evaluator.row_functions:
            evaluator.visit(position, with_derivatives=False)
            examples = {name: column[0, ...] for name, column in columns.items()}
            trace = partial(objective.trace_rows, function, shared, examples)
            loss = objective.traced(), objective.loss.scope, objective.n_outputs
            evaluator.row_functions[key] = trace() if form is None else _once((key, loss), trace)
        self._call = RowCall(evaluator.row_functions[key], arguments, list(columns.values()))
        self._source = (function, shared) if not columns and fits_provenance(shared, objective.n_outputs) else None

    def array(self) -> Any:
        """This process's values, shape (n_rows,) or (n_rows, n_outputs)."""
        return self._shaped([values.T for values in self._objective().map_rows(self._call)])

    def total(self) -> Any:
        """The sum over all rows, shape () or (n_outputs,)."""
        objective = self._objective()
        return self._shaped(list(objective.sum_rows(self._call, objective.constant_step(0.0), None)[:, :, 0]))

    def by_leaf(self, trees: Trees) -> Any:
        """The sum over the rows drawn in each leaf, shape (n_leaves,). Each output's leaves sum that output's entry."""
        sums = self._objective().sum_rows(self._call, *self._evaluator.step_from(self._position, trees))
        return jax.tree.unflatten(self._call.function.structure, [each[trees._splits.is_leaf] for each in sums])

    def quantile(self, level: float) -> Any:
        """A quantile over the rows, shape () or (n_outputs,). Beyond 20,000 rows, it is of evenly spaced ones."""
        cluster = self._evaluator.objective.cluster
        return jax.tree.map(lambda values: np.quantile(cluster.sample(values, _QUANTILE_ROWS), level, 0), self.array())

    def max(self) -> Any:
        """The largest value over all rows, shape () or (n_outputs,)."""
        cluster = self._evaluator.objective.cluster
        return jax.tree.map(lambda values: np.max(cluster.gather(values.max(axis=0)), axis=0), self.array())

    def _store(self) -> Array:
        """Put the values in the place of g and h, and return their totals."""
        if self._call.function.n_results != 2:
            raise FitError("To grow a tree on a row function, let it return a pair: (g, h).")
        totals = self._objective().store_rows(self._call)
        self._evaluator.holds_derivatives = False
        return totals

    def _objective(self) -> Objective:
        needs_derivatives = not {GRADIENTS, HESSIANS}.isdisjoint(self._call.function.used)
        self._evaluator.visit(self._position, with_derivatives=needs_derivatives)
        return self._evaluator.objective

    def _shaped(self, results: list[Array]) -> Any:
        """Results with the outputs last, as the function returned them."""
        shapes, structure = self._call.function.shapes, self._call.function.structure
        return jax.tree.unflatten(
            structure,
            [values if own else values[..., 0][()] for values, own in zip(results, shapes, strict=True)],
        )


def _once(key: Hashable, trace: Callable[[], RowFunction]) -> RowFunction:
    """Trace a function, unless an earlier fit has."""
    if not (known := _known(key)):
        known.append(trace())
    return known[0]


@lru_cache(256)
def _known(key: Hashable) -> list[RowFunction]:
    return []
