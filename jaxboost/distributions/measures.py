"""The sets of labels over which a likelihood may be normalised, each along a coordinate t that suits quadrature."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit, gammaln, log_expit, logit

from jaxboost.arrays import Array

_LARGEST = 1e100  # label; its square is still a float
MOST_COUNTS = 2.0**40
LINE, POSITIVE, UNIT, COUNTS = "the real line", "positive numbers", "the unit interval", "counts"
# y is u, eᵘ or σ(u), where u = sinh t. Beyond these limits on u, a float no longer holds y well.
_LIMITS = {LINE: (-_LARGEST, _LARGEST), POSITIVE: (-230.0, 230.0), UNIT: (-230.0, 18.0)}
_FARTHEST = 1e6  # u, up to which the log density is continued in a straight line


class Measure(NamedTuple):
    """A support, and the term of y alone that a loss has left out, if it `lacks_base`.

    Among counts, t is the count itself, and the stretch from k to k + 1 stands for k. An atom at zero is the stretch
    of length one below all others.
    """

    support: str
    lacks_base: bool = False
    has_atom: bool = False
    n_counts: float = MOST_COUNTS

    def __str__(self) -> str:
        support = f"the labels 0 to {self.n_counts - 1:.0f}" if self.n_counts < MOST_COUNTS else self.support
        bases = {POSITIVE: "log y", UNIT: "log y + log(1 − y)", COUNTS: "log y!"}
        atom, base = " with an atom at zero" * self.has_atom, bases.get(self.support)
        return support + atom + f", once {base} is added" * self.lacks_base

    @property
    def limits(self) -> tuple[float, float]:
        """Of u, where it stands for a label."""
        return _LIMITS[self.support]

    @property
    def reach(self) -> float:
        """Of t on either side, unless it is a count."""
        return math.asinh(_LARGEST if self.support == LINE else _FARTHEST)

    def first_edges(self, scores: Array) -> Array:
        """Values of t, shape (n_rows, m), that span the support. A mode often lies at one of the row's own scores."""
        if self.support == COUNTS:
            return np.tile(np.minimum([0, 16, 256, 2**16, MOST_COUNTS], self.n_counts), (len(scores), 1))
        fixed = [-self.reach - self.has_atom, -self.reach, -3, 0, 3, self.reach]
        own = [self.coordinate(scores)] + [np.arcsinh(scores).clip(-self.reach, self.reach)] * (self.support != LINE)
        return np.hstack([np.tile(fixed, (len(scores), 1)), *own])

    def dense_edges(self, scores: Array) -> Array:
        """The same with many more, for a mode that lies far from the scores and from all others."""
        if self.support == COUNTS:
            more = np.minimum(np.round(2 ** np.arange(4, 40, 0.25)), self.n_counts)
        else:
            more = np.arange(-40, 40, 0.5).clip(-self.reach, self.reach)
        return np.hstack([self.first_edges(scores), np.tile(more, (len(scores), 1))])

    def label(self, u: Array) -> Array:
        """y, for u within the limits."""
        return u if self.support == LINE else np.exp(u) if self.support == POSITIVE else expit(u)

    def log_stretch(self, u: Array) -> Array | float:
        """The log of dy/du, unless that is what the loss has left out."""
        if self.support == LINE or self.lacks_base:
            return 0.0
        return u if self.support == POSITIVE else 2 * log_expit(u) - u

    def coordinate(self, y: Array) -> Array:
        """The t below which lie the labels up to y."""
        if self.support == COUNTS:
            return (np.floor(y) + 1).clip(0, self.n_counts)
        u = y if self.support == LINE else np.log(y.clip(0)) if self.support == POSITIVE else logit(y.clip(0, 1))
        return np.arcsinh(u).clip(-self.reach, self.reach) - (self.has_atom & (y < 0))

    def log_base(self, y: Array) -> Array:
        """What to add to −L for the log density, or −inf outside the support."""
        if self.support == COUNTS:
            is_inside, base = (y >= 0) & (y < self.n_counts) & (y == np.floor(y)), -gammaln(y + 1)
        elif self.support == LINE:
            is_inside, base = np.isfinite(y), 0.0
        else:
            is_inside = (y >= 0) & (y <= (1 if self.support == UNIT else np.inf))
            base = -np.log(y * (1 - y) if self.support == UNIT else y)
        return np.where(is_inside, np.where(self.lacks_base & ~(self.has_atom & (y == 0)), base, 0.0), -np.inf)


def candidates(target: str, n_classes: float) -> list[Measure]:
    """The measures that lie within a loss's `target`, the likeliest first."""

    def both(support: str, has_atom: bool = False) -> list[Measure]:
        return [Measure(support, lacks_base, has_atom) for lacks_base in (False, True)]

    labels, positive, unit = Measure(COUNTS, n_counts=2), both(POSITIVE), both(UNIT)
    nonnegative = [*positive, *both(COUNTS), *both(POSITIVE, True), *unit, labels]
    return {
        "real": [Measure(LINE), *nonnegative],
        "extended": [Measure(LINE), *nonnegative],
        "nonnegative": nonnegative,
        "positive": [*positive, *unit],
        "binary": [labels, *unit, *both(UNIT, True)],
        "unit": unit,
        "boolean": [labels],
        "class": [Measure(COUNTS, n_counts=n_classes)] if n_classes < MOST_COUNTS else both(COUNTS),
    }.get(target, [])
