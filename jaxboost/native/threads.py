"""One pool of Python threads, on which kernels run without the GIL.

Numba's own `parallel=True` aborts when called from two threads and kills forked children.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from typing import Any, TypeVar

import numba

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 256


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child inherits the pool but not its threads."""
    return ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="jaxboost")


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`: None and -1 mean every usable core, -2 all but one, and so on."""
    if n_jobs is None or n_jobs < 0:
        n_jobs = max(1, numba.config.NUMBA_NUM_THREADS + 1 + (n_jobs or -1))
    return min(n_jobs, MAX_THREADS)


def submit(function: Callable[..., Result], *args: Any) -> Future[Result]:
    """Start `function(*args)` on another thread."""
    return _pool(os.getpid()).submit(function, *args)


def thread_map(function: Callable[[Item], Result], items: Sequence[Item], n_threads: int) -> list[Result]:
    """Apply `function` to each item, on this thread and up to `n_threads - 1` others."""
    if n_threads == 1 or len(items) <= 1:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    waiting = iter(range(len(items)))

    def work() -> None:
        for index in waiting:
            results[index] = function(items[index])

    helpers = [submit(work) for _ in range(min(n_threads, len(items)) - 1)]
    try:
        work()
    finally:
        list(waiting)  # after an error or Ctrl-C, leave the helpers nothing more to take
        wait(helpers)
    for helper in helpers:
        helper.result()
    return results
