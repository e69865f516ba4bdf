"""Several held-out sets and metrics, and the metrics of order."""

import numpy as np
import pytest
from examples import assert_same_model, classification, regression
from sklearn import metrics

import jaxboost as jb


@pytest.mark.parametrize("names", [("eval_0", "eval_1"), ("train", "later")])
def test_every_set_is_watched_and_the_last_stops_the_fit(names):
    X, y = classification(600)
    loss, pairs = jb.losses.logistic(), [(X[:400], y[:400]), (X[400:], y[400:])]
    chosen = {"n_estimators": 100, "learning_rate": 0.5, "early_stopping_rounds": 4}
    sets = dict(zip(names, pairs, strict=True)) if "train" in names else pairs
    model = jb.train(loss, *pairs[0], eval_set=sets, eval_metric=["auc", "logloss"], **chosen)
    alone = jb.train(loss, *pairs[0], eval_set=pairs[1], eval_metric="logloss", **chosen)
    assert model.best_iteration == alone.best_iteration < 90
    np.testing.assert_array_equal(model.predict(X), alone.predict(X))
    for key in ("eval_loss", "eval_metric"):
        np.testing.assert_array_equal(model.history[key], alone.history[key])
    np.testing.assert_allclose(model.history[f"{names[0]}/loss"], model.history["train_loss"])
    for name, (rows, labels) in zip(names, pairs, strict=True):
        expected = metrics.roc_auc_score(labels, model.predict(rows, raw=True))
        assert model.history[f"{name}/auc"][model.best_iteration] == pytest.approx(expected)


def test_watching_several_sets_changes_nothing():
    X, y = regression(200)
    plain = jb.train(jb.losses.squared(), X, y, n_estimators=5, method="dart")
    watched = jb.train(jb.losses.squared(), X, y, n_estimators=5, method="dart", eval_set=[(X, y), (X[:9], y[:9])])
    np.testing.assert_allclose(watched.history["eval_0/loss"], plain.history["train_loss"])
    assert_same_model(plain, watched)
    assert "eval/mae" in jb.cv(jb.losses.squared(), X, y, n_estimators=2, eval_metric=["mae", "rmse"]).history


def test_the_metrics_of_order_equal_scikit_learns(rng):
    X, signal = regression(300)
    y, weights = np.digitize(signal + rng.normal(size=300), [-1, 0, 1]), rng.uniform(1, 2, 300)

    def last(loss, y, metric, **rows):
        model = jb.train(loss, X, y, eval_set=jb.Dataset(X, y, **rows), eval_metric=metric, n_estimators=2, max_depth=2)
        return model.history["eval_metric"][-1], model.predict(X)

    found, p = last(jb.losses.logistic(), y > 1, "average_precision", sample_weight=weights)
    assert found == pytest.approx(metrics.average_precision_score(y > 1, p, sample_weight=weights))
    found, p = last(jb.losses.softmax(4), y, "auc", sample_weight=weights)
    assert found == pytest.approx(metrics.roc_auc_score(y, p, multi_class="ovr", sample_weight=weights))
    for name, depth in (("ndcg", None), ("ndcg@3", 3)):
        found, p = last(jb.losses.squared(), y, name, groups=np.arange(300) % 30)
        assert found == pytest.approx(metrics.ndcg_score(2.0 ** y.reshape(10, 30).T - 1, p.reshape(10, 30).T, k=depth))
    with pytest.raises(ValueError, match="and groups"):
        last(jb.losses.squared(), y, "ndcg")


def test_lambdarank_learns_to_rank(rng):
    X, signal = regression(2400)
    y, groups = np.digitize(signal, [0, 1, 2]), np.arange(2400) // 12
    held_out = {"eval_set": jb.Dataset(X[1800:], y[1800:], groups=groups[1800:]), "eval_metric": "ndcg@5"}
    ours, pointwise = (
        jb.train(loss, X[:1800], y[:1800], **own, **held_out, n_estimators=60).history["eval_metric"][-1]
        for loss, own in ((jb.losses.lambdarank(), {"groups": groups[:1800]}), (jb.losses.squared(), {}))
    )
    assert ours > 0.98 * pointwise
