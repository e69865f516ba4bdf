"""Influence and tuning."""

import jax.numpy as jnp
import numpy as np
import optax
import pytest
from examples import regression

import jaxboost as jb


@pytest.fixture(scope="module")
def flipped():
    X, signal = regression(1500)
    y, is_flipped = 1.0 * (signal > 0), np.random.default_rng(0).random(1000) < 0.1
    training = X[:1000], abs(y[:1000] - is_flipped)
    return jb.train(jb.losses.logistic(), *training, n_estimators=49), training, (X[1000:], y[1000:]), is_flipped


def test_flipped_labels_are_the_most_harmful(flipped):
    model, training, held_out, is_flipped = flipped
    harm = jb.influence(model, jb.losses.logistic(), training, held_out)
    assert is_flipped[np.argsort(harm)[-50:]].mean() > 0.8


def test_every_kind_of_metric_means_what_it_does_in_training(flipped):
    model, *rows, _ = flipped

    def harm(metric):
        return jb.influence(model, jb.losses.logistic(), *rows, metric=metric)

    def likelihood(y, p):
        return jnp.log(jnp.where(y == 1, p, 1 - p))

    for same in ("logloss", likelihood, jb.losses.binomial_deviance()):
        np.testing.assert_allclose(harm(same), harm(None), atol=1e-12)
    np.testing.assert_allclose(harm(jb.losses.absolute()), harm("mae"), atol=1e-12)
    with pytest.raises(ValueError, match="no gradient"):
        harm("auc")
    with pytest.raises(TypeError, match="Write it with jax.numpy"):
        harm(lambda y, p: np.abs(y - p))


def by_source(y, f, source, log_weights):
    return jnp.exp(log_weights[source]) * (y - f) ** 2


def test_tuning_finds_the_bad_source(rng):
    X, y = regression(900)
    source = np.arange(600) % 3
    noisy = y[:600] + (source == 2) * rng.normal(2, 3, 600)
    rows = {"data": {"source": source}, "eval_set": (X[600:], y[600:]), "n_estimators": 25, "max_depth": 3}
    tuned = jb.tune(by_source, {"log_weights": np.zeros(3)}, X[:600], noisy, metric="rmse", steps=5, **rows)
    assert tuned.params["log_weights"].argmin() == 2
    assert tuned.history["params"]["log_weights"].shape == (6, 3)
    without = jb.train(jb.losses.squared(), X[:600], noisy, sample_weight=source < 2, n_estimators=25, max_depth=3)
    start, ideal = tuned.history["metric"][0], np.sqrt(np.mean((without.predict(X[600:]) - y[600:]) ** 2))
    assert tuned.history["metric"].min() < (start + ideal) / 2 < start
    assert np.sqrt(np.mean((tuned.model.predict(X[600:]) - y[600:]) ** 2)) == pytest.approx(
        tuned.history["metric"].min()
    )


def test_tuning_keeps_its_start_if_every_step_does_harm():
    X, y = regression(200)
    rows = {"eval_set": (X, y), "n_estimators": 4, "learning_rate": 1, "max_depth": 2}
    uphill = optax.sgd(-100.0)
    tuned = jb.tune(
        lambda y, f, bias: (y + bias - f) ** 2, {"bias": 0.5}, X, y, metric="rmse", steps=2, optimizer=uphill, **rows
    )
    assert tuned.params == {"bias": 0.5} and tuned.history["metric"].argmin() == 0
    with pytest.raises(ValueError, match="no free argument 'delta'"):
        jb.tune(lambda y, f: (y - f) ** 2, {"delta": 1.0}, X, y, **rows)
