"""What an eye would check in a figure: no words outside it, and none on top of each other."""

from itertools import combinations

from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg


def drawn_words(figure):
    """Each line of text that is really drawn, with its box in pixels."""
    found = {}

    class Recorder(RendererAgg):
        def draw_text(self, gc, x, y, s, prop, angle, ismath=False, mtext=None):
            assert not ismath, s
            width, height, descent = self.get_text_width_height_descent(s, prop, False)
            if not angle:
                found[s, x, y] = (x, y + descent - height, x + width, y + descent)

    FigureCanvasAgg(figure)
    figure.draw(Recorder(*figure.bbox.size, figure.dpi))
    return [(text, box) for (text, _, _), box in found.items() if text.strip()]


def blemishes(figure):
    words, (width, height) = drawn_words(figure), figure.bbox.size
    faults = [f"clipped: {text}" for text, (x0, y0, x1, y1) in words if min(x0, y0) < 0 or x1 > width or y1 > height]
    for (text, one), (other_text, other) in combinations(words, 2):
        if min(one[2], other[2]) - max(one[0], other[0]) > 1 and min(one[3], other[3]) - max(one[1], other[1]) > 1:
            faults.append(f"overlap: {text} and {other_text}")
    return faults
