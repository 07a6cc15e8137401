"""A group of chains: their states, and the work space in which the kernel moves them."""

import numpy as np
from numpy.typing import NDArray

from sampleworth.runtime.arrays import Floats
from sampleworth.sampling.gibbs.kernel import run_sweeps
from sampleworth.sampling.gibbs.program import Program
from sampleworth.sampling.streams import WIDTH, Stream

States = NDArray[np.uint32]  # (variable, chain)

MOST_CHAINS = 4 * WIDTH


def advance(program: Program, state: States, stream: Stream, sweeps: int) -> tuple[Floats, Floats]:
    """Move the chains in place. Returns each tally's sum and sum of squares, shaped (slot, chain)."""
    chains = state.shape[1]
    sums, squares = np.zeros((program.slots, chains)), np.zeros((program.slots, chains))
    code = program.steps, program.inputs, program.terms, program.places, program.tables
    uniforms, messages = np.empty(4 * MOST_CHAINS), np.empty(program.message_entries * chains)
    scratch, offsets = np.empty((4, program.widest * chains)), np.empty(chains, dtype=np.uint32)
    run_sweeps(*code, sweeps, state, stream, uniforms, messages, scratch, offsets, sums, squares)
    return sums, squares


def bytes_per_chain(program: Program, variables: int) -> int:
    """What one chain needs, counting the tallies of both its halves and the copies made to add them."""
    return 4 * variables + 8 * (program.message_entries + 4 * program.widest + 7 * program.slots)
