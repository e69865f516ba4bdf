import numpy as np
import pandas as pd
import pytest
from examples import ONE_STEP, assert_same_model, half_squared, regression
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import jaxboost as jb
from jaxboost.data import dataset
from jaxboost.data.quantiles import column_thresholds, threshold_finder
from jaxboost.data.tables import read_table
from jaxboost.settings import Settings


def test_thresholds_are_midpoints():
    np.testing.assert_array_equal(column_thresholds(np.array([4, 1, np.nan, 2, 1]), None, 256), [1.5, 3])


@given(st.lists(st.floats(allow_nan=False), min_size=2, max_size=20, unique=True))
def test_any_distinct_doubles_are_told_apart(values):
    X, y = np.array(values)[:, None], np.arange(len(values), dtype=float)
    np.testing.assert_allclose(jb.train(half_squared, X, y, max_depth=None, **ONE_STEP).predict(X), y, atol=1e-9)


@given(seed=st.integers(0, 2**32), max_bin=st.integers(2, 30))
def test_weights_act_as_repeats(seed, max_bin):
    rng = np.random.default_rng(seed)
    x, repeats = rng.integers(60, size=80).astype(float), rng.integers(1, 9, size=80)
    weighted = column_thresholds(x, repeats / 7, max_bin)
    np.testing.assert_array_equal(weighted, column_thresholds(np.repeat(x, repeats), None, max_bin))
    assert len(weighted) < max_bin


def test_bins_hold_equal_weight(rng):
    x, weights = rng.uniform(size=50_000), rng.uniform(size=50_000)
    thresholds = column_thresholds(x, weights * x, 10)
    np.testing.assert_allclose(thresholds, np.sqrt(np.arange(1, 10) / 10), atol=0.01)


def test_a_common_value_takes_one_bin(rng):
    x = np.concatenate([np.zeros(9000), rng.normal(size=1000)])
    assert len(column_thresholds(x, None, 64)) >= 62


def test_sampling_does_not_miss_a_rare_value():
    X = np.zeros((10**6, 8), bool)
    X[range(8), range(8)] = True
    find = threshold_finder(read_table(X), None, 256)
    assert [find(column).tolist() for column in range(8)] == [[0.5]] * 8


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("shape", "max_bin"), [((30_000, 150), 256), ((30_000, 150), None), ((250_000, 20), 16)])
def test_a_table_of_mostly_zeros_has_the_same_bins_in_any_form(rng, shape, max_bin, weighted):
    X = rng.normal(size=shape) * (rng.random(shape) < 0.01)
    X[:, 0], X[::7, 1], X[:, 2] = 0, np.where(rng.random(len(X[::7])) < 0.1, np.nan, 0), -np.abs(X[:, 2])
    weights, settings = rng.uniform(0.5, 2, len(X)) if weighted else None, Settings(max_bin=max_bin)
    halves = sparse.csr_array(X / 2)
    twice = sparse.csr_array((halves.data.repeat(2), halves.indices.repeat(2), 2 * halves.indptr), shape)
    plain, *others = (
        rows.binned(rows.schema(settings), settings)
        for rows in (jb.Dataset(form, X[:, 3], weights) for form in (pd.DataFrame(X), X, twice))
    )
    for other in others:
        np.testing.assert_array_equal(other.bins.edges, plain.bins.edges)
        np.testing.assert_array_equal(other.by_column, plain.by_column)
    assert twice.nnz == 2 * halves.nnz


def test_a_dataset_is_binned_once(monkeypatch):
    X, y = regression()
    calls, bin_table = [], dataset.bin_table
    monkeypatch.setattr(dataset, "bin_table", lambda *args: calls.append(args) or bin_table(*args))
    rows = jb.Dataset(X, y)
    models = [jb.train(loss, rows, n_estimators=3) for loss in (half_squared, lambda y, f: (y - f) ** 4)]
    assert len(calls) == 1
    assert_same_model(models[0], jb.train(half_squared, X, y, n_estimators=3))
    coarse = jb.train(half_squared, rows, n_estimators=3, max_bin=2).trees_table()
    assert len(set(coarse["threshold"][coarse["feature"] == 0])) == 1


def test_infinity_is_a_value_and_nan_is_not():
    X, y = np.array([[0], [1], [np.inf], [np.nan], [np.nan]]), np.array([0, 0, 0, 1, 1.0])
    np.testing.assert_allclose(jb.train(half_squared, X, y, **ONE_STEP).predict(X), y, atol=1e-12)


@pytest.mark.parametrize("value", [0, np.nan])
def test_a_useless_column_gives_the_mean_and_says_so(value):
    X = np.full((4, 1), value)
    with pytest.warns(jb.FitWarning, match="No tree found a split"):
        model = jb.train(half_squared, X, [0, 10, 20, 30], n_estimators=100)
    np.testing.assert_allclose(model.predict(X), 15)
