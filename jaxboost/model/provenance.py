"""How each term of a model got its leaf values: what `refit` needs to work them out again."""

from typing import NamedTuple

import numpy as np

from jaxboost.arrays import Array

MOST_ARGUMENTS = 4  # of a row function
# The rows of `Provenance.numbers`. The first three describe the ensemble at which the loss was evaluated: its
# intercept, and its terms' weights summed in the two ways of `digest_factors`.
(
    INTERCEPT,
    WEIGHT_SUM,
    WEIGHT_DIGEST,
    RIDGE,  # λ, or that over the mean h if the rule says so
    MEAN_G,  # per unit of weight, over all rows
    MEAN_ABS_G,
    CLIP,  # the largest leaf, applied last
    WEIGHT,  # that the term first had
    ARGUMENTS,  # the first of the row function's
) = range(9)
NEWTON, SOLVED, FROZEN = "newton", "solved", "frozen"


class Rule(NamedTuple):
    """What many terms have in common."""

    leaves: str  # NEWTON, SOLVED for the K×K step, FROZEN for constants; or else why they cannot be replayed
    loss: str = ""  # the name of another loss than the model's, as in a warm-up
    row_function: str = ""  # the name of one that gave g and h
    n_arguments: int = 0
    ridge_is_relative: bool = False
    inherits: bool = False  # whether the ridge pulls towards the parent's value
    reg_alpha: float = 0.0
    max_step: float | None = None


class Provenance(NamedTuple):
    """The lists and arrays have an entry for each term. No terms of `init_model` are among them."""

    method: str
    fits_intercept: bool
    subsample: float
    seed: int
    monotone: list[list[int]]  # for each output and column, or empty
    rules: list[Rule]
    rounds: list[int]  # in which the trees were grown, which decides the rows drawn
    places: list[int]  # among all the terms that the fit tried
    numbers: Array  # (n_terms, ARGUMENTS + MOST_ARGUMENTS, n_outputs)

    def first(self, n_terms: int) -> Provenance:
        """That of the first terms."""
        return self._replace(**{name: getattr(self, name)[:n_terms] for name in self._fields[-4:]})


def digest_factors(places: Array) -> Array:
    """Factors of shape (2, n_terms). Weights that differ by more than a scale give sums that do so too."""
    return np.stack([np.ones(len(places)), 2 + np.cos(places)])
