"""`distribution`: each row's predictive distribution under any likelihood."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxboost.arrays import Array, TableLike
from jaxboost.backends.cpu.native.threads import thread_count, thread_map
from jaxboost.data.checks import as_array
from jaxboost.data.dataset import read_columns, read_targets
from jaxboost.data.offsets import Offset
from jaxboost.distributions import statistics
from jaxboost.distributions.likelihood import Likelihood
from jaxboost.distributions.nodes import Integrand
from jaxboost.distributions.normalising import find_measure
from jaxboost.distributions.quadrature import FAINTEST, Panels
from jaxboost.distributions.refining import SAME
from jaxboost.model.model import Model
from jaxboost.objective.loss import Loss, loss_for
from jaxboost.settings import integer

_BLOCK_ROWS, _BLOCK_VALUES = 4096, 2**18


class Distribution:
    """One distribution for each row. Nothing but the rows' scores is stored, so ask for many values in one call.

    Labels `y` are one number, one for each row, or m for each with shape (n_rows, m) or (1, m). The result has
    shape (n_rows,) or (n_rows, m).

    Attributes
    ----------
    support : str
        What exp(−L) is normalised over, in words.
    """

    def __init__(self, likelihood: Likelihood, n_jobs: int | None = None) -> None:
        self._likelihood, self._n_threads = likelihood, thread_count(n_jobs)
        with np.errstate(all="ignore"):
            self._measure, self._log_total = find_measure(likelihood)
        self.support = str(self._measure)

    def __len__(self) -> int:
        return len(self._likelihood)

    def __repr__(self) -> str:
        return f"Distribution({self._likelihood.loss.name} on {self.support}, for {len(self):,} rows)"

    def quantile(self, q: ArrayLike) -> Array:
        """The least label whose CDF reaches q, in (0, 1). A list of m levels gives shape (n_rows, m)."""
        levels = self._read("q", np.atleast_2d(q) if np.ndim(q) else q)
        if not ((levels > 0) & (levels < 1)).all():
            raise ValueError("q must lie strictly between 0 and 1, as 0.95 does.")
        return self._map(statistics.quantile, levels, min(levels.min(), 1 - levels.max()))

    def cdf(self, y: ArrayLike) -> Array:
        """The probability of a label up to y."""
        return self._map(lambda panels, y: statistics.tail(panels, y, is_upper=False), self._read("y", y))

    def survival(self, y: ArrayLike) -> Array:
        """The probability of a label above y."""
        return self._map(lambda panels, y: statistics.tail(panels, y, is_upper=True), self._read("y", y))

    def logpdf(self, y: ArrayLike) -> Array:
        """The log density, or at a count or an atom the log probability."""

        def of_block(panels: Panels, y: Array) -> Array:
            rows, labels = np.repeat(np.arange(len(y)), y.shape[1]), y.reshape(1, -1)
            logs = panels.integrand.likelihood(labels, rows) + self._measure.log_base(labels) - panels.log_total[rows]
            return np.where(np.isnan(logs), -np.inf, logs).reshape(y.shape)

        return self._map(of_block, self._read("y", y), faintest=1.0)

    def mean(self) -> Array:
        """Shape (n_rows,). Tails that are too heavy give infinity, or NaN if both are."""
        return self._map(_mean, np.full(len(self), 0.5))

    def std(self) -> Array:
        """The standard deviation, shape (n_rows,). Tails that are too heavy give infinity."""

        def of_block(panels: Panels, half: Array) -> Array:
            is_finite = np.isfinite(mean := _mean(panels, half)[:, 0])
            return np.where(is_finite, statistics.moment(panels, np.where(is_finite, mean, 0), 2) ** 0.5, np.inf)[
                :, None
            ]

        return self._map(of_block, np.full(len(self), 0.5))

    def sample(self, n: int = 1, seed: Any = None) -> Array:
        """n independent draws for each row, shape (n_rows, n). `seed` is as in `numpy.random.default_rng`."""
        if not integer(1).accepts(n):
            raise ValueError(f"n must be an integer ≥ 1, not {n!r}.")
        return self.quantile(np.random.default_rng(seed).uniform(2.0**-53, 1, (len(self), n)))

    def crps(self, y: ArrayLike) -> Array:
        """The continuous ranked probability score, in the units of y. Less is better."""
        if np.isinf(labels := self._read("y", y)).any():
            raise ValueError("The CRPS needs finite labels. Leave out the other rows.")
        return self._map(lambda panels, y: np.stack([statistics.crps(panels, own) for own in y.T], axis=1), labels)

    def _read(self, name: str, given: ArrayLike) -> Array:
        values = as_array(name, given).astype(np.float64)
        if values.ndim > 2 or values.shape[:1] not in ((), (1,), (len(self),)) or not values.size:
            raise ValueError(
                f"{name} has shape {values.shape}, but there are {len(self):,} rows. Give one number, one for each "
                f"row, or for several values in every row the shape (1, m), as in {name}[None]."
            )
        if np.isnan(values).any():
            raise ValueError(f"{name} holds NaN. Drop or fill it.")
        return np.broadcast_to(values, (len(self), *values.shape[1:]))

    def _map(self, work: Callable[[Panels, Array], Array], values: Array, faintest: float = FAINTEST) -> Array:
        """Apply `work` to blocks of rows, whose values it gets and returns with shape (n_rows, m)."""
        columns = values.reshape(len(self), -1)
        size, found = min(_BLOCK_ROWS, _BLOCK_VALUES // columns.shape[1] + 1), np.empty(columns.shape)

        def fill(start: int) -> None:
            rows = slice(start, start + size)
            with np.errstate(all="ignore"):
                found[rows] = work(self._normalised(rows, faintest), columns[rows])

        thread_map(fill, range(0, len(self), size), self._n_threads)
        return found.reshape(values.shape)

    def _normalised(self, rows: slice, faintest: float) -> Panels:
        own = self._likelihood.take(np.arange(*rows.indices(len(self))))
        edges = self._measure.first_edges(own.scores)
        panels = Panels(Integrand(own, self._measure), edges, faintest, self._log_total)
        # What is left out may depend on a column.
        is_sound = np.isfinite(panels.log_total) if own.data else abs(panels.log_total - self._log_total) < 5 * SAME
        if not is_sound.all():
            raise ValueError(
                f"The loss {own.loss.name} does not normalise over {self.support} in row "
                f"{rows.start + is_sound.argmin()}, where f = {own.scores[is_sound.argmin()]}, as it does in others. "
                "Look for a score outside the likelihood's domain, a censored row, or a loss that underflows."
            )
        return panels


def _mean(panels: Panels, half: Array) -> Array:
    median = statistics.quantile(panels, half)
    return median + statistics.moment(panels, median[:, 0], 1)[:, None]


def distribution(
    model: Model, loss: Loss | Callable[..., Any], X: TableLike, *, offset: Offset = None, data: Any = None
) -> Distribution:
    """Each row's distribution of y: exp(−L), normalised numerically.

    Parameters
    ----------
    model : Model
    loss : function or Loss
        The negative log-likelihood of one label that the model was fitted with. It may leave out constants.
    X, offset
        As in `Model.predict`.
    data : dict of arrays or numbers, or data frame, optional
        The loss's extra columns. One whose domain is "boolean", such as `event`, is true unless it is given.

    Raises
    ------
    ValueError
        If the loss is not a likelihood.
    """
    loss = loss_for(loss, model)
    scores = model.predict(X, raw=True, offset=offset).reshape(-1, model.n_outputs)
    return Distribution(likelihood_at(loss, scores, data, model.flat_params), model.n_jobs)


def likelihood_at(loss: Loss, scores: Array, data: Any, params: dict[str, Array]) -> Likelihood:
    """Check a loss and its columns for raw scores of shape (n_rows, n_outputs)."""
    if loss.scope != "row":
        raise ValueError(f"The loss {loss.name} couples rows, and so gives none a distribution of its own.")
    if not len(scores):
        raise ValueError("X has no rows. Give it at least one.")
    observed = {name: True for name, domain in (loss.domains or {}).items() if domain == "boolean"}
    given = {name: observed[name] for name in loss.required_columns() if name in observed} | read_columns(data)
    columns = {name: column if np.ndim(column) else np.full(len(scores), column) for name, column in given.items()}
    loss.check_columns(targets := read_targets(len(scores), np.ones(len(scores)), data=columns))
    return Likelihood(loss, scores, targets.data, params)
