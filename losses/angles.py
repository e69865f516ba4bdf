"""Predicting a direction, where 359° is next to 1°: the von Mises likelihood, with its mean as a 2-vector."""

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import i0e

import jaxboost as jb


def von_mises(y, f):
    concentration = jnp.sqrt(f @ f + 1e-9)
    return jnp.log(i0e(concentration)) + concentration - f[0] * jnp.cos(y) - f[1] * jnp.sin(y)


rng = np.random.default_rng(0)
X = rng.uniform(-1, 1, (6000, 3))
y = rng.vonmises(2 * X[:, 0] + X[:, 1], 5) % (2 * np.pi)

f = jb.train(jb.Loss(von_mises, n_outputs=2), X[:4000], y[:4000], multi_strategy="multi_output_tree").predict(X[4000:])
plain = jb.train(jb.losses.squared(), X[:4000], y[:4000]).predict(X[4000:])
ours, baseline = (
    np.degrees(np.arccos(np.cos(angle - y[4000:]))).mean() for angle in (np.arctan2(f[:, 1], f[:, 0]), plain)
)
print(f"Held-out error: {ours:.1f} degrees, against {baseline:.1f} for squared error")
