"""Properties that every built-in loss must have."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from catalogue_cases import CASES, Case
from examples import assert_same_model, classification, log_loss
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxboost as jb

each_loss = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def total(case: Case, f, rows, params=None):
    return len(f) * jb.mean_loss(case.loss, f=f, params=params, **rows)


def test_every_loss_has_a_case():
    assert set(CASES) == set(jb.losses.__all__)


@each_loss
@settings(max_examples=5)
@given(seed=st.integers(0, 2**32))
def test_derivatives_match_finite_differences(case, seed):
    _, rows = case.sample(12, seed)
    rng, step = np.random.default_rng(seed), 1e-5
    f = rng.normal(size=(12, case.loss.n_outputs)).squeeze()
    g, h = jb.derivatives(case.loss, f=f, **rows)
    entry = rng.integers(f.size)
    nudge = step * (np.arange(f.size) == entry).reshape(f.shape)
    assert g.flat[entry] == pytest.approx(
        (total(case, f + nudge, rows) - total(case, f - nudge, rows)) / (2 * step), rel=1e-5, abs=1e-6
    )
    above, below = (jb.derivatives(case.loss, f=f + side * nudge, **rows)[0].flat[entry] for side in (1, -1))
    assert h.flat[entry] == pytest.approx((above - below) / (2 * step), rel=1e-5, abs=1e-6)


@each_loss
def test_finite_at_zero_and_in_the_tails(case):
    _, rows = case.sample(12)
    bounded_growth = case.loss.link in ("identity", "logit", "ordinal", "sorted")
    for size in (0, 40, 100, *([1e3, 1e8] if bounded_growth else [])):
        f = size * np.random.default_rng(0).choice([-1.0, 1.0], (12, case.loss.n_outputs)).squeeze()
        assert np.isfinite([*np.ravel(jb.derivatives(case.loss, f=f, **rows)), total(case, f, rows)]).all(), size


def test_a_mixture_starts_apart_and_ahead_of_one_normal():
    """Its start is kept near where the components part, and so away from a degenerate minimum."""
    X, rows = CASES["normal_mixture"].sample()
    mixture, single = (
        total(case, jb.train(case.loss, X, **rows, n_estimators=0).predict(X, raw=True), rows)
        for case in (CASES["normal_mixture"], CASES["gaussian"])
    )
    assert mixture < single - 1


@pytest.mark.parametrize("name", [name for name in CASES if name != "normal_mixture"])
def test_no_nearby_constant_beats_the_intercept(name):
    X, rows = (case := CASES[name]).sample()
    model = jb.train(case.loss, X, **rows, n_estimators=0)
    f = model.predict(X, raw=True)
    least = total(case, f, rows, model.params)
    for move in np.random.default_rng(0).normal(size=(6, case.loss.n_outputs)) * np.logspace(-5, 0, 6)[:, None]:
        assert min(
            total(case, f + move, rows, model.params), total(case, f - move, rows, model.params)
        ) >= least - 1e-9 * abs(least)


@each_loss
@pytest.mark.parametrize("rate", [0.1, 1.5])
def test_training_loss_never_rises(case, rate):
    X, rows = case.sample()
    losses = jb.train(case.loss, X, **rows, n_estimators=25, learning_rate=rate).history["train_loss"]
    has_jumps = case is CASES["lambdarank"]  # where two rows swap places, and `auto` then follows the slope
    assert has_jumps or np.all(np.diff(losses) <= 0)
    assert losses[-1] < losses[0]


@each_loss
def test_the_scale_of_the_loss_and_of_the_weights_does_not_matter(case):
    X, rows = case.sample()
    loss, chosen = case.loss, {"n_estimators": 8, "max_depth": 3}
    plain = jb.train(loss, X, **rows, **chosen).predict(X, raw=True)
    for factor in (1e-9, 1e9):
        scaled = replace(loss, fn=lambda y, f, factor=factor, **named: factor * loss.fn(y, f, **named))
        np.testing.assert_allclose(jb.train(scaled, X, **rows, **chosen).predict(X, raw=True), plain, atol=1e-5)
    weighted = jb.train(loss, X, **rows, sample_weight=np.full(len(X), 1 / len(X)), **chosen)
    np.testing.assert_allclose(weighted.predict(X, raw=True), plain, atol=1e-5)


@each_loss
def test_losses_pickle(case):
    assert pickle.loads(pickle.dumps(case.loss)).name == case.loss.name


def test_a_hand_written_twin_gives_the_same_model():
    X, y = classification()
    twins = [jb.train(loss, X, y, n_estimators=30) for loss in (log_loss, jb.losses.logistic())]
    np.testing.assert_allclose(*(list(model.staged_predict(X, raw=True)) for model in twins), atol=1e-9)
    assert_same_model(
        *(jb.train(loss, X, X[:, 0], n_estimators=30) for loss in (lambda y, f: abs(y - f), jb.losses.absolute()))
    )


@pytest.mark.parametrize(
    ("loss", "y", "message"),
    [
        (jb.losses.exponential(), [1, 0], r"y must be -1 or \+1.*row 1 is 0"),
        (jb.losses.logistic(), [-1, 1], "y must be 0 or 1.*row 0 is -1"),
        (jb.losses.gamma(), [1, 0], "y must be positive"),
        (jb.losses.poisson(), [1, -2], "y must be nonnegative"),
        (jb.losses.softmax(3), [1, 3], "class numbers from 0 to 2"),
        (jb.losses.ordinal(3), [1, 0.5], "class numbers from 0 to 2"),
        (jb.losses.squared, [0, 1], "call it first"),
        (jb.losses.negative_binomial, [0, 1], "call it first"),
    ],
)
def test_labels_outside_the_domain_are_named(loss, y, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jb.train(loss, [[0], [1]], y, n_estimators=100)
