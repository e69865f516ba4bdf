"""Small problems on which a default method can go wrong without a word, each with its right result."""

import jax
import jax.numpy as jnp
import lightgbm
import numpy as np
import pytest
from jax.nn import log_softmax, logsumexp, sigmoid
from jax.scipy.special import gammaln

import jaxboost as jb

PLAIN = {"n_estimators": 100}
STOPPING = {"n_estimators": 1000, "early_stopping_rounds": 30}


def tenth(rng, level):
    return level * rng.normal(1, 0.1, len(level))


def noisy(rng, level):
    return rng.normal(level, 0.3)


def gamma(y, log_shape, log_rate):
    shape = jnp.exp(log_shape)
    return gammaln(shape) - shape * log_rate - (shape - 1) * jnp.log(y) + y * jnp.exp(log_rate)


def pinball(y, f, level):
    return jnp.maximum(level * (y - f), (level - 1) * (y - f))


@pytest.mark.parametrize(
    ("loss", "draw", "levels", "stops_early", "tolerance"),
    [
        (lambda y, f: abs(y - f) / y, tenth, [1, 30, 1000], False, {"rtol": 0.15}),
        (lambda y, f: (jnp.log1p(y) - jnp.log1p(f)) ** 2, tenth, [1, 30, 1000], True, {"rtol": 0.15}),
        (jb.losses.poisson(), np.random.Generator.poisson, [1, 10, 10_000], True, {"rtol": 0.15}),
        (lambda y, f: jnp.exp(y - f) - (y - f) - 1, noisy, [0, 30], False, {"atol": 0.2}),
        (lambda y, f: jnp.exp(f - y) - (f - y) - 1, noisy, [0, 30], False, {"atol": 0.2}),
        (lambda y, f: (y - f) ** 2 / (1 + (y - f) ** 2), noisy, [-10, 0, 10], False, {"atol": 0.2}),
    ],
    ids=["MAPE", "squared error of logs", "Poisson", "linex", "linex reversed", "Geman-McClure"],
)
def test_no_group_is_starved(rng, loss, draw, levels, stops_early, tolerance):
    group = np.repeat(np.arange(len(levels)), 300)
    rows, held_out = ((group[:, None], draw(rng, np.take(levels, group))) for _ in range(2))
    model = jb.train(loss, *rows, **STOPPING | {"eval_set": held_out} if stops_early else PLAIN)
    np.testing.assert_allclose(np.median(model.predict(held_out[0]).reshape(-1, 300), axis=1), levels, **tolerance)


def test_a_bounded_loss_takes_bounded_steps(rng):
    X = rng.normal(size=(2000, 5))
    model = jb.train(
        lambda y, f: sigmoid(-y * f), X, np.sign(X[:, 0] + X[:, 1] + rng.normal(size=2000)), n_estimators=100
    )
    assert abs(model.predict(X, n_rounds=1)).max() < 2
    assert abs(model.predict(X)).max() < 100
    assert (np.diff(model.history["train_loss"][::10]) < 0).all()


@pytest.mark.parametrize("n_positive", [100, 473, 700, 749, 750, 751, 1500, 2900])
def test_a_saturating_cost_separates_the_classes(n_positive):
    y = 1.0 * (np.arange(3000) < n_positive)
    model = jb.train(lambda y, f: 3 * y * sigmoid(-f) + (1 - y) * sigmoid(f), y[:, None], y, n_estimators=100)
    assert np.array_equal(model.predict(y[:, None]) > 0, y > 0)


@pytest.mark.parametrize("stops_early", [False, True])
def test_a_shape_does_not_overfit(rng, stops_early):
    X = rng.normal(size=(7000, 5))
    y = rng.gamma(20, np.exp(0.6 * X[:, 0]) / 20)
    loss = jb.Loss(lambda y, f: gamma(y, f[1], f[1] - f[0]), n_outputs=2)
    model = jb.train(
        loss, X[:1000], y[:1000], eval_set=(X[1000:2000], y[1000:2000]), **STOPPING if stops_early else PLAIN
    )
    truth = np.column_stack([0.6 * X[2000:, 0], np.full(5000, np.log(20))])
    assert jb.mean_loss(loss, y[2000:], model.predict(X[2000:])) < jb.mean_loss(loss, y[2000:], truth) + 0.2
    assert model.history["eval_loss"][: model.best_iteration].max() < 1


@pytest.mark.parametrize("scale", [1e-5, 1, 1e5, 1e12])
def test_the_start_is_the_joint_minimiser_at_any_scale(rng, scale):
    y, loss = scale * rng.gamma(3, size=3000), jb.Loss(lambda y, f: gamma(y, *f), n_outputs=2)
    start = jb.train(loss, np.zeros((3000, 1)), y, n_estimators=0).intercept
    np.testing.assert_allclose(start, [np.log(3), -np.log(scale)], atol=0.1)
    assert f"{start[0]:.4f}"[:-1] in jb.check_loss(loss, y).estimates


def test_a_mixture_starts_with_distinct_components(rng):
    def mixture(y, f):
        means, log_sds, weights = f.reshape(3, 3)
        return -logsumexp(log_softmax(weights) - log_sds - ((y - means) * jnp.exp(-log_sds)) ** 2 / 2)

    X = rng.normal(size=(1500, 2))
    y = (500 + 40 * rng.integers(3, size=1500) + 3 * X[:, 0] + 4 * rng.normal(size=1500)).round()
    model = jb.train(jb.Loss(mixture, n_outputs=9), X, y, n_estimators=10)
    means, log_sds, weights = model.intercept.reshape(3, 3)
    np.testing.assert_allclose(np.sort(means), [500, 540, 580], atol=2)
    np.testing.assert_allclose(np.exp(log_sds), 5, rtol=0.2)
    assert np.ptp(weights) < 0.5


def test_degrees_of_freedom_start_inside_the_family(rng):
    def student(y, f):
        df = jnp.exp(f[2])
        spread = (df + 1) / 2 * jnp.log1p(((y - f[0]) * jnp.exp(-f[1])) ** 2 / df)
        return f[1] + f[2] / 2 + gammaln(df / 2) - gammaln((df + 1) / 2) + spread

    X = rng.uniform(size=(2000, 2))
    model = jb.train(jb.Loss(student, n_outputs=3), X, 450 + 60 * X[:, 0] + rng.standard_t(4, 2000), n_estimators=20)
    assert 1 < model.intercept[2] < 7


@pytest.mark.parametrize("seed", range(12))
def test_a_quantile_of_mostly_zeros_is_level_with_lightgbm(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(13_000, 5))
    y = (rng.random(len(X)) < 1 / (1 + np.exp(3.4 - 1.8 * X[:, 0]))) * rng.gamma(2, np.exp(0.3 * X[:, 1]))
    ours = jb.train(jb.losses.quantile(0.9), X[:3000], y[:3000], n_estimators=100)
    options = {"objective": "quantile", "alpha": 0.9, "max_depth": 6, "num_leaves": 64, "verbose": -1, "num_threads": 1}
    theirs = lightgbm.train(options, lightgbm.Dataset(X[:3000], y[:3000]))
    ours, theirs = (pinball(y[3000:], each.predict(X[3000:]), 0.9).mean() for each in (ours, theirs))
    assert ours < 1.05 * theirs


def test_the_level_may_be_a_monotone_column(rng):
    X, level = rng.normal(size=(9000, 3)), rng.uniform(0.02, 0.98, 9000)
    y, table = 2 * X[:, 0] + rng.normal(size=9000), np.column_stack([level, X])
    model = jb.train(
        pinball, table[:6000], y[:6000], data={"level": level[:6000]}, monotone_constraints={0: 1}, n_estimators=100
    )
    for asked in (0.25, 0.75):
        table[:, 0] = asked
        assert np.mean(y[6000:] < model.predict(table[6000:])) == pytest.approx(asked, abs=0.05)


def test_lambdarank_may_be_written_with_ranks(rng):
    def discounts(f):
        return 1 / jnp.log2(2 + jnp.argsort(jnp.argsort(-f)))

    def lambdarank(y, f):
        gain, discount = 2**y - 1, discounts(f)
        change = abs((gain[:, None] - gain) * (discount[:, None] - discount)) / (gain @ discounts(y) + 1e-9)
        return jnp.sum((y[:, None] > y) * change * jax.nn.softplus(f - f[:, None]))

    X = rng.normal(size=(3000, 5))
    y = np.digitize(X[:, 0] + X[:, 1] ** 2 / 2 + 0.5 * rng.normal(size=3000), [0, 1, 2])
    model = jb.train(jb.Loss(lambdarank, scope="group"), X, y, groups=np.arange(3000) // 15, n_estimators=100)
    ndcg = jax.vmap(lambda y, f: (2**y - 1) @ discounts(f) / ((2**y - 1) @ discounts(y)))
    assert ndcg(y.reshape(-1, 15), model.predict(X).reshape(-1, 15)).mean() > 0.9


@pytest.mark.parametrize("seed", range(8))
def test_a_correlation_is_fitted_or_refused(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(500 + 37 * seed, 3))
    y = X[:, 0] + 0.3 * rng.normal(size=len(X)) + seed
    try:
        model = jb.train(jb.Loss(lambda y, f: -jnp.corrcoef(y, f)[0, 1], scope="batch"), X, y, n_estimators=100)
    except jb.FitError as error:
        assert "not finite" in str(error)
    else:
        assert np.corrcoef(y, model.predict(X))[0, 1] > 0.9


@pytest.mark.parametrize("scale", [0.7, 2, 10])
def test_a_straight_through_rounding_does_as_well_as_newton(rng, scale):
    def rounded(y, f):
        return (y - f - jax.lax.stop_gradient(jnp.round(f) - f)) ** 2

    X = rng.normal(size=(2000, 4))
    y = np.round(scale * (X[:, 0] + np.sin(2 * X[:, 1]) + 0.3 * rng.normal(size=2000)))
    rows = {"X": X[:1500], "y": y[:1500], "eval_set": (X[1500:], y[1500:])}
    auto, newton = (jb.train(rounded, **rows, **PLAIN, method=method).history for method in ("auto", "newton"))
    assert auto["eval_loss"][-1] < 1.05 * newton["eval_loss"][-1]
    assert auto["step_share"][:50].all()
