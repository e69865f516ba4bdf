"""Checks on the arguments of `train` that concern more than one of them."""

import math
from typing import Any

from jaxboost.boosting.method import as_method
from jaxboost.data.dataset import Dataset
from jaxboost.model.model import Model
from jaxboost.objective.loss import Loss
from jaxboost.settings import Settings, integer

_OWN_CHOICES = ("n_jobs", "verbose", "backend", "mesh", "method")


def read_eval_set(eval_set: Any, training: Dataset, loss: Loss, metric: Any, patience: int | None) -> Dataset | None:
    """The held-out rows, if any."""
    if patience is not None and not integer(1).accepts(patience):
        raise ValueError(f"early_stopping_rounds must be an integer ≥ 1 or None, not {patience!r}.")
    if eval_set is None:
        if metric is not None or patience is not None:
            raise ValueError("eval_metric and early_stopping_rounds need held-out rows. Pass eval_set=(X_val, y_val).")
        return None
    if isinstance(eval_set, list) and len(eval_set) == 1:
        (eval_set,) = eval_set
    if not isinstance(eval_set, Dataset):
        if not (isinstance(eval_set, tuple | list) and len(eval_set) == 2) or isinstance(eval_set[0], tuple | Dataset):
            raise TypeError(
                "eval_set must be one pair (X_val, y_val), or a jb.Dataset if it has weights, offsets, data or groups."
            )
        try:
            eval_set = Dataset(*eval_set)
        except ValueError as error:
            raise ValueError(f"In eval_set: {error}") from None
    loss.check(eval_set.targets, "eval_set's ")
    if training.offset is not None and eval_set.offset is None:
        raise ValueError(
            "The training rows have an offset, so eval_set needs one: jb.Dataset(X_val, y_val, offset=...)."
        )
    if lacking := training.targets.data.keys() - eval_set.targets.data.keys():
        raise ValueError(f"eval_set lacks the data columns {sorted(lacking)}. Pass jb.Dataset(X_val, y_val, data=...).")
    return eval_set


def describe_call(
    loss: Loss, rows: Dataset, held_out: Dataset | None, metric: Any, patience: Any, init_model: Any, settings: Settings
) -> dict[str, Any]:
    """What every process must have been given alike, in forms that compare equal across processes."""
    return {
        **describe_settings(settings),
        "the loss": (loss.name, loss.n_outputs, loss.link),
        "params": {name: value.tolist() for name, value in loss.initial_params().items()},
        **rows.targets.layout(),
        "eval_set": None if held_out is None else held_out.targets.layout(),
        "eval_metric": metric if isinstance(metric, str) else type(metric).__name__,
        "early_stopping_rounds": patience,
        "init_model's rounds and sum of leaves": _outline(init_model) if isinstance(init_model, Model) else None,
    }


def describe_settings(settings: Settings) -> dict[str, Any]:
    """The settings' part of `describe_call`."""
    parts = vars(as_method(settings.method)).values()
    method = [part if isinstance(part, str) else "a function" for part in parts]
    return {name: repr(value) for name, value in vars(settings).items() if name not in _OWN_CHOICES} | {
        "method": method
    }


def _outline(model: Model) -> tuple[int, float]:
    return model.n_rounds, math.fsum(value for tree in model.trees for value in tree.values.flat)
