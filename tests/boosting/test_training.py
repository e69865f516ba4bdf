"""The loop: validation, early stopping, callbacks, resuming and bad input."""

import cProfile
import os
import signal

import jax
import numpy as np
import pytest
from examples import absolute, assert_same_model, classification, half_squared, log_loss, regression
from sklearn import metrics

import jaxboost as jb

X, y = regression()
X_val, y_val = regression(seed=1)


def test_history_holds_the_loss_after_each_round():
    model = jb.train(half_squared, X, y, eval_set=(X_val, y_val), n_estimators=12)
    for name, table, labels in (("train_loss", X, y), ("eval_loss", X_val, y_val)):
        expected = [half_squared(labels, f).mean() for f in model.staged_predict(table)]
        np.testing.assert_allclose(model.history[name], expected, rtol=1e-12)
    assert model.best_iteration is None


def test_early_stopping_waits_and_predicts_with_the_best_round():
    model = jb.train(
        half_squared, X, y, eval_set=(X_val, y_val), early_stopping_rounds=7, n_estimators=999, learning_rate=0.5
    )
    best = model.history["eval_loss"].argmin()
    assert (model.best_iteration, model.n_rounds) == (best, best + 8)
    assert np.array_equal(model.predict(X), model.predict(X, n_rounds=best + 1))
    assert not np.array_equal(model.predict(X), model.predict(X, n_rounds=best + 8))


@pytest.mark.parametrize(
    ("metric", "expected", "pick"),
    [
        ("rmse", metrics.root_mean_squared_error, np.argmin),
        ("mae", metrics.mean_absolute_error, np.argmin),
        ("logloss", metrics.log_loss, np.argmin),
        ("error", lambda y, p, **weights: metrics.zero_one_loss(y, p > 0.5, **weights), np.argmin),
        ("auc", metrics.roc_auc_score, np.argmax),
        (metrics.roc_auc_score, metrics.roc_auc_score, np.argmax),
        (metrics.brier_score_loss, metrics.brier_score_loss, np.argmin),
        (lambda y, p: (y - p) ** 2, metrics.brier_score_loss, np.argmin),
        (jb.Loss(log_loss), metrics.log_loss, np.argmin),
    ],
)
def test_early_stopping_follows_the_metric(rng, metric, expected, pick):
    held_out, weights = classification(seed=1), rng.uniform(size=400)
    model = jb.train(
        jb.Loss(log_loss, link="logit"),
        *classification(),
        eval_set=jb.Dataset(*held_out, weights),
        eval_metric=metric,
        early_stopping_rounds=4,
    )
    values = model.history["eval_metric"]
    assert model.best_iteration == pick(values)
    assert values[model.best_iteration] == pytest.approx(
        expected(held_out[1], model.predict(held_out[0]), sample_weight=weights)
    )


def test_callbacks_see_each_round_and_can_stop():
    seen = []
    callbacks = [
        lambda progress: progress.round == 4,
        lambda progress: seen.append((progress.record["train_loss"], progress.model)),
    ]
    model = jb.train(half_squared, X, y, callbacks=callbacks)
    assert [loss for loss, _ in seen] == model.history["train_loss"].tolist()
    assert [partial.n_rounds for _, partial in seen] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("loss", [half_squared, absolute])
def test_resuming_equals_an_uninterrupted_fit(loss):
    chosen = {
        "subsample": 0.8,
        "colsample_bynode": 0.7,
        "offset": X[:, 4],
        "eval_set": jb.Dataset(X_val, y_val, offset=X_val[:, 4]),
    }
    whole = jb.train(loss, X, y, n_estimators=20, **chosen)
    resumed = jb.train(loss, X, y, n_estimators=13, init_model=jb.train(loss, X, y, n_estimators=7, **chosen), **chosen)
    assert_same_model(whole, resumed)
    np.testing.assert_equal(whole.history, resumed.history)


def test_resuming_on_other_rows_adds_to_the_earlier_scores():
    first = jb.train(half_squared, X, y, n_estimators=5)
    both = jb.train(half_squared, X_val, y_val, n_estimators=5, init_model=first)
    rest = jb.train(half_squared, X_val, y_val, n_estimators=5, offset=first.predict(X_val), intercept=0)
    np.testing.assert_allclose(both.predict(X), first.predict(X) + rest.predict(X, offset=0), atol=1e-12)


def test_ctrl_c_keeps_the_rounds_fitted():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background starts by ignoring it

    def press_ctrl_c(progress):
        if progress.round == 5:
            os.kill(os.getpid(), signal.SIGINT)

    with pytest.raises(KeyboardInterrupt) as caught:
        jb.train(half_squared, X, y, callbacks=[press_ctrl_c], n_estimators=100)
    assert_same_model(caught.value.model, jb.train(half_squared, X, y, n_estimators=6))


def test_progress_is_shown_only_when_asked_for_or_on_a_terminal(capsys):
    jb.train(half_squared, X, y, n_estimators=3)
    assert capsys.readouterr().err == ""
    jb.train(half_squared, X, y, n_estimators=3, verbose=True)
    assert "train_loss" in capsys.readouterr().err


def with_bad_row(values, bad):
    return np.where(np.arange(len(values)) == 17, bad, values)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": with_bad_row(y, np.nan)}, "y must be finite, but row 17 is nan"),
        ({"y": with_bad_row(y, np.inf)}, "y must be finite, but row 17 is inf"),
        ({"y": np.ma.masked_array(y, np.arange(400) == 17)}, "y must be finite, but row 17"),
        ({"y": ["a"] * 400}, "y must hold numbers, but row 0 is 'a'"),
        ({"y": y[:-1]}, "y has 399 rows but 400"),
        ({"y": None}, "requires y"),
        ({"sample_weight": with_bad_row(np.ones(400), -1)}, "sample_weight must not be negative, but row 17"),
        ({"sample_weight": np.zeros(400)}, "sample_weight is zero for every row"),
        ({"offset": with_bad_row(y, np.nan)}, "offset must be finite, but row 17"),
        ({"X": X[:0], "y": y[:0]}, "X has no rows"),
        ({"X": X[:, 0]}, r"X must have shape.*reshape"),
        ({"X": jb.Dataset(X, y)}, "y belongs inside"),
        ({"learning_rte": 1}, "Did you mean 'learning_rate'"),
        ({"num_leaves": 8}, "Did you mean 'max_leaves'"),
        ({"early_stoping_rounds": 8}, "Did you mean 'early_stopping_rounds'"),
        ({"learning_rate": np.nan}, "learning_rate must be a number > 0"),
        ({"max_depth": 2.5}, "max_depth must be an integer"),
        ({"subsample": 0}, r"subsample must be a number in \(0, 1\]"),
        ({"method": "newtn"}, "Did you mean 'newton'"),
        ({"early_stopping_rounds": 5}, "Pass eval_set"),
        ({"eval_set": (X_val[:, :3], y_val)}, "eval_set: X has 3 features"),
        ({"eval_set": (X_val, with_bad_row(y_val, np.nan))}, "eval_set's y must be finite, but row 17"),
        ({"eval_set": [(X, y), X_val, y_val]}, "must be a pair"),
        ({"eval_set": (X_val, y_val), "offset": y}, "eval_set needs one"),
        ({"eval_set": (X_val, y_val), "eval_metric": "rsme"}, "Did you mean 'rmse'"),
        ({"init_model": "model.json"}, "jb.load"),
        ({"groups": np.arange(400), "n_estimators": 5}, "groups would be ignored"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jb.train(half_squared, **{"X": X, "y": y} | arguments)


@pytest.mark.parametrize(
    ("answer", "n_rounds"), [(7, 3), (1, 3), ("yes", 3), (np.ones(2), 3), (True, 1), (np.True_, 1), (np.False_, 3)]
)
def test_only_a_boolean_true_stops_a_fit(answer, n_rounds):
    assert jb.train(half_squared, X, y, n_estimators=3, callbacks=[lambda _: answer]).n_rounds == n_rounds


def test_reading_the_model_in_each_round_takes_linear_work():
    def read_model(progress):
        assert progress.model.n_rounds == progress.round + 1

    def calls(n_estimators):
        profile = cProfile.Profile()
        profile.runcall(jb.train, half_squared, X, y, n_estimators=n_estimators, callbacks=[read_model])
        return sum(entry.callcount for entry in profile.getstats())

    calls(1)
    assert calls(400) < 4.4 * calls(100)


@pytest.mark.parametrize(
    "fit",
    [
        lambda scale: jb.train(lambda y, f: scale * half_squared(y, f), X, y),
        lambda scale: jb.train(jb.losses.huber(scale), X, y),
        lambda scale: jb.train(half_squared, X, scale * y),
        lambda scale: jb.train(half_squared, X, y, learning_rate=scale),
        lambda scale: jb.train(half_squared, X, y, n_estimators=1).predict(scale * X),
    ],
)
def test_differentiating_a_fit_is_explained(fit):
    with pytest.raises(TypeError, match="traced by jax.grad.*plain arrays"):
        jax.grad(fit)(1.0)
