"""Losses for censored times. y is the time, and `data={"event": ...}` is 1 unless it was censored."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import log_ndtr

from jaxboost.losses.factory import factory, require_between
from jaxboost.objective.loss import Loss

_EVENT = {"event": "boolean"}


@factory
def lognormal_aft(scale: float = 1.0) -> Loss:
    """Accelerated failure time: log y = f + σ·(normal noise). Predicts the median time, eᶠ.

    Learns `log_scale`, starting from σ = `scale`.
    """
    return _aft(scale, lambda z, event: jnp.where(event, z**2 / 2 + np.log(2 * np.pi) / 2, -log_ndtr(-z)))


@factory
def weibull_aft(scale: float = 1.0) -> Loss:
    """Weibull times of shape 1/σ. Predicts eᶠ, the time that a share 1/e outlives.

    Learns `log_scale`, starting from σ = `scale`.
    """
    return _aft(scale, lambda z, event: jnp.exp(z) - jnp.where(event, z, 0))


def _aft(scale: float, noise_loss: Callable[[Array, Array], Array]) -> Loss:
    """log y = f + σz. `noise_loss` is −log of z's density at an event, and of its survival otherwise."""
    require_between("scale", scale, 0)

    def loss(y: Array, f: Array, event: Array, log_scale: Array) -> Array:
        z = (jnp.log(y) - f) * jnp.exp(-log_scale)
        return noise_loss(z, event) + jnp.where(event, log_scale + jnp.log(y), 0)

    return Loss(loss, link="log", target="positive", domains=_EVENT, params={"log_scale": np.log(scale)})


@factory
def cox() -> Loss:
    """Cox's partial likelihood, with Breslow's rule for tied times. Predicts the hazard ratio, eᶠ."""

    def loss(y: Array, f: Array, event: Array, sample_weight: Array | float = 1.0) -> Array:
        latest_first, f = jnp.argsort(-y), f - jax.lax.stop_gradient(f.max())
        last_tied = jnp.searchsorted(-y[latest_first], -y, side="right") - 1
        at_risk = jnp.cumsum((sample_weight / jnp.mean(sample_weight) * jnp.exp(f))[latest_first])[last_tied]
        return jnp.sum(jnp.where(event, sample_weight * (jnp.log(at_risk) - f), 0))

    return Loss(loss, link="log", target="nonnegative", domains=_EVENT, scope="batch")
