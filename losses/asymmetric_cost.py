"""A business cost: forecasting too low is four times as bad as forecasting too high.

The data are scikit-learn's copy of the diabetes study of Efron, Hastie, Johnstone and Tibshirani (2004).
"""

import jax.numpy as jnp
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split

import jaxboost as jb


def cost(y, f):
    return jnp.where(y > f, 4 * (y - f), f - y)


X, X_test, y, y_test = train_test_split(*load_diabetes(return_X_y=True), random_state=0)
ours = jb.mean_loss(cost, y_test, jb.train(cost, X, y, max_depth=2).predict(X_test))
baseline = jb.mean_loss(cost, y_test, jb.train(jb.losses.squared(), X, y, max_depth=2).predict(X_test))
print(f"Held-out cost per patient: {ours:.1f} when trained on the cost, {baseline:.1f} on squared error")
