"""Horizontal offsets (dodging) for marks that would overlap. Other marks are not moved."""

from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.axes import Axes

from layerprof.render.graphs.layout import FigureLayout

OVERLAP_DISTANCE_POINTS = 3.5  # markers are hollow and 6 points high
SPACING_POINTS = 5.5  # between adjacent marks of a cluster
MAX_CLUSTER_WIDTH = 0.1  # as a fraction of the panel's width


class Mark(NamedTuple):
    """A vertical range in data coordinates. For a marker, `low` equals `high`."""

    x: float
    low: float
    high: float


def compute_dodged_positions(
    layout: FigureLayout, panel: Axes, marks: Sequence[Mark]
) -> list[float]:
    """Return the x coordinate at which to draw each mark.

    The scales and limits of `panel` must already be set.
    """
    data_to_axes = panel.transScale + panel.transLimits
    width, height = (72 * inches for inches in layout.panel_size)
    lows = [data_to_axes.transform((mark.x, mark.low)) for mark in marks]
    highs = [data_to_axes.transform((mark.x, mark.high)) for mark in marks]
    min_gap = OVERLAP_DISTANCE_POINTS / height
    clusters: list[list[int]] = []
    for index in sorted(range(len(marks)), key=marks.__getitem__):
        cluster = clusters[-1] if clusters and marks[clusters[-1][0]].x == marks[index].x else []
        if any(lows[index][1] - highs[member][1] < min_gap for member in cluster):
            cluster.append(index)
        else:
            clusters.append([index])

    positions = [mark.x for mark in marks]
    for cluster in clusters:
        if len(cluster) == 1:
            continue
        spacing = min(SPACING_POINTS / width, MAX_CLUSTER_WIDTH / (len(cluster) - 1))
        for rank, index in enumerate(sorted(cluster)):
            x, y = lows[index]
            offset = (rank - (len(cluster) - 1) / 2) * spacing
            positions[index] = float(data_to_axes.inverted().transform((x + offset, y))[0])
    return positions
