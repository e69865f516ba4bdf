"""Finding the best splits of a batch of nodes, on one device. A histogram has shape (n_columns, n_cells, K, 2)."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxboost.objective.jax_settings import jit
from jaxboost.tree.formulas import split_gain
from jaxboost.tree.growth import HIGHEST, LOWEST
from jaxboost.tree.splits import NEARLY, category_key, obeys, rank_of, rounding_error, selection_bias


class Rules(NamedTuple):
    """What holds for a whole tree."""

    state: dict[str, Any]  # the fields of `Growth.state`
    outputs: dict[str, Any]  # and of `Growth.outputs`
    n_bins: Any  # (n_columns,)
    monotone: Any  # (n_columns, K)
    bias_factors: Any  # (n_columns,)
    categorical: Any  # the numbers of those columns


@partial(jit, donate_argnums=0)
def scan_jobs(kept: jax.Array, summed: jax.Array, jobs: jax.Array, own: tuple[Any, ...], rules: Rules) -> Any:
    """Scan each job's summed node and its sibling. Returns `kept` with their histograms, and their best splits.

    `kept` holds the histograms of the first nodes, by number. `jobs`, shape (3, n_jobs), holds
    the summed nodes, their siblings and their parents. `own` has the `allowed`, `drawn_cuts` and `bounds`
    of the first two.
    """
    summed = summed.swapaxes(0, 1)
    histograms, nodes = jnp.concatenate([summed, kept.at[jobs[2]].get(mode="clip") - summed]), jobs[:2].ravel()
    found = jax.vmap(partial(_best_split, rules))(histograms, *own)
    return kept.at[nodes].set(histograms, mode="drop"), found


def _best_split(rules: Rules, histogram: jax.Array, allowed: jax.Array, drawn: jax.Array, bounds: jax.Array) -> Any:
    """The fields of a `CANDIDATE`; the sums of the node and of its left side; and the order of the cells."""
    cuts, is_present = jnp.arange(histogram.shape[1]), histogram.any(axis=(2, 3))
    orders, n_present = jnp.broadcast_to(cuts, is_present.shape), jnp.zeros(len(histogram), int)
    if len(rules.categorical):
        sorted_cells, counts = jax.vmap(partial(_sort_categories, rules))(histogram[rules.categorical])
        orders, n_present = orders.at[rules.categorical].set(sorted_cells), n_present.at[rules.categorical].set(counts)
        histogram = jnp.take_along_axis(histogram, orders[:, :, None, None], axis=1)
    running = histogram.cumsum(axis=1)
    lefts = jnp.stack([running, running - histogram[:, :1]], axis=1)  # with the missing values, and without
    ranks = jax.vmap(partial(_rank_cuts, rules, bounds))(lefts, rules.monotone, rules.bias_factors, n_present)
    # Cutting after the last bin would mirror the cut after the missing bin.
    may_go_right = (is_present[:, 0] & (n_present == 0))[:, None] & (cuts < rules.n_bins[:, None] - 1)
    n_below = (running[:, :, 0, 1] < drawn[:, None] * running[:, -1:, 0, 1]).sum(axis=1, keepdims=True)
    first = jnp.maximum(n_below - 1, 0)
    is_offered = ((drawn == 0) | (n_present > 0))[:, None] | (cuts == first) | (cuts == first + 1)
    ranks = jnp.where((allowed[:, None] & is_offered)[:, None], ranks.at[:, 1].multiply(may_go_right), 0)

    column, side, cut = jnp.unravel_index(ranks.argmax(), ranks.shape)
    next_present = jnp.where(is_present[column] & (cuts > cut), cuts, rules.n_bins[column] - 1).min()
    candidate = {
        "rank": ranks.max(),
        "column": column,
        "cut": cut,
        "last_cut": next_present - 1,
        "n_present": n_present[column],
        "missing_left": side == 0,
        "has_missing": is_present[column, 0],
    }
    sums = jnp.stack([running[allowed.argmax(), -1], lefts[column, side, cut]])
    return candidate, sums, orders[column, : len(cuts) * bool(len(rules.categorical))]


def _rank_cuts(
    rules: Rules, bounds: jax.Array, lefts: jax.Array, direction: Any, bias_factor: Any, n_present: Any
) -> Any:
    """Rank one column's candidates, given their left sides, shape (2, n_cells, K, 2). A bad one gets 0."""
    state, outputs = rules.state, rules.outputs
    H_left, H = lefts[..., 1], lefts[0, -1, :, 1]
    node = lefts[0, -1, :, 0], H, outputs["reg_lambda"], (state["reg_alpha"], bounds[:, LOWEST], bounds[:, HIGHEST])
    gain = split_gain(lefts[..., 0], H_left, *node).sum(axis=-1)
    handicap = selection_bias(state["noise_gain"] * bias_factor, n_present)
    covers = (jnp.stack([H_left, H - H_left]) * outputs["cover_per_h"]).sum(axis=-1)
    is_valid = (gain > handicap + rounding_error(*node).sum()) & (covers.min(axis=0) >= state["min_cover"])
    is_valid &= ((direction == 0) | obeys(direction, lefts[..., 0], H_left, *node)).all(axis=-1)
    return jnp.where(is_valid, rank_of((gain - handicap).view(jnp.int64)), 0)


def _sort_categories(rules: Rules, cells: jax.Array) -> tuple[jax.Array, jax.Array]:
    """One column's bins in order, those present first, and how many these are."""
    is_present, (G, H) = cells.any(axis=(1, 2)), cells.sum(axis=0).T
    keys, spreads = category_key(cells[..., 0], cells[..., 1], G, H, rules.outputs["mean_h"], is_present.sum())
    spread = spreads.sum(axis=0)
    order = jnp.argsort(jnp.where(is_present, keys[:, jnp.argmax(spread >= NEARLY * spread.max())], jnp.inf))
    return order, is_present.sum()
