"""Fraud screening, where a miss costs the amount of that transaction and a review costs a fixed fee."""

import jax
import numpy as np

import jaxboost as jb

FEE = 10.0


def cost_weighted(y, f, amount):
    """A smooth stand-in for the cost of reviewing exactly the rows with f > 0."""
    return y * amount * jax.nn.softplus(-f) + FEE * jax.nn.softplus(f)


rng = np.random.default_rng(0)
X = rng.normal(size=(40_000, 4))
amount = np.exp(3 + 1.5 * X[:, 0])
y = rng.random(len(X)) < 1 / (1 + np.exp(3 - 1.5 * X[:, 1]))
train, test = slice(20_000), slice(20_000, None)


def cost(model):
    return np.where(model.predict(X[test], raw=True) > 0, FEE, (y * amount)[test]).mean()


ours = cost(jb.train(cost_weighted, X[train], y[train], data={"amount": amount[train]}, max_depth=3))
baseline = cost(jb.train(jb.losses.logistic(), X[train], y[train], max_depth=3))
print(f"Held-out cost per transaction: {ours:.2f}, against {baseline:.2f} for reviewing when p > 1/2")
