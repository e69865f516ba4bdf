"""`train`: from its arguments to a fit, and from the fit to a model."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxboost.arrays import TableLike
from jaxboost.backends.placement import cluster_for
from jaxboost.boosting.arguments import prepare
from jaxboost.boosting.bar import Bar, progress_bar
from jaxboost.boosting.choosing import Search, own_folds
from jaxboost.boosting.loop import Callback, boost
from jaxboost.boosting.method import as_method
from jaxboost.boosting.progress import Progress
from jaxboost.boosting.setup import Setup
from jaxboost.data.dataset import Dataset, as_dataset
from jaxboost.data.folds import Fold
from jaxboost.data.offsets import Offset
from jaxboost.errors import FitError, Interrupted
from jaxboost.model.model import Model
from jaxboost.objective.loss import Loss, as_loss
from jaxboost.settings import left_to_choose, read_settings

_CV_UNUSED = (
    'cv would be ignored: only n_estimators="auto" with method="auto" makes folds, in one process and without '
    "early stopping or init_model. To cross-validate other settings, use jb.cv."
)


def train(
    loss: Loss | Callable[..., Any],
    X: TableLike | Dataset,
    y: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    offset: Offset = None,
    data: Mapping[str, Any] | None = None,
    groups: ArrayLike | None = None,
    eval_set: Any = None,
    eval_metric: Any = None,
    early_stopping_rounds: int | None = None,
    cv: Any = None,
    init_model: Model | None = None,
    callbacks: Iterable[Callback] | None = None,
    **settings: Any,
) -> Model:
    """Boost trees on any loss.

    By default, rows that the fit holds out choose the rounds and a few settings, and all rows are then fitted again.
    A number for `n_estimators` means one plain fit.

    Parameters
    ----------
    loss : function or Loss
        `loss(y, f)`, written with `jax.numpy` for one row.
    X, y, sample_weight, offset, data, groups
        As in `Dataset`, which can stand for them all. X has shape (n_rows, n_columns).
    eval_set : (X, y) or Dataset, or a list or dict of them, optional
        Held-out rows. The loss on the last goes into `history["eval_loss"]`.
    eval_metric : str, function, Metric or Loss, or a list or dict of them, optional
        "rmse", "mae", "logloss", "error", "auc", "average_precision", "ndcg", "ndcg@10", or `metric(y, prediction)`.
        The last goes into `history["eval_metric"]`, and early stopping follows it instead of the loss.
    early_stopping_rounds : int, optional
        Stop after this many rounds without a new best on `eval_set`.
    cv : int, scikit-learn splitter or list of index pairs, optional
        The folds that choose, in place of random ones.
    init_model : Model, optional
        Add `n_estimators` rounds to those that this model predicts with.
    callbacks : list of functions, optional
        Each gets the `Progress` after every round of the final fit, and returns True to stop. No other value does.
    **settings
        See docs/settings.md.

    Returns
    -------
    Model

    Raises
    ------
    FitError, Interrupted
        If the fit cannot go on, and on Ctrl-C. The exception's `model` holds the rounds fitted.
    """
    cluster, free = cluster_for(settings), left_to_choose(settings)
    with cluster.in_contact(), cluster.together():
        given = read_settings(settings, _ARGUMENTS)
        rows = as_dataset(X, y, sample_weight=sample_weight, offset=offset, data=data, groups=groups)
        callbacks = [callbacks] if callable(callbacks) else list(callbacks or ())
        # Rows that an earlier model has seen cannot be held out.
        chooses = "n_estimators" in free and given.method == "auto" and init_model is None and cluster.size == 1
        has_folds = chooses and early_stopping_rounds is None
        if cv is not None and not has_folds:
            raise ValueError(_CV_UNUSED)
        validation = eval_set, eval_metric, early_stopping_rounds
        setup = prepare(as_loss(loss), rows, given, cluster, validation, init_model, groups_make_folds=has_folds)
    with progress_bar(given.verbose) as bar:
        folds = own_folds(rows, cv, setup.seed) if has_folds else []
        trial = None
        if folds or (chooses and not has_folds):
            setup, trial = _choose(setup.with_intercept(), folds, free, bar)
        with cluster.in_contact():
            fit, watched, progress = setup.begin()
            constants_loss = np.inf if watched is None else fit.at(fit.start).held_out_loss
        bar.expect(setup.settings.n_estimators)
        with _keeping(lambda: (trial if trial and progress.round < 0 else progress).model), cluster.in_contact():
            boost(as_method(given.method), fit, watched, progress, [bar, *callbacks])
        if setup.start.chosen:
            bar.report(f"Chosen on held-out rows: {setup.start.chosen}")
    progress.warn_of_trouble("" if watched is None else watched.trouble, constants_loss)
    return progress.model


_ARGUMENTS = list(inspect.signature(train).parameters)


def _choose(setup: Setup, folds: list[Fold], free: list[str], bar: Bar) -> tuple[Setup, Progress | None]:
    """The final fit's setup, and the best trial, whose model stands in until that fit has a round."""
    search = Search(setup, folds, free, bar)
    with _keeping(lambda: search.progress.model if search.progress else setup.start):
        chosen = search.choose()
    return setup.with_settings(**chosen)._replace(start=replace(setup.start, chosen=chosen)), search.progress


@contextmanager
def _keeping(model_so_far: Callable[[], Model]) -> Iterator[None]:
    try:
        yield
    except FitError as error:
        error.model = model_so_far()
        raise
    except KeyboardInterrupt as signal:
        model = model_so_far()
        interrupted = Interrupted(
            f"Stopped after {model.n_rounds} rounds. Catch this and read its .model, or use sys.last_value.model."
        )
        interrupted.model = model
        raise interrupted from signal
