"""Draws the grid lines, tick marks and labels of an axis in one artist.

matplotlib's `Axis` creates five artists for each tick, and lays out each label twice.
"""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axis import Axis, XAxis
from matplotlib.backend_bases import RendererBase
from matplotlib.colors import to_rgba
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.transforms import IdentityTransform
from numpy.typing import NDArray

from layerprof.render.graphs import style

TICK_POINTS = 3.5  # the length of a mark, and the gap between it and its label
GRID_WIDTH_POINTS = 0.6


class AxisTicks(Artist):
    """Replaces the drawing of `axis`. Only an x axis has tick marks."""

    zorder = 0.5  # below the data

    def __init__(self, axis: Axis) -> None:
        super().__init__()
        self._axis = axis
        axis.set_visible(False)

    def draw(self, renderer: RendererBase) -> None:
        axis, panel = self._axis, self._axis.axes
        is_x_axis = isinstance(axis, XAxis)
        low, high = sorted(axis.get_view_interval())
        positions = list(axis.get_majorticklocs())
        labels = np.array(axis.get_major_formatter().format_ticks(positions), dtype=object)
        is_visible = np.array([low <= position <= high for position in positions], dtype=bool)
        # The unit step from the axis into the panel, and the ticks' origins, in pixels.
        inward = np.array([0, 1] if is_x_axis else [1, 0])
        transform = panel.get_xaxis_transform() if is_x_axis else panel.get_yaxis_transform()
        origins = transform.transform(np.outer(positions, inward[::-1])[is_visible])

        if (params := axis.get_tick_params()).get("gridOn"):
            color = params.get("grid_color", style.GRID)
            _draw_segments(renderer, origins, inward * panel.bbox.size, color)
        outward = -inward * renderer.points_to_pixels(TICK_POINTS)
        if is_x_axis:
            _draw_segments(renderer, origins, outward, style.MUTED)
        horizontal, vertical = ("center", "top") if is_x_axis else ("right", "center_baseline")
        text = Text(ha=horizontal, va=vertical, size=params.get("labelsize"), figure=panel.figure)
        for label, origin in zip(labels[is_visible], origins, strict=True):
            text.set_text(label)
            text.set_position(origin + outward * (2 if is_x_axis else 1))
            text.draw(renderer)
        axis.label.draw(renderer)


def _draw_segments(
    renderer: RendererBase, starts: NDArray[np.float64], offset: NDArray[np.float64], color: str
) -> None:
    vertices = np.stack([starts, starts + offset], axis=1).reshape(-1, 2)
    context = renderer.new_gc()
    context.set_foreground(to_rgba(color))
    context.set_linewidth(GRID_WIDTH_POINTS)
    path = Path(vertices, np.tile([Path.MOVETO, Path.LINETO], len(starts)))
    renderer.draw_path(context, path, IdentityTransform())
    context.restore()
