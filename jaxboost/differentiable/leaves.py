"""One term's leaf values from its rows' sums, by the formulas of training. Arrays have shape (n_outputs, n_nodes)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxboost.model.provenance import Rule
from jaxboost.objective.steps import newton_direction
from jaxboost.tree.formulas import leaf_value

_NO_LIMIT = 1e100  # infinity would make a gradient NaN


class Shape(NamedTuple):
    """A term's trees."""

    left: Any
    parent: Any
    direction: Any  # of the monotone constraint on each node's split


def sum_by_leaf(terms: jax.Array, leaves: jax.Array, n_nodes: int) -> jax.Array:
    """From shape (n_outputs, n_rows, m) to (n_outputs, n_nodes, m). `leaves` has shape (1 or n_outputs, n_rows)."""

    def add_up(own: jax.Array, leaf: jax.Array) -> jax.Array:
        zeros = jnp.zeros((n_nodes, own.shape[-1]))
        return zeros.at[leaf.astype(jnp.int32)].add(own, mode="promise_in_bounds", wrap_negative_indices=False)

    return jax.vmap(add_up, (0, None))(terms, leaves[0]) if len(leaves) == 1 else jax.vmap(add_up)(terms, leaves)


def newton_leaves(G: jax.Array, H: jax.Array, reg_lambda: jax.Array, shape: Shape, rule: Rule, depth: int) -> jax.Array:
    """What the builder gives. `depth` is zero if no leaf depends on the nodes above it."""
    left, parent, direction = (jnp.broadcast_to(each, G.shape) for each in shape)
    is_root, limit = jnp.arange(G.shape[1]) == 0, jnp.full(G.shape, rule.max_step or _NO_LIMIT)

    def at(values: jax.Array, nodes: jax.Array) -> jax.Array:
        return jnp.take_along_axis(values, nodes, -1, mode="clip")

    def sum_up(sums: jax.Array, _: None) -> tuple[jax.Array, None]:
        return jnp.where(left > 0, at(sums, left[None]) + at(sums, left[None] + 1), sums), None

    def value(centre: jax.Array | float, low: jax.Array, high: jax.Array) -> jax.Array:
        return leaf_value(G - reg_lambda[:, None] * centre, H, reg_lambda[:, None], (rule.reg_alpha, low, high))

    def hand_down(known: Any, _: None) -> tuple[Any, None]:
        """Each pass settles one more level."""
        centre, low, high = known
        if rule.inherits:
            centre = jnp.where(is_root, 0.0, at(value(*known), parent))
        low, high, sibling = at(low, parent), at(high, parent), at(left, parent)
        plain = value(0.0, low, high)
        middle = at(plain, sibling) / 2 + at(plain, sibling + 1) / 2
        side = jnp.where(is_root, 0, at(direction, parent) * (2 * (jnp.arange(G.shape[1]) - sibling) - 1))
        return (centre, jnp.where(side > 0, middle, low), jnp.where(side < 0, middle, high)), None

    G, H = jax.lax.scan(sum_up, jnp.stack([G, H]), length=depth)[0]
    return value(*jax.lax.scan(hand_down, (jnp.zeros(G.shape), -limit, limit), length=depth)[0])


def solved_leaves(G: jax.Array, hessians: jax.Array, reg_lambda: jax.Array) -> jax.Array:
    """The K×K Newton steps. `hessians` has shape (n_outputs, n_nodes, n_outputs)."""
    systems, eye = hessians.swapaxes(0, 1) + jnp.diag(reg_lambda), jnp.eye(len(G))
    # Equal eigenvalues have no derivative, so a system that a plain solution suits gets that.
    scale = jax.lax.stop_gradient(abs(jnp.einsum("nkk->nk", systems))) ** -0.5
    lowest = jnp.linalg.eigvalsh(jax.lax.stop_gradient(systems) * scale[:, :, None] * scale[:, None])[:, :1, None]
    is_plain = (lowest > 1e-9) | ~G.any(axis=0)[:, None, None] & ~systems.any(axis=(1, 2), keepdims=True)
    plain = -jnp.linalg.solve(jnp.where(lowest > 1e-9, systems, eye), G.T[..., None])[..., 0]
    numbers = jnp.arange(1.0, len(G) + 1)
    distinct = eye + (1 - eye) * jnp.cos(jnp.outer(numbers, numbers))
    return jnp.where(is_plain[:, 0], plain, newton_direction(G.T, jnp.where(is_plain, distinct, systems))).T
