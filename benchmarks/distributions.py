"""Distributions from likelihoods: the time of their quantiles, and their coverage and CRPS against NGBoost's.

python -m benchmarks.distributions --data FOLDER [--only speed quality]
"""

import time

import numpy as np

import jaxboost as jb
from benchmarks.defaults import problem
from benchmarks.report import print_header, print_row, run_parts
from benchmarks.tables import as_numbers, synthetic


def speed(_):
    print_header("100,000 × 28", "a fit of 100 rounds, seconds", "three quantiles, seconds", "in fits")
    (X, signal), rng, losses = synthetic(100_000), np.random.default_rng(0), jb.losses
    amounts, counts = rng.gamma(2, np.exp(signal / 2)), rng.poisson(np.exp(1 + signal.clip(-3, 3)))
    for loss, y in (
        (losses.gaussian(), signal),
        (losses.student_t(), 1e5 + 1e4 * signal),
        (losses.gamma(), amounts),
        (losses.gamma_with_shape(), amounts),
        (losses.poisson(), counts),
        (losses.zero_inflated_poisson(), counts * (rng.random(len(X)) < 0.7)),
    ):
        times = []
        for _ in range(4):
            start = time.perf_counter()
            model, middle = jb.train(loss, X, y, n_estimators=100, verbose=False), time.perf_counter()
            jb.distribution(model, loss, X).quantile([0.05, 0.5, 0.95])
            times.append((middle - start, time.perf_counter() - middle))
        fit, quantiles = np.median(times[1:], axis=0)
        print_row(loss.name, fit, quantiles, f"{quantiles / fit:.1f}")


def quality(folder):
    from ngboost import NGBRegressor

    print_header("coverage of 90% (CRPS)", "gaussian()", "student_t()", "NGBoost")
    for name in ("concrete", "energy", "power", "kin8nm", "protein"):
        found = []
        for (X, y), (X_test, y_test), _ in (problem(folder, name, seed) for seed in (100, 101, 102)):
            for loss in (jb.losses.gaussian(), jb.losses.student_t()):
                ours = jb.distribution(jb.train(loss, X, y, verbose=False), loss, X_test)
                found.append((np.mean(abs(ours.cdf(y_test) - 0.5) <= 0.45), ours.crps(y_test).mean()))
            theirs = NGBRegressor(verbose=False, random_state=0).fit(as_numbers(X), y).pred_dist(as_numbers(X_test))
            crps = jb.mean_loss(jb.losses.normal_crps(), y_test, np.column_stack([theirs.loc, np.log(theirs.scale)]))
            found.append((np.mean(abs(theirs.cdf(y_test) - 0.5) <= 0.45), crps))
        print_row(name, *(f"{share:.1%} ({crps:.4g})" for share, crps in np.reshape(found, (-1, 3, 2)).mean(axis=0)))


if __name__ == "__main__":
    run_parts(__doc__, [speed, quality], "ngboost")
