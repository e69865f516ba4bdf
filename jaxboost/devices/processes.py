"""The processes of JAX's distributed runtime."""

import pickle
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather

from jaxboost.cluster import Cluster, Item
from jaxboost.errors import FitError

_SHORT = 256  # bytes that travel with a message's length, so that most gathers take one exchange


class _Failure(NamedTuple):
    """Sent in place of whatever the others expect next."""

    description: str


class _FailedElsewhere(FitError):
    pass


class Processes(Cluster):
    """All the processes that called `jax.distributed.initialize`."""

    def __init__(self) -> None:
        self.index, self.size = jax.process_index(), jax.process_count()

    def gather(self, item: Item) -> list[Item]:
        items = self._exchange(item)
        for index, each in enumerate(items):
            if isinstance(each, _Failure):
                raise _FailedElsewhere(f"Process {index} stopped with {each.description}")
        return items

    @contextmanager
    def together(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not (isinstance(error, _FailedElsewhere) or _is_from_the_runtime(error)):
                self._exchange(_Failure(f"{type(error).__name__}: {error}"))
            raise
        self.gather(None)

    @contextmanager
    def in_contact(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not _is_from_the_runtime(error):
                raise
            raise FitError(
                f"The devices failed, as they do when another process dies: {error}\n"
                "Restart every process, and pass the last saved model as init_model."
            ) from error

    def _exchange(self, item: Any) -> list[Any]:
        message = pickle.dumps(item)
        heads = _exchange_bytes(len(message).to_bytes(8) + message[:_SHORT], 8 + _SHORT)
        longest = max(int.from_bytes(head[:8]) for head in heads)
        if longest <= _SHORT:
            return [pickle.loads(head[8:]) for head in heads]
        return [pickle.loads(each) for each in _exchange_bytes(message, 1 << longest.bit_length())]


def _is_from_the_runtime(error: Exception) -> bool:
    """JAX raises some of its runtime's failures as a plain ValueError that starts with a status code."""
    has_status = type(error) is ValueError and re.match(r"[A-Z_]{7,}: ", str(error))
    return isinstance(error, jax.errors.JaxRuntimeError) or bool(has_status)


def _exchange_bytes(message: bytes, size: int) -> list[bytes]:
    return [each.tobytes() for each in process_allgather(np.frombuffer(message.ljust(size), np.uint8))]
