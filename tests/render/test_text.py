"""The cached glyphs and the ticks, against what matplotlib draws for the same figure."""

import io

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from layerprof.render.graphs import scales, style
from layerprof.render.graphs.ticks import AxisTicks


def find_ink_bounds(pixels):
    rows, columns = np.nonzero(np.asarray(pixels)[..., 0] < 200)
    return [rows.min(), rows.max(), columns.min(), columns.max()]


def render_with_matplotlib(figure):
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())


def render_with_layerprof(figure):
    return Image.open(io.BytesIO(style.render_figure(figure, "name", "title").png))


@pytest.mark.parametrize(
    ("text", "properties"),
    [
        ("1.5 µs, 2× (high)", {"ha": "right"}),
        (" jump", {"rotation": 90, "va": "center", "weight": "bold"}),
        ("שלום", {}),
    ],
)
def test_text_is_where_matplotlib_draws_it(text, properties):
    with style.use_style():
        figure = Figure(figsize=(3, 1))
        figure.text(0.6, 0.5, text, **properties)
        expected = find_ink_bounds(render_with_matplotlib(figure))
        assert find_ink_bounds(render_with_layerprof(figure)) == pytest.approx(expected, abs=3)


def test_tick_labels_are_where_matplotlib_draws_them():
    with style.use_style():
        figure = Figure(figsize=(3, 2))
        panel = figure.add_axes((0.3, 0.3, 0.5, 0.5), frame_on=False, xlim=(1, 100), xscale="log")
        scales.set_ticks(panel.xaxis, [20, 50, 1000], ["20", "50", "outside"])
        scales.set_ticks(panel.yaxis, [0.7], ["row"])
        panel.tick_params(axis="y", length=0)
        expected = find_ink_bounds(render_with_matplotlib(figure))
        for axis in (panel.xaxis, panel.yaxis):
            panel.add_artist(AxisTicks(axis))
        assert find_ink_bounds(render_with_layerprof(figure)) == pytest.approx(expected, abs=3)
