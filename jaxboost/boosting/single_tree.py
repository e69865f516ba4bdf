"""The tree builder on its own."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxboost.arrays import Array, TableLike
from jaxboost.backends.placement import cluster_for, place_rows
from jaxboost.boosting.arguments import agree_on_rows
from jaxboost.data.checks import read_scores, require_same_order
from jaxboost.data.dataset import Targets, TransientDataset
from jaxboost.data.tables import read_table
from jaxboost.model.model import Model
from jaxboost.settings import read_settings
from jaxboost.totals import plain_scale, totals_of, weigh
from jaxboost.tree.builder import TreeBuilder, agreed_seed
from jaxboost.tree.constraints import read_monotone
from jaxboost.tree.ordered import OrderedColumns

_BOOSTING_ONLY = ("method", "n_estimators", "intercept", "hessian", "steering")


def fit_tree(X: TableLike, g: Any, h: Any, *, sample_weight: ArrayLike | None = None, **settings: Any) -> Model:
    """Fit one tree to given derivatives, with leaves −G/(H+λ).

    Parameters
    ----------
    X : array, sparse matrix or data frame, shape (n_rows, n_columns)
    g, h : arrays, shape (n_rows,), or (n_rows, n_outputs) for vector leaves
    sample_weight : array, shape (n_rows,), optional
        Multiplies g and h, and weights the quantiles.
    **settings
        Those of `train` that concern one tree. Here `learning_rate` defaults to 1.

    Returns
    -------
    Model
        Of one tree and a zero intercept, so `predict` gives each row's leaf value.
    """
    if unused := [name for name in _BOOSTING_ONLY if name in settings]:
        raise TypeError(
            f"fit_tree takes g and h as given and fits one tree, so {unused[0]!r} does not apply. Use jb.train."
        )
    cluster = cluster_for(settings)
    with cluster.in_contact():
        with cluster.together():
            chosen = read_settings({"learning_rate": 1.0} | settings, ["sample_weight"])
            require_same_order(X=X, g=g, h=h, sample_weight=sample_weight)
            n_rows = (X := read_table(X)).shape[0]
            rows = agree_on_rows(cluster, TransientDataset(X, np.zeros(n_rows), sample_weight), chosen)
            gh = _weighted(g, h, n_rows, rows.targets)
            cluster.require_same({"g's columns": len(gh)})
            n_outputs, schema, place = len(gh), rows.schema(chosen, cluster), place_rows(chosen, cluster, len(rows))
            n_values = n_outputs if settings.get("multi_strategy") != "one_output_per_tree" else 1
            place.hold_derivatives(gh)
            ordered = OrderedColumns(schema, read_monotone(chosen.monotone_constraints, schema, n_outputs))
            table = ordered.by_rank(rows.binned(schema, chosen, cluster))
            seed = agreed_seed(chosen, cluster)
            builder = TreeBuilder(place.tree_backend(table, n_values), table.bins, schema, n_values, chosen, seed)
        _, n_typical_rows = weigh(rows.targets.weights, builder.backend.n_rows, cluster)
        sizes = plain_scale(cluster.total(totals_of(gh)), n_typical_rows)
        grown = builder.grow(0, sizes, chosen.max_delta_step or np.inf)
    trees = [ordered.by_label(tree)._replace(values=chosen.rate_in(0) * tree.values) for tree, _ in grown]
    return Model(schema, np.zeros(n_outputs) if n_outputs > 1 else 0.0, trees, n_jobs=chosen.n_jobs)


def _weighted(g: Any, h: Any, n_rows: int, targets: Targets) -> Array:
    n_outputs = np.shape(g)[1] if np.ndim(g) == 2 else 1
    gh = np.stack([read_scores("g", g, n_rows, n_outputs), read_scores("h", h, n_rows, n_outputs)], axis=-1)
    if targets.weights is not None:
        gh = gh[:, slice(None) if targets.row_ids is None else targets.row_ids] * targets.weights[:, None]
    return np.ascontiguousarray(gh)
