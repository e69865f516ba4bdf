"""Fits that every backend must agree on. Each case maps the rows that a process holds to `train`'s arguments."""

import jax.numpy as jnp
import numpy as np
from examples import absolute, half_squared, log_loss
from model_kinds import table

import jaxboost as jb

N_ROWS = 1103  # a prime, so that no number of devices divides it
X, Y = table(N_ROWS)
X["size"] = X["size"].round(1)  # few enough values for exact bins
X_VAL, Y_VAL = table(300, seed=1)
CLASSES, WEIGHTS = np.digitize(Y, [-0.5, 1]), np.random.default_rng(1).uniform(0.2, 2, N_ROWS)
COUNTS = np.random.default_rng(2).poisson(WEIGHTS * np.exp(Y / 3))


def poisson_with_exposure(y, f, exposure):
    return exposure * jnp.exp(f) - y * f


def halfway(leaves):
    return (leaves.newton() - leaves.G / (leaves.weight + 1)) / 2


CASES = {
    **{
        method: (log_loss, Y > 0, {"method": method, "sample_weight": WEIGHTS})
        for method in ("auto", "newton", "gradient", "hybrid", "mart", "exact")
    },
    **{
        method: (log_loss, Y > 0, {"method": method, "sample_weight": WEIGHTS, "subsample": 0.9})
        for method in ("accelerated", "dart", "goss", "langevin", "halley", "natural_gradient")
    },
    "discrete": (jb.losses.exponential(), np.sign(Y), {"method": "discrete", "max_depth": 2}),
    "discrete_error": (jb.losses.exponential(), np.sign(Y), {"method": "discrete_error", "max_depth": 1}),
    "exponential": (jb.losses.exponential(), np.sign(Y), {"sample_weight": WEIGHTS}),
    "SAMME": (jb.losses.multiclass_exponential(3), CLASSES, {"method": "discrete", "max_depth": 2}),
    "own leaf rule": (log_loss, Y > 0, {"method": jb.Method("unit", halfway), "subsample": 0.8}),
    "absolute": (absolute, Y, {}),
    "absolute, mart": (absolute, Y, {"method": "mart"}),
    "quantile": (jb.losses.quantile(0.9), Y, {"subsample": 0.8}),
    "quantile, mart": (jb.losses.quantile(0.9), Y, {"method": "mart", "reg_lambda": 0}),
    "Cauchy": (jb.losses.cauchy(), Y, {}),
    "columns and offset": (poisson_with_exposure, COUNTS, {"data": {"exposure": WEIGHTS}, "offset": Y / 9}),
    "sampling": (half_squared, Y, {"subsample": 0.6, "colsample_bytree": 0.75, "colsample_bynode": 0.7}),
    "random splits": (half_squared, Y, {"random_splits": 0.7}),
    "random splits of vector leaves": (
        jb.losses.softmax(3),
        CLASSES,
        {"random_splits": 1, "multi_strategy": "multi_output_tree"},
    ),
    "best first": (half_squared, Y, {"max_depth": None, "max_leaves": 23, "gamma": 0.5, "reg_alpha": 0.3}),
    "constraints": (half_squared, Y, {"monotone_constraints": {"x": 1}, "interaction_constraints": [["x", "size"]]}),
    "early stopping": (half_squared, Y, {"n_estimators": 60, "learning_rate": 0.8, "early_stopping_rounds": 2}),
    "tree per output": (jb.losses.softmax(3), CLASSES, {}),
    "many outputs": (jb.losses.softmax(8), np.digitize(Y, np.quantile(Y, 1 - 0.5 ** np.arange(1, 8))), {}),
    "vector leaves": (jb.losses.softmax(3), CLASSES, {"multi_strategy": "multi_output_tree"}),
    "full Hessian": (jb.losses.softmax(3), CLASSES, {"multi_strategy": "multi_output_tree", "hessian": "full"}),
    "several targets": (jb.losses.multi_squared(2), np.column_stack([Y, CLASSES]), {}),
    "Gaussian": (jb.losses.gaussian(), Y, {}),
    "learned params": (jb.losses.ordinal(3), CLASSES, {}),
}


def fit(case, rows=slice(None), held_out=slice(None), **settings):
    loss, y, arguments = CASES[case]
    arguments = {"n_estimators": 6, "max_depth": 4, "learning_rate": 0.3} | arguments | settings
    for name in arguments.keys() & {"sample_weight", "offset"}:
        arguments[name] = arguments[name][rows]
    if "data" in arguments:
        arguments["data"] = {name: column[rows] for name, column in arguments["data"].items()}
    if "early_stopping_rounds" in arguments:
        arguments |= {"eval_set": (X_VAL[held_out], Y_VAL[held_out]), "eval_metric": "rmse"}
    return jb.train(loss, X[rows], y[rows], **arguments)


def assert_equal_but_for_rounding(model, expected):
    """The same splits. Sums of the loss are taken in another order, so values may differ in their last digits."""
    assert (model.schema, model.best_iteration) == (expected.schema, expected.best_iteration)
    for tree, other in zip(model.trees, expected.trees, strict=True):
        for name in ("left", "column", "threshold", "missing_left"):
            np.testing.assert_array_equal(tree.nodes[name], other.nodes[name], err_msg=name)
        np.testing.assert_array_equal(tree.right_bins, other.right_bins)
    np.testing.assert_allclose(
        *(each.predict(X_VAL, raw=True, offset=0) for each in (model, expected)), atol=1e-9, rtol=0
    )
    for name, values in expected.history.items():
        np.testing.assert_allclose(model.history[name], values, atol=1e-9, rtol=1e-9, err_msg=name)
