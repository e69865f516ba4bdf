"""Gradient boosting for any loss written as a JAX function."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    pass

__version__ = "0.1.0"

# Imported on first use, so that predicting never loads JAX, nor training scikit-learn.
_HOMES = {
    "Dataset": "data.dataset",
    "FitError": "errors",
    "FitWarning": "errors",
    "Interrupted": "errors",
    "Loss": "objective.loss",
    "Method": "boosting.method",
    "Metric": "boosting.metrics",
    "Model": "model.model",
    "derivatives": "objective.inspection",
    "mean_loss": "objective.inspection",
    "row_weights": "objective.inspection",
    "fit_tree": "boosting.single_tree",
    "load": "model.files",
    "xgboost_objective": "objective.bridges",
    "lightgbm_objective": "objective.bridges",
    "AdaBoostClassifier": "estimators.adaboost",
    "JaxBoostClassifier": "estimators.classifier",
    "JaxBoostRegressor": "estimators.regressor",
    "train": "boosting.train",
}
_MODULES = ("losses",)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"jaxboost.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'jaxboost' has no attribute {name!r}")
    return getattr(importlib.import_module(f"jaxboost.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_MODULES])
