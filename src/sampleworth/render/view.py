"""What a result shows, said once. The terminal, a notebook and the report all draw from it.

Every string here is plain text, and each renderer keeps it so.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Text:
    """A paragraph. A doubt stands out, and a note recedes."""

    text: str
    tone: Literal["plain", "doubt", "note"] = "plain"


@dataclass(frozen=True)
class Table:
    """Rows of formatted cells. The first `labels` columns align left, and the others right."""

    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1
    title: str = ""


@dataclass(frozen=True)
class View:
    """A title that states the question, and what answers it."""

    title: str
    blocks: Sequence[Text | Table]
