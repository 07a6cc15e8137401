"""What `save` wrote, and what it had to change for the format."""

from dataclasses import asdict, dataclass
from typing import Any

from sampleworth.render.view import Table, Text, View
from sampleworth.results.result import Result

_LISTED = 20


@dataclass(frozen=True)
class Renaming:
    """A name that the format cannot hold: the variable's own, or that of its `state`."""

    variable: str
    state: str | None
    written: str


@dataclass(frozen=True, repr=False)
class Saved(Result):
    """`expanded` names the noisy variables written as full tables, and `reordered` those whose states were reversed."""

    path: str
    format: str
    renamed: tuple[Renaming, ...]
    expanded: tuple[str, ...]
    reordered: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """The file, its format and every change."""
        return {
            "path": self.path,
            "format": self.format,
            "renamed": [asdict(renaming) for renaming in self.renamed],
            "expanded": list(self.expanded),
            "reordered": list(self.reordered),
        }

    def _view(self) -> View:
        blocks: list[Text | Table] = []
        if self.renamed and self.format == "uai":
            blocks.append(Text("UAI holds no names: variables and states are numbered from 0, in order.", "doubt"))
        elif self.renamed:
            blocks.append(Text(f"The format cannot hold {len(self.renamed):,} of the names.", "doubt"))
            rows = [[own.variable, own.state or "", own.written] for own in self.renamed[:_LISTED]]
            blocks.append(Table(["variable", "state", "written as"], rows, labels=3))
            if len(self.renamed) > _LISTED:
                blocks.append(Text(f"And {len(self.renamed) - _LISTED:,} more, which the JSON lists.", "note"))
        for names, change in (
            (self.expanded, "Noisy tables written out in full"),
            (self.reordered, "States reversed, to put the strongest first"),
        ):
            if names:
                more = f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
                blocks.append(Text(f"{change}: {', '.join(names[:_LISTED])}{more}.", "note"))
        return View(f"Wrote {self.path} as {self.format.upper()}", blocks)

    def _columns(self) -> dict[str, Any]:
        return {key: [getattr(own, key) for own in self.renamed] for key in ("variable", "state", "written")}
