"""`taylor_report`: what the Taylor expansions promised for each step, and what the step delivered."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from jaxboost.arrays import Array, TableLike
from jaxboost.backends.placement import require_one_process
from jaxboost.boosting.train import train
from jaxboost.data.dataset import Dataset, as_dataset
from jaxboost.errors import FitError
from jaxboost.lab.canvas import keep_outliers_in_their_place, legend_below, panels
from jaxboost.lab.replay import Replay
from jaxboost.lab.report import Report, columns_of
from jaxboost.lab.taylor_splits import SplitChoices, SplitGains, split_choices, split_gains
from jaxboost.lab.taylor_steps import LeafSteps, Remainder, expand, leaf_steps, remainder
from jaxboost.objective.loss import Loss, as_loss
from jaxboost.settings import SETTING_NAMES, Settings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PREDICTIONS = ("first", "second", "third")
_TRUSTED_RATIO = 2.0


@dataclass(repr=False)
class TaylorReport(Report):
    """The fall in the total training loss in each round, true and predicted, without the penalty.

    Attributes
    ----------
    table : dict of arrays, shape (n_rounds,)
        `true`; the `first`-, `second`- and `third`-order predictions; `ratio`; and `flag`.
    leaves : dict of arrays, shape (n_leaves,)
        The same for each leaf's step taken alone. Empty for a loss that couples rows.
    """

    table: dict[str, Array]
    leaves: dict[str, Array]
    _replay: Replay
    _stopped: str = ""

    @property
    def model(self) -> Any:
        """The model that was fitted."""
        return self._replay.model

    @property
    def ratio(self) -> Array:
        """The true fall over the second-order prediction, shape (n_rounds,)."""
        return self.table["ratio"]

    @property
    def flagged(self) -> Array:
        """The rounds in which the loss rose, or the ratio was off by more than a factor of two."""
        return self.table["round"][self.table["flag"] != ""]

    def remainder(self, round: int = 0) -> Remainder:
        """Shrink a round's step, and measure how fast each expansion's error shrinks with it."""
        return remainder(self._replay, round)

    def leaf_steps(self, round: int = 0) -> LeafSteps:
        """Set each leaf's Newton value beside the exact minimiser of the loss in that leaf."""
        return leaf_steps(self._replay, round)

    def split_gains(self, round: int = 0, node: int = 0) -> SplitGains:
        """Set the approximate gain of every candidate split of one node beside its exact gain."""
        return split_gains(self._replay, round, node)

    def split_choices(self, rounds: Iterable[int] | None = None, node: int = 0) -> SplitChoices:
        """Count how often the approximate gain picks another split, by default over ten spread-out rounds."""
        spread = np.unique(np.linspace(0, self.model.n_rounds - 1, 10).astype(int))
        return split_choices(self._replay, spread if rounds is None else rounds, node)

    def summary(self) -> str:
        flags, ratios = self.table["flag"], self.ratio[np.isfinite(self.ratio)]
        spread = (
            f" The true fall was {ratios.min():.3g} to {ratios.max():.3g} times the second-order prediction."
            if len(ratios)
            else ""
        )
        return (
            f"Taylor expansions of {self.model.loss_name} over {len(flags)} rounds.{spread} The loss rose in "
            f"{np.sum(flags == 'loss rose')} rounds, and the prediction was off by more than a factor of two in "
            f"{np.sum(flags == 'off')} more. {self._stopped}"
        ).strip()

    def plot(self) -> Figure:
        figure, (falls, ratios) = panels("fall in the loss", "true over second-order prediction", height=3.9)
        rounds = self.table["round"]
        falls.plot(rounds, self.table["true"], "k", linewidth=3, alpha=0.35, label="true")
        for name in _PREDICTIONS:
            falls.plot(rounds, self.table[name], linewidth=1, label=f"{name} order")
        sizes = np.concatenate([self.table[name] for name in ("true", *_PREDICTIONS)])
        if (sizes := sizes[np.isfinite(sizes) & (sizes != 0)]).min(initial=1.0) > 0:
            falls.set_yscale("log")
        else:  # a rise has to show too
            falls.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(np.quantile(abs(sizes), 0.1))), linscale=2)
        legend_below(falls)
        ratios.axhline(1, color="grey", linewidth=0.5)
        ratios.plot(rounds, self.ratio, "k.-", linewidth=1)
        ratios.plot(self.flagged, self.ratio[self.table["flag"] != ""], "ro")
        ratios.ticklabel_format(useOffset=False)
        keep_outliers_in_their_place(ratios, y=self.ratio)
        falls.set_xlabel("round")
        ratios.set_xlabel("round (flagged in red)")
        return figure


def taylor_report(
    loss: Loss | Callable[..., Any], X: TableLike | Dataset, y: ArrayLike | None = None, **arguments: Any
) -> TaylorReport:
    """Train, and set each step's true effect beside what the Taylor expansions predicted.

    The arguments are those of `train`, except `init_model`, with 100 rounds by default. A fit that diverges is
    reported up to the round in which it failed.
    """
    if arguments.get("init_model") is not None:
        raise TypeError(
            "taylor_report follows a fit from its start. Pass offset=model.predict(X, raw=True) for init_model."
        )
    require_one_process(arguments, "taylor_report")
    columns = {name: arguments.pop(name, None) for name in ("sample_weight", "offset", "data", "groups")}
    loss, stopped = as_loss(loss), ""
    rows = as_dataset(X, y, **columns) if isinstance(X, Dataset) else Dataset(X, y, **columns)  # it outlives the call
    arguments.setdefault("n_estimators", Settings.n_estimators)
    try:
        model = train(loss, rows, **arguments)
    except FitError as error:
        if error.model is None or not error.model.n_rounds:
            raise
        model, stopped = error.model, f"The fit then failed. {error}"
    if not model.n_rounds:
        raise ValueError("No round was fitted, so there is no step to report on. Raise n_estimators.")
    replay = Replay(
        loss, rows, model, Settings(**{name: value for name, value in arguments.items() if name in SETTING_NAMES})
    )
    return TaylorReport(*_replay_rounds(replay), replay, stopped)


def _replay_rounds(replay: Replay) -> tuple[dict[str, Array], dict[str, Array]]:
    objective, rounds, leaves = replay.before(0), [], []
    scores, names = np.atleast_2d(objective.raw().T).copy(), ["true", *_PREDICTIONS]
    for index in range(replay.model.n_rounds):
        objective.set_scores(scores)
        objective.params = {name: values[index] for name, values in replay.model.param_history.items()}
        trees = list(replay.trees(index))
        moves = [replay.move(tree, leaf) for _, tree, leaf in trees]
        step = replay.step(index, moves)
        falls = expand(objective, step, replay.weights)
        rounds.append({"round": index, **dict(zip(names, falls.sum(axis=1), strict=True))})
        for (number, tree, leaf), move in zip(trees, moves, strict=True) if replay.loss.scope == "row" else ():
            own, nodes = (
                falls if len(trees) == 1 and not replay.model.stages else expand(objective, move, replay.weights),
                np.flatnonzero(tree.is_leaf),
            )
            by_leaf = {
                name: np.bincount(leaf, part, len(tree.nodes))[nodes] for name, part in zip(names, own, strict=True)
            }
            leaves.append(
                {"round": np.full(len(nodes), index), "tree": np.full(len(nodes), number), "node": nodes, **by_leaf}
            )
        scores += step
    table = _with_ratio(columns_of(rounds))
    rounding = 1e-12 * np.abs(replay.model.history["train_loss"]) * objective.total_weight
    is_off = (np.abs(table["true"] - table["second"]) > rounding) & ~(
        (table["ratio"] > 1 / _TRUSTED_RATIO) & (table["ratio"] < _TRUSTED_RATIO)
    )
    table["flag"] = np.where(table["true"] < -rounding, "loss rose", np.where(is_off, "off", ""))
    return table, _with_ratio(
        {name: np.concatenate([part[name] for part in leaves]) for name in leaves[0]}
    ) if leaves else {}


def _with_ratio(table: dict[str, Array]) -> dict[str, Array]:
    with np.errstate(all="ignore"):
        return table | {"ratio": table["true"] / table["second"]}
