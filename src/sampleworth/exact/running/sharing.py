"""Share a plan's groups and slices among workers.

The pieces are fixed by the plan and added up in order, so the digits are the same however they are shared out.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from sampleworth.errors import TooExpensive
from sampleworth.exact.planning.routes import Route
from sampleworth.exact.running.passes import NOTHING, Share, run_slices
from sampleworth.runtime.arrays import Floats
from sampleworth.runtime.budget import Budget
from sampleworth.runtime.parallel import in_order
from sampleworth.runtime.pools import Threads

_PIECE = 0.05  # estimated seconds
_LONGEST_PIECE = 0.5  # threads share longer ones step by step, so that progress is seen and Ctrl-C is prompt
_ACTIVITY = "computing the exact answer"


class _Piece(NamedTuple):
    route: int
    slices: range
    before: float  # the share of the whole run that comes earlier
    share: float


@dataclass(frozen=True, eq=False)
class _Job:
    """`expires` is on the wall clock, which other machines share. Only threads reuse `arenas`."""

    routes: Sequence[Route]
    entries: Floats
    expires: float
    arenas: list[Floats] | None

    def check(self, done: float) -> None:
        if done < 1 and time.time() > self.expires:
            raise TooExpensive(f"Time ran out while {_ACTIVITY}. Allow more `seconds`.")


def follow(routes: Sequence[Route], entries: Floats, small: bool, budget: Budget) -> list[Share]:
    """Run each route over all its slices, on the `entries` of the shrunk factors."""
    totals, spread = [NOTHING] * len(routes), _spread(routes, budget)
    if spread is None:
        local, arena = replace(budget, executor=None), _arena(routes)
        for piece in _pieces(routes):
            check = partial(_checkpoint, budget, piece)
            totals[piece.route] += run_slices(routes[piece.route], entries, small, piece.slices, arena, local, check)
        return totals
    job = _Job(routes, entries, time.time() + budget.remaining, [] if _in_this_process(budget) else None)
    with closing(in_order(_unattended, job, _pieces(routes), spread)) as shares:
        for piece, share in zip(_pieces(routes), shares, strict=True):
            totals[piece.route] += share
            _checkpoint(budget, piece, 1.0)
    return totals


def _spread(routes: Sequence[Route], budget: Budget) -> Budget | None:
    """The budget on which to run several pieces at once, or None if they are better run in turn."""
    seconds, longest = sum(r.seconds for r in routes), max((r.seconds / r.slices for r in routes), default=0.0)
    if seconds < 2 * max(_PIECE, longest):
        return None
    if not _in_this_process(budget):
        return budget
    arenas = budget.memory // max(route.bytes for route in routes)
    # A caller's own pool may start all that is in flight, which is two pieces for each worker.
    workers = min(budget.workers, arenas if budget.executor is None else arenas // 2)
    enough = workers >= (2 if budget.executor is None else 1)
    return replace(budget, workers=workers) if enough and longest < _LONGEST_PIECE else None


def _in_this_process(budget: Budget) -> bool:
    return budget.executor is None or Threads.accepts(budget.executor)


def _pieces(routes: Sequence[Route]) -> Iterator[_Piece]:
    before, seconds = 0.0, sum(route.seconds for route in routes)
    for number, route in enumerate(routes):
        each = route.seconds / route.slices
        stride = max(1, int(_PIECE / each))
        for first in range(0, route.slices, stride):
            slices = range(first, min(first + stride, route.slices))
            yield _Piece(number, slices, before, len(slices) * each / seconds)
            before += len(slices) * each / seconds


def _arena(routes: Sequence[Route]) -> Floats:
    return np.empty(max((route.schedule.arena for route in routes), default=0))


def _unattended(job: _Job, piece: _Piece) -> Share:
    arenas = [] if job.arenas is None else job.arenas
    try:
        arena = arenas.pop()
    except IndexError:
        arena = _arena(job.routes)
    share = run_slices(job.routes[piece.route], job.entries, False, piece.slices, arena, Budget(), job.check)
    arenas.append(arena)
    return share


def _checkpoint(budget: Budget, piece: _Piece, done: float) -> None:
    done = piece.before + piece.share * done
    if done < 1 - 1e-9:  # a finished answer is never thrown away
        budget.checkpoint(_ACTIVITY, done)
