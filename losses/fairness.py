"""Log loss plus a penalty on the gap between two groups' mean predictions, which couples all the rows."""

import jax
import jax.numpy as jnp
import numpy as np

import jaxboost as jb


def fair_log_loss(y, f, member):
    p = jax.nn.sigmoid(f)
    gap = p.mean(where=member) - p.mean(where=~member)
    return jnp.sum(jnp.logaddexp(0, f) - y * f) + 10 * y.size * gap**2


rng = np.random.default_rng(0)
member = rng.random(8000) < 0.4
X = rng.normal(size=(8000, 3)) + np.outer(member, [1.5, 0, 0])
y = X[:, 0] + 2 * X[:, 1] + rng.logistic(size=8000) > 0.5

fair = jb.train(jb.Loss(fair_log_loss, scope="batch", link="logit"), X[:4000], y[:4000], data={"member": member[:4000]})
plain = jb.train(jb.losses.logistic(), X[:4000], y[:4000])
held_out = member[4000:]
ours, baseline = (
    abs(p[held_out].mean() - p[~held_out].mean()) for p in (fair.predict(X[4000:]), plain.predict(X[4000:]))
)
print(f"Held-out gap between the groups: {ours:.3f}, against {baseline:.3f} without the penalty")
