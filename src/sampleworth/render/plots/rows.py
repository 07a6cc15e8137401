"""A panel of labelled bars, or of dots with their intervals."""

from matplotlib.axes import Axes

from sampleworth.render.chart import Row, Rows
from sampleworth.render.plots.style import COLOURS, HAIRLINE, INK, PAPER, TEXT_SIZE, dress, fitted, scale, text_width
from sampleworth.render.terminal import printable


def rows_height(panel: Rows) -> float:
    """The inches that a panel needs."""
    return 0.65 + 0.35 * bool(panel.title) + len(panel.rows) * (0.34 if len(panel.rows) <= 8 else 0.25)


def rows_width(panel: Rows) -> float:
    """The inches that a panel would like, to leave its marks room between its labels and its figures."""
    labels = max(text_width(printable(row.label[:40]), TEXT_SIZE, row.heading) for row in panel.rows)
    return 4.6 + (labels + max(text_width(row.text, TEXT_SIZE) for row in panel.rows)) / 72


def draw_rows(axes: Axes, panel: Rows, inches: float) -> None:
    """Fill axes that are this wide, together with their labels on the left and their figures on the right."""
    labels = [fitted(row.label, 27 * inches, TEXT_SIZE, row.heading) for row in panel.rows]
    figures = [row.text for row in panel.rows]  # never shortened, since that would change a number
    left, right = (max(text_width(text, TEXT_SIZE) for text in texts) / 72 for texts in (labels, figures))
    dress(axes, panel.title, inches - left - 0.4)
    for place, row in enumerate(panel.rows):
        if panel.style == "bars":
            _bar(axes, place, row)
        elif row.value is not None:
            _dot(axes, place, row)
    if panel.reference is not None:
        axes.axvline(panel.reference, color=INK, linewidth=1, linestyle=(0, (4, 2.5)), zorder=1.8)
    axes.margins(x=0.06)
    scale(axes, "x", panel.x, inches - left - right - 0.5)
    axes.grid(axis="x", color=HAIRLINE, linewidth=0.7)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.set_yticks(range(len(labels)), labels, size=TEXT_SIZE, color=INK)
    for place, (label, text, row) in enumerate(zip(axes.get_yticklabels(), figures, panel.rows, strict=True)):
        label.set_fontweight("bold" if row.heading else "normal")
        colour = COLOURS["red"] if row.hue == "red" else INK
        where = {"xycoords": ("axes fraction", "data"), "xytext": (8, 0), "textcoords": "offset points"}
        axes.annotate(text, (1, place), va="center_baseline", size=TEXT_SIZE, color=colour, **where)  # type: ignore[arg-type]


def _bar(axes: Axes, place: int, row: Row) -> None:
    for length, opacity in ((row.whole, 0.18), (row.value, 0.9)):
        if length is not None:
            axes.barh(place, length, height=0.62, color=COLOURS[row.hue], alpha=opacity, linewidth=0)
    if row.whole is not None and (row.value or 0) > 1.1 * row.whole:
        axes.plot([row.whole] * 2, [place - 0.31, place + 0.31], color=PAPER, linewidth=1.5)
    if row.low is not None and row.high is not None and row.low < row.high:
        axes.plot([row.low, row.high], [place, place], color=INK, linewidth=1.1, marker="|", markersize=6)


def _dot(axes: Axes, place: int, row: Row) -> None:
    colour, face = COLOURS[row.hue], PAPER
    if row.low is not None and row.high is not None:
        face = colour
        # An unbounded interval runs off the edge.
        axes.plot([row.low, min(row.high, 1e12)], [place, place], color=colour, linewidth=2.4, solid_capstyle="butt")
    axes.plot([row.value or 0.0], [place], "o", markersize=7, color=colour, markerfacecolor=face, markeredgewidth=1.4)
