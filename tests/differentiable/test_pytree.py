"""A model as a JAX function."""

import jax
import jax.numpy as jnp
import model_kinds
import numpy as np
import optax
import pytest
from examples import regression

import jaxboost as jb


@pytest.mark.parametrize("kind", model_kinds.KINDS)
def test_it_predicts_as_the_model_does_and_converts_back(kind, tmp_path):
    model, X = model_kinds.fit(kind), model_kinds.inputs(kind, model_kinds.table(50, seed=1)[0])
    with jax.enable_x64(True):
        trees = model.to_jax()
        for scores in (trees(X), jax.jit(lambda trees, rows: trees(rows))(trees, trees.encode(X))):
            np.testing.assert_allclose(scores, model.predict(X, raw=True), atol=1e-12)
    trees.to_model().save(tmp_path / "model.json")
    np.testing.assert_allclose(jb.load(tmp_path / "model.json").predict(X), model.predict(X), atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_jax_array_takes_the_same_paths(rng, dtype):
    X = np.column_stack([1 + 1e-6 * rng.normal(size=400), rng.normal(size=400), rng.choice([3, 7, 50], 400)])
    y = 1e6 * (X[:, 0] - 1) + X[:, 1] + (X[:, 2] == 7)
    X[rng.random(X.shape) < 0.1] = np.nan
    model = jb.train(jb.losses.squared(), X, y, n_estimators=8, categorical_features=[2], method="dart")
    X[:3] = [np.inf, -np.inf, 8], [1, 0, 1e9], [-np.inf, np.inf, -1]
    with jax.enable_x64(dtype is np.float64):
        trees, rows = model.to_jax(), jnp.asarray(X.astype(dtype))
        for scores in (jax.jit(trees)(rows), jax.vmap(trees)(rows)):
            assert scores.dtype == dtype
            np.testing.assert_allclose(scores, model.predict(X.astype(dtype)), atol=1e-5)


def test_optax_fine_tunes_the_leaves():
    X, y = regression(300)
    model = jb.train(jb.losses.squared(), X, y, n_estimators=10)
    trees, optimizer = model.to_jax(), optax.adam(optax.cosine_decay_schedule(0.1, 5000))

    @jax.jit
    def step(trees, state, X):
        moves, state = optimizer.update(jax.grad(lambda trees: jnp.mean((trees(X) - y) ** 2))(trees), state)
        return optax.apply_updates(trees, moves), state

    state = optimizer.init(trees)
    for _ in range(5000):
        trees, state = step(trees, state, X)
    in_leaf = (model.apply(X)[..., None] == np.arange(128)).reshape(300, -1)
    best = in_leaf @ np.linalg.lstsq(1.0 * in_leaf, y)[0]
    np.testing.assert_allclose(trees.to_model().predict(X), best, atol=0.01)
    assert jax.tree.structure(trees) == jax.tree.structure(model.to_jax())


def test_offsets_and_text_are_not_passed_over():
    X, y = model_kinds.table()
    model = jb.train(jb.losses.squared(), X.assign(base=y / 2), y, offset="base", n_estimators=2)
    trees = model.to_jax()
    np.testing.assert_allclose(trees(X.assign(base=y)), model.predict(X, offset=y), atol=1e-5)
    np.testing.assert_allclose(trees(trees.encode(X), offset=jnp.asarray(y)), model.predict(X, offset=y), atol=1e-5)
    with pytest.raises(ValueError, match="fitted with an offset"):
        trees(trees.encode(X))
    with pytest.raises(TypeError, match="'colour' holds text.*trees.encode"):
        trees(jnp.zeros((3, 4)), offset=0)
    with pytest.raises(ValueError, match="NaN or infinite"):
        jax.tree.map(lambda values: values * np.nan, trees).to_model()
