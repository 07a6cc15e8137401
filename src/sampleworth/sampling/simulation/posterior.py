"""Turn a posterior into a network without evidence, from which plain forward draws are exact and independent.

Eliminating a variable leaves its distribution given the rest of its bucket, so the buckets in reverse order are a
Bayesian network for the findings' ancestors (Dawid 1992). All other variables keep their own tables.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from sampleworth.errors import ImpossibleEvidence, TooExpensive
from sampleworth.exact.buckets import cheapest_buckets, combined, eliminate, filled
from sampleworth.exact.shrink import shrink
from sampleworth.network.model import Model
from sampleworth.network.problem import Problem
from sampleworth.runtime.arrays import Ints
from sampleworth.runtime.budget import Budget, format_bytes

_ENTRY_BYTES = 80  # a table is held as it is, packed, padded, and as thresholds
_PASSES = 6  # building all those takes about as long as this many eliminations


@dataclass(frozen=True, eq=False)
class Reversed:
    """A variable in `states` has only its possible states in `model`, and these are their true numbers."""

    model: Model
    states: dict[int, Ints]


def absorb_findings(problem: Problem, budget: Budget) -> Reversed:
    """Raises `ImpossibleEvidence`, or `TooExpensive` before building anything."""
    model, shrunk = problem.model, shrink(replace(problem, targets=()))
    buckets = cheapest_buckets(shrunk, (), budget)
    if (size := _ENTRY_BYTES * buckets.work) > budget.memory or buckets.work >= 2**30:
        raise TooExpensive(
            f"Exact draws need {format_bytes(size)}, and `memory` is {format_bytes(budget.memory)}.", size
        )
    if (seconds := _PASSES * buckets.seconds) > budget.remaining:
        raise TooExpensive(f"Exact draws need about {math.ceil(seconds):,} seconds to prepare.", size)
    above = model.ancestors(problem.findings)
    states = {
        variable: np.flatnonzero(shrunk.possible[model.state_start[variable] : model.state_start[variable + 1]])
        for variable in np.flatnonzero(above).tolist()
    }
    parents, tables = list(model.parents), list(model.tables)
    for variable in range(len(model)):
        if above[variable]:
            parents[variable], tables[variable] = (), np.ones(1)
        for axis, parent in enumerate(parents[variable]):
            if parent in states:
                tables[variable] = tables[variable].take(states[parent], axis)
    contents = filled(shrunk, buckets)
    for variable, clique in buckets.cliques.items():
        message = eliminate(buckets, contents, variable, budget, maximise=False).table
        if message.max() == -np.inf:
            raise ImpossibleEvidence
        # A row that no draw can reach stays all zero.
        table = np.exp(combined(contents.pop(variable), clique) - np.maximum(message, -1e300))
        parents[variable], tables[variable] = clique[1:], np.moveaxis(table, 0, -1)
    fixed = [variable for variable in states if variable not in buckets.cliques]
    order = [*fixed, *reversed(buckets.cliques), *model.order[~above[model.order]].tolist()]
    return Reversed(Model(parents, tables, order), states)
