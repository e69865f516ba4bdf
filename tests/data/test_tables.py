"""Data frames, categories, sparse matrices and odd columns."""

import copy
import datetime
import decimal
import tracemalloc
import uuid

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
    weighted = jb.train(
        half_squared, frame, y, sample_weight=np.arange(100) >= 10, max_bin=16, subsample=0.8, n_estimators=100
    )
    assert_same_model(weighted, jb.train(half_squared, frame[10:], y[10:], max_bin=16, subsample=0.8, n_estimators=100))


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
        jb.train(half_squared, table[:3000], y[:3000], eval_set=(table[3000:], y[3000:]), n_estimators=100).history[
            "eval_loss"
        ][-1]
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
    with pytest.raises(ValueError, match="cells.*the limit is"):
        memorise(sparse.csr_array((10**5, 10**6)), np.zeros(10**5))
    with pytest.raises(ValueError, match="n_outputs must be an integer from 1 to 1,000"):
        jb.losses.softmax(5000)
    with pytest.raises(ValueError, match="histogram.*the limit is 1 GiB"):
        jb.fit_tree(np.tile(np.arange(2000.0), (100, 1)).T, np.ones((2000, 500)), np.ones((2000, 500)), max_bin=None)


DAYS = pd.to_datetime(["2020-01-01", "2020-01-02", "2020-01-03"])
IN_OSLO = DAYS.tz_localize("Europe/Oslo")


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        (DAYS, [[day, 0] for day in DAYS.to_numpy().astype("M8[D]")]),
        (DAYS, [[day.date(), 0.0] for day in DAYS]),
        (DAYS, pd.DataFrame({"t": DAYS.as_unit("ns"), "k": 0}).to_numpy()),
        (DAYS, pd.DataFrame({"t": DAYS.to_period("D"), "k": 0})),
        (IN_OSLO, pd.DataFrame({"t": IN_OSLO.tz_convert("Asia/Tokyo"), "k": 0})),
        (IN_OSLO, [[day.to_pydatetime(), 0] for day in IN_OSLO.tz_convert("America/Lima")]),
        (DAYS - DAYS[0], [[np.timedelta64(days, "D"), 0] for days in range(3)]),
        (DAYS - DAYS[0], [[datetime.timedelta(days), 0] for days in range(3)]),
        (pd.Categorical(DAYS), pd.DataFrame({"t": pd.Categorical(DAYS.date), "k": 0})),
        (pd.Categorical(IN_OSLO), pd.DataFrame({"t": pd.Categorical(IN_OSLO.tz_convert("Asia/Tokyo")), "k": 0})),
    ],
)
def test_a_time_in_another_form_is_the_same_instant(trained, given):
    model = memorise(pd.DataFrame({"t": trained, "k": 0}), [1, 2, 3])
    np.testing.assert_allclose(model.predict(given), [1, 2, 3])
    assert np.isfinite(model.predict([[None, 0]])).all()


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        (IN_OSLO, DAYS),
        (DAYS, IN_OSLO),
        (pd.Categorical(DAYS), pd.Categorical(IN_OSLO)),
        (DAYS, DAYS.as_unit("ns").asi8),
        (DAYS, DAYS - DAYS[0]),
        ([1, 2, 3], DAYS),
    ],
)
def test_a_time_that_would_be_another_instant_is_refused(trained, given, tmp_path):
    memorise(pd.DataFrame({"t": trained}), [1, 2, 3]).save(tmp_path / "model.json")
    for table in (pd.DataFrame({"t": given}), pd.DataFrame({"t": given}).to_numpy()):
        with pytest.raises(ValueError, match="'t' of X held .* in training, but now holds"):
            jb.load(tmp_path / "model.json").predict(table)


@pytest.mark.parametrize("types", [(np.float64, np.float32), (np.float32, np.float64), (np.float64, np.float16)])
def test_categories_are_matched_in_another_precision(types):
    trained, given = (np.array([[0.1], [0.2], [0.3], [np.nan]], dtype) for dtype in types)
    model = memorise(trained, [1, 2, 3, 4], categorical_features=[0])
    for table in (given, given.astype(types[1]).tolist() if types[1] != np.float16 else given, pd.DataFrame(given)):
        np.testing.assert_allclose(model.predict(table), [1, 2, 3, 4])
    np.testing.assert_allclose(model.predict([[0.10001]]), [4])


def test_categories_that_float32_merges_are_refused():
    X = np.array([[2**24], [2**24 + 1]])
    with pytest.raises(ValueError, match="rounded to float32"):
        memorise(X, [0, 1], categorical_features=[0]).predict(X.astype(np.float32))


ODD_CELLS = [[np.zeros(2), np.ones(2)], [np.zeros(1), np.ones(1)], [[0], [1]], [{"a": 0}, {"a": 1}], ["a", [1]]]


@pytest.mark.parametrize("cells", ODD_CELLS)
def test_a_column_of_containers_is_refused_unless_it_is_unused(cells):
    X = pd.DataFrame({"x": [0, 1]})
    with pytest.raises(ValueError, match="'odd' of X holds (ndarray|list|dict) objects"):
        memorise(X.assign(odd=cells), [0, 1])
    model = memorise(X, [0, 1], eval_set=jb.Dataset(X.assign(odd=cells), [0, 1]))
    for table in (X.assign(odd=cells), pl.DataFrame({"odd": [[0], [1]], "x": [0, 1]})):
        np.testing.assert_allclose(model.predict(table), [0, 1])


TEXT = ["b", None, "a"]


@pytest.mark.parametrize(
    "column",
    [
        pd.Series([datetime.timedelta(2), None, datetime.timedelta(1)], dtype=object),
        pd.Series([datetime.time(9), None, datetime.time(8, 59)]),
        pd.Series(pd.PeriodIndex(["2020-02", None, "2020-01"], freq="M")),
        pd.Series([uuid.UUID(int=5), None, uuid.UUID(int=6)]),
        pd.Series([b"\xff", None, b"1"]),
        pd.Series(TEXT, dtype=pd.ArrowDtype(pa.string_view())),
        pa.array(TEXT, pa.string_view()),
        pa.array([b"b", None, b"a"]),
        pa.array([datetime.time(9), None, datetime.time(8)]),
        pl.Series([datetime.time(9), None, datetime.time(8)]),
        pl.Series([5, None, 2**70], dtype=pl.Int128),
        pl.Series([b"b", None, b"a"]),
        pl.Series(TEXT, dtype=pl.Categorical),
    ],
    ids=lambda column: str(getattr(column, "dtype", None) or column.type),
)
def test_columns_with_a_plain_meaning_are_read(column, tmp_path):
    make = (
        pd.DataFrame if isinstance(column, pd.Series) else pl.DataFrame if isinstance(column, pl.Series) else pa.table
    )
    memorise(X := make({"c": column}), [1, 2, 3]).save(tmp_path / "model.json")
    np.testing.assert_allclose(jb.load(tmp_path / "model.json").predict(X), [1, 2, 3])


@pytest.mark.parametrize("argument", ["y", "sample_weight", "offset", "groups"])
def test_a_gap_in_a_nullable_array_is_named(argument):
    with pytest.raises(ValueError, match=f"{argument} must .* but row 1"):
        jb.train(half_squared, [[0], [1]], **{"y": [0, 1], argument: pd.array([1, None], "Int64")})


@pytest.mark.parametrize("make", [np.array, np.asfortranarray, sparse.csr_array, pd.DataFrame, np.ndarray.tolist])
def test_a_dataset_whose_table_has_changed_is_refused(make):
    X, y = regression()
    rows = jb.Dataset(table := make(X), y)
    assert_same_model(*(jb.train(half_squared, rows, n_estimators=2) for _ in range(2)))
    cells = table.data if sparse.issparse(table) else table.iloc if isinstance(table, pd.DataFrame) else table
    cells[399] = 10 * cells[399] if not isinstance(table, list) else [0] * 5
    for use in (
        lambda: jb.train(half_squared, rows, n_estimators=100),
        lambda: jb.train(half_squared, X, y, eval_set=rows, n_estimators=100),
        lambda: rows.take(np.arange(9)),
    ):
        with pytest.raises(ValueError, match="X has changed.*new jb.Dataset"):
            use()


def test_a_copied_dataset_has_not_changed():
    X, y = regression()
    assert (
        jb.train(half_squared, copy.deepcopy(jb.Dataset(np.asfortranarray(X)[:99], y[:99])), n_estimators=100).n_rounds
        == 100
    )


def test_large_whole_labels_are_matched_through_float32():
    X = np.array([[20_000_001], [30_000_001]])
    for trained, later in ((X.astype(np.float32), X), (X, X.astype(np.float32).astype(float))):
        np.testing.assert_allclose(memorise(trained, [1, 2], categorical_features=[0]).predict(later), [1, 2])


def test_a_column_added_to_a_frame_does_not_spoil_its_dataset():
    X, y = regression()
    rows = jb.Dataset(frame := pd.DataFrame(X), y)
    frame["prediction"] = jb.train(half_squared, rows, n_estimators=2).predict(frame)
    assert jb.train(half_squared, rows, n_estimators=2).schema.n_columns == 5


@pytest.mark.parametrize(
    "use",
    [
        lambda X, y, shuffled: jb.train(half_squared, X, shuffled, n_estimators=100),
        lambda X, y, shuffled: jb.train(half_squared, X.to_numpy(), y, sample_weight=shuffled, n_estimators=100),
        lambda X, y, shuffled: jb.train(half_squared, X, y, eval_set=(X, shuffled), n_estimators=100),
        lambda X, y, shuffled: jb.Dataset(X, y, offset=shuffled),
        lambda X, y, shuffled: jb.Dataset(X, y, groups=shuffled),
        lambda X, y, shuffled: jb.Dataset(X, y, data=shuffled.to_frame("z")),
        lambda X, y, shuffled: jb.fit_tree(X, shuffled, y),
        lambda X, y, shuffled: jb.mean_loss(half_squared, y, shuffled),
        lambda X, y, shuffled: memorise(X, y).predict(X, offset=shuffled),
        lambda X, y, shuffled: jb.JaxBoostClassifier(n_estimators=100).fit(X, shuffled),
        lambda X, y, shuffled: jb.JaxBoostClassifier(n_estimators=100).fit(X, y, eval_set=(X, shuffled)),
        lambda X, y, shuffled: jb.AdaBoostClassifier().fit(X, shuffled),
        lambda X, y, shuffled: jb.JaxBoostRegressor(n_estimators=1).fit(X, y).score(X, shuffled),
    ],
)
def test_pandas_rows_in_another_order_are_refused(use):
    X = pd.DataFrame({"x": np.arange(20.0)}, index=np.arange(20) * 2)
    y = pd.Series(1 + (X["x"] > 9), X.index)
    with pytest.raises(ValueError, match="same index labels in different orders"):
        use(X, y, y[::-1])
    use(X, y, y.reset_index(drop=True))


@pytest.mark.parametrize(
    ("by_name", "by_position"),
    [
        ({"monotone_constraints": {1: -1}}, {"monotone_constraints": {0: -1}}),
        ({"monotone_constraints": [-1, 0, 0]}, {"monotone_constraints": {0: -1}}),
        ({"interaction_constraints": [[1, 3], [2]]}, {"interaction_constraints": [[0, 2], [1]]}),
        ({"categorical_features": [1]}, {"categorical_features": [0]}),
    ],
)
def test_an_integer_name_wins_over_a_position(by_name, by_position):
    X, y = regression(n_columns=3)
    expected = jb.train(half_squared, X.round(), y, n_estimators=5, **by_position).predict(X.round())
    for names, chosen in (([1, 2, 3], by_name), (["1", "2", "3"], by_position)):
        frame = pd.DataFrame(X.round(), columns=names)
        assert np.array_equal(jb.train(half_squared, frame, y, n_estimators=5, **chosen).predict(frame), expected)
    with pytest.raises(ValueError, match="holds 0, which is not the name"):
        jb.train(
            half_squared, pd.DataFrame(X, columns=[1, 2, 3]), y, interaction_constraints=[[0], [1, 2]], n_estimators=100
        )


def test_a_dataset_in_place_of_a_table_is_explained():
    X, y = regression()
    for use in (memorise(X, y).predict, lambda rows: jb.fit_tree(rows, y, y), lambda rows: jb.Dataset(rows, y)):
        with pytest.raises(TypeError, match="not Dataset. Pass the table itself"):
            use(jb.Dataset(X, y))
