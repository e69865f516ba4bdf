"""Bytecode gives what XLA gives, and leaves to XLA what it cannot hold."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from scipy import special

import jaxboost as jb
from jaxboost.backends.cpu.bytecode.operations import OPERATIONS
from jaxboost.backends.cpu.bytecode.rules import RULES
from jaxboost.backends.cpu.native.threads import thread_pool
from jaxboost.backends.cpu.objective import compiling
from jaxboost.lab.derivatives import scores_at
from jaxboost.objective import autodiff

ENDS = np.array([0.0, -0.0, 1, -1, 0.5, -2.5, 700, -700, 709.7, 709.9, -800, 1e300, -1e300, np.inf, -np.inf, np.nan])


def bytecode_of(function, example):
    graph = compiling.lower_for(lambda _, x: [function(x)], (), example, known_as=object())
    return graph and graph.bytecode


def interpreted(function, rows):
    """`function` of each row. There must be a multiple of 16."""
    by_number = np.ascontiguousarray(rows.reshape(len(rows), -1).T)
    (found,) = bytecode_of(function, rows[0, ...]).run((), by_number, by_number[:0], 1, thread_pool().team(1))
    return np.moveaxis(found, -1, 0)


def by_xla(function, rows):
    with jax.enable_x64(True):
        return np.asarray(jax.jit(jax.vmap(function))(rows))


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "tanh", "sqrt"])
def test_elementary_functions_are_right_to_the_last_few_bits(rng, name):
    sizes = np.concatenate([rng.uniform(0, 2, 40_000), rng.uniform(0, 708, 40_000), 10 ** rng.uniform(-300, 300, 8000)])
    x = np.concatenate([sizes, -sizes, 1 + sizes[-8000:], ENDS])
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(x.astype(np.longdouble)).astype(np.float64)
    tolerance = {"rtol": 3 * np.finfo(float).eps, "atol": 2 * np.finfo(float).tiny}
    np.testing.assert_allclose(interpreted(getattr(jnp, name), x), expected, **tolerance)


@pytest.mark.parametrize(
    ("function", "reference"),
    [
        (lax.lgamma, special.gammaln),
        (lax.digamma, special.digamma),
        (jax.grad(lax.digamma), lambda x: special.polygamma(1, x)),
        (lax.erf, special.erf),
        (lax.erfc, special.erfc),
    ],
    ids=["lgamma", "digamma", "trigamma", "erf", "erfc"],
)
def test_special_functions_equal_scipys(rng, function, reference):
    x = np.concatenate([rng.uniform(-30, 30, 8000), 10 ** rng.uniform(-100, 100, 1594), [0.5, 1, 2, 8, np.inf, np.nan]])
    near_a_zero = 1e-14 * (function in (lax.lgamma, lax.digamma))
    np.testing.assert_allclose(interpreted(function, x), reference(x), rtol=1e-12, atol=near_a_zero + 1e-300)
    assert interpreted(lax.lgamma, -np.arange(16.0)).min() == np.inf


ON_PAIRS = {
    **{name: getattr(jnp, name) for name in ["add", "subtract", "multiply", "maximum", "minimum", "logaddexp"]},
    **{name: getattr(jnp, name) for name in ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]},
    "divide": lambda a, b: a / b,
    "signs": lambda a, b: jnp.sign(a) - 3 * jnp.abs(-b),
    "logic": lambda a, b: (a > 0) & ~(b < 1) | jnp.isfinite(a * b),
    "where": lambda a, b: jnp.where(a, b, 2.0),
    "clamp": lambda a, b: lax.clamp(-1.0, a, b),
    "powers": lambda a, b: a**3 + b**-2 + a**0 + jnp.square(b) * lax.rsqrt(a),
    "base two": lambda a, b: jnp.log2(a) * jnp.exp2(jnp.sign(b)),
    "slope of tanh": lambda a, b: jax.grad(jnp.tanh)(jnp.sign(a) / 2),
    "any power": lambda a, b: a**b,
    "constant powers": lambda a, b: a**2.0 * b**1.5,
    "folded": lambda a, b: a * (1 - jnp.asarray(np.float32(0.1))) + b * lax.bessel_i0e(4.5),
    "sigmoid": lambda a, b: jax.nn.sigmoid(a) * lax.stop_gradient(jnp.copy(b)),
    "integers": lambda a, b: jnp.clip(jnp.nan_to_num(a), -9, 9).astype(int) - (b > 0),
    "rounding": lambda a, b: jnp.round(a) + 2 * lax.round(a) + 4 * jnp.floor(b) + 8 * jnp.ceil(b),
    "casts": lambda a, b: 1 / a.astype(int) + b.astype(np.int32),
    "constants": lambda a, b: (a + 0) * 1 - 0 * b + jnp.exp(jnp.sqrt(2.0)) / 1,
}


@pytest.mark.parametrize("function", ON_PAIRS.values(), ids=ON_PAIRS)
def test_operations_agree_with_xla_on_awkward_numbers(function):
    def on_row(x):
        return function(*x).astype(float)

    pairs = np.stack(np.meshgrid(ENDS, ENDS), axis=-1).reshape(-1, 2)
    np.testing.assert_allclose(interpreted(on_row, pairs), by_xla(on_row, pairs), rtol=1e-15, atol=1e-307)


ON_MATRICES = {
    "sums": lambda x: x.sum(axis=0) * x.max() - x.min(axis=1)[0] + x[:0].sum(),
    "products": lambda x: (x @ x.T) * (x[0] @ x[1]) + jnp.einsum("ij,ij->i", x, x),
    "batched": lambda x: jnp.einsum("bij,jbk->bki", x.reshape(2, 3, 2), x.reshape(2, 2, 3)),
    "reshape": lambda x: x.T.reshape(2, 6) + lax.reshape(x, (2, 6), dimensions=(1, 0)) * x.reshape(2, 6),
    "slices": lambda x: lax.slice(x, (0, 1), (3, 4), (2, 2)) - x[1:, None, 2],
    "join": lambda x: jnp.concatenate(
        [*jnp.split(x, [1, 3], axis=1)[::-1], jnp.stack(jnp.unstack(x, axis=1)[:2], 1)], axis=1
    ),
    "pad": lambda x: lax.pad(x, x[0, 0], [(1, -1, 2), (-2, 3, 1)]),
    "one hot": lambda x: jax.nn.one_hot(x[0].astype(int), 3) + jnp.arange(3),
    "index": lambda x: x[1][x[0, 0].astype(int)],
    "window": lambda x: lax.dynamic_slice(x, tuple(x[0, :2].astype(int)), (2, 2)),
    "update": lambda x: lax.dynamic_update_slice(x, -x[:2, :2], tuple(x[0, :2].astype(int))),
    "gradient": jax.grad(lambda x: (x[1:, 2] * x[0, 1]).sum() ** 2 + x[1][x[0, 0].astype(int)]),
}


@pytest.mark.parametrize("function", ON_MATRICES.values(), ids=ON_MATRICES)
def test_arrays_are_rearranged_as_xla_does(rng, function):
    rows = 3 * rng.normal(size=(304, 3, 4))  # some of the indices made from these are out of bounds
    np.testing.assert_allclose(interpreted(function, rows), by_xla(function, rows), rtol=1e-13, atol=1e-12)


def test_the_cases_above_cover_every_rule(monkeypatch):
    met = set()
    for name, rule in RULES.items():
        monkeypatch.setitem(RULES, name, lambda *a, _name=name, _rule=rule, **k: met.add(_name) or _rule(*a, **k))
    programs = [bytecode_of(lambda x, f=f: f(*x).astype(float), np.zeros(2)) for f in ON_PAIRS.values()]
    programs += [bytecode_of(function, np.zeros((3, 4))) for function in ON_MATRICES.values()]
    programs.append(bytecode_of(jax.grad(lax.digamma), np.zeros(())))
    assert met >= {name for name in RULES if hasattr(lax, f"{name}_p")}
    used = {list(OPERATIONS)[code] for bytecode in programs for code in bytecode.instructions[:, 0]}
    assert set(OPERATIONS) - used == {"expm1", "lgamma", "digamma", "erf", "erfc"}  # which have tests of their own


@pytest.mark.parametrize(
    "function",
    [
        lambda x: lax.polygamma(2.0, x),
        lambda x: x.astype(np.float32).astype(float),
        lambda x: (x.astype(int) // 2).astype(float),
        lambda x: (x.astype(int) & 2).astype(float),
        lambda x: (x.astype(int) + 2**60 - 2**60).astype(float),
        lambda x: (1 / -x.astype(int)).astype(float),
        lambda x: ((x > np.arange(3)) @ (x < np.arange(3))).astype(float),
        lambda x: x * (jnp.eye(8) @ jnp.eye(8) @ jnp.eye(8)).sum(),
        lambda x: lax.select_n(x.astype(int), x, 2 * x, 3 * x),
        lambda x: jnp.arange(1e4)[x.astype(int)],
        lambda x: sum(jnp.exp(x * power) for power in range(200)),
    ],
)
def test_what_bytecode_would_get_wrong_or_run_slowly_is_refused(function):
    assert bytecode_of(function, np.zeros(())) is None


@pytest.mark.parametrize("name", ["normal_crps", "gamma_with_shape", "negative_binomial"])
def test_special_functions_keep_a_loss_in_bytecode(name):
    scores = scores_at(getattr(jb.losses, name)(), np.arange(1.0, 5), 0.3)
    scores.per_row(None)
    assert not scores.form.uses_xla


def test_large_integer_columns_keep_every_bit():
    start = np.full(5, 1_700_000_000_000_000_001)
    data = {"start": start, "stop": start + np.arange(5)}
    g, _ = jb.derivatives(lambda y, f, start, stop: (stop - start) * f, np.zeros(5), np.zeros(5), data=data)
    assert g.tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("n_outputs", [1, 3, 30])
@pytest.mark.parametrize("derivative", [autodiff.value, autodiff.diagonal, autodiff.full, autodiff.expansion])
def test_a_loss_gets_its_columns_params_and_directions_in_order(rng, monkeypatch, derivative, n_outputs):
    def loss(y, f, z, flag, code, scale, bias):
        return jnp.sum(scale * jnp.exp(z[1] * f + bias @ jax.nn.one_hot(code, 3)) - jnp.where(flag, y, z[0]) * f)

    loss = jb.Loss(loss, n_outputs=n_outputs, params={"scale": 2.0, "bias": [0.1, 0.2, 0.3]})
    data = {"z": rng.normal(size=(700, 2)), "flag": rng.random(700) < 0.5, "code": rng.integers(3, size=700)}
    y, f = rng.normal(size=700), rng.normal(size=(700, n_outputs))
    directions = [rng.normal(size=f.T.shape)] * (derivative is autodiff.expansion)
    bytecode = scores_at(loss, y, f, data=data)
    found = bytecode.per_row(derivative, *directions)
    assert not bytecode.form.uses_xla or (n_outputs, derivative) == (30, autodiff.full)
    monkeypatch.setattr(type(bytecode.form), "_lower", lambda *_: None)
    for ours, xla in zip(found, scores_at(loss, y, f, data=data).per_row(derivative, *directions), strict=True):
        np.testing.assert_allclose(ours, xla, rtol=1e-12, atol=1e-12)


LEVELS = np.linspace(0.1, 0.9, 9)


def pinballs(y, f):
    return jnp.maximum(LEVELS * (y - f), (LEVELS - 1) * (y - f))


@pytest.mark.parametrize(
    ("loss", "read"),
    [
        (lambda y, f: pinballs(y, f).sum(), slice(4, 5)),
        (lambda y, f: 1 - y * pinballs(y, f).mean() - jnp.exp(f).sum() / (2 + y * y), slice(4, 5)),
        (lambda y, f: pinballs(y, f).sum() ** 2, slice(0, 9)),
        (lambda y, f: y / jnp.exp(f).sum() + (f**2).sum() * f[4], slice(0, 9)),
    ],
)
def test_one_outputs_loss_leaves_out_only_what_that_output_cannot_change(rng, loss, read):
    y, f = rng.normal(size=256), rng.normal(size=(256, 9))
    form = scores_at(jb.Loss(loss, n_outputs=9), y, f).form
    assert form.outputs_read(4, {}) == read
    before = np.ascontiguousarray(f.T)
    after = before + np.outer(np.arange(9) == 4, rng.normal(size=256))
    whole = [form.for_training(0, scores, {}) for scores in (before, after)]
    unread = np.full((9, 1), np.nan)
    unread[read] = 0
    own = [form.for_output(4, 0, scores + unread, {}) for scores in (before, after)]
    np.testing.assert_allclose(own[1][0] - own[0][0], whole[1][0] - whole[0][0], atol=1e-12)
    np.testing.assert_array_equal(own[1][1:], [part[4] for part in whole[1][1:]])


IN_BYTECODE = ["abs", "exp", "exp2", "expm1", "log", "log1p", "log2", "log10", "reciprocal", "sqrt", "square", "tanh"]
ACTIVATIONS = ["elu", "hard_tanh", "leaky_relu", "log_sigmoid", "relu", "sigmoid", "silu", "soft_sign", "softplus"]


@pytest.mark.parametrize(
    "function",
    [*(getattr(jnp, name) for name in IN_BYTECODE), *(getattr(jax.nn, name) for name in ACTIVATIONS)],
    ids=[*IN_BYTECODE, *ACTIVATIONS],
)
def test_these_functions_stay_in_bytecode_with_their_derivatives(function):
    def loss(y, f):
        return (y - function(f)) ** 2

    y, f = np.linspace(-1, 1, 16), np.linspace(0.1, 3, 16)
    scores = scores_at(loss, y, f)
    _, g, h = scores.per_row(None)
    assert not scores.form.uses_xla
    with jax.enable_x64(True):
        expected = jax.jit(jax.vmap(jax.value_and_grad(jax.grad(loss, 1), 1)))(y, f)
    np.testing.assert_allclose([g[0], h[0]], expected, rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: a.astype(np.int32) + b.astype(np.int32),
        lambda a, b: a.astype(np.int32) - b.astype(np.int32),
        lambda a, b: abs(a.astype(np.int32)),
        lambda a, b: (a.astype(int) + b.astype(int)).astype(np.int32),
        lambda a, b: jnp.stack([a, b, a, a]).astype(np.int32).sum(dtype=np.int32),
    ],
)
def test_int32_overflows_as_in_xla(function):
    def on_row(x):
        return function(*x).astype(float)

    ends = [0, 1, -1, 2**31 - 1, -(2**31), 2e9, -2e9, 2**33 + 5]
    pairs = np.stack(np.meshgrid(ends, ends), axis=-1).reshape(-1, 2)
    np.testing.assert_array_equal(interpreted(on_row, pairs), by_xla(on_row, pairs))
