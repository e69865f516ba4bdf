"""A method is two choices: the curvature that picks the splits, and the rule that values the leaves."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from jaxboost.arrays import Array
from jaxboost.boosting.leaves import Leaves
from jaxboost.boosting.votes import vote
from jaxboost.errors import suggestion
from jaxboost.settings import Settings

CurvatureRule = Callable[[Array, Array], Any]
LeafRule = Callable[[Leaves], Any]

CURVATURES = ("hessian", "unit", "shared", "auto")
CRITERIA = ("gain", "error")
LEAF_RULES: dict[str, LeafRule] = {
    "newton": Leaves.newton,
    "exact": Leaves.minimise,
    "line_search": lambda leaves: leaves.fitted * leaves.line_search(leaves.fitted),
    "vote": vote,
}


@dataclass(frozen=True)
class Method:
    """A way of boosting. The named methods are presets of this.

    Parameters
    ----------
    curvature : str or function
        What stands for h when splits are chosen: "hessian"; "unit"; "shared", the mean h over
        the outputs; "auto", h repaired; or `rule(g, h)`, which takes unweighted arrays of shape
        (n_rows,) or (n_rows, n_outputs) and returns such an array, or one number.
    leaves : str or function
        "newton"; "exact", the true loss's minimiser; "line_search", the builder's values times
        the best single factor; "vote", ±1 times that factor; "auto"; or `rule(leaves)`, which
        takes a `Leaves` and returns the values, shape (n_leaves,), before the learning rate.
    criterion : str
        "gain" ranks splits by Σ G²/(H+λ), and "error" by Σ|G|.
    """

    curvature: str | CurvatureRule = "hessian"
    leaves: str | LeafRule = "newton"
    criterion: str = "gain"

    def __post_init__(self) -> None:
        for part, known in (("curvature", CURVATURES), ("leaves", [*LEAF_RULES, "auto"]), ("criterion", CRITERIA)):
            value = getattr(self, part)
            if value not in known and (part == "criterion" or not callable(value)):
                raise ValueError(f"There is no {part} rule {value!r}. {suggestion(value, known)}")

    def values_per_leaf(self, n_outputs: int, settings: Settings) -> int:
        """How many outputs share a tree. A vote is among all of them."""
        return n_outputs if settings.multi_strategy == "multi_output_tree" or self.leaves == "vote" else 1

    def inherits(self, settings: Settings) -> bool:
        """Whether the ridge pulls a leaf towards its parent's value. A λ given as a number is the textbook's."""
        return self.leaves == "auto" and settings.reg_lambda == "auto"


PRESETS = {
    "auto": Method("auto", "auto"),
    "newton": Method("hessian", "newton"),
    "gradient": Method("unit", "line_search"),
    "hybrid": Method("unit", "newton"),
    "mart": Method("unit", "exact"),
    "exact": Method("hessian", "exact"),
    "discrete": Method("shared", "vote"),
    "discrete_error": Method("shared", "vote", criterion="error"),
}


def as_method(method: str | Method) -> Method:
    """Look up a preset by name."""
    if isinstance(method, str) and method not in PRESETS:
        raise ValueError(f"There is no method {method!r}. {suggestion(method, PRESETS)}")
    return PRESETS[method] if isinstance(method, str) else method
