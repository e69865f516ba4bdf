"""Losses with many outputs: their Hessian's diagonal, and their trust region."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xgboost
from examples import assert_same_model

import jaxboost as jb
from jaxboost.objective import autodiff

K = 7
MIXING = np.random.default_rng(0).normal(size=(K, K))

# Each takes a class y, a vector v and f.
THROUGH_A_FEW_SUMS = {
    "logsumexp": lambda y, v, f: jax.nn.logsumexp(f) - f[y],
    "log_softmax": lambda y, v, f: -jax.nn.log_softmax(f)[y],
    "soft labels": lambda y, v, f: -(v**2) @ jax.nn.log_softmax(f),
    "focal": lambda y, v, f: -((1 - jax.nn.softmax(f)[y]) ** 2) * jax.nn.log_softmax(f)[y],
    "Brier": lambda y, v, f: jnp.sum((jax.nn.softmax(f) - jax.nn.one_hot(y, K)) ** 2),
    "exponential": lambda y, v, f: jnp.exp(f.mean() - f[y]),
    "squared hinge": lambda y, v, f: jnp.sum(jax.nn.relu(1 + f - f[y]) ** 2),
    "several labels": lambda y, v, f: jnp.sum(jnp.logaddexp(0, f) - (v > 0) * f),
    "norm": lambda y, v, f: jnp.linalg.norm(v - f),
    "cosine": lambda y, v, f: v @ f / jnp.sqrt(f @ f),
    "one output apart": lambda y, v, f: jnp.sum((v - f) ** 2) * jnp.exp(-f[0]),
    "no curvature": lambda y, v, f: jnp.abs(v - f).sum(),
}
MIXED_OTHERWISE = {
    "matrix": lambda y, v, f: jnp.sum(jnp.sin(MIXING @ f)),
    "running sum": lambda y, v, f: jnp.sum((jnp.cumsum(jnp.exp(f)) - v) ** 2),
    "neighbours": lambda y, v, f: jnp.sum(jnp.cosh(f[1:] - f[:-1])),
    "reversed": lambda y, v, f: jnp.sum(jnp.sin(f * f[::-1])),
    "shuffled": lambda y, v, f: jnp.sum(jnp.sin(f * f[jnp.argsort(v)])),
    "pairs": lambda y, v, f: jnp.sum(jax.nn.softplus(f[:, None] - v * f)),
    "many sums": lambda y, v, f: sum(jnp.sin(f @ jnp.cos(v * n)) for n in range(20)),
    "loop": lambda y, v, f: jax.lax.fori_loop(0, 3, lambda _, x: jnp.sin(x + x.mean()), f).sum(),
}


@pytest.mark.parametrize("name", THROUGH_A_FEW_SUMS | MIXED_OTHERWISE)
def test_the_diagonal_is_that_of_jax_hessian(rng, name):
    loss = (THROUGH_A_FEW_SUMS | MIXED_OTHERWISE)[name]
    rows = rng.integers(K, size=20), *rng.normal(size=(2, 20, K))

    def diagonal(y, v, f):
        return autodiff.diagonal(lambda f: loss(y, v, f), f)[2]

    with jax.enable_x64(True):
        expected = np.einsum("ikk->ik", jax.jit(jax.vmap(jax.hessian(loss, 2)))(*rows))
        np.testing.assert_allclose(jax.jit(jax.vmap(diagonal))(*rows), expected, atol=1e-11)
        loops_over_outputs = f"length={K}" in str(jax.make_jaxpr(jax.vmap(diagonal))(*rows))
    assert loops_over_outputs == (name in MIXED_OTHERWISE)


def uneven_classes(n_classes, n_rows, decay):
    """Overlapping clusters, whose shares fall as a power of their rank."""
    rng = np.random.default_rng(0)
    shares = np.arange(1.0, n_classes + 1) ** -decay
    y = rng.choice(n_classes, n_rows, p=shares / shares.sum())
    return (0.8 * rng.normal(size=(n_classes, 16))[y] + rng.normal(size=(n_rows, 16))).round(1), y


@pytest.mark.parametrize(("n_classes", "decay", "n_rounds"), [(8, 2.5, "auto"), (12, 2, "auto"), (40, 0, 90)])
def test_many_or_rare_classes_are_fitted_as_well_as_by_xgboost_with_no_search(monkeypatch, n_classes, decay, n_rounds):
    monkeypatch.delattr(jb.Point, "minimise")
    X, y = uneven_classes(n_classes, 11_000, decay)
    train, held_out = (X[:6000], y[:6000]), (X[6000:], y[6000:])
    ours = jb.train(jb.losses.softmax(n_classes), *train, eval_set=held_out, n_estimators=n_rounds)
    theirs = xgboost.train(
        {"objective": "multi:softprob", "num_class": n_classes, "learning_rate": 0.1, "nthread": 1},
        xgboost.DMatrix(*train),
        90,
        evals=[(xgboost.DMatrix(*held_out), "held_out")],
        early_stopping_rounds=10,
        verbose_eval=False,
    )
    assert ours.history["eval_loss"].min() < 1.03 * theirs.best_score
    assert (np.diff(ours.history["train_loss"][:-1]) <= 0).all()  # the last round may be calibrated


def test_a_resumed_fit_keeps_the_radius():
    X, y = uneven_classes(60, 3000, 0)
    fit = partial(jb.train, jb.losses.softmax(60), X, y)
    first = fit(n_estimators=1)
    assert first.method_state["radius"][-1].any()
    assert_same_model(fit(n_estimators=2, init_model=first), fit(n_estimators=3))


@pytest.mark.parametrize("learning_rate", [0.1, 0.5])
def test_rare_classes_take_no_leap(learning_rate):
    """Their first Newton leaves are in the hundreds, and a softmax saturates within ten."""
    X, y = uneven_classes(12, 8000, 2)
    model = jb.train(jb.losses.softmax(12), X, y, n_estimators=10, learning_rate=learning_rate)
    assert max(np.abs(tree.values).max() for tree in model.trees) < 8
    assert (model.history["step_share"] == 1).all()


def test_a_quadratic_loss_keeps_its_newton_steps(rng):
    X, y = rng.normal(size=(500, 4)), rng.standard_cauchy((500, K))
    fit = partial(jb.train, jb.losses.multi_squared(K), X, y, n_estimators=15, reg_lambda=1, min_child_weight=1)
    assert_same_model(fit(), fit(method="newton"))


@pytest.mark.parametrize("factor", [2.0**-200, 2.0**200])
def test_the_radius_does_not_depend_on_the_scale_of_the_loss(factor):
    X, y = uneven_classes(12, 2000, 2)

    def fit(factor):
        loss = jb.Loss(lambda y, f: factor * (jax.nn.logsumexp(f) - f[y]), n_outputs=12, target="class")
        return jb.train(loss, X, y, n_estimators=5)

    scaled = fit(factor)
    assert scaled.method_state["radius"].any()
    np.testing.assert_allclose(scaled.predict(X), fit(1.0).predict(X), atol=1e-8)
