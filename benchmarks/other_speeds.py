"""The speed of prediction, SHAP, AdaBoost, refitting, start-up and the research tools.

python -m benchmarks.other_speeds
"""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import xgboost
from sklearn.ensemble import AdaBoostClassifier

import jaxboost as jb
from benchmarks.report import print_header, print_row, print_versions
from benchmarks.tables import synthetic

SCRIPT = """
import jax, jax.numpy as jnp, numpy as np
X = np.random.default_rng(0).normal(size=(2000, 28))
y = 1.0 * (X[:, 0] * X[:, 1] > 0)
loss = lambda y, f: jnp.logaddexp(0, f) - y * f
"""
OURS = SCRIPT + "import jaxboost as jb\njb.train(loss, X, y, n_estimators=100).predict(X)"
THEIRS = (
    SCRIPT
    + """import xgboost
gh = jax.jit(jax.vmap(lambda y, f: (jax.grad(loss, 1)(y, f), jax.hessian(loss, 1)(y, f))))
xgboost.train({}, xgboost.DMatrix(X, y), 100, obj=lambda f, _: tuple(map(np.asarray, gh(y, f)))).inplace_predict(X)"""
)


def race(title, ours, peer_name, peer, turns=5):
    """Print the best times of two functions that take turns."""
    best = [np.inf, np.inf]
    for _, (side, run) in itertools.product(range(turns), enumerate((ours, peer))):
        start = time.perf_counter()
        run()
        best[side] = min(best[side], time.perf_counter() - start)
    print_row(title, f"{best[0]:.3g}", peer_name, f"{best[1]:.3g}", f"{best[1] / best[0]:.2f}")


def predicting(depth, X, y):
    """Both libraries run the same trees."""
    model = jb.train(jb.losses.squared(), X[:100_000], y[:100_000], max_depth=depth, verbose=False, n_estimators=100)
    with tempfile.TemporaryDirectory() as folder:
        model.export_xgboost(Path(folder) / "model.json")
        booster = xgboost.Booster(model_file=Path(folder) / "model.json")
    for rows, turns in ((X[:1], 300), (X[:100], 300), (X, 3)):
        race(
            f"predict {len(rows):,} rows, depth {depth}",
            lambda r=rows: model.predict(r),
            "XGBoost",
            lambda r=rows: booster.inplace_predict(r),
            turns,
        )
    few = X[: 2000 if depth < 8 else 256]
    race(
        f"SHAP of {len(few):,} rows, depth {depth}",
        lambda: model.shap_values(few),
        "XGBoost",
        lambda: booster.predict(xgboost.DMatrix(few), pred_contribs=True),
        2,
    )


def refitting(X, y):
    edits = itertools.count(1)

    def edited(factor):
        return lambda y, f: jnp.logaddexp(0, f) - factor * y * f

    def fit_and_compile_twice():
        jb.train(edited(1.0), X, y, n_estimators=100)
        for loss in (edited(1 - 1e-9 * next(edits)) for _ in range(2)):
            with jax.enable_x64(True):
                jax.jit(jax.vmap(lambda y, f, loss=loss: (jax.grad(loss, 1)(y, f), jax.hessian(loss, 1)(y, f)))).lower(
                    y, y
                ).compile()

    race(
        "edit the loss and refit",
        lambda: jb.train(edited(1 - 1e-9 * next(edits)), X, y, n_estimators=100),
        "a fit, plus two JAX compilations",
        fit_and_compile_twice,
    )


def scripts():
    def run(script, **variables):
        subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | variables, capture_output=True)

    race("a whole script, caches warm", lambda: run(OURS), "JAX + XGBoost", lambda: run(THEIRS), 4)
    with tempfile.TemporaryDirectory() as empty:
        race(
            "a whole script, first run ever",
            lambda: run(OURS, NUMBA_CACHE_DIR=empty),
            "JAX + XGBoost",
            lambda: run(THEIRS),
            1,
        )


def main():
    print_versions("xgboost", "sklearn")
    print_header("work", "our seconds", "against", "seconds", "speed-up")
    X, y = synthetic(1_000_000)
    for depth in (6, 10):
        predicting(depth, X, y)
    X, y = X[:20_000], 1.0 * (y[:20_000] > 0.6)
    stumps = jb.AdaBoostClassifier(400), AdaBoostClassifier(n_estimators=400)
    stumps[0].fit(X, y)
    race(
        "AdaBoost, 400 exact stumps, 20,000 rows",
        lambda: stumps[0].fit(X, y),
        "scikit-learn",
        lambda: stumps[1].fit(X, y),
        1,
    )
    for n_rows in (2000, 20_000):
        arguments = jb.losses.logistic(), X[:n_rows], y[:n_rows]
        race(
            f"taylor_report, {n_rows:,} rows",
            lambda a=arguments: jb.taylor_report(*a),
            "the fit alone",
            lambda a=arguments: jb.train(*a, n_estimators=100),
        )
    start = time.perf_counter()
    jb.check_loss(lambda y, f: jnp.sqrt(1 + (y - f) ** 2), X[:, 0])
    print_row("check_loss of a new loss", f"{time.perf_counter() - start:.3g}", "", "", "")
    refitting(X[:2000], y[:2000])
    scripts()


if __name__ == "__main__":
    main()
