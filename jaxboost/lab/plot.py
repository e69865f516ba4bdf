"""Plots. Each returns its matplotlib figure, and draws into `ax` if given axes of the right number."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxboost.arrays import Array, TableLike
from jaxboost.data.dataset import read_targets
from jaxboost.lab.calibration import coverage, pit, reliability
from jaxboost.lab.canvas import legend_below, literal, panels
from jaxboost.lab.curves import Curves, Values
from jaxboost.lab.derivatives import row_weights
from jaxboost.losses import exponential, multiclass_exponential
from jaxboost.model.inspection import node_table
from jaxboost.model.model import Model
from jaxboost.objective.loss import Loss, as_loss
from jaxboost.settings import integer

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["adaboost", "coverage", "importances", "learning_curves", "loss", "pit", "reliability", "tree"]

_SHOWN_CURVES = 3


def loss(
    loss: Loss | Callable[..., Any],
    y: Any = 1.0,
    *,
    at: float = 0.0,
    span: float = 3.0,
    data: Mapping[str, Any] | None = None,
    output: int = 0,
    ax: Any = None,
) -> Figure:
    """Draw one row's loss, with its Taylor polynomials about f = `at`, and its g and h, for `span` either side."""
    loss = as_loss(loss)
    if loss.scope != "row":
        raise ValueError("plot.loss draws a loss of one row. For others, use jb.check_loss(...).plot().")
    targets = read_targets(1, [y], data={name: [value] for name, value in (data or {}).items()})
    loss.check(targets)
    curves = Curves(loss, targets, np.zeros(loss.n_outputs), loss.initial_params(), output)
    figure, axes = panels(loss.name, "gradient g", "curvature h", ax=ax, height=3.9)
    steps = span * np.linspace(-1, 1, 401)
    drawn = draw_curves(curves, at + steps, axes)
    _, level, g, h = (values[0, len(steps) // 2] for values in drawn)
    low, high = axes[0].get_ylim()
    axes[0].plot(at + steps, level + g * steps, "--", linewidth=1, label="first order")
    axes[0].plot(at + steps, level + g * steps + h * steps**2 / 2, "--", linewidth=1, label="second order")
    axes[0].plot(at, level, "ko", markersize=4)
    axes[0].set_ylim(low - 0.2 * (high - low), high)
    legend_below(axes[0])
    return figure


def draw_curves(curves: Curves, f: Array, axes: list[Any]) -> Values:
    """Draw L, g and h for a few distinct labels on three axes."""
    values, y = curves.at(np.tile(f, (len(curves), 1))), curves.targets.y
    distinct = np.unique(y, axis=0, return_index=True)[1]
    for row in dict.fromkeys(distinct[np.linspace(0, len(distinct) - 1, _SHOWN_CURVES).round().astype(int)]):
        for ax, part in zip(axes, values[1:], strict=True):
            ax.plot(f, part[row], label="y = " + ", ".join(f"{label:.4g}" for label in np.atleast_1d(y[row])))
            ax.set_xlabel("raw score f")
    legend_below(axes[0])
    return values


def learning_curves(models: Model | Mapping[str, Model], *, ax: Any = None) -> Figure:
    """Draw the training and validation loss of a model, or of a dict of them, and mark the best round."""
    named = {"": models} if isinstance(models, Model) else models
    has_metric = any("eval_metric" in model.history for model in named.values())
    figure, axes = panels(*["mean loss", "eval_metric"][: 1 + has_metric], ax=ax)
    for index, (name, model) in enumerate(named.items()):
        rounds, prefix = np.arange(1, model.n_rounds + 1), f"{literal(name)}, " if name else ""
        for key, panel, style, label in (
            ("train_loss", 0, ":", "training"),
            ("eval_loss", 0, "-", "validation"),
            ("eval_metric", 1, "-", "validation"),
        ):
            if key in model.history:
                marked = [] if model.best_iteration is None or key == "train_loss" else [model.best_iteration]
                axes[panel].plot(
                    rounds,
                    model.history[key],
                    style,
                    color=f"C{index}",
                    marker="o" if marked else "",
                    markevery=marked,
                    label=prefix + label,
                )
    for each in axes:
        each.set_xlabel("rounds")
        each.legend(frameon=False)
    return figure


def importances(model: Model, kind: str = "gain", *, top: int = 20, ax: Any = None) -> Figure:
    """Draw the `top` columns by their share of the "gain", "split" count or "cover"."""
    shares = model.feature_importances(kind)
    order = np.argsort(-shares, kind="stable")[:top][::-1]
    figure, (ax,) = panels(f"share of {kind}", ax=ax, height=1 + 0.25 * len(order))
    ax.barh(range(len(order)), shares[order], tick_label=[literal(model.schema.name(column)) for column in order])
    return figure


def tree(model: Model, index: int = 0, *, max_depth: int = 3, ax: Any = None) -> Figure:
    """Draw one tree down to `max_depth`. Rows that pass a node's test go left."""
    if not (accepted := integer(0, len(model.trees) - 1)).accepts(index):
        raise ValueError(f"index must be {accepted.words}, not {index!r}.")
    nodes, values = node_table([model.trees[index]], model.schema, [0]), model.trees[index].values
    is_end = nodes["is_leaf"] | (nodes["depth"] == max_depth)
    n_ends, n_levels = np.sum(is_end & (nodes["depth"] <= max_depth)), min(nodes["depth"].max(), max_depth) + 1
    figure, (ax,) = panels(f"tree {index} (yes to the left)", ax=ax, width=1.2 * n_ends, height=0.6 + 0.9 * n_levels)
    slots = iter(range(n_ends))

    def draw(node: int) -> float:
        level = -nodes["depth"][node]
        children = [] if is_end[node] else [draw(nodes[side][node]) for side in ("left", "right")]
        x = sum(children) / 2 if children else next(slots)
        for child in children:
            ax.plot([x, child], [level, level - 1], color="grey", linewidth=1)
        text = (
            ", ".join(_first_few([f"{value:+.3g}" for value in values[:, node]]))
            if nodes["is_leaf"][node]
            else _test(nodes, node)
            if children
            else "…"
        )
        ax.text(
            x,
            level,
            literal(text),
            ha="center",
            va="center",
            fontsize=8,
            bbox={"boxstyle": "round", "edgecolor": "grey", "facecolor": "white" if children else "aliceblue"},
        )
        return x

    draw(0)
    ax.set(xlim=(-0.6, n_ends - 0.4), ylim=(0.6 - n_levels, 0.5))
    ax.set_axis_off()
    return figure


def _test(nodes: dict[str, Array], node: int) -> str:
    name, labels, threshold = nodes["feature_name"][node], nodes["left_categories"][node], nodes["threshold"][node]
    if threshold == -np.inf:
        return f"{name}\nis missing"
    test = f"< {threshold:.4g}" if labels is None else "in {" + ", ".join(_first_few(list(map(str, labels)))) + "}"
    return f"{name}\n{test}" + ("\nor missing" if nodes["missing_left"][node] else "")


def _first_few(texts: list[str]) -> list[str]:
    return texts if len(texts) <= 3 else [*texts[:2], "…"]


def adaboost(model: Model, X: TableLike, y: Any, *, ax: Any = None) -> Figure:
    """Draw how concentrated AdaBoost's row weights are, and how its margins are distributed, at a few rounds.

    `model` comes from `method="discrete"`. y has shape (n_rows,), with classes in sorted order.
    """
    if "alpha" not in model.history:
        raise ValueError('plot.adaboost needs a model fitted with method="discrete".')
    classes, own = np.unique(y, return_inverse=True)
    if len(classes) != max(model.n_outputs, 2):
        raise ValueError(
            f"y has {len(classes)} classes, but the model has {max(model.n_outputs, 2)}. Pass rows of every class."
        )
    figure, (weights, margins) = panels("row weights", "margins", ax=ax)
    shares = np.arange(1, len(own) + 1) / len(own)
    for n_rounds in np.unique(np.geomspace(1, model.n_rounds, 4).round().astype(int)):
        f = model.predict(X, raw=True, n_rounds=n_rounds)
        if f.ndim == 1:
            held, lead = row_weights(exponential(), 2 * own - 1, f), 2 * (2 * own - 1) * f
        else:
            is_own = own[:, None] == np.arange(len(classes))
            held, lead = (
                row_weights(multiclass_exponential(len(classes)), own, f),
                f[is_own] - np.where(is_own, -np.inf, f).max(axis=1),
            )
        weights.plot(shares, np.cumsum(np.sort(held)[::-1]), label=f"round {n_rounds}")
        margins.plot(np.sort(lead / model.history["alpha"][:n_rounds].sum()), shares, drawstyle="steps-post")
    margins.axvline(0, color="grey", linewidth=0.5)
    weights.set(xlabel="share of rows, heaviest first", ylabel="share of the weight")
    margins.set(xlabel="lead of the true class, as a share of all votes", ylabel="share of rows at or below")
    weights.legend(frameon=False)
    return figure
