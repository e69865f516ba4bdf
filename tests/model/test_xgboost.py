"""Exports, SHAP values and custom objectives, checked against XGBoost and LightGBM themselves."""

import itertools
import math

import lightgbm
import numpy as np
import pandas as pd
import pytest
import shap
import xgboost
from examples import ONE_STEP, classification, half_squared, log_loss, regression
from matplotlib import pyplot
from model_kinds import EXPORTABLE, fit, inputs, table

import jaxboost as jb


def exported(model, tmp_path, **options):
    model.export_xgboost(tmp_path / "model.json", **options)
    return xgboost.Booster(model_file=tmp_path / "model.json")


@pytest.mark.parametrize("kind", EXPORTABLE)
def test_an_export_predicts_the_same(kind, tmp_path):
    model, X = fit(kind, n_estimators=20, max_depth=5), table(2000, seed=1)[0]
    X["colour"] = X["colour"].cat.reorder_categories(["red", "blue", "grey", "green"])
    booster = exported(model, tmp_path)
    np.testing.assert_allclose(booster.inplace_predict(X), model.predict(X), atol=1e-4)
    for row in range(15):
        np.testing.assert_allclose(
            booster.predict(xgboost.DMatrix(X[row : row + 1], enable_categorical=True)),
            model.predict(X[row : row + 1]),
            atol=1e-4,
        )


@pytest.mark.parametrize("kind", [*EXPORTABLE, "link_per_output", "learned_params"])
def test_shap_values_equal_xgboosts_and_add_up(kind, tmp_path):
    model, X = fit(kind, n_estimators=10, max_depth=7, min_child_weight=0), table(150, seed=1)[0]
    theirs = exported(model, tmp_path, raw=True).predict(
        xgboost.DMatrix(X, enable_categorical=True), pred_contribs=True
    )
    np.testing.assert_allclose(model.shap_values(X), theirs, atol=1e-4)
    np.testing.assert_allclose(model.shap_values(X).sum(axis=-1), model.predict(X, raw=True), atol=1e-10)


def test_shap_values_are_the_shapley_values_of_a_deep_tree():
    X, y = regression(300, 4)
    model = jb.train(half_squared, X, y, max_depth=None, **ONE_STEP)
    nodes, values = model.trees[0].nodes, model.trees[0].values[0]

    def expected(x, known, at=0):
        node = nodes[at]
        if not node["left"]:
            return values[at]
        if node["column"] in known:
            return expected(x, known, node["left"] + (x[node["column"]] >= node["threshold"]))
        return (
            sum(nodes["cover"][child] * expected(x, known, child) for child in (node["left"], node["left"] + 1))
            / node["cover"]
        )

    for x, ours in zip(X[:3], model.shap_values(X[:3]), strict=True):
        for column in range(4):
            subsets = [
                set(each) for size in range(4) for each in itertools.combinations(set(range(4)) - {column}, size)
            ]
            shapley = sum(
                (expected(x, each | {column}) - expected(x, each)) / (4 * math.comb(3, len(each))) for each in subsets
            )
            assert ours[column] == pytest.approx(shapley, abs=1e-12)


def test_the_shap_package_plots_an_explanation():
    pyplot.switch_backend("agg")
    explanation = fit("tree_per_output").explanation(table(40)[0], output=1)
    assert "colour" in " ".join(
        label.get_text() for label in shap.plots.waterfall(explanation[0], show=False).get_yticklabels()
    )
    shap.plots.beeswarm(explanation, show=False)
    pyplot.close("all")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_values_on_a_threshold_keep_their_side(rng, tmp_path, dtype):
    x = np.concatenate([np.arange(0, 20, 0.2).round(1), 50 + rng.normal(size=100_000)]).astype(dtype)
    model = jb.train(
        half_squared,
        x[:, None],
        rng.normal(size=len(x)),
        sample_weight=np.where(x < 20, 500, 1),
        max_depth=None,
        **ONE_STEP,
    )
    thresholds = model.trees[0].nodes["threshold"]
    X = np.concatenate([x, np.arange(0, 20, 0.1).round(1), thresholds, thresholds.astype(np.float32)])[:, None]
    np.testing.assert_allclose(exported(model, tmp_path).inplace_predict(X), model.predict(X), atol=1e-6)


def test_numbers_declared_categorical_are_their_own_codes(rng, tmp_path):
    X = rng.choice([2, 5, 9, np.nan], (200, 1))
    model = jb.train(half_squared, X, np.isin(X[:, 0], [2, 9]), categorical_features=[0], n_estimators=100)
    X = np.array([[0], [2], [5], [9], [40], [np.nan]])
    np.testing.assert_allclose(exported(model, tmp_path).inplace_predict(X), model.predict(X), atol=1e-4)


@pytest.mark.parametrize("second", [1700000001, 1700000002])
def test_an_export_that_float32_would_change_is_refused(tmp_path, second):
    X = pd.DataFrame({"stamp": [1700000000, second]})
    model = jb.train(half_squared, X, [0, 1], **ONE_STEP)
    np.testing.assert_allclose(model.predict(X), [0, 1])
    with pytest.raises(ValueError, match=r"float32.*'stamp'"):
        model.export_xgboost(tmp_path / "model.json")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("kind", "message"), [("link_per_output", "raw=True"), ("learned_params", "raw=True"), ("large_integers", "'size'")]
)
def test_other_exports_that_would_differ_are_refused(tmp_path, kind, message):
    with pytest.raises(ValueError, match=message):
        fit(kind, max_depth=6).export_xgboost(tmp_path / "model.json")


def test_a_model_without_trees_exports(tmp_path):
    model, X = fit("tree_per_output", n_estimators=0), inputs("", table(5)[0])
    np.testing.assert_allclose(exported(model, tmp_path).inplace_predict(X), model.predict(X), atol=1e-6)


def test_the_xgboost_objective_equals_the_built_in(rng):
    X, y = classification()
    rows, params = xgboost.DMatrix(X, y, weight=rng.uniform(0.5, 3, 400), base_margin=np.zeros(400)), {"max_depth": 3}
    ours = xgboost.train(params, rows, 10, obj=jb.xgboost_objective(log_loss))
    theirs = xgboost.train(params | {"objective": "binary:logistic"}, rows, 10)
    np.testing.assert_allclose(*(model.predict(rows, output_margin=True) for model in (ours, theirs)), atol=1e-4)


def test_the_lightgbm_objective_equals_the_built_in(rng):
    (X, y), weights = classification(), rng.uniform(0.5, 3, 400)
    params = {"verbose": -1, "boost_from_average": False}
    fits = [
        lightgbm.train(params | {"objective": each}, lightgbm.Dataset(X, y, weight=weights), 10)
        for each in (jb.lightgbm_objective(log_loss), "binary")
    ]
    np.testing.assert_allclose(*(model.predict(X, raw_score=True) for model in fits), atol=1e-4)


def test_objectives_take_several_outputs_and_groups():
    X, y = classification(n_classes=3)
    softmax, ranking, sizes = jb.losses.softmax(3), jb.losses.pairwise_logistic(), [10] * 40
    by_class = [
        xgboost.train({"num_class": 3}, xgboost.DMatrix(X, y), 10, obj=jb.xgboost_objective(softmax)).inplace_predict(
            X, predict_type="margin"
        ),
        lightgbm.train(
            {"num_class": 3, "verbose": -1, "objective": jb.lightgbm_objective(softmax)}, lightgbm.Dataset(X, y), 30
        ).predict(X),
    ]
    assert all(np.mean(scores.argmax(axis=1) == y) > 0.85 for scores in by_class)
    ranked = [
        xgboost.train(
            {}, xgboost.DMatrix(X, y, group=sizes, weight=np.full(40, 9)), 10, obj=jb.xgboost_objective(ranking)
        ).inplace_predict(X),
        lightgbm.train(
            {"verbose": -1, "objective": jb.lightgbm_objective(ranking)}, lightgbm.Dataset(X, y, group=sizes), 30
        ).predict(X),
    ]
    assert all(np.corrcoef(scores, y)[0, 1] > 0.7 for scores in ranked)
