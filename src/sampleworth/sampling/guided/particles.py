"""The kernel that draws one population: sequential Monte Carlo, one variable at a time across all particles."""

from typing import Any

import numpy as np

from sampleworth.runtime.arrays import Flags, Floats, Ints
from sampleworth.runtime.compiled import inner, kernel
from sampleworth.sampling.guided.lanes import add_rows, exp, exponentiate, log
from sampleworth.sampling.guided.layout import Layout
from sampleworth.sampling.streams import WIDTH, Stream, fill_uniform


@kernel("the guided sampler", fastmath={"contract"})
def populate(
    layout: Layout,
    entries: Floats,
    steps: Ints,
    slots: Ints,
    weighted: Flags,
    random: Stream,
    count: int,
    states: Any,
    ancestors: Any,
    cells: Floats,
    sums: Floats,
) -> tuple[float, float]:
    """Draw `count` particles through `steps`, which include the core, and put the targets' shares in `sums`.

    By step, `slots` is the place of its states in `sums` or -1, and `weighted` says whether it depends on the core.
    `states`, `ancestors` and `cells` are scratch, with a row for each step, split and state. Returns the log of the
    mean weight, and the sum of the squared shares of the weight that the first particles' families hold in the end.
    """
    rows, uniform = np.empty(count, np.uint32), np.empty((count + WIDTH - 1) // WIDTH * WIDTH)
    peak, total, shares, log_weights = np.empty(count), np.empty(count), np.empty(count), np.empty(count)
    epoch = np.empty(layout.core, np.int64)  # the resamplings that a step's states have been through
    for lane in range(count):
        shares[lane], log_weights[lane] = 1 / count, 0.0
    log_mean, families, resamplings = 0.0, 1 / count, np.int64(0)

    for step in steps:
        size, low, high = layout.size[step], layout.part_start[step], layout.part_start[step + 1]
        _conditional(layout, entries, step, states, count, rows, cells, peak, total)
        if high - low > 1:
            for lane in range(count):
                peak[lane] += log(total[lane])
            for part in range(low, high):
                message = layout.message[part]
                _locate(layout, layout.axis_start[message], layout.axis_start[message + 1], states, count, rows)
                for lane in range(count):
                    peak[lane] -= entries[np.uint64(layout.entry_start[message]) + rows[lane]]
            most = -np.inf
            for lane in range(count):
                log_weights[lane] = log_weights[lane] + peak[lane] if log_weights[lane] > -np.inf else -np.inf
                most = log_weights[lane] if log_weights[lane] > most else most
            if most == -np.inf:
                return -np.inf, 1.0
            for lane in range(count):
                log_weights[lane] -= most
                shares[lane] = exp(log_weights[lane])
                peak[lane] = 1.0
            mass = _dot(shares, peak, count)
            for lane in range(count):
                shares[lane] /= mass
            log_mean, crowding = log_mean + most, count * _dot(shares, shares, count)
            if step == layout.core - 1 or crowding > 2:
                log_mean += log(mass / count)
            # The last weights are kept: resampling after them would only add noise.
            if step < layout.core - 1 and crowding > 2:
                fill_uniform(random, uniform)
                _resample(shares, uniform[0], ancestors[resamplings], count)
                for earlier in range(step):
                    if layout.last_use[earlier] >= step:
                        _inherit(states[earlier], ancestors[resamplings], count, rows)
                        epoch[earlier] += 1
                for lane in range(count):
                    shares[lane], log_weights[lane] = 1 / count, 0.0
                resamplings += 1
                _conditional(layout, entries, step, states, count, rows, cells, peak, total)

        if step < layout.core or layout.last_use[step] > step:
            fill_uniform(random, uniform)
            _choose(cells, size, count, total, uniform, states[step])
        if step < layout.core:
            epoch[step] = resamplings
        elif slots[step] >= 0:
            # No later weight depends on this variable, so its probabilities can be tallied instead of its state.
            for lane in range(count):
                peak[lane] = (shares[lane] if weighted[step] else 1 / count) / (total[lane] + 1e-300)
            for state in range(size):
                sums[slots[step] + state] = _dot(cells[state], peak, count)
        if step == layout.core - 1:
            families = _trace(slots, states, ancestors, epoch, resamplings, shares, count, sums)
    return log_mean, families


@inner
def _locate(layout: Layout, first: int, end: int, states: Any, count: int, rows: Any) -> None:
    """Each particle's offset along these axes of a table."""
    for lane in range(count):
        rows[lane] = 0
    for axis in range(first, end):
        step, stride = np.uint64(layout.axis_step[axis]), np.uint32(layout.axis_stride[axis])
        for lane in range(count):
            rows[lane] += stride * states[step, lane]


@inner
def _conditional(
    layout: Layout,
    entries: Floats,
    step: int,
    states: Any,
    count: int,
    rows: Any,
    cells: Floats,
    peak: Floats,
    total: Floats,
) -> None:
    """The product of all that a step's bucket holds, for each state and particle, as `exponentiate` leaves it."""
    size = layout.size[step]
    for state in range(size):
        for lane in range(count):
            cells[state, lane] = 0.0
    for own in range(layout.input_start[layout.part_start[step]], layout.input_start[layout.part_start[step + 1]]):
        table = layout.inputs[own]
        axis = layout.axis_start[table]
        _locate(layout, axis + 1, layout.axis_start[table + 1], states, count, rows)
        add_rows(entries, layout.entry_start[table], layout.axis_stride[axis], rows, size, count, cells)
    exponentiate(cells, size, count, peak, total)


@inner
def _choose(cells: Floats, size: int, count: int, total: Floats, uniform: Floats, chosen: Any) -> None:
    """Take the last state of nonzero probability that begins at or before the uniform number."""
    for lane in range(count):
        uniform[lane] *= total[lane]
        chosen[lane] = 0
    for state in range(size):
        for lane in range(count):
            reached = (uniform[lane] >= 0) & (cells[state, lane] > 0)
            chosen[lane] = np.uint16(state) if reached else chosen[lane]
            uniform[lane] -= cells[state, lane]


@inner
def _resample(shares: Floats, offset: float, parents: Any, count: int) -> None:
    """Systematic resampling, which never picks a particle of no weight."""
    last = count - 1
    while shares[last] == 0:
        last -= 1
    parent, reach = 0, shares[0]
    for lane in range(count):
        while parent < last and reach * count <= lane + offset:
            parent += 1
            reach += shares[parent]
        parents[lane] = parent


@inner
def _inherit(own: Any, parents: Any, count: int, scratch: Any) -> None:
    for lane in range(count):
        scratch[lane] = own[parents[lane]]
    for lane in range(count):
        own[lane] = scratch[lane]


@inner
def _trace(
    slots: Ints, states: Any, ancestors: Any, epoch: Ints, resamplings: int, shares: Floats, count: int, sums: Floats
) -> float:
    """Tally the core by handing each particle's share back to its ancestors. Returns the founders' squared shares."""
    held, earlier = np.empty(count), np.empty(count)
    for lane in range(count):
        held[lane] = shares[lane]
    while True:
        for step in range(len(epoch)):
            if epoch[step] == resamplings and slots[step] >= 0:
                first = np.uint64(slots[step])
                for lane in range(count):
                    sums[first + states[step, lane]] += held[lane]
        if resamplings == 0:
            return _dot(held, held, count)
        resamplings -= 1
        for lane in range(count):
            earlier[lane] = 0.0
        for lane in range(count):
            earlier[ancestors[resamplings, lane]] += held[lane]
        held, earlier = earlier, held


@inner
def _dot(one: Floats, other: Floats, count: int) -> float:
    """Four running sums, so that the additions need not wait for each other."""
    a = b = c = d = 0.0
    for quarter in range(count // 4):
        lane = np.uint64(4 * quarter)
        a += one[lane] * other[lane]
        b += one[lane + np.uint64(1)] * other[lane + np.uint64(1)]
        c += one[lane + np.uint64(2)] * other[lane + np.uint64(2)]
        d += one[lane + np.uint64(3)] * other[lane + np.uint64(3)]
    for rest in range(count - count % 4, count):
        a += one[rest] * other[rest]
    return (a + b) + (c + d)
