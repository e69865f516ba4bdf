"""Speed where the loss, the method or the table is not the usual one, against the peer that has it built in.

    python -m benchmarks.beyond_log_loss [NAME ...]

Both sides fit 100 rounds of depth 6 on 28 columns and two threads, in turns. Times are medians of three later fits.
"""

import sys
import time
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import lightgbm
import numpy as np
import xgboost

import jaxboost as jb
from benchmarks.report import print_header, print_row, print_versions
from benchmarks.tables import synthetic

ours = partial(jb.train, n_estimators=100, n_jobs=2, verbose=False)


def with_lightgbm(objective, X, y, n_rounds=100, **columns):
    params = {"objective": objective, "max_depth": 6, "num_leaves": 64, "num_threads": 2, "verbose": -1}
    return lightgbm.train(params, lightgbm.Dataset(X, y, **columns), n_rounds)


def with_xgboost(objective, X, **columns):
    return xgboost.train({"objective": objective, "eta": 0.1, "nthread": 2}, xgboost.DMatrix(X, **columns), 100)


def ranking(loss, objective):
    sizes = np.random.default_rng(0).integers(5, 201, 780)
    X, signal = synthetic(sizes.sum())
    y, groups = np.digitize(signal, [0.5, 1.5, 2.5, 3.5]), np.repeat(np.arange(len(sizes)), sizes)
    return partial(ours, loss, X, y, groups=groups), "LightGBM", partial(with_lightgbm, objective, X, y, group=sizes)


def survival(loss, objective):
    (X, signal), rng = synthetic(80_000), np.random.default_rng(0)
    y, event = rng.exponential(np.exp(-signal / 2)), rng.random(len(X)) < 0.7
    labels = {"label": np.where(event, y, -y), "label_lower_bound": y, "label_upper_bound": np.where(event, y, np.inf)}
    return partial(ours, loss, X, y, data={"event": event}), "XGBoost", partial(with_xgboost, objective, X, **labels)


def mart():
    X, y = synthetic(80_000)
    return partial(ours, jb.losses.absolute(), X, y, method="mart"), "LightGBM", partial(with_lightgbm, "l1", X, y)


def negative_binomial():
    X, signal = synthetic(100_000)
    y = np.random.default_rng(0).negative_binomial(2, 2 / (2 + np.exp(signal.clip(-3, 3))))
    return partial(ours, jb.losses.negative_binomial(), X, y), "our tweedie()", partial(ours, jb.losses.tweedie(), X, y)


def few_rows():
    X, signal = synthetic(300)
    return (
        partial(ours, jb.losses.logistic(), X, signal > 0),
        "LightGBM",
        partial(with_lightgbm, "binary", X, signal > 0),
    )


def files():
    X, y = synthetic(20_000)
    model, booster = ours(jb.losses.squared(), X, y, n_estimators=1000), with_lightgbm("l2", X, y, 1000)

    def round_trip(save, load):
        with TemporaryDirectory() as folder:
            save(path := Path(folder) / "model")
            load(path)

    theirs = partial(round_trip, booster.save_model, lambda path: lightgbm.Booster(model_file=path))
    return partial(round_trip, model.save, jb.load), "LightGBM", theirs


WORK = {
    "lambdarank, 80,000 rows": partial(ranking, jb.losses.lambdarank(), "lambdarank"),
    "listwise softmax, 80,000 rows": partial(ranking, jb.losses.listwise_softmax(), "rank_xendcg"),
    "Cox, 80,000 rows": partial(survival, jb.losses.cox(), "survival:cox"),
    "log-normal AFT, 80,000 rows": partial(survival, jb.losses.lognormal_aft(), "survival:aft"),
    "MART on absolute loss, 80,000 rows": mart,
    "negative binomial, 100,000 rows": negative_binomial,
    "log loss, 300 rows": few_rows,
    "save and load 1,000 trees": files,
}


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main():
    warnings.simplefilter("ignore")
    print_versions("lightgbm", "xgboost")
    print_header("work", "our seconds", "the first time", "against", "seconds", "speed-up")
    for name, prepare in WORK.items():
        if not sys.argv[1:] or any(word in name for word in sys.argv[1:]):
            own, peer, theirs = prepare()
            times = [(seconds(own), seconds(theirs)) for _ in range(4)]
            mine, other = np.median(times[1:], axis=0)
            print_row(name, mine, times[0][0], peer, other, f"{other / mine:.2f}")


if __name__ == "__main__":
    main()
