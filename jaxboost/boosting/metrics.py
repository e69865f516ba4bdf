"""Measures of a model on held-out rows."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxboost.arrays import Array
from jaxboost.data.dataset import Targets
from jaxboost.params import nested


@dataclass(frozen=True)
class Metric:
    """A function `fn(y, prediction)` of whole NumPy arrays, and which way is better.

    The prediction has been through the link, unless `raw`. The function returns one number, or
    one per row to be averaged with the weights. It also receives `sample_weight`, `groups`, the
    learned `params` and any `data` column, if it has an argument of that name.

    Unless `greater_is_better` is given, it is measured: the function is tried on predictions that
    have been moved towards the labels, and on some that have not.
    """

    fn: Callable[..., Any]
    greater_is_better: bool | None = None
    raw: bool = False

    @property
    def name(self) -> str:
        """The function's name, for messages."""
        return getattr(getattr(self.fn, "func", self.fn), "__name__", "metric")

    def __call__(self, targets: Targets, prediction: Array, params: dict[str, Array]) -> float:
        """Evaluate the metric."""
        return float(self.value(targets, prediction, params))

    def value(self, targets: Targets, prediction: Array, params: dict[str, Array]) -> Any:
        """The same, as a scalar of the prediction's own kind: NumPy or JAX."""
        xp = prediction.__array_namespace__()
        weights, wanted = targets.weights, inspect.signature(self.fn, annotation_format=Format.FORWARDREF).parameters
        offered = {"sample_weight": weights, "groups": targets.groups, "params": nested(params)} | targets.data
        arguments = {
            name: value
            for name, value in offered.items()
            if name in wanted and (value is not None or wanted[name].default is inspect.Parameter.empty)
        }
        result = xp.asarray(self.fn(targets.y, prediction, **arguments))
        if result.shape == (len(prediction),):
            return xp.average(result, weights=weights)
        if result.ndim:
            raise ValueError(
                f"eval_metric must return one number, or one per row, not an array of shape {result.shape}."
            )
        if weights is not None and "sample_weight" not in wanted and np.ptp(weights):
            raise ValueError(
                f"The held-out rows have weights, which the metric {self.name} would ignore. "
                "Give it a sample_weight argument, or let it return one number for each row."
            )
        return result
