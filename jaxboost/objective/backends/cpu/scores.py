"""Raw scores of a set of rows, with the loss that they have."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np

from jaxboost.arrays import Array, aligned_zeros
from jaxboost.data.dataset import Targets
from jaxboost.native.threads import thread_map
from jaxboost.objective import autodiff
from jaxboost.objective.backends.cpu import passes
from jaxboost.objective.coupled import CoupledForm
from jaxboost.objective.forms import Form, RowForm
from jaxboost.objective.loss import Loss
from jaxboost.objective.objective import Step

Result = TypeVar("Result")

_LIGHT_CHUNKS = 3  # for a thread, in a pass too quick to be worth waking one for less


class Scores:
    """Scores held as chunks."""

    def __init__(self, loss: Loss, targets: Targets, scores: Array, n_threads: int) -> None:
        self.loss, self.targets, self.n_threads = loss, targets, n_threads
        self.form: Form = RowForm(loss, targets) if loss.scope == "row" else CoupledForm(loss, targets, n_threads)
        self.params = loss.initial_params()
        self.n_outputs, self.n_rows = scores.shape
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
            lambda chunk, _: run(chunk, self._scores[chunk], self.params, *(each[chunk] for each in chunked))
        )
        return [np.concatenate(results, axis=-1)[..., : self.n_rows] for results in zip(*parts, strict=True)]

    def move(self, step: Step) -> None:
        """Take a step."""
        self._each_chunk(lambda chunk, _: self._shift(step, chunk, self._scores[chunk]), light=True)

    def total_loss(self) -> float:
        """The weighted total loss."""

        def total(chunk: int, _: slice) -> float:
            (losses,) = self.form.run(autodiff.value, chunk, self._scores[chunk], self.params)
            return passes.weighted_sum(losses, self.form.weights[chunk])

        return sum(self._each_chunk(total))

    def _fill(self, chunks: Array, values: Array) -> Array:
        chunks[-1] = values[:, self.form.chunks[-1].start, None]
        for chunk, rows in zip(chunks, self.form.chunks, strict=True):
            chunk[:, : rows.stop - rows.start] = values[:, rows]
        return chunks

    def _each_chunk(self, work: Callable[[int, slice], Result], *, light: bool = False) -> list[Result]:
        """Chunks do not depend on the threads, and results come in order, so neither do sums."""
        chunks = self.form.chunks
        n_threads = min(self.n_threads, max(len(chunks) // _LIGHT_CHUNKS, 1)) if light else self.n_threads
        return thread_map(lambda chunk: work(chunk, chunks[chunk]), range(len(chunks)), n_threads)

    def _shift(self, step: Step, chunk: int, target: Array) -> Array:
        rows = self.form.chunks[chunk]
        passes.shift(self._scores[chunk], step.leaves, step.values, rows.start, rows.stop - rows.start, target)
        return target
