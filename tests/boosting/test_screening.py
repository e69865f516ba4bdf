"""Columns with thousands of labels."""

import numpy as np
import pandas as pd
import pytest
from examples import absolute, half_squared, log_loss, sigmoid

import jaxboost as jb


@pytest.mark.parametrize("n_estimators", [100, "auto"])
def test_a_random_identifier_is_left_alone(rng, n_estimators):
    X = np.column_stack([rng.normal(size=100_000), rng.integers(3000, size=100_000)])
    y = rng.random(len(X)) < sigmoid(1.4 * X[:, 0] - 4.3)
    with_it = jb.train(log_loss, X[:40_000], y[:40_000], categorical_features=[1], n_estimators=n_estimators)
    without = jb.train(log_loss, X[:40_000, :1], y[:40_000], n_estimators=n_estimators)
    assert with_it.feature_importances()[1] < 0.05
    scores = with_it.predict(X[40_000:]), without.predict(X[40_000:, :1])
    assert jb.mean_loss(log_loss, y[40_000:], scores[0]) < 1.005 * jb.mean_loss(log_loss, y[40_000:], scores[1])


@pytest.mark.parametrize("loss", [half_squared, absolute])
def test_a_real_effect_of_thousands_of_labels_is_learned_behind_a_stronger_one(rng, loss):
    X = np.column_stack([rng.uniform(size=25_000), rng.integers(2000, size=25_000)])
    effect = rng.normal(size=2000)[X[:, 1].astype(int)]
    y = 40 * X[:, 0] + effect + rng.normal(size=len(X))
    model = jb.train(loss, X[:20_000], y[:20_000], categorical_features=[1], n_estimators=200, max_depth=3)
    assert np.var(model.predict(X[20_000:]) - (40 * X[:, 0] + effect)[20_000:]) < effect.var() / 2


def test_a_strong_interaction_needs_no_main_effect(rng):
    X = np.column_stack([np.arange(8000) % 2, np.arange(8000) // 2 % 50])
    y = (2 * X[:, 0] - 1) * rng.normal(size=50)[X[:, 1]] + 0.1 * rng.normal(size=8000)
    model = jb.train(half_squared, X, y, categorical_features=[1], n_estimators=100)
    assert np.var(model.predict(X) - y) < 0.1 * y.var()


def test_the_rarest_of_too_many_labels_are_pooled():
    numbers = np.append(np.arange(80_000), np.arange(2000) % 4)
    X = pd.DataFrame({"card": numbers.astype(str)})
    model = jb.train(half_squared, X, 1.0 * (numbers == 3), n_estimators=60)
    assert model.schema.categories[0] == ["0", "1", "2", "3"]
    np.testing.assert_allclose(model.predict(pd.DataFrame({"card": ["3", "2", "77", "new"]})), [1, 0, 0, 0], atol=0.02)
