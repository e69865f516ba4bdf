"""From the arguments of `train` to a `Setup`, with the checks that concern several of them, or several processes."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from jaxboost.arrays import Array
from jaxboost.backends.cpu.native.threads import thread_count
from jaxboost.boosting.eval_sets import named_metrics, read_eval_sets
from jaxboost.boosting.method import Method, as_method, method_name, with_defaults_of
from jaxboost.boosting.setup import Setup
from jaxboost.boosting.start import first_model
from jaxboost.cluster import Cluster
from jaxboost.data.binning import BinnedTable, Bins, apply_bins
from jaxboost.data.dataset import Dataset
from jaxboost.model.model import Model
from jaxboost.model.provenance import ARGUMENTS, MOST_ARGUMENTS, Provenance
from jaxboost.objective.loss import Loss
from jaxboost.settings import Settings
from jaxboost.tree.builder import agreed_seed
from jaxboost.tree.constraints import read_monotone
from jaxboost.tree.ordered import OrderedColumns

_OWN_CHOICES = ("n_jobs", "verbose", "backend", "mesh", "method")
_HELD_OUT_NEEDS_OFFSET = "The training rows have an offset, so eval_set needs one: jb.Dataset(X_val, y_val, offset=...)"


def prepare(
    loss: Loss,
    rows: Dataset,
    settings: Settings,
    cluster: Cluster,
    validation: tuple[Any, Any, int | None] = (None, None, None),
    init_model: Model | None = None,
    groups_make_folds: bool = False,
) -> Setup:
    """Check the arguments, and bin the rows. `validation` is `eval_set`, `eval_metric` and `early_stopping_rounds`."""
    eval_set, metric, patience = validation
    settings = with_defaults_of(as_method(settings.method), settings, is_resumed=init_model is not None)
    check_hessian(loss, settings)
    if groups_make_folds and loss.scope != "group":
        rows = rows.with_targets(rows.targets._replace(groups=None))
    loss.check(rows.targets)
    held_out = read_eval_sets(eval_set, rows, loss, metric, patience)
    rows = agree_on_rows(cluster, rows, settings)
    start, rows = first_model(loss, rows, settings, init_model, cluster)
    held_out = {
        name: own.with_offset_like(start.schema.offset, _HELD_OUT_NEEDS_OFFSET) for name, own in held_out.items()
    }
    require_same_call(cluster, loss, held_out, metric, patience, start)
    monotone = read_monotone(settings.monotone_constraints, start.schema, loss.n_outputs)
    ordered, table = OrderedColumns(start.schema, monotone), rows.binned(start.schema, settings, cluster)
    binned = {name: (own, ordered.by_rank(_in_the_bins(own, table.bins, start))) for name, own in held_out.items()}
    needs_intercept, seed = init_model is None and isinstance(settings.intercept, str), agreed_seed(settings, cluster)
    provenance = None if init_model is not None else _no_terms_yet(monotone, settings, seed, needs_intercept)
    start = replace(start, provenance=provenance)
    return Setup(
        loss, rows, ordered.by_rank(table), binned, metric, patience, start, settings, seed, cluster, needs_intercept
    )


def _no_terms_yet(monotone: Array, settings: Settings, seed: int, fits_intercept: bool) -> Provenance:
    shared = fits_intercept, float(settings.subsample), seed, monotone.tolist() if monotone.any() else []
    numbers = np.zeros((0, ARGUMENTS + MOST_ARGUMENTS, len(monotone)))
    return Provenance(method_name(settings.method), *shared, [], [], [], numbers)


def _in_the_bins(held_out: Dataset, bins: Bins, start: Model) -> BinnedTable:
    try:
        table = start.schema.encode(held_out.table)
    except ValueError as error:
        raise ValueError(f"In eval_set: {error}") from None
    return BinnedTable(bins, apply_bins(table, bins, thread_count(start.n_jobs)))


def check_hessian(loss: Loss, settings: Settings) -> None:
    """Refuse `hessian="full"` where there is no K×K system to solve."""
    if settings.hessian == "diagonal" or loss.n_outputs == 1:
        return
    if settings.multi_strategy != "multi_output_tree":
        raise ValueError('hessian="full" solves for vector leaves. Add multi_strategy="multi_output_tree".')
    if loss.scope != "row" or settings.reg_alpha:
        raise ValueError('hessian="full" needs a loss on single rows and reg_alpha=0.')


def require_same_call(
    cluster: Cluster, loss: Loss, held_out: dict[str, Dataset], metric: Any, patience: Any, start: Model
) -> None:
    """Refuse arguments that differ between processes. `start` is the model before the first new round."""
    if cluster.size == 1:
        return
    leaves = math.fsum(value for tree in start.trees for value in tree.values.flat)
    cluster.require_same(
        {
            "the loss": (loss.name, loss.n_outputs, loss.link),
            "params": _plain(loss.initial_params() | start.flat_params),
            "eval_set": [(name, own.targets.layout()) for name, own in held_out.items()],
            "eval_metric": [
                own if isinstance(own, str) else type(own).__name__ for own in named_metrics(metric).values()
            ],
            "early_stopping_rounds": patience,
            "init_model's rounds, intercept and sum of leaves": _plain([start.n_rounds, start.intercept, leaves]),
            "init_model's columns": start.schema,
        }
    )


def agree_on_rows(cluster: Cluster, rows: Dataset, settings: Settings) -> Dataset:
    """Refuse settings or targets that differ between processes, and give each data column one type."""
    if cluster.size == 1:
        return rows
    method = as_method(settings.method)
    parts = _plain(vars(method)) if isinstance(method, Method) else method_name(method)
    shared = {name: _plain(value) for name, value in vars(settings).items() if name not in _OWN_CHOICES}
    cluster.require_same(shared | {"method": parts} | rows.targets.layout())
    data = rows.targets.data
    data = {name: data[name].astype(np.result_type(*cluster.gather(data[name].dtype))) for name in sorted(data)}
    return rows.with_targets(rows.targets._replace(data=data))


def _plain(value: Any) -> Any:
    """A form in which equal arguments compare equal."""
    if callable(value):
        return "a function"
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, np.ndarray):
        return value.tolist()
    return [_plain(item) for item in value] if isinstance(value, list | tuple | range) else value
