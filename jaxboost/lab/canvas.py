"""The figures that every plot starts from. matplotlib is imported only when one is drawn."""

from typing import Any

import numpy as np

from jaxboost.arrays import Array

_FAR = 8.0  # times the bulk


def panels(*titles: str, ax: Any = None, width: float = 4.2, height: float = 3.3) -> tuple[Any, list[Any]]:
    """Return a figure and a row of titled axes: new ones, or those given in `ax`."""
    if ax is None:
        try:
            from matplotlib import pyplot
        except ImportError:
            raise ImportError("Plots need matplotlib: pip install matplotlib") from None
        ax = pyplot.subplots(1, len(titles), figsize=(max(width * len(titles), 5.5), height), layout="constrained")[1]
    axes = list(ax) if hasattr(ax, "__len__") else [ax]
    for each, title in zip(axes, titles, strict=True):
        each.set_title(literal(title), fontsize=11)
        each.spines[["top", "right"]].set_visible(False)
    return axes[0].figure, axes


def legend_below(ax: Any) -> None:
    """A legend under the axes, where it hides no curve."""
    ax.legend(frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.22), ncols=2, columnspacing=1)


def keep_outliers_in_their_place(ax: Any, **values: Array) -> None:
    """Make each named axis logarithmic beyond the bulk of its values, if a few lie far out."""
    sizes = np.abs(np.concatenate(list(values.values())))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    if len(sizes) and sizes.max() > _FAR * (bulk := np.quantile(sizes, 0.7)):
        for axis in (axis for axis, own in values.items() if (abs(own) > _FAR * bulk).any()):
            getattr(ax, f"set_{axis}scale")("symlog", linthresh=10 ** np.round(np.log10(bulk)), linscale=2)


def literal(text: object) -> str:
    """Keep matplotlib from reading a user's text as mathematics, or hiding it from a legend."""
    escaped = str(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped
