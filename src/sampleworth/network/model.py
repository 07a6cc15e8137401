"""A network as the engines see it: numbered variables and plain tables, packed into flat arrays."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np

from sampleworth.runtime.arrays import Flags, Floats, Ints


class Model:
    """The network's variables come first, in its own order, then the auxiliary ones of its noisy-MAX tables.

    `tables[v]` has one axis for each of `parents[v]` and a last one for `v`. It is a read-only view of
    `entries[table_start[v]:table_start[v + 1]]`; `parent_ids` and `parent_start` pack the parents in the same way, and
    `state_start` places each variable's states in an array over all states. `order` lists parents before children.
    """

    def __init__(self, parents: Sequence[tuple[int, ...]], tables: Sequence[Floats], order: Sequence[int]) -> None:
        self.parents = tuple(parents)
        self.order: Ints = np.array(order, dtype=np.int64)
        self.sizes: Ints = np.array([table.shape[-1] for table in tables], dtype=np.int64)
        self.state_start = starts(self.sizes)
        self.parent_ids: Ints = np.fromiter(chain.from_iterable(parents), dtype=np.int64)
        self.parent_start = starts([len(own) for own in parents])
        self.table_start = starts([table.size for table in tables])
        self.entries: Floats = np.concatenate(tables, axis=None, dtype=np.float64)
        self.entries.flags.writeable = False
        self.tables = tuple(
            self.entries[start:end].reshape(table.shape)
            for (start, end), table in zip(pairwise(self.table_start.tolist()), tables, strict=True)
        )
        # What an engine worked out about this model and wants again, such as plans. Never changes an answer.
        self.memo: dict[Any, Any] = {}

    def __len__(self) -> int:
        return len(self.parents)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.parents, self.tables, self.order)

    def ancestors(self, variables: Iterable[int]) -> Flags:
        """Mark these variables and all their ancestors."""
        seen = set(variables)
        waiting = list(seen)
        while waiting:
            for parent in self.parents[waiting.pop()]:
                if parent not in seen:
                    seen.add(parent)
                    waiting.append(parent)
        marked = np.zeros(len(self), dtype=np.bool_)
        marked[list(seen)] = True
        return marked

    def with_tables(self, changed: Mapping[int, Floats]) -> "Model":
        """A copy with other tables for some variables. A table with one axis cuts its variable from its parents."""
        tables = [changed.get(variable, table) for variable, table in enumerate(self.tables)]
        parents = [own if table.ndim > 1 else () for own, table in zip(self.parents, tables, strict=True)]
        return Model(parents, tables, self.order.tolist())


def starts(lengths: Sequence[int] | Ints) -> Ints:
    """Where each of several runs begins when they are laid end to end, and lastly where they end."""
    offsets = np.zeros(len(lengths) + 1, dtype=np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets
