"""Run independent pieces of work on threads, an executor or a Dask cluster, and hand back their results in order."""

import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from typing import Any, TypeVar

from sampleworth.runtime.budget import Budget
from sampleworth.runtime.cluster import Cluster
from sampleworth.runtime.pools import Pool, Processes, Threads

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Part = TypeVar("Part")


def in_order(
    function: Callable[[Shared, Item], Part], shared: Shared, items: Iterable[Item], budget: Budget
) -> Generator[Part, None, None]:
    """Yield `function(shared, item)` for each item, in order, with only a few in flight. `items` may be endless.

    `function` is a module-level function, and `shared` can be pickled: it goes to each remote worker once. Close the
    generator (`contextlib.closing`) to stop early.
    """
    if budget.executor is None and budget.workers == 1:
        yield from (function(shared, item) for item in items)
        return
    waiting = iter(items)
    pending: deque[tuple[Item, Any]] = deque()
    with closing(_pool(function, shared, budget)) as pool:
        try:
            while True:
                pending.extend(
                    (item, pool.submit(item)) for item in itertools.islice(waiting, pool.room - len(pending))
                )
                if not pending:
                    return
                part = pool.result(*pending[0])
                pending.popleft()
                yield part
        finally:
            for _, future in pending:
                future.cancel()


def _pool(function: Callable[[Any, Any], Any], shared: object, budget: Budget) -> Pool:
    if hasattr(budget.executor, "scatter"):
        return Cluster(function, shared, budget)
    if budget.executor is None or Threads.accepts(budget.executor):
        return Threads(function, shared, budget)
    return Processes(function, shared, budget)
