"""Close-ups of one round's step: the order of the remainder, and Newton against exact leaves."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from jaxboost.arrays import Array
from jaxboost.backends.cpu.objective.scores import Scores
from jaxboost.lab.canvas import keep_outliers_in_their_place, legend_below, panels
from jaxboost.lab.replay import Replay
from jaxboost.lab.report import Report
from jaxboost.objective import autodiff
from jaxboost.objective.objective import Step
from jaxboost.objective.search import Terms, minimise
from jaxboost.objective.steps import leaf_probe
from jaxboost.objective.terms import CURVATURE, LOSS, SLOPE
from jaxboost.tree.formulas import leaf_value

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ORDERS = {1: "first", 2: "second", 3: "third"}
_FITTED_POINTS = 5


def expand(scores: Scores, step: Array, weights: Array) -> Array:
    """Each row's true fall in loss, then its first-, second- and third-order predictions, shape (4, n_rows)."""
    before, after, first, second, third = scores.per_row(autodiff.expansion, step)
    with np.errstate(all="ignore"):
        return weights * np.array([before - after, -first, -first - second / 2, -first - second / 2 - third / 6])


@dataclass(repr=False)
class Remainder(Report):
    """Each expansion's error, summed in absolute value over the rows, as the step is halved.

    Attributes
    ----------
    order : dict
        From the expansion's order (1, 2, 3) to the fitted order of its remainder, which is NaN
        if there is none beyond rounding.
    """

    table: dict[str, Array]
    order: dict[int, float]

    def summary(self) -> str:
        return " ".join(
            f"The {name}-order expansion leaves "
            + ("no remainder." if np.isnan(self.order[n]) else f"a remainder of order {self.order[n]:.2f}.")
            for n, name in _ORDERS.items()
        )

    def plot(self) -> Figure:
        figure, (ax,) = panels("remainder against step size", height=3.9)
        for n, name in _ORDERS.items():
            label = f"{name} order: " + ("none" if np.isnan(self.order[n]) else f"slope {self.order[n]:.2f}")
            ax.loglog(self.table["step"], np.where(self.table[name] > 0, self.table[name], np.nan), ".-", label=label)
        ax.set_xlabel("multiple of the step taken")
        legend_below(ax)
        return figure


def remainder(replay: Replay, index: int) -> Remainder:
    """See `TaylorReport.remainder`."""
    objective, sizes = replay.before(index), 2.0 ** -np.arange(-2, 9)
    step = replay.step(index)
    errors = np.array(
        [
            np.abs(falls[1:] - falls[0]).sum(axis=1)
            for falls in (expand(objective, size * step, replay.weights) for size in sizes)
        ]
    )
    (losses,) = objective.per_row(autodiff.value)
    moved_by_rounding = np.abs(objective.gh[:, :, 0].T * objective.raw().reshape(len(losses), -1)).sum()
    errors[errors < 1e-14 * (np.abs(losses) @ replay.weights + moved_by_rounding)] = 0.0
    order = {}
    for n, error in zip(_ORDERS, errors.T, strict=True):
        smallest = np.flatnonzero((error > 0) & np.isfinite(error))[-_FITTED_POINTS:]
        order[n] = (
            float(np.polyfit(np.log(sizes[smallest]), np.log(error[smallest]), 1)[0]) if len(smallest) > 1 else np.nan
        )
    return Remainder({"step": sizes, **dict(zip(_ORDERS.values(), errors.T, strict=True))}, order)


@dataclass(repr=False)
class LeafSteps(Report):
    """Each leaf's Newton value −G/H, exact minimiser and value taken, with the true fall that each gives."""

    table: dict[str, Array]

    def summary(self) -> str:
        newton, exact = self.table["newton_fall"], self.table["exact_fall"]
        return (
            f"Full Newton steps would lower the loss by {newton.sum():.4g}, and exact ones by {exact.sum():.4g}. "
            f"Newton would raise it in {np.sum(newton < -1e-9 * exact.sum())} of {len(newton)} leaves."
        )

    def plot(self) -> Figure:
        figure, (ax,) = panels("leaf values, without penalty or shrinkage")
        equal = np.linspace(self.table["exact"].min(), self.table["exact"].max(), 1000)
        ax.plot(equal, equal, color="grey", linewidth=0.5)
        keep_outliers_in_their_place(ax, x=self.table["exact"], y=self.table["newton"])
        ax.scatter(
            self.table["exact"],
            self.table["newton"],
            s=10 + 150 * self.table["rows"] / self.table["rows"].max(),
            alpha=0.6,
        )
        ax.set(xlabel="exact minimiser", ylabel="Newton step")
        return figure


def leaf_steps(replay: Replay, index: int) -> LeafSteps:
    """See `TaylorReport.leaf_steps`."""
    replay.require_one_score_per_row("leaf_steps")
    objective, (tree, leaf) = replay.before(index), replay.only_tree(index, "leaf_steps")
    nodes = np.flatnonzero(tree.is_leaf)
    probe = leaf_probe(objective, Step(leaf[None], np.zeros((1, len(tree.nodes)))), 0, nodes)
    start = probe(np.zeros(len(nodes)))
    values = {
        "newton": leaf_value(start[:, SLOPE], start[:, CURVATURE], 0.0, (0.0, -np.inf, np.inf)),
        "exact": minimise(probe, start, Terms(resolution=objective.resolution(0))).position,
        "taken": tree.values[0, nodes],
    }
    falls = {f"{name}_fall": start[:, LOSS] - probe(value)[:, LOSS] for name, value in values.items()}
    return LeafSteps({"node": nodes, "rows": np.bincount(leaf, minlength=len(tree.nodes))[nodes], **values, **falls})
