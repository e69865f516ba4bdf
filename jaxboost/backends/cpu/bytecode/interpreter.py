"""Laying a lowered function out in memory, and running it over rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from jaxboost.arrays import Array
from jaxboost.backends.cpu.bytecode.operations import CODES, operate
from jaxboost.backends.cpu.native.instructions import LINE, N_LANES, copy_lanes
from jaxboost.backends.cpu.native.jit import allocating_kernel, inline
from jaxboost.backends.cpu.native.sharing import Team, part_of, share
from jaxboost.backends.cpu.native.threads import thread_pool

_CACHE_FLOATS = 2**12
_FEWEST_ROWS, _MOST_ROWS = 4 * N_LANES, 16 * N_LANES  # in a block


@dataclass(frozen=True, eq=False)
class Node:
    """One number: an operation's result, a "constant", or part of a "uniform" or a "row" argument."""

    name: str
    operands: tuple[Node, ...] = ()
    value: float | None = None


class Bytecode(NamedTuple):
    """Memory holds a vector for each number that all rows share, and then registers, each for a block of rows."""

    instructions: Array  # (n, 5): an operation's code, and the places of its result and operands
    n_hoisted: int  # the first instructions, whose results all rows share
    constants: Array
    inputs: Array  # the places of the rows' numbers, or -1 for one that is not used
    outputs: Array  # the places of the results'
    n_floats: int
    block: int
    results: list[tuple[int | slice, tuple[int, ...] | None]]  # each one's outputs, and its shape if it is a matrix

    def run(self, uniform: Sequence[Array], scores: Array, columns: Array, n_parts: int, team: Team) -> list[Array]:
        """The results, with the rows on their last axis. The rows' numbers are `scores` and then `columns`.

        Both have shape (·, n_rows), and `n_rows` is a multiple of `N_LANES`.
        """
        code, n_hoisted, constants, inputs, outputs, n_floats, block, results = self
        shared = np.concatenate([constants, *uniform], axis=None) if uniform else constants
        found = np.empty((len(outputs), scores.shape[1]))
        _interpret(code, n_hoisted, shared, inputs, outputs, n_floats, block, scores, columns, found, n_parts, team)
        return [found[own] if shape is None else found[own].reshape(shape) for own, shape in results]


def lay_out(nodes: Sequence[Node], results: Sequence[Array]) -> Bytecode:
    """The bytecode that works out `results`, arrays of nodes. In `nodes`, each comes after its operands."""
    outputs = [node for result in results for node in result.flat]
    last_user: dict[Node, Node | None] = dict.fromkeys(outputs)
    for node in reversed(nodes):
        for operand in node.operands if node in last_user else ():
            last_user.setdefault(operand, node)
    varying = {node for node in nodes if node.name == "row"}
    for node in nodes:
        if not varying.isdisjoint(node.operands):
            varying.add(node)
    needed = [node for node in nodes if node.operands and node in last_user]
    hoisted, steps = ([node for node in needed if (node in varying) == varies] for varies in (False, True))
    constants = [node for node in nodes if node.name == "constant" and node in last_user]
    shared = [*constants, *(node for node in nodes if node.name == "uniform"), *hoisted]
    inputs = [node for node in nodes if node.name == "row"]

    registers = _assign_registers([node for node in inputs if node in last_user], steps, last_user)
    n_registers = max(registers.values(), default=0) + 1
    block = min(max(_CACHE_FLOATS // n_registers // N_LANES * N_LANES, _FEWEST_ROWS), _MOST_ROWS)
    first, stride = N_LANES * len(shared), block + LINE  # the odd line keeps registers out of each other's cache sets
    places = {node: N_LANES * index for index, node in enumerate(shared)}
    places |= {node: first + stride * register for node, register in registers.items()}
    instructions = [[CODES[node.name], *map(places.get, (node, *node.operands)), 0, 0][:5] for node in hoisted + steps]
    ends = pairwise(accumulate((result.size for result in results), initial=0))
    return Bytecode(
        np.array(instructions, np.int64).reshape(-1, 5),
        len(hoisted),
        np.array([node.value for node in constants], np.float64),
        np.array([places.get(node, -1) for node in inputs], np.int64),
        np.array([places[node] for node in outputs], np.int64),
        first + stride * n_registers,
        block,
        [
            (slice(*own) if result.ndim else own[0], (*result.shape, -1) if result.ndim > 1 else None)
            for own, result in zip(ends, results, strict=True)
        ],
    )


def _assign_registers(inputs: list[Node], steps: list[Node], last_user: dict[Node, Node | None]) -> dict[Node, int]:
    """Give each result the register freed last, which is the likeliest to be in the cache."""
    registers = {node: register for register, node in enumerate(inputs)}
    free = list(range(len(inputs) + len(steps), len(inputs) - 1, -1))
    for node in steps:
        free += [
            registers[each] for each in dict.fromkeys(node.operands) if each in registers and last_user[each] is node
        ]
        registers[node] = free.pop()
    return registers


def evaluate(name: str, values: Sequence[Any]) -> float:
    """One operation on constants."""
    operands = tuple(Node("constant", value=value) for value in values)
    result, no_rows = Node(name, operands), np.empty((0, N_LANES))
    return (
        lay_out([*operands, result], [np.array(result)]).run((), no_rows, no_rows, 1, thread_pool().team(1))[0].item(0)
    )


@allocating_kernel
def _interpret(
    instructions: Array,
    n_hoisted: int,
    shared: Array,
    inputs: Array,
    outputs: Array,
    n_floats: int,
    block: int,
    scores: Array,
    columns: Array,
    found: Array,
    n_parts: int,
    team: Team,
) -> None:
    memory, n_uniform = np.empty(n_floats + LINE), N_LANES * (len(shared) + n_hoisted)
    memory = memory[-np.int64(memory.ctypes.data) // 8 % LINE :]
    for place in range(N_LANES * len(shared)):
        memory[place] = shared[place // N_LANES]
    _run(instructions[:n_hoisted], memory, n_uniform, N_LANES)
    for part in share(team, n_parts):
        rows = part_of(found.shape[1], part, n_parts)
        for start in range(rows.start, rows.stop, block):
            count = min(block, rows.stop - start)
            _copy_in(memory, inputs, scores, start, count)
            _copy_in(memory, inputs[len(scores) :], columns, start, count)
            _run(instructions[n_hoisted:], memory, n_uniform, count)
            _copy_out(memory, outputs, n_uniform, found, start, count)


@inline
def _copy_in(memory: Array, places: Array, source: Array, start: int, count: int) -> None:
    for index in range(len(source)):
        if places[index] >= 0:
            for row in range(0, count, N_LANES):
                copy_lanes(memory, places[index] + row, source, index * source.shape[1] + start + row)


@inline
def _run(instructions: Array, memory: Array, n_uniform: int, count: int) -> None:
    for index in range(len(instructions)):
        step = instructions[index]
        operate(memory, n_uniform, count, step[0], step[1], step[2], step[3], step[4])


@inline
def _copy_out(memory: Array, places: Array, n_uniform: int, target: Array, start: int, count: int) -> None:
    for index, place in enumerate(places):
        for row in range(0, count, N_LANES):
            copy_lanes(target, index * target.shape[1] + start + row, memory, place + row * (place >= n_uniform))
