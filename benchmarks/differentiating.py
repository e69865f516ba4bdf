"""Differentiating through the fit: its cost, finding flipped labels, and tuning against Optuna.

    python -m benchmarks.differentiating --data FOLDER [--only cost flipped tuning]

Every fit has 100 rounds. Of each table's rows, half train, a quarter steer, and a quarter test.
"""

import resource
import time

import jax.numpy as jnp
import numpy as np

import jaxboost as jb
from benchmarks.defaults import OF_CLASSES, THREADS, read
from benchmarks.report import print_header, print_row, run_parts
from benchmarks.speed import in_fresh_process
from benchmarks.tables import synthetic

PLAIN = {"n_estimators": 100, "n_jobs": THREADS, "verbose": False}
N_SOURCES = 8


def thirds(folder, name, most_rows):
    """The loss, and the three parts of a table."""
    X, y = read(folder, name)
    rows, n_classes = np.random.default_rng(0).permutation(len(y))[:most_rows], int(y.max() + 1)
    loss = jb.losses.squared()
    if name in OF_CLASSES.split():
        loss = jb.losses.logistic() if n_classes == 2 else jb.losses.softmax(n_classes)
    return loss, *((X.iloc[part], y[part]) for part in np.split(rows, [len(rows) // 2, len(rows) * 3 // 4]))


def error(model, loss, X, y):
    return jb.mean_loss(loss, y, model.predict(X, raw=True))


def cost(_):
    print_header("rows × 28", "fit, seconds", "influence, seconds", "first call, seconds", "peak MB of the process")
    for n_rows in (20_000, 1_000_000):
        print_row(f"{n_rows:,}", *in_fresh_process(THREADS, timed, n_rows))


def timed(n_rows):
    X, signal = synthetic(n_rows + n_rows // 5)
    loss, y, times = jb.losses.logistic(), 1.0 * (signal > 0.6), []
    for _ in range(3 if n_rows > 100_000 else 10):
        start = time.perf_counter()
        model, middle = jb.train(loss, X[:n_rows], y[:n_rows], **PLAIN), time.perf_counter()
        jb.influence(model, loss, (X[:n_rows], y[:n_rows]), (X[n_rows:], y[n_rows:]))
        times.append((middle - start, time.perf_counter() - middle))
    return *np.median(times[1:], axis=0), times[0][1], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def flipped(folder):
    print_header("log loss", "clean", "a tenth flipped", "a tenth dropped", "won back", "won back on the test rows")
    for name in ("spam", "adult", "satimage", "letter"):
        (loss, (X, y), steering, test), rng = thirds(folder, name, 20_000), np.random.default_rng(1)
        n_classes = int(y.max() + 1)
        noisy = np.where(rng.random(len(y)) < 0.1, (y + rng.integers(1, n_classes, len(y))) % n_classes, y)
        models = [jb.train(loss, X, labels, **PLAIN) for labels in (y, noisy)]
        harm = jb.influence(models[1], loss, (X, noisy), steering)
        models.append(jb.train(loss, X, noisy, sample_weight=harm < np.quantile(harm, 0.9), **PLAIN))
        found = [[error(model, loss, *rows) for model in models] for rows in (steering, test)]
        print_row(name, *found[0], *(f"{(bad - mended) / (bad - clean):.0%}" for clean, bad, mended in found))


def tuning(folder):
    """Each row comes from one of eight sources, whose labels are corrupt to different degrees. Each gets a weight."""
    print_header("held-out loss (on the test rows)", "equal weights", "15 steps of tune", "60 trials of TPE")
    for name in ("spam", "adult", "california_housing", "protein", "kin8nm"):
        print_row(name, *tune_sources(*thirds(folder, name, 8000)))


def tune_sources(loss, training, steering, test):
    import optuna

    (X, y), rng = training, np.random.default_rng(1)
    source = rng.integers(N_SOURCES, size=len(y))
    noisy = np.where(rng.random(len(y)) < np.linspace(0, 0.9, N_SOURCES)[source] ** 2, rng.permutation(y), y)

    def weighted(y, f, source, log_weights):
        return jnp.exp(log_weights[source]) * loss(y, f)

    def fit(log_weights):
        return jb.train(loss, X, noisy, sample_weight=np.exp(log_weights)[source], **PLAIN)

    def trial(own):
        return error(fit([own.suggest_float(str(index), -3, 3) for index in range(N_SOURCES)]), loss, *steering)

    rows, start = jb.Dataset(X, noisy, data={"source": source}), {"log_weights": np.zeros(N_SOURCES)}
    tuned = jb.tune(jb.Loss(weighted, link=loss.link), start, rows, eval_set=steering, metric=loss, steps=15, **PLAIN)
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(trial, n_trials=60)
    models = fit(start["log_weights"]), tuned.model, fit(list(study.best_params.values()))
    return [f"{error(model, loss, *steering):.4g} ({error(model, loss, *test):.4g})" for model in models]


if __name__ == "__main__":
    run_parts(__doc__, [cost, flipped, tuning], "optuna")
