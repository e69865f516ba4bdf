"""The gain formula against the exact gain, for every candidate split of a node."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxboost.arrays import Array
from jaxboost.backends.cpu.objective.objective import CpuObjective
from jaxboost.boosting.method import Method, as_method
from jaxboost.lab.canvas import legend_below, panels
from jaxboost.lab.replay import Replay
from jaxboost.lab.report import Report, columns_of
from jaxboost.objective.objective import Step
from jaxboost.objective.search import Terms, minimise
from jaxboost.objective.steps import leaf_probe
from jaxboost.objective.terms import LOSS
from jaxboost.settings import integer
from jaxboost.totals import plain_scale
from jaxboost.tree.formulas import split_gain
from jaxboost.tree.regularisation import least_cover, ridge

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BATCH_ROWS = 2**17


@dataclass(repr=False)
class SplitGains(Report):
    """Every candidate split, best approximate gain first. Both gains include λ and α, and neither γ.

    The exact gain gives each side the value that minimises its true loss. For a categorical
    column, `threshold` counts the categories sent left, in order of their mean gradient.
    """

    table: dict[str, Array]

    @property
    def regret(self) -> float:
        """The share of the best exact gain that is lost by trusting the approximation."""
        exact = self.table["exact"]
        return float(1 - exact[0] / exact.max()) if exact.max() > 0 else 0.0

    @property
    def agrees(self) -> bool:
        """Whether the approximation picks a best split."""
        return self.regret < 1e-9

    def summary(self) -> str:
        choice = (
            "picks the best one"
            if self.agrees
            else f"picks another than the best, and loses {self.regret:.2%} of the exact gain"
        )
        return f"Of {len(self.table['exact']):,} candidate splits, the approximation {choice}."

    def plot(self) -> Figure:
        figure, (ax,) = panels("gain of each candidate split", height=3.9)
        exact, approximate = self.table["exact"], self.table["approximate"]
        ax.axline((0, 0), slope=1, color="grey", linewidth=0.5)
        ax.plot(exact, approximate, ".", markersize=3, alpha=0.5)
        ax.plot(exact[0], approximate[0], "o", fillstyle="none", markersize=10, label="chosen")
        ax.plot(exact.max(), approximate[exact.argmax()], "x", markersize=8, label="best")
        ax.set(xlabel="exact", ylabel="second-order approximation")
        legend_below(ax)
        return figure


@dataclass(repr=False)
class SplitChoices(Report):
    """For several rounds, the split that the approximation picks and the one that is best."""

    table: dict[str, Array]

    @property
    def disagreement(self) -> float:
        """The share of rounds in which the approximation picks another split."""
        return float(1 - self.table["agrees"].mean())

    def summary(self) -> str:
        return (
            f"The approximation picks another split in {self.disagreement:.0%} of {len(self.table['round'])} rounds. "
            f"That loses {self.table['regret'].mean():.2%} of the exact gain on average, and "
            f"{self.table['regret'].max():.2%} at worst."
        )

    def plot(self) -> Figure:
        figure, (ax,) = panels("exact gain lost by the approximate choice")
        ax.stem(self.table["round"], 100 * self.table["regret"], basefmt=" ")
        ax.set(xlabel="round", ylabel="%")
        return figure


def split_choices(replay: Replay, rounds: Iterable[int], node: int) -> SplitChoices:
    """See `TaylorReport.split_choices`."""
    records = []
    for index in rounds:
        gains = split_gains(replay, index, node)
        chosen, best = (
            f"{gains['feature'][at]} at {gains['threshold'][at]:.4g}" for at in (0, gains["exact"].argmax())
        )
        records.append({"round": index, "chosen": chosen, "best": best, "agrees": gains.agrees, "regret": gains.regret})
    return SplitChoices(columns_of(records))


def split_gains(replay: Replay, index: int, node: int) -> SplitGains:
    """See `TaylorReport.split_gains`."""
    replay.require_one_score_per_row("split_gains")
    objective, settings, (tree, leaf) = replay.before(index), replay.settings, replay.only_tree(index, "split_gains")
    if not (accepted := integer(0, len(tree.nodes) - 1)).accepts(node):
        raise ValueError(f"node must be {accepted.words} in round {index}, not {node!r}.")
    below = [node]
    for each in below:
        below += [int(tree.nodes["left"][each]) + side for side in range(2 * (not tree.is_leaf[each]))]
    members = np.flatnonzero(np.isin(leaf, below))
    row_h = plain_scale(objective.current.totals, objective.n_typical_rows).ridge_h[0]
    inherits = as_method(settings.method) == Method("auto", "auto")
    reg_lambda = ridge(settings, objective.n_rows, inherits).given(row_h)
    terms = Terms(reg_lambda, float(settings.reg_alpha), objective.resolution(0))
    floor = max(least_cover(settings, objective.n_rows).given(row_h * (1 - 1e-7)), 1e-300)
    g, h = objective.gh[0, members].T

    records, sides = [], []
    for record, goes_left in _candidates(replay, members, g, h):
        H_left = h @ goes_left
        if min(H_left, h @ ~goes_left) >= floor:
            gain = split_gain(g @ goes_left, H_left, g.sum(), h.sum(), terms.ridge, (terms.l1, -np.inf, np.inf))
            records.append(record | {"approximate": gain})
            sides.append(np.packbits(goes_left))
    if not records:
        raise ValueError(
            f"Node {node} of round {index} has no split with enough curvature on both sides, so the "
            "gain formula does not apply."
        )
    unsplit, *split = _least_losses(objective, members, np.array([0 * sides[0], *sides]), terms)
    table = columns_of(records) | {"exact": unsplit - np.array(split)}
    order = np.argsort(-table["approximate"], kind="stable")
    return SplitGains({name: column[order] for name, column in table.items()})


def _candidates(replay: Replay, members: Array, g: Array, h: Array) -> Iterator[tuple[dict[str, Any], Array]]:
    bins = replay.table.bins
    for column, codes in enumerate(replay.table.by_column[:, members].astype(np.int64)):
        name, present = replay.model.schema.name(column), np.unique(codes)
        if bins.categorical[column]:
            order = present[
                np.argsort(np.bincount(codes, g)[present] / np.maximum(np.bincount(codes, h)[present], 1e-300))
            ]
            for count in range(1, len(order)):
                yield (
                    {"feature": name, "threshold": float(count), "missing_left": 0 in order[:count]},
                    np.isin(codes, order[:count]),
                )
            continue
        for cut in present[:-1]:
            threshold = bins.edges[bins.starts[column] + cut]
            yield {"feature": name, "threshold": threshold, "missing_left": True}, codes <= cut
            if cut and present[0] == 0:
                yield {"feature": name, "threshold": threshold, "missing_left": False}, (codes <= cut) & (codes > 0)


def _least_losses(objective: CpuObjective, members: Array, sides: Array, terms: Terms) -> Array:
    """The penalised loss under each packed partition, searching many at once on copies of the rows."""
    batch = max(1, min(len(sides), _BATCH_ROWS // len(members)))
    copies = np.tile(members, batch)
    copied = CpuObjective(
        objective.loss, objective.targets.take(copies), objective.raw()[None, copies], objective.n_threads
    )
    copied.params, least = objective.params, []
    for first in range(0, len(sides), batch):
        goes_left = np.unpackbits(
            np.resize(sides[first : first + batch], (batch, sides.shape[1])), axis=1, count=len(members)
        )
        leaves = (2 * np.arange(batch)[:, None] + goes_left).astype(np.uint32).reshape(1, -1)
        probe = leaf_probe(copied, Step(leaves, np.zeros((1, 2 * batch))), 0, np.arange(2 * batch))
        w = minimise(probe, probe(np.zeros(2 * batch)), terms, tolerance=1e-13).position
        least.append((probe(w)[:, LOSS] + terms.ridge * w**2 / 2 + terms.l1 * np.abs(w)).reshape(batch, 2).sum(axis=1))
    return np.concatenate(least)[: len(sides)]
