"""Three figures from chapter 10 of The Elements of Statistical Learning, beside ours.

python -m benchmarks.published [--data FOLDER]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import jaxboost as jb
from benchmarks.report import print_header, print_row
from benchmarks.tables import real_array, real_frame, split

TEXTBOOK = {"reg_lambda": 0, "min_child_weight": 0, "verbose": False}


def spread(values, form):
    return f"{np.mean(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def nested_spheres():
    stumps = {"max_depth": 1, "learning_rate": 1, "max_bin": None, "intercept": 0, "verbose": False}
    ways = {
        "one stump": ("45.8%", {"method": "discrete", "n_estimators": 1}),
        "400 stumps, Real AdaBoost": ("5.8%", {"method": "exact", "n_estimators": 400}),
        "400 stumps, Gentle AdaBoost": ("", {"method": "newton", "n_estimators": 400} | TEXTBOOK),
        "400 stumps, AdaBoost.M1": ("", {"method": "discrete", "n_estimators": 400}),
    }
    for name, (published, settings) in ways.items():
        errors = []
        for seed in range(5):
            X = np.random.default_rng(seed).normal(size=(12_000, 10))
            y = np.where((X**2).sum(axis=1) > 9.34, 1, -1)
            model = jb.train(jb.losses.exponential(), X[:2000], y[:2000], **stumps | settings)
            errors.append(np.mean(np.sign(model.predict(X[2000:], raw=True)) != y[2000:]))
        print_row(f"nested spheres, {name}", published, spread(errors, ".1%"))


def spam(folder):
    """The book gives no rate or rounds, so cross-validation on the training rows picks the rounds."""
    (X, y), is_test = real_array(folder, "spam"), pd.read_parquet(Path(folder) / "spam.parquet")["test"].to_numpy()
    rows, settings = jb.Dataset(X[~is_test], y[~is_test]), {"max_leaves": 5, "learning_rate": 0.05}
    folds = jb.compare(jb.losses.logistic(), rows, n_estimators=5000, early_stopping_rounds=100, **settings)
    model = jb.train(jb.losses.logistic(), rows, n_estimators=round(folds["rounds"][0]), **settings)
    print_row(
        f"spam, 5 leaves, {model.n_rounds} rounds",
        "4.5%",
        f"{np.mean((model.predict(X[is_test]) > 0.5) != y[is_test]):.1%}",
    )


def california(folder):
    """The book gives no Huber threshold; this is the 0.9 quantile of the distance from the median."""
    frame, dollars = real_frame(folder, "california_housing")
    totals = [name for name in frame if "rooms" in name or name == "population"]
    frame[totals] = frame[totals].div(frame["households"], axis=0)
    X, y, errors = (
        frame.drop(columns="households")
        .assign(population=frame["population"] * frame["households"], occupancy=frame["population"])
        .to_numpy(),
        dollars / 1e5,
        [],
    )
    for seed in range(5):
        *fitting, test = split(len(y), seed)
        train = np.concatenate(fitting)
        loss = jb.losses.huber(np.quantile(np.abs(y[train] - np.median(y[train])), 0.9))
        model = jb.train(loss, X[train], y[train], method="mart", max_leaves=6, n_estimators=800, **TEXTBOOK)
        errors.append(np.abs(model.predict(X[test]) - y[test]).mean())
    print_row("California housing, mean absolute error", "0.31", spread(errors, ".3f"))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", help="the folder of Parquet files, for spam and California housing")
    folder = parser.parse_args().data
    print_header("problem", "published", "ours (range over five seeds)")
    nested_spheres()
    if folder:
        spam(folder)
        california(folder)


if __name__ == "__main__":
    main()
