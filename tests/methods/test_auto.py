"""The default method, on losses that break plain Newton steps."""

import jax.numpy as jnp
import numpy as np
import pytest
from examples import (
    absolute,
    assert_same_model,
    classification,
    half_squared,
    log_loss,
    poisson,
    regression,
    two_groups,
)

import jaxboost as jb
from jaxboost.backends.cpu.objective.rows import RowForm


def count_passes(monkeypatch, *args, **kwargs):
    calls, play = [], RowForm._interpret
    with monkeypatch.context() as patch:
        patch.setattr(RowForm, "_interpret", lambda *a: calls.append(1) or play(*a))
        return jb.train(*args, **kwargs), len(calls)


@pytest.mark.parametrize(("loss", "problem"), [(half_squared, regression), (log_loss, classification)])
@pytest.mark.parametrize("reg_lambda", ["auto", 5])
def test_a_well_behaved_loss_takes_newton_steps_at_newtons_cost(monkeypatch, loss, problem, reg_lambda):
    (auto, auto_passes), (newton, newton_passes) = (
        count_passes(monkeypatch, loss, *problem(2000), method=method, n_estimators=30, reg_lambda=reg_lambda)
        for method in ("auto", "newton")
    )
    if reg_lambda != "auto":
        assert_same_model(auto, newton)
    assert auto_passes == newton_passes
    assert not any(auto.history[name].any() for name in ("searched", "damping", "nonpositive_h"))


@pytest.mark.parametrize("strategy", ["one_output_per_tree", "multi_output_tree"])
def test_the_relative_ridge_pulls_each_node_towards_its_parent(strategy):
    X, y = regression(1000)
    labels, loss = np.column_stack([y + 0.3, X[:, 0] - y]), jb.Loss(lambda y, f: ((y - f) ** 2).sum() / 2, n_outputs=2)
    model = jb.train(loss, X, labels, n_estimators=1, learning_rate=1, intercept=0, multi_strategy=strategy)

    def expected(nodes, index, rows, parent):
        value = (labels[rows].sum(axis=0) + 40 * parent) / (rows.sum() + 40)
        node = nodes[index]
        if not node["left"]:
            return rows[:, None] * value
        left = X[:, node["column"]] < node["threshold"]
        return sum(expected(nodes, node["left"] + side, rows & own, value) for side, own in enumerate([left, ~left]))

    for tree in model.trees:
        assert tree.is_leaf.sum() > 10
        wanted = expected(tree.nodes, 0, np.ones(len(y), bool), 0.0)
        np.testing.assert_allclose(model.predict(X)[:, tree.outputs], wanted[:, tree.outputs], atol=1e-9)


def test_inherited_leaves_learn_a_smooth_signal_sooner():
    X, y = regression(6000)
    auto, newton = (
        jb.train(
            half_squared, X[:1000], y[:1000], method=method, eval_set=(X[1000:], y[1000:]), n_estimators=100
        ).history["eval_loss"]
        for method in ("auto", "newton")
    )
    assert auto[30] < newton[30]
    assert auto[-1] < newton[-1]


def test_a_kinked_loss_is_smoothed_in_few_passes(monkeypatch):
    model, passes = count_passes(monkeypatch, jb.losses.quantile(0.9), *regression(2000), n_estimators=100)
    assert passes < 900
    assert model.history["nonpositive_h"].min() == 1
    assert model.history["damping"].min() > 0


@pytest.mark.parametrize(
    ("loss", "groups", "repeat", "arguments", "expected"),
    [
        (absolute, ([1, 2, 100], [10, 20, 1000]), 10, {"n_estimators": 200}, (2, 20)),
        (lambda y, f: jnp.sqrt(1 + (y - f) ** 2) - 1, ([0], [100]), 50, {}, (0, 100)),
        (lambda y, f: jnp.log1p((y - f) ** 2), ([-5], [5]), 50, {"intercept": 0}, (-5, 5)),
        (lambda y, f: jnp.log1p((y - f) ** 2), ([-5], [5]), 50, {}, (-5, 5)),
        (jb.losses.huber(), ([0] * 3, [100] * 2), 20, {}, (0, 100)),
        (jb.losses.huber(), ([0] * 99, [1000]), 20, {"n_estimators": 200}, (0, 1000)),
        (absolute, ([0] * 9, [0, 3, 3]), 10, {}, (0, 3)),
        (absolute, ([0] * 9, [0, -3, -3]), 10, {}, (0, -3)),
        (jb.losses.quantile(0.9), ([0] * 30, [0, 0, 7]), 10, {}, (0, 7)),
        (lambda y, f: jnp.abs(y - f) ** 1.5, ([0], [4]), 50, {"intercept": 0}, (0, 4)),
        (lambda y, f: jnp.sqrt((y - f) ** 2), ([0, 0], [4]), 50, {}, (0, 4)),
        (lambda y, f: (y - f) ** 4, ([0], [4]), 50, {"n_estimators": 300}, (0, 4)),
        (poisson, ([1], [1e9]), 50, {"n_estimators": 1000}, (0, np.log(1e9))),
        (poisson, ([1e5], [1e7]), 50, {"intercept": 0, "n_estimators": 200}, (np.log(1e5), np.log(1e7))),
        (lambda y, f: f - y * jnp.log(f), ([0.1], [30]), 50, {"n_estimators": 300}, (0.1, 30)),
    ],
    ids=[
        "zero curvature",
        "vanishing curvature",
        "negative curvature",
        "two basins",
        "half the rows flat",
        "few rows flat",
        "ties below",
        "ties above",
        "ties of a quantile",
        "infinite curvature",
        "NaN at the kink",
        "flat minimum",
        "wide range",
        "large counts",
        "bounded domain",
    ],
)
def test_defaults_reach_each_groups_minimiser(loss, groups, repeat, arguments, expected):
    model = jb.train(loss, *two_groups(*groups, repeat), **{"n_estimators": 100} | arguments)
    np.testing.assert_allclose(model.predict([[0], [1]], raw=True), expected, atol=0.01 * np.ptp(expected))
    assert np.all(np.diff(model.history["train_loss"]) <= 0)


@pytest.mark.parametrize("loss", [half_squared, absolute])
@pytest.mark.parametrize(("factor", "shift"), [(1e-6, 0), (1e6, 0), (1, 1e9)])
def test_rescaling_or_shifting_y_does_the_same_to_the_model(loss, factor, shift):
    X, y = regression()
    plain, moved = (jb.train(loss, X, labels, n_estimators=30).predict(X) for labels in (y, y * factor + shift))
    np.testing.assert_allclose((moved - shift) / factor, plain, atol=1e-4)


def test_a_gradient_that_is_wrong_at_one_point_does_no_harm():
    X, y = classification()  # balanced, so the fit starts at f = 0
    model = jb.train(lambda y, f: jnp.maximum(f, 0) - y * f + jnp.log1p(jnp.exp(-jnp.abs(f))), X, y, n_estimators=100)
    assert model.history["train_loss"][-1] < 1.2 * jb.train(log_loss, X, y, n_estimators=100).history["train_loss"][-1]


@pytest.mark.parametrize("loss", [log_loss, jb.losses.logistic(), poisson])
def test_a_single_class_gives_a_finite_model_and_says_so(loss):
    X, _ = regression()
    with pytest.warns(jb.FitWarning) as caught:
        model = jb.train(loss, X, np.zeros(len(X)), n_estimators=100)
    assert "no finite minimiser" in str(caught[0].message)
    assert np.all((model.predict(X, raw=True) < -10) & (model.predict(X, raw=True) > -100))


@pytest.mark.parametrize("loss", [log_loss, jb.losses.logistic(), jb.losses.focal()])
def test_separable_rows_stay_finite_for_thousands_of_rounds(loss):
    X, y = two_groups([0], [1], repeat=20)
    f = jb.train(loss, X, y, n_estimators=2000, learning_rate=1).predict(X, raw=True)
    assert np.isfinite(f).all()
    assert np.array_equal(f > 0, y > 0)


def test_a_loss_without_slope_says_so():
    with pytest.warns(jb.FitWarning, match="stalled.*gradient is zero"):
        jb.train(lambda y, f: jnp.where((f > 0) == (y > 0), 0.0, 1.0), *classification(), n_estimators=100)


def test_heavy_imbalance_is_learned(rng):
    X = rng.normal(size=(40_000, 5))
    chance = 1 / (1 + np.exp(9 - 2.5 * X[:, 0]))
    y = rng.random(len(X)) < chance
    model = jb.train(
        log_loss, X[:20_000], y[:20_000], eval_set=(X[20_000:], y[20_000:]), early_stopping_rounds=20, n_estimators=100
    )
    constant = log_loss(y[20_000:], model.intercept).mean()
    assert model.history["eval_loss"].min() < 0.75 * constant


@pytest.mark.parametrize(
    "heavy", [lambda rng: np.exp(3 * rng.normal(size=1500)), lambda rng: np.r_[1e4, np.ones(1499)]]
)
def test_a_few_heavy_rows_do_not_stop_the_rest_from_being_learned(rng, heavy):
    (X, y), (X_test, y_test) = regression(1500), regression(seed=1)
    model = jb.train(half_squared, X, y, sample_weight=heavy(rng), n_estimators=100)
    assert np.mean((model.predict(X_test) - y_test) ** 2) < 0.3 * y_test.var()


@pytest.mark.parametrize(
    "loss",
    [lambda y, f: jnp.exp(3 * (y - f)) - 3 * (y - f), lambda y, f: (y - f) ** 8, lambda y, f: jnp.abs(y - f) ** 0.5],
    ids=["linex", "eighth power", "cusp"],
)
def test_very_uneven_curvature_is_learned(rng, loss):
    X = rng.normal(size=(1500, 4))
    y = 2 * X[:, 0] + np.sin(2 * X[:, 1]) + 0.3 * rng.normal(size=1500)
    assert np.mean((jb.train(loss, X, y, n_estimators=200).predict(X) - y) ** 2) < 0.1 * y.var()


def test_a_loss_whose_best_constant_saturates_starts_at_zero():
    def soft_dice(y, f):
        p = 1 / (1 + jnp.exp(-f))
        return 1 - 2 * (y @ p) / (y.sum() + p.sum())

    X, y = classification()
    model = jb.train(jb.Loss(soft_dice, scope="batch"), X, y, n_estimators=100)
    assert model.intercept == 0
    assert np.mean((model.predict(X) > 0) == y) > 0.85


def rare_class(rng, n_rows):
    X = rng.normal(size=(n_rows, 5))
    return X, np.where(rng.random(n_rows) < 1 / (1 + np.exp(8 - 3 * X[:, 0] - 1.5 * X[:, 1])), 1, -1)


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_class_does_not_jam_at_the_kink_of_a_hinge(seed):
    X, y = rare_class(np.random.default_rng(seed), 6000)
    model = jb.train(jb.losses.hinge(), X, y, n_estimators=300)
    assert np.mean(model.predict(X, raw=True)[y == 1] > 0) > 0.5
    assert np.all(np.diff(model.history["train_loss"]) <= 0)


@pytest.mark.parametrize("rate", [0.1, 1])
def test_the_exponential_loss_reaches_its_true_minimum(rate):
    shares = np.array([0.01, 0.2, 0.5, 0.9, 0.97])
    X, y = np.repeat(np.arange(5.0), 400)[:, None], np.where(np.arange(400) < 400 * shares[:, None], 1, -1).ravel()
    model = jb.train(jb.losses.exponential(), X, y, n_estimators=400, learning_rate=rate)
    np.testing.assert_allclose(model.predict(X[::400]), shares, atol=1e-4)


def test_a_fit_that_ends_behind_its_constant_says_so(rng):
    X, y = rng.normal(size=(600, 5)), rng.normal(size=600)
    with pytest.warns(jb.FitWarning, match="behind its own constant.*early_stopping_rounds"):
        jb.train(half_squared, X[:300], y[:300], eval_set=(X[300:], y[300:]), n_estimators=100)


def test_a_fit_that_freezes_says_so():
    def walled(y, f):
        return jnp.where(abs(f) < 1e-3, half_squared(y, f), jnp.nan)

    with pytest.warns(jb.FitWarning, match="stalled"):
        jb.train(walled, *regression(), intercept=0, n_estimators=100)


def test_a_fit_that_resumes_on_another_loss_measures_it_afresh():
    X, y = regression(1000)
    first = jb.train(half_squared, X, y, n_estimators=9)
    model = jb.train(absolute, X, y, n_estimators=30, init_model=first)
    assert (np.diff(model.history["train_loss"][9:]) < 0).all()


@pytest.mark.parametrize("curvature", ["auto", "unit", "hessian"])
@pytest.mark.parametrize("leaves", ["auto", "newton", "exact"])
def test_either_half_combines_with_other_rules(curvature, leaves):
    X, y = classification(1000)
    model = jb.train(log_loss, X, y, method=jb.Method(curvature, leaves), n_estimators=40)
    assert model.history["train_loss"][-1] < 0.3
