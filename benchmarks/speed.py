"""Time, peak memory and held-out loss of jaxboost beside the C++ libraries, binning included.

    python -m benchmarks.speed [--data FOLDER] [--only WORD ...]

Each case runs in a fresh process, pinned to as many cores as it has threads. The libraries take
turns, after a warm-up, and the best time counts. Memory is the peak above the input, in a process
for each library. Pinning and memory need Linux.
"""

import argparse
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from lightgbm.basic import LightGBMError

from benchmarks.contenders import CONTENDERS, PEERS, Problem, user_loss
from benchmarks.report import print_header, print_row, print_versions
from benchmarks.tables import as_numbers, mostly_zeros, real_frame, synthetic

TEST_ROWS = 50_000
# Name: a table's name, (rows, columns) or (rows, columns, share of non-zeros); then what differs from `Problem`.
CASES = {
    **{f"{n:,} × 28": ((n, 28), {}) for n in (2_000, 20_000, 200_000, 1_000_000)},
    **{f"{n:,} × 28, 1 thread": ((n, 28), {"threads": 1}) for n in (2_000, 20_000, 200_000)},
    "20,000 × 400": ((20_000, 400), {}),
    **{f"{n:,} × 28, depth {depth}": ((n, 28), {"depth": depth}) for depth in (1, 10) for n in (20_000, 200_000)},
    "200,000 × 28, 255 leaves": ((200_000, 28), {"depth": None, "leaves": 255}),
    **{
        f"{n:,} × 28, {loss}": ((n, 28), {"loss": loss}) for loss in ("absolute", "quantile") for n in (20_000, 200_000)
    },
    "10,000 × 16, 100 classes": ((10_000, 16), {"loss": "softmax"}),
    "50,000 × 100, 90% zeros": ((50_000, 100, 0.1), {}),
    "30,000 × 2,000, 99% zeros": ((30_000, 2000, 0.01), {}),
    "spam, array": ("spam", {}),
    "adult, DataFrame": ("adult", {"frame": True}),
    "adult, estimator": ("adult", {"frame": True, "estimator": True}),
    "protein, array": ("protein", {"loss": "squared"}),
    "protein, weights, subsample, validation": ("protein", {"loss": "squared", "extras": True}),
    "fremtpl2freq, DataFrame": ("fremtpl2freq", {"loss": "Poisson", "frame": True}),
    "letter, 26 classes": ("letter", {"loss": "softmax"}),
}
MEMORY_CASES = {
    "1,000,000 × 28": ((1_000_000, 28), {}),
    "10,000,000 × 28, 10 rounds": ((10_000_000, 28), {"rounds": 10}),
}


def build(case, folder):
    """The problem, and its test rows."""
    source, options = case[0], dict(case[1])
    as_frame, extras, rng = options.pop("frame", False), options.pop("extras", False), np.random.default_rng(0)
    if isinstance(source, str):
        frame, y = real_frame(folder, source)
        order, n_train = rng.permutation(len(y)), len(y) * 4 // 5
        X, y = (frame.iloc[order] if as_frame else as_numbers(frame)[order]), y[order]
    else:
        n_train, generate = source[0], synthetic if len(source) == 2 else mostly_zeros
        X, y = generate(n_train + TEST_ROWS, *source[1:])
        y = y if "loss" in options else (y > 0.6).astype(float)
        y = np.digitize(y, np.percentile(y, range(1, 100))) if options.get("loss") == "softmax" else y
    test = X[n_train:], y[n_train:]
    if extras:
        options |= {"weights": rng.uniform(0.5, 1.5, n_train), "subsample": 0.8, "validation": test}
    return Problem(X[:n_train], y[:n_train], **options), test


def warm_up(fit, problem):
    """A short fit, which loads and compiles code. Returns whether the library can do this problem."""
    rows = slice(30_000)
    weights = None if problem.weights is None else problem.weights[rows]
    try:
        return fit(replace(problem, X=problem.X[rows], y=problem.y[rows], weights=weights, rounds=2)) is not None
    except LightGBMError:  # its quantised mode fails an internal check on some weighted problems
        return False


def race(case, folder, names):
    """Each library's best time and held-out loss."""
    import jaxboost as jb

    problem, (X_test, y_test) = build(case, folder)
    fits = {name: CONTENDERS[name] for name in names if warm_up(CONTENDERS[name], problem)}
    seconds, losses, began = {name: [] for name in fits}, {}, time.perf_counter()
    while len(seconds["jaxboost"]) < 2 or (len(seconds["jaxboost"]) < 9 and time.perf_counter() - began < 6):
        for name, fit in fits.items():
            time.sleep(0.02)  # lets the last library's threads go to sleep
            start = time.perf_counter()
            predict = fit(problem)
            seconds[name].append(time.perf_counter() - start)
            if name not in losses:
                losses[name] = jb.mean_loss(user_loss(problem), y_test, predict(X_test))
    return {name: (min(seconds[name]), losses[name]) for name in fits}


def peak_memory(case, folder, name):
    problem, _ = build(case, folder)
    warm_up(CONTENDERS[name], problem)
    return measured(CONTENDERS[name], problem)[:2]


def measured(function, *arguments):
    """A call's peak megabytes above what the process held before, its seconds, and its result."""

    def status(key):
        return next(
            int(line.split()[1]) / 1024
            for line in Path("/proc/self/status").read_text().splitlines()
            if line.startswith(key)
        )

    Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
    before, start = status("VmRSS"), time.perf_counter()
    result = function(*arguments)
    return status("VmHWM") - before, time.perf_counter() - start, result


def in_fresh_process(threads, function, *args):
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:threads])
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(function, *args).result()
    finally:
        os.sched_setaffinity(0, cores)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", help="a folder of Parquet files; without it, only generated data is used")
    parser.add_argument("--only", nargs="+", default=[""], help="run the cases whose names hold one of these words")
    parser.add_argument("--libraries", nargs="+", default=list(CONTENDERS), choices=CONTENDERS)
    options = parser.parse_args()
    names = list(dict.fromkeys(["jaxboost", *options.libraries]))

    def chosen(cases):
        wanted = {title: case for title, case in cases.items() if any(word in title for word in options.only)}
        return {title: case for title, case in wanted.items() if options.data or not isinstance(case[0], str)}

    print_versions("xgboost", "lightgbm", "sklearn", "catboost")
    print_header("seconds (held-out loss)", *names, "speed-up", "loss over that peer's")
    for title, case in chosen(CASES).items():
        results = in_fresh_process(case[1].get("threads", 2), race, case, options.data, names)
        ours, peer = (
            results["jaxboost"],
            min((results[name] for name in PEERS if name in results), default=(np.nan, np.nan)),
        )
        cells = ("{:.3g} ({:.4g})".format(*results[name]) if name in results else "" for name in names)
        print_row(title, *cells, f"{peer[0] / ours[0]:.2f}", f"{ours[1] / peer[1]:.3f}")
    print()
    print_header("peak MB (seconds)", *names)
    for title, case in chosen({f"memory, {title}": case for title, case in MEMORY_CASES.items()}).items():
        print_row(
            title, *("{:.0f} ({:.3g})".format(*in_fresh_process(2, peak_memory, case, None, name)) for name in names)
        )


if __name__ == "__main__":
    main()
