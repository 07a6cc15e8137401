"""A network's own picture: its variables and arcs, with no question asked."""

from typing import TYPE_CHECKING

from sampleworth.render.chart import Card, Graph, Picture
from sampleworth.render.html import escaped

if TYPE_CHECKING:
    from sampleworth.network.network import Network

# Showing a value in a notebook should be instant.
_MOST_SHOWN = 120


def parent_positions(network: "Network") -> list[list[int]]:
    """Each variable's own parents. The engines' model differs, as it splits noisy tables into chains."""
    return [[network._positions[parent] for parent in node.parents] for node in network._nodes]


def structure(network: "Network") -> Picture:
    """The graph, with a card for each name."""
    parents = parent_positions(network)
    cards = [Card(name, above) for name, above in zip(network.variables, parents, strict=True)]
    size = f"{len(cards):,} variables and {sum(map(len, parents)):,} arcs"
    return Picture(network.name or "Network", size, Graph(cards))


def notebook_picture(network: "Network") -> str:
    """The graph as HTML, or only a line on its size when that is large."""
    if len(network) > _MOST_SHOWN:
        return f"<p>{escaped(repr(network))} Call <code>plot()</code> to draw it.</p>"
    from sampleworth.render.report import picture_html

    return picture_html(structure(network))
