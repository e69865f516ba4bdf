"""Running a row function over a chunk of rows: as bytecode where that can hold it, and else by XLA."""

from collections.abc import Sequence
from itertools import accumulate, pairwise, starmap

import jax
import numpy as np

from jaxboost.arrays import Array, aligned_zeros, standard_size
from jaxboost.backends.cpu.bytecode.lowering import has_large_integers
from jaxboost.backends.cpu.objective import passes
from jaxboost.backends.cpu.objective.compiling import compile_for, lower_for
from jaxboost.backends.cpu.objective.forms import Form
from jaxboost.objective.row_functions import N_HELD, RowCall


class RowProgram:
    """A row function made ready for the chunks of one form. `inputs` has y and the data columns of all rows."""

    def __init__(self, call: RowCall, form: Form, inputs: Sequence[Array]) -> None:
        function, self._form, self._size = call.function, form, standard_size(form.chunk_size)
        self._examples = [function.examples[index] for index in function.used]
        ends = accumulate((each.size for each in self._examples), initial=0)
        self._own = dict(zip(function.used, starmap(slice, pairwise(ends)), strict=True))  # each argument's numbers
        self._places = np.array([self._own[at].start if at in self._own else -1 for at in range(N_HELD)])
        self._n_numbers, self._inputs = sum(each.size for each in self._examples), inputs
        self._numbers = aligned_zeros(max(self._n_numbers, form.loss.n_outputs), self._size)
        is_exact = not any(map(has_large_integers, [*inputs, *call.shared]))
        self._graph = lower_for(function, call.shared, self._examples, known_as=function) if is_exact else None
        if self._graph is None:
            chunks = [np.zeros((*each.shape, self._size), each.dtype) for each in self._examples]
            on_rows = jax.vmap(function, (None, -1), -1, axis_size=self._size)
            self._compiled = compile_for(on_rows, call.shared, chunks, known_as=(function, self._size))

    def __call__(self, call: RowCall, chunk: int, scores: Array, gh: Array) -> list[Array]:
        """The results on a chunk, each of shape (n_outputs, at least its rows). `gh` is as in `passes`."""
        form, rows, given = self._form, self._form.chunks[chunk], (*self._inputs, *call.columns)
        numbers, count = self._numbers, rows.stop - rows.start
        passes.unpack(scores, gh, form.weights[chunk], rows.start, self._places, numbers, form.n_parts, form.team())
        columns = {at: given[at - N_HELD][rows].T for at in self._own if at >= N_HELD}
        if self._graph is not None:
            for at, column in columns.items():
                numbers[self._own[at], :count] = column.reshape(-1, count)
        numbers[:, count:] = numbers[:, :1].copy()  # or NumPy would copy all that it is broadcast to
        if self._graph is not None:
            return self._graph.bytecode.run(
                call.shared, numbers[: self._n_numbers], numbers[:0], form.n_parts, form.team()
            )
        padded = [
            columns[at].take(np.arange(self._size), axis=-1, mode="clip")
            if at in columns
            else numbers[own].reshape(*example.shape, -1).copy()
            for (at, own), example in zip(self._own.items(), self._examples, strict=True)
        ]
        return self._compiled(call.shared, padded)
