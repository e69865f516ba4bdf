"""What the default method does with held-out rows."""

import jax.numpy as jnp
import numpy as np
import pytest
import xgboost
from examples import absolute, assert_same_model, classification, half_squared, log_loss, regression
from jax.nn import sigmoid

import jaxboost as jb

X, Y = regression(1600)
LABELS = np.where(classification(1600)[1] ^ (np.random.default_rng(1).random(1600) < 0.1), 1.0, -1.0)
TRAIN, HELD = slice(800), slice(800, None)


def ramp(y, f):
    return jnp.clip(1 - y * f, 0, 2)


def stopped(loss, y, **settings):
    settings = {"n_estimators": 300, "early_stopping_rounds": 10, "eval_set": (X[HELD], y[HELD])} | settings
    return jb.train(loss, X[TRAIN], y[TRAIN], **settings)


@pytest.mark.parametrize(("loss", "y"), [(half_squared, Y), (ramp, LABELS), (jb.losses.gaussian(), Y)])
def test_rows_that_are_only_watched_change_nothing(loss, y):
    watched = stopped(loss, y, early_stopping_rounds=None, n_estimators=20)
    assert_same_model(watched, jb.train(loss, X[TRAIN], y[TRAIN], n_estimators=20))


@pytest.mark.parametrize(("loss", "y"), [(jb.losses.quantile(0.9), Y), (ramp, LABELS), (jb.losses.gaussian(), Y)])
def test_a_calibrated_or_warmed_up_model_is_a_whole_model(loss, y, tmp_path):
    model = stopped(loss, y)
    assert model.stages
    model.save(tmp_path / "model.json")
    model = jb.load(tmp_path / "model.json")
    for name, rows in (("train_loss", TRAIN), ("eval_loss", HELD)):
        staged = [jb.mean_loss(loss, y[rows], f) for f in model.staged_predict(X[rows], raw=True)]
        np.testing.assert_allclose(staged, model.history[name][: len(staged)], atol=1e-9)
        scores = model.predict(X[rows], raw=True)
        assert jb.mean_loss(loss, y[rows], scores) == pytest.approx(model.history[name][model.best_iteration])
    assert model.history["eval_loss"].argmin() == model.best_iteration
    model.export_xgboost(tmp_path / "xgboost.json", raw=True)
    exported = xgboost.Booster(model_file=tmp_path / "xgboost.json").inplace_predict(X[HELD], predict_type="margin")
    np.testing.assert_allclose(exported, scores, atol=1e-4)


def test_a_calibration_mends_the_cover_of_a_quantile():
    plain, calibrated = (stopped(jb.losses.quantile(0.9), Y, max_delta_step=limit) for limit in (1e9, None))
    assert plain.stages is None
    assert calibrated.history["eval_loss"].min() < plain.history["eval_loss"].min()
    assert np.mean(Y[HELD] < calibrated.predict(X[HELD])) == pytest.approx(0.9, abs=0.02)


def test_a_calibration_within_the_noise_is_dropped():
    def already_best(fit):
        point = fit.at(fit.start + fit.tree(fit.at(fit.start), reg_lambda=0))
        assert not np.any(point.calibration(fit.start))
        yield point.ensemble

    assert jb.train(half_squared, X, Y, eval_set=(X, Y), method=already_best, n_estimators=1).n_rounds == 1


def test_a_calibration_keeps_the_users_intercept_and_constraints():
    assert stopped(jb.losses.quantile(0.9), Y, intercept=1.5).intercept == 1.5
    grid = np.zeros((50, 5))
    grid[:, 0] = np.linspace(-3, 3, 50)
    for loss, y in ((jb.losses.quantile(0.9), Y), (ramp, LABELS)):
        assert (np.diff(stopped(loss, y, monotone_constraints={0: 1}).predict(grid)) >= 0).all()


@pytest.mark.parametrize(
    ("loss", "y", "is_tried"),
    [
        (half_squared, Y, False),
        (absolute, Y, False),
        (jb.losses.huber(), Y, False),
        (log_loss, 1.0 * (LABELS > 0), False),
        (jb.losses.hinge(), LABELS, False),
        (jb.losses.softmax(3), classification(1600, 3)[1], False),
        (jb.losses.cauchy(), Y, True),
        (jb.losses.gaussian(), Y, True),
        (jb.losses.multi_quantile([0.1, 0.9]), Y, False),
        (ramp, LABELS, True),
        (lambda y, f: sigmoid(-y * f), LABELS, True),
    ],
)
def test_a_warm_up_is_tried_only_on_a_loss_that_is_not_convex(monkeypatch, loss, y, is_tried):
    rehearse, calls = jb.Fit.rehearse, []
    monkeypatch.setattr(jb.Fit, "rehearse", lambda *arguments: calls.append(1) or rehearse(*arguments))
    stopped(loss, y, n_estimators=15)
    assert bool(calls) == is_tried


def test_a_bounded_loss_does_as_well_as_the_signs_of_a_log_loss():
    signs = np.sign(stopped(log_loss, 1.0 * (LABELS > 0)).predict(X[HELD]))
    assert stopped(ramp, LABELS).history["eval_loss"].min() < 1.05 * ramp(LABELS[HELD], signs).mean()


def test_outputs_that_overlap_are_solved_together(rng):
    z = np.column_stack([np.ones(1600), rng.normal(5, 1, 1600)])
    y = 2 * X[:, 0] + np.sin(X[:, 1]) * z[:, 1] + 0.3 * rng.normal(size=1600)
    rows, loss = jb.Dataset(X, y, data={"z": z}), jb.Loss(lambda y, f, z: (y - f @ z) ** 2, n_outputs=2)
    settings = {"eval_set": rows.take(np.arange(1200, 1600)), "early_stopping_rounds": 10, "n_estimators": 300}
    together = jb.train(loss, rows.take(np.arange(1200)), **settings)
    apart = jb.train(loss, rows.take(np.arange(1200)), method="newton", **settings)
    assert together.method_state["jointly"][-1].all()
    assert len(together.trees) == 2 * together.n_rounds
    assert together.history["eval_loss"].min() < 0.9 * apart.history["eval_loss"].min()


def test_a_rehearsal_leaves_no_trace():
    def rehearsed(fit):
        fit.rehearse(jb.methods.dart, 5)
        yield from jb.methods.newton(fit)

    assert_same_model(stopped(half_squared, Y, method=rehearsed), stopped(half_squared, Y, method="newton"))


def test_a_rehearsal_without_held_out_rows_gives_its_last_round():
    def rehearsed(fit):
        yield fit.rehearse(jb.methods.newton, 5)[0]

    at_once, newton = jb.train(half_squared, X, Y, method=rehearsed), jb.train(half_squared, X, Y, method="newton")
    np.testing.assert_allclose(at_once.predict(X), newton.predict(X, n_rounds=5), atol=1e-12)


def test_curvature_that_only_held_out_rows_show_is_added():
    model = stopped(jb.losses.exponential(), LABELS, early_stopping_rounds=40)
    held_out, training = (model.history[name][38] for name in ("eval_loss", "train_loss"))  # here h is the loss
    assert model.history["damping"][39] == pytest.approx(held_out - training)
    assert not stopped(jb.losses.exponential(), LABELS, early_stopping_rounds=None).history["damping"][:40].any()
