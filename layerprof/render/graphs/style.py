"""The style of all graphs. Build and render a figure inside `use_style()`:

with style.use_style():
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    figure.subplots().plot(x, y, label=fmt.format_literal(name), **style.get_line_style(0))
    style.render_figure(figure, "loss", "Training loss").save(directory)
"""

import contextlib
import io
import warnings
from collections.abc import Iterator
from typing import Any

import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.backends.backend_mixed import MixedModeRenderer
from matplotlib.figure import Figure
from PIL import Image

from layerprof.render.graphs.graph import Graph
from layerprof.render.graphs.text import PngRenderer, SvgRenderer

# Okabe and Ito's colour-blind-safe palette. Dark red replaces its yellow, which is faint on white.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#000000", "#56B4E9", "#882255")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "<")
DASHES = ("-", (0, (5, 2)), (0, (1, 1.3)), (0, (6, 1.5, 1, 1.5)))
FOREGROUND, MUTED, GRID, SHADE = "#1a1a1a", "#595959", "#dcdcdc", "#f0f0f0"
DPI = 150
FONT = "DejaVu Sans"  # bundled with matplotlib

Image.preinit()  # loads the image plugins before forking, instead of in each child

_RC_PARAMS: dict[Any, Any] = {
    "text.parse_math": False,  # keeps a $ in a name literal; log axes then need a custom formatter
    "text.hinting": "no_hinting",  # is faster, and gives text the same width in PNG and SVG
    "text.color": FOREGROUND,
    "font.size": 9,
    "font.sans-serif": [FONT],  # a longer list would be searched for every text
    "figure.dpi": DPI,
    "axes.prop_cycle": f"cycler(color={list(COLORS)})",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": MUTED,
    "axes.axisbelow": True,
    "axes.titlesize": 10,
    "axes.titley": 1.0,  # a fixed position avoids measuring every tick label
    "axes.formatter.useoffset": False,
    "grid.color": GRID,
    "grid.linewidth": 0.6,
    "ytick.left": False,  # the grid lines mark the ticks
    "legend.frameon": False,
    "svg.fonttype": "none",  # text elements are searchable, and a tenth of the size of paths
    "svg.hashsalt": "layerprof",  # makes the output reproducible
}


@contextlib.contextmanager
def use_style() -> Iterator[None]:
    """Temporarily replace the user's rcParams, such as a notebook's dark theme."""
    defaults = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    with matplotlib.rc_context(defaults | _RC_PARAMS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the SVG still has the character
        yield


def get_color(index: int) -> str:
    """Return the colour of series `index`."""
    return COLORS[index % len(COLORS)]


def get_line_style(index: int, **overrides: object) -> dict[str, Any]:
    """Return the keyword arguments of `Axes.plot` for series `index`.

    Markers and dashes vary with the colour, so that coinciding lines remain distinguishable.
    """
    return {
        "color": get_color(index),
        "marker": MARKERS[index % len(MARKERS)],
        "linestyle": DASHES[index % len(DASHES)],
        "linewidth": 1.5,
        "markersize": 6,
        "markerfacecolor": "none",
        "markeredgewidth": 1.2,
        **overrides,
    }


def render_figure(figure: Figure, name: str, title: str) -> Graph:
    """Render `figure` to PNG and SVG."""
    png = _render_png(figure)
    figure.set_layout_engine(None)  # the SVG reuses the layout that was computed for the PNG
    return Graph(name, title, png, _render_svg(figure))


def _render_png(figure: Figure) -> bytes:
    size = FigureCanvasAgg(figure).get_width_height()
    renderer, png = PngRenderer(*size, figure.dpi), io.BytesIO()  # type: ignore[no-untyped-call]
    figure.draw(renderer)
    pixels = np.asarray(renderer.buffer_rgba())  # type: ignore[no-untyped-call]
    image = Image.fromarray(pixels).convert("RGB")
    image.save(png, "png", compress_level=1, dpi=(figure.dpi, figure.dpi))
    return png.getvalue()


def _render_svg(figure: Figure) -> bytes:
    svg, image_dpi = io.StringIO(), figure.dpi
    figure.set_dpi(72)  # an SVG's unit is the point
    width, height = figure.get_size_inches()
    metadata = dict.fromkeys(("Date", "Creator", "Format", "Type"))
    renderer = SvgRenderer(72 * width, 72 * height, svg, image_dpi=image_dpi, metadata=metadata)  # type: ignore[no-untyped-call]
    figure.draw(MixedModeRenderer(figure, width, height, image_dpi, renderer))  # type: ignore[no-untyped-call, arg-type]
    renderer.finalize()  # type: ignore[no-untyped-call]
    figure.set_dpi(image_dpi)
    return svg.getvalue().encode()
