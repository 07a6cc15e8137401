"""Greedy elimination orders."""

import heapq
import math
import random
from collections.abc import Iterable, Sequence
from itertools import combinations

from sampleworth.runtime.arrays import Ints


def elimination_order(
    scopes: Sequence[Sequence[int]], sizes: Ints, *, seed: int = 0, weighted: bool = False, last: Iterable[int] = ()
) -> list[int]:
    """A min-fill order of the variables in `scopes`. `seed` breaks ties; the variables in `last` come last."""
    near: dict[int, set[int]] = {}
    for scope in scopes:
        for variable in scope:
            near.setdefault(variable, set()).update(v for v in scope if v != variable)
    size, late, rng = sizes.tolist(), set(last), random.Random(seed)
    ties = {variable: rng.random() for variable in near}

    def score(v: int) -> tuple[bool, float, float, float, int]:
        if len(near[v]) > 100:
            return v in late, math.inf, len(near[v]), ties[v], v
        fill = sum(size[a] * size[b] if weighted else 1 for a, b in combinations(near[v], 2) if b not in near[a])
        return v in late, fill, math.prod(size[a] for a in near[v]) * size[v], ties[v], v

    scores = {variable: score(variable) for variable in near}
    heap, order = sorted(scores.values()), []
    while heap:
        best = heapq.heappop(heap)
        if scores.get(variable := best[-1]) == best:
            order.append(variable)
            del scores[variable]
            others = near.pop(variable)
            for other in others:
                near[other] |= others
                near[other] -= {other, variable}
            for other in others:
                scores[other] = score(other)
                heapq.heappush(heap, scores[other])
    return order
