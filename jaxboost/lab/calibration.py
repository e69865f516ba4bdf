"""Plots that set predicted probabilities against what happened."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import binom

from jaxboost.arrays import Array
from jaxboost.data.checks import read_rows, require_all, require_same_order
from jaxboost.distributions.distribution import Distribution
from jaxboost.lab.canvas import panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BAND = {"color": "grey", "alpha": 0.25, "linewidth": 0}


def pit(distribution: Distribution, y: ArrayLike, *, bins: int = 10, ax: Any = None) -> Figure:
    """Draw the histogram of each label's CDF, which is flat if the distributions are right. y has shape (n_rows,).

    A U shows that they are too narrow. Chance keeps 95% of the bars within the grey band.
    """
    figure, (ax,) = panels("PIT histogram", ax=ax)
    ax.hist(_levels(distribution, y), bins, range=(0, 1), density=True, edgecolor="white")
    ax.axhspan(*np.multiply(binom.interval(0.95, len(distribution), 1 / bins), bins / len(distribution)), **_BAND)
    ax.set(xlabel="predicted probability of a smaller label", ylabel="density", xlim=(0, 1))
    return figure


def coverage(distribution: Distribution, y: ArrayLike, *, ax: Any = None) -> Figure:
    """Draw the share of labels, shape (n_rows,), within the central interval of each level."""
    levels, needed = np.linspace(0, 1, 51), np.sort(abs(2 * _levels(distribution, y) - 1))
    figure, (ax,) = panels("coverage by level", ax=ax)
    ax.fill_between(levels, *np.divide(binom.interval(0.95, len(needed), levels), len(needed)), **_BAND)
    ax.plot(levels, np.searchsorted(needed, levels, side="right") / len(needed))
    ax.set(xlabel="level of the central interval", ylabel="share of labels inside", xlim=(0, 1), ylim=(0, 1))
    return figure


def reliability(y: ArrayLike, probability: ArrayLike, *, bins: int = 10, ax: Any = None) -> Figure:
    """Draw how often y is 1 against its predicted probability, in bins of equally many rows.

    Both have shape (n_rows,). With a column for each class, the most probable class is judged.
    """
    require_same_order(y=y, probability=probability)
    p = read_rows("probability", probability, len(np.asarray(probability)), max_ndim=2)
    labels = read_rows("y", y, len(p))
    require_all("probability", p, (p >= 0) & (p <= 1), "must lie from 0 to 1", "Pass model.predict(X), without raw.")
    allowed = (-1, 0, 1) if p.ndim == 1 else range(p.shape[1])
    require_all("y", labels, np.isin(labels, allowed), "must hold class numbers", "Recode it.")
    happened, p = (labels > 0, p) if p.ndim == 1 else (labels == p.argmax(axis=1), p.max(axis=1))
    place = np.unique(np.searchsorted(np.quantile(p, np.arange(1, bins) / bins), p), return_inverse=True)[1]
    counts = np.bincount(place)
    predicted, observed = (np.bincount(place, values) / counts for values in (p, happened))
    figure, (ax,) = panels("reliability", ax=ax)
    ax.fill_between(predicted, *np.divide(binom.interval(0.95, counts, predicted.clip(0, 1)), counts), **_BAND)
    ax.plot(predicted, predicted, color="grey", linewidth=0.5)
    ax.plot(predicted, observed, "o-", markersize=4)
    ax.set(xlabel="predicted probability", ylabel="observed share")
    return figure


def _levels(distribution: Distribution, y: ArrayLike) -> Array:
    """At a count or an atom, a level is drawn within the CDF's jump, so that right ones are still uniform."""
    labels = read_rows("y", y, len(distribution))
    below, up_to = distribution.cdf(np.column_stack([np.nextafter(labels, -np.inf), labels])).T
    return below + np.random.default_rng(0).random(len(labels)) * (up_to - below)
