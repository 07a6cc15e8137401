"""Apply the evidence, remove impossible states until nothing changes, and drop the axes that a table ignores."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sampleworth.errors import ImpossibleEvidence
from sampleworth.exact.loops import is_small
from sampleworth.exact.propagation import Factors, Tables, cut, propagate
from sampleworth.network.problem import Problem
from sampleworth.runtime.arrays import Flags, Floats, Ints


class Factor(NamedTuple):
    """A table with one axis for each variable of its scope, over that variable's possible states in their order."""

    scope: tuple[int, ...]
    table: Floats


@dataclass(frozen=True, eq=False)
class Shrunk:
    """P(states, evidence) over the `free` variables is exp(`log_constant`) times the product of the `factors`.

    `possible` is over all the model's states, and `sizes` counts each variable's possible ones. A variable's table
    has that variable's axis last, unless it has only one possible state. A likelihood is a factor of its own.
    """

    factors: tuple[Factor, ...]
    log_constant: float
    free: tuple[int, ...]
    possible: Flags
    sizes: Ints


@dataclass(frozen=True, eq=False)
class Packed:
    """The same in flat arrays, for loops. `targets` marks the targets that have more than one possible state.

    Its variables may be only some of the model's, whose numbers are then in `ids`. `order` has parents first.
    """

    factors: Factors
    log_constant: float
    possible: Flags
    targets: Ints
    order: Ints
    ids: Ints
    small: bool


def possible_states(problem: Problem) -> Flags:
    """Over all the model's states, False where a state is proved impossible. May raise `ImpossibleEvidence`."""
    return _likelihood(problem, np.ones(len(problem.model), np.int64), is_small(problem.model)) > 0


def shrink(problem: Problem) -> Shrunk:
    """The factors of the findings, the targets and their ancestors. May raise `ImpossibleEvidence`."""
    packed = pack(problem, everywhere=True)
    sizes, scope_start, variables, weighs, entry_start, entries = packed.factors
    entries.flags.writeable = False
    present = np.diff(scope_start) > 0
    free = np.flatnonzero(present[1::2])
    present[1::2] &= weighs[1::2] > 0
    factors = []
    for factor in np.flatnonzero(present).tolist():
        scope = variables[scope_start[factor] : scope_start[factor + 1]]
        table = entries[entry_start[factor] : entry_start[factor + 1]].reshape(sizes[scope])
        factors.append(Factor(tuple(scope.tolist()), table))
    return Shrunk(tuple(factors), packed.log_constant, tuple(free.tolist()), packed.possible, sizes)


def pack(problem: Problem, *, everywhere: bool = False) -> Packed:
    """Shrink a problem. Unless asked to look `everywhere`, states are ruled out only in the variables that matter."""
    model, small = problem.model, is_small(problem.model)
    count, states = len(model), int(model.state_start[-1])
    found, targets = np.zeros(count, np.int64), np.zeros(count, np.int64)
    found[list(problem.findings)] = 1
    targets[list(problem.targets)] = 1
    needed = found | targets
    likelihood = _likelihood(problem, np.ones(count, np.int64) if everywhere else needed, small)
    if everywhere:
        needed = model.ancestors(np.flatnonzero(needed).tolist()).astype(np.int64)
    factors = Factors(
        sizes=np.zeros(count, np.int64),
        scope_start=np.zeros(2 * count + 1, np.int64),
        variables=np.zeros(len(model.parent_ids) + 2 * count, np.int64),
        weighs=np.zeros(2 * count, np.int64),
        entry_start=np.zeros(2 * count + 1, np.int64),
        entries=np.empty(len(model.entries) + states),
    )
    log_constant = cut(small)(_tables(problem), likelihood, needed, found, factors)
    factors = factors._replace(entries=factors.entries[: factors.entry_start[-1]])
    targets *= factors.sizes > 1
    return Packed(factors, float(log_constant), likelihood > 0, targets, model.order, np.arange(count), small)


def _likelihood(problem: Problem, needed: Ints, small: bool) -> Floats:
    start = problem.model.state_start
    likelihood = np.ones(start[-1])
    for variable, weights in problem.findings.items():
        likelihood[start[variable] : start[variable + 1]] = weights
    if not propagate(small)(_tables(problem), likelihood, needed):
        raise ImpossibleEvidence
    return likelihood


def _tables(problem: Problem) -> Tables:
    model = problem.model
    return Tables(
        model.order, model.state_start, model.parent_start, model.parent_ids, model.table_start, model.entries
    )
