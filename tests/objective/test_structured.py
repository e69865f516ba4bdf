"""Extra columns, several outputs, coupled rows and learned parameters."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from catalogue_cases import CASES
from examples import ONE_STEP, UNREGULARISED, assert_same_model, classification, half_squared, regression, two_groups
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.experimental.ode import odeint
from scipy import stats

import jaxboost as jb
from jaxboost.backends.cpu.objective import compiling
from jaxboost.objective import autodiff

SHARED = {"multi_strategy": "multi_output_tree"}
seeds = st.integers(0, 2**32)
constant_table = pytest.mark.filterwarnings("ignore:No tree found a split")


def claims(y, f, exposure):
    return exposure * jnp.exp(f) - y * f


def test_a_column_stays_aligned_under_sampling_and_validation(rng):
    X, exposure = rng.integers(2, size=(300, 1)), rng.choice([1.0, 10.0], 300)
    rate = np.where(X[:, 0] > 0, 2.0, 5.0)
    rows = jb.Dataset(X, rate * exposure, sample_weight=rng.random(300) > 0.1, data={"exposure": exposure})
    model = jb.train(
        claims, rows.take(np.arange(200)), eval_set=rows.take(np.arange(200, 250)), subsample=0.5, n_estimators=500
    )
    seen = rows.targets.row_ids[:200]
    np.testing.assert_allclose(np.exp(model.predict(X[seen])), rate[seen], rtol=1e-4)
    assert jb.train(claims, [[0], [0]], [2, 20], data={"exposure": [1, 10]}, n_estimators=0).intercept == pytest.approx(
        np.log(2)
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "takes 'exposure', which is not in data"),
        ({"data": {"exposre": [1, 1]}}, "Did you mean 'exposure'"),
        ({"data": {"exposure": [1, np.nan]}}, r"data\['exposure'\] must be finite, but row 1"),
        ({"data": {"exposure": [1]}}, "has 1 rows but 2"),
        ({"data": {"exposure": [1, 1]}, "eval_set": ([[0]], [1])}, "eval_set as a jb.Dataset"),
    ],
)
def test_a_missing_or_misspelt_column_is_an_error(arguments, message):
    with pytest.raises(ValueError, match=message):
        jb.train(claims, [[0], [1]], [1, 2], **arguments)


def test_y_may_have_several_columns():
    X, y = regression()
    interval = jb.train(lambda y, f: (y.mean() - f) ** 2 / 2, X, np.column_stack([y - 1, y + 1]), n_estimators=5)
    np.testing.assert_allclose(interval.predict(X), jb.train(half_squared, X, y, n_estimators=5).predict(X), atol=1e-9)


@constant_table
@pytest.mark.parametrize(("hessian", "expected"), [("full", [1, 0]), ("diagonal", [1, 0.5])])
def test_one_newton_step_on_a_quadratic_form(hessian, expected):
    loss = jb.Loss(lambda y, f: (y - f) @ jnp.array([[2, 1], [1, 2]]) @ (y - f) / 2, n_outputs=2)
    model = jb.train(loss, [[0]], [[1, 0]], method="newton", intercept=0, hessian=hessian, **SHARED, **ONE_STEP)
    np.testing.assert_allclose(model.predict([[0]])[0], expected, atol=1e-12)


@pytest.mark.parametrize("method", ["auto", "newton"])
def test_a_singular_hessian_stays_finite(method):
    X, y = np.arange(6.0)[:, None], [0, 0, 1, 1, 2, 2]
    model = jb.train(
        jb.losses.softmax(3), X, y, method=method, hessian="full", n_estimators=500, **SHARED, **UNREGULARISED
    )
    np.testing.assert_allclose(model.predict(X), np.eye(3)[y], atol=1e-6)


def test_an_indefinite_hessian_still_descends():
    X, rows = CASES["gaussian"].sample()
    losses = jb.train(jb.losses.gaussian(), X, **rows, hessian="full", n_estimators=100, **SHARED).history["train_loss"]
    assert np.all(np.diff(losses) <= 0)
    assert losses[-1] < losses[0] - 0.5


def test_a_tree_per_output_equals_separate_fits_at_any_scale():
    X, y = regression()
    Y = np.column_stack([y, 1e6 * X[:, 3] ** 2])
    joint = jb.train(jb.losses.multi_squared(2), X, Y, n_estimators=10).predict(X)
    for output in range(2):
        np.testing.assert_allclose(
            joint[:, output], jb.train(half_squared, X, Y[:, output], n_estimators=10).predict(X), rtol=1e-7
        )


@pytest.mark.parametrize(
    "chosen", [{}, SHARED, SHARED | {"hessian": "full"}, {"method": "mart"}, {"method": "gradient"}]
)
def test_softmax_learns_under_every_strategy(chosen):
    X, y = classification(1000, 5)
    model = jb.train(jb.losses.softmax(5), X, y, n_estimators=40, learning_rate=0.3, **chosen)
    assert len(model.trees) == (40 if "multi_strategy" in chosen else 200)
    np.testing.assert_allclose(model.predict(X).sum(axis=1), 1)
    assert -np.log(model.predict(X)[np.arange(1000), y]).mean() == pytest.approx(model.history["train_loss"][-1])
    assert model.history["train_loss"][-1] < 0.5


def test_the_vector_intercept_has_the_class_shares():
    model = jb.train(jb.losses.softmax(4), np.zeros((100, 1)), np.repeat(range(4), [1, 9, 30, 60]), n_estimators=0)
    np.testing.assert_allclose(model.predict([[0]])[0], [0.01, 0.09, 0.3, 0.6], rtol=1e-7)


def test_the_diagonal_holds_no_matrix_per_row():
    rows = jax.vmap(lambda f: autodiff.diagonal(jax.nn.logsumexp, f))
    used = jax.jit(rows).lower(jnp.zeros((256, 200))).compile().memory_analysis().temp_size_in_bytes
    assert used < 256 * 200 * 200 * 4 / 10


def test_a_gaussian_scales_with_y_and_finds_the_spread(rng):
    X = rng.uniform(-1, 1, (4000, 2))
    y = X[:, 0] + np.where(X[:, 1] > 0, 1, 0.2) * rng.normal(size=4000)
    small, large = (
        jb.train(jb.losses.gaussian(), X, factor * y, max_depth=2, n_estimators=200).predict(X) for factor in (1, 1000)
    )
    np.testing.assert_allclose(large, 1000 * small, rtol=1e-5, atol=1e-3)
    np.testing.assert_allclose([small[X[:, 1] > 0, 1].mean(), small[X[:, 1] < 0, 1].mean()], [1, 0.2], rtol=0.1)


def test_a_group_with_constant_y_keeps_a_positive_deviation(rng):
    X, y = two_groups([3.0] * 100, rng.normal(size=100))
    (mean, deviation), other = jb.train(jb.losses.gaussian(), X, y, n_estimators=2000).predict([[0], [1]])
    assert mean == pytest.approx(3)
    assert 0 < deviation < 0.01
    np.testing.assert_allclose(other, [y[100:].mean(), y[100:].std()], atol=0.05)


def test_quantiles_do_not_cross_and_cover_their_share():
    (X, rows), levels = CASES["multi_quantile"].sample(40_000), [0.2, 0.25, 0.9]
    quantiles = jb.train(jb.losses.multi_quantile(levels), X[:20_000], rows["y"][:20_000], n_estimators=100).predict(X)
    assert np.all(np.diff(quantiles) >= 0)
    for covered in np.split(rows["y"][:, None] <= quantiles, 2):  # the training rows, and then new ones
        np.testing.assert_allclose(covered.mean(axis=0), levels, atol=0.04)


LIKELIHOODS = {
    "gaussian": lambda y, p, **_: stats.norm.logpdf(y, *p.T),
    "laplace": lambda y, p, **_: stats.laplace.logpdf(y, *p.T),
    "student_t": lambda y, p, **_: stats.t.logpdf(y, 4, *p.T),
    "ordinal": lambda y, p, **_: np.log(p[np.arange(len(y)), y]),
    "negative_binomial": lambda y, p, log_dispersion: stats.nbinom.logpmf(
        y, np.exp(-log_dispersion), 1 / (1 + p * np.exp(log_dispersion))
    ),
    "zero_inflated_poisson": lambda y, p: np.log(p[:, 1] * (y == 0) + (1 - p[:, 1]) * stats.poisson.pmf(y, p[:, 0])),
    "lognormal_aft": lambda y, p, event, log_scale: censored(stats.lognorm(np.exp(log_scale), scale=p), y, event),
    "weibull_aft": lambda y, p, event, log_scale: censored(stats.weibull_min(np.exp(-log_scale), scale=p), y, event),
    "cox": lambda y, p, event: event * np.log(p / ((y >= y[:, None]) @ p)),
}


def censored(distribution, y, event):
    return np.where(event, distribution.logpdf(y), distribution.logsf(y))


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_predictions_are_the_parameters_of_the_likelihood(name):
    X, rows = CASES[name].sample()
    model = jb.train(CASES[name].loss, X, **rows, n_estimators=10)
    likelihood = LIKELIHOODS[name](rows["y"], model.predict(X), **rows.get("data", {}), **model.params)
    assert model.history["train_loss"][-1] == pytest.approx(-likelihood.mean(), rel=1e-10)


def top_down_likelihood(y, f):
    ordered = f[jnp.argsort(y)[::-1]]
    return jnp.sum(jnp.log(jnp.cumsum(jnp.exp(ordered)[::-1])[::-1]) - ordered)


GROUP_LOSSES = {
    "pairs": jb.losses.pairwise_logistic().fn,
    "list": jb.losses.listwise_softmax().fn,
    "sorted": top_down_likelihood,
    "moments": lambda y, f: (y.mean() - f.mean()) ** 2 + jnp.var(f) + (f @ y) ** 2,
    "size": lambda y, f: jnp.triu((f[:, None] - f) ** 2).sum() / (y.size * (y.size - 1) + 1),
    "ends": lambda y, f: f[0] * f[-1] + f[jnp.argmax(y)] ** 2 + f.max() ** 2 + f[jnp.arange(y.size) + 1].sum() ** 2,
    "len": lambda y, f: jnp.sum(f**2) ** 2 / len(y),
    "neighbours": lambda y, f: jnp.sum(jnp.diff(f) ** 2) + f.sum(),
}


@pytest.mark.parametrize("name", GROUP_LOSSES)
def test_group_derivatives_equal_jax_hessian(name):
    fn, sizes = GROUP_LOSSES[name], [1, 2, 3, 5, 11]
    exact = jax.jit(lambda y, f: (jax.grad(fn, 1)(y, f), jnp.diag(jax.hessian(fn, 1)(y, f))))

    @settings(max_examples=5)
    @given(seed=seeds)
    def check(seed):
        rng = np.random.default_rng(seed)
        groups = rng.permutation(np.repeat(list("abcde"), sizes))
        y, f = rng.integers(4, size=22).astype(float), rng.normal(size=22)
        ours = np.array(jb.derivatives(jb.Loss(fn, scope="group"), y, f, groups=groups))
        with jax.enable_x64(True):
            for rows in (groups == label for label in "abcde"):
                np.testing.assert_allclose(ours[:, rows], exact(y[rows], f[rows]), atol=1e-10)

    check()


@pytest.mark.parametrize("scope", ["row", "batch"])
@settings(max_examples=15)
@given(seed=seeds, n_outputs=st.sampled_from([2, 6]))
def test_vector_derivatives_equal_jax_hessian(scope, seed, n_outputs):
    def fn(y, f):
        return jax.nn.logsumexp(f * y) + jnp.sin(f).sum() ** 2

    y, f = np.random.default_rng(seed).normal(size=(2, 5, n_outputs))
    total = (lambda f: fn(y, f)) if scope == "batch" else (lambda f: jax.vmap(fn)(y, f).sum())
    g, h = jb.derivatives(jb.Loss(fn, n_outputs=n_outputs, scope=scope), y, f)
    with jax.enable_x64(True):
        np.testing.assert_allclose(g, jax.grad(total)(f), atol=1e-10)
        np.testing.assert_allclose(h, np.einsum("ikik->ik", jax.hessian(total)(f)), atol=1e-10)


def test_many_group_sizes_compile_few_programs(rng, monkeypatch):
    monkeypatch.setattr(compiling, "_programs", type(compiling._programs)())
    groups = rng.permutation(np.repeat(np.arange(120), np.arange(1, 121)))
    X, y = classification(len(groups), 3)
    jb.train(jb.losses.listwise_softmax(), X, y, groups=groups, n_estimators=3, method="newton")
    assert len(compiling._programs) <= 5


def test_a_separable_group_loss_equals_the_row_loss(rng):
    (X, y), groups = regression(), rng.integers(40, size=400)
    chosen = {"sample_weight": rng.uniform(0.5, 2, 40)[groups], "n_estimators": 10, "subsample": 0.8}
    grouped = jb.train(jb.Loss(lambda y, f: half_squared(y, f).sum(), scope="group"), X, y, groups=groups, **chosen)
    by_row = jb.train(half_squared, X, y, **chosen)
    np.testing.assert_allclose(grouped.predict(X), by_row.predict(X), atol=1e-9)
    np.testing.assert_allclose(grouped.history["train_loss"], by_row.history["train_loss"])


@pytest.mark.parametrize("strength", [1e3, 1e5])
def test_a_strong_penalty_across_rows_descends_in_every_round(strength):
    def fair(y, f, member):
        p = jax.nn.sigmoid(f)
        gap = jnp.mean(p, where=member) - jnp.mean(p, where=~member)
        return jnp.sum(jnp.logaddexp(0, f) - y * f) + strength * gap**2

    X, y = classification(1000)
    model = jb.train(jb.Loss(fair, scope="batch", link="logit"), X, y, data={"member": X[:, 0] > 0}, n_estimators=100)
    assert np.all(np.diff(model.history["train_loss"]) < 0)
    p = model.predict(X)
    assert p[X[:, 0] > 0].mean() - p[X[:, 0] < 0].mean() < 600 / strength
    assert model.history["train_loss"][-1] < np.log(2) - 0.01


@pytest.mark.parametrize(
    ("loss", "arguments", "message"),
    [
        (jb.losses.listwise_softmax(), {}, "needs groups"),
        (jb.losses.listwise_softmax(), {"groups": [2, 2]}, "not the groups' sizes"),
        (jb.losses.listwise_softmax(), {"groups": ["a", "a", None, "b"]}, "groups must not be missing, but row 2"),
        (
            jb.losses.listwise_softmax(),
            {"groups": [0, 0, 1, 1], "sample_weight": [1, 1, 1, 2]},
            "equal within one, but row 3",
        ),
        (jb.Loss(lambda y, f: jnp.var(y - f), scope="batch"), {"sample_weight": [1, 2, 1, 1]}, "whole batch"),
        (jb.losses.cox(), {"data": {"event": [1] * 4}, "method": "mart"}, "cannot be minimised one by one"),
        (jb.losses.softmax(3), {"hessian": "full"}, "Add multi_strategy"),
        (jb.losses.softmax(3), {"method": "discrete_error"}, "one output"),
        (jb.losses.softmax(3), {"offset": [0, 1, 2, 3]}, "offset has 1 columns but there are 3 outputs"),
        (jb.losses.multi_squared(2), {}, "y must have 2 columns"),
    ],
)
def test_what_has_no_meaning_is_refused(loss, arguments, message):
    with pytest.raises(ValueError, match=message):
        jb.train(loss, np.arange(4.0)[:, None], [0, 1, 2, 1], **arguments)


def test_parameters_are_fitted_with_the_intercept():
    loss = jb.Loss(lambda y, f, log_sd: ((y - f) / jnp.exp(log_sd)) ** 2 / 2 + log_sd, params={"log_sd": 0})
    for scale in (1e-6, 1, 1e6):
        X, y = regression()
        model = jb.train(loss, X, scale * y, n_estimators=0)
        assert (model.intercept / scale, np.exp(model.params["log_sd"]) / scale) == pytest.approx(
            (y.mean(), y.std()), rel=1e-6
        )


def test_a_dispersion_is_recovered(rng):
    X = rng.uniform(-1, 1, (20_000, 2))
    y = rng.negative_binomial(4, 4 / (4 + np.exp(2 + X[:, 0])))
    model = jb.train(jb.losses.negative_binomial(), X, y, max_depth=2, n_estimators=100)
    assert np.exp(model.params["log_dispersion"]) == pytest.approx(0.25, rel=0.1)


def test_parameters_roll_back_with_early_stopping_and_resume():
    (X, rows), (X_val, held_out) = CASES["ordinal"].sample(), CASES["ordinal"].sample(seed=1)
    loss, rows = CASES["ordinal"].loss, rows | {"method": "newton"}
    stopped = jb.train(loss, X, **rows, eval_set=(X_val, held_out["y"]), early_stopping_rounds=10, n_estimators=500)
    short = jb.train(loss, X, **rows, n_estimators=stopped.best_iteration + 1)
    assert np.array_equal(stopped.params["cuts"], short.params["cuts"])
    assert np.array_equal(stopped.predict(X), short.predict(X))
    assert_same_model(jb.train(loss, X, **rows, init_model=stopped, n_estimators=10), stopped)


def test_a_group_loss_can_learn_parameters(rng):
    (X, y), groups = regression(), rng.integers(40, size=400)
    loss = jb.Loss(lambda y, f, slope, x: jnp.sum((y - f - slope * x) ** 2), scope="group", params={"slope": 0})
    x = rng.normal(size=400)
    assert jb.train(loss, X, y + 3 * x, data={"x": x}, groups=groups, n_estimators=100).params[
        "slope"
    ] == pytest.approx(3, abs=0.1)


@pytest.mark.parametrize("event", [[1, 2, 1], [1, -1, 1], [1, 0.5, 0]])
@pytest.mark.parametrize("loss", [jb.losses.cox(), jb.losses.weibull_aft(), jb.losses.lognormal_aft()], ids=str)
def test_an_event_must_be_zero_or_one(loss, event):
    with pytest.raises(ValueError, match=r"data\['event'\] must be 0 or 1.*row 1"):
        jb.train(loss, [[0], [1], [2]], [1, 2, 3], data={"event": event}, n_estimators=100)


def test_any_loss_may_state_its_columns_domains():
    loss, table = jb.Loss(claims, domains={"exposure": "positive"}), [[0], [1]]
    held_out = jb.Dataset(table, [1, 2], data={"exposure": [1, 0]})
    with pytest.raises(ValueError, match=r"eval_set's data\['exposure'\] must be positive.*row 1"):
        jb.train(loss, table, [1, 2], data={"exposure": [1, 1]}, eval_set=held_out, n_estimators=100)
    with pytest.raises(ValueError, match="Did you mean 'exposure'"):
        jb.train(
            jb.Loss(claims, domains={"exposre": "positive"}), table, [1, 2], data={"exposure": [1, 1]}, n_estimators=100
        )


@pytest.mark.parametrize(
    ("fn", "scope", "count"),
    [
        (lambda y, f: (y - f[0]) ** 2 + f[1] ** 2, "row", 2),
        (lambda y, f: (lambda a, b, c: a * b * c)(*f), "row", 3),
        (lambda y, f: jnp.sum((y - f[:, 0]) ** 2), "batch", 2),
    ],
)
def test_a_forgotten_n_outputs_is_named(fn, scope, count):
    with pytest.raises(TypeError, match=f"n_outputs={count}"):
        jb.train(jb.Loss(fn, scope=scope), *regression(), n_estimators=100)


@jax.custom_vjp
def exp_calling_itself(x):
    return jnp.exp(x)


exp_calling_itself.defvjp(lambda x: (exp_calling_itself(x),) * 2, lambda level, cotangent: (level * cotangent,))


def exp_by_odeint(x):
    return odeint(lambda state, _, rate: rate * state, jnp.ones_like(x), jnp.arange(2.0), x, rtol=1e-10, atol=1e-10)[1]


@pytest.mark.parametrize(
    ("exp", "n_outputs", "scope", "chosen"),
    [
        (exp_by_odeint, 1, "row", {}),
        (exp_calling_itself, 1, "row", {"method": "mart"}),
        (exp_calling_itself, 1, "batch", {}),
        (exp_calling_itself, 6, "row", {}),
        (exp_calling_itself, 2, "row", SHARED | {"hessian": "full"}),
    ],
)
def test_a_loss_that_only_reverse_mode_can_differentiate_works(exp, n_outputs, scope, chosen):
    X, y = regression(100)
    ours, expected = (
        jb.taylor_report(
            jb.Loss(lambda y, f, exp=each: jnp.sum(exp(f) - y * f), n_outputs=n_outputs, scope=scope),
            X,
            np.exp(y / 3),
            n_estimators=2,
            max_depth=2,
            **chosen,
        )
        for each in (exp, jnp.exp)
    )
    for name in ("true", "first", "second", "third"):
        np.testing.assert_allclose(ours[name], expected[name], rtol=1e-5)
