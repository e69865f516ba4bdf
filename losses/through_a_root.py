"""Learning demand from market prices, each of which is the root of supply = demand, found inside the loss."""

import jax
import jax.numpy as jnp
import numpy as np

import jaxboost as jb


def clearing_price(log_demand, capacity):
    """Solve capacity · p = exp(log_demand − p). `custom_root` differentiates the answer, not the iterations."""

    def excess(price):
        return jnp.log(capacity * price) + price - log_demand

    def newton(excess, start):
        return jax.lax.fori_loop(0, 30, lambda _, p: p * jnp.exp(-excess(p) / (1 + p)), start)

    return jax.lax.custom_root(excess, 1.0 + 0 * log_demand, newton, lambda linear, target: target / linear(1.0))


def misfit(y, f, capacity):
    return (y - clearing_price(f, capacity)) ** 2


rng = np.random.default_rng(0)
X, capacity = rng.uniform(-1, 1, (4000, 3)), rng.uniform(0.5, 5, 4000)
log_demand = 2 + X[:, 0] + (X[:, 1] > 0)
y = np.asarray(jax.vmap(clearing_price)(log_demand, capacity)) + 0.1 * rng.normal(size=4000)

model = jb.train(misfit, X[:3000], y[:3000], data={"capacity": capacity[:3000]}, max_depth=2)
ours, baseline = (np.abs(model.predict(X[3000:], n_rounds=n) - log_demand[3000:]).mean() for n in (100, 0))
print(f"Error in the log demand: {ours:.3f}, against {baseline:.3f} for one demand for all")
