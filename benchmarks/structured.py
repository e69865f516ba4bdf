"""Losses with several outputs, extra columns, coupled rows or learned parameters, against their peers.

    python -m benchmarks.structured --data FOLDER [gaussian letter survival ...]

The losses are written here as a user would write them. Both sides stop early on validation rows,
at depth 6 and rate 0.1, and figures are means over the splits, on test rows.
"""

import argparse
import time

import catboost
import jax
import jax.numpy as jnp
import lightgbm
import ngboost
import numpy as np
import xgboost
from jax.scipy.special import gammaln
from jax.scipy.stats import norm
from scipy import stats
from sklearn.metrics import log_loss, mean_poisson_deviance, ndcg_score
from sklearn.tree import DecisionTreeRegressor

import jaxboost as jb
from benchmarks.report import print_header, print_row, print_versions
from benchmarks.tables import as_numbers, real_array, real_frame, split, synthetic

ROUNDS, PATIENCE = 2000, 50
EARLY = {"n_estimators": ROUNDS, "early_stopping_rounds": PATIENCE, "verbose": False}
GAUSSIAN = jb.Loss(lambda y, f: -norm.logpdf(y, f[0], jnp.exp(f[1])), n_outputs=2, link=("identity", "log"))


def timed(fit, *args, **kwargs):
    start = time.perf_counter()
    return fit(*args, **kwargs), time.perf_counter() - start


def fit_xgboost(params, train, validation):
    params = {"max_depth": 6, "learning_rate": 0.1} | params
    model = xgboost.train(
        params, train, ROUNDS, evals=[(validation, "val")], early_stopping_rounds=PATIENCE, verbose_eval=False
    )
    return model[: model.best_iteration + 1]


def gaussian_trial(X, y, seed):
    train, validation, (X_test, y_test) = ((X[rows], y[rows]) for rows in split(len(y), seed))
    _, first_time = timed(jb.train, GAUSSIAN, *train, eval_set=validation, **EARLY)
    ours, our_time = timed(jb.train, GAUSSIAN, *train, eval_set=validation, **EARLY)
    natural = ngboost.NGBRegressor(
        Base=DecisionTreeRegressor(max_depth=6), n_estimators=ROUNDS, learning_rate=0.1, verbose=False, random_state=0
    )
    _, natural_time = timed(natural.fit, *train, *validation, early_stopping_rounds=PATIENCE)
    cat = catboost.CatBoostRegressor(ROUNDS, 0.1, 6, loss_function="RMSEWithUncertainty", allow_writing_files=False)
    mean, variance = (
        cat.fit(*train, eval_set=validation, early_stopping_rounds=PATIENCE, verbose=False).predict(X_test).T
    )
    predicted = [
        ours.predict(X_test).T,
        natural.pred_dist(X_test, max_iter=natural.best_val_loss_itr + 1).params.values(),
        (mean, np.sqrt(variance)),
    ]
    return [*(-stats.norm.logpdf(y_test, *each).mean() for each in predicted), first_time, our_time, natural_time]


def gaussian(folder, seeds):
    print_header(
        "Gaussian NLL",
        "jaxboost",
        "NGBoost",
        "CatBoost",
        "our seconds, first fit",
        "again",
        "NGBoost's",
        "our training NLL at 2,000 rounds",
    )
    for name in ("concrete", "energy", "power", "kin8nm", "protein"):
        X, y = real_array(folder, name)
        long_run = jb.train(GAUSSIAN, X, y, n_estimators=ROUNDS, verbose=False).history["train_loss"][-1]
        print_row(name, *np.mean([gaussian_trial(X, y, seed) for seed in seeds], axis=0), long_run)


def letter(folder, seeds):
    X, y = real_array(folder, "letter")
    softmax = jb.Loss(lambda y, f: jax.nn.logsumexp(f) - f[y], n_outputs=26, link="softmax", target="class")
    shared = {"multi_strategy": "multi_output_tree"}
    ways = {
        "a tree per class": {},
        "vector leaves": shared,
        "vector leaves, full Hessian": shared | {"hessian": "full"},
    }
    results = {name: [] for name in ("XGBoost", *ways)}
    for seed in seeds:
        train, validation, (X_test, y_test) = ((X[rows], y[rows]) for rows in split(len(y), seed))
        theirs, seconds = timed(
            fit_xgboost,
            {"objective": "multi:softprob", "num_class": 26},
            xgboost.DMatrix(*train),
            xgboost.DMatrix(*validation),
        )
        results["XGBoost"].append(
            [log_loss(y_test, theirs.inplace_predict(X_test)), theirs.num_boosted_rounds(), seconds]
        )
        for name, settings in ways.items():
            ours, seconds = timed(jb.train, softmax, *train, eval_set=validation, **EARLY, **settings)
            results[name].append([log_loss(y_test, ours.predict(X_test)), ours.best_iteration + 1, seconds])
    print_header("letter", "log loss", "rounds", "seconds")
    for name, rows in results.items():
        print_row(name, *np.mean(rows, axis=0))


def survival(folder, seeds):
    frame, days = real_frame(folder, "flchain")
    event, days = frame.pop("death").to_numpy() > 0, np.maximum(days, 0.5)
    X, results = as_numbers(frame), {"Cox": [], "log-normal AFT": [], "Weibull AFT": []}
    for seed in seeds:
        parts = split(len(days), seed)
        ours = [jb.Dataset(X[rows], days[rows], data={"event": event[rows]}) for rows in parts]
        for name, loss, noise in zip(
            results,
            (jb.losses.cox(), jb.losses.lognormal_aft(), jb.losses.weibull_aft()),
            (None, "normal", "extreme"),
            strict=True,
        ):
            model, test = jb.train(loss, ours[0], eval_set=ours[1], **EARLY), parts[2]
            if noise is None:
                params, theirs = (
                    {"objective": "survival:cox"},
                    [xgboost.DMatrix(X[rows], np.where(event, days, -days)[rows]) for rows in parts],
                )
            else:  # XGBoost cannot learn the scale, so it is given ours
                params = {
                    "objective": "survival:aft",
                    "aft_loss_distribution": noise,
                    "aft_loss_distribution_scale": np.exp(model.params["log_scale"]),
                    "base_score": np.exp(model.intercept),
                }
                theirs = [
                    xgboost.DMatrix(
                        X[rows], label_lower_bound=days[rows], label_upper_bound=np.where(event, days, np.inf)[rows]
                    )
                    for rows in parts
                ]
            scores = (
                model.predict(X[test], raw=True),
                fit_xgboost(params, *theirs[:2]).predict(theirs[2], output_margin=True),
            )
            results[name].append(
                [jb.mean_loss(loss, days[test], f, data={"event": event[test]}, params=model.params) for f in scores]
            )
    print_header("flchain, negative log-likelihood per row", "jaxboost", "XGBoost")
    for name, rows in results.items():
        print_row(name, *np.mean(rows, axis=0))


def cox_scaling(folder, seeds):
    print_header("Cox, 100 rounds: rows", "seconds", "nanoseconds per n log₂ n")
    for n_rows in (31_250, 125_000, 500_000):
        (X, signal), rng = synthetic(n_rows), np.random.default_rng(0)
        rows = jb.Dataset(X, rng.exponential(np.exp(-signal / 2)).round(3), data={"event": rng.random(n_rows) < 0.7})
        seconds = min(timed(jb.train, jb.losses.cox(), rows, verbose=False)[1] for _ in range(2))
        print_row(f"{n_rows:,}", seconds, 1e9 * seconds / (n_rows * np.log2(n_rows)))


def exposure(folder, seeds):
    frame, y = real_frame(folder, "fremtpl2freq")
    years, results = frame.pop("Exposure").to_numpy(), []
    for seed in seeds:
        *fitting, test = split(len(y), seed)
        train, validation = (jb.Dataset(frame.iloc[rows], y[rows], data={"exposure": years[rows]}) for rows in fitting)
        ours = jb.train(lambda y, f, exposure: exposure * jnp.exp(f) - y * f, train, eval_set=validation, **EARLY)
        start = np.log(years * y[fitting[0]].sum() / years[fitting[0]].sum())
        train, validation = (lightgbm.Dataset(frame.iloc[rows], y[rows], init_score=start[rows]) for rows in fitting)
        params = {"objective": "poisson", "max_depth": 6, "num_leaves": 64, "verbose": -1}
        theirs = lightgbm.train(
            params, train, ROUNDS, valid_sets=[validation], callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)]
        )
        counts = (
            years[test] * np.exp(ours.predict(frame.iloc[test])),
            np.exp(start[test]) * theirs.predict(frame.iloc[test]),
        )
        results.append([mean_poisson_deviance(y[test], each) for each in counts])
    print_header("fremtpl2freq", "jaxboost", "LightGBM")
    print_row("Poisson deviance", *(f"{value:.5f}" for value in np.mean(results, axis=0)))


def parameters(folder, seeds):
    X, quality = real_array(folder, "wine_white")
    y, learned = quality - 3, jb.losses.ordinal(7)
    ordinal, dispersions = [], []

    def negative_binomial(y, f, log_size):
        size = jnp.exp(log_size)
        return (size + y) * jnp.logaddexp(f, log_size) - y * f - size * log_size + gammaln(size) - gammaln(y + size)

    for seed in seeds:
        train, validation, (X_test, y_test) = ((X[rows], y[rows]) for rows in split(len(y), seed))
        cuts = jb.train(learned, *train, n_estimators=0).params["cuts"]  # the best ones for a constant
        frozen = jb.Loss(lambda y, f, cuts=cuts: learned(y, f, cuts=jnp.asarray(cuts)), target="class")
        models = [(loss, jb.train(loss, *train, eval_set=validation, **EARLY)) for loss in (learned, frozen)]
        ordinal.append(
            [jb.mean_loss(loss, y_test, model.predict(X_test, raw=True), params=model.params) for loss, model in models]
        )

        table, rng = synthetic(50_000, 8, seed)[0], np.random.default_rng(seed)
        counts = rng.negative_binomial(2, 2 / (2 + np.exp(1 + np.sin(table[:, 0]) + table[:, 1] / 2)))
        loss = jb.Loss(negative_binomial, params={"log_size": 0.0})
        model = jb.train(loss, table[:40_000], counts[:40_000], eval_set=(table[40_000:], counts[40_000:]), **EARLY)
        dispersions.append(np.exp(-model.params["log_size"]))
    print_header("learned parameters", "learned", "to compare")
    print_row("wine_white, ordinal log loss; frozen thresholds", *np.mean(ordinal, axis=0))
    print_row("negative binomial dispersion; the true one", np.mean(dispersions), 0.5)


def ranking(folder, seeds):
    results = []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        query = np.repeat(np.arange(3000), np.clip(rng.lognormal(3, 0.7, 3000), 2, 200).astype(int))
        X, signal = synthetic(len(query), 20, seed)
        y = np.digitize(signal + rng.normal(size=3000)[query], [0.5, 1.5, 2.5, 3.5]).astype(float)
        *fitting, test = (np.isin(query, part) for part in split(3000, seed))
        train, validation = (jb.Dataset(X[rows], y[rows], groups=query[rows]) for rows in fitting)
        scores = [
            jb.train(loss, train, eval_set=validation, **EARLY).predict(X)
            for loss in (jb.losses.pairwise_logistic(), jb.losses.listwise_softmax())
        ]
        ranker = fit_xgboost(
            {"objective": "rank:ndcg", "eval_metric": "ndcg@10"},
            *(xgboost.DMatrix(X[rows], y[rows], qid=query[rows]) for rows in fitting),
        )
        queries = [rows for rows in (query == each for each in np.unique(query[test])) if y[rows].any()]
        results.append(
            [
                np.mean([ndcg_score([2 ** y[rows] - 1], [f[rows]], k=10) for rows in queries])
                for f in (*scores, ranker.inplace_predict(X))
            ]
        )
    print_header("3,000 ragged queries", "pairwise", "listwise", "XGBoost rank:ndcg")
    print_row("NDCG@10", *np.mean(results, axis=0))


def main():
    studies = {
        study.__name__: study for study in (gaussian, letter, survival, cox_scaling, exposure, parameters, ranking)
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("studies", nargs="*", help=f"of {', '.join(studies)}; by default all")
    parser.add_argument("--data", required=True, help="the folder of Parquet files")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(3), help="one split for each")
    options = parser.parse_args()
    print_versions("xgboost", "lightgbm", "catboost", "ngboost")
    for name in options.studies or studies:
        studies[name](options.data, options.seeds)
        print()


if __name__ == "__main__":
    main()
