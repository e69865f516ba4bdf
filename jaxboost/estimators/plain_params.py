"""An estimator's parameters as JSON."""

from collections.abc import Mapping
from typing import Any

import numpy as np


class Unsaved(str):
    """Stands for a parameter that a file could not hold."""


def as_json(value: Any) -> Any:
    """A dict is wrapped, so that its keys keep their types."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, Mapping):
        return {"items": as_json(list(value.items()))}
    if isinstance(value, list | tuple | range):
        return list(map(as_json, value))
    is_plain = isinstance(value, str | int | float | None) and not isinstance(value, Unsaved)
    return value if is_plain else {"unsaved": getattr(value, "__name__", str(value))}


def from_json(value: Any) -> Any:
    """Undo `as_json`."""
    if isinstance(value, dict):
        return dict(from_json(value["items"])) if "items" in value else Unsaved(value["unsaved"])
    return list(map(from_json, value)) if isinstance(value, list) else value
