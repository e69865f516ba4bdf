"""`train`, and the one boosting loop."""

import inspect
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tqdm import tqdm

from jaxboost.boosting.booster import Booster
from jaxboost.boosting.method import as_method
from jaxboost.boosting.metrics import Metric
from jaxboost.boosting.progress import Progress
from jaxboost.boosting.start import start_fit
from jaxboost.boosting.validation import Validation
from jaxboost.data.dataset import Dataset, as_dataset
from jaxboost.errors import FitError, Interrupted
from jaxboost.model.model import Model
from jaxboost.objective.loss import Loss, as_loss
from jaxboost.settings import Settings, integer, read_settings

Callback = Callable[[Progress], Any]


def train(
    loss: Loss | Callable[..., Any],
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    data: Mapping[str, Any] | None = None,
    groups: Any = None,
    eval_set: Any = None,
    eval_metric: Any = None,
    early_stopping_rounds: int | None = None,
    init_model: Model | None = None,
    callbacks: Iterable[Callback] | None = None,
    **settings: Any,
) -> Model:
    """Boost trees on any loss.

    Parameters
    ----------
    loss : function or Loss
        `loss(y, f)`, written with `jax.numpy` for one row.
    X, y, sample_weight, offset, data, groups
        As in `Dataset`, which can stand for them all. X has shape (n_rows, n_columns).
    eval_set : (X, y) or Dataset, optional
        Held-out rows, whose loss goes into `history["eval_loss"]`.
    eval_metric : str, function, Metric or Loss, optional
        "rmse", "mae", "logloss", "error", "auc", or `metric(y, prediction)`. It goes into
        `history["eval_metric"]`, and early stopping follows it instead of the loss.
    early_stopping_rounds : int, optional
        Stop after this many rounds without a new best on `eval_set`.
    init_model : Model, optional
        Add `n_estimators` rounds to those that this model predicts with.
    callbacks : list of functions, optional
        Each is called with the `Progress` after every round, and returns True to stop.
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
    chosen = read_settings(settings, _ARGUMENTS)
    loss, method = as_loss(loss), as_method(chosen.method)
    rows = as_dataset(X, y, sample_weight=sample_weight, offset=offset, data=data, groups=groups)
    loss.check(rows.targets)
    held_out = _read_eval_set(eval_set, rows, loss, eval_metric, early_stopping_rounds)
    callbacks = [callbacks] if callable(callbacks) else list(callbacks or ())

    start, objective = start_fit(loss, rows, method, chosen, init_model)
    table = rows.binned(start.schema, chosen)
    state = {name: values[-1] for name, values in start.method_state.items()}
    booster = Booster(objective, table, start.schema, method, chosen, state)
    validation = None
    if held_out is not None:
        validation = Validation(held_out, loss, eval_metric, start, table.bins, objective.n_threads)
    progress = Progress(start, objective.current.loss / objective.total_weight)
    try:
        _boost(booster, validation, early_stopping_rounds, callbacks, progress)
    except FitError as error:
        error.model = progress.model
        raise
    except KeyboardInterrupt as signal:
        interrupted = Interrupted(
            f"Stopped after {progress.round + 1} rounds. Catch this and read its .model, or use sys.last_value.model."
        )
        interrupted.model = progress.model
        raise interrupted from signal
    progress.warn_of_trouble(direction_guessed=callable(eval_metric) and not isinstance(eval_metric, Loss | Metric))
    return progress.model


_ARGUMENTS = list(inspect.signature(train).parameters)


def _boost(
    booster: Booster,
    validation: Validation | None,
    patience: int | None,
    callbacks: Sequence[Callback],
    progress: Progress,
) -> None:
    first, best = progress.round + 1, None
    with _progress_bar(booster.settings) as bar:
        for index in range(first, first + booster.settings.n_estimators):
            fitted = booster.boost(index)
            progress.stop = fitted.stop
            if not fitted.trees:
                return
            if validation is not None:
                fitted.record.update(validation.record(index, fitted.trees, booster.objective.params))
                best = validation.best_round if patience else None
                if patience and best is None:
                    raise FitError(
                        f"Early stopping needs a finite value on eval_set, but round {index} gave {fitted.record}."
                    )
            progress.add(fitted, booster.objective.params, booster.repair.state(), best)
            if not bar.disable:
                bar.set_postfix(
                    {name: value for name, value in fitted.record.items() if "loss" in name or "metric" in name},
                    refresh=False,
                )
                bar.update()
            asked_to_stop = [callback(progress) for callback in callbacks]
            if fitted.stop or any(asked_to_stop) or (patience and best is not None and index - best >= patience):
                return


def _progress_bar(settings: Settings) -> tqdm:
    if settings.verbose is not None:
        return tqdm(total=settings.n_estimators, unit="round", disable=not settings.verbose)
    # `disable=None` hides the bar unless stderr is a terminal.
    return tqdm(
        total=settings.n_estimators, unit="round", delay=1.0, disable=False if "ipykernel" in sys.modules else None
    )


def _read_eval_set(eval_set: Any, training: Dataset, loss: Loss, metric: Any, patience: int | None) -> Dataset | None:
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
