"""Learned parameters are held as arrays by path, such as "net/[0]/weights", so that a model needs no code for them."""

from collections.abc import Mapping
from typing import Any

from jaxboost.arrays import Array

SEPARATOR = "/"


def nested(by_path: Mapping[str, Array]) -> dict[str, Any]:
    """The parameters as dicts and lists within each other."""
    branches: dict[str, Any] = {}
    for path, value in by_path.items():
        name, _, rest = path.partition(SEPARATOR)
        branches[name] = branches.get(name, {}) | {rest: value} if rest else value
    return {name: _listed(nested(own)) if isinstance(own, dict) else own for name, own in branches.items()}


def _listed(by_name: dict[str, Any]) -> Any:
    places = [f"[{index}]" for index in range(len(by_name))]
    return [by_name[place] for place in places] if by_name.keys() == set(places) else by_name
