"""The JAX backend on this machine's devices, beside our CPU backend and XGBoost's on all of its cores.

    python -m benchmarks.devices [--rows 10000000]

100 trees of depth 6 on 28 columns, with log loss and binning included. The libraries take turns, twice,
so the second run has nothing left to compile.
"""

import argparse
import os
import time
from functools import partial

import jax

import jaxboost as jb
from benchmarks.contenders import Problem, jaxboost, user_loss, xgboost
from benchmarks.report import print_header, print_row, print_versions
from benchmarks.tables import synthetic

TEST_ROWS = 50_000
FITS = {'backend="jax"': partial(jaxboost, backend="jax"), 'backend="cpu"': jaxboost, "XGBoost on the CPU": xgboost}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=10_000_000)
    n_rows = parser.parse_args().rows
    X, signal = synthetic(n_rows + TEST_ROWS)
    y = (signal > 0.6).astype(float)
    problem = Problem(X[:n_rows], y[:n_rows], threads=len(os.sched_getaffinity(0)))
    seconds, losses = {name: [] for name in FITS}, {}
    for name, fit in 2 * list(FITS.items()):
        start = time.perf_counter()
        predict = fit(problem)
        seconds[name].append(time.perf_counter() - start)
        losses[name] = jb.mean_loss(user_loss(problem), y[n_rows:], predict(X[n_rows:]))
    print_versions("xgboost")
    print(f"Devices: {jax.device_count()} × {jax.devices()[0].device_kind}\n")
    print_header(f"{n_rows:,} rows", "seconds, first fit", "again", "held-out loss", "speed-up over XGBoost")
    for name, (first, again) in seconds.items():
        print_row(name, first, again, losses[name], min(seconds["XGBoost on the CPU"]) / again)


if __name__ == "__main__":
    main()
