"""The settings under which JAX is called. They last only for the call, and only on its thread."""

from collections.abc import Iterator
from contextlib import contextmanager

import jax


@contextmanager
def own_jax_settings() -> Iterator[None]:
    """Float64, and no mesh of the caller's."""
    with jax.enable_x64(True), jax.set_mesh(None):
        yield
