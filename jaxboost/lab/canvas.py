"""The figures that every plot starts from. matplotlib is imported only when one is drawn."""

from typing import Any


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


def literal(text: object) -> str:
    """Keep matplotlib from reading a user's text as mathematics, or hiding it from a legend."""
    escaped = str(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped
