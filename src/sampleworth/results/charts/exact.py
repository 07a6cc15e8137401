"""The pictures of a joint posterior, an explanation, a ranking and an impact."""

import numpy as np

from sampleworth.network.question import word_finding
from sampleworth.render.chart import Axis, Charts, Picture, Row, Rows
from sampleworth.render.digits import power_of_ten, supported
from sampleworth.results.charts.graph import marked_graph
from sampleworth.results.charts.wording import caveats, share_text
from sampleworth.results.explain import Explanation
from sampleworth.results.impact import Impact
from sampleworth.results.joint import Joint
from sampleworth.results.rank import Ranking

_MOST_BARS = 20


def joint_charts(joint: Joint) -> Charts:
    """The most probable cells."""

    def bars() -> Picture:
        chances = joint.table.ravel()
        cells = np.argsort(-chances, kind="stable")[:_MOST_BARS]
        labels = map(", ".join, zip(*joint._labels(cells), strict=True))
        rows = [
            Row(label, own, text=supported(own)) for label, own in zip(labels, chances[cells].tolist(), strict=True)
        ]
        subtitle = f"Exact. Each row gives the states of {', '.join(joint.variables)}."
        if chances.size > cells.size:
            subtitle += f" These {cells.size} of {chances.size:,} cells hold {share_text(chances[cells].sum())}."
        return Picture(joint._view().title, subtitle, [[Rows("", Axis("probability"), rows)]])

    return {"bars": bars}


def explanation_charts(explanation: Explanation) -> Charts:
    """The graph, with each variable's most probable state."""

    def graph() -> Picture:
        cards = marked_graph(explanation._question, {name: [Row(own)] for name, own in explanation.assignment.items()})
        subtitle = f"Together these states have probability {power_of_ten(explanation.log10_probability)}."
        return Picture(explanation._view().title, subtitle, cards, *caveats(explanation.verdict, explanation.doubts))

    return {"graph": graph}


def ranking_charts(ranking: Ranking) -> Charts:
    """The best candidates."""

    def bars() -> Picture:
        rows = [
            Row(own.variable, own.bits, text=f"{own.bits:.3g} ({share_text(own.bits / (ranking.entropy or 1))})")
            for own in ranking.candidates[:_MOST_BARS]
        ]
        subtitle = f"Exact. What each would tell, and its share of the {ranking.entropy:.3g} bits of uncertainty left."
        axis = Axis("mutual information, in bits", limits=(0, 1.05 * ranking.candidates[0].bits or 1))
        return Picture(ranking._view().title, subtitle + _rest(len(ranking.candidates)), [[Rows("", axis, rows)]])

    return {"bars": bars} if ranking.candidates else {}


def impact_charts(impact: Impact) -> Charts:
    """The findings that moved the answer most."""

    def bars() -> Picture:
        rows = [
            Row(
                word_finding(own.variable, impact._question.given[own.variable]),
                own.change,
                text=f"{own.without:.3g} → {impact.probability:.3g}",
                hue="blue" if own.change > 0 else "orange",
            )
            for own in impact.findings[:_MOST_BARS]
        ]
        panel = Rows("", Axis("change, in percentage points", "points"), rows, reference=0.0)
        subtitle = "Exact. How the probability moves when each finding joins all the others."
        return Picture(impact._view().title, subtitle + _rest(len(impact.findings)), [[panel]])

    return {"bars": bars} if impact.findings else {}


def _rest(rows: int) -> str:
    return f" These are the largest {_MOST_BARS} of {rows:,}." if rows > _MOST_BARS else ""
