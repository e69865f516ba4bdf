"""`n_estimators="auto"`: the fit that chooses its own rounds and settings."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xgboost
from examples import assert_same_model, classification, half_squared, log_loss, regression
from jax.nn import sigmoid
from sklearn.model_selection import TimeSeriesSplit

import jaxboost as jb
from jaxboost.boosting.setup import Setup

X, Y = regression(600)
X_NEW, Y_NEW = regression(4000, seed=1)


def splits_of(monkeypatch, *arguments, **keywords):
    split, seen = Setup.split, []
    monkeypatch.setattr(Setup, "split", lambda setup, *fold: seen.append(fold) or split(setup, *fold))
    jb.train(*arguments, **keywords)
    return seen


@pytest.mark.parametrize("noise", [0, 4])
def test_it_beats_a_hundred_rounds_on_clean_and_noisy_labels(rng, noise):
    y = Y + noise * rng.normal(size=len(Y))
    chosen, plain = (jb.train(half_squared, X, y, n_estimators=n).predict(X_NEW) for n in ("auto", 100))
    assert np.mean((chosen - Y_NEW) ** 2) < 0.8 * np.mean((plain - Y_NEW) ** 2)


@pytest.mark.parametrize(
    ("loss", "y"),
    [
        (jb.losses.quantile(0.9), Y),
        (jb.losses.gaussian(), Y),
        (lambda y, f: sigmoid(-y * f), np.sign(Y)),
        (jb.Loss(lambda y, f: y.size * jnp.sqrt(jnp.mean((y - f) ** 2)), scope="batch"), Y),
        (jb.losses.ordinal(3), classification(600, 3)[1]),
    ],
    ids=["calibrated", "paced", "warmed up", "batch", "learned parameters"],
)
def test_what_was_chosen_repeats_the_fit_and_is_saved(loss, y, tmp_path):
    model = jb.train(loss, X, y)
    model.save(tmp_path / "model.json")
    loaded = jb.load(tmp_path / "model.json")
    assert loaded.chosen == model.chosen == pickle.loads(pickle.dumps(model)).chosen
    assert_same_model(jb.train(loss, X, y, **loaded.chosen), model)
    assert model.n_rounds == model.chosen["n_estimators"]
    assert str(model.chosen) in repr(model)
    model.export_xgboost(tmp_path / "export.json", raw=True)
    exported = xgboost.Booster(model_file=tmp_path / "export.json").inplace_predict(X, predict_type="margin")
    np.testing.assert_allclose(exported, model.predict(X, raw=True), atol=1e-3)
    np.testing.assert_allclose(model.shap_values(X[:5]).sum(axis=-1), model.predict(X[:5], raw=True), atol=1e-9)


def test_quantiles_cover_new_rows():
    low, high = (jb.train(jb.losses.quantile(q), *regression(2500)).predict(X_NEW) for q in (0.05, 0.95))
    assert np.mean((low < Y_NEW) & (high > Y_NEW)) == pytest.approx(0.9, abs=0.02)


def test_a_deviation_suits_new_rows():
    mean, deviation = jb.train(jb.losses.gaussian(), X, Y).predict(X_NEW).T
    assert np.std((Y_NEW - mean) / deviation) == pytest.approx(1, abs=0.2)


def test_it_does_not_depend_on_threads_or_the_losss_scale():
    model = jb.train(half_squared, X, Y, n_jobs=1)
    assert_same_model(jb.train(half_squared, X, Y, n_jobs=2), model)
    np.testing.assert_allclose(jb.train(half_squared, X, 1024 * Y).predict(X), 1024 * model.predict(X), atol=1e-6)


def test_given_settings_hold_even_at_their_plain_values():
    given = {"max_depth": 6, "learning_rate": 0.1, "random_splits": 0, "colsample_bynode": 1}
    model = jb.JaxBoostRegressor(**given).fit(X, Y).model_
    assert model.chosen.keys() <= {"n_estimators", "steering"}
    assert_same_model(jb.train(jb.losses.squared(), X, Y, **given, **model.chosen), model)
    assert "max_depth" not in jb.train(half_squared, X, Y, max_leaves=4).chosen
    assert jb.train(half_squared, X, Y, learning_rate=lambda index: 0.3 / (1 + index / 50)).n_rounds != 100


@pytest.mark.parametrize("plain", [{"n_estimators": 100}, {"method": "newton"}])
def test_a_number_or_a_named_method_means_one_plain_fit(plain):
    model = jb.train(half_squared, X, Y, **plain)
    assert (model.n_rounds, model.chosen) == (100, {})
    with pytest.raises(ValueError, match="cv would be ignored"):
        jb.train(half_squared, X, Y, cv=3, **plain)


def test_an_eval_set_is_watched_or_with_early_stopping_serves_instead(monkeypatch):
    held_out = {"eval_set": (X_NEW[:500], Y_NEW[:500])}
    assert_same_model(jb.train(half_squared, X, Y, **held_out), jb.train(half_squared, X, Y))
    held_out |= {"early_stopping_rounds": 20, "eval_metric": "mae"}
    assert splits_of(monkeypatch, half_squared, X, Y, **held_out) == []
    model = jb.train(half_squared, X, Y, **held_out)
    assert 100 < model.best_iteration == model.n_rounds - 21
    assert_same_model(jb.train(half_squared, X, Y, **held_out, **model.chosen), model)


def test_folds_keep_groups_whole_or_are_the_users(monkeypatch):
    groups = np.arange(600) % 8
    seen = splits_of(monkeypatch, half_squared, X, Y, groups=groups)
    assert seen and not any(np.isin(groups[held_out], groups[training]).any() for training, held_out in seen)
    seen = splits_of(monkeypatch, half_squared, X, Y, cv=TimeSeriesSplit(2))
    assert [(training.max(), held_out.min()) for training, held_out in seen] == [(199, 200), (399, 400)]


@pytest.mark.parametrize("n_rows", [2, 19, 20, 33])
def test_tiny_tables(n_rows):
    x = np.arange(n_rows)[:, None] % 2
    np.testing.assert_allclose(jb.train(half_squared, x, 5.0 * x[:, 0]).predict(x), 5 * x[:, 0], atol=0.2)


def test_a_class_with_one_row():
    y = np.append(classification(600)[1][:-1], 2)
    predicted = jb.JaxBoostClassifier().fit(X, y).predict_proba(X_NEW)
    assert 0 < predicted[:, 2].mean() < 0.01
    assert np.mean(predicted.argmax(axis=1) == (np.median(Y) < Y_NEW)) > 0.85


def test_one_bar_is_shown_and_callbacks_see_the_final_fit(capsys):
    rounds = []
    model = jb.train(log_loss, X, Y > 0, verbose=True, callbacks=[lambda progress: rounds.append(progress.round)])
    assert rounds == list(range(model.n_rounds))
    shown = capsys.readouterr().err
    assert shown.count("\n") == 2
    assert str(model.chosen) in shown


def test_ctrl_c_while_choosing_leaves_a_model():
    calls = iter(range(150))

    def rate(_):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return 0.2

    with pytest.raises(jb.Interrupted) as caught:
        jb.train(half_squared, X, Y, learning_rate=rate)
    assert np.mean((caught.value.model.predict(X_NEW) - Y_NEW) ** 2) < 0.3 * Y_NEW.var()


def test_the_devices_choose_the_same():
    on_cpu, on_device = (
        jb.train(half_squared, X[:100], Y[:100], max_depth=1, learning_rate=0.5, **place)
        for place in ({}, {"mesh": jax.sharding.Mesh(jax.devices()[:1], "x")})
    )
    np.testing.assert_allclose(on_device.predict(X), on_cpu.predict(X), atol=1e-6)


def test_the_order_of_the_columns_does_not_matter():
    given, reversed_ = (jb.train(half_squared, table, Y, max_depth=2).predict(table) for table in (X, X[:, ::-1]))
    np.testing.assert_allclose(reversed_, given, atol=1e-9)


def test_a_lone_positive_row_is_not_memorised():
    assert jb.train(jb.losses.logistic(), X, np.arange(600) == 3).predict(X).max() < 0.1


@pytest.mark.parametrize("steering", [{"pace": "fast"}, {"calibration": [[0], [1], [2]]}, {"excess_h": [1]}, {"x": 0}])
def test_bad_steering_is_refused(steering):
    with pytest.raises(ValueError, match="as in model.chosen"):
        jb.train(half_squared, X, Y, n_estimators=5, steering=steering)


def test_a_bootstrap_fold_keeps_its_repeats():
    X, y = np.arange(6.0)[:, None], np.array([0.0, 0, 0, 8, 1, 1])
    found = jb.cv(jb.losses.squared(), X, y, cv=[([3, 0, 3, 3], [4, 5])], n_estimators=1)
    assert found.models[0].intercept == pytest.approx(6)


def test_validation_fraction_may_be_a_count(rng):
    X = rng.normal(size=(200, 2))
    by_count, by_share = (
        jb.JaxBoostRegressor(n_estimators=5, early_stopping_rounds=3, validation_fraction=size).fit(X, X[:, 0])
        for size in (50, 0.25)
    )
    np.testing.assert_array_equal(by_count.predict(X), by_share.predict(X))
