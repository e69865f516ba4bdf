"""How a user's function is traced, checked and started."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from examples import ONE_STEP, absolute, half_squared, log_loss, poisson, regression

import jaxboost as jb
from jaxboost.backends.cpu.objective import compiling

TILT = 0.0
TILTS = np.zeros(300)


def intercept(loss, y, **arguments):
    return jb.train(loss, np.zeros((len(y), 1)), y, n_estimators=0, **arguments).intercept


def test_derivatives_are_float64_and_leave_jax_as_it_was():
    g, h = jb.derivatives(half_squared, [1e9, 0], [1e9 + 0.125, 1], sample_weight=[1, 3])
    assert g.tolist() == [0.125, 3]
    assert h.tolist() == [1, 3]
    assert jnp.zeros(1).dtype == jnp.float32


def test_known_intercepts():
    model = jb.train(jb.Loss(log_loss, link="logit"), np.zeros((4, 1)), [0, 0, 0, 1], n_estimators=0)
    assert model.intercept == pytest.approx(-np.log(3), rel=1e-12)
    assert model.predict([[0]]) == pytest.approx(0.25)
    assert intercept(poisson, [1, 1, 1, 5]) == pytest.approx(np.log(2), rel=1e-12)


@pytest.mark.parametrize("scale", [1e-100, 1e-12, 1e-3, 1e6, 1e15, 1e100])
def test_the_intercept_is_found_at_any_scale(rng, scale):
    y = scale * rng.gamma(2, size=101)
    assert intercept(half_squared, y) == pytest.approx(y.mean(), rel=1e-10, abs=0)
    assert intercept(absolute, y) == pytest.approx(np.median(y), rel=1e-10, abs=0)
    assert intercept(lambda y, f: jnp.abs(3 * y - f), y) == pytest.approx(3 * np.median(y), rel=1e-10, abs=0)
    assert intercept(poisson, y) == pytest.approx(np.log(y.mean()), abs=1e-9)
    assert intercept(lambda y, f: y * jnp.exp(-f) + f, y) == pytest.approx(np.log(y.mean()), abs=1e-9)
    assert intercept(lambda y, f: f - y * jnp.log(f), y) == pytest.approx(y.mean(), rel=1e-9, abs=0)


@pytest.mark.parametrize("level", [0.1, 0.5, 0.9])
def test_a_quantile_starts_exactly_on_its_label(rng, level):
    y = rng.gamma(2, size=103)
    assert intercept(jb.losses.quantile(level), y) == np.quantile(y, level, method="inverted_cdf")


def test_a_vector_intercept_does_not_depend_on_the_order_of_the_rows(rng):
    y = rng.choice(3, 1000, p=[0.2, 0.3, 0.5])
    for _ in range(5):
        found = intercept(jb.losses.softmax(3), rng.permutation(y))
        np.testing.assert_allclose(np.diff(found), np.diff(np.log(np.bincount(y))), atol=2e-11, rtol=0)


def test_weights_apply_to_training_and_validation():
    X, y, weights = np.zeros((2, 1)), [0, 10], [1, 9]
    with pytest.warns(jb.FitWarning):
        model = jb.train(
            half_squared, X, y, sample_weight=weights, eval_set=jb.Dataset(X, y, [3, 1]), intercept=0, **ONE_STEP
        )
    np.testing.assert_allclose(model.predict(X), 9)
    assert model.history["train_loss"] == pytest.approx((81 + 9) / 20)
    assert model.history["eval_loss"] == pytest.approx((3 * 81 + 1) / 8)


def test_an_offset_is_added_to_the_score(rng):
    X, y = regression()
    offset = rng.normal(size=len(y))
    with_offset = jb.train(half_squared, X, y, offset=offset, n_estimators=10)
    shifted = jb.train(half_squared, X, y - offset, n_estimators=10)
    np.testing.assert_allclose(with_offset.predict(X, offset=offset), shifted.predict(X) + offset, atol=1e-9)


def test_traces_do_not_grow_with_rounds():
    X, y = regression()

    def count_traces(n_estimators):
        calls = []
        jb.train(
            lambda y, f: calls.append(1) or jnp.abs(y - f), X, y, eval_set=(X[:50], y[:50]), n_estimators=n_estimators
        )
        return len(calls)

    assert count_traces(2) == count_traces(40) <= 4


@jax.custom_jvp
def tilted_slope(f):
    return 0 * f


tilted_slope.defjvp(lambda primals, tangents: (0 * primals[0], -TILT * tangents[0]))


@pytest.mark.parametrize(
    "loss",
    [
        lambda y, f: (y + TILT - f) ** 2,
        jax.jit(lambda y, f: (y + TILT - f) ** 2),
        lambda y, f: (y + jnp.asarray(TILTS)[150] - f) ** 2,
        lambda y, f: jax.lax.cond(y < 9, lambda: (y + jnp.asarray(TILTS)[150] - f) ** 2, lambda: f),
    ],
    ids=["number", "jitted", "array", "nested array"],
)
def test_a_changed_global_is_seen(monkeypatch, loss):
    assert intercept(loss, [0, 2]) == pytest.approx(1)
    monkeypatch.setitem(globals(), "TILT", 1e-9)
    monkeypatch.setitem(globals(), "TILTS", 1e-9 * (np.arange(300) == 150))
    assert intercept(loss, [0, 2]) == pytest.approx(1 + 1e-9, abs=1e-12)


def test_a_changed_derivative_rule_is_seen(monkeypatch):
    for tilt in (1.0, 2.0):
        monkeypatch.setitem(globals(), "TILT", tilt)
        assert jb.derivatives(lambda y, f: tilted_slope(f), 0.0, 0.0)[0] == -tilt


def test_losses_that_differ_only_in_their_wiring_are_told_apart():
    wirings = lambda y, f: (y - f) * f, lambda y, f: (f - y) * f, lambda y, f: (f - y) * y, lambda y, f: (f - 2.0) * y
    assert [jb.derivatives(loss, 2.0, 5.0) for loss in wirings] == [(-8, -2), (8, 2), (2, 0), (2, 0)]


def test_a_redefined_rule_inside_a_jitted_helper_is_seen():
    for slope in (1.0, 2.0):
        helper = jax.custom_jvp(lambda f: 0 * f)
        helper.defjvp(lambda primals, tangents, slope=slope: (0 * primals[0], slope * tangents[0]))
        assert jb.derivatives(lambda y, f, helper=helper: jax.jit(helper)(f), 0.0, 0.0)[0] == slope


def test_losses_that_differ_only_in_a_callback_are_told_apart():
    for factor in (1.0, 5.0):

        def loss(y, f, scale=lambda y, factor=factor: np.asarray(factor * y)):
            return (f - jax.pure_callback(scale, jax.typeof(y), y, vmap_method="expand_dims")) ** 2

        assert intercept(loss, np.ones(20)) == pytest.approx(factor)


def test_an_unchanged_loss_compiles_nothing():
    X, y = regression()
    jb.train(lambda y, f: (y - f) ** 2 * 1.25, X, y, n_estimators=2)
    known = set(compiling._programs)
    jb.train(lambda y, f: (y - f) ** 2 * 1.25, X[:-3], y[:-3], n_estimators=2)
    assert set(compiling._programs) == known


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda y, f: np.log1p(np.exp(f)) - y * f, r"uses NumPy.*jnp\.log"),
        (lambda y, f: y - f if y > f else f - y, r"Python `if`.*jnp\.where"),
        (lambda y, f: math.exp(f) - y * f, r"Python number.*jnp\.exp"),
        (lambda y, f: jnp.array([y - f, f]) ** 2, r"returns a vector.*jnp\.sum"),
        (lambda y, f: y**2, "ignores f"),
        (lambda y, f: None, "must return one number"),
        (lambda f: f**2, r"must take \(y, f\)"),
        ("squared", "must be a function"),
        (lambda y, f: y * f, "no minimiser"),
        (lambda y, f: -((y - f) ** 2), "no minimiser"),
    ],
)
def test_faulty_losses_are_explained(loss, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jb.train(loss, *regression(), n_estimators=100)


@pytest.mark.parametrize("method", ["auto", "newton", "mart"])
def test_one_nan_gradient_is_located(method):
    X, y = regression(4000)
    y[2718], weights = 77.0, np.arange(4000) > 5
    with pytest.raises(jb.FitError, match=r"round 0.*row 2718, where y = 77\.0 and f = .*usual causes"):
        jb.train(
            lambda y, f: (y - f) ** 2 + jnp.sqrt(jnp.abs((y - 77) * (f + 99))),
            X,
            y,
            sample_weight=weights,
            method=method,
            n_estimators=100,
        )


@pytest.mark.parametrize("method", ["auto", "newton"])
def test_a_later_nan_gradient_keeps_the_rounds_before_it(method):
    X, y = regression()
    with pytest.raises(jb.FitError, match=r"round \d+.*row \d+") as caught:
        jb.train(
            lambda y, f: (y - f) ** 2 + 0 * jnp.sqrt(jnp.maximum(1.5 - f, 0)), X, y, method=method, n_estimators=100
        )
    assert caught.value.model.n_rounds > 2


def test_newton_refuses_infinite_curvature():
    X, y = regression()
    y[7] = 0
    with pytest.raises(jb.FitError, match=r"row 7.*h = (inf|nan)"):
        jb.train(lambda y, f: jnp.abs(y - f) ** 1.5, X, y, intercept=0, method="newton")


def test_a_loss_and_a_metric_may_name_types_that_only_a_checker_imports():
    def loss(y: Label, f: Score):  # noqa: F821
        return (y - f) ** 2

    def metric(y: Label, prediction: Score):  # noqa: F821
        return np.abs(y - prediction).mean()

    X, y = regression()
    assert jb.train(loss, X, y, eval_set=(X, y), eval_metric=metric, n_estimators=2).n_rounds == 2
    assert jb.check_loss(loss, y).ok
