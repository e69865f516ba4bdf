"""The exceptions and warnings that callers may want to catch by name."""

import difflib
import sys
from collections.abc import Iterable
from typing import Any

TRACED = (
    "is being traced by jax.grad, jit or vmap, but trees are fitted and applied outside JAX. "
    "Call it on plain arrays and numbers. Within JAX, use model.to_jax() to predict and jb.refit to fit."
)


class FitError(ValueError):
    """Training cannot go on. `model` holds the rounds already fitted, if it had begun."""

    model: Any = None  # a `Model`, which lies above this module


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a fit. `model` holds the rounds already fitted."""

    model: Any


class FitWarning(UserWarning):
    """Training finished, but stalled, stopped early or found no minimiser."""


def refuse_tracer(name: str, value: Any) -> None:
    """Refuse what `jax.grad`, `jax.jit` or `jax.vmap` passes in place of an array."""
    if (jax := sys.modules.get("jax")) and isinstance(value, jax.core.Tracer):
        raise TypeError(f"{name} {TRACED}")


def suggestion(name: object, known: Iterable[str]) -> str:
    """A sentence naming the closest of the `known` names, or else all of them."""
    known = list(known)
    close = difflib.get_close_matches(str(name), known, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(known)}."
