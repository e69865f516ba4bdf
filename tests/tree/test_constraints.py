import numpy as np
import pandas as pd
import pytest
from examples import absolute, half_squared, log_loss, regression

import jaxboost as jb

METHODS = ["auto", "newton", "gradient", "hybrid", "mart", "exact", "discrete", "discrete_error"]
SCRAMBLED = jb.Method(leaves=lambda leaves: leaves.newton() * (1 + np.sin(leaves.G)))


@pytest.mark.filterwarnings("ignore:Boosting stopped")
@pytest.mark.parametrize(
    ("loss", "chosen"),
    [
        *((log_loss, {"method": method}) for method in [*METHODS, SCRAMBLED]),
        (absolute, {}),
        (absolute, {"method": "mart", "max_leaves": 20}),
        (jb.losses.quantile(0.9), {"subsample": 0.5}),
        (jb.losses.multi_quantile(), {}),
        (jb.losses.gaussian(), {"multi_strategy": "multi_output_tree", "hessian": "full"}),
    ],
)
def test_monotone_constraints_hold(rng, loss, chosen):
    X, y = regression(800)
    X[rng.random(X.shape) < 0.05] = np.nan
    y = y > 0 if loss is log_loss else y
    model = jb.train(loss, X, y, monotone_constraints={0: 1, 1: -1}, n_estimators=15, learning_rate=0.5, **chosen)
    for column, direction in ((0, 1), (1, -1)):
        grid = np.repeat(X[:60], 50, axis=0)
        grid[:, column] = np.tile(np.linspace(-3, 3, 50), 60)
        rises = direction * np.diff(model.predict(grid, raw=True).reshape(60, 50, -1), axis=1)
        assert rises.min() >= -1e-12
        assert rises.max() > 0 or column == 1


def test_a_constraint_that_the_data_obeys_costs_nothing():
    X = np.arange(100.0)[:, None]
    free, bound = (
        jb.train(half_squared, X, X[:, 0] ** 2, n_estimators=1, reg_lambda=0, monotone_constraints=given)
        for given in (None, [1])
    )
    np.testing.assert_allclose(bound.predict(X), free.predict(X))


@pytest.mark.parametrize("method", ["auto", "mart"])
def test_paths_keep_to_one_set_of_columns(method):
    X, y = regression(800)
    frame = pd.DataFrame(X, columns=list("abcde"))
    model = jb.train(
        half_squared,
        frame,
        y + X[:, 4] + X[:, 2],
        method=method,
        interaction_constraints=[["a", "b"], ["b", 2, "d"]],
        n_estimators=30,
    )
    paths = set()
    for tree in model.trees:
        used = {0: frozenset()}
        for index in np.flatnonzero(~tree.is_leaf):
            node = tree.nodes[index]
            used[node["left"]] = used[node["left"] + 1] = used[index] | {int(node["column"])}
        paths |= set(used.values())
    assert all(any(path <= allowed for allowed in ({0, 1}, {1, 2, 3}, {4})) for path in paths)
    assert {frozenset({0, 1}), frozenset({1, 2}), frozenset({4})} <= paths


@pytest.mark.parametrize(
    ("chosen", "message"),
    [
        ({"monotone_constraints": {"colour": 1}}, "no order"),
        ({"monotone_constraints": {"sise": 1}}, "Did you mean 'size'"),
        ({"monotone_constraints": [1]}, "1 entries but X has 2 columns"),
        ({"monotone_constraints": {0: 2}}, "Use -1, 0 or 1"),
        ({"interaction_constraints": [0, 1]}, "list of lists"),
        ({"interaction_constraints": [[0, 5]]}, "from 0 to 1"),
    ],
)
def test_bad_constraints_are_explained(chosen, message):
    with pytest.raises(ValueError, match=message):
        jb.train(half_squared, pd.DataFrame({"size": [1, 2], "colour": ["a", "b"]}), [0, 1], **chosen)


@pytest.mark.parametrize("multi_strategy", ["one_output_per_tree", "multi_output_tree"])
def test_each_output_has_its_own_direction(rng, backend, multi_strategy):
    X = rng.uniform(-1, 1, (500, 1))
    y = np.column_stack([X + np.sin(9 * X), X**2, np.sin(9 * X) - X])
    chosen = {
        "monotone_constraints": {0: (1, 0, -1)},
        "multi_strategy": multi_strategy,
        "n_estimators": 8,
        "max_depth": 3,
    }
    model = jb.train(jb.losses.multi_squared(3), X, y, **chosen, **backend)
    rising, free, falling = np.diff(model.predict(np.sort(X, axis=0)), axis=0).T
    assert rising.min() >= 0 < rising.max() and falling.max() <= 0 > falling.min() and free.min() < 0 < free.max()


def test_an_ordered_categorical_takes_a_direction(rng, tmp_path):
    levels = ["none", "low", "mid", "high", "extreme"]
    X = pd.DataFrame({"band": pd.Categorical(rng.choice([*levels, None], 600), levels, ordered=True)})
    y = np.array([0, 2, 1, 4, 5, -3.0])[X["band"].cat.codes]
    chosen = {"monotone_constraints": {"band": 1}, "n_estimators": 8, "learning_rate": 0.5}
    model = jb.train(half_squared, X, y, eval_set=(X, y), **chosen)
    np.testing.assert_allclose(model.history["eval_loss"][-1], np.mean((model.predict(X) - y) ** 2) / 2)
    model.save(tmp_path / "model.json")
    resumed = jb.train(half_squared, X, y, init_model=jb.load(tmp_path / "model.json"), **chosen)
    found = resumed.predict(pd.DataFrame({"band": [*levels, None]}))
    np.testing.assert_allclose(found, [0, 1.5, 1.5, 4, 5, -3], atol=0.1)
    assert np.diff(found[:5]).min() >= 0
    with pytest.raises(ValueError, match="break monotone_constraints"):
        jb.train(half_squared, X, y, init_model=jb.train(half_squared, X, y, n_estimators=2), **chosen)
