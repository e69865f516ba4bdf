"""Other processes and threads, and memory."""

import inspect
import os
import re
import subprocess
import sys
import tomllib
import tracemalloc
from pathlib import Path

import jax.numpy as jnp
import joblib
import numpy as np
import pytest
from examples import half_squared, regression

import jaxboost as jb


def run(script, **options):
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=300, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_a_model_predicts_without_its_loss_or_jax(tmp_path):
    X, y = regression()
    model = jb.train(jb.Loss(lambda y, f: (y - f) ** 4, link="logit"), X, y, n_estimators=100)
    model.save(tmp_path / "model.json")
    joblib.dump((model, X, model.predict(X)), tmp_path / "model.pickle")
    script = """
import sys, joblib, jaxboost as jb
pickled, X, expected = joblib.load("model.pickle")
assert (jb.load("model.json").predict(X) == expected).all() and (pickled.predict(X) == expected).all()
pickled.shap_values(X)
print([name for name in ("jax", "sklearn") if name in sys.modules])
"""
    assert run(script, cwd=tmp_path) == "[]\n"


def test_training_imports_no_scikit_learn_and_survives_a_fork():
    script = """
import os, sys, numpy as np, jax, jaxboost as jb
X = np.random.default_rng(0).normal(size=(50_000, 3))
model = jb.train(jb.losses.squared(), X, X[:, 0], n_estimators=3, n_jobs=2)
expected = model.predict(X)
print("sklearn" in sys.modules, jax.config.jax_enable_x64, flush=True)
if not os.fork():
    print((model.predict(X) == expected).all())
    try:
        jb.train(jb.losses.squared(), X, X[:, 0])
    except RuntimeError as error:
        print("forked" in str(error), flush=True)
    os._exit(0)
os.wait()
"""
    assert run(script).split() == ["False", "False", "True", "True"]


def test_a_fit_may_outlive_the_main_thread():
    script = """
import threading, numpy as np, jaxboost as jb
X = np.random.default_rng(0).normal(size=(20_000, 3))
fit = lambda: jb.train(lambda y, f: (y - f) ** 2, X, X[:, 0], n_estimators=3, n_jobs=2).predict(X)
expected = fit()
threading.Thread(target=lambda: threading.main_thread().join() or print(np.array_equal(fit(), expected))).start()
"""
    assert run(script).split() == ["True"]


def test_a_helper_never_compiles_behind_the_callers_back():
    script = """
from jaxboost.backends.cpu.native import threads
threads.ThreadPool.start = lambda *_: print(len(threads.stand_by.signatures))
threads.thread_pool().team(2)
"""
    assert run(script).split() == ["1"]  # or else a fork could catch it holding Numba's lock


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_parallel_fits_give_the_same_model(backend):
    X, y = regression(40_000)
    rows = jb.Dataset(X, y)

    def predictions():
        return jb.train(lambda y, f: abs(y - f), rows, n_estimators=5, n_jobs=2).predict(X)

    expected = predictions()
    for result in joblib.Parallel(2, backend=backend)(joblib.delayed(predictions)() for _ in range(3)):
        assert np.array_equal(result, expected)


@pytest.mark.parametrize(
    "loss", [jb.losses.quantile(0.8), lambda y, f: (y - f) * jnp.arctan(y - f)], ids=["on bytecode", "in XLA"]
)
def test_saved_files_do_not_depend_on_threads(tmp_path, loss):
    X, y = regression(140_000)
    for n_jobs in (1, 2, 5, 3):
        model = jb.train(loss, X, y, n_estimators=4, subsample=0.7, eval_set=(X[:9000], y[:9000]), n_jobs=n_jobs)
        model.save(tmp_path / str(n_jobs))
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1


def test_memory_does_not_grow_with_rounds():
    X, y = regression(2000, 400)

    def peak(n_estimators):
        tracemalloc.start()
        jb.train(half_squared, X, y, n_estimators=n_estimators, max_depth=None, max_leaves=127)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    peak(1)
    assert peak(100) < 1.1 * peak(10)


@pytest.mark.skipif("NUMBA_BOUNDSCHECK" not in os.environ, reason="for `make test-bounds`")
def test_bounds_are_really_checked():
    from jaxboost.backends.cpu.native.threads import thread_pool
    from jaxboost.backends.cpu.objective import passes

    with pytest.raises(IndexError):
        passes.sum_losses(np.zeros(1), np.zeros(2), np.zeros((1, 1)), thread_pool().team(1))


def test_kernels_run_where_nothing_can_be_cached(tmp_path):
    script = """
from numba.core import caching
caching.CacheImpl._locator_classes.clear()  # as on a read-only install with no home folder
import numpy as np
from jaxboost.totals import totals_of
print(totals_of(np.ones((1, 3, 2)))[0, 0], totals_of.stats.cache_path)
"""
    assert run(script, cwd=tmp_path) == "3.0 None\n"


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_cut_file_in_the_kernel_cache_is_compiled_again(tmp_path, suffix):
    script = """
import numpy as np
from jaxboost.totals import totals_of
print(totals_of(np.ones((1, 3, 2)))[0, 0], sum(totals_of.stats.cache_hits.values()))
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    run(script, env=environment)
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[:200])
    assert [run(script, env=environment) for _ in range(2)] == ["3.0 0\n", "3.0 1\n"]


def test_threads_keep_to_the_cpu_quota():
    script = """
import joblib
joblib.cpu_count = lambda: 2  # as in a container on a large host
from jaxboost.backends.cpu.native.threads import thread_count
print(thread_count(None), thread_count(-2), thread_count(5))
"""
    assert run(script, env=os.environ | {"NUMBA_NUM_THREADS": "64"}) == "2 1 5\n"


def test_what_is_read_without_the_lock_is_written_atomically():
    """x86 orders plain stores, so only the source can show what ARM would get wrong."""
    from jaxboost.backends.cpu.trees import backend

    source = inspect.getsource(backend)
    entries = set(re.findall(r"atomic_load\([\w.\[\]]+, (\w+)\)", source))
    assert "N_OWNERS" in entries
    assert [entry for entry in entries if re.search(rf"\[{entry}\] [+-]?= ", source)] == []


def test_every_import_is_declared_and_no_legacy_jax_is_used():
    root = Path(jb.__file__).parent
    text = "".join(path.read_text() for path in root.rglob("*.py"))
    project = tomllib.loads((root.parent / "pyproject.toml").read_text())["project"]
    listed = [*project["dependencies"], *project["optional-dependencies"]["sklearn"]]
    declared = {re.split("[>=<]", each)[0].replace("-", "_").replace("scikit_learn", "sklearn") for each in listed}
    imported = set(re.findall(r"^(?:from|import) (\w+)[\w.]*(?: import | as |$)", text, re.MULTILINE))
    assert imported - declared - sys.stdlib_module_names == {"jaxboost"}
    assert not re.search(r"\.jaxpr\b|attr\(\w+, \"jaxpr\"", text)
