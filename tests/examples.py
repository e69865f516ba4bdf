"""Small tables and losses that many tests share."""

import jax.numpy as jnp
import numpy as np

UNREGULARISED = {"reg_lambda": 0, "min_child_weight": 0}
ONE_STEP = {"n_estimators": 1, "learning_rate": 1, **UNREGULARISED}


def half_squared(y, f):
    return (y - f) ** 2 / 2


def absolute(y, f):
    return jnp.abs(y - f)


def log_loss(y, f):
    return jnp.logaddexp(0, f) - y * f


def poisson(y, f):
    return jnp.exp(f) - y * f


def sigmoid(f):
    return 1 / (1 + np.exp(-f))


def regression(n_rows=400, n_columns=5, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    return X, 2 * np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + 0.3 * rng.normal(size=n_rows)


def classification(n_rows=400, n_classes=2, seed=0):
    X, y = regression(n_rows, seed=seed)
    return X, np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes))


def two_groups(first, second, repeat=1):
    """One column that tells two groups of labels apart."""
    X = np.repeat([0.0] * len(first) + [1.0] * len(second), repeat)[:, None]
    return X, np.repeat([*first, *second], repeat).astype(float)


def assert_same_model(first, second):
    assert np.array_equal(first.intercept, second.intercept)
    tables = first.trees_table(), second.trees_table()
    for name in tables[0].keys() - {"feature_name"}:
        np.testing.assert_array_equal(tables[0][name], tables[1][name], err_msg=name)
