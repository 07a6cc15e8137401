"""Sort cells into tests, one for each segment."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sampleworth.abtest.exports.aggregation import Cells
from sampleworth.abtest.exports.arms import Arms, natural
from sampleworth.abtest.exports.layout import Layout
from sampleworth.abtest.sample import MOST_ARMS
from sampleworth.errors import SampleworthError, TooExpensive
from sampleworth.runtime.arrays import Flags, Floats, Ints
from sampleworth.tables.table import Table

_MOST_COMPARISONS = 100_000


@dataclass(frozen=True, eq=False)
class Group:
    """The cells of one segment, with each one's arm and time as positions in `names` and `times`."""

    key: tuple[str | None, ...]  # the segment as the table spells it
    segment: dict[str, str | int | None]
    names: list[str]
    times: Sequence[str | float]  # empty without a date column
    cells: Ints
    arm: Ints
    time: Ints

    def by_arm(self, values: Floats) -> Floats:
        """Add up one value for each of the group's cells."""
        return np.bincount(self.arm, values, len(self.names)).astype(float)

    def by_time(self, values: Floats) -> Floats:
        """Add up an array for each of the group's cells, into the shape (time, arm, ...)."""
        sums = np.zeros((len(self.times) or 1, len(self.names), *values.shape[1:]))
        np.add.at(sums, (self.time, self.arm), values)
        return sums

    @property
    def where(self) -> str:
        """The segment, to follow a noun in a message."""
        return (
            " where " + ", ".join(f"{column} is {value}" for column, value in self.segment.items())
            if self.segment
            else ""
        )


def groups_of(table: Table, layout: Layout, cells: Cells, arms: Arms, usable: Flags) -> Iterator[Group]:
    """Each segment's group, in the natural order of the segments' values."""
    kept = np.flatnonzero(usable)
    levels = [_levels(column[kept]) for column in cells.segments]
    times, time = (
        np.unique(cells.time[kept], return_inverse=True) if cells.time is not None else (np.zeros(0), 0 * kept)
    )
    labels = [_time_label(table, layout, moment) for moment in times]
    codes = np.array([code for _, _, code in levels] or [0 * kept])
    order = np.lexsort(codes[::-1])
    starts = np.flatnonzero(np.diff(codes[:, order], axis=1).any(axis=0)) + 1
    if (starts.size + 1) * len(layout.metrics) > _MOST_COMPARISONS:
        raise TooExpensive(
            f"{starts.size + 1:,} segments make over {_MOST_COMPARISONS:,} comparisons, which is the limit. "
            "Check that `by` names no column of ids or amounts."
        )
    for members in np.split(order, starts):
        arm = arms.of_cell[kept[members]]
        present = np.array(sorted({*arm.tolist(), *([0] if arms.control_is_given else [])}))
        if present.size > MOST_ARMS:
            raise SampleworthError(
                f"The column {layout.arm!r} names {present.size:,} arms in one test, and the limit is {MOST_ARMS}. "
                "Name the column of arms as `arm`, and that of separate tests as `by`."
            )
        moments, moment = np.unique(time[members], return_inverse=True) if labels else ((), time[members])
        yield Group(
            key=tuple(texts[code[members[0]]] for texts, _, code in levels),
            segment={
                column: values[code[members[0]]] for column, (_, values, code) in zip(layout.by, levels, strict=True)
            },
            names=[arms.names[place] for place in present.tolist()],
            times=[labels[place] for place in moments],
            cells=kept[members],
            arm=present.searchsorted(arm),
            time=moment,
        )


def _levels(column: Any) -> tuple[list[str | None], list[str | int | None], Ints]:
    """A column's different texts, in order; the same as whole numbers, if all are; and each cell's position in them."""
    found = set(column.tolist())
    named = [text for text in found if text is not None]
    numeric = all(re.fullmatch(r"-?\d{1,15}(\.\d+)?", text) for text in named)
    texts: list[str | None] = [*sorted(named, key=lambda text: (float(text) if numeric else natural(text), text))]
    texts += [None] * (None in found)
    whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", text) for text in named)
    places = {text: place for place, text in enumerate(texts)}
    values = [int(text) if whole and text else text for text in texts]
    return texts, values, np.array([places[text] for text in column.tolist()], dtype=np.int64)


def _time_label(table: Table, layout: Layout, moment: Any) -> str | float:
    if isinstance(moment, np.datetime64):
        return table.day_label(layout.date or "", moment.astype("datetime64[D]").item())
    return float(moment)
