"""Compiling JAX functions in float64, never from a stale trace and never twice.

`jax.jit` remembers a function by identity, so it misses a changed global and recompiles an
identical lambda. Here each fit traces afresh, and the trace itself is the key.
"""

import hashlib
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

_MAX_REMEMBERED = 256
_OPTIONS: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512}
_executables: OrderedDict[bytes, Any] = OrderedDict()
_lock = threading.Lock()
_first_process: dict[str, int] = {}


def compile_for(function: Callable[..., Any], *args: Any) -> Callable[..., Any]:
    """Compile `function` for arguments like `args`. The result returns read-only NumPy arrays."""
    if _first_process.setdefault("id", os.getpid()) != os.getpid():
        raise RuntimeError(
            "JAX would hang in this process, which was forked after a fit. "
            'Start workers with joblib or multiprocessing.get_context("spawn").'
        )
    with jax.enable_x64(True), jax.default_device(jax.local_devices(backend="cpu")[0]):
        traced = jax.jit(lambda *args: function(*args)).trace(*args)
        key = _fingerprint(traced.jaxpr, f"{traced.in_tree} {traced.out_tree}")
        with _lock:
            executable = _executables.pop(key, None) or traced.lower().compile(_OPTIONS)
            _executables[key] = executable
            if len(_executables) > _MAX_REMEMBERED:
                _executables.popitem(last=False)

    def run(*args: Any) -> list[Any]:
        with jax.enable_x64(True):
            return [np.asarray(result) for result in executable(*args)]

    return run


def _fingerprint(jaxpr: Any, structure: str) -> bytes:
    digest = hashlib.sha256(f"{structure} {jaxpr}".encode())
    for constant in _constants(jaxpr):  # the printed form abbreviates them
        is_key = jax.dtypes.issubdtype(getattr(constant, "dtype", float), jax.dtypes.prng_key)
        digest.update(np.asarray(jax.random.key_data(constant) if is_key else constant).tobytes())
    return digest.digest()


def _constants(item: Any) -> Iterator[Any]:
    if isinstance(item, tuple | list):
        for part in item:
            yield from _constants(part)
    elif hasattr(item, "eqns"):
        yield from getattr(item, "consts", ())
        for equation in item.eqns:
            yield from (operand.val for operand in equation.invars if hasattr(operand, "val"))
            yield from _constants(list(equation.params.values()))
