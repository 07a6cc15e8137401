"""The one shape that all samplers have: (seed, block number) in, a tally out, and tallies add.

A sampler is built from a `Problem`, is never changed afterwards, and can be pickled. It holds no lock, starts no
thread and never reads the clock, so a run is fixed by its seed and its number of draws.
"""

from dataclasses import dataclass
from typing import Protocol, Self, TypeVar

from sampleworth.results.doubt import Doubt
from sampleworth.results.estimate import Estimate, Estimates, precision_of
from sampleworth.results.spending import Spending


@dataclass(frozen=True, eq=False)
class Summary:
    """What a tally says. `marginals` is laid out by `Problem.target_start`. A doubt explains each withheld interval."""

    marginals: Estimates
    log10_evidence: Estimate | None
    ess: float
    doubts: tuple[Doubt, ...] = ()
    spending: Spending | None = None

    @property
    def precision(self) -> float:
        """What a goal of `precision` is measured against; infinite when an interval is withheld."""
        return precision_of(self.marginals, self.log10_evidence)


class Addable(Protocol):
    """A tally's size does not grow with its draws. The driver adds tallies in block order, earlier on the left."""

    def __add__(self, later: Self) -> Self: ...


Tally = TypeVar("Tally", bound=Addable)


class Sampler(Protocol[Tally]):
    """What the driver needs."""

    def block_size(self, block: int) -> int:
        """The draws in a full block. Early blocks are small, and none should take much more than a second."""
        ...

    def draw(self, seed: int, block: int, draws: int) -> Tally:
        """Run one block, on any thread or process. Only a run's last block has fewer draws than its size."""
        ...

    def summarise(self, tally: Tally, level: float) -> Summary:
        """Judge the draws so far. The driver may stop at the first summary whose intervals are narrow enough."""
        ...
