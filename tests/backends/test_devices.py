"""The JAX backend in one process, against the CPU backend."""

import gc
import pickle
import re
from pathlib import Path

import backend_cases
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from backend_cases import CASES, assert_equal_but_for_rounding, fit
from examples import assert_same_model, half_squared, log_loss, regression
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

import jaxboost as jb
from jaxboost.backends.xla.shards import Shards
from jaxboost.backends.xla.trees.rows import fill

on_devices = pytest.mark.parametrize("backend", [1, 4], ids=["1 device", "4 devices"], indirect=True)


@on_devices
@pytest.mark.parametrize("case", CASES)
def test_models_equal_the_cpu_backends(backend, case):
    assert_equal_but_for_rounding(fit(case, **backend), fit(case))


@settings(max_examples=40)
@given(seed=st.integers(0, 2**32), n_rows=st.integers(1, 200), n_outputs=st.sampled_from([1, 3]))
def test_the_same_derivatives_give_the_very_same_tree(seed, n_rows, n_outputs):
    rng = np.random.default_rng(seed)
    X = np.where(rng.random((n_rows, 4)) < 0.1, np.nan, rng.integers([3, 12, 12, 2], size=(n_rows, 4)))
    g, h = rng.normal(size=(n_rows, n_outputs)), rng.uniform(0.1, 2, (n_rows, n_outputs))
    chosen = {"categorical_features": [0, 1], "monotone_constraints": {2: -1}, "min_child_weight": 0, "subsample": 0.9}
    assert_same_model(jb.fit_tree(X, g, h, backend="jax", **chosen), jb.fit_tree(X, g, h, **chosen))


def test_a_curvature_rule_of_ones_own():
    method = jb.Method(lambda g, h: np.maximum(h, h.mean()), "exact")
    assert_equal_but_for_rounding(
        fit("tree per output", method=method, backend="jax"), fit("tree per output", method=method)
    )


def test_a_fit_may_move_between_backends():
    first = fit("absolute", n_estimators=3)
    assert_equal_but_for_rounding(fit("absolute", n_estimators=3, init_model=first, backend="jax"), fit("absolute"))


def test_rows_are_spread_and_stay_on_the_devices(monkeypatch):
    put, moved = Shards.put, []

    def rows_moved(n_estimators):
        moved.clear()
        fit("quantile", backend="jax", n_estimators=n_estimators)
        return len(moved)

    monkeypatch.setattr(Shards, "put", lambda *args, **named: moved.append(put(*args, **named)) or moved[-1])
    monkeypatch.setattr(Shards, "fetch", lambda _, rows: moved.append(rows) or np.array(rows)[: backend_cases.N_ROWS])
    assert rows_moved(1) == rows_moved(5)
    assert all(len(rows.addressable_shards) == 4 and not rows.is_fully_replicated for rows in moved)


def test_a_table_of_similar_shape_compiles_nothing(caplog):
    def fit_on(n_rows, n_columns, n_estimators):
        X, y = regression(n_rows, n_columns)
        jb.train(lambda y, f: log_loss(y, f), X, y > 0, backend="jax", n_estimators=n_estimators)

    fit_on(3000, 7, 10)
    with jax.log_compiles():
        fit_on(2950, 6, 20)
    assert "Compiling" not in caplog.text


def test_a_bad_row_is_named():
    X, y = regression(1000)
    y[777] = 50.0
    with pytest.raises(jb.FitError, match=r"row 777, where y = 50\.0 .*1 rows in all"):
        jb.train(
            lambda y, f: (y - f) ** 2 + jnp.sqrt(jnp.abs((y - 50) * (f + 99))), X, y, backend="jax", n_estimators=100
        )


@pytest.mark.parametrize(
    ("loss", "arguments", "message"),
    [
        (jb.losses.cox(), {"data": {"event": np.ones(400)}, "backend": "jax"}, 'scope="batch"'),
        (jb.losses.listwise_softmax(), {"groups": np.arange(400) // 4, "backend": "jax"}, 'scope="group"'),
        (half_squared, {"mesh": "all"}, "mesh must be a jax.sharding.Mesh"),
    ],
)
def test_what_cannot_work_is_refused_by_name(loss, arguments, message):
    X, y = regression()
    with pytest.raises(ValueError, match=message):
        jb.train(loss, X, np.abs(y), **arguments)


def test_a_mesh_of_any_shape_reaches_an_estimator():
    X, y = regression()
    mesh = jax.make_mesh((2, 2), ("a", "b"))
    on_mesh = clone(jb.JaxBoostRegressor(n_estimators=3, mesh=mesh)).fit(X, y)
    np.testing.assert_allclose(
        on_mesh.predict(X), jb.JaxBoostRegressor(n_estimators=3).fit(X, y).predict(X), atol=1e-12
    )
    assert np.array_equal(pickle.loads(pickle.dumps(on_mesh)).predict(X), on_mesh.predict(X))
    with pytest.raises(ValueError, match="would ignore mesh"):
        jb.train(half_squared, X, y, backend="cpu", mesh=mesh, n_estimators=100)


def test_a_mesh_that_the_caller_has_set_changes_nothing(backend):
    with jax.set_mesh(jax.make_mesh((4,), ("a",))):
        model = fit("early stopping", **backend)
    assert_equal_but_for_rounding(model, fit("early stopping"))


def test_traffic_and_memory_are_as_documented(monkeypatch):
    run, summed, held = Shards.run, [], []

    def counting(shards, program, *args, **fixed):
        rows, sums = run(shards, program, *args, **fixed)
        summed.extend([sums.nbytes] if program is fill else [])
        return rows, sums

    def count_held(progress):
        held.append(sum(array.nbytes for array in jax.live_arrays() if not array.is_fully_replicated))

    monkeypatch.setattr(Shards, "run", counting)
    for n_rows in (2**13, 2**15):
        X, _ = regression(n_rows, 28)
        summed.clear()
        gc.collect()
        jb.train(half_squared, X, X.sum(axis=1), backend="jax", n_estimators=1, callbacks=[count_held])
        assert (len(summed), sum(summed)) == (6, 42 * 112 * 1024)
    assert (held[1] - held[0]) / (2**15 - 2**13) == 93


def test_one_place_compiles():
    """But for what may run inside the caller's own `jit`, where JAX takes no compiler options."""
    sources = (path for path in Path(jb.__file__).parent.rglob("*.py") if path.parent.name != "differentiable")
    assert [path.name for path in sources if re.search(r"jax\.jit[(,]\s*\w+[,.)(=]", path.read_text())] == [
        "jax_settings.py"
    ]


def test_the_cpu_backend_never_touches_the_default_device(rng):
    X, y = rng.normal(size=(60, 2)), rng.uniform(1, 2, 60)
    folding = jb.Loss(lambda y, f: (y - f) ** 2 * jax.lax.lgamma(4.25) * jnp.arange(3.0)[1])
    groups = np.repeat(np.arange(5), [4, 8, 12, 16, 20])
    with jax.default_device("tpu"):  # there is none, so that any use of it fails
        assert jb.check_loss(folding, y).ok
        assert jb.train(folding, X, y, n_estimators=2, eval_set=(X, y)).n_rounds == 2
        assert jb.taylor_report(jb.losses.negative_binomial(), X, y.round() * 9 - 9, n_estimators=2).model.n_rounds == 2
        assert jb.train(jb.losses.listwise_softmax(), X, y, groups=groups, n_estimators=2).n_rounds == 2


def test_jax_without_a_cpu_is_refused_by_name(monkeypatch):
    def local_devices(backend=None):
        raise RuntimeError(f"Unknown backend {backend}")

    monkeypatch.setattr(jax, "local_devices", local_devices)
    with pytest.raises(ValueError, match="JAX_PLATFORMS.*Add cpu"):
        jb.train(lambda y, f: jnp.cos(y - f) + 0.123, [[0], [1]], [0, 1], n_estimators=100)
