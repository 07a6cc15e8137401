"""Exact inference: price a plan, then run it."""

import math
from dataclasses import dataclass

import numpy as np

from sampleworth.errors import ImpossibleEvidence, TooExpensive
from sampleworth.exact.ordering import elimination_order
from sampleworth.exact.posterior import Posterior
from sampleworth.exact.shrink import shrink
from sampleworth.network.problem import Problem
from sampleworth.runtime.arrays import Floats
from sampleworth.runtime.budget import Budget, format_bytes

__all__ = ["Plan", "Posterior", "plan", "run", "solve"]


@dataclass(frozen=True, eq=False)
class Plan:
    """A way to the exact answer, with its peak table memory, its multiply-adds and a rough time."""

    bytes: int
    operations: float
    seconds: float
    cliques: dict[int, list[int]]


def plan(problem: Problem, budget: Budget, *, effort: float = math.inf) -> Plan:
    """Find a plan, in at most about `effort` seconds' worth of counted search."""
    shrunk = shrink(problem)
    order = elimination_order([factor.scope for factor in shrunk.factors], shrunk.sizes)
    rank = {variable: place for place, variable in enumerate(order)}.__getitem__
    members: dict[int, set[int]] = {variable: set() for variable in order}
    for scope, _ in shrunk.factors:
        members[min(scope, key=rank)].update(scope)
    cliques = {}
    for variable in order:
        cliques[variable] = clique = sorted(members[variable], key=rank)
        if len(clique) > 1:
            members[clique[1]].update(clique[1:])
    entries = [min(10**200, math.prod(shrunk.sizes[clique].tolist())) for clique in cliques.values()]
    return Plan(8 * sum(entries) + 24 * max(entries, default=0), 4.0 * sum(entries), 5e-8 * sum(entries), cliques)


def run(plan: Plan, problem: Problem, budget: Budget) -> Posterior:
    """Carry out a plan made for this problem."""
    if plan.bytes > budget.memory:
        raise TooExpensive(f"The exact answer needs {format_bytes(plan.bytes)}. Allow more `memory`.", plan.bytes)
    shrunk, cliques, model = shrink(problem), plan.cliques, problem.model
    rank = {variable: place for place, variable in enumerate(cliques)}.__getitem__
    tables = {variable: np.zeros(shrunk.sizes[clique]) for variable, clique in cliques.items()}

    def add(scope: list[int], table: Floats) -> None:
        tables[scope[0]] += table.reshape([shrunk.sizes[v] if v in scope else 1 for v in cliques[scope[0]]])

    log_evidence = shrunk.log_constant
    with np.errstate(divide="ignore", invalid="ignore"):
        for scope, table in shrunk.factors:
            add(sorted(scope, key=rank), np.log(table).transpose(np.argsort([rank(v) for v in scope])))
        for variable, clique in cliques.items():
            budget.checkpoint("eliminating")
            message = np.logaddexp.reduce(tables[variable], axis=0)
            tables[variable] = np.nan_to_num(np.exp(tables[variable] - message))
            if len(clique) > 1:
                add(clique[1:], message)
            else:
                log_evidence += float(message)
    if log_evidence == -math.inf:
        raise ImpossibleEvidence
    marginals = shrunk.possible.astype(np.float64)
    for variable, clique in reversed(cliques.items() if problem.targets else []):
        if len(clique) > 1:
            above = cliques[clique[1]]
            tables[variable] *= np.einsum(tables[clique[1]], range(len(above)), [above.index(v) for v in clique[1:]])
        own = marginals[model.state_start[variable] : model.state_start[variable + 1]]
        mass = np.einsum(tables[variable], range(len(clique)), [0])
        own[own > 0] = mass / mass.sum()
    return Posterior(marginals[problem.target_states], log_evidence / math.log(10))


def solve(problem: Problem, budget: Budget) -> Posterior:
    """Plan and run."""
    return run(plan(problem, budget), problem, budget)
