"""Raw scores of a set of rows, with the loss that they have."""

import math
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from jaxboost.arrays import Array, aligned_zeros, power_of_two_below
from jaxboost.backends.cpu.native.threads import thread_map
from jaxboost.backends.cpu.objective import passes
from jaxboost.backends.cpu.objective.coupled import CoupledForm
from jaxboost.backends.cpu.objective.forms import Form
from jaxboost.backends.cpu.objective.rows import RowForm
from jaxboost.data.dataset import Targets
from jaxboost.objective import autodiff
from jaxboost.objective.loss import Loss
from jaxboost.objective.objective import Step


class Scores:
    """Scores held as chunks."""

    def __init__(self, loss: Loss, targets: Targets, scores: Array, n_threads: int) -> None:
        self.loss, self.targets, self.n_threads = loss, targets, n_threads
        self.form: Form = (RowForm if loss.scope == "row" else CoupledForm)(loss, targets, n_threads)
        self.params = loss.initial_params()
        self.n_outputs, self.n_rows = scores.shape
        self.weights = np.broadcast_to(1.0 if targets.weights is None else targets.weights, self.n_rows)
        self.total_weight = float(self.n_rows if targets.weights is None else targets.weights.sum())
        self._scores = aligned_zeros(len(self.form.chunks), self.n_outputs, self.form.chunk_size)
        self.set_scores(scores)

    def set_scores(self, scores: Array) -> None:
        """Replace the scores, shape (n_outputs, n_rows)."""
        self._fill(self._scores, scores)

    def raw(self) -> Array:
        """A copy of the scores, shape (n_rows,) or (n_rows, n_outputs)."""
        scores = np.concatenate(self._scores, axis=1)[:, : self.n_rows]
        return scores[0] if self.n_outputs == 1 else scores.T

    def per_row(self, derivative: autodiff.Derivative | None, *directions: Array) -> list[Array]:
        """A derivative at the scores, unweighted, with the rows on the last axis; None is training's L, g and h.

        A direction has shape (n_outputs, n_rows).
        """
        run = self.form.for_training if derivative is None else partial(self.form.run, derivative)
        chunked = [self._fill(np.empty(self._scores.shape), direction) for direction in directions]
        parts = self._each_chunk(
            lambda chunk: run(chunk, self._scores[chunk], self.params, *(each[chunk] for each in chunked))
        )
        return [np.concatenate(results, axis=-1)[..., : self.n_rows] for results in zip(*parts, strict=True)]

    def move(self, step: Step) -> None:
        """Take a step."""
        for chunk, scores in enumerate(self._scores):
            self._shift(step, chunk, scores)

    def total_loss(self, by_row: Array | None = None) -> float:
        """The weighted total loss. Each row's unweighted one goes into `by_row`, shape (n_rows,)."""

        def add(chunk: int, rows: slice, sums: Array) -> None:
            (losses,) = self.form.run(autodiff.value, chunk, self._scores[chunk], self.params)
            passes.sum_losses(losses, self.form.weights[chunk], sums, self.form.team())
            if by_row is not None:
                by_row[rows] = losses[: rows.stop - rows.start]

        return self._add_up(add, 1).item()

    def _fill(self, chunks: Array, values: Array) -> Array:
        chunks[-1] = values[:, self.form.chunks[-1].start, None]
        for chunk, rows in zip(chunks, self.form.chunks, strict=True):
            chunk[:, : rows.stop - rows.start] = values[:, rows]
        return chunks

    def _add_up(self, add: Callable[[int, slice, Array], None], *shape: int, calls_loss: bool = True) -> Array:
        """Let each chunk add to zeros, of the given shape for each of its parts, and return the sum."""
        form = self.form
        n_parts = _n_parts(form.n_parts, form.chunk_size * self.n_outputs, shape)
        sums = np.zeros((len(form.chunks), n_parts, *shape))
        if len(sums) == 1:  # as on a small table, where Python's own time counts
            add(0, form.chunks[0], sums[0])
        else:
            self._each_chunk(lambda chunk: add(chunk, form.chunks[chunk], sums[chunk]), calls_loss=calls_loss)
        return sums[0, 0] if len(sums) == n_parts == 1 else np.add.reduce(sums.reshape(-1, *shape))

    def _each_chunk[Result](self, work: Callable[[int], Result], *, calls_loss: bool = True) -> list[Result]:
        """Threads share each chunk, or take one each if XLA has to run. Results come in order either way."""
        n_threads = self.n_threads if calls_loss and self.form.uses_xla else 1
        return thread_map(work, range(len(self.form.chunks)), n_threads)

    def _shift(self, step: Step, chunk: int, target: Array, outputs: slice = slice(None)) -> Array:
        form, rows = self.form, self.form.chunks[chunk]
        (first, stop, _), (leaves, values), count = outputs.indices(self.n_outputs), step, rows.stop - rows.start
        passes.shift(
            self._scores[chunk], leaves, values, first, stop, rows.start, count, target, form.n_parts, form.team()
        )
        return target


@lru_cache(1024)
def _n_parts(most: int, n_values: int, shape: tuple[int, ...]) -> int:
    """Few enough parts that adding up their sums is cheap beside the pass itself."""
    return min(most, power_of_two_below(n_values // (4 * math.prod(shape))))
