"""A proposal fitted to the targets: which of its steps to draw, where to tally them, and how many particles fit."""

from dataclasses import dataclass

import numpy as np

from sampleworth.runtime.arrays import Flags, Floats, Ints
from sampleworth.sampling.guided.layout import Layout
from sampleworth.sampling.guided.particles import populate
from sampleworth.sampling.guided.proposal import Proposal
from sampleworth.sampling.streams import Stream

# What one worker may hold for its population.
_SCRATCH_BYTES = 32 << 20


@dataclass(frozen=True, eq=False)
class Course:
    """`slots` and `weighted` are by step, as `populate` takes them. `work` counts one particle's table look-ups."""

    proposal: Proposal
    steps: Ints
    slots: Ints
    weighted: Flags
    work: int

    @property
    def most_particles(self) -> int:
        """In one population."""
        states, splits, widest = self._scratch_rows
        return max(1, _SCRATCH_BYTES // (2 * states + 4 * splits + 8 * widest + 64))

    @property
    def _scratch_rows(self) -> tuple[int, int, int]:
        size = self.proposal.layout.size
        return size.size, self.proposal.splits, int(size[self.steps].max(initial=1))

    def run(self, random: Stream, sizes: Ints, width: int) -> tuple[Floats, Floats, Floats]:
        """For populations of these sizes: log estimates of P(evidence), families' squared shares, and shares."""
        layout, entries, lanes = self.proposal.layout, self.proposal.entries, int(sizes.max())
        states, splits, widest = self._scratch_rows
        scratch = np.empty((states, lanes), np.uint16), np.empty((splits, lanes), np.uint32), np.empty((widest, lanes))
        shares = np.zeros((sizes.size, width))
        outcomes = np.array(
            [
                populate(layout, entries, self.steps, self.slots, self.weighted, random, size, *scratch, row)
                for size, row in zip(sizes.tolist(), shares, strict=True)
            ]
        )
        return outcomes[:, 0] + self.proposal.log_scale, outcomes[:, 1], shares


def course_of(proposal: Proposal, slot_of: Ints | None = None) -> Course:
    """`slot_of` gives each of the model's variables its place in a row of shares, or -1. Without it, the core alone."""
    layout = proposal.layout
    count = layout.size.size
    slots = np.full(count, -1) if slot_of is None else slot_of[layout.variable]
    first_input = layout.input_start[layout.part_start].tolist()
    inputs, axis_start, axis_step = layout.inputs.tolist(), layout.axis_start.tolist(), layout.axis_step.tolist()

    def uses(step: int) -> list[int]:
        tables = inputs[first_input[step] : first_input[step + 1]]
        return [other for table in tables for other in axis_step[axis_start[table] + 1 : axis_start[table + 1]]]

    needed = {*range(layout.core), *np.flatnonzero(slots >= 0).tolist()}
    for step in range(count - 1, layout.core - 1, -1):
        if step in needed:
            needed.update(uses(step))
    steps = np.array(sorted(needed), dtype=np.int64)
    weighted = np.arange(count) < layout.core
    for step in steps[layout.core :].tolist() if layout.core else ():
        weighted[step] = any(weighted[other] for other in uses(step))
    return Course(proposal, steps, slots, weighted, int(step_work(layout)[steps].sum()) + 1)


def step_work(layout: Layout) -> Ints:
    """What each step costs a particle, in table look-ups or their like."""
    return layout.size * (np.diff(layout.input_start[layout.part_start]) + 4) + 4
