"""Reading `eval_set` and `eval_metric`, of which there may be several."""

from collections.abc import Mapping
from typing import Any

from jaxboost.data.dataset import Dataset, TransientDataset
from jaxboost.objective.loss import Loss
from jaxboost.settings import integer


def read_eval_sets(given: Any, training: Dataset, loss: Loss, metric: Any, patience: int | None) -> dict[str, Dataset]:
    """The held-out rows by name."""
    check_patience(patience)
    if not (named := named_sets(given)) and (metric is not None or patience is not None):
        raise ValueError("eval_metric and early_stopping_rounds need held-out rows. Pass eval_set=(X_val, y_val).")
    return {name: _read(own, training, loss, has_metric=metric is not None) for name, own in named.items()}


def named_sets(given: Any) -> dict[str, Any]:
    """Each pair or `Dataset` in an `eval_set`, under the name that it has in the history."""
    if isinstance(given, Mapping | None):
        return {str(name): own for name, own in (given or {}).items()}
    if isinstance(given, list | tuple) and given and all(isinstance(own, tuple | Dataset) for own in given):
        return {f"eval_{index}" if len(given) > 1 else "eval": own for index, own in enumerate(given)}
    return {"eval": given[0] if isinstance(given, list) and len(given) == 1 else given}


def named_metrics(given: Any) -> dict[str, Any]:
    """Each metric in an `eval_metric`, under the name that it has in the history."""
    if isinstance(given, Mapping | None):
        return {str(name): own for name, own in (given or {}).items()}
    named: dict[str, Any] = {}
    for index, own in enumerate(given if isinstance(given, list | tuple) else [given]):
        name = own if isinstance(own, str) else getattr(own, "name", getattr(own, "__name__", "metric"))
        named[f"{name}_{index}" if name in (*named, "loss") else name] = own
    return named


def check_patience(patience: Any) -> None:
    """Refuse a bad `early_stopping_rounds`."""
    if patience is not None and not integer(1).accepts(patience):
        raise ValueError(f"early_stopping_rounds must be an integer ≥ 1 or None, not {patience!r}.")


def _read(rows: Any, training: Dataset, loss: Loss, has_metric: bool) -> Dataset:
    if isinstance(rows, Dataset):
        rows.require_unchanged()
    else:
        if not (isinstance(rows, tuple | list) and len(rows) == 2) or isinstance(rows[0], tuple | Dataset):
            raise TypeError(
                "eval_set must be a pair (X_val, y_val), or a jb.Dataset if it has weights, offsets, data or groups; "
                "or a list or dict of those."
            )
        try:
            rows = TransientDataset(*rows)
        except ValueError as error:
            raise ValueError(f"In eval_set: {error}") from None
    metric_may_use_groups = has_metric and loss.scope == "row"
    loss.check(rows.targets._replace(groups=None) if metric_may_use_groups else rows.targets, "eval_set's ")
    if lacking := training.targets.data.keys() - rows.targets.data.keys():
        raise ValueError(f"eval_set lacks the data columns {sorted(lacking)}. Pass jb.Dataset(X_val, y_val, data=...).")
    return rows
