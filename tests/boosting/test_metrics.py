"""What a metric sees, which way is better, and values that are not finite."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from examples import classification, half_squared, log_loss, poisson, regression
from scipy import stats
from sklearn import metrics

import jaxboost as jb

X, y = regression()
X_val, y_val = regression(seed=1)
COUNTS, COUNTS_VAL = (np.random.default_rng(0).poisson(np.exp(1 + signal / 2)) for signal in (y, y_val))
CLASSES, CLASSES_VAL = (np.digitize(signal, [-2, -0.7, 0.7, 2]) for signal in (y, y_val))


def last_value(loss, labels, held_out, metric, **arguments):
    """The metric after the last round, and the predictions that it should be about."""
    rows = jb.Dataset(X_val, held_out, **arguments)
    model = jb.train(loss, X, labels, eval_set=rows, eval_metric=metric, n_estimators=20)
    return model.history["eval_metric"][-1], model.predict(X_val)


@pytest.mark.parametrize(
    ("loss", "labels", "metric", "expected"),
    [
        (jb.losses.poisson(), (COUNTS, COUNTS_VAL), jb.losses.absolute(), lambda y, p: np.abs(y - p)),
        (jb.losses.poisson(), (COUNTS, COUNTS_VAL), jb.losses.poisson(), lambda y, p: p - y * np.log(p)),
        (half_squared, (COUNTS + 50, COUNTS_VAL + 50), jb.losses.poisson(), lambda y, p: p - y * np.log(p)),
        (jb.losses.logistic(), (y > 0, y_val > 0), jb.losses.squared(), lambda y, p: (y - p) ** 2 / 2),
        (jb.losses.exponential(), np.sign([y, y_val]), jb.losses.logistic(), metrics.log_loss),
        (jb.losses.exponential(), np.sign([y, y_val]), jb.losses.absolute(), lambda y, p: np.abs((y > 0) - p)),
        (jb.losses.exponential(), np.sign([y, y_val]), "mae", lambda y, p: np.abs((y > 0) - p)),
        (jb.losses.ordinal(5), (CLASSES, CLASSES_VAL), jb.losses.softmax(5), metrics.log_loss),
        (
            jb.losses.poisson(),
            (COUNTS, COUNTS_VAL),
            jb.losses.quantile(0.01),
            partial(metrics.mean_pinball_loss, alpha=0.01),
        ),
        (
            jb.losses.gamma(),
            np.exp([3 * y, 3 * y_val]),
            jb.Loss(lambda y, f: jnp.abs(y - f) / y),
            metrics.mean_absolute_percentage_error,
        ),
        # These have no link, but are written for raw scores.
        (jb.losses.poisson(), (COUNTS, COUNTS_VAL), jb.Loss(poisson), lambda y, p: p - y * np.log(p)),
        (
            jb.losses.softmax(5),
            (CLASSES, CLASSES_VAL),
            jb.Loss(jb.losses.softmax(5).fn, n_outputs=5, target="class"),
            metrics.log_loss,
        ),
        (
            jb.losses.gaussian(),
            (y, y_val),
            jb.Loss(jb.losses.gaussian().fn, n_outputs=2),
            lambda y, p: -stats.norm.logpdf(y, *p.T),
        ),
        (
            jb.losses.logistic(),
            (y > 0, y_val > 0),
            jb.losses.hinge(),
            lambda y, p: np.maximum(0, 1 - (2 * y - 1) * np.log(p / (1 - p))),
        ),
    ],
)
def test_a_metric_sees_the_prediction_through_its_own_link(loss, labels, metric, expected):
    value, prediction = last_value(loss, *labels, metric)
    assert value == pytest.approx(np.mean(expected(labels[1], prediction)), rel=1e-9)


def test_compare_judges_predictions():
    losses = [jb.losses.squared(), jb.losses.poisson()]
    by_loss, by_name = (jb.compare(losses, X, COUNTS, metric=each, cv=2) for each in (jb.losses.absolute(), "mae"))
    np.testing.assert_allclose(by_loss["score"], by_name["score"])


@pytest.mark.parametrize(
    ("loss", "labels", "predicted"),
    [
        (jb.losses.ordinal(5), (CLASSES, CLASSES_VAL), lambda p: p.argmax(axis=1)),
        (jb.losses.ordinal(2), (y > 1, y_val > 1), lambda p: p.argmax(axis=1)),
        (half_squared, (y > 0, y_val > 0), lambda p: p > 0.5),
        (half_squared, (y > 0, np.ones(400)), lambda p: p > 0.5),
        (half_squared, (CLASSES + 1, CLASSES_VAL + 1), lambda p: p.round().clip(1, 5)),
        (jb.losses.poisson(), (y > 0, y_val > 0), lambda p: p > 0.5),
        (log_loss, (y > 0, y_val > 0), lambda p: p > 0),
        (lambda y, f: (y - jax.nn.sigmoid(f)) ** 2, (y > 0, y_val > 0), lambda p: p > 0),
        (jb.losses.hinge(), np.sign([y, y_val]), np.sign),
    ],
)
def test_the_error_is_that_of_the_predicted_class(loss, labels, predicted):
    value, prediction = last_value(loss, *labels, "error")
    assert value == pytest.approx(np.mean(predicted(prediction) != labels[1]))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("logloss", metrics.log_loss),
        ("error", lambda y, p, **weights: metrics.zero_one_loss(y, p > 0.5, **weights)),
        ("auc", metrics.roc_auc_score),
    ],
)
def test_several_labels_are_averaged(rng, name, expected):
    loss = jb.Loss(lambda y, f: log_loss(y, f).sum(), n_outputs=2, link="logit")
    labels, held_out = (np.column_stack([signal > 0, table[:, 3] > 1]) for signal, table in ((y, X), (y_val, X_val)))
    weights = rng.uniform(size=400)
    value, prediction = last_value(loss, labels, held_out, name, sample_weight=weights)
    each = [expected(*pair, sample_weight=weights) for pair in zip(held_out.T, prediction.T, strict=True)]
    assert value == pytest.approx(np.mean(each))


@pytest.mark.parametrize(
    ("loss", "labels", "name", "message"),
    [
        (half_squared, (y, y_val), "error", "holds fractions"),
        (half_squared, (CLASSES, CLASSES_VAL), "auc", "no third"),
        (jb.losses.gaussian(), (y > 0, y_val > 0), "auc", "Pass a function"),
        (jb.losses.gaussian(), (CLASSES, CLASSES_VAL), "error", "cannot read a class"),
        (jb.Loss(half_squared, link="logit"), (CLASSES, CLASSES_VAL), "logloss", "labels from 0 to 1"),
    ],
)
def test_a_named_metric_without_meaning_is_refused(loss, labels, name, message):
    with pytest.raises(ValueError, match=message):
        last_value(loss, *labels, name)


def brier_score(y, p):
    return np.mean((y - p) ** 2)


def accuracy(y, p):
    return np.mean(y == (p > 0.5))


RARE = y > 3, y_val > 3


@pytest.mark.parametrize(
    ("loss", "labels", "metric", "pick"),
    [
        (jb.losses.logistic(), (y > 0, y_val > 0), brier_score, np.argmin),
        (jb.losses.logistic(), (y > 0, y_val > 0), accuracy, np.argmax),
        (jb.losses.logistic(), (y > 0, y_val > 0), jb.Metric(accuracy), np.argmax),
        (jb.losses.logistic(), RARE, lambda y, p: metrics.f1_score(y, p > 0.5), np.argmax),
        (jb.losses.logistic(), RARE, metrics.average_precision_score, np.argmax),
        (jb.losses.softmax(5), (CLASSES, CLASSES_VAL), lambda y, p: p.argmax(axis=1) == y, np.argmax),
        (half_squared, (1e9 * y, 1e9 * y_val), lambda y, p: -np.abs(y - p), np.argmax),
        (half_squared, (1e-6 * y, 1e-6 * y_val), metrics.r2_score, np.argmax),
        (half_squared, (y, y_val), lambda y, p: np.corrcoef(y, p)[0, 1], np.argmax),
        (jb.losses.quantile(0.9), (y, y_val), partial(metrics.mean_pinball_loss, alpha=0.9), np.argmin),
        (jb.losses.poisson(), (COUNTS, COUNTS_VAL), metrics.mean_poisson_deviance, np.argmin),
        (
            jb.losses.gaussian(),
            (y, y_val),
            lambda y, p: -np.log(p[:, 1]) - ((y - p[:, 0]) / p[:, 1]) ** 2 / 2,
            np.argmax,
        ),
    ],
)
def test_a_metrics_direction_is_measured(loss, labels, metric, pick):
    held_out = X_val, labels[1]
    model = jb.train(
        loss, X, labels[0], eval_set=held_out, eval_metric=metric, early_stopping_rounds=20, n_estimators=100
    )
    assert 0 < model.best_iteration == pick(model.history["eval_metric"])


def test_compare_measures_the_direction_too():
    candidates = {"idle": {"loss": jb.losses.logistic(), "learning_rate": 1e-6}, "good": jb.losses.logistic()}
    for metric in (brier_score, accuracy):
        assert jb.compare(candidates, X, y > 0, metric=metric, cv=2, n_estimators=20).best == "good"


def test_a_direction_that_does_not_show_must_be_given():
    def bias(y, p):
        return abs(y.mean() - p.mean())

    arguments = {"eval_set": (X_val, y_val), "n_estimators": 9}
    with pytest.raises(ValueError, match="bias.*greater_is_better"):
        jb.train(half_squared, X, y, eval_metric=bias, early_stopping_rounds=3, **arguments)
    model = jb.train(half_squared, X, y, eval_metric=jb.Metric(bias, False), early_stopping_rounds=9, **arguments)
    assert model.best_iteration == model.history["eval_metric"].argmin()
    assert jb.train(half_squared, X, y, eval_metric=bias, **arguments).n_rounds == 9


@pytest.mark.parametrize("level", [0.1, 0.5, 0.9])
def test_a_measure_of_calibration_is_never_maximised(level):
    arguments = {"eval_set": (X_val, y_val), "eval_metric": lambda y, p: abs(np.mean(y <= p) - level)}
    try:
        model = jb.train(jb.losses.quantile(level), X, y, early_stopping_rounds=5, **arguments)
    except ValueError as error:
        assert "greater_is_better" in str(error)
    else:
        assert model.best_iteration == model.history["eval_metric"].argmin()


def test_a_metric_may_not_ignore_the_weights(rng):
    weights = rng.uniform(size=400)
    with pytest.raises(ValueError, match="brier_score.*sample_weight"):
        last_value(half_squared, y, y_val, brier_score, sample_weight=weights)
    with pytest.raises(ValueError, match="brier_score.*sample_weight"):
        jb.compare(half_squared, X, y, sample_weight=weights, metric=brier_score)
    value, prediction = last_value(half_squared, y, y_val, partial(metrics.mean_absolute_error, sample_weight=weights))
    assert value == pytest.approx(np.average(np.abs(y_val - prediction), weights=weights))


@pytest.mark.parametrize("outside", [np.nan, np.inf])
def test_a_row_that_leaves_the_support_does_not_end_the_fit(outside):
    def bounded(y, f, limit):
        return jnp.where(f < limit, half_squared(y, f), outside)

    rows, at = jb.Dataset(X, y, data={"limit": np.full(400, 99.0)}), y_val.argmax()
    held_out = jb.Dataset(X_val, y_val, data={"limit": np.where(np.arange(400) == at, 1.0, 99.0)})
    with pytest.warns(jb.FitWarning, match=f"NaN or infinite in round.*row {at} of eval_set"):
        model = jb.train(bounded, rows, eval_set=held_out, early_stopping_rounds=5, n_estimators=100)
    others = np.delete(X_val, at, axis=0), np.delete(y_val, at)
    assert not np.isfinite(model.history["eval_loss"][20:]).any()
    assert (
        model.best_iteration
        == jb.train(half_squared, X, y, eval_set=others, early_stopping_rounds=5, n_estimators=100).best_iteration
    )


def test_a_metric_that_turns_nan_is_never_taken_for_the_end_of_progress():
    def failing(low, high):
        return jb.Metric(lambda y, p: np.nan if low < p.std() < high else np.abs(y - p).mean(), False)

    arguments = {"eval_set": (X_val, y_val), "early_stopping_rounds": 4, "n_estimators": 30}
    with pytest.warns(jb.FitWarning, match="eval_metric was first not finite"):
        assert jb.train(half_squared, X, y, eval_metric=failing(0.5, 0.7), **arguments).best_iteration == 29
    with pytest.raises(jb.FitError, match="needs a finite value") as caught:
        jb.train(half_squared, X, y, eval_metric=failing(0.5, np.inf), **arguments)
    assert np.isnan(caught.value.model.history["eval_metric"]).sum() == 4


def test_two_class_probabilities_have_an_auc():
    _, labels = classification()
    value, prediction = last_value(jb.losses.softmax(2), labels, y_val > 0, "auc")
    assert value == pytest.approx(metrics.roc_auc_score(y_val > 0, prediction[:, 1]))
