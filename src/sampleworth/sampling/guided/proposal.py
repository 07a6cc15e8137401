"""Fill in the messages of one layout, by weighted mini-buckets with moment matching (Liu and Ihler, 2011).

The messages of a split bucket multiply to at least the true message (Hölder's inequality), so no particle's weight can
pass 1. Passes run back and forth to tighten that bound. It is convex in what they adjust, so they cannot settle on one
mode of the posterior and shut out the others, as loopy propagation does.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from sampleworth.errors import ImpossibleEvidence
from sampleworth.runtime.arrays import Floats
from sampleworth.runtime.budget import Budget
from sampleworth.sampling.guided.buckets import Buckets
from sampleworth.sampling.guided.factors import Factors
from sampleworth.sampling.guided.layout import Layout, lay_out
from sampleworth.sampling.guided.passes import send, spread, weigh

ACTIVITY = "building the guided sampler's tables"
_MOST_ROUNDS = 16
_FIRST_STEP = 0.5
# Rounds end when one moves the log of the bound by less than this.
_SETTLED = 0.1
# A state whose log belief is this far below the best is ruled out in every part, which is how parts share their zeros.
# Its tilt drops far but stays finite, because a belief of zero may have underflowed and proves nothing.
_NEGLIGIBLE, _RULED_OUT = 70.0, 200.0


@dataclass(frozen=True, eq=False)
class Proposal:
    """P(evidence) is exp(`log_scale`) times a particle's mean weight, and at most exp(`log_bound`)."""

    layout: Layout
    entries: Floats
    log_scale: float
    log_bound: float
    splits: int
    message_bytes: int


def fit(factors: Factors, buckets: Buckets, budget: Budget, *, rounds: int = _MOST_ROUNDS) -> Proposal:
    """Raises a bare `ImpossibleEvidence` if a message is all zeros, which is a proof because no tilt is zero."""
    layout, core = lay_out(factors, buckets)
    entries = np.zeros(core.stop)
    entries[: factors.log_entries.size] = factors.log_entries
    core_parts, parts = layout.part_start[[layout.core, layout.informative]].tolist()
    tilts, peaks = np.zeros(layout.state_start[-1]), np.zeros(parts)
    forward = partial(_sweep, partial(send, layout, entries, tilts, peaks), budget)
    forward(parts - 1, core_parts - 1)

    beliefs = np.ones(len(core), dtype=np.float32)
    splits = [
        _Split(low, high, tilts[layout.state_start[low] : layout.state_start[high]].reshape(high - low, -1))
        for low, high in pairwise(layout.part_start[: layout.core + 1].tolist())
        if high - low > 1
    ]
    log_bound = np.inf if splits else float(peaks.sum())
    for round_number in range(rounds if splits else 0):
        if round_number:
            beliefs.fill(0)
            _sweep(partial(spread, layout, entries, tilts, beliefs), budget, 0, core_parts)
        waiting = core_parts - 1
        for split in reversed(splits):
            forward(waiting, split.end - 1)
            views = np.empty_like(split.tilts)
            for part, view in enumerate(views, split.first):
                weigh(layout, entries, tilts, beliefs, part, view)
            split.match(views)
            waiting = split.end - 1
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


@dataclass(eq=False)
class _Split:
    """A split bucket: its parts, their tilts by state, and how those last moved."""

    first: int
    end: int
    tilts: Floats
    step: float = _FIRST_STEP
    pull: Floats | None = None

    def match(self, views: Floats) -> None:
        """Move the tilts, which add up to 0, so that the parts' log beliefs (`views`) come to their mean.

        Full steps overshoot where many buckets answer the same mismatch, so a bucket that turns back halves its step.
        """
        own = views / len(views) - self.tilts
        agreed = own.sum(axis=0)
        allowed = agreed > agreed.max() - _NEGLIGIBLE
        if not allowed.any():
            return
        belief = np.exp(agreed[allowed] - agreed.max())
        now = self.tilts[:, allowed]
        now -= now.mean(axis=0)
        move = own[:, allowed].mean(axis=0) - own[:, allowed] - now
        move -= (move * belief).sum(axis=1, keepdims=True) / belief.sum()
        pull = np.zeros_like(views)
        pull[:, allowed] = move * np.sqrt(belief)
        if self.pull is not None:
            onward = (pull * self.pull).sum() >= 0
            self.step = min(1.4 * self.step, 1.5) if onward else max(0.5 * self.step, 0.3)
        now += move * (1.0 if self.pull is None else self.step)
        top = (now + own[:, allowed]).max(axis=1, keepdims=True)
        self.tilts[:] = np.minimum(now.min(axis=1, keepdims=True), top - own) - _RULED_OUT
        self.tilts[:, allowed] = now
        self.pull = pull
