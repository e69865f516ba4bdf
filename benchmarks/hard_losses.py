"""The default method on losses from the literature, against LightGBM with its output fitted to each loss.

    python -m benchmarks.hard_losses --data FOLDER [--ablate]

LightGBM tries each built-in objective that suits the labels. Its score gets the scale and shift, and any other outputs
the constants, that are best on the validation rows, and those rows then choose the objective. Every model has depth 6
and rate 0.1, and stops early. With --ablate, each part of the method is switched off in turn instead.
"""

import argparse
import time
import warnings
from unittest.mock import patch

import jax
import lightgbm
import numpy as np
from scipy.optimize import minimize

import jaxboost as jb
from benchmarks.literature import KNOWN, UNSEEN
from benchmarks.report import print_header, print_row, print_versions
from benchmarks.tables import split
from jaxboost.methods.auto import model, rivals, trust_region

ROUNDS, PATIENCE, N_SPLITS = 1000, 30, 3
MODEL, all_rivals = model.QuadraticModel, rivals._rivals


def rivals_without(keyword):
    return patch.object(rivals, "_rivals", lambda fit: (r for r in all_rivals(fit) if keyword not in r[0].keywords))


def mean_for_typical_h(own, point, *width, measure=MODEL._measure):
    is_flat, h, _ = measure(own, point, *width)
    return is_flat, h, h


def no_hidden_h(own, point, corrections=MODEL._corrections):
    hidden_h, bias = corrections(own, point)
    return 0 * hidden_h, bias


WITHOUT = {
    "smoothing": patch.object(MODEL, "width", []),
    "taking off its bias": patch.object(model, "_ONE_WAY", 0),
    "a radius and width that adapt": patch.object(trust_region.TrustRegion, "adapt", lambda *_, **__: None),
    "the search": patch.object(trust_region.TrustRegion, "_search", lambda own, point: own.model.grow(point)),
    "the typical h": patch.object(MODEL, "_measure", mean_for_typical_h),
    "hidden curvature": patch.object(MODEL, "_corrections", no_hidden_h),
    "the pace": patch.object(trust_region, "pace", lambda *_: 1.0),
    "excess curvature": patch.object(model, "excess_h", lambda *_: 0.0),
    "the warm-up": rivals_without("warm"),
    "joint leaves": rivals_without("jointly"),
    "calibration": patch.object(jb.Point, "calibration", lambda *_: (0, 0)),
}


def splits(case, folder, n_splits=N_SPLITS):
    X, y, data = case.table(folder)
    for seed in range(n_splits):
        yield [(X[rows], y[rows], {name: data[name][rows] for name in data}) for rows in split(len(y), seed)]


def scorer(loss):
    def total(y, f, data):
        y = y.astype(int) if loss.target == "class" else y
        return (jax.vmap(loss.fn) if loss.scope == "row" else loss.fn)(y, f, **data).sum() / len(y)

    compiled = jax.jit(total)
    return lambda rows, f: float(np.nan_to_num(compiled(rows[1], f, rows[2]), nan=np.inf, posinf=np.inf))


def fit(loss, parts, **settings):
    train, validation = (jb.Dataset(X, y, data=data) for X, y, data in parts[:2])
    settings = {"n_estimators": ROUNDS, "early_stopping_rounds": PATIENCE, "n_jobs": 1, "verbose": False} | settings
    return jb.train(loss, train, eval_set=validation, **settings)


def built_in_scores(loss, parts):
    """Yield LightGBM's raw scores on the validation and test rows, each of shape (n_rows, 1 or n_outputs)."""
    y = parts[0][1]
    if loss.target == "class":
        objectives = [{"objective": "multiclass", "num_class": loss.n_outputs}]
    elif len(set(y)) == 2:
        objectives = [{"objective": "binary"}]
    else:
        objectives = [{"objective": name} for name in ["l2", "l1", "quantile"] + ["gamma"] * bool(y.min() > 0)]
    for params in objectives:
        params |= {"max_depth": 6, "num_leaves": 64, "num_threads": 1, "verbose": -1}
        train, validation = (lightgbm.Dataset(X, y.clip(0) if len(set(y)) == 2 else y) for X, y, _ in parts[:2])
        booster = lightgbm.train(
            params, train, ROUNDS, [validation], callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)]
        )
        yield [booster.predict(X, raw_score=True).reshape(len(X), -1) for X, *_ in parts[1:]]


def reference(loss, parts, score):
    """The test loss of the best of LightGBM's objectives, fitted to this loss."""
    constant, found = np.atleast_1d(fit(loss, parts, n_estimators=0).intercept), []
    for validation, test in built_in_scores(loss, parts):
        unit = validation.std() or 1.0

        def scores(z, amounts, unit=unit):
            f = np.tile(constant + amounts[1:], (len(z), 1))
            f[:, : z.shape[1]] = amounts[0] * z + amounts[1] * unit
            return f if loss.n_outputs > 1 else f[:, 0]

        def badness(amounts, z=validation, scores=scores):
            return score(parts[1], scores(z, amounts))

        start = np.eye(1 + loss.n_outputs)[0]
        simplex = np.vstack([start, start + np.eye(len(start)) / 3])
        bounds = [(None, None)] * 2 + [(-8, 8)] * (loss.n_outputs - 1)  # beyond them a log df is all rounding error
        best = minimize(badness, start, method="Nelder-Mead", bounds=bounds, options={"initial_simplex": simplex})
        found.append((best.fun, score(parts[2], scores(test, best.x))))
    return min(found)[1]


def ours(case, folder, score, n_splits=N_SPLITS):
    every = splits(case, folder, n_splits)
    return np.mean([score(parts[2], fit(case.loss, parts).predict(parts[2][0], raw=True)) for parts in every])


def gap(case, loss, other):
    return loss - other if case.in_nats else loss / other - 1


def compare(cases, folder):
    print_header("loss", "ours", "LightGBM, fitted to it", "gap")
    gaps = []
    for name, case in cases.items():
        score = scorer(case.loss)
        own = ours(case, folder, score)
        peer = np.mean([reference(case.loss, parts, score) for parts in splits(case, folder)])
        gaps.append(gap(case, own, peer))
        print_row(name, own, peer, f"{gaps[-1]:+.3f}")
    gaps = np.array(gaps)
    print(f"\n{np.sum(gaps <= 0.03)} of {len(gaps)} within 0.03, {np.sum(gaps > 0.1)} beyond 0.1\n")


def ablate(cases, folder):
    gaps, slowdowns = {part: {} for part in WITHOUT}, {part: [] for part in WITHOUT}
    for name, case in cases.items():
        ours(case, folder, score := scorer(case.loss), n_splits=1)  # compile
        whole, seconds = timed(case, folder, score)
        for part, switched_off in WITHOUT.items():
            with switched_off:
                loss, own_seconds = timed(case, folder, score)
            gaps[part][name] = gap(case, loss, whole)
            slowdowns[part].append(own_seconds / seconds)
    print_header("without", "losses over 0.03 worse", "over 0.03 better", "the worst", "the most time")
    for part, own in gaps.items():
        values, worst = np.array(list(own.values())), max(own, key=own.get)
        counts = str(np.sum(values > 0.03)), str(np.sum(values < -0.03))
        print_row(part, *counts, f"{worst}, {own[worst]:+.3f}", f"{max(slowdowns[part]):.1f}×")


def timed(case, folder, score):
    start = time.process_time()
    try:
        loss = ours(case, folder, score, n_splits=2)
    except jb.FitError:
        loss = np.inf
    return loss, time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", required=True, help="the folder of Parquet files")
    parser.add_argument("--ablate", action="store_true")
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    warnings.simplefilter("ignore")
    print_versions("lightgbm")
    if options.ablate:
        ablate(KNOWN, options.data)
    else:
        compare(KNOWN, options.data)
        compare(UNSEEN, options.data)


if __name__ == "__main__":
    main()
