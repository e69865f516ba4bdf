"""The one boosting loop: it asks a method for each round's ensemble, and does everything else."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, cast

import numpy as np

from jaxboost.boosting.ensemble import Ensemble
from jaxboost.boosting.evaluator import Position
from jaxboost.boosting.fit import Fit
from jaxboost.boosting.point import Point
from jaxboost.boosting.progress import NO_STATE, Progress, Round, State
from jaxboost.boosting.staging import Staging
from jaxboost.boosting.validation import Validation
from jaxboost.cluster import ALONE
from jaxboost.errors import FitError
from jaxboost.objective.steps import improve_params

Callback = Callable[[Progress], object]

_NUMBERS = float, int
_OWN_ENTRIES = {"train_loss", "eval_loss", "eval_metric"}
_ENTRIES = 'A method may yield numbers for the history, as in `yield f, {"step": 0.5}`'


def each_round(
    method: Callable[[Fit], Any], fit: Fit, validation: Validation | None, progress: Progress
) -> Iterator[Ensemble]:
    """Add rounds to `progress`, and yield each one's ensemble, until the settings or the method end them."""
    evaluator, cluster = fit._evaluator, fit._objective.cluster
    progress.staging = staging = Staging(fit.start, evaluator.planter.monotone, evaluator.planter.ordered)
    evaluator.round = first = progress.round + 1
    rounds, guarded = method(fit), _guard(fit)
    shapes = {name: values.shape[1:] for name, values in progress.model.history.items() if name not in _OWN_ENTRIES}
    if not isinstance(rounds, Iterator):
        raise TypeError(
            f"method must be a generator function, but it returned {type(rounds).__name__}. "
            "Write `yield f` after each round, in a loop."
        )
    for index in range(first, first + fit.settings.n_estimators):
        evaluator.round = index
        with guarded():
            try:
                ensemble, record = _read(next(rounds), fit, shapes)
            except StopIteration as end:
                progress.end = str(end.value or "")
                return
        change = staging.change_to(ensemble, index)
        record, best = {"train_loss": _settle_at(ensemble, fit), **record}, None
        if validation is not None:
            with cluster.together():
                record |= validation.record(index, evaluator.params)
            best = validation.stopping.best_round
        progress.add(Round(change, record, evaluator.params, _saved_state(fit) if fit.state else NO_STATE, best))
        progress.met_no_minimiser = evaluator.met_no_minimiser
        yield ensemble


def boost(
    method: Callable[[Fit], Any],
    fit: Fit,
    validation: Validation | None,
    progress: Progress,
    callbacks: Sequence[Callback] = (),
) -> Ensemble:
    """Fit rounds until early stopping or a callback ends them. Returns the best ensemble, or else the last."""
    cluster, ensemble = fit._objective.cluster, fit.start
    best: Position | None = None
    for ensemble in each_round(method, fit, validation, progress):  # noqa: B007
        with cluster.together():
            if validation is not None:
                best = fit._evaluator.latest if validation.stopping.best_round == fit.round else best
                validation.require_a_verdict(validation.stopping)
            asked_to_stop = cluster.total(sum([_is_true(callback(progress)) for callback in callbacks]))
        if asked_to_stop or (validation is not None and validation.stopping.has_run_out):
            break
    if best is None or validation is None:
        return fit.start if fit.stops_early else ensemble
    with _guard(fit)():
        return best.ensemble if fit.finish is None else _finish(fit, best, validation, progress)


def _guard(fit: Fit) -> Callable[[], AbstractContextManager[None]]:
    """Only the user's own code can fail in one process alone, and listening for that costs exchanges."""
    return (ALONE if isinstance(fit.settings.method, str) else fit._objective.cluster).together


def _read(yielded: object, fit: Fit, shapes: dict[str, tuple[int, ...]]) -> tuple[Ensemble, Mapping[str, Any]]:
    """Check what a method has yielded. `shapes` keeps those of the history's entries."""
    ensemble, record = yielded if isinstance(yielded, tuple) and len(yielded) == 2 else (yielded, {})
    fit._require_ensemble(ensemble, "A method must yield")
    if not isinstance(record, dict):
        raise FitError(f"{_ENTRIES}, not {record!r}.")
    if set(map(type, record.values())) <= {float, int, bool} and set(map(shapes.get, record)) == {()}:
        return cast(Ensemble, ensemble), record  # as in the last round
    entries = {}
    for name, value in record.items():
        is_number = isinstance(value, _NUMBERS)
        entries[name] = entry = value if is_number else np.array(value)
        shape = () if is_number else entry.shape
        if name in _OWN_ENTRIES:
            raise FitError(f"The history has its own {name!r}. Let the method yield another name.")
        if (
            not isinstance(name, str)
            or shapes.setdefault(name, shape) != shape
            or not (is_number or entry.dtype.kind in "biuf")
        ):
            raise FitError(f"{_ENTRIES}, of one shape in every round, not {name}={value!r}.")
    return cast(Ensemble, ensemble), entries


def _settle_at(ensemble: Ensemble, fit: Fit) -> float:
    """Move to what a method has yielded, let the loss's parameters learn, and return the mean loss."""
    evaluator, objective = fit._evaluator, fit._objective
    if not (point := fit.at(ensemble)).is_finite:
        evaluator.visit(point._position)
        objective.require_finite(f"After round {fit.round}")
    if not evaluator.params:
        return point.loss
    evaluator.visit(point._position)
    improve_params(objective)
    evaluator.params = evaluator.note_position().params
    return objective.current.loss / objective.total_weight


def _finish(fit: Fit, best: Position, validation: Validation, progress: Progress) -> Ensemble:
    """Let the method improve on the best round, and return whichever the held-out rows prefer."""
    evaluator, index = fit._evaluator, cast(int, validation.stopping.best_round)
    evaluator.params = best.params
    point = fit.at(cast(Callable[[Point], Ensemble], fit.finish)(Point(evaluator, best)))
    if point.ensemble is best.ensemble or not point.is_finite:
        return best.ensemble
    record = {"train_loss": point.loss, **validation.record(index, best.params)}
    if not validation.stopping.has_improved:
        return best.ensemble
    progress.revise(index, record, *progress.staging.revision(point.ensemble, index))
    return point.ensemble


def _saved_state(fit: Fit) -> State:
    try:
        return list(fit.state), np.array(list(fit.state.values()), float).reshape(len(fit.state), fit.loss.n_outputs)
    except TypeError, ValueError:
        raise FitError(f"fit.state holds one number per output for each name, not {fit.state!r}.") from None


def _is_true(answer: Any) -> bool:
    """Only a boolean stops a fit, and not whatever a callback's last call happened to return."""
    is_boolean = isinstance(answer, bool) or (getattr(answer, "shape", None) == () and answer.dtype == np.bool_)
    return is_boolean and bool(answer)
