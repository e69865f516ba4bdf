"""What a model consists of, round by round."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from jaxboost.arrays import Array
from jaxboost.data.schema import Schema
from jaxboost.links import Link
from jaxboost.model.provenance import Provenance
from jaxboost.model.stages import Stages
from jaxboost.params import nested
from jaxboost.settings import integer
from jaxboost.tree.tree import Tree


@dataclass(frozen=True, eq=False, repr=False)
class Contents:
    """The fields of a `Model`, which describes them."""

    schema: Schema
    intercept: float | Array
    trees: list[Tree]
    link: Link = "identity"
    history: dict[str, Array] = field(default_factory=dict)
    best_iteration: int | None = None
    # Both hold a value before the first round and after each one.
    param_history: dict[str, Array] = field(default_factory=dict)
    method_state: dict[str, Array] = field(default_factory=dict)
    loss_name: str = ""
    n_jobs: int | None = None
    stages: Stages | None = None  # None if each round added one term and changed nothing else
    chosen: dict[str, Any] = field(default_factory=dict)
    provenance: Provenance | None = None  # None if the leaves do not all come from one call of `train`

    @cached_property
    def n_outputs(self) -> int:
        """The number of raw scores per row."""
        return np.size(self.intercept)

    @property
    def n_rounds(self) -> int:
        """The number of rounds fitted, including any after the best."""
        return len(self.trees) // self.trees_per_term if self.stages is None else len(self.stages.rounds) - 1

    @property
    def params(self) -> dict[str, Any]:
        """The loss's learned parameters, as they were after the last round used. Pytrees are dicts and lists."""
        return nested(self.flat_params)

    @property
    def flat_params(self) -> dict[str, Array]:
        """The same as arrays by path."""
        return self._params_after(self._rounds_used(None))

    @cached_property
    def trees_per_term(self) -> int:
        """How many trees are grown together: one for each output, or one for them all."""
        return self.n_outputs // len(self.trees[0].values) if self.trees else 1

    def n_trees(self, n_rounds: int) -> int:
        """The number of trees in the first rounds."""
        return self.trees_per_term * (n_rounds if self.stages is None else self.stages.rounds[n_rounds].n_terms)

    def all_stages(self) -> Stages:
        """The weights of the trees after each round, whether or not any changed."""
        return self.stages or Stages.of_plain(self.trees, self.n_rounds, np.atleast_1d(self.intercept))

    def with_stages(self, stages: Stages) -> Self:
        """The model with these stages, and its trees and intercept as they were after the last round used."""
        n_rounds = len(stages.rounds) - 1 if self.best_iteration is None else self.best_iteration + 1
        intercept, trees = stages.rounds[n_rounds].intercept, stages.weighted(self.trees, n_rounds)
        return replace(
            self, stages=stages, trees=trees, intercept=intercept if len(intercept) > 1 else intercept.item()
        )

    def truncated(self, n_rounds: int | None = None) -> Self:
        """Return the model of the first `n_rounds` rounds; by default, of those that `predict` uses."""
        n_rounds = self._rounds_used(n_rounds)
        if n_rounds == self.n_rounds and self.best_iteration is None:
            return self
        n_trees, stages = self.n_trees(n_rounds), self.stages
        model = replace(
            self,
            trees=self.trees[:n_trees],
            history={name: values[:n_rounds] for name, values in self.history.items()},
            param_history={name: values[: n_rounds + 1] for name, values in self.param_history.items()},
            method_state={name: values[: n_rounds + 1] for name, values in self.method_state.items()},
            best_iteration=None,
            provenance=self.provenance and self.provenance.first(n_trees // self.trees_per_term),
        )
        return model.with_stages(Stages(stages.values[:n_trees], stages.rounds[: n_rounds + 1])) if stages else model

    def _rounds_used(self, n_rounds: int | None) -> int:
        if n_rounds is None:
            return self.n_rounds if self.best_iteration is None else self.best_iteration + 1
        if not (accepted := integer(0, self.n_rounds)).accepts(n_rounds):
            raise ValueError(f"n_rounds must be {accepted.words}, the rounds fitted, not {n_rounds!r}.")
        return int(n_rounds)

    def _params_after(self, n_rounds: int) -> dict[str, Array]:
        return {name: values[n_rounds].copy() for name, values in self.param_history.items()}
