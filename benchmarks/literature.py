"""Losses from the literature, as a user would write them, each with a table to fit."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import log_sigmoid, log_softmax, logsumexp, relu, sigmoid, softplus
from jax.scipy.special import gammaln
from jax.scipy.stats import norm

import jaxboost as jb
from benchmarks.tables import real_array

MOST_ROWS = 4000


class Case(NamedTuple):
    loss: jb.Loss
    table: Any  # from the folder of tables to X, y and the data columns
    in_nats: bool  # whether results compare by their difference, rather than their ratio


def case(fn, table, in_nats=False, **options):
    return Case(jb.Loss(fn, **options), table, in_nats)


def likelihood(fn, table, n_outputs):
    return case(fn, table, True, n_outputs=n_outputs)


def real(name, recode=np.asarray, keep=np.isfinite):
    def load(folder):
        X, y = real_array(folder, name)
        rows = np.random.default_rng(1).permutation(np.flatnonzero(keep(y)))[:MOST_ROWS]
        return X[rows], recode(y[rows]), {}

    return load


def simulated(draw):
    def load(_):
        rng = np.random.default_rng(1)
        X = rng.normal(size=(MOST_ROWS, 5))
        signal = np.sin(2 * X[:, 0]) + X[:, 1] * (X[:, 2] > 0) / 2
        y = draw(rng, signal, X)
        return X, *(y if isinstance(y, tuple) else (y, {}))

    return load


def standard(y):
    return (y - y.mean()) / y.std()


def signs(y):
    return 2 * y - 1


houses, power, protein, arm = map(real, ["california_housing", "power", "protein", "kin8nm"])
houses_z, concrete_z = real("california_housing", standard), real("concrete", standard)
adult, spam, rare = map(real, ["adult", "spam", "mammography"])
adult_signs, spam_signs = real("adult", signs), real("spam", signs)
letters = real("letter", keep=lambda y: y < 5)
outliers = simulated(lambda rng, signal, X: signal + rng.normal(size=len(X)) * rng.choice([0.2] * 4 + [20], len(X)))
maxima = simulated(lambda rng, signal, X: 10 + 2 * signal + ((rng.exponential(size=len(X))) ** -0.2 - 1) / 0.2)
two_humps = simulated(lambda rng, signal, X: rng.normal(signal + 4 * (rng.logistic(size=len(X)) < X[:, 3]), 0.4))
decades = simulated(lambda rng, signal, X: 30.0 ** np.digitize(X[:, 0], [-0.5, 0.5]) * rng.normal(1, 0.1, len(X)))
claims = simulated(lambda rng, signal, X: (rng.logistic(size=len(X)) < 1.8 * X[:, 0] - 3.4) * rng.gamma(2, 1, len(X)))
returns = simulated(lambda rng, signal, X: (0.3 * signal + rng.standard_t(4, len(X))) / 100)


@simulated
def slopes(rng, signal, X):
    price = rng.normal(4, 1, len(X))
    return rng.normal(signal + np.tanh(X[:, 3]) * price, 0.4), {"price": price}


def pinball(y, f, level):
    return jnp.maximum(level * (y - f), (level - 1) * (y - f))


def gamma(y, log_shape, log_rate):
    shape = jnp.exp(log_shape)
    return gammaln(shape) - shape * log_rate + (1 - shape) * jnp.log(y) + jnp.exp(log_rate) * y


def student(y, f):
    half = jnp.exp(f[2]) / 2
    spread = jnp.log1p(((y - f[0]) / jnp.exp(f[1])) ** 2 / (2 * half))
    return f[1] + f[2] / 2 + gammaln(half) - gammaln(half + 0.5) + (half + 0.5) * spread


def extreme_value(y, f):
    reduced = jnp.log1p(f[2] * (y - f[0]) / jnp.exp(f[1])) / f[2]
    return f[1] + (1 + f[2]) * reduced + jnp.exp(-reduced)


def skew_normal(y, f):
    return -norm.logpdf(y, f[0], jnp.exp(f[1])) - norm.logcdf(f[2] * (y - f[0]) / jnp.exp(f[1]))


def normal_mixture(y, f):
    return -logsumexp(norm.logpdf(y, f[:2], jnp.exp(f[2:4])) + log_softmax(f[4:]))


def normal_crps(y, f):
    miss, sd = y - f[0], jnp.exp(f[1])
    return miss * jax.lax.erf(miss / sd / 2**0.5) + sd * (2 * norm.pdf(miss / sd) - jnp.pi**-0.5)


def multiclass_hinge(y, f):
    return jnp.max(f + (jnp.arange(len(f)) != y)) - f[y]


def soft_f1(y, f):
    return len(y) * (1 - 2 * jnp.sum(y * sigmoid(f)) / jnp.sum(y + sigmoid(f)))


def uncorrelated(y, f):
    return len(y) * (1 - jnp.mean((y - y.mean()) * f) / (y.std() * jnp.sqrt(f.var() + 1e-12)))


def sharpe(y, f):
    profit = y * jnp.tanh(f)
    return -profit.sum() / jnp.sqrt(profit.var() + 1e-14)


def worst_fifth(y, f):
    return 5 * jnp.sort((y - f) ** 2)[-(len(y) // 5) :].sum()


of_classes, of_batch = partial(case, n_outputs=5, target="class"), partial(case, scope="batch")

# Losses of these families were at hand while the default method was designed.
KNOWN = {
    "linex": case(lambda y, f: jnp.expm1(f - y) - (f - y), houses_z),
    "MAPE": case(lambda y, f: abs(1 - f / y), houses),
    "squared error of logs": case(lambda y, f: jnp.log((1 + y) / (1 + f)) ** 2, houses),
    "Geman-McClure": case(lambda y, f: 1 - 1 / (1 + ((y - f) / 3) ** 2), power),
    "expectile 0.99": case(lambda y, f: abs(0.99 - (y < f)) * (y - f) ** 2, houses_z),
    "ε-insensitive": case(lambda y, f: relu(abs(y - f) - 0.1), arm),
    "root of the error": case(lambda y, f: ((y - f) ** 2 + 1e-4) ** 0.25, power),
    "gamma by mean and shape": likelihood(lambda y, f: gamma(y, f[1], f[1] - f[0]), houses, 2),
    "gamma by shape and rate": likelihood(lambda y, f: gamma(y, *f), houses, 2),
    "Student-t with its df": likelihood(student, power, 3),
    "extreme value": likelihood(extreme_value, maxima, 3),
    "skew normal": likelihood(skew_normal, houses_z, 3),
    "normal mixture": likelihood(normal_mixture, two_humps, 6),
    "CRPS of a normal": case(normal_crps, power, n_outputs=2),
    "interval score": case(lambda y, f: pinball(y, f, jnp.array([0.1, 0.9])).sum(), houses_z, n_outputs=2),
    "varying coefficients": case(lambda y, f, price: (y - f[0] - f[1] * price) ** 2, slopes, n_outputs=2),
    "exponential": case(lambda y, f: jnp.exp(-y * f), spam_signs),
    "MAPE over decades": case(lambda y, f: abs(1 - f / y), decades),
    "0.9 quantile of mostly zeros": case(lambda y, f: pinball(y, f, 0.9), claims),
    "Brier": case(lambda y, f: (sigmoid(f) - y) ** 2, rare),
    "tangent": case(lambda y, f: (1 - 2 * jnp.arctan(y * f)) ** 2, spam_signs),
    "sigmoid": case(lambda y, f: 1 - sigmoid(y * f), adult_signs),
    "ramp": case(lambda y, f: relu(1 - y * f) - relu(-1 - y * f), adult_signs),
    "generalised cross-entropy": of_classes(lambda y, f: -jnp.expm1(0.7 * log_softmax(f)[y]), letters),
    "multiclass hinge": of_classes(multiclass_hinge, letters),
    "soft F1": of_batch(soft_f1, adult),
    "correlation": of_batch(uncorrelated, arm),
    "Sharpe ratio": of_batch(sharpe, returns, True),
    "worst fifth": of_batch(worst_fifth, power),
}


def gumbel(y, f):
    z = (y - f[0]) / jnp.exp(f[1])
    return f[1] + z + jnp.exp(-z)


def weibull(y, f):
    z = jnp.exp(f[1]) * (jnp.log(y) - f[0])
    return jnp.exp(z) - z - f[1] + jnp.log(y)


def newsvendor(y, f):
    order = softplus(f)
    return 7 * relu(y - order) + relu(order - y) + 0.05 * relu(order - y) ** 2


def label_noise(y, f):
    return -jnp.logaddexp(jnp.log(0.1), jnp.log(0.8) + log_sigmoid(signs(y) * f))


def smooth_maximum(y, f):
    return len(y) * (logsumexp(4 * jnp.sqrt((y - f) ** 2 + 1e-4)) - jnp.log(len(y))) / 4


# These were written once it was finished, and it has not been changed for them.
UNSEEN = {
    "Tukey's biweight": case(lambda y, f: 1 - relu(1 - (y - f) ** 2) ** 3, outliers),
    "symmetric MAPE": case(lambda y, f: abs(y - f) / (abs(y) + abs(f)), real("ames")),
    "fourth power": case(lambda y, f: (y - f) ** 4, concrete_z),
    "newsvendor": case(newsvendor, protein),
    "Laplace with its scale": likelihood(lambda y, f: f[1] + abs(y - f[0]) / jnp.exp(f[1]), houses, 2),
    "Gumbel": likelihood(gumbel, maxima, 2),
    "Weibull": likelihood(weibull, real("concrete"), 2),
    "log loss under label noise": case(label_noise, spam),
    "multiclass Brier": of_classes(lambda y, f: jnp.sum((jax.nn.softmax(f) - jax.nn.one_hot(y, 5)) ** 2), letters),
    "smooth maximum error": of_batch(smooth_maximum, arm),
}
