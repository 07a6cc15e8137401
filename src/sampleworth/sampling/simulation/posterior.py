"""Turn a posterior into a network without evidence, from which plain forward draws are exact and independent.

Eliminating a variable leaves its distribution given the rest of its bucket, so the buckets in reverse order are a
Bayesian network for the findings' ancestors (Dawid 1992). All other variables keep their own tables.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from sampleworth.errors import ImpossibleEvidence, TooExpensive
from sampleworth.exact.buckets import cheapest_buckets, combined, eliminate, filled
from sampleworth.exact.shrink import Factor, shrink
from sampleworth.network.model import Model
from sampleworth.network.problem import Problem
from sampleworth.runtime.arrays import Floats, Ints
from sampleworth.runtime.budget import Budget, format_bytes
from sampleworth.sampling.simulation.stepwise import Stepwise

# Written out, a bucket is held as it is, packed, padded and as thresholds. Drawing from it is then far quicker.
_ENTRY_BYTES = 80
_MOST_WRITTEN_OUT = 1 << 22


@dataclass(frozen=True, eq=False)
class Reversed:
    """A variable in `states` is drawn from its possible states only, and these are their true numbers."""

    drawer: Model | Stepwise
    states: dict[int, Ints]


def absorb_findings(problem: Problem, budget: Budget) -> Reversed:
    """Raises `ImpossibleEvidence`, or `TooExpensive` before building anything."""
    model, shrunk = problem.model, shrink(replace(problem, targets=()))
    buckets = cheapest_buckets(shrunk, (), budget)
    if buckets.bytes > budget.memory:
        sizes = f"{format_bytes(buckets.bytes)}, and `memory` is {format_bytes(budget.memory)}"
        raise TooExpensive(f"Exact draws need {sizes}.", buckets.bytes)
    if buckets.seconds > budget.remaining:
        raise TooExpensive(f"Exact draws need about {math.ceil(buckets.seconds):,} seconds to prepare.", buckets.bytes)
    contents = filled(shrunk, buckets)
    messages = {own: eliminate(buckets, contents, own, budget, maximise=False).table for own in buckets.cliques}
    if any(message.max() == -np.inf for message in messages.values()):
        raise ImpossibleEvidence
    above = model.ancestors(problem.findings)
    states = {
        variable: np.flatnonzero(shrunk.possible[model.state_start[variable] : model.state_start[variable + 1]])
        for variable in np.flatnonzero(above).tolist()
    }
    below = {own: _narrowed(model, own, states) for own in model.order[~above[model.order]].tolist()}
    if buckets.work > min(_MOST_WRITTEN_OUT, budget.memory // _ENTRY_BYTES):
        with np.errstate(divide="ignore"):
            later = [[Factor((v, *model.parents[v]), np.log(np.moveaxis(own, -1, 0)))] for v, own in below.items()]
        steps = [*(contents[variable] for variable in reversed(buckets.cliques)), *later]
        return Reversed(Stepwise(steps, len(model), len(problem.targets)), states)
    parents = [own if variable in below else () for variable, own in enumerate(model.parents)]
    tables = [below.get(variable, np.ones(1)) for variable in range(len(model))]
    for variable, clique in buckets.cliques.items():
        # A row that no draw can reach stays all zero.
        table = np.exp(combined(contents[variable], clique) - np.maximum(messages[variable], -1e300))
        parents[variable], tables[variable] = clique[1:], np.moveaxis(table, 0, -1)
    fixed = [variable for variable in states if variable not in buckets.cliques]
    return Reversed(Model(parents, tables, [*fixed, *reversed(buckets.cliques), *below]), states)


def _narrowed(model: Model, variable: int, states: dict[int, Ints]) -> Floats:
    table = model.tables[variable]
    for axis, parent in enumerate(model.parents[variable]):
        if parent in states:
            table = table.take(states[parent], axis)
    return table
