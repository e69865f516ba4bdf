"""The convex losses of a warm-up. The labels alone choose one. Unless they are classes, only the first output moves."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxboost as jb

NAMES = CLASSES, NUMBERS, TWO_LABELS = "warm-up on classes", "warm-up on numbers", "warm-up on two labels"


def choose_convex_loss(loss: jb.Loss, point: jb.Point) -> jb.Loss:
    """The one for these labels."""
    if loss.target == "class" and loss.n_outputs > 1:
        return convex_loss(CLASSES, loss.n_outputs)
    high, low = np.multiply(point.map(lambda row: (1.0 * row.y.max(), -1.0 * row.y.max())).max(), (1, -1)).tolist()
    has_third = point.map(lambda row, low, high: ((row.y > low) & (row.y < high)).any(), low, high).total()
    return convex_loss(NUMBERS if has_third else TWO_LABELS, loss.n_outputs, low)


def convex_loss(name: str, n_outputs: int, lowest_label: Any = None) -> jb.Loss:
    """The one of this name."""
    functions = {
        CLASSES: lambda y, f: jax.nn.logsumexp(f) - f[y],
        NUMBERS: lambda y, f: abs(y - f.ravel()[0]).sum(),
        TWO_LABELS: lambda y, f: jax.nn.softplus(jnp.where(y > lowest_label, -1, 1) * f.ravel()[0]).sum(),
    }
    return jb.Loss(functions[name], n_outputs=n_outputs, target="class" if name == CLASSES else "real", name=name)
