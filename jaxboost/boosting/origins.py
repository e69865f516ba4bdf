"""Noting where leaf values come from while a fit runs, and turning those notes into a model's `Provenance`."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from jaxboost.arrays import Array
from jaxboost.model import provenance as rows
from jaxboost.model.provenance import MOST_ARGUMENTS, Provenance, Rule, digest_factors
from jaxboost.totals import ABS_G, POSITIVE_H, SUM_G
from jaxboost.tree.regularisation import ridge


class Site(NamedTuple):
    """Where a loss was evaluated."""

    loss: str  # as in `Rule`
    weights: Array  # the ensemble's intercept and two sums of its weights, shape (3, n_outputs)
    n_rows: int
    total_weight: float


class Origin(NamedTuple):
    """What made a term's values. It is noted in every round, so all arithmetic waits for `with_terms`."""

    leaves: str  # as in `Rule`
    site: Site | None = None
    settings: Any = None  # this tree's
    totals: Any = None  # of the g and h in the leaves
    ridge_h: Any = None
    max_step: float | None = None
    inherits: bool = False
    row_function: Callable[..., Any] | None = None
    arguments: Sequence[Array] = ()
    clip: Array | float = np.inf


OWN_VALUES = Origin("sets leaf values in a way of its own, as by a search")
OWN_DERIVATIVES = Origin("grows trees on a g or h of its own")
OWN_ARGUMENTS = Origin("passes arguments of its own to the loss")


def summed_weights(weights: Array) -> Array:
    """`Site.weights`, from those of an ensemble."""
    return _summing(len(weights).bit_length())[:, : len(weights)] @ weights


@lru_cache
def _summing(n_bits: int) -> Array:
    factors = np.zeros((3, 1 << n_bits))
    factors[0, 0], factors[1:, 1:] = 1.0, digest_factors(np.arange((1 << n_bits) - 1))
    return factors


class Entry(NamedTuple):
    """A term as it enters the model."""

    origin: Origin
    round: int
    place: int
    weight: Array


def with_terms(provenance: Provenance, entries: Sequence[Entry]) -> Provenance:
    """Append terms."""
    numbers = np.zeros((len(entries), *provenance.numbers.shape[1:]))
    rules = [_rule(entry.origin) for entry in entries]
    for own, entry in zip(numbers, entries, strict=True):
        own[rows.WEIGHT], own[rows.CLIP] = entry.weight, entry.origin.clip
        for index, argument in enumerate(entry.origin.arguments):
            own[rows.ARGUMENTS + index] = argument
    if known := [index for index, entry in enumerate(entries) if entry.origin.site]:
        numbers[known, : rows.CLIP] = _site_numbers([entries[index].origin for index in known])
    return provenance._replace(
        rules=provenance.rules + rules,
        rounds=provenance.rounds + [entry.round for entry in entries],
        places=provenance.places + [entry.place for entry in entries],
        numbers=np.concatenate([provenance.numbers, numbers]),
    )


def fits_provenance(arguments: Sequence[Any], n_outputs: int) -> bool:
    """Whether a row function's arguments are few, and each a number or one for each output."""
    return len(arguments) <= MOST_ARGUMENTS and all(
        type(each) is np.ndarray and each.shape in ((), (n_outputs,)) for each in arguments
    )


def name_of(row_function: Callable[..., Any] | None) -> str:
    """As in `Rule`. The library's own go without their module, which may move."""
    if row_function is None:
        return ""
    name, module = getattr(row_function, "__name__", "function"), str(row_function.__module__)
    return name if module.startswith("jaxboost.") else f"{module}.{name}"


def _rule(origin: Origin) -> Rule:
    if origin.site is None:
        return Rule(origin.leaves)
    function, settings = origin.row_function, origin.settings
    is_relative = settings.reg_lambda == "auto"
    return Rule(
        origin.leaves,
        origin.site.loss,
        name_of(function),
        len(origin.arguments),
        is_relative,
        origin.inherits and is_relative,
        float(settings.reg_alpha),
        origin.max_step and float(origin.max_step),
    )


def _site_numbers(origins: Sequence[Any]) -> Array:
    """The rows of `Provenance.numbers` before CLIP."""
    site, totals = origins[0].site, np.array([each.totals for each in origins])
    amounts = np.array([ridge(each.settings, site.n_rows, each.inherits) for each in origins]).T[..., None]
    mean_h = totals[..., POSITIVE_H] / site.n_rows
    relative = np.divide([each.ridge_h for each in origins], mean_h, out=np.ones(mean_h.shape), where=mean_h > 0)
    others = [amounts[0] * relative + amounts[1], *(totals[..., part] / site.total_weight for part in (SUM_G, ABS_G))]
    return np.concatenate([[each.site.weights for each in origins], np.stack(others, axis=1)], axis=1)
