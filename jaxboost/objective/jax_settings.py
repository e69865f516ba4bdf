"""How JAX is called. Settings last only for the call, and only on its thread."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax

from jaxboost.errors import TRACED

# XLA's YNN fusions give wrong sums of squared products in jax 0.10. The flag is experimental, and a rename would make
# it fatal, so it goes only to releases that are known to have it.
_WITHOUT_YNN = {"xla_cpu_experimental_ynn_fusion_type": ""} if jax.__version_info__ <= (0, 12, 2) else {}
_OPTIONS: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512} | _WITHOUT_YNN
_ONE_THREAD = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}


def jit(function: Callable[..., Any], *, one_thread: bool = False, **options: Any) -> Callable[..., Any]:
    """`jax.jit`, with the compiler's flags. Every program of a fit is compiled here."""
    return jax.jit(function, compiler_options=_OPTIONS | _ONE_THREAD if one_thread else _OPTIONS, **options)


@contextmanager
def own_jax_settings() -> Iterator[None]:
    """Float64, and no mesh of the caller's."""
    try:
        without_mesh = jax.set_mesh(None)
    except ValueError:  # JAX allows that only outside its transformations
        raise TypeError(f"This call {TRACED}") from None
    with without_mesh, jax.enable_x64(True):
        yield


@contextmanager
def on_host() -> Iterator[None]:
    """`own_jax_settings`, and the CPU in place of JAX's default device."""
    with own_jax_settings(), jax.default_device(host_device()):
        yield


def host_device() -> Any:
    """This process's first CPU device."""
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError as error:
        raise ValueError(
            f"JAX has no CPU device with JAX_PLATFORMS={jax.config.jax_platforms!r}, and the CPU backend, eval_set and "
            'the research tools need one. Add cpu, as in JAX_PLATFORMS="cuda,cpu".'
        ) from error
