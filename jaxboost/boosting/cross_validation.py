"""`cv`: the same fit on each fold, with curves by round and out-of-fold predictions."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxboost.arrays import Array, TableLike
from jaxboost.backends.placement import require_one_process
from jaxboost.boosting.arguments import prepare
from jaxboost.boosting.bar import progress_bar
from jaxboost.boosting.eval_sets import check_patience
from jaxboost.boosting.fold_fits import FoldFit, FoldFits
from jaxboost.cluster import ALONE
from jaxboost.data.dataset import Dataset, as_dataset
from jaxboost.data.folds import Fold, make_folds
from jaxboost.data.offsets import Offset
from jaxboost.links import apply_link
from jaxboost.model.model import Model
from jaxboost.objective.loss import Loss, as_loss
from jaxboost.settings import left_to_choose, read_settings

_MOST_ROUNDS, _PATIENCE = 10_000, 50


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation:
    """What `cv` returns.

    Attributes
    ----------
    history : dict of arrays, shape (n_folds, n_rounds)
        Each fold's `train_loss` and `eval_loss`, and any `eval_metric`.
    best_iteration : int
        The index of the round that is best on all held-out rows together.
    predictions, raw_predictions : arrays, shape (n_rows,) or (n_rows, n_outputs)
        Each row's in that round, from the folds that held it out, and NaN if none did or its weight is zero.
    models : list of Model
        Each fold's, which predicts with that round.
    folds : list of pairs of arrays
        The indices of each fold's training rows and held-out rows.
    """

    history: dict[str, Array]
    best_iteration: int
    predictions: Array
    raw_predictions: Array
    models: list[Model]
    folds: list[Fold]

    def __repr__(self) -> str:
        at_best = {name: curves[:, self.best_iteration] for name, curves in self.history.items()}
        figures = ", ".join(f"{name}={values.mean():.5g} ± {values.std():.2g}" for name, values in at_best.items())
        return f"CrossValidation(folds={len(self.folds)}, best_iteration={self.best_iteration}, {figures})"


def cv(
    loss: Loss | Callable[..., Any],
    X: TableLike | Dataset,
    y: ArrayLike | None = None,
    *,
    cv: Any = 5,
    sample_weight: ArrayLike | None = None,
    offset: Offset = None,
    data: Mapping[str, Any] | None = None,
    groups: ArrayLike | None = None,
    eval_metric: Any = None,
    early_stopping_rounds: int | None = None,
    **settings: Any,
) -> CrossValidation:
    """Cross-validate a plain fit. The folds share their bins, and their held-out rows are only watched.

    Parameters
    ----------
    loss, X, y, sample_weight, offset, data, groups, eval_metric, **settings
        As in `train`. X has shape (n_rows, n_columns).
    cv : int, scikit-learn splitter or list of index pairs
        A number gives random folds, which are stratified by class or keep groups whole.
    early_stopping_rounds : int, optional
        Stop all folds after this many rounds without a new best. Without a number for `n_estimators`, it is 50.
    """
    require_one_process(settings, "cv")
    check_patience(early_stopping_rounds)
    given, patience = read_settings(settings), early_stopping_rounds or math.inf
    if "n_estimators" in left_to_choose(settings):
        given, patience = replace(given, n_estimators=_MOST_ROUNDS), early_stopping_rounds or _PATIENCE
    rows = as_dataset(X, y, sample_weight=sample_weight, offset=offset, data=data, groups=groups)
    setup = prepare(as_loss(loss), rows, given, ALONE, groups_make_folds=True)._replace(metric=eval_metric)
    folds = make_folds(rows, cv, setup.seed)
    with progress_bar(given.verbose) as bar:
        fits = FoldFits([FoldFit(setup.split(*fold)) for fold in folds], patience, bar)
        for each in fits.folds:
            each.validation.learn_direction(each.progress.model.flat_params)
        fits.advance(given.n_estimators)
    if (best := fits.stopping.best_round) is None:
        raise ValueError("No round was fitted and judged. Raise n_estimators, or look at the loss with jb.check_loss.")
    for each in fits.folds:
        each.progress.warn_of_trouble(each.validation.trouble, math.inf)
    return _report(fits, best, folds, rows.is_kept)


def _report(fits: FoldFits, best: int, folds: list[Fold], is_kept: Array) -> CrossValidation:
    models = [replace(each.progress.model.truncated(fits.n_rounds), best_iteration=best) for each in fits.folds]
    models = [model.with_stages(model.stages) if model.stages else model for model in models]
    numbers = np.flatnonzero(is_kept)
    folds = [(numbers[training], numbers[held_out]) for training, held_out in folds]
    held_out = np.concatenate([rows for _, rows in folds])

    def by_row(parts: list[Array]) -> Array:
        total = np.zeros((len(is_kept), *parts[0].shape[1:]))
        np.add.at(total, held_out, np.concatenate(parts))
        counts = np.bincount(held_out, minlength=len(is_kept))
        return (total.T / np.where(counts, counts, np.nan)).T

    linked = [apply_link(model.link, raw, model.params) for model, raw in zip(models, fits.best_scores, strict=True)]
    names = [name for name in models[0].history if name == "train_loss" or name.startswith(("eval_", "eval/"))]
    history = {name: np.array([model.history[name] for model in models]) for name in names}
    return CrossValidation(history, best, by_row(linked), by_row(fits.best_scores), models, folds)
