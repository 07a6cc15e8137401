"""Split the targets into groups, when one tree for all of them is dear.

A variable below the evidence ties its parents together, but only in questions about itself or its descendants. The
lowest targets are therefore halved until each group, with its ancestors and the evidence's, is cheap.
"""

import numpy as np

from sampleworth.exact.planning.search import Candidate, Effort, improve, start
from sampleworth.exact.shrink import Packed
from sampleworth.runtime.arrays import Ints

_GLANCE = 0.02  # seconds of search by which a group is first judged


def find_groups(packed: Packed, effort: Effort) -> list[Candidate]:
    """Trees that between them cover every target. The first also gives P(evidence)."""
    whole = improve(packed, start(packed, packed.targets, True, effort), effort, _GLANCE)
    lowest = _lowest_targets(packed, whole) if whole.price > 20 * whole.spent else []
    if len(lowest) > 1:
        core = improve(packed, start(packed, np.zeros_like(packed.targets), True, effort), effort, _GLANCE)
        if 8 * core.price < whole.price:
            stop = effort.spent + min(effort.left / 2, whole.price / 4)
            groups = _split(packed, np.asarray(lowest), True, whole, core.price, effort, stop)
            if len(groups) > 1:
                return _better(packed, whole, groups, effort)
    return [improve(packed, whole, effort)]


def _lowest_targets(packed: Packed, whole: Candidate) -> Ints:
    """The targets with neither evidence nor another target at or below them."""
    factors = packed.factors
    chosen = np.zeros(len(factors.weighs), np.bool_)
    chosen[whole.leaves[whole.leaves % 2 == 0]] = True
    members = factors.variables[: factors.scope_start[-1]][np.repeat(chosen, np.diff(factors.scope_start))]
    childless = np.bincount(members, minlength=len(factors.sizes)) == 1
    return np.flatnonzero(childless & (packed.targets > 0) & ~factors.weighs.reshape(-1, 2).any(axis=1))


def _split(
    packed: Packed, lowest: Ints, evidence: bool, joined: Candidate, floor: float, effort: Effort, stop: float
) -> list[Candidate]:
    """The cheaper of `joined`, which covers these targets, and groups for their two halves."""
    if len(lowest) == 1 or joined.price < 4 * (floor + joined.spent) or effort.spent > stop:
        return [joined]
    groups: list[Candidate] = []
    for half in np.array_split(lowest, 2):
        targets, first = np.zeros_like(packed.targets), evidence and not groups
        targets[half] = 1
        part = improve(packed, start(packed, targets, first, effort), effort, _GLANCE / 8)
        groups += _split(packed, half, first, part, floor, effort, stop)
        if _total(groups) > joined.price:
            return [joined]
    return groups


def _better(packed: Packed, whole: Candidate, groups: list[Candidate], effort: Effort) -> list[Candidate]:
    """Annealing gains most on the widest trees, so the single one gets its turn before the groups are preferred."""
    whole = improve(packed, whole, effort, min(_total(groups) / 4, effort.left / 2))
    for place in sorted(range(len(groups)), key=lambda place: -groups[place].price):
        if whole.price < _total(groups) / 100:
            break
        groups[place] = improve(packed, groups[place], effort, min(whole.price, effort.left) / 4)
    return groups if _total(groups) < whole.price else [improve(packed, whole, effort)]


def _total(groups: list[Candidate]) -> float:
    return sum(group.price for group in groups)
