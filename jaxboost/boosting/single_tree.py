"""The tree builder on its own."""

from typing import Any

import numpy as np

from jaxboost.cluster import ALONE
from jaxboost.data.checks import read_scores
from jaxboost.data.dataset import Dataset
from jaxboost.model.model import Model
from jaxboost.settings import read_settings
from jaxboost.tree.backends.cpu.backend import CpuBackend
from jaxboost.tree.builder import TreeBuilder
from jaxboost.tree.statistics import plain_scale, totals_of, weight_profile

_BOOSTING_ONLY = ("method", "n_estimators", "intercept", "hessian")


def fit_tree(X: Any, g: Any, h: Any, *, sample_weight: Any = None, **settings: Any) -> Model:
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
    chosen = read_settings({"learning_rate": 1.0} | settings, ["sample_weight"])
    rows = Dataset(X, np.zeros(n_rows := np.shape(X)[0]), sample_weight)
    n_outputs = np.shape(g)[1] if np.ndim(g) == 2 else 1
    gh = np.stack([read_scores("g", g, n_rows, n_outputs), read_scores("h", h, n_rows, n_outputs)], axis=-1)
    if rows.targets.weights is not None:
        kept = slice(None) if rows.targets.row_ids is None else rows.targets.row_ids
        gh = gh[:, kept] * rows.targets.weights[:, None]
    gh, schema = np.ascontiguousarray(gh), rows.schema(chosen)
    n_values = n_outputs if settings.get("multi_strategy") != "one_output_per_tree" else 1
    table, sizes = (
        rows.binned(schema, chosen),
        plain_scale(totals_of(gh), weight_profile(rows.targets.weights, len(rows), ALONE).n_typical_rows),
    )
    builder = TreeBuilder(CpuBackend(table, gh, n_values, chosen), table.bins, schema, n_values, chosen)
    grown = builder.grow(0, sizes, chosen.max_delta_step or np.inf)
    trees = [tree._replace(values=chosen.learning_rate * tree.values) for tree, _ in grown]
    return Model(schema, np.zeros(n_outputs) if n_outputs > 1 else 0.0, trees, n_jobs=chosen.n_jobs)
