"""The tables that every proposal starts from: shrunk, in logarithms, with the barren variables set aside."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sampleworth.exact.shrink import Factor, shrink
from sampleworth.network.model import starts
from sampleworth.network.problem import Problem
from sampleworth.runtime.arrays import Flags, Floats, Ints


@dataclass(frozen=True, eq=False)
class Factors:
    """Table `t` is over `scopes[t]`, in C order, at `log_entries[start[t]:start[t + 1]]`.

    `sizes` counts each variable's `possible` states. `barren` maps each variable that no finding depends on to its one
    table, children before parents. The product of the other tables and exp(`log_constant`) sums to P(evidence).
    """

    scopes: list[tuple[int, ...]]
    start: Ints
    log_entries: Floats
    sizes: Ints
    possible: Flags
    barren: dict[int, int]
    log_constant: float

    @cached_property
    def informative(self) -> list[int]:
        """The tables that are not those of barren variables."""
        taken = set(self.barren.values())
        return [table for table in range(len(self.scopes)) if table not in taken]


def factors_of(problem: Problem) -> Factors:
    """Raises a bare `ImpossibleEvidence` where removing impossible states leaves none."""
    shrunk = shrink(problem)
    barren, log_sums = _peel(shrunk.factors)
    entries = np.concatenate([np.empty(0), *(factor.table for factor in shrunk.factors)], axis=None)
    with np.errstate(divide="ignore"):
        np.log(entries, out=entries)
    return Factors(
        scopes=[factor.scope for factor in shrunk.factors],
        start=starts([factor.table.size for factor in shrunk.factors]),
        log_entries=entries,
        sizes=shrunk.sizes,
        possible=shrunk.possible,
        barren=barren,
        log_constant=shrunk.log_constant + log_sums,
    )


def _peel(factors: tuple[Factor, ...]) -> tuple[dict[int, int], float]:
    """Remove variables that are in one table only, and sum out of it to a constant. Also give those constants' log.

    Looking at the tables instead of the arcs also finds the ancestors whose hold on a finding the evidence has cut.
    """
    holders: dict[int, set[int]] = {}
    for table, factor in enumerate(factors):
        for variable in factor.scope:
            holders.setdefault(variable, set()).add(table)
    waiting = [variable for variable, tables in holders.items() if len(tables) == 1]
    barren, log_sums = {}, 0.0
    while waiting:
        variable = waiting.pop()
        (table,) = holders[variable]
        scope, entries = factors[table]
        sums = entries.sum(axis=scope.index(variable))
        if sums.min() < (most := float(sums.max())) * (1 - 1e-12):
            continue
        barren[variable] = table
        log_sums += math.log(most)
        for member in scope:
            holders[member].remove(table)
            if len(holders[member]) == 1:
                waiting.append(member)
    return barren, log_sums
