"""`jb.cv`, and the folds that it shares with `train`, `compare` and the estimators."""

import numpy as np
import pytest
from examples import classification, half_squared, regression
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, TimeSeriesSplit

import jaxboost as jb

X, Y = regression(300)
X = X.round(1)  # so few values that each has a bin


@pytest.mark.parametrize("method", ["auto", "dart"])
def test_curves_and_predictions_are_those_of_each_folds_model(method):
    found = jb.cv(jb.losses.logistic(), X, Y > 0, cv=3, n_estimators=40, learning_rate=0.6, method=method)
    assert found.history["eval_loss"].shape == (3, 40)
    assert found.best_iteration == found.history["eval_loss"].mean(axis=0).argmin()
    for model, (_, held_out), curve in zip(found.models, found.folds, found.history["eval_loss"], strict=True):
        np.testing.assert_allclose(found.predictions[held_out], model.predict(X[held_out]), atol=1e-9)
        loss = jb.mean_loss(jb.losses.logistic(), Y[held_out] > 0, found.raw_predictions[held_out])
        assert curve[found.best_iteration] == pytest.approx(loss)


def test_a_fold_learns_nothing_from_its_held_out_labels():
    pairs, changed = list(KFold(3).split(X)), np.where(np.arange(300) < 100, 50.0, Y)
    first, second = (jb.cv(half_squared, X, y, cv=pairs, n_estimators=9).models[0] for y in (Y, changed))
    assert np.array_equal(first.predict(X, n_rounds=9), second.predict(X, n_rounds=9))


def test_all_folds_stop_together_on_a_metric():
    found = jb.cv(jb.losses.logistic(), X, Y > 0, eval_metric="auc", early_stopping_rounds=7)
    curve = found.history["eval_metric"].mean(axis=0)
    assert found.best_iteration == curve.argmax() == len(curve) - 8


def test_folds_are_stratified():
    y = 1.0 * (np.arange(300) % 30 == 7)
    assert [y[held_out].sum() for _, held_out in jb.cv(half_squared, X, y, n_estimators=1).folds] == [2] * 5


def test_a_splitter_numbers_the_rows_as_given():
    weights, fold = 1.0 * (np.arange(300) % 7 > 0), np.arange(300) % 3 - 1
    found = jb.cv(
        jb.losses.softmax(3), *classification(300, 3), sample_weight=weights, cv=PredefinedSplit(fold), n_estimators=3
    )
    assert np.array_equal(found.folds[1][1], np.flatnonzero((fold == 1) & (weights > 0)))
    assert np.array_equal(np.isnan(found.predictions).all(axis=1), (fold < 0) | (weights == 0))


def test_a_splitter_gets_the_groups():
    groups = np.arange(300) // 50
    for training, held_out in jb.cv(half_squared, X, Y, groups=groups, cv=GroupKFold(3), n_estimators=1).folds:
        assert not np.isin(groups[held_out], groups[training]).any()


def test_compare_and_the_estimators_take_a_splitter():
    assert len(jb.compare([half_squared], X, Y, cv=TimeSeriesSplit(3)).scores["half_squared"]) == 3
    estimator = jb.JaxBoostRegressor(half_squared, cv=TimeSeriesSplit(3)).fit(X, Y)
    assert estimator.model_.chosen == jb.train(half_squared, X, Y, cv=TimeSeriesSplit(3)).chosen


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        (1, "integer from 2"),
        ("five", "a scikit-learn splitter"),
        ([], "no folds"),
        ([([0, 1], [300])], "row indices"),
        ([([0, 1], [1, 2])], "none on both"),
    ],
)
def test_bad_folds_are_refused(cv, message):
    with pytest.raises((ValueError, TypeError), match=message):
        jb.cv(half_squared, X, Y, cv=cv)
