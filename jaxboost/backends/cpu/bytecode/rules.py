"""JAX's other primitives, in terms of the bytecode's operations and of rearranging arrays.

A rule takes `apply(name, *operands)`, which works entry by entry, and then the primitive's operands and parameters.
Its result needs the right order, but not the right shape.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from jaxboost.arrays import Array

Apply = Callable[..., Array]

_SMALL_POWERS = range(-4, 5)


def _unchanged(_: Apply, x: Array, **__: Any) -> Array:
    return x


def _convert(apply: Apply, x: Array, new_dtype: np.dtype, **_: Any) -> Array:
    if new_dtype.kind == "i":
        limits = np.iinfo(new_dtype)
        return apply("min", apply("max", apply("to_integer", x), float(limits.min)), float(limits.max))
    return apply("ne", x, 0.0) if new_dtype.kind == "b" else x


def wrap_int32(apply: Apply, x: Array) -> Array:
    """What is left of whole numbers in 32 bits, as when XLA's sums and casts overflow."""
    x = apply("sub", x, apply("mul", apply("to_integer", apply("mul", x, 2.0**-32)), 2.0**32))
    return apply("add", x, apply("mul", apply("sub", apply("lt", x, -(2.0**31)), apply("le", 2.0**31, x)), 2.0**32))


def _whole_power(apply: Apply, x: Array, y: int) -> Array:
    if y < 0:
        return apply("div", 1.0, _whole_power(apply, x, -y))
    if y == 0:
        return np.ones(x.shape)
    root = _whole_power(apply, x, y // 2)
    return apply("mul", apply("mul", root, root), x if y % 2 else 1.0)


def _power(apply: Apply, x: Array, y: Array) -> Array:
    if y.ndim == 0 and y.item().value in _SMALL_POWERS:
        return _whole_power(apply, x, int(y.item().value))
    return apply("any_power", x, y)


def _polygamma(apply: Apply, order: Array, x: Array) -> Array:
    """Bytecode has only the one that two derivatives of `lgamma` need."""
    return apply("trigamma" if all(node.value == 1 for node in order.flat) else "polygamma", x)


def _bell(apply: Apply, x: Array, **_: Any) -> list[Array]:
    """exp(−x²), as in the derivative of erf. JAX gains a last few digits in the tails by masking bits."""
    return [apply("exp", apply("neg", apply("mul", x, x)))]


def _reduce(name: str, start: float, apply: Apply, x: Array, axes: Sequence[int], **_: Any) -> Array:
    kept = [length for axis, length in enumerate(x.shape) if axis not in axes]
    terms = np.moveaxis(x, axes, range(len(axes))).reshape(math.prod(x.shape[axis] for axis in axes), *kept)
    return reduce(partial(apply, name), terms[:, None], np.full(kept, start))


def _dot(apply: Apply, x: Array, y: Array, dimension_numbers: Any, **_: Any) -> Array:
    def arranged(array: Array, summed: Sequence[int], batch: Sequence[int]) -> Array:
        groups = batch, [axis for axis in range(array.ndim) if axis not in (*summed, *batch)], summed
        lengths = [math.prod(array.shape[axis] for axis in group) for group in groups]
        return array.transpose([axis for group in groups for axis in group]).reshape(lengths)

    left, right = map(arranged, (x, y), *dimension_numbers)
    return _reduce("add", 0.0, apply, apply("mul", left[:, :, None], right[:, None]), [3])


def _broadcast(_: Apply, x: Array, shape: Sequence[int], broadcast_dimensions: Sequence[int], **__: Any) -> Array:
    lengths = dict(zip(broadcast_dimensions, x.shape, strict=True))
    return np.broadcast_to(x.reshape([lengths.get(axis, 1) for axis in range(len(shape))]), shape)


def _slice(_: Apply, x: Array, start_indices: Any, limit_indices: Any, strides: Any) -> Array:
    return x[tuple(map(slice, start_indices, limit_indices, strides or [1] * x.ndim))]


def _pad(_: Apply, x: Array, filler: Array, padding_config: Sequence[tuple[int, int, int]]) -> Array:
    for axis, (low, high, between) in enumerate(padding_config):
        length = x.shape[axis]
        source, gap = np.divmod(np.arange(-low, length + max(length - 1, 0) * between + high), between + 1)
        is_inside = (gap == 0) & (source >= 0) & (source < length)
        x = np.insert(x, length, filler, axis).take(np.where(is_inside, source, length), axis)
    return x


def _windows(apply: Apply, shape: Any, sizes: Any, starts: Sequence[Array]) -> Iterator[tuple[Any, Array]]:
    """Each place for a window, and whether it is there. Like JAX, it moves a window that sticks out back inside."""
    lasts = np.subtract(shape, sizes)
    inside = [apply("min", apply("max", start, 0.0), last) for start, last in zip(starts, lasts, strict=True)]
    for corner in np.ndindex(*lasts + 1):
        matches = map(partial(apply, "eq"), inside, corner)
        yield (*map(slice, corner, np.add(corner, sizes)), ...), reduce(partial(apply, "mul"), matches, np.ones(()))


def _dynamic_slice(apply: Apply, x: Array, *starts: Array, slice_sizes: Sequence[int]) -> Array:
    (window, _), *others = _windows(apply, x.shape, slice_sizes, starts)
    found = x[window]
    for window, is_there in others:
        found = apply("select_n", is_there, found, x[window])
    return found


def _dynamic_update_slice(apply: Apply, x: Array, update: Array, *starts: Array) -> Array:
    x = x.copy()
    for window, is_there in _windows(apply, x.shape, update.shape, starts):
        x[window] = apply("select_n", is_there, x[window], update)
    return x


RULES: dict[str, Callable[..., Any]] = {
    "add_any": lambda apply, x, y: apply("add", x, y),
    "gt": lambda apply, x, y: apply("lt", y, x),
    "ge": lambda apply, x, y: apply("le", y, x),
    "and": lambda apply, x, y: apply("mul", x, y),
    "or": lambda apply, x, y: apply("max", x, y),
    "not": lambda apply, x: apply("sub", 1.0, x),
    "clamp": lambda apply, low, x, high: apply("min", apply("max", x, low), high),
    "square": lambda apply, x: apply("mul", x, x),
    "one_minus_square": lambda apply, x, **_: apply("mul", apply("add", 1.0, x), apply("sub", 1.0, x)),
    "log2": lambda apply, x, **_: apply("div", apply("log", x), math.log(2)),
    "exp2": lambda apply, x, **_: apply("any_power", 2.0, x),
    "rsqrt": lambda apply, x, **_: apply("div", 1.0, apply("sqrt", x)),
    "integer_pow": _whole_power,
    "ceil": lambda apply, x: apply("neg", apply("floor", apply("neg", x))),
    "round": lambda apply, x, rounding_method: apply("round_to_even" if rounding_method else "round_away", x),
    "jax.exp_neg_sq": _bell,
    "pow": _power,
    "polygamma": _polygamma,
    "convert_element_type": _convert,
    "reduce_sum": partial(_reduce, "add", 0.0),
    "reduce_max": partial(_reduce, "max", -math.inf),
    "reduce_min": partial(_reduce, "min", math.inf),
    "dot_general": _dot,
    **dict.fromkeys(["copy", "squeeze", "stop_gradient"], _unchanged),
    "reshape": lambda _, x, dimensions, **__: x if dimensions is None else x.transpose(dimensions),
    "transpose": lambda _, x, permutation: x.transpose(permutation),
    "broadcast_in_dim": _broadcast,
    "iota": lambda _, shape, dimension, **__: np.indices(shape)[dimension],
    "concatenate": lambda _, *parts, dimension: np.concatenate(parts, dimension),
    "split": lambda _, x, sizes, axis: np.split(x, np.cumsum(sizes[:-1]), axis),
    "stack": lambda _, *parts, axis: np.stack(parts, axis),
    "unstack": lambda _, x, axis: np.split(x, x.shape[axis], axis),
    "slice": _slice,
    "pad": _pad,
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": _dynamic_update_slice,
}
