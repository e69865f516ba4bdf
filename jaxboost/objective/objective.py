"""A loss at the current scores of a set of rows, and trial steps from there."""

import threading
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from jaxboost.arrays import Array, aligned_zeros
from jaxboost.data.dataset import Targets
from jaxboost.errors import FitError
from jaxboost.native.threads import thread_map
from jaxboost.objective import autodiff, passes
from jaxboost.objective.coupled import CoupledForm
from jaxboost.objective.forms import Form, RowForm
from jaxboost.objective.loss import Loss
from jaxboost.tree.statistics import ABS_G, ABS_H, N_TOTALS, add_totals, typical_rows

Result = TypeVar("Result")


class Step(NamedTuple):
    """A move of the scores: each row's leaf, and each leaf's value."""

    leaves: Array  # uint32, (1 or n_outputs, n_rows)
    values: Array  # (n_outputs, n_nodes)


class Proposal(NamedTuple):
    """What a step leads to."""

    loss: float  # the weighted total
    totals: Array  # of the new g and h, as in tree.statistics
    along: Array  # (n_outputs, 4), as in passes.store
    step: Step

    @property
    def is_finite(self) -> bool:
        """Whether the loss and every g are finite."""
        return bool(np.isfinite(self.loss + self.totals[:, ABS_G].sum()))


class Scores:
    """Raw scores of a set of rows, held as chunks, with the loss that they have."""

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

    def _fill(self, chunks: Array, values: Array) -> Array:
        chunks[-1] = values[:, :1]
        for chunk, rows in zip(chunks, self.form.chunks, strict=True):
            chunk[:, : rows.stop - rows.start] = values[:, rows]
        return chunks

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
        self._each_chunk(lambda chunk, _: self._shift(step, chunk, self._scores[chunk]))

    def total_loss(self) -> float:
        """The weighted total loss."""

        def total(chunk: int, _: slice) -> float:
            (losses,) = self.form.run(autodiff.value, chunk, self._scores[chunk], self.params)
            return passes.weighted_sum(losses, self.form.weights[chunk])

        return sum(self._each_chunk(total))

    def _each_chunk(self, work: Callable[[int, slice], Result]) -> list[Result]:
        """Chunks do not depend on the threads, and results come in order, so neither do sums."""
        chunks = self.form.chunks
        return thread_map(lambda chunk: work(chunk, chunks[chunk]), range(len(chunks)), self.n_threads)

    def _shift(self, step: Step, chunk: int, target: Array) -> Array:
        rows = self.form.chunks[chunk]
        passes.shift(self._scores[chunk], step.leaves, step.values, rows.start, rows.stop - rows.start, target)
        return target


class Objective(Scores):
    """Training scores, with their derivatives.

    Attributes
    ----------
    gh : array, shape (n_outputs, n_rows, 2)
        Weighted g and h at the last proposal, which the tree builder reads in place.
    current : Proposal
        The last one accepted.
    """

    current: Proposal

    def __init__(self, loss: Loss, targets: Targets, scores: Array, n_threads: int) -> None:
        super().__init__(loss, targets, scores, n_threads)
        self.gh = aligned_zeros(self.n_outputs, self.n_rows, 2)
        self.n_typical_rows = typical_rows(targets.weights, self.n_rows)
        self._flat_gh = self.gh.reshape(self.n_outputs, -1)
        self._per_thread = threading.local()
        self._one_leaf = np.zeros((1, self.n_rows), np.uint32)

    def constant_step(self, values: Array | float) -> Step:
        """The step that moves every row alike, by a number or by one number per output."""
        return Step(self._one_leaf, np.full((1, self.n_outputs), values, np.float64).reshape(-1, 1))

    def propose(self, step: Step) -> Proposal:
        """Evaluate a step, leaving its g and h in `gh`."""
        sums = np.zeros((len(self.form.chunks), self.n_outputs, N_TOTALS))
        along = np.empty((len(sums), self.n_outputs, 4))

        def evaluate(chunk: int, rows: slice) -> float:
            moved, weights = self._tried(step, chunk), self.form.weights[chunk]
            losses, g, h = self.form.for_training(chunk, moved, self.params)
            passes.store(g, h, weights, self._scores[chunk], moved, rows.start, self._flat_gh, along[chunk])
            add_totals(self._flat_gh, rows.start, rows.stop, sums[chunk])
            return passes.weighted_sum(losses, weights)

        return Proposal(sum(self._each_chunk(evaluate)), _add_up(sums), _add_up(along), step)

    def accept(self, proposal: Proposal) -> None:
        """Move to the proposal, which must be the last one made."""
        self.move(proposal.step)
        self.current = proposal

    def refresh(self, step: Step | None = None) -> None:
        """Evaluate and accept a step, by default none."""
        self.accept(self.propose(step or self.constant_step(0.0)))

    def leaf_sums(self, step: Step, output: int, in_bag: Array | None = None) -> Array:
        """Sums per leaf of one output after a step, shape (n_nodes, passes.N_SUMS). `gh` stays."""
        sums = np.zeros((len(self.form.chunks), step.values.shape[1], passes.N_SUMS))
        leaf = step.leaves[output % len(step.leaves)]

        def add(chunk: int, rows: slice) -> None:
            losses, g, h = self._for_output(step, output, chunk)
            passes.sum_by_leaf(losses, g, h, self._bagged(chunk, in_bag), leaf[rows], sums[chunk])

        self._each_chunk(add)
        return _add_up(sums)

    def sums_along(self, step: Step, multiple: float, in_bag: Array | None) -> Array:
        """The loss at a multiple of a step, and its derivatives in the multiple, shape (passes.N_SUMS,)."""
        sums, scaled = np.zeros((len(self.form.chunks), passes.N_SUMS)), Step(step.leaves, multiple * step.values)

        def add(chunk: int, rows: slice) -> None:
            losses, g, h = self.form.for_training(chunk, self._tried(scaled, chunk), self.params)
            passes.sum_along(losses, g, h, self._bagged(chunk, in_bag), *step, rows.start, sums[chunk])

        self._each_chunk(add)
        return _add_up(sums)

    def leaf_hessians(self, leaf: Array, n_nodes: int, in_bag: Array | None) -> Array:
        """The full Hessian summed per leaf, shape (n_nodes, n_outputs, n_outputs)."""

        def add(chunk: int, rows: slice) -> Array:
            sums = np.zeros((self.n_outputs, self.n_outputs, n_nodes))
            *_, hessians = self.form.run(autodiff.full, chunk, self._scores[chunk], self.params)
            passes.sum_matrices_by_leaf(hessians, self._bagged(chunk, in_bag), leaf[rows], sums)
            return sums

        upper = np.sum(self._each_chunk(add), axis=0).transpose(2, 0, 1)
        return upper + np.triu(upper, 1).transpose(0, 2, 1)

    def param_derivatives(self) -> list[Array]:
        """The total loss, with its gradient and Hessian in the flattened parameters."""
        parts = self._each_chunk(lambda chunk, _: self.form.by_params(chunk, self._scores[chunk], self.params))
        return [np.sum(terms, axis=0) for terms in zip(*parts, strict=True)]

    def blur(self, output: int, width: float) -> float:
        """Put in `gh` one output's derivatives of the blurred loss; see `passes.blend`."""
        steps = [self.constant_step(side * width * (np.arange(self.n_outputs) == output)) for side in (-1, 1)]

        def blend(chunk: int, rows: slice) -> float:
            low, high = (self._for_output(step, output, chunk) for step in steps)
            return passes.blend(
                low[0], high[0], low[1], high[1], width, self.form.weights[chunk], self.gh[output, rows].ravel()
            )

        return sum(self._each_chunk(blend))

    def _for_output(self, step: Step, output: int, chunk: int) -> tuple[Array, ...]:
        """L, g and h of one output after a step."""
        moved = self._tried(step, chunk)
        if self.n_outputs == 1 or self.loss.scope != "row":
            losses, g, h = self.form.for_training(chunk, moved, self.params)
            return losses, g[output], h[output]
        return tuple(
            self.form.run(autodiff.along, chunk, moved, self.params, 1.0 * (np.arange(self.n_outputs) == output))
        )

    def damp(self, output: int, kept: float, damping: float, mean_g: float) -> None:
        """Adjust one output in `gh`; see `passes.damp`."""
        for weights, rows in zip(self.form.weights, self.form.chunks, strict=True):
            passes.damp(self.gh[output, rows].ravel(), weights, kept, damping, mean_g)

    def survey(self, output: int, radius: float, low_h: float) -> list[float]:
        """See `passes.survey`."""
        sums = np.zeros(4)
        for weights, rows in zip(self.form.weights, self.form.chunks, strict=True):
            passes.survey(self.gh[output, rows].ravel(), weights, radius, low_h, sums)
        return sums.tolist()

    def resolution(self, output: int) -> float:
        """About the smallest move that float64 scores of this size can show."""
        return float(np.spacing(np.abs(self._scores[0, output, :8]).max()))

    def require_finite(self, when: str, *, curvature: bool = False) -> None:
        """Refuse the current point if a row's loss or g, or optionally h, is NaN or infinite."""
        if self.current.is_finite and (not curvature or np.isfinite(self.current.totals[:, ABS_H]).all()):
            return
        losses, g, h = (values.T for values in self.per_row(None))
        bad = ~np.isfinite(g).all(axis=1) | ~np.isfinite(losses) | (curvature & ~np.isfinite(h).all(axis=1))
        if not bad.any():
            raise FitError(f"{when}, the total loss or its derivatives overflowed. Rescale the loss, y or the weights.")
        at = int(bad.argmax())
        row = at if self.targets.row_ids is None else self.targets.row_ids[at]
        raise FitError(
            f"{when}, the loss {self.loss.name} is not finite at row {row}, where y = {self.targets.y[at]} and f = "
            f"{self.raw()[at]}: L = {losses[at]}, gradient g = {g[at].squeeze()}, curvature h = {h[at].squeeze()} "
            f"({bad.sum():,} rows in all). The usual causes are log, sqrt or a power at zero; exp overflowing (use "
            "jnp.logaddexp or jax.nn.log_sigmoid); a NaN in the branch that jnp.where discards; or steps that "
            'diverge, which method="auto" prevents.'
        )

    def _tried(self, step: Step, chunk: int) -> Array:
        """One chunk's scores after a step, in this thread's own buffer."""
        if not hasattr(self._per_thread, "scores"):
            self._per_thread.scores = aligned_zeros(*self._scores.shape[1:])
        return self._shift(step, chunk, self._per_thread.scores)

    def _bagged(self, chunk: int, in_bag: Array | None) -> Array:
        weights = self.form.weights[chunk]
        # The shares of a coupled loss mean nothing apart, so searches on it see every row.
        return weights if in_bag is None or self.loss.scope != "row" else weights * in_bag[self.form.chunks[chunk]]


def _add_up(per_chunk: Array) -> Array:
    return per_chunk[0] if len(per_chunk) == 1 else per_chunk.sum(axis=0)
