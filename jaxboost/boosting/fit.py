"""What a method is given: a fit in progress."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from jaxboost.arrays import Array
from jaxboost.boosting.ensemble import Ensemble
from jaxboost.boosting.evaluator import Evaluator
from jaxboost.boosting.origins import OWN_ARGUMENTS, OWN_DERIVATIVES, Origin
from jaxboost.boosting.point import Point
from jaxboost.boosting.row_values import RowValues
from jaxboost.boosting.trees import Trees
from jaxboost.errors import FitError, suggestion
from jaxboost.model.model import Model
from jaxboost.objective.loss import Loss
from jaxboost.settings import Settings
from jaxboost.totals import ABS_G, ABS_H, Scale, plain_scale

Rehearse = Callable[[Callable[..., Any], int, Loss | None], tuple[Ensemble, float]]

_DRAWN_TOGETHER = 2**16  # rows, so that a process need not draw those of the others


class Fit:
    """A fit in progress. A method is a generator function that takes this, and yields an `Ensemble` after each round.

    Attributes
    ----------
    start : Ensemble
        The intercept, or `init_model`.
    previous : Ensemble
        What `init_model` was one round earlier, for a method with momentum; or else `start`.
    loss : Loss
    settings : the keywords of `train`, as attributes
    n_processes : int
    state : dict of arrays, shape (n_outputs,)
        Saved with the model after each round, and here again when a later fit goes on from it.
    resumes : bool
        Whether `init_model` ended at the very loss at which this fit starts, and so had the same loss and rows.
    stops_early : bool
        Whether there is an `eval_set` with `early_stopping_rounds`.
    finish : function of a `Point`, or None
        Set this to improve on the best round once early stopping has chosen it. The ensemble that it returns takes
        that round's place, if the held-out rows prefer it.
    """

    def __init__(
        self, evaluator: Evaluator, previous: Ensemble, start: Model, rehearse: Rehearse, stops_early: bool
    ) -> None:
        self._evaluator, self._objective, self._rehearse = evaluator, evaluator.objective, rehearse
        self.start, self.previous, self.stops_early = evaluator.scorer.position, previous, stops_early
        self.state: dict[str, Any] = {name: values[-1].copy() for name, values in start.method_state.items()}
        self.finish: Callable[[Point], Ensemble] | None = None
        self.loss: Loss = evaluator.objective.loss
        self.settings: Settings = evaluator.settings
        self.n_processes: int = evaluator.objective.cluster.size
        self._point = Point(evaluator, evaluator.latest)
        self.resumes = any(math.isclose(last, self._point.loss) for last in start.history.get("train_loss", [])[-1:])
        self._random: tuple[int, np.random.Generator] | None = None

    @property
    def round(self) -> int:
        """The index of the round being fitted, counting those of `init_model`."""
        return self._evaluator.round

    @property
    def learning_rate(self) -> float:
        """This round's."""
        return self.settings.rate_in(self._evaluator.round)

    @cached_property
    def weights(self) -> Array:
        """This process's row weights, read-only, shape (n_rows,)."""
        targets = self._objective.targets
        return np.broadcast_to(1.0 if targets.weights is None else targets.weights, len(targets.y))

    @property
    def total_weight(self) -> float:
        """Of the rows of all processes."""
        return self._objective.total_weight

    @property
    def row_weight(self) -> float:
        """The weight of a typical row, by which "auto" regularisation counts rows."""
        return self._objective.total_weight / self._objective.n_typical_rows

    @property
    def random(self) -> np.random.Generator:
        """Random numbers that depend only on `random_state` and the round, and are the same in every process."""
        if self._random is None or self._random[0] != self.round:
            self._random = self.round, np.random.default_rng([self._evaluator.planter.seed, self.round])
        return self._random[1]

    def uniform(self) -> Array:
        """A random number in [0, 1) for each row, shape (n_rows,), however the rows are shared among processes."""
        return self._draw(np.random.Generator.random, ())

    def normal(self) -> Array:
        """A standard normal number for each score, shaped like `Point.f`."""
        n_outputs = self.loss.n_outputs
        return self._draw(np.random.Generator.standard_normal, (n_outputs,) if n_outputs > 1 else ())

    def at(self, ensemble: Ensemble, **arguments: Any) -> Point:
        """Evaluate the loss at an ensemble's scores.

        `arguments` go to the loss by name, such as a temperature that follows a schedule. They need no new compilation.
        """
        evaluator, latest = self._evaluator, self._point._position
        if (
            ensemble is latest.ensemble
            and latest is evaluator.latest
            and latest.params is evaluator.params
            and not arguments
        ):
            return self._point
        self._require_ensemble(ensemble, "fit.at takes")
        for name in arguments:
            if not self.loss.takes(name) or name in self._objective.targets.data:
                raise FitError(f"The loss {self.loss.name} has no free argument {name!r}. Add one, with a default.")
        changed = {name: np.array(value, np.float64) for name, value in arguments.items()}
        position = evaluator.position_of(ensemble, {**evaluator.params, **changed} if changed else evaluator.params)
        if position is not self._point._position:
            self._point = Point(evaluator, position)
        return self._point

    def rehearse(self, method: Callable[..., Any], n_rounds: int, loss: Loss | None = None) -> tuple[Ensemble, float]:
        """Run a method from `start` in private. Another `loss` must have as many outputs.

        If the fit `stops_early`, so does this. It then returns its best ensemble, and that one's held-out loss or
        metric, signed so that lower is better, and infinite if it was not finite up to there. Otherwise it returns its
        last ensemble, and NaN.
        """
        return self._rehearse(method, n_rounds, loss)

    def tree(
        self,
        g: Point | RowValues | Any,
        h: Any = None,
        *,
        criterion: str = "gain",
        inherit: bool = False,
        typical_h: tuple[Array, ...] | None = None,
        **settings: Any,
    ) -> Trees:
        """Grow trees, one for each output or one for them all, with the Newton leaves −G/(H+λ).

        Parameters
        ----------
        g : array shaped like `Point.g`; a `Point`, for its g and h; or `Point.map` of a function that returns both
            The last two stay on the backend, and so are the quickest.
        h : array shaped like g, or one number per unit of weight
            1 gives a least-squares tree. Beside a point, it replaces that point's h.
        criterion : "gain" or "error"
            Splits are ranked by Σ G²/(H+λ), or by Σ|G|, which leaves the values to be set.
        inherit : bool
            Whether `reg_lambda="auto"` pulls each node towards its parent's value, instead of towards zero.
        typical_h : pair of arrays, shape (n_outputs,)
            For `min_child_weight="auto"` and for `reg_lambda="auto"`, what stands for the mean h.
        **settings
            Those of `train` that concern one tree, such as `max_depth` and `reg_lambda`. With
            `multi_strategy="multi_output_tree"`, the outputs' trees share their splits.
        """
        evaluator, latest = self._evaluator, self._point
        if criterion not in ("gain", "error"):
            raise ValueError(f"There is no criterion {criterion!r}. {suggestion(criterion, ['gain', 'error'])}")
        if criterion == "error" and self.loss.n_outputs > 1:
            raise ValueError('Splitting by weighted error needs a loss with one output. Use method="discrete".')
        if g is vars(latest).get("g") and h is not None:  # the backend may have these already
            g, h = latest, None if h is vars(latest).get("h") else h
        is_full = settings.pop("hessian", self.settings.hessian) == "full" and self.loss.n_outputs > 1
        if is_full and not (isinstance(g, Point) and h is None):
            raise FitError(
                'hessian="full" solves for the leaves with the loss\'s own Hessian, but this method gives fit.tree '
                'another g or h. Leave the setting out, or write fit.tree(point) or fit.tree(g, h, hessian="diagonal").'
            )
        max_step = settings.pop("max_delta_step", self.settings.max_delta_step)
        sizes = plain_scale(self._hold(g, h), self._objective.n_typical_rows)
        evaluator.planter.screen.review(self._objective, self.round)
        if typical_h is not None:
            child_h, ridge_h = (own * self.row_weight for own in typical_h)
            sizes = Scale(sizes.totals, child_h, ridge_h)
        trees = evaluator.planter.grow(self.round, sizes, max_step, criterion, inherit, settings, self._source(g, h))
        if is_full:
            values = cast(Point, g)._solve_as_grown(trees, replace(self.settings, **settings), sizes.ridge_h)
            trees = trees.with_values(values, constrained=False).clipped(max_step or np.inf)
        return trees if self.settings.monotone_constraints is None else trees._made_monotone()

    def _source(self, g: Any, h: Any) -> tuple[Any, ...] | Origin:
        """What `Planter.grow` is to note about g and h."""
        source = () if isinstance(g, Point) else g._source if isinstance(g, RowValues) else None
        if source is None or h is not None:
            return OWN_DERIVATIVES
        return (site, *source) if (site := self._evaluator.site_of(g._position)) else OWN_ARGUMENTS

    def _hold(self, g: Any, h: Any) -> Array:
        """Give the backend g and h, and return their totals."""
        evaluator = self._evaluator
        if isinstance(g, Point):
            evaluator.visit(g._position)
            if h is None:
                g.require_curvature()
                return g._position.sums.totals
        if isinstance(g, RowValues) == (h is not None):
            raise FitError(
                "fit.tree takes a point, a row function's pair, or both g and h: fit.tree(point.g, point.h)."
            )
        if isinstance(g, RowValues):
            totals = g._store()
        else:
            own_g = None if isinstance(g, Point) else self._by_output("g", g)
            own_h = float(h) if isinstance(h, float) or np.ndim(h) == 0 else self._by_output("h", h)
            evaluator.holds_derivatives = False
            totals = self._objective.store(own_g, own_h)
        if not math.isfinite(sum(totals[:, ABS_G : ABS_H + 1].ravel().tolist())):
            raise FitError(f"In round {self.round}, the g or h given to fit.tree is not finite. Clip or damp it first.")
        evaluator.require_positive(totals, "given to fit.tree")
        return totals

    def _by_output(self, name: str, given: Any) -> Array:
        values, n_rows, n_outputs = np.asarray(given, np.float64), len(self.weights), self.loss.n_outputs
        if values.shape not in ((n_rows, n_outputs), (n_rows,)):
            shape = (n_rows, n_outputs)[: 1 + (n_outputs > 1)]
            raise FitError(f"fit.tree needs {name} of shape {shape}, like point.{name}, not {values.shape}.")
        return np.broadcast_to(values.reshape(n_rows, -1).T, (n_outputs, n_rows))

    def _draw(self, draw: Callable[..., Array], shape: tuple[int, ...]) -> Array:
        seed, first = int(self.random.integers(2**63)), self._first_row
        stop, start = first + len(self.weights), first - first % _DRAWN_TOGETHER
        blocks = [
            draw(np.random.default_rng([seed, row]), (min(_DRAWN_TOGETHER, stop - row), *shape))
            for row in range(start, stop, _DRAWN_TOGETHER)
        ]
        return np.concatenate(blocks)[first - start :]

    @cached_property
    def _first_row(self) -> int:
        cluster = self._objective.cluster
        return sum(cluster.gather(len(self.weights))[: cluster.index])

    def _require_ensemble(self, given: Any, who: str) -> None:
        if not (isinstance(given, Ensemble) and given._ledger is self._evaluator.planter.ledger):
            found = "an ensemble of another fit" if isinstance(given, Ensemble) else type(given).__name__
            raise FitError(
                f"{who} an ensemble, not {found}. Build one from fit.start and fit.tree, as in "
                "f = f + fit.learning_rate * fit.tree(point.g, point.h); yield f"
            )
