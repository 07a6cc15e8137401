"""Sums over independent populations, from which come the pooled estimates and their spread."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from sampleworth.runtime.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Pool:
    """A population of n particles has a total weight a, and a share m for each state. a is in units of exp(`log_unit`).

    `linear` holds Σa, Σna and Σam; `square` holds Σa², Σa² × (the families' squared shares), Σa²m and Σa²m².
    """

    populations: int
    draws: int
    squared_sizes: float
    log_unit: float
    linear: Floats
    square: Floats
    fourth: float

    @classmethod
    def of(cls, sizes: Ints, log_means: Floats, families: Floats, shares: Floats) -> Self:
        """From each population's size, log mean weight, families' squared shares and row of shares."""
        log_unit = float(log_means.max())
        a = sizes * np.exp(log_means - log_unit) if log_unit > -math.inf else np.zeros(sizes.size)
        # No matrix products: their rounding depends on the threads of the BLAS library.
        weighted = a[:, None] * shares
        linear = np.concatenate([[a.sum(), (sizes * a).sum()], weighted.sum(axis=0)])
        crossed, squared = (a[:, None] * weighted).sum(axis=0), (weighted**2).sum(axis=0)
        square = np.concatenate([[(a**2).sum(), (a**2 * families).sum()], crossed, squared])
        return cls(sizes.size, int(sizes.sum()), float((sizes**2).sum()), log_unit, linear, square, (a**4).sum())

    def __add__(self, later: "Pool") -> "Pool":
        log_unit = max(self.log_unit, later.log_unit)
        mine, theirs = (math.exp(pool.log_unit - log_unit) if pool.alive else 0.0 for pool in (self, later))
        return Pool(
            self.populations + later.populations,
            self.draws + later.draws,
            self.squared_sizes + later.squared_sizes,
            log_unit,
            mine * self.linear + theirs * later.linear,
            mine**2 * self.square + theirs**2 * later.square,
            mine**4 * self.fourth + theirs**4 * later.fourth,
        )

    @property
    def log_mean(self) -> float:
        """The log of the mean weight."""
        return self.log_unit + math.log(self.linear[0] / self.draws) if self.alive else -math.inf

    @property
    def alive(self) -> bool:
        """Whether any particle has weight. The properties below need one."""
        return self.log_unit > -math.inf

    @property
    def effective(self) -> float:
        """How many populations of equal weight these are worth."""
        return float(self.linear[0] ** 2 / self.square[0])

    @property
    def freedom(self) -> float:
        """The degrees of freedom of the variances, which rest on squared weights (Satterthwaite)."""
        return float(self.square[0] ** 2 / self.fourth - 1)

    @property
    def founders(self) -> float:
        """The ESS of the particles first drawn, each weighted by all its descendants: the worth of the first step."""
        return float(self.linear[0] ** 2 / self.square[1])

    @property
    def shares(self) -> Floats:
        """The pooled share of each state."""
        return np.minimum(self.linear[2:] / self.linear[0], 1.0)  # type: ignore[no-any-return]

    @property
    def variances(self) -> Floats:
        """Of `shares`, by the delta method."""
        (crossed, squared), shares = self.square[2:].reshape(2, -1), self.shares
        return np.maximum(squared - 2 * shares * crossed + shares**2 * self.square[0], 0.0) * self._per_spread  # type: ignore[no-any-return]

    @property
    def log_mean_variance(self) -> float:
        """Of `log_mean`, by the delta method."""
        mean = self.linear[0] / self.draws
        spread = self.square[0] - 2 * mean * self.linear[1] + mean**2 * self.squared_sizes
        return max(float(spread), 0.0) * self._per_spread

    @property
    def _per_spread(self) -> float:
        # Bessel's correction for unequal weights. It is capped, as a lone population shows no spread at all.
        return float(1 / max(self.linear[0] ** 2 - self.square[0], 0.1 * self.square[0]))


@dataclass(frozen=True, eq=False)
class Tally:
    """One pool for each proposal that has been drawn from, and one of unweighted shares for all of them together."""

    weighted: tuple[Pool, ...]
    plain: Pool

    def __add__(self, later: "Tally") -> "Tally":
        both = tuple(mine + theirs for mine, theirs in zip(self.weighted, later.weighted, strict=False))
        return Tally(both + self.weighted[len(both) :] + later.weighted[len(both) :], self.plain + later.plain)
