"""Data frames, categories, sparse matrices and odd columns."""

import datetime
import decimal
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from examples import ONE_STEP, assert_same_model, half_squared, regression
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import jaxboost as jb

LIBRARIES = {
    "pandas": pa.Table.to_pandas,
    "pandas on arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_arrow,
    "arrow": lambda table: table,
}


def memorise(X, y, **settings):
    return jb.train(half_squared, X, y, max_depth=None, **ONE_STEP | settings)


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        read_only,
        np.ndarray.tolist,
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        pd.DataFrame,
        pl.DataFrame,
        *(
            lambda X, dtype=dtype: X.astype(dtype)
            for dtype in (np.int8, np.uint64, np.float16, np.float32, ">f8", object)
        ),
        sparse.csr_matrix,
        sparse.csc_array,
        sparse.coo_array,
        sparse.lil_array,
    ],
)
def test_another_type_or_layout_gives_the_same_model(rng, convert):
    X, y = rng.poisson(0.7, (200, 4)).astype(float), rng.normal(size=200)
    plain = jb.train(half_squared, X, y, n_estimators=3)
    assert_same_model(jb.train(half_squared, convert(X), y[:, None], n_estimators=3), plain)
    assert np.array_equal(plain.predict(convert(X)), plain.predict(X))


def test_booleans_are_numbers(rng):
    X, y = rng.random((100, 3)) < 0.5, rng.normal(size=100)
    assert_same_model(memorise(X, y), memorise(X.astype(float), y))


def test_masked_entries_are_missing():
    X = np.ma.masked_array([[1], [1], [2]], [[0], [1], [0]])
    np.testing.assert_allclose(memorise(X, [0, 5, 1]).predict([[1], [np.nan]]), [0, 5], atol=1e-12)


def test_sparse_input_is_never_made_dense(rng):
    X = sparse.random_array((100_000, 500), density=0.01, rng=rng, format="csr")
    y = X[:, [0]].toarray()
    jb.train(half_squared, X[:999], y[:999], n_estimators=1).predict(X[:9])
    tracemalloc.start()
    jb.train(half_squared, X, y, n_estimators=2).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 100_000 * 500


def test_rows_of_zero_weight_leave_no_trace():
    X, y = regression(100)
    frame = pd.DataFrame(X).assign(label=["wild"] * 10 + ["a", "b"] * 45)
    frame.iloc[:10, :5], y[:10] = 1e30, -1e200
    weighted = jb.train(half_squared, frame, y, sample_weight=np.arange(100) >= 10, max_bin=16, subsample=0.8)
    assert_same_model(weighted, jb.train(half_squared, frame[10:], y[10:], max_bin=16, subsample=0.8))


def test_columns_are_matched_by_name():
    X, y = regression()
    frame = pd.DataFrame(X, columns=list("abcde"))
    model = jb.train(half_squared, frame, y, eval_set=(frame[list("edcba")], y), n_estimators=5)
    assert np.array_equal(model.predict(frame[list("edcba")].assign(extra="x")), model.predict(X))
    np.testing.assert_allclose(model.history["eval_loss"], model.history["train_loss"])
    with pytest.raises(ValueError, match=r"lacks the columns \['b'\]"):
        model.predict(frame.drop(columns="b"))


def test_categories_are_matched_by_label():
    model = memorise(pd.DataFrame({"c": pd.Categorical(["a", "b", None])}), [5, -5, 1])
    for column in (pd.Categorical(["a", "b", "new", None], ["new", "b", "a"]), ["a", "b", "new", np.nan]):
        np.testing.assert_allclose(model.predict(pd.DataFrame({"c": column})), [5, -5, 1, 1])
    np.testing.assert_allclose(model.predict([["b"], [None]]), [-5, 1])
    np.testing.assert_allclose(model.predict(pd.DataFrame({"c": [np.nan]})), [1])


def test_one_split_finds_the_best_set_of_categories(rng):
    labels, effects = rng.integers(300, size=20_000), rng.choice([-1.0, 1.0], 300)
    model = jb.train(half_squared, labels[:, None], effects[labels], categorical_features=[0], max_depth=1, **ONE_STEP)
    np.testing.assert_allclose(model.predict(np.arange(300)[:, None]), effects)


def test_a_column_of_many_meaningless_labels_does_little_harm(rng):
    X, y = regression(6000)
    frame = pd.DataFrame(X).assign(noise=rng.integers(1000, size=6000).astype(str))
    y += rng.normal(size=6000)
    plain, noisy = (
        jb.train(half_squared, table[:3000], y[:3000], eval_set=(table[3000:], y[3000:])).history["eval_loss"][-1]
        for table in (X, frame)
    )
    assert noisy < 1.03 * plain


COLUMNS = {
    pa.float64(): st.floats(allow_nan=False),
    pa.float32(): st.floats(allow_nan=False, width=32),
    pa.int64(): st.integers(-(2**63), 2**63 - 1) | st.integers(2**62, 2**62 + 3),
    pa.uint64(): st.integers(2**64 - 4, 2**64 - 1) | st.integers(0, 3),
    pa.int8(): st.integers(-128, 127),
    pa.bool_(): st.booleans(),
    pa.string(): st.text(max_size=2) | st.sampled_from(["nan", "None", "1", "1.0"]),
    pa.dictionary(pa.int32(), pa.string()): st.text("ab", max_size=2),
    pa.date32(): st.dates(datetime.date(1700, 1, 1), datetime.date(2200, 1, 1)),
    pa.timestamp("us"): st.datetimes(datetime.datetime(1900, 1, 1), datetime.datetime(2200, 1, 1)),
    pa.timestamp("ms", "UTC"): st.integers(0, 10**12),
    pa.duration("ms"): st.integers(-(10**9), 10**9),
    pa.decimal128(6, 2): st.integers(-999, 999).map(lambda cents: decimal.Decimal(cents) / 100),
}


@pytest.mark.filterwarnings("ignore::jaxboost.errors.FitWarning")
@pytest.mark.parametrize("kind", COLUMNS, ids=str)
@settings(max_examples=25)
@given(data=st.data())
def test_distinct_values_stay_distinct_in_every_library(kind, data):
    values = data.draw(st.lists(COLUMNS[kind] | st.none(), min_size=1, max_size=4, unique=True))
    table, y = pa.table({"odd": pa.array(values, kind), "constant": [0] * len(values)}), np.arange(len(values))
    # Plain pandas turns integers with gaps into floats before they reach us.
    frames = [
        convert(table)
        for name, convert in LIBRARIES.items()
        if name != "pandas" or None not in values or not pa.types.is_integer(kind)
    ]
    model = memorise(data.draw(st.sampled_from(frames)), y)
    for frame in frames:
        np.testing.assert_allclose(model.predict(frame), y, atol=1e-9)
        np.testing.assert_allclose(
            model.predict(frame[-1:] if not isinstance(frame, pa.Table) else frame.slice(len(y) - 1)), y[-1:], atol=1e-9
        )


@pytest.mark.parametrize("dtype", ["Int64", "Float32", "boolean", "string", "category", object])
def test_pandas_nullable_columns(dtype):
    X = pd.DataFrame({"x": pd.array([1, None, 0], "Int64").astype(dtype)})
    np.testing.assert_allclose(memorise(X, [1, 2, 3]).predict(X), [1, 2, 3])


def test_binned_intervals_are_categories():
    X = pd.DataFrame({"band": pd.cut([1, 5, 9], [0, 3, 6, 10])})
    np.testing.assert_allclose(memorise(X, [1, 9, 3]).predict(X[::-1]), [3, 9, 1])


@pytest.mark.parametrize(
    ("trained", "given", "message"),
    [
        (pd.DataFrame({"a": ["x", 1]}), None, "'a' of X mixes text and other values: row 0 is 'x' and row 1 is 1"),
        (pd.DataFrame([[0, 1], [1, 0]], columns=["a", "a"]), None, "rename those that repeat"),
        (pl.DataFrame({"a": [[1], [2]]}), None, "'a' of X has type List"),
        (np.array([[1j], [2]]), None, "Complex"),
        (pd.DataFrame({"a": [1, 2]}), pd.DataFrame({"a": ["1"]}), "'a' of X held numbers in training"),
        (pd.DataFrame({"a": ["1", "2"]}), pd.DataFrame({"a": [1]}), "'a' of X held labels like '1'"),
        (sparse.csr_array((2, 2**20 + 1)), None, "columns; the limit is"),
    ],
)
def test_tables_that_cannot_be_read_are_explained(trained, given, message):
    with pytest.raises(ValueError, match=message):
        memorise(trained, [0, 1]).predict(given)


def test_limits_are_refused():
    with pytest.raises(ValueError, match="70,000 categories; the limit is 65,535"):
        memorise(np.arange(70_000)[:, None], np.zeros(70_000), categorical_features=[0])
    with pytest.raises(ValueError, match="cells.*the limit is"):
        memorise(sparse.csr_array((10**5, 10**6)), np.zeros(10**5))
    with pytest.raises(ValueError, match="n_outputs must be an integer from 1 to 1,000"):
        jb.losses.softmax(5000)
    with pytest.raises(ValueError, match="histogram.*the limit is 1 GiB"):
        jb.fit_tree(np.tile(np.arange(2000.0), (100, 1)).T, np.ones((2000, 500)), np.ones((2000, 500)), max_bin=None)
