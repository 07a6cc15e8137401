"""Apply the evidence, remove impossible states until nothing changes, and drop the axes that a table ignores."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sampleworth.errors import ImpossibleEvidence
from sampleworth.network.problem import Problem
from sampleworth.runtime.arrays import Flags, Floats, Ints


class Factor(NamedTuple):
    """A table with one axis for each variable of its scope, over that variable's possible states in their order."""

    scope: tuple[int, ...]
    table: Floats


@dataclass(frozen=True, eq=False)
class Shrunk:
    """P(states, evidence) over the `free` variables is exp(`log_constant`) times the product of the `factors`."""

    factors: tuple[Factor, ...]
    log_constant: float
    free: tuple[int, ...]
    possible: Flags
    sizes: Ints


def possible_states(problem: Problem) -> Flags:
    """Over all the model's states, False where a state is proved impossible."""
    model = problem.model
    possible = np.ones(model.state_start[-1], dtype=np.bool_)
    own = np.split(possible, model.state_start[1:-1])
    for variable, likelihood in problem.findings.items():
        own[variable] &= likelihood > 0
    watchers: list[list[int]] = [[] for _ in own]
    waiting = {v for v, table in enumerate(model.tables) if not table.all()}
    for variable in waiting:
        for member in (*model.parents[variable], variable):
            watchers[member].append(variable)
    while waiting:
        variable = waiting.pop()
        scope = (*model.parents[variable], variable)
        alive = model.tables[variable][np.ix_(*(own[v] for v in scope))] > 0
        if not alive.any():
            raise ImpossibleEvidence
        for axis, member in enumerate(scope):
            kept = alive.any(axis=tuple(a for a in range(len(scope)) if a != axis))
            if not kept.all():
                own[member][np.flatnonzero(own[member])] = kept
                waiting.update(watchers[member])
    return possible


def shrink(problem: Problem) -> Shrunk:
    """The factors of the findings, the targets and their ancestors."""
    model, possible = problem.model, possible_states(problem)
    own = np.split(possible, model.state_start[1:-1])
    sizes = np.add.reduceat(possible.astype(np.int64), model.state_start[:-1])
    wanted = np.flatnonzero(model.ancestors([*problem.findings, *problem.targets])).tolist()
    factors, log_constant = [], 0.0
    for variable in wanted:
        scope = (*model.parents[variable], variable)
        table = model.tables[variable][np.ix_(*(own[v] for v in scope))]
        for axis, member in enumerate(scope):
            first = table.take([0], axis)
            if member != variable and (table == first).all():
                table = first
        parts = [Factor(tuple(v for v, n in zip(scope, table.shape, strict=True) if n > 1), table.squeeze())]
        if variable in problem.findings:
            likelihood = problem.findings[variable][own[variable]]
            parts.append(Factor((variable,) * (len(likelihood) > 1), likelihood.squeeze()))
        factors += [part for part in parts if part.scope]
        log_constant += sum(float(np.log(part.table)) for part in parts if not part.scope)
    return Shrunk(tuple(factors), log_constant, tuple(v for v in wanted if sizes[v] > 1), possible, sizes)
