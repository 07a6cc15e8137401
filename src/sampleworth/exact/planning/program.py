"""Turn a tree into a list of steps, with a place in one arena for every table.

The forward pass gives P(evidence). The backward pass gives its derivative by each table (Darwiche 2003), which is
the product of the parent's derivative and the sibling. A table times its derivative is its variables' joint posterior.
"""

from typing import NamedTuple

import numpy as np

from sampleworth.exact.loops import helper, loop
from sampleworth.exact.planning.arena import place_tables
from sampleworth.exact.planning.survey import ON_PATH, Survey, choose_kept, choose_sources, find_postorder
from sampleworth.exact.planning.tree import MOVE, STEP, Tree, measure, step_cost
from sampleworth.runtime.arrays import Floats, Ints

LOAD = -1  # as a step's left operand: the right one is a factor to copy
ONE = -2  # as a step's left operand: the result is the number 1


class Program(NamedTuple):
    """Each row of `steps` is (result, left, right), and `clock` is the estimated nanoseconds up to its end.

    Table t has the variables `axes[first_axis[t]:end_axis[t]]` in order of `rank`, and `entries[t]` entries from
    `place[t]`. The tables are the tree's nodes, their derivatives, the forward pass's copies of the nodes that
    are computed twice, and lastly the targets' marginals, which open the arena.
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


def schedule(tree: Tree, sizes: Ints, sliced: Ints, targets: Ints, thrift: float, small: bool) -> Schedule:
    """The program for one slice. `sliced` is `sizes` with 1 for each fixed variable; `targets` marks variables.

    With a `thrift` above 0, about one entry in that many is kept for the backward pass, which computes the rest again.
    """
    nodes, variables = len(tree.lengths), len(sizes)
    asked = int(targets.sum())
    tables = 3 * nodes + asked
    program = Program(
        np.zeros((tables, 3), np.int64), np.zeros(tables), np.zeros(tree.lengths.sum() + asked, np.int64),
        np.zeros(variables, np.int64), *np.zeros((4, tables), np.int64),
    )  # fmt: skip
    survey = Survey(*np.zeros((4, nodes)), *np.zeros((7, nodes), np.int64), *np.zeros((4, variables), np.int64))
    count, arena, terms = _schedule(small)(tree, sizes, sliced, targets, thrift, survey, program)
    program = program._replace(steps=program.steps[:count], clock=program.clock[:count])
    return Schedule(program, nodes - 1, int(arena), float(terms))


@loop("the schedule of a plan")
def _schedule(
    tree: Tree, sizes: Ints, sliced: Ints, targets: Ints, thrift: float, survey: Survey, program: Program
) -> tuple[int, int, float]:
    nodes, entries, terms = len(tree.lengths), survey.entries, survey.terms
    measure(tree, sliced, entries, terms, survey.costs, survey.top)
    find_postorder(tree, survey)
    reserved = _lay_out(tree, sizes, sliced, targets, survey, program)
    choose_sources(tree, sliced, targets, survey)
    choose_kept(tree, thrift, survey)
    count, total = np.int64(0), 0.0
    for node in survey.order:
        count, total = _make(tree, survey, program, count, node, 2 * nodes), total + terms[node]
    for place in range(nodes - 1, -1, -1):
        node = survey.order[place]
        if survey.needed[node] != ON_PATH:
            continue
        above = survey.parent[node]
        if node == above:
            count = _emit(program, count, nodes + node, np.int64(ONE), node, STEP)
        else:
            sibling = tree.children[above, 0] + tree.children[above, 1] - node
            cost = step_cost(entries[above], entries[sibling], entries[node], terms[above])
            count, total = _emit(program, count, nodes + node, nodes + above, sibling, cost), total + terms[above]
        read = survey.first_read[node]
        while read:
            count = _emit(program, count, survey.answer[read - 1], node, nodes + node, STEP + MOVE * entries[node])
            total, read = total + entries[node], survey.next_read[read - 1]
        dropped = survey.again[node]
        while survey.kept[node] and dropped != node:
            count, total = _make(tree, survey, program, count, dropped, np.int64(0)), total + terms[dropped]
            dropped = survey.again[dropped]
    arena = place_tables(program.steps, count, program.entries[: 3 * nodes], program.place, nodes - 1, reserved)
    return int(count), arena, total


@helper()
def _make(tree: Tree, survey: Survey, program: Program, count: np.int64, node: int, shift: int | np.int64) -> np.int64:
    """Add the step that makes a node. A node that is not kept goes by its own number plus `shift`."""
    left, right, cost = tree.children[node, 0], tree.children[node, 1], survey.costs[node]
    left, right = left + shift * (1 - survey.kept[left]), right + shift * (1 - survey.kept[right])
    if node < len(tree.leaves):
        left, right, cost = LOAD, tree.leaves[node], STEP + 2 * MOVE * survey.entries[node]
    return _emit(program, count, node + shift * (1 - survey.kept[node]), left, right, cost)


@helper(forceinline=True)
def _emit(program: Program, count: np.int64, result: int, left: int | np.int64, right: int, cost: float) -> np.int64:
    program.steps[count, 0], program.steps[count, 1], program.steps[count, 2] = result, left, right
    program.clock[count] = cost + (program.clock[count - 1] if count else 0.0)
    return count + 1


@helper()
def _lay_out(tree: Tree, sizes: Ints, sliced: Ints, targets: Ints, survey: Survey, program: Program) -> int:
    """Give every table its axes, with the variable that is summed soonest outermost. Returns the marginals' entries."""
    order, top, axes, rank = survey.order, survey.top, program.axes, program.rank
    nodes, used = len(order), 0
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
        for table in range(node, 3 * nodes, nodes):
            program.first_axis[table], program.end_axis[table], program.entries[table] = start, used, size
    table, reserved = 3 * nodes, 0
    for variable in range(len(sizes)):
        if targets[variable]:
            survey.answer[variable], axes[used] = table, variable
            program.first_axis[table], program.end_axis[table] = used, used + 1
            program.entries[table], program.place[table] = sizes[variable], reserved
            table, used, reserved = table + 1, used + 1, reserved + sizes[variable]
    return reserved
