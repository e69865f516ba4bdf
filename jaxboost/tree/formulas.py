"""The leaf and gain formulas, as plain arithmetic that Numba, NumPy and `jax.jit` all run.

G and H are the sums of g and h over a node. `penalty` is (λ, α, lowest leaf, highest leaf).
"""

from typing import Any

from numba.extending import overload

from jaxboost.native.jit import inline

Penalty = tuple[Any, Any, Any, Any]


def clip(value: Any, low: Any, high: Any) -> Any:
    """Limit an array (or, in a kernel, a scalar) to [low, high]."""
    return value.clip(low, high)


@overload(clip, jit_options={"forceinline": True}, strict=False)
def _clip_scalar(value: Any, low: Any, high: Any) -> Any:
    def select(value: Any, low: Any, high: Any) -> Any:
        raised = value if value > low else low
        return raised if raised < high else high

    return select


@inline
def leaf_value(G: Any, H: Any, penalty: Penalty) -> Any:
    """Return −G/(H+λ), with G first shrunk towards zero by α; zero where H+λ ≤ 0."""
    reg_lambda, reg_alpha, low, high = penalty
    curvature = H + reg_lambda
    pull = (clip(G, -reg_alpha, reg_alpha) - G) * (curvature > 0)
    return clip(pull / (curvature + (curvature == 0)), low, high)


@inline
def leaf_score(G: Any, H: Any, penalty: Penalty) -> Any:
    """Return the penalised Taylor model at the leaf's value: −½G²/(H+λ) if nothing binds."""
    reg_lambda, reg_alpha, _, _ = penalty
    value = leaf_value(G, H, penalty)
    return value * (G + 0.5 * (H + reg_lambda) * value) + reg_alpha * abs(value)


@inline
def split_gain(G_left: Any, H_left: Any, G: Any, H: Any, penalty: Penalty) -> Any:
    """Return the fall in score from splitting a node, before γ."""
    children = leaf_score(G_left, H_left, penalty) + leaf_score(G - G_left, H - H_left, penalty)
    return leaf_score(G, H, penalty) - children
