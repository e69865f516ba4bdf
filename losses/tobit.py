"""A Tobit model: a sensor reads zero whenever the true value is below zero. The noise level is learned."""

import jax.numpy as jnp
import numpy as np
from jax.scipy.stats import norm

import jaxboost as jb


def tobit(y, f, log_sd):
    sd = jnp.exp(log_sd)
    return -jnp.where(y > 0, norm.logpdf(y, f, sd), norm.logcdf(0, f, sd))


rng = np.random.default_rng(0)
X = rng.uniform(-1, 1, (6000, 3))
truth = X[:, 0] + np.sin(3 * X[:, 1])
y = np.maximum(truth + 0.7 * rng.normal(size=6000), 0)

model = jb.train(jb.Loss(tobit, params={"log_sd": 0.0}), X[:4000], y[:4000], max_depth=2, n_estimators=200)
plain = jb.train(jb.losses.squared(), X[:4000], y[:4000], max_depth=2, n_estimators=200)
ours, baseline = (np.abs(each.predict(X[4000:]) - truth[4000:]).mean() for each in (model, plain))
print(f"Error in the uncensored value: {ours:.3f}, against {baseline:.3f} for squared error")
print(f"Noise: {np.exp(model.params['log_sd']):.2f} (true 0.70)")
