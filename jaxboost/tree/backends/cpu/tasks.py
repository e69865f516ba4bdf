"""The pieces of work that threads share. Tasks of one phase never write the same memory."""

from jaxboost.arrays import Array
from jaxboost.native.instructions import STRETCH
from jaxboost.native.jit import inline, spliced
from jaxboost.tree.backends.cpu.histogram import accumulate, add_cells, add_rows, clear, fold_spare_bins
from jaxboost.tree.backends.cpu.partition import chunk_count, node_rows, partition_chunk
from jaxboost.tree.backends.cpu.scan import scan_column
from jaxboost.tree.backends.cpu.workspace import SLOT, SUBTRACTED, SUMMED, Scratch, Workspace
from jaxboost.tree.grower import Growth

# PARTITION: one chunk of a node in the batch.
# FILL: one chunk of a large node, into the thread's partial histogram.
# MERGE_AND_SCAN: one block of that node. FILL_AND_SCAN: one block of a smaller node.
PARTITION, FILL, MERGE_AND_SCAN, FILL_AND_SCAN = range(4)


@inline
def own_scratch(work: Workspace, thread: int) -> Scratch:
    """One thread's part of the scratch arrays."""
    shared = work.scratch
    return Scratch(shared.codes[thread], shared.rows[thread], shared.floats[thread], shared.order[thread])


@inline
def needs_rows(growth: Growth, node: int) -> bool:
    """Whether a node just split has a child that will be scanned."""
    left = growth.nodes[node].left
    return growth.nodes[left].wanted or growth.nodes[left + 1].wanted


@spliced
def run_task(work: Workspace, phase: int, task: int, first_job: int, first_output: int, thread: int) -> None:
    """Do one task of a phase."""
    growth, rows, layout, scratch = work.growth, work.rows, work.layout, own_scratch(work, thread)
    if phase == PARTITION:
        for node in growth.batch:
            n_chunks = chunk_count(rows, node) * needs_rows(growth, node)
            if task < n_chunks:
                partition_chunk(growth, rows, node, task, scratch.rows)
                return
            task -= n_chunks

    n_blocks = len(layout.blocks) - 1
    block, job = task % n_blocks, first_job + (task // n_blocks if phase == FILL_AND_SCAN else 0)
    node = work.jobs[job, SUMMED]
    if phase == FILL:
        histogram, first, stop = work.histograms[thread], 0, len(layout.n_bins)
        members = node_rows(growth, rows, node)[task * rows.chunk : (task + 1) * rows.chunk]
    else:
        histogram, first, stop = (
            work.histograms[rows.places[node, SLOT]],
            layout.blocks[block],
            layout.blocks[block + 1],
        )
        members = node_rows(growth, rows, node)
        _start_block(work, histogram, block, len(work.scratch.rows) if phase == MERGE_AND_SCAN else 0)
    if phase != MERGE_AND_SCAN:
        for column in range(first, stop, STRETCH):
            add_rows(
                growth, rows, layout, members, column, min(column + STRETCH, stop), first_output, histogram, scratch
            )
    if phase != FILL:
        _scan_block(work, job, block, scratch)


@inline
def _start_block(work: Workspace, histogram: Array, block: int, n_partials: int) -> None:
    """Set a block to the sum of the threads' partial histograms, which are left zero."""
    start, stop = work.layout.starts[work.layout.blocks[block]], work.layout.starts[work.layout.blocks[block + 1]]
    for output in range(len(histogram)):
        clear(histogram[output][start:stop])
        for thread in range(n_partials):
            add_cells(histogram[output][start:stop], work.histograms[thread, output][start:stop], 1.0)
            clear(work.histograms[thread, output][start:stop])


@spliced
def _scan_block(work: Workspace, job: int, block: int, scratch: Scratch) -> None:
    growth, layout, places = work.growth, work.layout, work.rows.places
    sibling = work.jobs[job, SUBTRACTED]
    nodes, summed = work.jobs[job][: 1 + (sibling >= 0)], work.histograms[places[work.jobs[job, SUMMED], SLOT]]
    for node in nodes:
        work.candidates[block, growth.nodes[node].lane].rank = 0
    for column in range(layout.blocks[block], layout.blocks[block + 1]):
        if not growth.allowed[0, column]:
            continue
        start, stop = layout.starts[column], layout.starts[column + 1]
        for output in range(len(summed)):
            cells = summed[output][start:stop]
            fold_spare_bins(cells, layout.crowded[column])
            accumulate(cells)
            if sibling >= 0:  # its slot still holds the parent's histogram
                add_cells(work.histograms[places[sibling, SLOT], output][start:stop], cells, -1.0)
        for node in nodes:
            lane = growth.nodes[node].lane
            if growth.nodes[node].wanted and growth.allowed[lane, column]:
                histogram, best = work.histograms[places[node, SLOT]], work.candidates[block, lane]
                scan_column(growth, layout, node, histogram, column, best, scratch)
