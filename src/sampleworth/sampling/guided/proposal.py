"""Fill in the messages of one layout, by weighted mini-buckets with moment matching (Liu and Ihler, 2011).

The messages of a split bucket multiply to at least the true message (Hölder's inequality), so no particle's weight can
pass 1. Passes run back and forth to tighten that bound. It is convex in what they adjust, so they cannot settle on one
mode of the posterior and shut out the others, as loopy propagation does.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from sampleworth.errors import ImpossibleEvidence
from sampleworth.runtime.arrays import Floats
from sampleworth.runtime.budget import Budget
from sampleworth.sampling.guided.buckets import Buckets
from sampleworth.sampling.guided.factors import Factors
from sampleworth.sampling.guided.layout import Layout, lay_out
from sampleworth.sampling.guided.passes import send, spread, weigh

ACTIVITY = "building the guided sampler's tables"
_MOST_ROUNDS = 12
_STEP = 0.7
# Rounds end when one moves the log of the bound by less than this.
_SETTLED = 0.02
# A state that a part rules out is put this far below the others, in logs, but not at zero: it may have underflowed.
_RULED_OUT = 200.0


@dataclass(frozen=True, eq=False)
class Proposal:
    """P(evidence) is exp(`log_scale`) times a particle's mean weight, and at most exp(`log_bound`)."""

    layout: Layout
    entries: Floats
    log_scale: float
    log_bound: float
    splits: int
    message_bytes: int


def fit(factors: Factors, buckets: Buckets, budget: Budget) -> Proposal:
    """Raises a bare `ImpossibleEvidence` if a message is all zeros, which is a proof because no tilt is zero."""
    layout, core = lay_out(factors, buckets)
    entries = np.zeros(core.stop)
    entries[: factors.log_entries.size] = factors.log_entries
    core_parts, parts = layout.part_start[[layout.core, layout.informative]].tolist()
    tilts, peaks = np.zeros(layout.state_start[-1]), np.zeros(parts)
    forward = partial(_sweep, partial(send, layout, entries, tilts, peaks), budget)
    forward(parts - 1, core_parts - 1)

    beliefs, flat = np.ones(len(core), dtype=np.float32), np.zeros_like(tilts)
    split = np.flatnonzero(np.diff(layout.part_start) > 1)[::-1]
    log_bound = np.inf if layout.core else float(peaks.sum())
    for round_number in range(_MOST_ROUNDS if layout.core else 0):
        if round_number:
            beliefs.fill(0)
            _sweep(partial(spread, layout, entries, tilts, beliefs), budget, 0, core_parts)
        waiting = core_parts - 1
        for low, high in zip(layout.part_start[split].tolist(), layout.part_start[split + 1].tolist(), strict=True):
            forward(waiting, high - 1)
            own = tilts[layout.state_start[low] : layout.state_start[high]].reshape(high - low, -1)
            views = np.zeros_like(own)
            for part in range(low, high):
                weigh(layout, entries, flat, beliefs, part, views[part - low])
            own[:] = _matching(views, own, _STEP if round_number else 1.0)
            waiting = high - 1
        forward(waiting, -1)
        previous, log_bound = log_bound, float(peaks.sum())
        if abs(previous - log_bound) < _SETTLED:
            break
    if peaks.min(initial=0) <= -1e300:
        raise ImpossibleEvidence
    log_scale = factors.log_constant + float(peaks[layout.siblings[:parts] == 1].sum())
    return Proposal(layout, entries, log_scale, factors.log_constant + log_bound, buckets.splits, 8 * buckets.entries)


def _sweep(kernel: Callable[[int, int], int], budget: Budget, part: int, stop: int) -> None:
    while part != stop:
        budget.checkpoint(ACTIVITY)
        part = kernel(part, stop)


def _matching(views: Floats, old: Floats, step: float) -> Floats:
    """Tilts that add up to 0 and bring a bucket's parts to one belief, the geometric mean of their own `views`."""
    allowed = (views > 0).all(axis=0)
    if not allowed.any():
        return np.zeros_like(views)
    logs = np.log(views[:, allowed]) / len(views)
    logs -= logs.max(axis=1, keepdims=True)
    matched = logs.mean(axis=0) - logs
    matched = step * matched + (1 - step) * (old[:, allowed] - old[:, allowed].mean(axis=0))
    tilts = np.repeat(matched.min(axis=1, keepdims=True) - _RULED_OUT, views.shape[1], axis=1)
    tilts[:, allowed] = matched
    return tilts
