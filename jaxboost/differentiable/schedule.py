"""From a model's provenance to the steps of a replay, or to the reason why there can be none."""

import math

import jax
import numpy as np

from jaxboost.arrays import Array
from jaxboost.differentiable.leaves import Shape
from jaxboost.differentiable.replay import ROW_FUNCTIONS, Plan, Step
from jaxboost.differentiable.splits import Splits
from jaxboost.methods.auto import warm_up
from jaxboost.model.provenance import (
    FROZEN,
    INTERCEPT,
    NEWTON,
    SOLVED,
    WEIGHT,
    WEIGHT_DIGEST,
    WEIGHT_SUM,
    Provenance,
    Rule,
    digest_factors,
)
from jaxboost.tree.sampling import random_bits, round_seed

_CURE = 'Fit it with method="auto", "newton" or "hybrid".'


def schedule(splits: Splits) -> tuple[Plan, Step, Array]:
    """The plan, its steps padded to whole blocks, and the intercept that the fit started from."""
    model, provenance = splits.model, _replayable(splits.model.provenance)
    numbers, stages = provenance.numbers, model.stages
    start = np.atleast_1d(stages.rounds[0].intercept if stages else model.intercept)
    weight = list(stages.weights())[-1] if stages else numbers[:, WEIGHT]
    is_live = np.array([rule.leaves != FROZEN for rule in provenance.rules], bool)
    rules = tuple(sorted({*provenance.rules, Rule(FROZEN)}, key=repr))
    directions = np.array(provenance.monotone or np.zeros((model.n_outputs, model.schema.n_columns)), np.int8)
    steps = Step(
        np.array([rules.index(rule) for rule in provenance.rules], int),
        Shape(splits.nodes.left, splits.parents, directions[np.arange(model.n_outputs)[:, None], splits.nodes.column]),
        numbers,
        numbers[:, INTERCEPT] - start,
        _scales(provenance, weight, is_live),
        weight,
        splits.by_output(model.forest.values) / np.where(weight == 0, 1.0, weight)[..., None],
        {
            name: values[np.minimum(provenance.rounds, len(values) - 1).astype(int)]
            for name, values in model.param_history.items()
        },
        np.array(
            [random_bits(round_seed(provenance.seed, index)) for index in provenance.rounds if provenance.subsample < 1]
            or np.zeros((len(numbers), 0), int)
        ),
    )
    block = math.isqrt(max(splits.n_terms, 1) - 1) + 1
    n_added = -splits.n_terms % block if splits.n_terms else 1
    steps = jax.tree.map(lambda each: np.pad(each, [(0, n_added)] + [(0, 0)] * (each.ndim - 1)), steps)
    steps.rule[splits.n_terms :] = rules.index(Rule(FROZEN))
    first = provenance.rules[0] if provenance.fits_intercept and is_live[:1].any() else None
    return Plan(rules, splits.depth, provenance.subsample, bool(provenance.monotone), first, block), steps, start


def _replayable(provenance: Provenance | None) -> Provenance:
    if provenance is None:
        raise ValueError(
            "This model does not record how its leaves were fitted: it went on from an init_model, came from "
            "to_model, or was saved by release 0.2. Fit it again in one call of jb.train."
        )
    for rule in set(provenance.rules):
        if rule.leaves not in (NEWTON, SOLVED, FROZEN):
            raise _refusal(provenance, rule.leaves)
        if rule.row_function not in ROW_FUNCTIONS:
            raise _refusal(provenance, f"grows trees on the row function {rule.row_function}")
        if rule.loss not in ("", *warm_up.NAMES):
            raise _refusal(provenance, f"rehearses on the loss {rule.loss}")
    return provenance


def _scales(provenance: Provenance, weight: Array, is_live: Array) -> Array:
    """For each term, the multiple of the model's earlier terms at which it was grown, shape (n_terms, n_outputs)."""
    added = digest_factors(np.array(provenance.places))[..., None] * weight
    before, then = np.cumsum(added, axis=1) - added, provenance.numbers[:, [WEIGHT_SUM, WEIGHT_DIGEST]].swapaxes(0, 1)
    scales = np.divide(then[0], before[0], out=np.ones(weight.shape), where=before[0] != 0)
    if not np.allclose((scales * before)[:, is_live], then[:, is_live], rtol=1e-9, atol=0):
        raise _refusal(provenance, "reweights earlier trees, or grows trees at another point than its last ensemble")
    return np.where(abs(scales - 1) < 1e-13, 1.0, scales)


def _refusal(provenance: Provenance, reason: str) -> ValueError:
    return ValueError(f"A fit by the method {provenance.method!r} cannot be replayed, because it {reason}. {_CURE}")
