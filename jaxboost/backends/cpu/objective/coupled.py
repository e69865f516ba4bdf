"""Losses of a group of rows, or of all rows at once."""

import warnings
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxboost.arrays import Array
from jaxboost.backends.cpu.native.threads import thread_map
from jaxboost.backends.cpu.objective.compiling import compile_for
from jaxboost.backends.cpu.objective.forms import Form
from jaxboost.backends.cpu.objective.hoisting import hoist
from jaxboost.backends.cpu.objective.padding import CannotPad, padded_version, require_agreement
from jaxboost.data.checks import require_all
from jaxboost.data.dataset import Targets
from jaxboost.objective import autodiff
from jaxboost.objective.calling import Inputs, Params, call_curvature, call_loss, inputs_of
from jaxboost.objective.loss import Loss

_FEW_SIZES = 4  # compiled one by one, without padding
_MANY_SIZES = 40
_CHECKED_SIZES = 5  # the smallest, on which padding is checked against plain JAX, as it is on the commonest
_SMALLEST_PADDED = 8
_HOISTED_PER_ROW = 4  # numbers in an array that is kept from round to round
_STACK_PAIRS = 2**19  # bounds the memory of a loss that compares every pair in a group


@dataclass(frozen=True, eq=False)
class Stack:
    """Groups that are evaluated together, padded to one size by repeating their last row."""

    rows: Array  # (n_groups, size)
    lengths: Array  # (n_groups,); zero for a group that only fills up the stack
    inputs: Inputs


class Stacks(NamedTuple):
    """All groups, with where each row is found among the stacks' groups, and among their rows, end to end."""

    each: list[Stack]
    group_of_row: Array
    place_of_row: Array


class CoupledForm(Form):
    """One chunk holds every row. A group's loss is reported as equal shares on its rows."""

    def __init__(self, loss: Loss, targets: Targets, n_threads: int) -> None:
        super().__init__(loss, targets, len(targets.y), n_threads)
        groups = np.zeros(self.n_rows, np.int64) if targets.groups is None else targets.groups
        self._order, self._sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
        self._starts = np.cumsum(self._sizes) - self._sizes
        # Results are multiplied by the weights later, so those that the loss has applied are taken out first.
        self._applied = targets.weights if loss.weighs_rows and "sample_weight" not in targets.data else None
        if self._applied is None:
            self._check_weights(targets, groups)
        self._inputs = inputs_of(loss, targets)
        self._signs = autodiff.random_signs(self.n_rows, loss.n_outputs)
        example = self._order[self._starts[self._sizes.argmax()] :][: self._sizes.max()]
        self._largest = self._signs[example], self._take_inputs(example), self._signs[example]
        self._example = self._as_f(self._largest[0]), self._largest[1]
        self._padded: dict[Any, Callable[..., Any] | None] = {}
        self._pads = len(np.unique(self._sizes)) > _FEW_SIZES
        self._stacks: dict[bool, Stacks] = {}
        self._shares = 1 / self._sizes[groups]
        self._hoisted: dict[Hashable, Any] = {}
        self._prepared: dict[Hashable, list[Array]] = {}

    def for_training(self, chunk: int, scores: Array, params: Params) -> list[Array]:
        """One probe with random signs estimates h at the cost of a gradient."""
        if self.loss.curvature is not None:
            return self._spread(autodiff.diagonal, scores, params)
        return self._spread(autodiff.probed, scores, params, self._signs)

    def run(
        self, derivative: autodiff.Derivative, chunk: int, scores: Array, params: Params, *directions: Array
    ) -> list[Array]:
        if derivative is not autodiff.diagonal or self.loss.curvature is not None:
            return self._spread(derivative, scores, params, *(direction.T for direction in directions))
        # Probing one position of every group at a time gives the diagonal exactly.
        position, h = np.empty(self.n_rows, np.int64), np.zeros(scores.shape)
        position[self._order] = np.arange(self.n_rows) - np.repeat(self._starts, self._sizes)
        for row, output in np.ndindex(self._sizes.max(), len(scores)):
            unit = np.outer(position == row, np.arange(len(scores)) == output).astype(np.float64)
            losses, g, part = self._spread(autodiff.probed, scores, params, unit)
            h = np.where(unit.T, part, h)
        return [losses, g, h]

    def by_params(self, chunk: int, scores: Array, params: Params) -> list[Array]:
        def differentiate(rows: Any, params: Params) -> Any:
            f, inputs, _ = rows
            return autodiff.in_params(lambda params: call_loss(self.loss, inputs, params, self._as_f(f)), params)

        parts = []
        stacks, found = self._evaluate("params", differentiate, scores, params, self._signs)
        for stack, results in zip(stacks.each, found, strict=True):
            weights = (self.weights[0][stack.rows[:, 0]] if self._applied is None else 1.0) * (stack.lengths > 0)
            parts.append([np.tensordot(weights, result, 1) for result in results])
        return [np.sum(terms, axis=0) for terms in zip(*parts, strict=True)]

    def _spread(self, derivative: autodiff.Derivative, scores: Array, params: Params, *direction: Array) -> list[Array]:
        """Evaluate each group. Results with a row axis go to their rows, and the others in equal shares."""

        def on_group(rows: Any, params: Params) -> Any:
            f, inputs, along = rows
            curvature = self.loss.curvature and (lambda f: call_curvature(self.loss, inputs, params, self._as_f(f)))
            return autodiff.with_curvature(derivative, curvature)(
                lambda f: call_loss(self.loss, inputs, params, self._as_f(f)), f, *[along][: len(direction)]
            )

        stacks, found = self._evaluate(derivative, on_group, scores, params, *direction or [self._signs])
        by_row = [
            np.concatenate([part.reshape(-1, len(scores)) for part in parts]).T.take(stacks.place_of_row, axis=1)
            if parts[0].ndim > 1
            else np.concatenate(parts).take(stacks.group_of_row) * self._shares
            for parts in zip(*found, strict=True)
        ]
        return by_row if self._applied is None else [values / self._applied for values in by_row]

    def _evaluate(
        self, key: Any, on_group: Callable[..., Any], scores: Array, params: Params, direction: Array
    ) -> tuple[Stacks, list[list[Array]]]:
        """The stacks, and each one's results."""
        if key not in self._padded:
            self._padded[key] = self._try_padding(on_group, params)
        padded = self._padded[key]
        function = jax.vmap(padded or (lambda _, *rest: on_group(*rest)), in_axes=(0, 0, None))
        if (pad := padded is not None) not in self._stacks:
            self._stacks[pad] = self._stack_groups(pad)

        def on_stack(fixed: Any, varying: Any) -> Any:
            (lengths, inputs), (f, along, params) = fixed, varying
            return function(lengths, (f, inputs, along), params)

        def evaluate(stack: Stack) -> list[Array]:
            fixed, own = (np.maximum(stack.lengths, 1), stack.inputs), (key, stack.rows.shape)
            varying = scores.T.take(stack.rows, axis=0), direction.take(stack.rows, axis=0), params
            with self._lock:
                if own not in self._hoisted:
                    self._hoisted[own] = hoist(on_stack, fixed, varying, _HOISTED_PER_ROW * stack.rows.size)
            prepare, finish = self._hoisted[own]
            if (key, stack) not in self._prepared:
                self._prepared[key, stack] = self._call((own, prepare), prepare, fixed) if prepare else []
            return self._call(own, finish, fixed, varying, self._prepared[key, stack])

        return self._stacks[pad], thread_map(evaluate, self._stacks[pad].each, self.n_threads)

    def _compile(self, key: Hashable, function: Callable[..., Any], args: Any) -> Callable[..., list[Array]]:
        return compile_for(function, *args, one_thread=self.loss.scope != "batch")

    def _try_padding(self, on_group: Callable[..., Any], params: Params) -> Callable[..., Any] | None:
        try:
            if self._pads and not self._padded:
                self._check_padding(params)
            return padded_version(on_group, self._largest, params) if self._pads else None
        except CannotPad as reason:
            self._pads, n_sizes = False, len(np.unique(self._sizes))
            if n_sizes > _MANY_SIZES:
                message = (
                    f"The loss {self.loss.name} {reason}, so it is compiled for each of {n_sizes} group "
                    "sizes, which takes a while."
                )
                warnings.warn(message, stacklevel=2)
            return None

    def _check_padding(self, params: Params) -> None:
        def loss_and_gradient(rows: Any, params: Params) -> Any:
            return jax.value_and_grad(lambda f: call_loss(self.loss, rows[1], params, self._as_f(f)))(rows[0])

        sizes, groups, counts = np.unique(self._sizes, return_index=True, return_counts=True)
        checked, rng = sorted({*range(min(_CHECKED_SIZES, len(sizes))), int(counts.argmax())}), np.random.default_rng(0)
        members = (self._order[self._starts[groups[at]] :][: sizes[at]] for at in checked)
        examples = [
            (rng.uniform(0.1, 0.9, (len(rows), self.loss.n_outputs)), self._take_inputs(rows)) for rows in members
        ]
        require_agreement(loss_and_gradient, examples, params)

    def _stack_groups(self, pad: bool) -> Stacks:
        padded_sizes = self._sizes
        if pad:  # the largest size, its half, its quarter and so on
            largest = int(self._sizes.max())
            halvings = np.log2(largest / np.maximum(self._sizes, min(_SMALLEST_PADDED, largest))).astype(np.int64)
            padded_sizes = -(-largest // 2**halvings)
        stacks = []
        for size in np.unique(padded_sizes):
            groups = np.flatnonzero(padded_sizes == size)
            n_stacks = min(len(groups), -(-len(groups) * size**2 // _STACK_PAIRS))
            height = -(-len(groups) // n_stacks)
            for first in range(0, len(groups), height):
                members = np.resize(groups[first : first + height], height)
                lengths = self._sizes[members]
                rows = self._order[self._starts[members, None] + np.minimum(np.arange(size), lengths[:, None] - 1)]
                stacks.append(Stack(rows, lengths * (np.arange(height) < len(groups) - first), self._take_inputs(rows)))
        lengths = np.concatenate([stack.lengths for stack in stacks])
        is_real = [np.arange(stack.rows.shape[1]) < stack.lengths[:, None] for stack in stacks]
        order = np.concatenate([stack.rows[own] for stack, own in zip(stacks, is_real, strict=True)]).argsort()
        places = np.flatnonzero(np.concatenate(is_real, axis=None))
        return Stacks(stacks, np.repeat(np.arange(len(lengths)), lengths)[order], places[order])

    def _take_inputs(self, rows: Array) -> Inputs:
        return jax.tree.map(lambda column: column[rows], self._inputs)

    def _as_f(self, scores: Any) -> Any:
        return scores[:, 0] if self.loss.n_outputs == 1 else scores

    def _check_weights(self, targets: Targets, groups: Array) -> None:
        if targets.weights is not None:
            require_all(
                "sample_weight",
                targets.weights,
                targets.weights == targets.weights[self._order[self._starts]][groups],
                f"multiplies the loss of a whole {self.loss.scope}, so it must be equal within one",
                "To weight single rows, give the loss an argument sample_weight, and apply it there.",
                targets.row_ids,
            )
