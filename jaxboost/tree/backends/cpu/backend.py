"""Carrying out the grower's batches: partition, then histograms and scans."""

from concurrent.futures import Future

from jaxboost.arrays import Array
from jaxboost.data.binning import BinnedTable
from jaxboost.native.instructions import atomic_swap
from jaxboost.native.jit import announced, inline, kernel, spliced
from jaxboost.native.threads import submit
from jaxboost.tree.backends.cpu.partition import chunk_count
from jaxboost.tree.backends.cpu.scan import record_split
from jaxboost.tree.backends.cpu.tasks import FILL, FILL_AND_SCAN, MERGE_AND_SCAN, PARTITION, needs_rows, own_scratch
from jaxboost.tree.backends.cpu.team import FIRST_OUTPUT, GROWING, help_out, run_phase
from jaxboost.tree.backends.cpu.workspace import (
    LEFT_END,
    RIGHT_START,
    SLOT,
    START,
    STOP,
    SUBTRACTED,
    SUMMED,
    Workspace,
    allocate,
)
from jaxboost.tree.grower import Growth, next_batch, plant

_NONE = -1
_MERGE_COST = 8  # additions per float of a partial histogram; a smaller node is shared out by column


class CpuBackend:
    """Grows trees on one table with a team of threads."""

    def __init__(self, table: BinnedTable, growth: Growth, gh: Array, row_lists: Array, n_threads: int) -> None:
        self._work = allocate(table, growth, gh, row_lists, n_threads)
        self._helpers: dict[int, Future[None] | None] = dict.fromkeys(range(1, n_threads))

    def grow(self, first_output: int, n_rows: int) -> None:
        """See `Backend.grow`."""
        for thread, helper in self._helpers.items():
            if helper is None or helper.done():
                self._helpers[thread] = submit(_take_part, self._work, thread, 0, 0)
        _take_part(self._work, 0, first_output, n_rows)


@announced
@kernel
def _take_part(work: Workspace, thread: int, first_output: int, n_rows: int) -> None:
    """Lead the growth of one tree (thread 0), or help. One entry point halves the compile time."""
    if thread:
        help_out(work, thread)
        return
    atomic_swap(work.board, GROWING, 1)
    work.board[FIRST_OUTPUT] = first_output
    work.free_slots[0] = 0
    for slot in range(len(work.histograms) - 1, len(work.scratch.rows) - 1, -1):
        _release(work, slot)
    plant(work.growth)
    work.rows.places[0, START], work.rows.places[0, STOP] = 0, n_rows
    n_jobs = _add_job(work, 0, 0, _NONE)
    while True:
        _find_splits(work, n_jobs)
        if not next_batch(work.growth):
            break
        _partition(work)
        n_jobs = _plan_jobs(work)
    atomic_swap(work.board, GROWING, 0)


@spliced
def _partition(work: Workspace) -> None:
    growth, places, n_tasks = work.growth, work.rows.places, 0
    batch = growth.batch[: growth.state[0].n_batch]
    for node in batch:
        places[node, LEFT_END], places[node, RIGHT_START] = places[node, START], places[node, STOP]
        n_tasks += chunk_count(work.rows, node) * needs_rows(growth, node)
    run_phase(work, PARTITION, n_tasks, 0)
    for node in batch:
        left, middle = growth.nodes[node].left, places[node, LEFT_END]
        places[left, START], places[left, STOP] = places[node, START], middle
        places[left + 1, START], places[left + 1, STOP] = middle, places[node, STOP]


@inline
def _plan_jobs(work: Workspace) -> int:
    """Sum the smaller child and subtract it from its parent, if the parent's histogram was kept."""
    growth, places, n_jobs = work.growth, work.rows.places, 0
    for node in growth.batch[: growth.state[0].n_batch]:
        left = growth.nodes[node].left
        left_is_larger = 2 * places[left, STOP] > places[node, START] + places[node, STOP]
        small, large = left + left_is_larger, left + 1 - left_is_larger
        places[small, SLOT] = places[large, SLOT] = _NONE
        if places[node, SLOT] != _NONE and growth.nodes[large].wanted:
            places[large, SLOT] = places[node, SLOT]
            n_jobs = _add_job(work, n_jobs, small, large)
            continue
        _release(work, places[node, SLOT])
        for child in (small, large):
            if growth.nodes[child].wanted:
                n_jobs = _add_job(work, n_jobs, child, _NONE)
    return n_jobs


@inline
def _add_job(work: Workspace, n_jobs: int, summed: int, subtracted: int) -> int:
    work.rows.places[summed, SLOT] = work.free_slots[work.free_slots[0]]
    work.free_slots[0] -= 1
    work.jobs[n_jobs, SUMMED], work.jobs[n_jobs, SUBTRACTED] = summed, subtracted
    return n_jobs + 1


@inline
def _release(work: Workspace, slot: int) -> None:
    if slot != _NONE:
        work.free_slots[0] += 1
        work.free_slots[work.free_slots[0]] = slot


@spliced
def _find_splits(work: Workspace, n_jobs: int) -> None:
    jobs, n_blocks, n_threads = work.jobs, len(work.layout.blocks) - 1, len(work.scratch.rows)
    n_large = 0
    for job in range(n_jobs):
        n_chunks = chunk_count(work.rows, jobs[job, SUMMED])
        n_additions = n_chunks * work.rows.chunk * len(work.layout.n_bins)
        if 1 < n_threads < n_chunks and n_additions > _MERGE_COST * n_threads * work.layout.starts[-1]:
            for part in range(2):
                jobs[job, part], jobs[n_large, part] = jobs[n_large, part], jobs[job, part]
            run_phase(work, FILL, n_chunks, n_large)
            run_phase(work, MERGE_AND_SCAN, n_blocks, n_large)
            n_large += 1
    run_phase(work, FILL_AND_SCAN, (n_jobs - n_large) * n_blocks, n_large)
    for job in range(n_jobs):
        for node in jobs[job]:
            if node != _NONE:
                _conclude(work, node)


@spliced
def _conclude(work: Workspace, node: int) -> None:
    """Record the best of the blocks' candidates, and free the histogram unless it will be used."""
    growth, places, split = work.growth, work.rows.places, work.growth.nodes[node]
    histogram, best = work.histograms[places[node, SLOT]], work.candidates[0, split.lane]
    if node == 0:
        _record_root_sums(work, histogram)
    for block in range(1, len(work.candidates)):
        if work.candidates[block, split.lane].rank > best.rank:
            best = work.candidates[block, split.lane]
    if best.rank:
        record_split(growth, work.layout, node, histogram, best, own_scratch(work, 0))
    useful = best.rank > 0 and split.depth + 1 < growth.state[0].max_depth
    if not useful or work.free_slots[0] < len(work.jobs):  # the next batch needs a slot per job
        _release(work, places[node, SLOT])
        places[node, SLOT] = _NONE


@inline
def _record_root_sums(work: Workspace, histogram: Array) -> None:
    column = 0
    while not work.growth.allowed[0, column]:
        column += 1
    for output in range(len(histogram)):
        for part in range(2):
            work.growth.sums[0, 0, output, part] = histogram[output, work.layout.starts[column + 1] - 2 + part]
