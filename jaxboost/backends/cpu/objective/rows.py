"""A loss on single rows: interpreted from bytecode where one can hold it, and else run by XLA."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np

from jaxboost.arrays import Array, aligned_zeros, standard_size
from jaxboost.backends.cpu.bytecode.graph import Graph
from jaxboost.backends.cpu.bytecode.interpreter import Bytecode
from jaxboost.backends.cpu.bytecode.lowering import has_large_integers
from jaxboost.backends.cpu.objective.compiling import compile_for, lower_for
from jaxboost.backends.cpu.objective.forms import Form
from jaxboost.data.dataset import Targets
from jaxboost.objective import autodiff
from jaxboost.objective.calling import Inputs, Params, inputs_of
from jaxboost.objective.diagonals import FEW_OUTPUTS
from jaxboost.objective.loss import Loss
from jaxboost.objective.rows import on_row, on_rows
from jaxboost.objective.tracing import one_row

# Larger results would make XLA fetch fresh memory pages on every call.
_CHUNK_VALUES = 2**16
_FEW_PARAMS = 3  # whose Hessian is worked out row by row


class RowForm(Form):
    """Independent rows, in chunks of a few standard sizes."""

    def __init__(self, loss: Loss, targets: Targets, n_threads: int) -> None:
        n_rows, largest = len(targets.y), max(standard_size(1), _CHUNK_VALUES // loss.n_outputs)
        n_chunks = 1 if n_rows <= largest else 2 * -(-n_rows // (2 * largest))
        super().__init__(loss, targets, standard_size(-(-n_rows // n_chunks)), n_threads)
        inputs = inputs_of(loss, targets)
        self._inputs = [jax.tree.map(partial(self._padded, rows), inputs) for rows in self.chunks]
        self._example = one_row(loss, inputs)
        self._for_training: Bytecode | None = None
        self._graphs: dict[Hashable, Graph | None] = {}

    def _padded(self, rows: slice, column: Array) -> Array:
        """Padding repeats the chunk's first row, so that it is as valid as any."""
        if rows.stop - rows.start == self.chunk_size:
            return column[rows]
        shape = (self.chunk_size, *column.shape[1:])
        padded = aligned_zeros(*shape) if column.dtype == np.float64 else np.empty(shape, column.dtype)
        padded[:] = column[rows.start]
        padded[: rows.stop - rows.start] = column[rows]
        return padded

    def run(
        self, derivative: autodiff.Derivative, chunk: int, scores: Array, params: Params, *directions: Array
    ) -> list[Array]:
        if (graph := self._graph(derivative, params, directions)) is not None:
            return self._interpret(graph.bytecode, chunk, scores, params, directions)

        def evaluate(params: Params, *rows: Any) -> Any:
            return on_rows(self.traced(params), derivative, params, *rows)

        key = derivative, *(direction.ndim for direction in directions)
        return self._call(key, evaluate, params, scores, self._inputs[chunk], *directions)

    def for_training(self, chunk: int, scores: Array, params: Params) -> list[Array]:
        if self._for_training is None:  # looked up once, since Python's own time counts on a small table
            if (graph := self._graph(autodiff.diagonal, params)) is None:
                return super().for_training(chunk, scores, params)
            self._for_training = graph.bytecode
        return self._interpret(self._for_training, chunk, scores, params)

    def for_output(self, output: int, chunk: int, scores: Array, params: Params) -> list[Array]:
        if (graph := self._graph(autodiff.diagonal, params)) is not None:
            return self._interpret(graph.bytecode_for(output), chunk, scores, params)
        if len(scores) <= FEW_OUTPUTS:  # not worth another compilation
            return super().for_output(output, chunk, scores, params)
        return self.run(autodiff.along, chunk, scores, params, 1.0 * (np.arange(len(scores)) == output))

    def outputs_read(self, output: int, params: Params) -> slice:
        if self.loss.n_outputs == 1 or (graph := self._graph(autodiff.diagonal, params)) is None:
            return slice(None)
        read = [output, *np.flatnonzero(graph.bytecode_for(output).inputs[: self.loss.n_outputs] >= 0).tolist()]
        return slice(min(read), max(read) + 1)

    def by_params(self, chunk: int, scores: Array, params: Params) -> list[Array]:
        is_few = sum(value.size for value in params.values()) <= _FEW_PARAMS
        if is_few and (graph := self._graph(autodiff.in_params, params)) is not None:
            weights, by_row = self.weights[chunk], self._interpret(graph.bytecode, chunk, scores, params)
            return [np.einsum("...n,n", values[..., : len(weights)], weights) for values in by_row]

        def differentiate(params: Params, weights: Any, *rows: Any) -> Any:
            traced = self.traced(params)
            return autodiff.in_params(
                lambda params: weights @ on_rows(traced, autodiff.value, params, *rows)[0], params
            )

        weights = np.pad(self.weights[chunk], (0, self.chunk_size - len(self.weights[chunk])))
        return self._call("params", differentiate, params, weights, scores, self._inputs[chunk])

    def _interpret(
        self, bytecode: Bytecode, chunk: int, scores: Array, params: Params, directions: Sequence[Array] = ()
    ) -> list[Array]:
        uniform = [params[name] for name in sorted(params)] if params else []
        if directions and directions[0].ndim == 2:
            scores = np.vstack([scores, *directions])
        else:
            uniform += directions
        return bytecode.run(uniform, scores, self._columns[chunk], self.n_parts, self.team())

    def _graph(self, derivative: autodiff.Derivative, params: Params, directions: Sequence[Array] = ()) -> Graph | None:
        key = derivative, *[direction.ndim for direction in directions]
        if key not in self._graphs:
            self._graphs[key] = self._lower(derivative, params, directions)
        return self._graphs[key]

    def _lower(self, derivative: Any, params: Params, directions: Sequence[Array]) -> Graph | None:
        if any(map(has_large_integers, jax.tree.leaves(self._inputs))):
            return None
        traced, f = self.traced(params), np.zeros(self.loss.n_outputs)
        shared, by_row = ([f for each in directions if each.ndim == ndim] for ndim in (1, 2))

        def evaluate(uniform: Any, row: Any) -> Any:
            (params, shared), (f, by_row, inputs) = uniform, row
            if derivative is autodiff.in_params:
                return derivative(lambda params: on_row(traced, autodiff.value, params, f, inputs)[0], params)
            return on_row(traced, derivative, params, f, inputs, *shared, *by_row)

        row = f, by_row, self._example[1]
        return lower_for(evaluate, (dict(params), shared), row, known_as=(traced, derivative, len(shared)))

    @cached_property
    def _columns(self) -> list[Array]:
        """Each chunk's inputs as bytecode takes them, shape (n_numbers, chunk_size)."""

        def join(inputs: Inputs) -> Array:
            first, *others = (column.reshape(self.chunk_size, -1).T for column in jax.tree.leaves(inputs))
            return np.require(np.vstack([first, *others]) if others else first, np.float64, ["C", "W"])

        return list(map(join, self._inputs))

    def _compile(self, key: Hashable, function: Callable[..., Any], args: Any) -> Callable[..., list[Array]]:
        return compile_for(function, *args, known_as=(self.traced(args[0]), key))
