"""Each library's way of fitting one problem. Every function returns a function that gives raw scores.

All get the same depth or leaves, rounds, rate, bins, sampling and threads. Regularisation is each one's default.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

RATE, BINS = 0.1, 255

# Per loss: LightGBM's, XGBoost's, scikit-learn's and CatBoost's objective.
OBJECTIVES = {
    "log loss": ("binary", "binary:logistic", "log_loss", "Logloss"),
    "squared": ("l2", "reg:squarederror", "squared_error", "RMSE"),
    "absolute": ("l1", "reg:absoluteerror", "absolute_error", "MAE"),
    "quantile": ("quantile", "reg:quantileerror", "quantile", "Quantile:alpha=0.9"),
    "Poisson": ("poisson", "count:poisson", "poisson", "Poisson"),
    "softmax": ("multiclass", "multi:softprob", "log_loss", "MultiClass"),
}


@dataclass
class Problem:
    X: Any
    y: np.ndarray
    loss: str = "log loss"
    depth: int | None = 6
    leaves: int | None = None
    rounds: int = 100
    threads: int = 2
    weights: np.ndarray | None = None
    subsample: float = 1.0
    validation: tuple | None = None
    estimator: bool = False  # go through our scikit-learn interface

    @property
    def n_classes(self):
        return int(self.y.max()) + 1 if self.loss == "softmax" else 1


def user_loss(problem):
    """The loss as a user would write it."""
    import jax
    import jax.numpy as jnp

    import jaxboost as jb

    return {
        "log loss": lambda y, f: jnp.logaddexp(0, f) - y * f,
        "squared": lambda y, f: (y - f) ** 2,
        "absolute": lambda y, f: jnp.abs(y - f),
        "quantile": lambda y, f: jnp.maximum(0.9 * (y - f), 0.1 * (f - y)),
        "Poisson": lambda y, f: jnp.exp(f) - y * f,
        "softmax": jb.Loss(lambda y, f: jax.nn.logsumexp(f) - f[y], n_outputs=problem.n_classes, target="class"),
    }[problem.loss]


def jaxboost(p, backend="auto"):
    import jaxboost as jb

    settings = {
        "max_depth": p.depth,
        "max_leaves": p.leaves,
        "n_estimators": p.rounds,
        "n_jobs": p.threads,
        "subsample": p.subsample,
        "verbose": False,
        "backend": backend,
    }
    if p.estimator:
        kind = jb.JaxBoostClassifier if p.loss == "log loss" else jb.JaxBoostRegressor
        model = kind(user_loss(p), **settings).fit(p.X, p.y, p.weights, eval_set=p.validation).model_
    else:
        model = jb.train(user_loss(p), p.X, p.y, sample_weight=p.weights, eval_set=p.validation, **settings)
    return lambda X: model.predict(X, raw=True)


def lightgbm(p, quantised=False):
    import lightgbm as lgb

    params = {
        "objective": OBJECTIVES[p.loss][0],
        "alpha": 0.9,
        "num_class": p.n_classes,
        "max_depth": p.depth or -1,
        "num_leaves": p.leaves or 2**p.depth,
        "learning_rate": RATE,
        "max_bin": BINS,
        "num_threads": p.threads,
        "bagging_fraction": p.subsample,
        "bagging_freq": 1,
        "use_quantized_grad": quantised,
        "verbose": -1,
    }
    rows = lgb.Dataset(p.X, p.y, weight=p.weights)
    model = lgb.train(params, rows, p.rounds, valid_sets=p.validation and [rows.create_valid(*p.validation)])
    return lambda X: model.predict(X, raw_score=True)


def xgboost_booster(p, custom=False):
    import xgboost as xgb

    params = {
        "max_depth": p.depth or 0,
        "learning_rate": RATE,
        "max_bin": BINS,
        "nthread": p.threads,
        "subsample": p.subsample,
    }
    params |= {"max_leaves": p.leaves, "grow_policy": "lossguide"} if p.leaves else {}
    params |= {"base_score": 0} if custom else {"objective": OBJECTIVES[p.loss][1]}
    params |= {"softmax": {"num_class": p.n_classes}, "quantile": {"quantile_alpha": 0.9}}.get(p.loss, {})
    options = {"max_bin": BINS, "nthread": p.threads, "enable_categorical": True}
    rows = xgb.QuantileDMatrix(p.X, p.y, weight=p.weights, **options)
    held_out = [(xgb.QuantileDMatrix(*p.validation, ref=rows, **options), "validation")] if p.validation else []
    labels = rows.get_label()

    def log_loss(f, _):
        probability = 1 / (1 + np.exp(-f))
        return probability - labels, probability * (1 - probability)

    return xgb.train(params, rows, p.rounds, evals=held_out, obj=log_loss if custom else None, verbose_eval=False)


def xgboost(p, custom=False):
    if custom and (p.loss != "log loss" or p.weights is not None):
        return None
    model = xgboost_booster(p, custom)
    return lambda X: model.inplace_predict(X, predict_type="margin")


def scikit_learn(p):
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    if p.subsample < 1:
        return None  # it cannot sample rows
    settings = {
        "loss": OBJECTIVES[p.loss][2],
        "max_depth": p.depth,
        "max_leaf_nodes": p.leaves,
        "max_iter": p.rounds,
        "learning_rate": RATE,
        "early_stopping": False,
    }
    if p.loss in ("log loss", "softmax"):
        return HistGradientBoostingClassifier(**settings).fit(p.X, p.y, p.weights).decision_function
    model = HistGradientBoostingRegressor(quantile=0.9, **settings).fit(p.X, p.y, p.weights)
    return lambda X: np.log(model.predict(X)) if p.loss == "Poisson" else model.predict(X)


def catboost(p):
    import catboost as cb

    if p.leaves or not isinstance(p.X, np.ndarray):
        return None
    params = {
        "loss_function": OBJECTIVES[p.loss][3],
        "depth": p.depth,
        "iterations": p.rounds,
        "learning_rate": RATE,
        "border_count": BINS - 1,
        "thread_count": p.threads,
    }
    params |= {"bootstrap_type": "Bernoulli", "subsample": p.subsample} if p.subsample < 1 else {"bootstrap_type": "No"}
    model = cb.CatBoost(params | {"allow_writing_files": False}).fit(
        p.X, p.y, sample_weight=p.weights, eval_set=p.validation, verbose=False
    )
    return lambda X: model.predict(X, prediction_type="RawFormulaVal")


# The fastest of these is the peer. CatBoost's symmetric trees and the custom objective are shown beside them.
PEERS = {
    "XGBoost": xgboost,
    "LightGBM": lightgbm,
    "LightGBM quantised": lambda p: lightgbm(p, quantised=True),
    "scikit-learn": scikit_learn,
}
CONTENDERS = {"jaxboost": jaxboost, **PEERS, "XGBoost custom": lambda p: xgboost(p, custom=True), "CatBoost": catboost}
