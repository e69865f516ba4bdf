"""Defaults against defaults: the shortest call of each library, on real tables.

    python -m benchmarks.defaults --data FOLDER [--only errors intervals gaussian million]

The error is the RMSE or the log loss on a quarter of the rows, which no library sees. Categorical columns are given as
such. The libraries take turns on two threads, and the times leave out compilation.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import norm
from sklearn.metrics import log_loss, root_mean_squared_error

import jaxboost as jb
from benchmarks.report import print_header, print_row, print_versions
from benchmarks.speed import in_fresh_process, measured
from benchmarks.tables import as_numbers, real_frame, synthetic

THREADS, MOST_ROWS = 2, 16_000
OF_CLASSES = """
    adult coil2000 elections hypothyroid insurance letter magic mammography mortgages page_blocks phoneme prenatal
    satimage spam splice stops
"""
# Our defaults were chosen on the first half alone.
HALVES = {
    "chosen on": """
        airfoil ames coil2000 concrete earnings elections elevators house_16H insurance kin8nm mammography phoneme pol
        prenatal satimage texas wine_white women
    """,
    "checked on": """
        adult california_housing cpu_act energy hypothyroid lectures letter magic mortgages music page_blocks power
        protein skillcraft spam splice stops wind
    """,
}


def read(folder, name):
    if (path := Path(folder) / "defaults" / f"{name}.parquet").exists():
        frame = pd.read_parquet(path)
        return frame, frame.pop("target").to_numpy(float)
    return real_frame(folder, name)


def problem(folder, name, seed):
    """Training and test rows, and the number of classes or else 0."""
    X, y = read(folder, name)
    rows = np.random.default_rng(seed).permutation(len(y))[:MOST_ROWS]
    X.columns = [f"x{index}" for index in range(X.shape[1])]
    train, test = ((X.iloc[part], y[part]) for part in np.split(rows, [len(rows) * 3 // 4]))
    return train, test, int(y.max() + 1) * (name in OF_CLASSES.split())


def jaxboost(X, y, n_classes, **settings):
    loss = {0: jb.losses.squared, 2: jb.losses.logistic}.get(n_classes, lambda: jb.losses.softmax(n_classes))()
    return jb.train(loss, X, y, **{"n_jobs": THREADS, "verbose": False} | settings).predict


def catboost(X, y, n_classes):
    from catboost import CatBoostClassifier, CatBoostRegressor

    def as_codes(frame):  # it refuses a missing label
        return frame.assign(**{name: frame[name].cat.codes for name in categorical})

    categorical = list(X.select_dtypes("category"))
    kind = CatBoostClassifier if n_classes else CatBoostRegressor
    model = kind(thread_count=THREADS, verbose=False, allow_writing_files=False).fit(as_codes(X), y, categorical)
    return lambda X: (model.predict_proba if n_classes else model.predict)(as_codes(X))


def lightgbm(X, y, n_classes):
    from lightgbm import LGBMClassifier, LGBMRegressor

    model = (LGBMClassifier if n_classes else LGBMRegressor)(n_jobs=THREADS, verbose=-1).fit(X, y)
    return model.predict_proba if n_classes else model.predict


def xgboost(X, y, n_classes):
    from xgboost import XGBClassifier, XGBRegressor

    model = (XGBClassifier if n_classes else XGBRegressor)(n_jobs=THREADS, enable_categorical=True).fit(X, y)
    return model.predict_proba if n_classes else model.predict


LIBRARIES = {"CatBoost": catboost, "jaxboost": jaxboost, "LightGBM": lightgbm, "XGBoost": xgboost}


def trial(fit, train, test, n_classes):
    """The test error, and the seconds of the fit."""
    start = time.perf_counter()
    predict = fit(*train, n_classes)
    seconds, predicted = time.perf_counter() - start, predict(test[0])
    if n_classes:
        return log_loss(test[1], predicted, labels=range(n_classes)), seconds
    return root_mean_squared_error(test[1], predicted), seconds


def errors(folder, seeds):
    for half, names in HALVES.items():
        print_header(f"{half}: error over CatBoost's (seconds)", *LIBRARIES)
        ratios, total = [], 0
        for name in names.split():
            problems = [problem(folder, name, seed) for seed in seeds]
            jaxboost(*problems[0][0], problems[0][2], n_estimators=5)
            results = [[trial(fit, *each) for fit in LIBRARIES.values()] for each in problems]
            error, seconds = np.mean(results, axis=0).T
            ratios.append(error / error[0])
            total += seconds
            print_row(name, *(f"{ratio:.3f} ({own:.2f})" for ratio, own in zip(ratios[-1], seconds, strict=True)))
        means = np.exp(np.log(ratios).mean(axis=0))
        print_row(
            "geometric mean (total)", *(f"{mean:.3f} ({own:.1f})" for mean, own in zip(means, total, strict=True))
        )
        print()


def intervals(folder, seeds):
    """A label that equals an end of the interval counts as inside."""
    print_header("table", "new rows between the 5% and 95% quantiles")
    for name in sorted({name for names in HALVES.values() for name in names.split()} - set(OF_CLASSES.split())):
        covers = []
        for train, (X, y), _ in (problem(folder, name, seed) for seed in seeds):
            if len(train[1]) + len(y) > 2000:
                low, high = (jb.train(jb.losses.quantile(q), *train, verbose=False).predict(X) for q in (0.05, 0.95))
                covers.append(np.mean((low <= y) & (y <= high)))
        if covers:
            print_row(name, f"{np.mean(covers):.1%}")


def gaussian(folder, seeds):
    from ngboost import NGBRegressor

    print_header("Gaussian NLL", "jaxboost", "NGBoost")
    for name in ("concrete", "energy", "power", "kin8nm", "protein"):
        found = []
        for (X, y), (X_test, y_test), _ in (problem(folder, name, seed) for seed in seeds):
            ours = jb.train(jb.losses.gaussian(), X, y, verbose=False).predict(X_test).T
            theirs = NGBRegressor(verbose=False, random_state=0).fit(as_numbers(X), y).pred_dist(as_numbers(X_test))
            found.append([-norm.logpdf(y_test, *each).mean() for each in (ours, theirs.params.values())])
        print_row(name, *np.mean(found, axis=0))


def million(*_):
    print_header("1,000,000 × 28", "log loss", "seconds", "peak MB")
    for name in LIBRARIES:
        print_row(name, *in_fresh_process(THREADS, on_a_million_rows, name))


def on_a_million_rows(name):
    X, signal = synthetic(1_050_000)
    X, y = pd.DataFrame(X), 1.0 * (signal > 0.6)
    LIBRARIES[name](X[:500], y[:500], 2)
    megabytes, seconds, predict = measured(LIBRARIES[name], X[:1_000_000], y[:1_000_000], 2)
    return log_loss(y[1_000_000:], predict(X[1_000_000:])), seconds, round(megabytes)


def main():
    parts = {part.__name__: part for part in (errors, intervals, gaussian, million)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", required=True, help="the folder of Parquet files")
    parser.add_argument("--seeds", type=int, nargs="+", default=[100, 101], help="of the splits")
    parser.add_argument("--only", nargs="+", default=list(parts), choices=parts)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print_versions("catboost", "lightgbm", "xgboost")
    for name in options.only:
        parts[name](options.data, options.seeds)
        print()


if __name__ == "__main__":
    main()
