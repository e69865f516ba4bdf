"""Python threads, on which kernels run without the GIL.

Numba's own `parallel=True` aborts when called from two threads and kills forked children.
"""

import os
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache, partial
from typing import Any, TypeVar

import numba
import numpy as np

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 256


class Crew(threading.local):
    """The calling thread's own helpers.

    Each is always the same thread, so one that waits for work by spinning never competes for a core
    with the thread that gets the next job.

    Attributes
    ----------
    n_calls : array, shape (1,)
        Counts the calls to `start`. A job that spins must return when this changes.
    """

    def __init__(self) -> None:
        self.n_calls = np.zeros(1, np.int64)
        self._helpers: dict[int, ThreadPoolExecutor] = defaultdict(partial(ThreadPoolExecutor, 1, "jaxboost"))

    def start(self, job: Callable[[int], Any], n_threads: int) -> list[Future[Any]]:
        """Start `job(thread)` on threads 1 to `n_threads - 1`."""
        self.n_calls[0] += 1
        return [self._helpers[thread].submit(job, thread) for thread in range(1, n_threads)]


@cache
def _crew_of(process_id: int) -> Crew:
    return Crew()


def crew() -> Crew:
    """This process's crew. A forked child inherits its parent's, but not the threads."""
    return _crew_of(os.getpid())


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`: None and -1 mean every usable core, -2 all but one, and so on."""
    if n_jobs is None or n_jobs < 0:
        n_jobs = max(1, numba.config.NUMBA_NUM_THREADS + 1 + (n_jobs or -1))
    return min(n_jobs, MAX_THREADS)


def thread_map(function: Callable[[Item], Result], items: Sequence[Item], n_threads: int) -> list[Result]:
    """Apply `function` to each item, on this thread and up to `n_threads - 1` others."""
    if n_threads == 1 or len(items) <= 1:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    waiting = iter(range(len(items)))

    def work(_: int) -> None:
        for index in waiting:
            results[index] = function(items[index])

    helpers = crew().start(work, min(n_threads, len(items)))
    try:
        work(0)
    finally:
        list(waiting)  # after an error or Ctrl-C, leave the helpers nothing more to take
        helpers = [helper for helper in helpers if not helper.cancel()]
        wait(helpers)
    for helper in helpers:
        helper.result()
    return results
