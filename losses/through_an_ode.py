"""Learning a growth rate that is seen only through a differential equation, solved inside the loss."""

import jax
import jax.numpy as jnp
import numpy as np

import jaxboost as jb


def population(log_rate, days):
    """Integrate dN/dt = rate · N (1 − N) from N = 0.05, by the midpoint rule."""

    def change(size):
        return jnp.exp(log_rate) * size * (1 - size) * days / 20

    return jax.lax.fori_loop(0, 20, lambda _, size: size + change(size + change(size) / 2), 0.05 + 0 * log_rate)


def misfit(y, f, days):
    return (y - population(f, days)) ** 2


rng = np.random.default_rng(0)
X, days = rng.uniform(-1, 1, (4000, 3)), rng.uniform(1, 5, 4000)
log_rate = 0.5 * X[:, 0] - 0.4 * X[:, 1] ** 2
y = 1 / (1 + 19 * np.exp(-np.exp(log_rate) * days)) + 0.03 * rng.normal(size=4000)

model = jb.train(misfit, X[:3000], y[:3000], data={"days": days[:3000]}, max_depth=3)
ours, baseline = (np.abs(model.predict(X[3000:], n_rounds=n) - log_rate[3000:]).mean() for n in (100, 0))
print(f"Error in the log growth rate: {ours:.3f}, against {baseline:.3f} for one rate for all")
