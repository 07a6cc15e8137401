"""Run a program once for each joint state of its sliced variables, and add up the results."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sampleworth.exact.planning.routes import Route
from sampleworth.exact.propagation import Factors
from sampleworth.exact.running.nests import LOGARITHMS, SCALAR, VECTOR
from sampleworth.exact.running.ranges import ALL_ZERO, EXPONENT, FINE, TOO_WIDE
from sampleworth.exact.running.steps import CLEAR, SETTLE, WHOLE, WORK, Workspace, carry_out
from sampleworth.exact.running.threads import one_blas_thread
from sampleworth.network.model import starts
from sampleworth.runtime.arrays import Floats
from sampleworth.runtime.budget import Budget
from sampleworth.runtime.parallel import in_order

_INTERPRETED_TERMS = 10_000  # a route with no more adds term by term, and so has the same digits when interpreted
# In estimated nanoseconds:
_BETWEEN_CHECKS = 5e7
_PART = 1e7  # a step that takes two of these is shared among threads
_SHORT_SLICE = 3e8  # needs no check of its own
_LOGARITHMS_SLOWER = 50


@dataclass(frozen=True, eq=False)
class Share:
    """Some slices' part of P(evidence), and the targets' marginals within them, over possible states."""

    log2_mass: float
    marginals: Floats

    def __add__(self, other: "Share") -> "Share":
        heavy, light = (self, other) if self.log2_mass >= other.log2_mass else (other, self)
        if light.log2_mass == -math.inf:
            return heavy
        ratio = 2.0 ** (light.log2_mass - heavy.log2_mass)
        return Share(heavy.log2_mass + math.log2(1 + ratio), (heavy.marginals + ratio * light.marginals) / (1 + ratio))


_NOTHING = Share(-math.inf, np.zeros(0))


@dataclass(frozen=True, eq=False)
class _Job:
    route: Route
    factors: Factors
    small: bool


def follow(route: Route, factors: Factors, small: bool, budget: Budget, check: Callable[[float], None]) -> Share:
    """Run a route. `check` is called often, with the share that is done."""
    job = _Job(route, factors, small and route.operations <= _INTERPRETED_TERMS)
    each = float(route.schedule.program.clock[-1])
    stride = max(1, int(_BETWEEN_CHECKS / each))
    batches = (range(first, min(first + stride, route.slices)) for first in range(0, route.slices, stride))
    at_once = min(budget.workers, budget.memory // route.bytes)
    total = _NOTHING
    if route.slices > stride and (budget.executor is not None or (at_once > 1 and each < _SHORT_SLICE)):
        spread = budget if budget.executor is not None else replace(budget, workers=at_once)
        with closing(in_order(_unattended, job, batches, spread)) as shares:
            for number, share in enumerate(shares):
                total += share
                check(number * stride / route.slices)
        return total
    local, arena = replace(budget, executor=None), np.empty(route.schedule.arena)
    for batch in batches:
        total += _batch(job, batch, arena, local, check)
    return total


def _unattended(job: _Job, batch: range) -> Share:
    return _batch(job, batch, np.empty(job.route.schedule.arena), Budget(), lambda done: None)


def _batch(job: _Job, batch: range, arena: Floats, budget: Budget, check: Callable[[float], None]) -> Share:
    route, sizes, total = job.route, job.factors.sizes, _NOTHING
    bounds, fixed = np.empty((len(route.schedule.program.place), 3)), np.full(len(sizes), -1)
    mode = VECTOR if route.operations > _INTERPRETED_TERMS else SCALAR
    with one_blas_thread(needed=route.operations > 1 << 18):
        for number in batch:
            if route.sliced:
                fixed[list(route.sliced)] = np.unravel_index(number, sizes[list(route.sliced)])
            space, outcome = Workspace(arena, bounds, fixed, mode), TOO_WIDE
            while outcome == TOO_WIDE:
                for done, outcome in _stages(job, space, budget):
                    check((number + done) / route.slices)
                    if outcome != FINE:
                        break
                if outcome == TOO_WIDE:
                    space = space._replace(mode=LOGARITHMS)
            if outcome != ALL_ZERO:
                total += _read(job, space)
    return total


def _stages(job: _Job, space: Workspace, budget: Budget) -> Iterator[tuple[float, int]]:
    """Do the program in short stages, and after each yield the share that is done and how it ended."""
    program = job.route.schedule.program
    do = partial(carry_out(job.small), program, job.factors, space)
    clock = program.clock * _LOGARITHMS_SLOWER if space.mode == LOGARITHMS else program.clock
    first = 0
    while first < len(clock):
        start = clock[first - 1] if first else 0.0
        end = max(first + 1, int(clock.searchsorted(start + 2 * _PART)))
        parts = int((clock[first] - start) / _PART) if program.steps[first, 1] >= 0 else 1
        if parts > 1:
            parts = 1 << parts.bit_length()
            do(first, end, CLEAR, 0, parts)
            with closing(
                in_order(_part, partial(do, first, end, WORK), ((n, parts) for n in range(parts)), budget)
            ) as ran:
                for number, _ in enumerate(ran):
                    yield (start + (clock[first] - start) * number / parts) / clock[-1], FINE
        yield clock[end - 1] / clock[-1], do(first, end, SETTLE if parts > 1 else WHOLE, 0, max(parts, 1))
        first = end


def _part(work: Callable[[int, int], int], which: tuple[int, int]) -> int:
    return work(*which)


def _read(job: _Job, space: Workspace) -> Share:
    route, root = job.route, job.route.schedule.root
    sizes = job.factors.sizes[route.targets]
    start = starts(sizes)
    mass, marginals = float(space.arena[route.schedule.program.place[root]]), space.arena[: start[-1]]
    logarithms = space.mode == LOGARITHMS
    for variable in route.sliced:
        place = route.targets.searchsorted(variable)
        if variable in route.targets[place : place + 1]:
            marginals[start[place] : start[place + 1]] = -math.inf if logarithms else 0
            marginals[start[place] + space.fixed[variable]] = 1
    marginals = np.exp(marginals) if logarithms else marginals
    log2_mass = space.bounds[root, EXPONENT] + (mass / math.log(2) if logarithms else math.log2(mass))
    return Share(float(log2_mass), marginals / np.repeat(np.add.reduceat(marginals, start[:-1]), sizes))
