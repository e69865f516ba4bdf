"""Saving, resuming, scoring and several labels."""

import numpy as np
import pytest
from examples import regression
from sklearn.metrics import mean_pinball_loss, r2_score
from sklearn.model_selection import cross_val_score

import jaxboost as jb

X, y = regression(300)
WORDS = np.array(["low", "mid", "high"])[np.digitize(y, [-0.5, 0.5])]


@pytest.mark.parametrize("labels", [WORDS, WORDS.astype(object), y > 0, 7 * (y > 0)], ids=lambda each: str(each.dtype))
def test_a_saved_classifier_keeps_its_labels_and_parameters(labels, tmp_path):
    fitted = jb.JaxBoostClassifier(n_estimators=3, monotone_constraints={0: 1}).fit(X, labels)
    fitted.save(path := tmp_path / "model.json")
    loaded = jb.JaxBoostClassifier.load(path)
    np.testing.assert_array_equal(loaded.predict(X), fitted.predict(X), strict=True)
    assert loaded.get_params() == fitted.get_params()
    np.testing.assert_array_equal(jb.load(path).predict(X), fitted.model_.predict(X))
    with pytest.raises(ValueError, match="holds a JaxBoostClassifier"):
        jb.JaxBoostRegressor.load(path)


def test_code_that_a_file_cannot_hold_is_asked_for(tmp_path):
    fitted = jb.JaxBoostRegressor(lambda y, f: abs(y - f), n_estimators=3).fit(X, y)
    fitted.save(path := tmp_path / "model.json")
    np.testing.assert_array_equal(jb.JaxBoostRegressor.load(path).predict(X), fitted.predict(X))
    with pytest.raises(ValueError, match=r"set_params\(loss="):
        jb.JaxBoostRegressor.load(path).fit(X, y)
    assert jb.JaxBoostRegressor.load(path, loss=fitted.loss).fit(X, y).score(X, y) == fitted.score(X, y)


def test_fit_goes_on_from_an_estimator():
    first, whole = (jb.JaxBoostClassifier(n_estimators=n).fit(X, WORDS) for n in (2, 5))
    sets = {"a": (X[:9], WORDS[:9]), "b": (X, WORDS)}
    resumed = jb.JaxBoostClassifier(n_estimators=3).fit(X, WORDS, init_model=first, eval_set=sets, eval_metric="error")
    np.testing.assert_allclose(resumed.predict_proba(X), whole.predict_proba(X))
    assert resumed.model_.history["b/error"][-1] == pytest.approx(1 - whole.score(X, WORDS))
    with pytest.raises(ValueError, match="init_model has the classes"):
        jb.JaxBoostClassifier().fit(X, np.char.upper(WORDS), init_model=first)


def test_several_labels_are_each_fitted_as_one_would_be():
    labels = np.column_stack([y > 0, X[:, 1] > 1])
    both = jb.JaxBoostClassifier(n_estimators=5, method="newton").fit(X, labels, eval_set=(X, labels))
    for index, column in enumerate(labels.T):
        alone = jb.JaxBoostClassifier(n_estimators=5, method="newton").fit(X, column)
        np.testing.assert_allclose(both.predict_proba(X)[:, index], alone.predict_proba(X)[:, 1], atol=1e-7)
        np.testing.assert_array_equal(both.predict(X)[:, index], alone.predict(X))


def test_the_score_suits_the_loss():
    def fitted(loss):
        return jb.JaxBoostRegressor(loss, n_estimators=10).fit(X, y)

    centre, upper = fitted("absolute"), fitted(jb.losses.quantile(0.9))
    assert centre.score(X, y) == r2_score(y, centre.predict(X))
    assert upper.score(X, y) == pytest.approx(-mean_pinball_loss(y, upper.predict(X), alpha=0.9))
    long, short = (cross_val_score(jb.JaxBoostRegressor("gaussian", n_estimators=n), X, y, cv=2) for n in (30, 1))
    assert (long > short).all()
