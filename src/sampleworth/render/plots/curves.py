"""A panel of curves, bands and histograms."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from sampleworth.render.chart import Band, Callout, Curves, Histogram, Line, Mark, Rule
from sampleworth.render.plots.style import COLOURS, HAIRLINE, INK, TEXT_SIZE, dress, fitted, scale, text_width, wrapped

_DASHES = {"solid": "-", "marked": "-", "points": "", "dashed": (0, (4, 2.5)), "dotted": (0, (1, 1.8))}


def draw_curves(axes: Axes, panel: Curves, inches: float, tall: float) -> None:
    """Fill axes of about this width and height."""
    dress(axes, panel.title, inches - 0.6)
    # The share of the height that callouts leave free.
    free = 0.8 if any(isinstance(mark, Callout) for mark in panel.marks) else 1.0
    drawn = [(_draw(axes, mark, inches, free), getattr(mark, "label", "")) for mark in panel.marks]
    axes.margins(x=0.03 if any(getattr(mark, "style", "") == "marked" for mark in panel.marks) else 0)
    scale(axes, "x", panel.x, inches - 0.6)
    scale(axes, "y", panel.y, tall - 0.9)
    if panel.y.unit == "density":
        axes.set_ylim(0, 1.05 * axes.dataLim.y1 / free)
    else:
        axes.grid(axis="y", color=HAIRLINE, linewidth=0.7)
    _legend(axes, [(artist, label) for artist, label in drawn if label], inches - 0.6, bool(panel.x.label))


def _draw(axes: Axes, mark: Mark, inches: float, free: float) -> Artist:
    looks: dict[str, Any]
    match mark:
        case Line():
            marker = "o" if mark.style in ("marked", "points") else ""
            looks = {"linestyle": _DASHES[mark.style], "marker": marker, "markersize": 4.5, "linewidth": 1.9}
            return axes.plot(mark.x, mark.y, color=COLOURS[mark.hue], **looks)[0]
        case Band():
            return axes.fill_between(mark.x, mark.low, mark.high, color=COLOURS[mark.hue], alpha=mark.opacity, lw=0)
        case Histogram():
            edges, looks = np.asarray(mark.edges), {"color": COLOURS[mark.hue], "alpha": 0.28, "linewidth": 0}
            return axes.bar((edges[1:] + edges[:-1]) / 2, mark.heights, 0.86 * np.diff(edges), **looks).patches[0]
        case Rule():
            across = axes.axvline if mark.axis == "x" else axes.axhline
            return across(
                mark.at,
                0,
                free if mark.axis == "x" else 1,
                color=INK,
                linewidth=1,
                linestyle=_DASHES["dashed"],
                zorder=2.5,
            )
        case Callout():
            size = TEXT_SIZE + 1
            lines = [fitted(line, 30 * inches, size, bold=True) for line in mark.text.split("\n")]
            place = (0.01 if mark.side == "left" else 0.99, 0.98)
            looks = {"ha": mark.side, "va": "top", "size": size, "weight": "bold", "color": COLOURS[mark.hue]}
            return axes.annotate("\n".join(lines), place, xycoords="axes fraction", **looks)


def _legend(axes: Axes, entries: list[tuple[Artist, str]], inches: float, below_label: bool) -> None:
    """Under the panel, where it can cover nothing."""
    if not entries:
        return
    labels = ["\n".join(wrapped(label, 72 * inches - 40, TEXT_SIZE, most=2)) for _, label in entries]
    widths = [max(text_width(line, TEXT_SIZE) for line in label.split("\n")) + 34 for label in labels]
    columns = len(labels) if sum(widths) < 72 * inches else max(1, int(72 * inches / max(widths)))
    # Blank labels first: matplotlib drops an entry whose label begins with an underscore.
    legend = axes.legend(
        [artist for artist, _ in entries],
        [" "] * len(entries),
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=3.9 if below_label else 2.2,
        borderpad=0,
        ncols=columns,
        frameon=False,
        fontsize=TEXT_SIZE,
        labelcolor=INK,
        handlelength=1.6,
        handletextpad=0.5,
        columnspacing=1.3,
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)
