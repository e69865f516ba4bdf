"""The array type used in annotations, and allocation on cache-line boundaries."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def aligned_zeros(*shape: int) -> Array:
    """Return float64 zeros on a 64-byte boundary, which JAX can read without a copy."""
    size = math.prod(shape)
    padded = np.zeros(size + 8)
    start = -padded.ctypes.data % 64 // 8
    return padded[start : start + size].reshape(shape)


def aligned_copy(values: Array) -> Array:
    """Return a float64 copy on a 64-byte boundary."""
    copy = aligned_zeros(*values.shape)
    copy[:] = values
    return copy
