"""Choose the proposals: start small, and grow while a larger one costs less than the sampling that it would save.

Prices are counts of table look-ups, and pilots have streams of their own, so the choice repeats. The clock matters only
when the next size would take more than half of the time left, and the choice then says so.
"""

import math
import time
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from sampleworth.errors import TooExpensive
from sampleworth.exact.ordering import elimination_order
from sampleworth.runtime.budget import Budget
from sampleworth.sampling.guided.buckets import Buckets, partition
from sampleworth.sampling.guided.course import course_of
from sampleworth.sampling.guided.factors import Factors
from sampleworth.sampling.guided.proposal import ACTIVITY, Proposal, fit
from sampleworth.sampling.guided.tally import Pool
from sampleworth.sampling.streams import stream

_FIRST_ENTRIES = 1 << 17
_GROWTH = 8
# Two proposals of 8 bytes an entry, and 4 for the beliefs of the one being fitted.
_BYTES_PER_ENTRY = 20
# Fitting two proposals takes about this many passes. An exact one takes a single pass, so it may be this much larger.
_PASSES = 32
_LARGEST_MESSAGE = 1 << 27
_ORDERS_PER_SIZE = 4
# Sampling is priced at this ESS of founders, which gives about the default precision.
_WANTED_ESS = 15_000
_PILOT_POPULATIONS, _PILOT_PARTICLES, _PILOT_WORK = 8, 512, 2e8


@dataclass(frozen=True, eq=False)
class Choice:
    """`worth` is the founders' ESS for each draw of the pilot. `limit` is what kept the proposals from growing."""

    proposals: tuple[Proposal, ...]
    worth: float = 1.0
    limit: Literal["memory", "seconds"] | None = None


def choose(factors: Factors, budget: Budget, seed: int) -> Choice:
    """One exact proposal if that is cheap, and otherwise two from different orders."""
    orders: list[tuple[Buckets, list[int]]] = []
    most = budget.memory // _BYTES_PER_ENTRY
    entries, choice, took = min(_FIRST_ENTRIES, most), None, 0.0
    while True:
        try:
            exact = _add_orders(orders, factors, min(_PASSES * max(entries, 1), budget.memory // 8), budget)
            if exact is not None:
                choice = None  # its memory is needed
                return Choice((fit(factors, exact, budget),))
            started = time.monotonic()
            sized = [_sized(factors, order, entries, budget) for _, order in orders[:_ORDERS_PER_SIZE]]
            first, second = sorted(sized, key=lambda buckets: buckets.splits)[:2]
            choice = None
            proposals = fit(factors, first, budget), fit(factors, second, budget)
            worth, work = _pilot(proposals, budget, seed)
            choice = Choice(proposals, worth)
            del proposals
            took = time.monotonic() - started
        except TooExpensive:
            if choice is None:
                raise
            return replace(choice, limit="seconds")
        larger = min(entries * _GROWTH, most)
        growth = max(larger / max(entries, 1), 1.5)
        if worth * growth * _PASSES * first.work > _WANTED_ESS * work:
            return choice
        if larger < 1.4 * entries or not larger:
            return replace(choice, limit="memory")
        if took * growth > budget.remaining / 2:
            return replace(choice, limit="seconds")
        entries = larger


def _add_orders(orders: list[tuple[Buckets, list[int]]], factors: Factors, room: int, budget: Budget) -> Buckets | None:
    """Try a few more orders, and keep all sorted by size. Stop at one that needs no split within `room` entries."""
    scopes = [factors.scopes[table] for table in factors.informative]
    # Messages no larger than the network's own tables are not worth splitting.
    room = max(room, factors.log_entries.size)
    for attempt in range(_ORDERS_PER_SIZE + 1):
        if orders and orders[0][0].entries <= room and orders[0][0].largest <= _LARGEST_MESSAGE:
            return orders[0][0]
        if attempt < _ORDERS_PER_SIZE:
            budget.checkpoint(ACTIVITY)
            order = elimination_order(scopes, factors.sizes, seed=len(orders), weighted=len(orders) % 2 == 1)
            orders.append((partition(factors, order, math.inf), order))
            orders.sort(key=lambda pair: pair[0].entries)
    return None


def _sized(factors: Factors, order: list[int], entries: int, budget: Budget) -> Buckets:
    """The buckets with the largest messages that stay within `entries` in all, by bisection."""
    low, high, best = 0.0, math.log2(min(max(entries, 1), _LARGEST_MESSAGE)), None
    while high - low > 0.4:
        budget.checkpoint(ACTIVITY)
        middle = (low + high) / 2
        buckets = partition(factors, order, 2**middle)
        if buckets.entries <= entries:
            low, best = middle, buckets
        else:
            high = middle
    return best or partition(factors, order, 1)


def _pilot(proposals: tuple[Proposal, ...], budget: Budget, seed: int) -> tuple[float, int]:
    """The worth of a draw, and the look-ups that one costs when every variable is drawn."""
    pools = []
    for number, proposal in enumerate(proposals):
        course = course_of(proposal)
        particles = min(_PILOT_PARTICLES, course.most_particles, _PILOT_WORK // (_PILOT_POPULATIONS * course.work) + 1)
        sizes = np.full(_PILOT_POPULATIONS, int(particles))
        budget.checkpoint(ACTIVITY)
        pools.append(Pool.of(sizes, *course.run(stream(seed, number, 0), sizes, 0)))
    pool = sum(pools[1:], pools[0])
    work = course_of(proposals[0], np.zeros(proposals[0].layout.variable.max() + 1, dtype=np.int64)).work
    # A pilot that rests on a few founders has measured nothing.
    return (max(pool.founders - 3, 0) / pool.draws if pool.alive else 0.0), work
