"""Run independent pieces of work on threads or an executor, and hand back their results in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from sampleworth.runtime.budget import Budget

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
    pool = budget.executor or ThreadPoolExecutor(budget.workers)
    pending: deque[Future[Part]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, shared, item))
            if len(pending) >= 2 * budget.workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
        if budget.executor is None:
            pool.shutdown()
