"""What a loss may declare: pytrees of parameters, labels that are not finite, and its own use of the weights."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from examples import regression
from scipy import stats

import jaxboost as jb


class Spread(NamedTuple):
    log_sd: float
    slopes: list


def test_params_may_be_any_pytree(tmp_path, rng):
    def nested(y, f, z, noise):
        return flat(y, f, z, noise["spread"].log_sd, noise["spread"].slopes[0])

    def flat(y, f, z, log_sd, slopes):
        return ((y - f) * jnp.exp(-(own := log_sd + z @ slopes))) ** 2 / 2 + own

    X, y = regression(200)
    rows = {"data": {"z": rng.normal(size=(200, 2))}}
    loss = jb.Loss(nested, params={"noise": {"spread": Spread(0.0, [np.zeros(2), {"unused": 1.0}])}})
    jb.train(loss, X, y, **rows, n_estimators=3).save(tmp_path / "model.json")
    model = jb.train(loss, X, y, **rows, n_estimators=2, init_model=jb.load(tmp_path / "model.json"))
    twin = jb.train(jb.Loss(flat, params={"log_sd": 0.0, "slopes": [0, 0]}), X, y, **rows, n_estimators=5)
    np.testing.assert_allclose(model.params["noise"]["spread"]["slopes"][0], twin.params["slopes"], atol=1e-7)
    found = jb.mean_loss(loss, y, model.predict(X), **rows, params=model.params)
    assert found == pytest.approx(twin.history["train_loss"][-1])


def masked(y, f):
    return jnp.where(jnp.isnan(y), 0, (jnp.nan_to_num(y) - f) ** 2).sum()


def test_missing_targets_need_to_be_declared(rng):
    X, y = regression(300)
    labels = np.where(rng.random((300, 2)) < 0.3, np.nan, np.column_stack([y + 100, -y]))
    loss = jb.Loss(masked, n_outputs=2, target="extended")
    model = jb.train(loss, X, labels, n_estimators=30)
    np.testing.assert_allclose(model.intercept, np.nanmean(labels, axis=0))
    assert (np.std(model.predict(X) - np.column_stack([y + 100, -y]), axis=0) < y.std() / 2).all()
    assert jb.check_loss(loss, labels).ok
    with pytest.raises(ValueError, match='y must be finite.*target="extended"'):
        jb.train(jb.Loss(masked, n_outputs=2), X, labels)


def test_intervals_may_be_open():
    X, y = regression(400)
    bounds = np.column_stack([np.where(y < -1, -np.inf, np.floor(y)), np.where(y > 1, np.inf, np.ceil(y))])
    loss = jb.Loss(lambda y, f: (f - jnp.clip(f, y[0], y[1])) ** 2, target="extended")
    assert np.corrcoef(jb.train(loss, X, bounds).predict(X), y)[0, 1] > 0.8


@pytest.fixture
def survival(rng):
    X, signal = regression(120)
    return X, rng.exponential(np.exp(-signal / 2)).round(1), rng.random(120) < 0.7, rng.integers(1, 4, 120)


def test_cox_weights_count_as_repeats(survival):
    X, y, event, weights = survival
    loss, copies = jb.losses.cox(), np.repeat(np.arange(120), weights)
    g = jb.derivatives(loss, y, X[:, 0], sample_weight=weights, data={"event": event})[0]
    repeated = jb.derivatives(loss, y[copies], X[copies, 0], data={"event": event[copies]})[0]
    np.testing.assert_allclose(g, np.bincount(copies, repeated), atol=1e-12)
    model = jb.train(loss, X, y, sample_weight=weights, data={"event": event}, n_estimators=4, max_depth=2)
    with jax.enable_x64(True):
        again = jb.refit(model, loss, X, y, sample_weight=weights, data={"event": event})(X)
    np.testing.assert_allclose(again, model.predict(X, raw=True), atol=1e-8)
    curves = (
        jb.breslow(model, X, y, event, sample_weight=weights),
        jb.breslow(model, X[copies], y[copies], event[copies]),
    )
    np.testing.assert_allclose(*(each.survival(X, [0.5, 2]) for each in curves))


def test_breslow_without_trees_is_nelson_aalen():
    X, y, event = np.zeros((5, 1)), [1, 2, 2, 3, 4], [1, 1, 1, 0, 1]
    model = jb.train(jb.losses.cox(), X, y, data={"event": event}, n_estimators=0)
    found = jb.breslow(model, X, y, event).survival(X[:1], [0.5, 1, 3.5, 9])
    np.testing.assert_allclose(found, np.exp(-np.cumsum([[0, 1 / 5, 2 / 4, 1]], axis=1)))


@pytest.mark.parametrize(
    ("loss", "y", "f", "log_density"),
    [
        (jb.losses.gamma_with_shape(), 2.0, np.log([3, 4]), stats.gamma(4, scale=0.75).logpdf(2)),
        (jb.losses.negative_binomial_with_shape(), 2, np.log([3, 4]), stats.nbinom(4, 4 / 7).logpmf(2)),
        (jb.losses.beta(), 0.3, np.log([2 / 3, 5]), stats.beta(2, 3).logpdf(0.3)),
        (jb.losses.zero_inflated_lognormal(), 2.0, [0, 0, np.log(3)], np.log(stats.lognorm(1).pdf(2) / 4)),
        (
            jb.losses.normal_mixture(3),
            1.0,
            [0, 1, 2, 0, 0, np.log(2), 0, np.log(3)],
            np.log(stats.norm([0, 1, 2], [1, 1, 2]).pdf(1) @ [1 / 2, 3 / 8, 1 / 8]),
        ),
        (
            jb.losses.multivariate_normal(),
            [1.0, 3.0],
            [0, 1, np.log(2), 0, 0.5],
            stats.multivariate_normal([0, 1], [[4, 2], [2, 2]]).logpdf([1, 3]),
        ),
    ],
    ids=lambda each: getattr(each, "name", ""),
)
def test_likelihoods_equal_scipys(loss, y, f, log_density):
    assert jb.mean_loss(loss, [y], [f]) == pytest.approx(-log_density)


def test_the_crps_of_a_normal_is_that_of_its_distribution():
    X, y = regression(50)
    model = jb.train(jb.losses.gaussian(), X, y, n_estimators=3)
    expected = jb.distribution(model, jb.losses.gaussian(), X).crps(y).mean()
    assert jb.mean_loss(jb.losses.normal_crps(), y, model.predict(X, raw=True)) == pytest.approx(expected)


def test_the_softplus_link(rng):
    X, y = rng.normal(size=(100, 2)), rng.poisson(3.0, 100)
    loss = jb.Loss(lambda y, f: jax.nn.softplus(f) - y * jnp.log(jax.nn.softplus(f)), link="softplus")
    model = jb.train(loss, X, y, n_estimators=2, eval_set=(X, y), eval_metric=jb.losses.poisson())
    np.testing.assert_allclose(model.predict(X, n_rounds=0), y.mean())
    np.testing.assert_allclose(model.history["eval_metric"], model.history["eval_loss"])
