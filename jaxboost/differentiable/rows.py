"""A loss with its rows, as a pytree. The rows and all that the loss closes over are leaves; the rest is a trace."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxboost.arrays import Array
from jaxboost.objective import autodiff
from jaxboost.objective.calling import Inputs, Params, call_curvature, call_loss
from jaxboost.objective.loss import Loss
from jaxboost.objective.row_functions import Row
from jaxboost.objective.rows import on_rows
from jaxboost.objective.tracing import TracedLoss

_MOST_GROUP_SIZES = 32  # each is compiled apart


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class BoundLoss:
    """Scores have shape (n_outputs, n_rows), and no result is weighted.

    A loss that couples rows has a trace and `members`, shape (n_groups, size), for each size of group.
    """

    inputs: Inputs
    captured: list[Any]  # for each trace
    members: list[Any]
    signs: Any  # for `autodiff.probed`
    applied: Any  # the weights that the loss applies itself, or one
    traces: tuple[TracedLoss, ...] = field(metadata={"static": True})

    def evaluate(self, derivative: autodiff.Derivative, scores: jax.Array, params: Params) -> list[jax.Array]:
        """A function from `autodiff`, with the rows on the last axis. A group's loss is shared among its rows."""
        if not self.members:
            return on_rows(self.traces[0], derivative, (params, self.captured[0]), scores, self.inputs)  # type: ignore[arg-type]
        by_row: list[jax.Array] = []
        for trace, captured, members in zip(self.traces, self.captured, self.members, strict=True):
            rows = jax.tree.map(lambda column, members=members: column[members], (scores.T, self.inputs, self.signs))
            level, *others = jax.vmap(partial(_on_group, trace, derivative, (params, captured)))(*rows)
            parts = [jnp.broadcast_to(level[:, None] / members.shape[1], members.shape), *others]
            by_row = by_row or [jnp.zeros((scores.shape[1], *part.shape[2:])) for part in parts]
            by_row = [whole.at[members].set(part) for whole, part in zip(by_row, parts, strict=True)]
        return [whole.T / self.applied for whole in by_row]

    def derivatives(
        self, scores: jax.Array, params: Params, function: Callable[..., Any] | None, arguments: Sequence[jax.Array]
    ) -> tuple[jax.Array, jax.Array]:
        """g and h, or what a row function makes of them for a weight of one."""
        _, g, h = self.evaluate(autodiff.diagonal, scores, params)
        if function is None:
            return g, h
        trace = None if self.members else self.traces[0]

        def on_row(f: jax.Array, g: jax.Array, h: jax.Array, inputs: Inputs) -> Any:
            row = Row(f.squeeze(), g.squeeze(), h.squeeze(), jnp.ones(()), inputs, (params, self.captured[0]), trace)  # type: ignore[arg-type]
            return tuple(jnp.broadcast_to(each, f.shape) for each in function(row, *arguments))

        return jax.vmap(on_row, (1, 1, 1, 0), 1)(scores, g, h, self.inputs)


def bind(loss: Loss, y: Any, data: dict[str, Any], groups: Array | None, params: Params, weights: Any) -> BoundLoss:
    """Trace a loss for these rows. Any argument but `groups` may be traced, as may what the loss closes over."""
    is_kept, applied = weights != 0, jnp.ones(())
    if loss.weighs_rows and "sample_weight" not in data:
        data, applied = data | {"sample_weight": weights}, jnp.where(is_kept, weights, 1.0)
    inputs = jax.tree.map(jnp.asarray, (y.astype(np.int64) if loss.target == "class" else y, data))
    members = [] if loss.scope == "row" else _by_size(np.zeros(len(y), int) if groups is None else groups)
    signs = members and jnp.asarray(autodiff.random_signs(len(y), loss.n_outputs))[jnp.cumsum(is_kept) - 1]
    traces, captured = zip(
        *(_trace(loss, inputs, params, each.shape[1:]) for each in members or [y[:0].reshape(-1)]), strict=True
    )
    return BoundLoss(inputs, list(captured), members, signs, applied, traces)


def _by_size(groups: Array) -> list[Array]:
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    if len(distinct := np.unique(sizes[sizes > 0])) > _MOST_GROUP_SIZES:
        raise ValueError(
            f"The groups have {len(distinct)} different sizes, and differentiating a fit allows {_MOST_GROUP_SIZES}. "
            "Trim the groups to fewer sizes."
        )
    return [order[sizes[groups[order]] == size].reshape(-1, size) for size in distinct]


def _trace(loss: Loss, inputs: Inputs, params: Params, rows: tuple[int, ...]) -> tuple[TracedLoss, Any]:
    """A trace that takes the arrays which the loss closes over after its params, and those arrays.

    It holds no tracer, and so can be the key to a compiled program.
    """
    f = np.zeros((*rows, loss.n_outputs) if loss.n_outputs > 1 else rows)
    example = jax.tree.map(lambda column: np.zeros((*rows, *column.shape[1:]), column.dtype), inputs)
    calls = [call_loss] + [call_curvature] * (loss.curvature is not None)
    jaxprs = [jax.make_jaxpr(partial(call, loss))(example, params, f) for call in calls]
    captured = [list(jaxpr.consts) for jaxpr in jaxprs]

    def opened(index: int, _: Loss, inputs: Inputs, both: Any, f: jax.Array) -> jax.Array:
        return jax.core.eval_jaxpr(jaxprs[index], both[1][index], *jax.tree.leaves((inputs, both[0], f)))[0]

    kinds: Any = params, jax.tree.map(jax.typeof, captured)
    with jax.core.eval_context():
        trace, *curvature = (TracedLoss(loss, f, example, kinds, partial(opened, index)) for index in range(len(calls)))
    trace.curvature = curvature[0] if curvature else None
    return trace, captured


def _on_group(
    trace: TracedLoss, derivative: autodiff.Derivative, params: Any, f: jax.Array, inputs: Inputs, signs: jax.Array
) -> tuple[jax.Array, ...]:
    def at(function: TracedLoss) -> autodiff.Scalar:
        return lambda f: function(f[:, 0] if f.shape[1] == 1 else f, inputs, params)

    if derivative is autodiff.diagonal and trace.curvature is None:
        return autodiff.probed(at(trace), f, signs)
    return autodiff.with_curvature(derivative, at(trace.curvature) if trace.curvature else None)(at(trace), f)
