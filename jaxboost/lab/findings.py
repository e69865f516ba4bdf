"""The checks that `check_loss` runs on one output's curves."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxboost.arrays import Array
from jaxboost.lab.curves import Curves, Values
from jaxboost.objective.intercept import finite_labels

FAULT, NOTE = "fault", "note"
_HUGE = 1e30  # a loss that has grown this far may overflow in good faith


class Finding(NamedTuple):
    """One thing that `check_loss` noticed."""

    severity: str
    kind: str
    where: str
    problem: str
    fix: str


class Examination:
    """Probes curves at the start, at zero, at y, and far into both tails."""

    def __init__(self, curves: Curves, start: float, scale: float, reach: float) -> None:
        self.curves, self.start, self.scale = curves, start, scale
        distances = np.concatenate([scale * np.geomspace(0.013, 1300, 16), [1.1, 4.3, 11, 23, 41, 110, 800]])
        distances = np.minimum(distances, reach)
        common = np.concatenate([[start, 0, 1, -1], start + distances, start - distances])
        own = finite_labels(curves.targets.y)[:, :1].astype(np.float64)
        self.grid = curves.at(
            np.sort(
                np.column_stack([own.clip(start - reach, start + reach), np.tile(common, (len(curves), 1))]), axis=1
            )
        )
        nearby = self.grid.finite & (np.abs(self.grid.f - start) <= scale)
        self.typical_g = float(np.abs(self.grid.g[nearby]).mean()) if nearby.any() else 0.0
        self._nudge = 1e-6 * min(scale, 1.0) + 1e-9 * np.abs(self.grid.f)
        self.below, self.above = (curves.at(self.grid.f + side * self._nudge) for side in (-1, 1))

    def findings(self) -> Iterator[Finding]:
        """Run every check."""
        for check in (self._non_finite, self._wrong_derivatives, self._kinks, self._flat_regions, self._curvature):
            yield from check()

    def by_hand(self, name: str, derivative: Callable[..., Any]) -> Iterator[Finding]:
        """Compare a hand-derived g or h with autodiff, within a few steps of the start."""
        grid, targets = self.grid, self.curves.targets.take(np.arange(len(self.curves)).repeat(self.grid.f.shape[1]))
        try:
            given = np.broadcast_to(derivative(targets.y, grid.f.ravel(), **targets.data), grid.f.size).reshape(
                grid.f.shape
            )
        except ValueError:  # written for one row, with an `if`
            given = np.vectorize(derivative)(targets.y, grid.f.ravel(), **targets.data).reshape(grid.f.shape)
        exact, below, above = (getattr(values, name) for values in (grid, self.below, self.above))
        usable = self._is_near(grid.f) & (np.abs(grid.L) < _HUGE) & np.isfinite(exact) & ~self._is_kink()
        tolerance = 1e-5 * (
            np.abs(exact) + np.abs(exact[usable & (np.abs(grid.f - self.start) <= self.scale)]).max(initial=0)
        ) + np.abs(above - below)
        wrong = usable & ~(np.abs(given - exact) <= tolerance)
        yield from self._report(
            wrong,
            grid,
            FAULT,
            f"hand-derived {name}",
            "Correct it, or let autodiff do it.",
            lambda at: f"yours is {given[at]:.6g}, but the loss's {name} is {exact[at]:.6g}",
        )

    def _report(
        self, found: Array, values: Values, severity: str, kind: str, fix: str, problem: str | Callable[[Any], str]
    ) -> Iterator[Finding]:
        """Yield a finding at the place nearest to the start, if there is any."""
        if found.any():
            at = np.unravel_index(np.where(found, np.abs(values.f - self.start), np.inf).argmin(), found.shape)
            targets = self.curves.targets
            named = {"y": targets.y, **targets.data}
            where = ", ".join(f"{name} = {np.round(1.0 * column[at[0]], 6)}" for name, column in named.items())
            yield Finding(
                severity, kind, f"{where}, f = {values.f[at]:.6g}", problem(at) if callable(problem) else problem, fix
            )

    def _edges(self, is_inside: Callable[[Values], Array], inside: Array, outside: Array) -> tuple[Array, Values]:
        """Whether each curve leaves a region, going right and going left, and its last values inside."""
        leaving = [inside[:, :-1] & outside[:, 1:], (inside[:, 1:] & outside[:, :-1])[:, ::-1]]
        f, rows = (self.grid.f, self.grid.f[:, ::-1]), np.arange(len(inside))
        ends = [
            np.column_stack([side[rows, pairs.argmax(axis=1) + shift] for side, pairs in zip(f, leaving, strict=True)])
            for shift in (0, 1)
        ]
        found = np.column_stack([pairs.any(axis=1) for pairs in leaving])
        return found, self.curves.bisect(ends[0], ends[1], is_inside) if found.any() else Values(
            *np.zeros((4, *found.shape))
        )

    def _non_finite(self) -> Iterator[Finding]:
        grid = self.grid

        def describe(at: Any) -> str:
            return f"L = {grid.L[at]:.4g}, g = {grid.g[at]:.4g} and h = {grid.h[at]:.4g}"

        isolated = ~grid.finite & self.below.finite & self.above.finite
        yield from self._report(
            isolated,
            grid,
            FAULT,
            "non-finite g",
            "Write jnp.abs(r) for jnp.sqrt(r * r), or add a small constant under the root.",
            describe,
        )
        discarded = (
            "jnp.where and xlogy let a NaN through from the branch that they discard. "
            "Make that branch safe too: jnp.log(jnp.where(y > 0, y, 1))."
        )
        yield from self._report(
            ~(grid.finite | isolated).any(axis=1, keepdims=True) & (grid.f == self.start),
            grid,
            FAULT,
            "non-finite g",
            discarded,
            describe,
        )
        bad_h = grid.finite & ~np.isfinite(grid.h) & (np.abs(grid.L) + np.abs(grid.g) < _HUGE) & self._is_near(grid.f)
        yield from self._report(
            bad_h,
            grid,
            FAULT,
            "non-finite h",
            'Newton steps fail here, though method="auto" copes. Smooth the point: (r * r + 1e-12) ** (p / 2).',
            describe,
        )

        found, edge = self._edges(lambda values: values.finite, grid.finite, ~grid.finite & ~isolated)
        # Where some row's loss is astronomical, no fit will go.
        found &= ~(found & (np.abs(edge.L) + np.abs(edge.g) > _HUGE) & (np.abs(edge.f - self.start) > 100)).any(axis=0)
        found &= np.abs(edge.L) + np.abs(edge.g) < _HUGE
        # A slope that grows without limit marks the end of the domain, for every row alike.
        barriers = edge.f[found & (np.abs(edge.g) > 1e6 * self.typical_g)]
        is_barrier = found & (np.abs(edge.f[..., None] - barriers) <= 1e-6 * self.scale).any(axis=-1)
        yield from self._report(
            is_barrier,
            edge,
            NOTE,
            "bounded domain",
            "Steps are shortened to stay inside. A link, such as exp(f), is usually better.",
            "the loss is undefined beyond this point",
        )
        stable = (
            "Use stable forms: jnp.logaddexp(0, f) for log(1 + exp(f)), jax.nn.log_sigmoid, jnp.logaddexp(r, -r) "
            "for log(2 cosh r), log_ndtr(-z) for log(1 - cdf(z))."
        )
        yield from self._report(
            found & ~is_barrier,
            edge,
            FAULT,
            "non-finite tail",
            stable,
            lambda at: (
                f"the loss or g turns NaN or infinite beyond this point, where the loss is only {edge.L[at]:.4g}"
            ),
        )

    def _wrong_derivatives(self) -> Iterator[Finding]:
        grid = self.grid
        usable = self.below.finite & grid.finite & self.above.finite & (np.abs(grid.L) < _HUGE) & self._is_near(grid.f)
        wrong_g = list(self._against_differences("g", "L", usable, self.typical_g))
        yield from wrong_g or self._against_differences(
            "h", "g", usable & ~self._is_kink(), self.typical_g / self.scale
        )

    def _against_differences(self, name: str, integral: str, usable: Array, typical: float) -> Iterator[Finding]:
        grid, nudge = self.grid, self._nudge
        low, middle, high = (getattr(values, integral) for values in (self.below, grid, self.above))
        left, right, derivative = (middle - low) / nudge, (high - middle) / nudge, getattr(grid, name)
        noise = 1e-14 * (np.abs(middle) + (np.abs(grid.f) + self.scale) * (np.abs(derivative) + typical)) / nudge
        # At a kink, anything between the two one-sided slopes is right.
        excess = np.abs(derivative - (left + right) / 2) - np.abs(right - left) / 2
        wrong = usable & (excess > 1e-3 * (np.abs(left) + np.abs(right) + typical) + noise)
        fix = (
            "Kinks that cancel (maximum(f, 0) with abs(f)), stop_gradient and custom rules mislead autodiff. "
            "Use a smooth form, such as jnp.logaddexp."
        )
        yield from self._report(
            wrong,
            grid,
            FAULT,
            f"wrong {name}",
            fix,
            lambda at: f"autodiff gives {derivative[at]:.6g}, but finite differences give {(left + right)[at] / 2:.6g}",
        )

    def _is_near(self, f: Array) -> Array:
        return np.abs(f - self.start) < 12 * self.scale

    def _is_kink(self) -> Array:
        jump = np.abs(self.above.g - self.below.g)
        return jump > 8 * self._nudge * np.fmax(np.abs(self.below.h), np.abs(self.above.h)) + 1e-3 * (
            self.typical_g + np.abs(self.grid.g)
        )

    def _kinks(self) -> Iterator[Finding]:
        """Close in on the stretch of each curve where h least explains the change in g."""
        grid, rows = self.grid, np.arange(len(self.curves))[:, None]
        low, high = (Values(*(part[:, side] for part in grid)) for side in (slice(-1), slice(1, None)))
        worst = np.nan_to_num(_unexplained(low, high) * self._is_near(low.f), posinf=0).argmax(axis=1)[:, None]
        low, high = (Values(*(part[rows, worst] for part in side)) for side in (low, high))
        for _ in range(40):
            middle = self.curves.at(low.f / 2 + high.f / 2)
            in_lower = _unexplained(low, middle) >= _unexplained(middle, high)
            low, high = Values(*np.where(in_lower, low, middle)), Values(*np.where(in_lower, middle, high))
        found = _unexplained(low, high) > 1e-3 * (self.typical_g + np.minimum(np.abs(low.g), np.abs(high.g)))
        place = low._replace(f=np.round(low.f / self.scale, 8) * self.scale + 0.0)
        yield from self._report(
            found,
            place,
            NOTE,
            "kink",
            'method="auto" and "mart" handle it; a Taylor step across it is not to be trusted.',
            lambda at: f"g jumps from {low.g[at]:.4g} to {high.g[at]:.4g}",
        )

    def _flat_regions(self) -> Iterator[Finding]:
        grid = self.grid
        levels = np.where(grid.finite, grid.L, np.inf)
        stranded = (
            grid.finite
            & (grid.g == 0)
            & (self.above.g == 0)
            & (levels > levels.min(axis=1, keepdims=True) + 1e-9 * np.abs(levels))
        )
        if not self.typical_g and grid.finite.any() and not grid.g[grid.finite].any():
            yield from self._report(
                grid.finite,
                grid,
                FAULT,
                "flat",
                "Replace steps, sign and rounding with something smooth, such as a sigmoid.",
                "g is zero everywhere, so nothing can be learned",
            )
            return
        found, edge = self._edges(lambda values: values.g != 0, grid.finite & (grid.g != 0), stranded)
        abrupt = found & (np.abs(edge.g) > 1e-2 * self.typical_g)
        fix = "If this comes from clipping, remove the clip and use a stable form, such as jax.nn.log_sigmoid."
        yield from self._report(
            abrupt,
            edge,
            FAULT,
            "flat",
            fix,
            "g drops to zero beyond this point, so the rows that are most wrong are never corrected",
        )
        yield from self._report(
            found & ~abrupt.any(),
            edge,
            NOTE,
            "flat",
            "Check that the loss's scale suits y.",
            "g fades to zero here, so rows further out are ignored",
        )

    def _curvature(self) -> Iterator[Finding]:
        grid, fix = self.grid, 'method="auto" repairs it; plain Newton steps may fail.'
        least = 1e-9 * self.typical_g / self.scale
        yield from self._report(
            grid.finite & (grid.h < -least) & (np.abs(grid.L) < _HUGE),
            grid,
            NOTE,
            "negative curvature",
            fix,
            lambda at: f"h = {grid.h[at]:.4g}, so the loss is not convex",
        )
        without = (
            (grid.h == 0)
            & (self.above.h == 0)
            & (np.abs(grid.g) > 1e-3 * self.typical_g)
            & (np.abs(grid.f - self.start) < 100 * self.scale)
        )
        yield from self._report(
            without, grid, NOTE, "zero curvature", fix, lambda at: f"h = 0 while g = {grid.g[at]:.4g}"
        )


def _unexplained(low: Values, high: Values) -> Array:
    """How far the change in g exceeds what h at either end would give."""
    return np.maximum(np.abs(high.g - low.g) - 2 * (high.f - low.f) * np.fmax(np.abs(low.h), np.abs(high.h)), 0)
