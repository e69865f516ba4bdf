"""A mixture of two normals, for a y that follows one of two branches. Three outputs: two means and a weight."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.stats import norm

import jaxboost as jb


def mixture(y, f, log_sd):
    log_weights = jax.nn.log_sigmoid(jnp.array([f[2], -f[2]]))
    return -jax.nn.logsumexp(log_weights + norm.logpdf(y, f[:2], jnp.exp(log_sd)))


rng = np.random.default_rng(0)
X = rng.uniform(-1, 1, (6000, 2))
y = np.where(rng.random(6000) < 0.5 + 0.4 * X[:, 1], -2 + X[:, 0], 2 + X[:, 0] ** 2) + 0.3 * rng.normal(size=6000)
rows = {"X": X[:4000], "y": y[:4000], "eval_set": (X[4000:], y[4000:]), "max_depth": 3}

loss = jb.Loss(mixture, n_outputs=3, link=("identity", "identity", "logit"), params={"log_sd": 0.0})
# Equal means would stay equal, so start them apart.
ours = jb.train(loss, **rows, intercept=[-1, 1, 0]).history["eval_loss"][-1]
baseline = jb.train(jb.losses.gaussian(), **rows).history["eval_loss"][-1]
print(f"Held-out negative log-likelihood: {ours:.3f}, against {baseline:.3f} for one normal")
