"""One row's quadratic model of the loss, made fit to take a step on.

The smoothing follows Nesterov and Spokoiny (2017), "Random gradient-free minimization of convex functions". The damping
follows Mishchenko (2023), "Regularized Newton method with global O(1/k²) convergence".
"""

from functools import lru_cache

import jax
import jax.numpy as jnp
import numpy as np

import jaxboost as jb


def damped(
    row: jb.Row, radius: jax.Array, hidden_h: jax.Array, bias: jax.Array, *width: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """g and a positive h, with which the row asks for no step beyond the radius.

    A row that is coupled with others may show no curvature, and yet not be free to move. It then gets `hidden_h`.
    A smoothed loss is moved by `bias`.
    """
    g, h = smoothed(row, *width) if width else (row.g, row.h)
    hidden = hidden_h * row.weight
    h = jnp.where((h > 1e-9 * hidden) & (h < jnp.inf), h, hidden)
    g = g - bias * h if width else g
    return g, h + abs(g) / radius


def humbled(row: jb.Row, excess: jax.Array) -> tuple[jax.Array, jax.Array]:
    """g and h where new rows curve more than these do. A row that is fitted much more surely than they counts less."""
    excess = excess * row.weight
    return row.g * row.h / (row.h + excess), row.h + 2 * excess


def smoothed(row: jb.Row, width: jax.Array) -> tuple[jax.Array, jax.Array]:
    """g and h of the loss averaged over f ± width. An output of zero width keeps its own."""
    signs, at = _orthogonal_signs(len(width)), jax.value_and_grad(lambda f: row.loss(f.reshape(row.f.shape)))
    (high, high_g), (low, low_g) = (jax.vmap(at)(row.f + side * signs * width) for side in (1, -1))
    span = jnp.where(width > 0, 2 * width, 1.0)
    g, h = ((signs * change).mean(axis=0) / span for change in ((high - low)[:, None], high_g - low_g))
    near_wall = (row.h * width > abs(row.g)) & (h > row.h)  # its own h will do, and the wall would only repel it
    is_known = (width > 0) & jnp.isfinite(g + h) & ~near_wall
    return jnp.where(is_known, g, row.g), jnp.where(is_known, h, row.h)


def survey(row: jb.Row, far: jax.Array, *damping: jax.Array) -> tuple[jax.Array, ...]:
    """|g| if the row's own Newton step is `far`; and, once damped, its h, its step's gain and its step squared."""
    g, h = damped(row, *damping)
    step = jnp.where(h > 0, g / h, 0.0)
    return jnp.where(row.h * far > abs(row.g), 0.0, abs(row.g)), h, g * step, row.weight * step**2


def concavity(row: jb.Row, length: jax.Array, *width: jax.Array) -> jax.Array:
    """How much of its slope the row loses, by its h over a `length` or within the `width` of smoothing."""
    lost = -jnp.minimum(row.h * length, 0)
    for move in (side * each for each in width for side in (1, -1)):
        lost -= jnp.minimum(jnp.sign(move) * (jax.grad(row.loss)(row.f + move.reshape(row.f.shape)) - row.g), 0)
    return jnp.nan_to_num(lost)


def joint_concavity(row: jb.Row, length: jax.Array) -> jax.Array:
    """How much of its slope the row loses along moves of all outputs at once, as a mean with its scale does."""
    moves = _orthogonal_signs(len(length))[:4] * length / 8
    changes = jax.vmap(jax.grad(row.loss))(row.f + moves) - row.g
    return jnp.nan_to_num(-jnp.minimum((changes * moves).sum(axis=1), 0)).sum()


@lru_cache
def _orthogonal_signs(n_outputs: int) -> np.ndarray:
    """Columns of a Hadamard matrix. All outputs move at once, so that a kink between two is smoothed like any other."""
    rows = np.arange(1 << (n_outputs - 1).bit_length())
    return (-1.0) ** np.bitwise_count(rows[:, None] & rows[-n_outputs:])
