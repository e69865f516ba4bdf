"""The rounds of a fit as one JAX program, with the splits and the method's decisions held."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name

from jaxboost.boosting.origins import name_of
from jaxboost.differentiable.intercept import root_near
from jaxboost.differentiable.leaves import Shape, newton_leaves, solved_leaves, sum_by_leaf
from jaxboost.differentiable.rows import BoundLoss
from jaxboost.differentiable.splits import look_up
from jaxboost.methods.auto.row_model import damped, humbled
from jaxboost.model.provenance import ARGUMENTS, CLIP, FROZEN, MEAN_ABS_G, MEAN_G, RIDGE, SOLVED, Rule
from jaxboost.objective import autodiff
from jaxboost.totals import usable
from jaxboost.tree.sampling import Bag, is_drawn

# A model holds names, and no code.
ROW_FUNCTIONS = {name_of(function): function for function in (None, damped, humbled)}
_SUMS = "sums"


class Step(NamedTuple):
    """One term. It was grown at the start plus `shift`, plus `scale` times the terms before it."""

    rule: Any  # an index into `Plan.rules`
    shape: Shape
    numbers: Any  # as in `Provenance`
    shift: Any  # (n_outputs,), as are the next two
    scale: Any
    weight: Any
    frozen: Any  # the model's own values, at weight one
    params: Any  # the loss's learned ones, at that time
    bag_bits: Any


class Plan(NamedTuple):
    """What decides the program's code."""

    rules: tuple[Rule, ...]
    depth: int
    subsample: float
    is_monotone: bool
    intercept_rule: Rule | None  # the first term's, if the intercept is fitted
    block: int  # terms between the scores that the backward pass keeps


class Rows(NamedTuple):
    """The rows to fit."""

    losses: dict[str, BoundLoss]  # by `Rule.loss`
    weights: jax.Array  # (n_rows,)
    offset: Any  # broadcasts to (n_outputs, n_rows)


@partial(jax.jit, static_argnames="plan")
def replay(plan: Plan, steps: Step, leaves: jax.Array, rows: Rows, start: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Each term's weighted values, shape (n_terms, n_outputs, n_nodes), and the new start, shape (n_outputs,)."""
    if plan.intercept_rule is not None:
        first = jax.tree.map(lambda each: each[0], steps)
        start = _refit_start(plan.intercept_rule, first, rows, start)
    branches = [partial(_values, plan, rule, rows) for rule in plan.rules]

    def add(total: jax.Array, term: tuple[Step, jax.Array]) -> tuple[jax.Array, jax.Array]:
        step, leaf = term
        scores = (start + step.shift)[:, None] + rows.offset + step.scale[:, None] * total
        values = checkpoint_name(step.weight[:, None] * jax.lax.switch(step.rule, branches, step, leaf, scores), _SUMS)
        return total + look_up(values, leaf), values

    # The backward pass keeps the leaves' sums, and the scores only at about twice √n_terms points.
    lean = partial(jax.checkpoint, policy=jax.checkpoint_policies.save_only_these_names(_SUMS), prevent_cse=False)
    blocks = jax.tree.map(
        lambda each: each.reshape(len(each) // plan.block, plan.block, *each.shape[1:]), (steps, leaves)
    )
    zeros = jnp.zeros((len(start), len(rows.weights)))
    _, values = jax.lax.scan(lean(partial(jax.lax.scan, lean(add))), zeros, blocks)
    return values.reshape(-1, *values.shape[2:]), start


def _params(rule: Rule, step: Step) -> Any:
    return {} if rule.loss else step.params


def _derivatives(rule: Rule, rows: Rows, step: Step, scores: jax.Array) -> tuple[jax.Array, jax.Array]:
    arguments = list(step.numbers[ARGUMENTS:][: rule.n_arguments])
    return rows.losses[rule.loss].derivatives(scores, _params(rule, step), ROW_FUNCTIONS[rule.row_function], arguments)


def _values(plan: Plan, rule: Rule, rows: Rows, step: Step, leaf: jax.Array, scores: jax.Array) -> jax.Array:
    if rule.leaves == FROZEN:
        return step.frozen
    is_kept, weights = rows.weights != 0, rows.weights
    g, h = _derivatives(rule, rows, step, scores)
    if plan.subsample < 1:
        size = jnp.maximum(plan.subsample * is_kept.sum() + 0.5, 1).astype(int)
        weights = weights * is_drawn(Bag.from_bits(is_kept.sum(), size, step.bag_bits), jnp.cumsum(is_kept) - 1)
    curvature = h[..., None]
    if rule.leaves == SOLVED:
        hessians = rows.losses[rule.loss].evaluate(autodiff.full, scores, _params(rule, step))[2]
        h, curvature = jnp.einsum("kkn->kn", hessians), jnp.where(jnp.isfinite(hessians), hessians, 0.0).swapaxes(1, 2)
    terms = weights[:, None] * jnp.concatenate([g[..., None], curvature], axis=-1)
    sums = checkpoint_name(sum_by_leaf(terms, leaf, step.frozen.shape[1]), _SUMS)
    reg_lambda = step.numbers[RIDGE]
    if rule.ridge_is_relative:
        reg_lambda *= checkpoint_name((usable(h) * rows.weights).sum(axis=1), _SUMS) / is_kept.sum()
    if rule.leaves == SOLVED:
        values = solved_leaves(sums[..., 0], sums[..., 1:], reg_lambda)
    else:
        depth = plan.depth if rule.inherits or plan.is_monotone else 0
        values = newton_leaves(sums[..., 0], sums[..., 1], reg_lambda, step.shape, rule, depth)
    limit = step.numbers[CLIP][:, None]
    return jnp.where(step.shape.left > 0, 0.0, jnp.clip(values, -limit, limit))


def _refit_start(rule: Rule, step: Step, rows: Rows, start: jax.Array) -> jax.Array:
    """The constant at which the first round sees the mean g that it saw in training, which is mostly zero."""

    def residual(constant: jax.Array) -> jax.Array:
        scores = jnp.broadcast_to(constant[:, None] + rows.offset, (len(start), len(rows.weights)))
        return jnp.average(_derivatives(rule, rows, step, scores)[0], 1, rows.weights) - step.numbers[MEAN_G]

    return root_near(residual, start, step.numbers[MEAN_ABS_G])
