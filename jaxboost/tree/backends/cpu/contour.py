"""Ruling out splits without working out their gain.

In the plane of the left child's G and H, the splits of equal gain form an ellipse, and those of lower gain lie inside.
With a = H_left + λ, C = H + 2λ and m = G/C, it is (G_left − m·a)² = width · a · (C − a).
"""

from typing import NamedTuple

from jaxboost.native.jit import inline

_MARGIN = 0.99  # so that rounding never rules out a contender
_ROUNDING = 2.0**-44


class Contour(NamedTuple):
    """The ellipse's m, C and width, and λ."""

    mean: float
    curvature: float
    width: float
    reg_lambda: float


@inline
def contour_below(gain: float, G: float, H: float, reg_lambda: float) -> Contour:
    """The ellipse of a little less than `gain`, in a node whose leaves have no limits."""
    curvature = H + 2 * reg_lambda
    mean = G / curvature
    width = 2 * gain / curvature + mean * mean * (reg_lambda / (H + reg_lambda) - _ROUNDING)
    return Contour(mean, curvature * (1 - _ROUNDING), _MARGIN * width, reg_lambda)


@inline
def lies_outside(contour: Contour, G_sum: float, H_sum: float, moved: tuple[float, float]) -> bool:
    """Whether the split whose left side is the sums less `moved` may gain more."""
    left = H_sum + (contour.reg_lambda - moved[1])
    excess = G_sum - moved[0] - contour.mean * left
    return not excess * excess <= contour.width * left * (contour.curvature - left)
