"""Bare loss functions on default settings, against the best built-in objective of LightGBM and XGBoost.

    python -m benchmarks.any_loss --data FOLDER

Every model has depth 6 and rate 0.1, and stops early on the loss under test. A peer that lacks the
loss tries its nearest objectives, and the best on the test rows counts. "Naive" is autodiff's g and h
handed to XGBoost. Losses are shifted to be zero at a perfect prediction, so that ratios mean something.
"""

import argparse
import math
import warnings
from typing import NamedTuple

import jax
import jax.numpy as jnp
import joblib
import lightgbm
import numpy as np
import xgboost

import jaxboost as jb
from benchmarks.report import print_header, print_row, print_versions
from benchmarks.tables import real_array, split

ROUNDS, PATIENCE, MOST_ROWS = 2000, 50, 16_000
FEWEST_SPLITS, FEWEST_TEST_ROWS, FEWEST_OF_A_CLASS = 5, 6000, 1000
REGRESSION = ["california_housing", "concrete", "kin8nm", "power", "protein", "wine_white"]
CLASSIFICATION = ["adult", "mammography", "spam"]


class Peer(NamedTuple):
    library: str
    params: dict
    factor: float = 1.0  # from its raw score to the loss's


def both(lightgbm_name, xgboost_name, factor=1.0, **params):
    own = {"lightgbm": {"objective": lightgbm_name}, "xgboost": {"objective": xgboost_name}}
    for name, value in params.items():
        for library, alias in zip(
            own, {"level": ("alpha", "quantile_alpha"), "delta": ("alpha", "huber_slope")}[name], strict=True
        ):
            own[library][alias] = value
    return [Peer(library, chosen, factor) for library, chosen in own.items()]


def losses(y):
    """Each loss with its peers. `c` is a robust scale that a user might pick: a quarter of y's deviation."""
    c = float(y.std() / 4)
    l2, l1 = both("l2", "reg:squarederror"), both("l1", "reg:absoluteerror")
    robust = l2 + l1 + both("huber", "reg:pseudohubererror", delta=c)

    def pinball(level):
        return lambda y, f: jnp.maximum(level * (y - f), (level - 1) * (y - f)), both(
            "quantile", "reg:quantileerror", level=level
        )

    def margin(y, f):
        return (2 * y - 1) * f

    def xlogy(y):
        return y * jnp.log(jnp.maximum(y, 1e-300))

    if set(y) == {0, 1}:
        logistic, halved = both("binary", "binary:logistic"), both("binary", "binary:logistic", 0.5)
        return {
            "log loss": (lambda y, f: jnp.logaddexp(0, f) - y * f, logistic),
            "exponential": (lambda y, f: jnp.exp(-margin(y, f)), halved),
            "focal": (
                lambda y, f: jax.nn.sigmoid(-margin(y, f)) ** 2 * jax.nn.softplus(-margin(y, f)),
                logistic + halved,
            ),
            "hinge": (
                lambda y, f: jnp.maximum(0, 1 - margin(y, f)),
                [*logistic, Peer("xgboost", {"objective": "binary:hinge"})],
            ),
            "squared hinge": (
                lambda y, f: jnp.maximum(0, 1 - margin(y, f)) ** 2,
                both("binary", "binary:logistic", 0.3),
            ),
        }
    return {
        "squared": (lambda y, f: (y - f) ** 2, l2),
        "absolute": (lambda y, f: jnp.abs(y - f), l1),
        "quantile 0.1": pinball(0.1),
        "quantile 0.9": pinball(0.9),
        "Huber": (lambda y, f: jnp.where(jnp.abs(y - f) < c, (y - f) ** 2 / 2, c * (jnp.abs(y - f) - c / 2)), robust),
        "pseudo-Huber": (lambda y, f: jnp.sqrt(1 + ((y - f) / c) ** 2) - 1, robust),
        "log-cosh": (lambda y, f: jnp.logaddexp(y - f, f - y) - jnp.log(2), l2 + l1),
        "Cauchy": (lambda y, f: jnp.log1p(((y - f) / c) ** 2), robust),
        "Poisson": (lambda y, f: jnp.exp(f) - y * f + xlogy(y) - y, both("poisson", "count:poisson")),
        "gamma": (lambda y, f: y * jnp.exp(-f) + f - jnp.log(y) - 1, both("gamma", "reg:gamma")),
        "Tweedie": (
            lambda y, f: 2 * (y * jnp.exp(-f / 2) + jnp.exp(f / 2) - 2 * jnp.sqrt(y)),
            both("tweedie", "reg:tweedie"),
        ),
    }


def problem(folder, table, name, seed):
    X, y = real_array(folder, table)
    if name == "gamma":
        X, y = X[y > 0], y[y > 0]
    loss, peers = losses(y)[name]
    mean_loss = jax.jit(lambda y, f: loss(y, f).mean())
    return (
        loss,
        peers,
        lambda y, f: float(mean_loss(np.asarray(y, float), np.asarray(f, float))),
        [(X[rows], y[rows]) for rows in split(len(y), seed, MOST_ROWS)],
    )


def lightgbm_scores(peer, mean_loss, train, validation, X_test):
    params = {
        "max_depth": 6,
        "num_leaves": 64,
        "learning_rate": 0.1,
        "metric": "none",
        "verbose": -1,
        "num_threads": 1,
    } | peer.params
    unlink = {"binary": lambda p: np.log(p) - np.log1p(-np.minimum(p, 1 - 1e-16))} | dict.fromkeys(
        ["poisson", "gamma", "tweedie"], np.log
    )
    to_raw, rows = unlink.get(params["objective"], np.asarray), lightgbm.Dataset(*train)
    model = lightgbm.train(
        params,
        rows,
        ROUNDS,
        valid_sets=[rows.create_valid(*validation)],
        callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)],
        feval=lambda p, _: ("loss", mean_loss(validation[1], peer.factor * to_raw(p)), False),
    )
    return peer.factor * model.predict(X_test, raw_score=True)


def xgboost_scores(peer, mean_loss, train, validation, X_test, objective=None):
    params = {"max_depth": 6, "learning_rate": 0.1, "nthread": 1} | peer.params
    rows, held_out = xgboost.DMatrix(*train), xgboost.DMatrix(*validation)
    model, best, best_round = xgboost.Booster(params, [rows, held_out]), np.inf, 0
    for index in range(ROUNDS):
        model.update(rows, index, fobj=objective)
        if (value := mean_loss(validation[1], peer.factor * model.predict(held_out, output_margin=True))) < best:
            best, best_round = value, index
        if index - best_round >= PATIENCE:
            break
    return peer.factor * model.predict(xgboost.DMatrix(X_test), output_margin=True, iteration_range=(0, best_round + 1))


def peer_losses(folder, table, name, seed):
    """The test loss of each built-in peer, and then of the naive route."""
    loss, peers, mean_loss, (train, validation, test) = problem(folder, table, name, seed)
    fit = {"lightgbm": lightgbm_scores, "xgboost": xgboost_scores}
    scores = [fit[peer.library](peer, mean_loss, train, validation, test[0]) for peer in peers]
    g, h = (jax.jit(jax.vmap(derivative)) for derivative in (jax.grad(loss, 1), jax.hessian(loss, 1)))

    def naive(f, _):
        return np.asarray(g(train[1], f.astype(float))), np.asarray(h(train[1], f.astype(float)))

    scores.append(xgboost_scores(Peer("xgboost", {}), mean_loss, train, validation, test[0], naive))
    return [mean_loss(test[1], f) for f in scores]


def our_loss(folder, table, name, seed):
    loss, _, mean_loss, (train, validation, test) = problem(folder, table, name, seed)
    model = jb.train(
        loss, *train, eval_set=validation, n_estimators=ROUNDS, early_stopping_rounds=PATIENCE, verbose=False
    )
    return mean_loss(test[1], model.predict(test[0]))


def seeds_for(folder, table, first):
    """A small table or a rare class gets more splits, since a few hundred test rows cannot show a difference of 3%."""
    y = real_array(folder, table)[1]
    wanted = max(FEWEST_TEST_ROWS, FEWEST_OF_A_CLASS / y.mean() if table in CLASSIFICATION else 0)
    return range(first, first + max(FEWEST_SPLITS, math.ceil(wanted / (min(len(y), MOST_ROWS) // 5))))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", required=True, help="the folder of Parquet files")
    parser.add_argument("--first-seed", type=int, default=800, help="of the splits")
    parser.add_argument("--cache", help="a folder in which to keep the peers' results")
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    warnings.simplefilter("ignore", RuntimeWarning)  # the naive route overflows
    peers_on = joblib.Memory(options.cache, verbose=0).cache(peer_losses)
    print_versions("lightgbm", "xgboost")
    ratios = []
    for tables in (REGRESSION, CLASSIFICATION):
        print_header("loss: ours (naive) over the best built-in", *tables)
        for name in losses(real_array(options.data, tables[0])[1]):
            for table in tables:
                seeds = seeds_for(options.data, table, options.first_seed)
                *built_in, naive = np.mean([peers_on(options.data, table, name, seed) for seed in seeds], axis=0)
                ours = np.mean([our_loss(options.data, table, name, seed) for seed in seeds])
                ratios.append(np.array([ours, naive]) / np.nanmin(built_in))
            print_row(name, *(f"{ours:.3f} ({naive:.3g})" for ours, naive in ratios[-len(tables) :]))
        print()
    for route, column in zip(("ours", "naive"), np.transpose(ratios), strict=True):
        print(
            f"{route}: {np.sum(column <= 1.03)} of {len(column)} within 3%, worst {column.max():.3f}, "
            f"geometric mean {np.exp(np.log(column).mean()):.3f}"
        )


if __name__ == "__main__":
    main()
