"""Held-out loss on the peers' own ground: equal settings, and native categories.

python -m benchmarks.parity --data FOLDER
"""

import argparse

import lightgbm
import numpy as np
import xgboost

import jaxboost as jb
from benchmarks.report import print_header, print_row, print_versions
from benchmarks.tables import real_frame, split

EQUAL = {"max_depth": 6, "learning_rate": 0.1, "reg_lambda": 1, "min_child_weight": 1, "max_bin": 256}


def at_equal_settings(loss, train, validation, X_test):
    ours = jb.train(loss, *train, method="newton", n_estimators=200, **EQUAL)
    return ours.predict(X_test), xgboost.train(EQUAL, xgboost.DMatrix(*train), 200).inplace_predict(X_test)


def with_categories(loss, train, validation, X_test):
    ours = jb.train(loss, *train, eval_set=validation, n_estimators=2000, early_stopping_rounds=50, verbose=False)
    params = {
        "objective": "binary" if loss.target == "binary" else "l2",
        "max_depth": 6,
        "num_leaves": 64,
        "verbose": -1,
    }
    stop = lightgbm.early_stopping(50, verbose=False)
    theirs = lightgbm.train(
        params, lightgbm.Dataset(*train), 2000, valid_sets=[lightgbm.Dataset(*validation)], callbacks=[stop]
    )
    return ours.predict(X_test, raw=True), theirs.predict(X_test, raw_score=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", required=True, help="the folder of Parquet files")
    folder = parser.parse_args().data
    print_versions("xgboost", "lightgbm")
    print_header("table", "against", "our held-out loss over theirs, five splits")
    for name, loss, peer, trial in (
        ("california_housing", jb.losses.squared(), "XGBoost at equal settings", at_equal_settings),
        ("protein", jb.losses.squared(), "XGBoost at equal settings", at_equal_settings),
        ("adult", jb.losses.logistic(), "LightGBM with its categories", with_categories),
        ("ames", jb.losses.squared(), "LightGBM with its categories", with_categories),
    ):
        (X, y), results = real_frame(folder, name), []
        for seed in range(5):
            train, validation, (X_test, y_test) = ((X.iloc[rows], y[rows]) for rows in split(len(y), seed))
            results.append([jb.mean_loss(loss, y_test, f) for f in trial(loss, train, validation, X_test)])
        print_row(name, peer, f"{np.divide(*np.mean(results, axis=0)):.3f}")


if __name__ == "__main__":
    main()
