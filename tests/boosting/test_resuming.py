"""Going on from an earlier model, on other rows or under other settings."""

import numpy as np
import pandas as pd
import pytest
from examples import ONE_STEP, half_squared, regression

import jaxboost as jb

X, y = regression()


@pytest.mark.parametrize(
    "labels",
    [
        ["b", "x", "c", "a"],
        pd.Categorical(["b", "x", "c", "a"]),
        pd.Categorical([20, 40, 30, 10]),
        2**60 + np.array([2, 4, 9, 0]),
        2**60 + np.array([0, 1, 2, 3]),
    ],
)
def test_new_labels_and_large_integers_are_learned(labels, tmp_path):
    table, exactly = pd.DataFrame({"c": labels}), ONE_STEP | {"max_depth": None}
    first = jb.train(half_squared, table[:2], [1, -1], **exactly)
    both = jb.train(half_squared, table, [1, -1, 10, -10], init_model=first, **exactly)
    both.save(tmp_path / "model.json")
    np.testing.assert_allclose(jb.load(tmp_path / "model.json").predict(table), [1, -1, 10, -10])
    assert np.array_equal(both.predict(table, n_rounds=1), first.predict(table))


def test_many_new_labels_leave_the_earlier_trees_as_they_were(rng):
    labels, effects = rng.integers(600, size=5000), rng.normal(size=600)
    table, is_old = pd.DataFrame({"c": labels.astype(str), "x": rng.normal(size=5000)}), labels % 60 == 0
    first = jb.train(half_squared, table[is_old], effects[labels[is_old]], n_estimators=5)
    both = jb.train(half_squared, table, effects[labels], init_model=first, n_estimators=100)
    assert np.array_equal(both.predict(table, n_rounds=5), first.predict(table))
    assert np.mean(half_squared(effects[labels], both.predict(table))) == pytest.approx(both.history["train_loss"][-1])
    assert both.history["train_loss"][-1] < 0.1


def test_another_link_is_refused():
    model = jb.train(jb.losses.poisson(), X, np.exp(y), n_estimators=3)
    with pytest.raises(ValueError, match="link='log' but the loss has link='identity'"):
        jb.train(half_squared, X, np.exp(y), init_model=model, n_estimators=100)
    assert jb.train(jb.losses.gamma(), X, np.exp(y), init_model=model, n_estimators=1).n_rounds == 4


@pytest.mark.parametrize("method", ["auto", "mart"])
@pytest.mark.parametrize("constraints", [{"monotone_constraints": {0: -1}}, {"interaction_constraints": [[0, 1], [2]]}])
def test_constraints_that_the_earlier_trees_break_are_refused(constraints, method):
    few = {"n_estimators": 5, "method": method}
    with pytest.raises(ValueError, match=f"init_model has trees that break {next(iter(constraints))}"):
        jb.train(half_squared, X, y, init_model=jb.train(half_squared, X, y, **few), **constraints)
    obedient = jb.train(half_squared, X, y, **few, **constraints)
    assert jb.train(half_squared, X, y, init_model=obedient, **few, **constraints).n_rounds == 10
