"""Sharing out tasks that last microseconds, without returning to Python.

The leading thread posts a phase on the board and works on it. Helpers claim tasks whenever they
happen to be running, so a late or busy helper costs nothing. Idle helpers soon go home.
"""

from jaxboost.native.instructions import atomic_add, atomic_load, atomic_swap, never_inline, signed, yield_core
from jaxboost.native.jit import spliced, subroutine
from jaxboost.tree.backends.cpu.tasks import run_task
from jaxboost.tree.backends.cpu.workspace import Workspace

# Entries of the board; those that change at different times lie on different cache lines.
UNCLAIMED, PHASE, FIRST_JOB, FIRST_OUTPUT, UNFINISHED, GROWING = 8, 9, 10, 11, 24, 40
_SPINS_PER_YIELD = 2000
_IDLE_YIELDS = 400


@subroutine
def work_until_idle(work: Workspace, thread: int) -> None:
    """Claim and run tasks while there are any."""
    never_inline()
    board = work.board
    while atomic_load(board, UNCLAIMED) > 0:
        task = atomic_add(board, UNCLAIMED, -1) - 1
        if task >= 0:
            run_task(work, board[PHASE], task, board[FIRST_JOB], board[FIRST_OUTPUT], thread)
            atomic_add(board, UNFINISHED, -1)


@spliced
def run_phase(work: Workspace, phase: int, n_tasks: int, first_job: int) -> None:
    """Post a phase, take part in it, and return when all of its tasks are done."""
    board = work.board
    board[PHASE], board[FIRST_JOB] = phase, first_job
    atomic_swap(board, UNFINISHED, n_tasks)
    atomic_swap(board, UNCLAIMED, n_tasks)
    work_until_idle(work, signed(0))  # a literal would be compiled separately
    spins = 0
    while atomic_load(board, UNFINISHED):
        spins += 1
        if spins % _SPINS_PER_YIELD == 0:
            yield_core()


@spliced
def help_out(work: Workspace, thread: int) -> None:
    """Serve as a helper, until no tree has been growing for a fraction of a millisecond."""
    idle = 0
    while idle < _IDLE_YIELDS:
        idle = 0 if atomic_load(work.board, GROWING) else idle + 1
        for _ in range(_SPINS_PER_YIELD):
            if atomic_load(work.board, UNCLAIMED) > 0:
                work_until_idle(work, thread)
                break
        else:
            yield_core()
