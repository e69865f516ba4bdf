"""Fitting the leaves again, and differentiating that."""

import pickle

import jax
import jax.numpy as jnp
import model_kinds
import numpy as np
import pytest
from catalogue_cases import CASES
from examples import regression
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxboost as jb


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


def assert_replays(model, loss, X, **rows):
    expected = model.predict(X, raw=True, offset=rows.get("offset"))
    with jax.enable_x64(True):
        found = jb.refit(model, loss, X, **rows)(X, offset=rows.get("offset"))
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-8)


CONVEX = ["squared", "logistic", "poisson", "softmax", "ordinal", "listwise_softmax"]
OTHERS = ["absolute", "quantile", "hinge", "cauchy", "gaussian", "multi_quantile", "cox"]
SETTINGS = {
    "subsample": st.just(0.7),
    "reg_lambda": st.just(3.0),
    "reg_alpha": st.just(0.1),
    "max_delta_step": st.just(0.5),
    "max_leaves": st.just(5),
    "learning_rate": st.just(lambda index: 0.6 / (1 + index)),
    "multi_strategy": st.just("multi_output_tree"),
    "intercept": st.just(0.1),
}


@settings(max_examples=14)
@given(
    fit=st.tuples(st.sampled_from(CONVEX + OTHERS), st.just("auto"))
    | st.tuples(st.sampled_from(CONVEX), st.sampled_from(["newton", "hybrid"])),
    chosen=st.fixed_dictionaries({}, optional=SETTINGS),
    is_weighted=st.booleans(),
)
def test_the_training_rows_give_the_model_back(fit, chosen, is_weighted):
    (name, method), rng = fit, np.random.default_rng(0)
    loss, (X, rows) = CASES[name].loss, CASES[name].sample(100)
    if loss.scope == "group":
        rows["groups"] = np.arange(100) // 10
    if is_weighted and loss.scope == "row":
        rows |= {"sample_weight": rng.integers(4, size=100), "offset": rng.normal(size=(100, loss.n_outputs)) / 4}
    assert_replays(jb.train(loss, X, **rows, method=method, n_estimators=9, **chosen), loss, X, **rows)


@pytest.mark.parametrize(
    ("name", "chosen"),
    [
        ("quantile", {}),
        ("gaussian", {"steering": {"warm_up": 5, "warm_calibration": [[0.2, 0], [0.1, -0.3]]}, "n_estimators": 6}),
        ("logistic", {"steering": {"warm_up": 3, "excess_h": [[0.5]], "calibration": [[0.3], [1]]}, "n_estimators": 6}),
        ("gaussian", {"steering": {"jointly": True}, "n_estimators": 6}),
        ("softmax", {"method": "newton", "multi_strategy": "multi_output_tree", "hessian": "full", "n_estimators": 4}),
        ("squared", {"monotone_constraints": {0: -1, 1: 1}, "n_estimators": 6}),
        ("squared", {"n_estimators": 0}),
    ],
)
def test_what_auto_chooses_is_replayed_from_a_pickle(name, chosen):
    loss, (X, rows) = CASES[name].loss, CASES[name].sample(100)
    assert_replays(pickle.loads(pickle.dumps(jb.train(loss, X, **rows, **chosen))), loss, X, **rows)


def test_an_early_stopped_model_on_a_data_frame():
    X, y = model_kinds.table()
    held_out = {"eval_set": model_kinds.table(seed=1), "early_stopping_rounds": 3}
    model = jb.train(jb.losses.squared(), X, y, n_estimators=200, learning_rate=0.5, **held_out)
    assert model.best_iteration < model.n_rounds - 1
    assert_replays(model, jb.losses.squared(), X, y=y)


def huber(y, f, delta, share=1.0):
    return share * delta**2 * jnp.sqrt(1 + ((y - f) / delta) ** 2)


def test_gradients_equal_finite_differences(x64, rng):
    X, y = regression(120)
    given = {"delta": 0.7, "y": y, "weights": rng.uniform(1, 2, 120), "offset": y / 9, "share": rng.uniform(1, 2, 120)}

    def arguments(given):
        rows = {"sample_weight": given["weights"], "offset": given["offset"], "data": {"share": given["share"]}}
        return (lambda y, f, share: huber(y, f, given["delta"], share), X, given["y"]), rows

    model = jb.train(*arguments(given)[0], **arguments(given)[1], n_estimators=6, max_depth=3, subsample=0.8)

    @jax.jit
    def held_out(given):
        return jnp.sin(jb.refit(model, *arguments(given)[0], **arguments(given)[1])(X + 0.1, offset=0)).sum()

    for name, gradient in jax.grad(held_out)(given).items():
        move = 1e-6 * rng.normal(size=np.shape(gradient))
        above, below = (held_out(given | {name: given[name] + side * move}) for side in (1, -1))
        assert np.vdot(gradient, move) == pytest.approx(float(above - below) / 2, rel=1e-5), name


def test_the_gradient_is_that_of_a_real_fit_whose_splits_stay(rng):
    X, y = rng.integers(2, size=(200, 1)), rng.poisson(3.0, 200)
    loss, weights = jb.losses.poisson(), np.ones(200)

    def held_out(weight):
        weights[0] = weight
        return jb.mean_loss(
            loss, y[:50], jb.train(loss, X, y, sample_weight=weights, **plain).predict(X[:50], raw=True)
        )

    plain = {"n_estimators": 3, "method": "newton"}
    found = jb.influence(jb.train(loss, X, y, **plain), loss, (X, y), (X[:50], y[:50]))
    assert found[0] == pytest.approx((held_out(1 + 1e-4) - held_out(1 - 1e-4)) / 2e-4, rel=1e-4)


def test_new_rows_refresh_the_leaves_and_the_intercept(rng):
    X, signal = regression(1500)
    y = rng.poisson(np.exp(signal / 2))
    model = jb.train(jb.losses.poisson(), X[:500], y[:500], n_estimators=36)
    new = jb.refit(model, jb.losses.poisson(), X[500:], 30 * y[500:]).to_model()
    assert np.median(new.predict(X) / model.predict(X)) == pytest.approx(30, rel=0.1)
    assert not jax.config.jax_enable_x64


@pytest.mark.filterwarnings("error")
def test_float32_callers_get_float32_from_a_float64_fit():
    X, y = regression(100)
    model = jb.train(lambda y, f: huber(y, f, 1.0), X, y + 1e4, n_estimators=4, max_depth=2)

    def spread(delta):
        return jb.refit(model, lambda y, f: huber(y, f, delta), X, y + 1e4).values.std()

    found = jax.grad(spread)(1.0)
    with jax.enable_x64(True):
        assert found.dtype == np.float32 and float(found) == pytest.approx(float(jax.grad(spread)(1.0)), rel=1e-5)


@pytest.mark.parametrize("method", ["mart", "gradient", "dart", "accelerated", "goss", "langevin", "halley"])
def test_other_methods_are_refused_by_name(method):
    X, y = regression(100)
    model = jb.train(jb.losses.log_cosh(), X, y, method=method, n_estimators=30)
    with pytest.raises(ValueError, match=f"method '{method}' cannot be replayed, because it"):
        jb.refit(model, jb.losses.log_cosh(), X, y)


def test_models_without_a_record_are_refused():
    (X, y), loss = model_kinds.table(), jb.losses.squared()
    resumed = jb.train(loss, X, y, n_estimators=1, init_model=jb.train(loss, X, y, n_estimators=1))
    for model in (resumed, jb.load(model_kinds.FIXTURES / "v1" / "scalar.json")):
        with pytest.raises(ValueError, match="does not record how its leaves were fitted"):
            jb.refit(model, loss, X, y)
