"""Losses of one real-valued prediction."""

import jax.numpy as jnp
from jax import Array

from jaxboost.losses.factory import factory, require_between
from jaxboost.losses.stable import magnitude
from jaxboost.objective.loss import Loss


@factory
def squared() -> Loss:
    """Half the squared error. Estimates the mean."""
    return Loss(lambda y, f: (y - f) ** 2 / 2)


@factory
def absolute() -> Loss:
    """The absolute error. Estimates the median."""
    return Loss(lambda y, f: jnp.abs(y - f))


@factory
def huber(delta: float = 1.0) -> Loss:
    """Half the squared error up to `delta`, in the units of y, and linear beyond."""
    require_between("delta", delta, 0)
    return Loss(lambda y, f: jnp.where(jnp.abs(y - f) <= delta, (y - f) ** 2 / 2, delta * (jnp.abs(y - f) - delta / 2)))


@factory
def pseudo_huber(delta: float = 1.0) -> Loss:
    """δ²(√(1 + r²/δ²) − 1), a smooth Huber loss of the residual r."""
    require_between("delta", delta, 0)
    # √(1 + z) − 1 = expm1(½ log1p(z)), which does not cancel for small z.
    return Loss(lambda y, f: delta**2 * jnp.expm1(jnp.log1p(((y - f) / delta) ** 2) / 2))


@factory
def log_cosh() -> Loss:
    """log cosh(y − f)."""

    def loss(y: Array, f: Array) -> Array:
        size = magnitude(y - f)  # cosh a = eᵃ(1 + expm1(−2a)/2), which cannot overflow
        return size + jnp.log1p(jnp.expm1(-2 * size) / 2)

    return Loss(loss)


@factory
def quantile(alpha: float = 0.5) -> Loss:
    """The pinball loss. Estimates the `alpha` quantile."""
    require_between("alpha", alpha, 0, 1)
    return Loss(lambda y, f: jnp.maximum(alpha * (y - f), (alpha - 1) * (y - f)))


@factory
def expectile(alpha: float = 0.5) -> Loss:
    """The squared error, weighted by `alpha` where y > f and by 1 − `alpha` elsewhere."""
    require_between("alpha", alpha, 0, 1)
    return Loss(lambda y, f: jnp.where(y > f, alpha, 1 - alpha) * (y - f) ** 2)


@factory
def cauchy(scale: float = 1.0) -> Loss:
    """½c² log(1 + r²/c²) for `scale` c. Not convex: distant rows lose their pull."""
    require_between("scale", scale, 0)
    return Loss(lambda y, f: scale**2 / 2 * jnp.log1p(((y - f) / scale) ** 2))


@factory
def tukey(scale: float = 4.685) -> Loss:
    """Tukey's biweight. Rows further than `scale`, in the units of y, have no pull at all."""
    require_between("scale", scale, 0)

    def loss(y: Array, f: Array) -> Array:
        z = jnp.minimum(((y - f) / scale) ** 2, 1)
        return scale**2 / 6 * z * (3 - 3 * z + z**2)  # 1 − (1 − z)³, expanded so as not to cancel

    return Loss(loss)


@factory
def poisson() -> Loss:
    """The Poisson negative log-likelihood, less its constant. Predicts the mean, eᶠ."""
    return Loss(lambda y, f: jnp.exp(f) - y * f, link="log", target="nonnegative")


@factory
def gamma() -> Loss:
    """The gamma negative log-likelihood at shape 1. Predicts the mean, eᶠ."""
    return Loss(lambda y, f: y * jnp.exp(-f) + f, link="log", target="positive")


@factory
def tweedie(power: float = 1.5) -> Loss:
    """Half the Tweedie deviance, less its constant, for a `power` between 1 and 2. Predicts eᶠ."""
    require_between("power", power, 1, 2)

    def loss(y: Array, f: Array) -> Array:
        return jnp.exp((2 - power) * f) / (2 - power) - y * jnp.exp((1 - power) * f) / (1 - power)

    return Loss(loss, link="log", target="nonnegative")
