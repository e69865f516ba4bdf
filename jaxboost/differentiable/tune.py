"""Learning a loss's own constants, by gradient steps through the fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxboost.arrays import Array, TableLike
from jaxboost.boosting.bar import progress_bar
from jaxboost.boosting.train import train
from jaxboost.data.dataset import Dataset, as_dataset
from jaxboost.differentiable.held_out import HeldOutMetric, read_pair
from jaxboost.differentiable.refit import Refit
from jaxboost.errors import FitError
from jaxboost.model.model import Model
from jaxboost.objective.jax_settings import own_jax_settings
from jaxboost.objective.loss import Loss, as_loss
from jaxboost.settings import integer

_STEP = 0.3  # of each array's starting size
_GROWTH = 1.3  # of a step that keeps its direction
_ROW_ARGUMENTS = "sample_weight", "offset", "data", "groups"


@dataclass(frozen=True)
class Tuned:
    """What `tune` returns.

    Attributes
    ----------
    params : dict
        The best that were tried.
    model : Model
        The real fit with those.
    history : dict
        `"metric"`, shape (steps + 1,), has each real fit's held-out value, or NaN if it failed. `"params"` has the
        structure of `params`, with those fits on a new first axis. The first is the start.
    """

    params: dict[str, Any]
    model: Model
    history: dict[str, Any]


def tune(
    loss: Loss | Callable[..., Any],
    params: dict[str, Any],
    X: TableLike | Dataset,
    y: Any = None,
    *,
    eval_set: Any,
    metric: Any = None,
    steps: int = 20,
    optimizer: Any = None,
    **settings: Any,
) -> Tuned:
    """Learn the constants of a loss against a held-out metric. Real fits take turns with gradient steps.

    Parameters
    ----------
    loss : function or Loss
    params : dict of numbers, arrays or pytrees of them
        The starting values, which go to the loss by name.
    X, y, **settings
        As in `train`. Settings left at "auto" are chosen once, at the starting values.
    eval_set : (X, y) or Dataset
    metric
        As in `influence`. By default the loss at the starting values.
    steps : int
    optimizer : Optax transformation, optional
        By default Rprop, with steps that start at 0.3 of each array's root mean square, or at 0.3 if that is zero.
    """
    loss, params = as_loss(loss), _read_params(as_loss(loss), params)
    if not integer(0).accepts(steps):
        raise ValueError(f"steps must be an integer ≥ 0, not {steps!r}.")
    rows = as_dataset(X, y, **{name: settings.pop(name, None) for name in _ROW_ARGUMENTS})
    held_out, verbose = read_pair("eval_set", eval_set), settings.pop("verbose", None)
    settings |= {"verbose": False} | ({"eval_set": held_out} if settings.get("early_stopping_rounds") else {})
    model = train(first := _with(loss, params), rows, **settings)
    judged, chosen = HeldOutMetric(model, first, metric, held_out, rows), model.chosen
    settings = {name: value for name, value in settings.items() if name != "cv"} | chosen
    rows = rows if loss.scope == "group" else rows.with_targets(rows.targets._replace(groups=None))
    optimizer = optimizer or _Rprop()
    tried, values, best, share = [params], [judged.of_model(model)], (0, model), 1.0
    with own_jax_settings(), progress_bar(verbose) as bar:
        state, bar.unit, bar.total = optimizer.init(params), "step", steps
        for step in range(1, steps + 1):
            fit = Refit(model, first, rows)
            gradient = jax.grad(lambda params, fit=fit: judged.sign * judged(fit(_with(loss, params))))(params)
            if not all(np.isfinite(each).all() for each in jax.tree.leaves(gradient)):
                raise ValueError(
                    f"The gradient is not finite at {params}. Keep them inside the loss's domain, as by exp."
                )
            moves, state = optimizer.update(gradient, state, params)
            tried.append(params := jax.tree.map(partial(_moved, share), params, moves))
            try:
                model = replace(train(_with(loss, params), rows, **settings), chosen=chosen)
                values.append(judged.of_model(model))
            except FitError:
                values.append(np.nan)
            if judged.sign * values[-1] < judged.sign * values[best[0]]:
                best = step, model
            elif not judged.sign * values[-1] <= judged.sign * values[0]:  # too far, so go back and take shorter steps
                params, model, share = tried[best[0]], best[1], share / 2
            bar.update()
    history = {"metric": np.array(values), "params": jax.tree.map(lambda *each: np.stack(each), *tried)}
    return Tuned(jax.tree.map(lambda each: each if each.ndim else each.item(), tried[best[0]]), best[1], history)


def _read_params(loss: Loss, params: Any) -> dict[str, Any]:
    if not (isinstance(params, dict) and jax.tree.leaves(params)):
        raise TypeError(f'params must be a dict of starting values by name, such as {{"delta": 1.0}}, not {params!r}.')
    for name in params:
        if not loss.takes(name) or name in (loss.params or ()):
            raise ValueError(f"The loss {loss.name} has no free argument {name!r}. Add it: def loss(y, f, {name}).")
    return jax.tree.map(lambda each: np.array(each, np.float64), params)


def _moved(share: float, value: Array, move: Any) -> Array:
    return np.asarray(value + share * move)


def _with(loss: Loss, params: dict[str, Any]) -> Loss:
    def given(function: Callable[..., Any]) -> Callable[..., Any]:
        return partial(function, **jax.tree.map(jnp.asarray, params))

    with jax.enable_x64(True):  # as JAX arrays, they can be indexed by a label or a column
        return replace(loss, fn=given(loss.fn), curvature=loss.curvature and given(loss.curvature))


class _Rprop:
    """Riedmiller and Braun (1993). It finds a step for each number, from the gradient's sign alone.

    Optax's takes each step one call late, and here a call costs a fit.
    """

    def init(self, params: Any) -> Any:
        """Each number's step, and its last sign."""
        sizes = jax.tree.map(lambda each: np.full(each.shape, _STEP * (np.sqrt(np.mean(each**2)) or 1.0)), params)
        return sizes, jax.tree.map(np.zeros_like, params)

    def update(self, gradient: Any, state: Any, _: Any) -> tuple[Any, Any]:
        """The moves, and the new state."""

        def resized(size: Array, last: Array, sign: Array) -> Array:
            return size * np.select([last * sign > 0, last * sign < 0], [_GROWTH, 0.5], 1.0)

        sizes = jax.tree.map(resized, *state, signs := jax.tree.map(np.sign, gradient))
        return jax.tree.map(lambda size, sign: -size * sign, sizes, signs), (sizes, signs)
