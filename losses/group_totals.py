"""Learning each shop's sales when only the total of its district is recorded. The loss sees one district."""

import jax.numpy as jnp
import numpy as np

import jaxboost as jb


def poisson_total(y, f):
    """Every row of a group carries the group's total as its y."""
    expected = jnp.exp(f).sum()
    return expected - y[0] * jnp.log(expected)


rng = np.random.default_rng(0)
X, district = rng.normal(size=(12_000, 3)), rng.integers(2000, size=12_000)
rate = np.exp(2 + (X[:, 0] > 0) + 0.3 * X[:, 1])
total, size = np.bincount(district, rng.poisson(rate))[district], np.bincount(district)[district]
seen = district < 1500

loss = jb.Loss(poisson_total, scope="group", link="log")
model = jb.train(loss, X[seen], total[seen], groups=district[seen], max_depth=2, n_estimators=200)
shares = jb.train(jb.losses.poisson(), X[seen], (total / size)[seen], max_depth=2, n_estimators=200)
ours, baseline = (np.abs(each.predict(X[~seen]) - rate[~seen]).mean() for each in (model, shares))
print(f"Error in a shop's rate: {ours:.2f}, against {baseline:.2f} for sharing each total equally")
