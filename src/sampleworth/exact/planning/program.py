"""Turn a tree into a list of steps, with a place in one arena for every table.

The forward pass gives P(evidence). The backward pass gives its derivative by each table (Darwiche 2003), which is
the product of the parent's derivative and the sibling. A table times its derivative is its variables' joint posterior.
"""

from typing import NamedTuple

import numpy as np

from sampleworth.exact.loops import helper, loop
from sampleworth.exact.planning.arena import place_tables
from sampleworth.exact.planning.tree import MOVE, STEP, Tree, measure, step_cost
from sampleworth.runtime.arrays import Floats, Ints

LOAD = -1  # as a step's left operand: the right one is a factor to copy
ONE = -2  # as a step's left operand: the result is the number 1


class Program(NamedTuple):
    """Each row of `steps` is (result, left, right), and `clock` is the estimated nanoseconds up to its end.

    Table t has the variables `axes[first_axis[t]:end_axis[t]]` in order of `rank`, and `entries[t]` entries from
    `place[t]`. The tables are the tree's nodes, their derivatives, then the targets' marginals, which open the arena.
    """

    steps: Ints
    clock: Floats
    axes: Ints
    rank: Ints
    first_axis: Ints
    end_axis: Ints
    entries: Ints
    place: Ints


class Schedule(NamedTuple):
    """A program, the table that ends as P(evidence), the arena's entries, and the multiply-adds."""

    program: Program
    root: int
    arena: int
    terms: float


def schedule(tree: Tree, sizes: Ints, sliced: Ints, targets: Ints, small: bool) -> Schedule:
    """The program for one slice. `sliced` is `sizes` with 1 for each fixed variable; `targets` marks variables."""
    nodes = len(tree.lengths)
    tables = 2 * nodes + len(sizes)
    program = Program(
        np.zeros((tables, 3), np.int64), np.zeros(tables), np.zeros(tree.lengths.sum() + len(sizes), np.int64),
        np.zeros(len(sizes), np.int64), *np.zeros((4, tables), np.int64),
    )  # fmt: skip
    count, arena, terms = _schedule(small)(tree, sizes, sliced, targets, program)
    program = program._replace(steps=program.steps[:count], clock=program.clock[:count])
    return Schedule(program, nodes - 1, int(arena), float(terms))


@loop("the schedule of a plan")
def _schedule(tree: Tree, sizes: Ints, sliced: Ints, targets: Ints, program: Program) -> tuple[int, int, float]:
    nodes, leaves = len(tree.lengths), len(tree.leaves)
    entries, terms, costs = np.zeros(nodes, np.float64), np.zeros(nodes, np.float64), np.zeros(nodes, np.float64)
    measure(tree, sliced, entries, terms, costs, np.zeros(len(sizes), np.int64))
    order, parent, top = np.zeros(nodes, np.int64), np.zeros(nodes, np.int64), np.zeros(len(sizes), np.int64)
    _postorder(tree, entries, order, parent, np.zeros(nodes, np.int64), np.zeros(nodes, np.float64))
    _lay_out(tree, sliced, order, top, program)
    needed, source = np.zeros(nodes, np.int64), np.zeros(len(sizes), np.int64)
    _choose_sources(tree, entries, costs, parent, top, needed, source, np.zeros(len(sizes), np.float64))
    first_read, next_read, reserved = np.zeros(nodes, np.int64), np.zeros(len(sizes), np.int64), 0
    for variable in range(len(sizes)):
        if targets[variable]:
            program.place[2 * nodes + variable] = reserved
            reserved += sizes[variable]
            if sliced[variable] > 1:
                next_read[variable], first_read[source[variable]] = first_read[source[variable]], variable + 1
                node = source[variable]
                while needed[node] < 2:
                    needed[node], node = 2, parent[node]
    count, total = np.int64(0), 0.0
    for node in order:
        if node < leaves:
            count = _emit(program, count, node, np.int64(LOAD), tree.leaves[node], STEP + 2 * MOVE * entries[node])
        else:
            count = _emit(program, count, node, tree.children[node, 0], tree.children[node, 1], costs[node])
            total += terms[node]
    for place in range(nodes - 1, -1, -1):
        node = order[place]
        if needed[node] < 2:
            continue
        above = parent[node]
        if node == above:
            count = _emit(program, count, nodes + node, np.int64(ONE), node, STEP)
        else:
            sibling = tree.children[above, 0] + tree.children[above, 1] - node
            cost = step_cost(entries[above], entries[sibling], entries[node], terms[above])
            count = _emit(program, count, nodes + node, nodes + above, sibling, cost)
            total += terms[above]
        read = first_read[node]
        while read:
            count = _emit(program, count, 2 * nodes + read - 1, node, nodes + node, STEP + MOVE * entries[node])
            total, read = total + entries[node], next_read[read - 1]
    arena = place_tables(program.steps, count, program.entries[: 2 * nodes], program.place, nodes - 1, reserved)
    return int(count), arena, total


@helper()
def _emit(program: Program, count: np.int64, result: int, left: int | np.int64, right: int, cost: float) -> np.int64:
    program.steps[count, 0], program.steps[count, 1], program.steps[count, 2] = result, left, right
    program.clock[count] = cost + (program.clock[count - 1] if count else 0.0)
    return count + 1


@helper()
def _postorder(tree: Tree, entries: Floats, order: Ints, parent: Ints, stack: Ints, peak: Floats) -> None:
    """Children before parents, and the hungrier child first (Sethi and Ullman 1970). The root is its own parent."""
    nodes, leaves = len(order), len(tree.leaves)
    stack[0] = parent[nodes - 1] = nodes - 1
    for _ in range(2):  # the first pass finds the peaks, which order the second
        stack[0], height = nodes - 1, 1
        for place in range(nodes - 1, -1, -1):
            height -= 1
            node = order[place] = stack[height]
            if node >= leaves:
                left, right = tree.children[node, 0], tree.children[node, 1]
                if peak[left] - entries[left] < peak[right] - entries[right]:
                    left, right = right, left
                stack[height], stack[height + 1], parent[left], parent[right] = left, right, node, node
                height += 2
        for node in order:
            peak[node] = entries[node]
            if node >= leaves:
                left, right = tree.children[node, 0], tree.children[node, 1]
                peak[node] = max(peak[left], peak[right], entries[left] + entries[right] + entries[node])


@helper()
def _lay_out(tree: Tree, sliced: Ints, order: Ints, top: Ints, program: Program) -> None:
    """Give every table its axes, with the variable that is summed soonest outermost. `top` is its last node."""
    nodes, axes, rank, used = len(order), program.axes, program.rank, 0
    for place in range(nodes):
        for axis in range(tree.lengths[order[place]]):
            variable = tree.scopes[order[place], axis]
            top[variable], rank[variable] = order[place], place * len(sliced) + variable
    for node in range(nodes):
        start, size = used, 1
        for axis in range(tree.lengths[node]):
            variable = tree.scopes[node, axis]
            if sliced[variable] > 1:
                slot = used
                while slot > start and rank[axes[slot - 1]] > rank[variable]:
                    axes[slot], slot = axes[slot - 1], slot - 1
                axes[slot], used, size = variable, used + 1, size * sliced[variable]
        for table in (node, nodes + node):
            program.first_axis[table], program.end_axis[table], program.entries[table] = start, used, size
    for variable in range(len(sliced)):
        table, axes[used + variable] = 2 * nodes + variable, variable
        program.first_axis[table], program.end_axis[table] = used + variable, used + variable + 1
        program.entries[table] = sliced[variable]


@helper()
def _choose_sources(
    tree: Tree, entries: Floats, costs: Floats, parent: Ints, top: Ints, needed: Ints, source: Ints, best: Floats
) -> None:
    """For each variable, the node to read its marginal from. Marks with 1 the nodes above some variable's sum."""
    for variable in range(len(top)):
        node, best[variable] = parent[top[variable]], np.inf
        while not needed[node]:
            needed[node], node = 1, parent[node]
    for node in range(len(entries)):
        price = MOVE * entries[node] + (0.0 if needed[node] else costs[parent[node]])
        for axis in range(tree.lengths[node]):
            variable = tree.scopes[node, axis]
            if needed[parent[node]] and price < best[variable]:
                source[variable], best[variable] = node, price
