"""The record of a fit, which becomes the model."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxboost.arrays import Array
from jaxboost.boosting.origins import Entry, with_terms
from jaxboost.boosting.staging import Change, Staging
from jaxboost.errors import FitWarning
from jaxboost.model.model import Model
from jaxboost.model.stages import Stages

_STALLED_ROUNDS, _LEAST_FALL = 20, 0.01  # a fit has frozen if it still cuts its steps, and has gained so little

State = tuple[list[str], Array]  # names, and their values for each output
NO_STATE: State = [], np.zeros((0, 0))


class Round(NamedTuple):
    """All that the model keeps of one round."""

    change: Change
    record: dict[str, Any]
    params: dict[str, Array]
    state: State
    best: int | None


class Progress:
    """The rounds fitted so far. A callback receives this after each round.

    Attributes
    ----------
    round : int
        The index of the latest round.
    record : dict
        Its entries of the history.
    model : Model
        The model so far, built when asked for.
    """

    staging: Staging  # the loop's

    def __init__(self, start: Model, start_loss: float) -> None:
        self._start, self._start_loss = start, start_loss
        self._rounds: list[Round] = []
        self._built = start
        self.end: str | None = None  # if the method has returned, its complaint or ""
        self.met_no_minimiser = False

    def add(self, fitted: Round) -> None:
        """Take in a round. It is one append, so that Ctrl-C cannot leave half of one."""
        self._rounds.append(fitted)

    def revise(self, index: int, record: Mapping[str, float], intercept: Array, weights: Array) -> None:
        """Give an earlier round other weights and another record, once no more rounds will come."""
        history = {name: values.copy() for name, values in self.model.history.items()}
        for name, value in record.items():
            history[name][index] = value
        self._built = replace(self.model, history=history).with_stages(
            self._stages().revised(index + 1, intercept, weights)
        )

    @property
    def round(self) -> int:
        return self._start.n_rounds + len(self._rounds) - 1

    @property
    def record(self) -> dict[str, float]:
        return self._rounds[-1].record

    @property
    def model(self) -> Model:
        start, added = self._built, self._rounds[self._built.n_rounds - self._start.n_rounds :]
        if not added:
            return start
        changes, records, params, states, best = zip(*added, strict=True)
        model = replace(
            start,
            trees=[*start.trees, *(tree for change in changes for tree in change.trees)],
            history=_extend(start.history, start.n_rounds, records),
            param_history=_extend(start.param_history, start.n_rounds + 1, params),
            method_state=_extend_state(start.method_state, start.n_rounds + 1, states),
            best_iteration=best[-1],
            provenance=start.provenance and with_terms(start.provenance, _entries(changes)),
        )
        if start.stages or not all(change.is_plain for change in changes):
            model = model.with_stages(self._stages())
        self._built = model
        return model

    def _stages(self) -> Stages:
        earlier, changes = self._start.all_stages(), [each.change for each in self._rounds]
        values = (tree.values for change in changes for term in change.terms for tree in term.weighted(1.0))
        return Stages([*earlier.values, *values], [*earlier.rounds, *(change.stage for change in changes)])

    def warn_of_trouble(self, on_held_out_rows: str, constants_loss: float) -> None:
        """Say so if the fit learned nothing, got stuck, diverged or met no minimiser, and pass on other trouble.

        `constants_loss` is the start's on the held-out rows.
        """
        for trouble in filter(None, [self._trouble() or self._overfitting(constants_loss), on_held_out_rows]):
            warnings.warn(trouble, FitWarning, skip_file_prefixes=(str(Path(__file__).parent),))

    def _overfitting(self, constants_loss: float) -> str:
        history, best = self.model.history, self.model.best_iteration
        if self._start.n_rounds or "eval_loss" not in history or (best is not None and "eval_metric" in history):
            return ""
        if not constants_loss < (loss := history["eval_loss"][-1 if best is None else best]) < np.inf:
            return ""
        cure = "Set early_stopping_rounds." if best is None else "X may say little about y, or eval_set be unlike X."
        return f"On eval_set the model's loss of {loss:.6g} is behind its own constant's {constants_loss:.6g}. {cure}"

    def _trouble(self) -> str:
        rounds, trees = self._rounds, [tree for each in self._rounds for tree in each.change.trees]
        if self.end:
            return f"Boosting stopped after {len(rounds)} rounds, because {self.end}."
        if not rounds or self.end is not None:
            return ""
        if trees and all(len(tree.nodes) == 1 for tree in trees):
            return (
                "No tree found a split, so the fit stalled at a constant. Either the gradient is zero or the same "
                "for all rows (a step-shaped or saturated loss, or a constant y), X does not vary, or there are too "
                "few rows: try min_child_weight=0, and a lower gamma or reg_alpha."
            )
        losses = [self._start_loss, *(each.record["train_loss"] for each in rounds)]
        if losses[-1] > losses[0] + 1e-9 * abs(losses[0]):
            return (
                f"The training loss rose from {losses[0]:.6g} to {losses[-1]:.6g}. "
                'Lower learning_rate, or use method="auto".'
            )
        if losses[-1] >= losses[0]:
            return "The fit stalled: no step lowered the training loss. Try jb.check_loss, or deeper trees."
        if self.met_no_minimiser:
            return (
                "The loss has no minimiser in some leaves, whose values stop where the slope "
                "fades. Set reg_lambda above 0."
            )
        n_cut = sum(each.record.get("step_share", 1) < 1 for each in rounds[-_STALLED_ROUNDS:])
        if 3 * n_cut > _STALLED_ROUNDS and losses[0] - losses[-1] < _LEAST_FALL * abs(losses[0]):
            return (
                f"The fit stalled: the training loss only fell from {losses[0]:.6g} to {losses[-1]:.6g}, and longer "
                "steps raise it or make it NaN. Try jb.check_loss."
            )
        return ""


def _entries(changes: Sequence[Change]) -> list[Entry]:
    """A stage lists its new terms last."""
    return [
        Entry(term.origin, term.round, row - 1, change.stage.weights[index - len(change.rows)])
        for change in changes
        for index, (term, row) in enumerate(zip(change.terms, change.rows, strict=True))
    ]


def _extend_state(earlier: dict[str, Array], n_earlier: int, states: Sequence[State]) -> dict[str, Array]:
    """Like `_extend`, for states. Zero stands for a value that a round did not have."""
    for names, run in groupby(states, key=itemgetter(0)):
        added = np.array([values for _, values in run])
        columns = {name: np.zeros((len(added), values.shape[1])) for name, values in earlier.items()}
        columns |= zip(names, added.swapaxes(0, 1), strict=True)
        earlier = {
            name: np.concatenate([earlier.get(name, np.zeros((n_earlier, values.shape[1]))), values])
            for name, values in columns.items()
        }
        n_earlier += len(added)
    return earlier


def _extend(earlier: dict[str, Array], n_earlier: int, records: Sequence[Mapping[str, Any]]) -> dict[str, Array]:
    """Append records to columns, filling in where either side lacks a name."""
    extended = {}
    for name in dict.fromkeys(chain(earlier, *records)):
        example = (
            earlier[name].shape[1:]
            if name in earlier
            else np.shape(next(each[name] for each in records if name in each))
        )
        filler = np.full(example, np.nan)
        added = np.array([record.get(name, filler) for record in records])
        before = earlier[name] if name in earlier else np.full((n_earlier, *added.shape[1:]), np.nan)
        extended[name] = np.concatenate([before, added]) if n_earlier else added
    return extended
