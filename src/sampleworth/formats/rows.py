"""Tables written one keyed row at a time, in any order, as in BIF and DSC."""

from collections.abc import Iterable

import numpy as np

from sampleworth.formats.draft import Draft, Head
from sampleworth.formats.numbers import Passage


def define_rows(draft: Draft, head: Head, rows: Iterable[tuple[int, Passage]], default: Passage | None) -> None:
    """Define a table from (row number, its numbers) pairs. `default` fills the rows that are not listed."""
    size = head.shape[-1]
    listed, lines = {}, {}
    for row, passage in rows:
        if row in lines:
            raise draft.source.error(
                passage.line, f"{draft.row_name(head, row)} was already given on line {lines[row]}. Keep one."
            )
        listed[row], lines[row] = draft.counted(head, passage, size), passage.line
    if default is None and len(listed) < head.rows:
        missing = next(row for row in range(head.rows) if row not in listed)
        raise draft.source.error(head.line, f"{draft.row_name(head, missing)} is missing. Add it.")
    table = np.empty((head.rows, size))
    if default is not None:
        table[:] = draft.counted(head, default, size)
    for row, values in listed.items():
        table[row] = values
    draft.define(head, table, lambda row: lines.get(row, default.line if default else head.line))
