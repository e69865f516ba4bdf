"""Labels known only as brackets, such as income bands. y has two columns: the lower and upper bound."""

import jax
import jax.numpy as jnp
import numpy as np

import jaxboost as jb


def in_bracket(y, f, log_scale):
    """−log P(lower < f + logistic noise < upper), in a form that is safe in both tails."""
    lower, upper = (y - f) * jnp.exp(-log_scale)
    return jax.nn.softplus(lower) + jax.nn.softplus(-upper) - jnp.log(-jnp.expm1(lower - upper))


rng = np.random.default_rng(0)
X = rng.uniform(-1, 1, (6000, 3))
truth = 2 * X[:, 0] + X[:, 1] * X[:, 2]
edges = np.array([-20, -1, 0, 0.5, 20])
band = np.searchsorted(edges, truth + 0.4 * rng.logistic(size=6000))
y = np.column_stack([edges[band - 1], edges[band]])

model = jb.train(jb.Loss(in_bracket, params={"log_scale": 0.0}), X[:4000], y[:4000], max_depth=3)
middles = jb.train(jb.losses.squared(), X[:4000], y[:4000].clip(-2, 2).mean(axis=1), max_depth=3)
ours, baseline = (np.abs(each.predict(X[4000:]) - truth[4000:]).mean() for each in (model, middles))
print(f"Error in the true value: {ours:.3f}, against {baseline:.3f} for regressing on the brackets' middles")
