"""Random numbers for kernels: many SFC64 generators side by side, so that drawing from them vectorises.

A stream is a (4, WIDTH) array of generator states, keyed by the seed and the block number.
"""

import numpy as np
from numpy.typing import NDArray

from sampleworth.runtime.arrays import Floats
from sampleworth.runtime.compiled import inner

Stream = NDArray[np.uint64]
WIDTH = 64


def stream(seed: int, *key: int) -> Stream:
    """A fresh stream for a seed and a block number, or any longer key."""
    return np.random.PCG64(np.random.SeedSequence(seed, spawn_key=key)).random_raw((4, WIDTH))


@inner
def fill_bits(state: Stream, out: NDArray[np.uint64]) -> None:
    """Fill `out`, whose length is a multiple of WIDTH, with random bits."""
    a, b, c, counter = state[0], state[1], state[2], state[3]
    for start in range(0, out.size, WIDTH):
        part = out[start : start + WIDTH]
        for lane in range(part.size):
            old_b, old_c = b[lane], c[lane]
            bits = a[lane] + old_b + counter[lane]
            counter[lane] += np.uint64(1)
            a[lane] = old_b ^ (old_b >> np.uint64(11))
            b[lane] = old_c + (old_c << np.uint64(3))
            c[lane] = ((old_c << np.uint64(24)) | (old_c >> np.uint64(40))) + bits
            part[lane] = bits


@inner
def fill_uniform(state: Stream, out: Floats) -> None:
    """Fill `out`, whose length is a multiple of WIDTH, with multiples of 2^-52 in [0, 1)."""
    bits = out.view(np.uint64)
    fill_bits(state, bits)
    for place in range(bits.size):
        bits[place] = (bits[place] >> np.uint64(12)) | np.uint64(0x3FF0000000000000)
    for place in range(out.size):
        out[place] -= 1.0
