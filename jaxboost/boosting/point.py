"""The loss at an ensemble: its derivatives, functions of its rows, and searches from there."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jaxboost.arrays import Array
from jaxboost.boosting.calibration import calibration
from jaxboost.boosting.ensemble import Ensemble, Factor, read_factor
from jaxboost.boosting.evaluator import Evaluator, Position
from jaxboost.boosting.origins import Origin
from jaxboost.boosting.row_values import RowValues
from jaxboost.boosting.trees import Trees
from jaxboost.errors import FitError
from jaxboost.model.provenance import NEWTON, SOLVED
from jaxboost.objective.objective import Step
from jaxboost.objective.row_functions import GRADIENTS, HESSIANS, SCORES
from jaxboost.objective.search import Probe, Terms, minimise, settle_plateaus
from jaxboost.objective.steps import leaf_probe, line_search, newton_direction
from jaxboost.objective.terms import CURVATURE, SLOPE
from jaxboost.settings import Settings
from jaxboost.totals import ABS_G, ABS_H, N_NONPOSITIVE_H, POSITIVE_H, SUM_G, plain_scale
from jaxboost.tree.formulas import leaf_value
from jaxboost.tree.regularisation import ridge


class Attempt(NamedTuple):
    """Where a step leads. The loss is infinite if it is not finite."""

    ensemble: Ensemble
    loss: float
    slope: float  # of the mean loss at the end of the step, along it; not finite if any g is not


class Point:
    """The loss on the training rows at one ensemble. It is a value: no later call changes it.

    Arrays by row are read-only, and hold this process's rows of positive weight, with shape (n_rows,) or
    (n_rows, n_outputs). Arrays by leaf are as in `Trees`, and count the rows that `subsample` drew for them.

    Attributes
    ----------
    ensemble : Ensemble
    loss : float
        The weighted mean, as in `history["train_loss"]`.
    is_finite : bool
        Whether the loss and every g are.
    """

    def __init__(self, evaluator: Evaluator, position: Position) -> None:
        self._evaluator, self._position, self._objective = evaluator, position, evaluator.objective
        self.ensemble, self.is_finite = position.ensemble, position.sums.is_finite
        self.loss = position.sums.loss / evaluator.objective.total_weight

    @cached_property
    def f(self) -> Array:
        """The raw scores, with any offset."""
        return self._by_row(SCORES)

    @cached_property
    def g(self) -> Array:
        """The weighted gradient."""
        return self._by_row(GRADIENTS)

    @cached_property
    def h(self) -> Array:
        """The weighted curvature."""
        return self._by_row(HESSIANS)

    @cached_property
    def held_out_loss(self) -> float:
        """The weighted mean loss on `eval_set`."""
        return self._evaluator.held_out_at(self._position).mean_loss()

    @cached_property
    def held_out_h(self) -> Array:
        """The mean of h on `eval_set`, shape (n_outputs,)."""
        return self._evaluator.held_out_at(self._position).mean_h()

    @property
    def mean_h(self) -> Array:
        """The mean of h, or of zero where h is not positive and finite, shape (n_outputs,)."""
        return self._position.sums.totals[:, POSITIVE_H] / self._objective.total_weight

    @property
    def mean_g(self) -> Array:
        """The mean of g, shape (n_outputs,)."""
        return self._position.sums.totals[:, SUM_G] / self._objective.total_weight

    @property
    def mean_abs_g(self) -> Array:
        """The mean of |g|, shape (n_outputs,)."""
        return self._position.sums.totals[:, ABS_G] / self._objective.total_weight

    @property
    def nonpositive_h(self) -> float:
        """The share of h that is zero or less."""
        counts = self._position.sums.totals[:, N_NONPOSITIVE_H].tolist()
        return sum(counts) / len(counts) / self._objective.n_rows

    @property
    def has_sound_h(self) -> bool:
        """Whether every h is finite and, but for rounding, not negative."""
        return all(own[ABS_H] <= own[POSITIVE_H] * (1 + 1e-9) for own in self._position.sums.totals.tolist())

    @property
    def reg_lambda(self) -> Array:
        """λ for each output, with "auto" resolved by this point's h, shape (n_outputs,)."""
        return ridge(self._evaluator.settings, self._objective.n_rows).given(self._row_h)

    def map(self, function: Callable[..., Any], *shared: Any, **columns: Any) -> RowValues:
        """Apply the JAX function `function(row, *shared, **columns)` to each `Row`, once the result is needed.

        It returns a number or an array shaped like `row.f`, or a tuple of them. `shared` arguments are the same for
        all rows, and `columns` have an entry for each. Both may change from round to round without a new compilation.
        """
        return RowValues(self._evaluator, self._position, function, shared, columns)

    def attempt(self, trees: Trees, factor: Factor) -> Attempt:
        """Try adding `factor * trees`. That is cheaper than `fit.at` if it is rejected, and no dearer if not."""
        ensemble, found = self._evaluator.attempt(self._position, trees, read_factor(factor, self._objective.n_outputs))
        weight = self._objective.total_weight
        return Attempt(ensemble, found.loss / weight if math.isfinite(found.loss) else math.inf, found.slope / weight)

    def held_out_slope(self, trees: Trees) -> Array:
        """How fast the mean loss on `eval_set` rises along each output's trees, shape (n_outputs,)."""
        return self._evaluator.held_out_at(self._position).slope(trees._term)

    def calibration(self, base: Ensemble) -> tuple[Array, Array]:
        """The stretch and shift, each of shape (n_outputs,), with which `f + stretch * (f - base) + shift` best suits
        `eval_set`. They are shrunk by their standard error, perhaps to zero.
        """
        held_out = self._evaluator.held_out_at(self._position)
        moves = self._evaluator.scorer.moves(self.ensemble - base, held_out=True)
        return calibration(held_out.scores, moves, held_out.cluster)

    def require_curvature(self) -> None:
        """Raise `FitError` unless h is finite and has a positive sum, as dividing by it needs."""
        self._evaluator.require_curvature(self._position)

    def sums(self, trees: Trees) -> tuple[Array, Array]:
        """G and H: the sums of this point's g and h in each leaf."""
        probes = (self._probe(trees, output) for output in range(self._objective.n_outputs))
        sums = np.concatenate([probe(zeros) for probe, zeros in probes])
        return sums[:, SLOPE], sums[:, CURVATURE]

    def newton(self, trees: Trees, reg_lambda: Array | None = None) -> Array:
        """One Newton step in each leaf: −G/(H+λ), or the K×K solution if `hessian="full"`.

        `reg_lambda` has shape (n_outputs,), and is by default this point's.
        """
        settings, n_outputs = self._evaluator.settings, self._objective.n_outputs
        own, (G, H) = self.reg_lambda if reg_lambda is None else reg_lambda, self.sums(trees)
        if is_diagonal := settings.hessian == "diagonal" or n_outputs == 1:
            values = leaf_value(G, H, own[trees.output], (settings.reg_alpha, -np.inf, np.inf))
        else:
            values = self._solve(trees, G, own)
        if reg_lambda is None and (site := self._evaluator.site_of(self._position)):
            origin = Origin(NEWTON if is_diagonal else SOLVED, site, settings, self._position.sums.totals, self._row_h)
            trees._splits.origins[values.tobytes()] = origin
        return values

    def solve(self, trees: Trees) -> Array:
        """The K×K Newton step in each leaf, for the g that the trees were grown on. They must share their splits."""
        return self._solve_as_grown(trees, self._evaluator.settings, self._row_h)

    def minimise(self, trees: Trees, reg_lambda: Array | None = None, tolerance: float = 0.0) -> Array:
        """The value that minimises the true loss, plus the penalties, in each leaf.

        Of equally good values, such as two middle residuals, it is the lowest. With several outputs, each is minimised
        with the others held where they are. `tolerance` is as in `line_search`.
        """
        if self._objective.loss.scope != "row":
            raise ValueError(
                "Leaves of a loss that couples rows cannot be minimised one by one. "
                'Use method="auto", "newton", "hybrid" or "gradient".'
            )
        found = []
        for output, own in enumerate((self.reg_lambda if reg_lambda is None else reg_lambda).tolist()):
            probe, zeros = self._probe(trees, output)
            terms = Terms(own, float(self._evaluator.settings.reg_alpha), self._objective.resolution(output))
            minimum = minimise(probe, probe(zeros), terms, tolerance=tolerance)
            self._evaluator.met_no_minimiser |= minimum.endless and not tolerance
            found.append(settle_plateaus(probe, minimum.position, terms, (-1,)))
        return np.concatenate(found)

    def line_search(self, direction: Ensemble, tolerance: float = 0.0) -> float:
        """The multiple of an ensemble whose addition minimises the true loss.

        The search stops when what is left to gain is `tolerance` times the gain so far.
        """
        if isinstance(direction, Trees):
            minimum = line_search(self._objective, *self._evaluator.step_from(self._position, direction), tolerance)
        else:
            minimum = self._evaluator.search_along(self._position, direction, tolerance)
        self._evaluator.met_no_minimiser |= minimum.endless
        return float(minimum.position[0])

    def __repr__(self) -> str:
        return f"Point(loss={self.loss:.6g})"

    def _by_row(self, part: int) -> Array:
        self._evaluator.visit(self._position, with_derivatives=part != SCORES)
        values = self._objective.raw() if part == SCORES else self._objective.own_rows(part)
        values.flags.writeable = False
        return values

    @property
    def _row_h(self) -> Array:
        return plain_scale(self._position.sums.totals, self._objective.n_typical_rows).ridge_h

    def _solve_as_grown(self, trees: Trees, settings: Settings, ridge_h: Array) -> Array:
        values = self._solve(trees, trees.G, ridge(settings, self._objective.n_rows).given(ridge_h))
        grown, site = trees._term.origin, self._evaluator.site_of(self._position)
        if grown.site and site and np.array_equal(grown.site.weights, site.weights):
            totals = grown.totals.copy()
            totals[:, POSITIVE_H] = self._position.sums.totals[:, POSITIVE_H]  # to which this ridge is relative
            origin = Origin(SOLVED, site, settings, totals, ridge_h, None, False, grown.row_function, grown.arguments)
            trees._splits.origins[values.tobytes()] = origin
        return values

    def _solve(self, trees: Trees, G: Array, reg_lambda: Array) -> Array:
        hessians = self._objective.leaf_hessians(*self._evaluator.step_from(self._position, trees))
        systems = hessians[trees._splits.is_leaf[0]] + np.diag(reg_lambda)
        return newton_direction(G.reshape(len(reg_lambda), -1).T, systems).T.ravel()

    def _probe(self, trees: Trees, output: int) -> tuple[Probe, Array]:
        """The sums in one output's leaves as a function of their values, and values of zero."""
        if not isinstance(trees, Trees):
            raise FitError(f"Only what fit.tree returns has leaves, and not {trees!r}. Weight the trees afterwards.")
        (leaves, values), in_bag = self._evaluator.step_from(self._position, trees)
        nodes = trees._splits.is_leaf[output].nonzero()[0]
        return leaf_probe(self._objective, Step(leaves, np.zeros(values.shape)), output, nodes, in_bag), np.zeros(
            len(nodes)
        )
