"""The picture of address against time, with the full call and a close-up for each tensor."""

import math
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from layerprof.base import formatting as fmt
from layerprof.base.units import format_quantity
from layerprof.config.cache import Cache
from layerprof.config.trace import Window
from layerprof.render.graphs import scales, style
from layerprof.render.graphs.layout import FigureLayout
from layerprof.render.trace.addresses import AddressAxis, IntArray
from layerprof.render.trace.labels import describe_l1, format_common_settings
from layerprof.store.columns import UNNAMED_MEMORY
from layerprof.store.rows import ResultRow, TraceRow
from layerprof.store.run_data import TraceData

PANEL_HEIGHT = 1.7  # inches
# The maximum resolution of a panel's image. At this size, a bin is about two pixels square.
MAX_ADDRESS_BINS, MAX_TIME_BINS = 125, 260
MAX_LEGEND_ENTRIES = 16
MIN_SCALE_BAR_FRACTION = 0.006  # of the panel's height
HIT_MISS_COLORS = {"L1 hit": style.COLORS[6], "L1 miss": style.COLORS[7]}


class AccessSample(NamedTuple):
    """A uniform sample of one tensor's accesses, as parallel arrays."""

    time: IntArray
    offset: IntArray
    thread: IntArray
    miss: IntArray


def build_access_figure(data: TraceData, label: str, row: ResultRow) -> FigureLayout:
    """Build the picture of the point `row`, with `label` in its title."""
    cache = Cache.model_validate(data.run["cache"])
    assert cache.l1
    arrays = data.read_accesses(row.point)
    full_samples, close_up_samples = (
        {
            str(tensor): AccessSample(*arrays[f"{view}_{index}"])
            for index, tensor in enumerate(arrays["tensors"])
        }
        for view in ("whole", "close_up")
    )
    active_threads = np.unique(np.concatenate([sample.thread for sample in full_samples.values()]))
    color_option = data.run["trace"]["color"]
    color_by_thread = color_option == "thread" or (color_option is None and len(active_threads) > 1)
    thread_count = 1 + max(usage.thread for usage in data.get_rows(TraceRow, [row.point]))
    palette = _make_thread_palette(thread_count) if color_by_thread else HIT_MISS_COLORS
    rgba_palette = to_rgba_array(list(palette.values()))
    access_count = data.count_accesses(row.point)
    start, stop = int(arrays["window"][0]), min(int(arrays["window"][1]), access_count)
    views = [("whole call", full_samples, (0, access_count))]
    if has_close_up := start < stop:
        views.append(("close-up", close_up_samples, (start, stop)))

    layout = FigureLayout(
        data,
        f"Accesses of {label}",
        format_common_settings([row], data.run["params"]),
        panel_count=len(views) * len(full_samples),
        max_columns=len(views),
        panel_height=PANEL_HEIGHT,
    )
    panels = iter(layout.panels)
    for tensor in full_samples:
        for view_name, samples, window in views:
            panel, sample = next(panels), samples[tensor]
            panel.set_title(f"{fmt.format_literal(tensor, 40)}: {view_name}")
            if tensor in UNNAMED_MEMORY and len(sample.offset):  # it has no base address
                sample = sample._replace(offset=sample.offset - sample.offset.min() // 256 * 256)
            axis = AddressAxis(sample.offset, cache.l1.line)
            colors = rgba_palette[sample.thread if color_by_thread else sample.miss]
            _draw_accesses(panel, sample, axis, window, colors)
            _set_time_axis(panel, window)
            # A blank label reserves space for the scale bar of the panel to the left.
            panel.set_ylabel("offset" if layout.is_in_first_column(panel) else " ")
            _set_address_axis(panel, axis, cache.l1.size)
            if samples is full_samples and has_close_up:
                panel.axvspan(
                    start, stop, facecolor="none", edgecolor=style.FOREGROUND, linewidth=0.7
                )
    legend_step = math.ceil(len(palette) / MAX_LEGEND_ENTRIES)
    for index, (name, color) in list(enumerate(palette.items()))[::legend_step]:
        if not color_by_thread or index in active_threads:
            layout.legend[name] = Patch(color=color)
    layout.right_padding = 0.3
    layout.notes += [
        "A dot is a cache line in use, from an even sample of one simulated call. The bar beside a "
        f"panel is as long as {describe_l1(cache)}. Dashes mark addresses that are left out.",
        "Black lines mark the close-up."
        if has_close_up
        else f"There is no close-up: the call ends after {access_count:,} accesses.",
        "" if color_by_thread else "Hits and misses are simulated.",
    ]
    return layout


def _make_thread_palette(thread_count: int) -> dict[str, str]:
    colors = list(style.COLORS[:thread_count])
    if thread_count > len(colors):
        colors = list(map(to_hex, colormaps["viridis"](np.linspace(0, 0.95, thread_count))))
    return {f"thread {thread}": color for thread, color in enumerate(colors)}


def _draw_accesses(
    panel: Axes, sample: AccessSample, axis: AddressAxis, window: Window, colors: np.ndarray
) -> None:
    """Draw `sample` as a raster image, which keeps the SVG small.

    Each bin has the colour of one of its accesses, chosen at random.
    """
    if not len(sample.time):
        panel.text(0.5, 0.5, "not touched", transform=panel.transAxes, ha="center", va="center")
        return
    start, stop = window
    row_count = min(MAX_ADDRESS_BINS, axis.length // axis.line_size)
    distinct_time_count = len(np.unique(sample.time))
    column_count = min(MAX_TIME_BINS, stop - start, max(distinct_time_count, MAX_TIME_BINS // 4))
    rows: IntArray = axis.to_positions(sample.offset) * row_count // axis.length
    columns: IntArray = (sample.time - start) * column_count // (stop - start)
    order = np.random.default_rng(0).permutation(len(rows))
    image = np.zeros((row_count, column_count, 4), np.uint8)
    image[rows[order], columns[order]] = 255 * colors[order]
    extent = (start, stop, 0, axis.length)
    panel.imshow(image, extent=extent, origin="lower", aspect="auto", interpolation="none")


def _set_time_axis(panel: Axes, window: Window) -> None:
    start, stop = window
    panel.set_xlim(start, stop)
    ticks = np.asarray(MaxNLocator(4, steps=[1, 2, 5, 10], integer=True).tick_values(start, stop))
    ticks = ticks[(start <= ticks) & (ticks <= stop)]
    unit, factor = next(pair for pair in (("M", 1e6), ("k", 1e3), ("", 1)) if stop >= pair[1])
    # The ticks of a close-up need more than three significant digits.
    labels = [f"{tick / factor:.10g} {unit}" if start else format_quantity(tick) for tick in ticks]
    scales.set_ticks(panel.xaxis, ticks, labels)
    panel.set_xlabel("time, in accesses")


def _set_address_axis(panel: Axes, axis: AddressAxis, l1_bytes: int) -> None:
    """Set the ticks and break lines of the y axis, and draw a scale bar of `l1_bytes`."""
    panel.set_ylim(-0.01 * axis.length, axis.length)
    offsets = axis.get_tick_offsets()
    scales.set_ticks(panel.yaxis, axis.to_positions(offsets), axis.format_offsets(offsets))
    panel.tick_params(axis="y", labelsize=8)
    for position in axis.get_break_positions():
        panel.axhline(position, color=style.MUTED, linewidth=0.5, linestyle=(0, (4, 3)))
    if not len(offsets):
        return
    fraction = l1_bytes / axis.length
    bar_length = min(max(fraction, MIN_SCALE_BAR_FRACTION), 1)
    bar = Line2D([1.02, 1.02], [0, bar_length], color=style.FOREGROUND, linewidth=3)
    bar.set(transform=panel.transAxes, clip_on=False, solid_capstyle="butt")
    panel.add_line(bar)
    text = "L1"
    if fraction > 1.05:
        text = f"{fmt.format_percent(1 / fraction)} of L1"
    elif fraction < MIN_SCALE_BAR_FRACTION:
        text = "L1 (too small to see)"
    panel.text(1.035, 0, text, transform=panel.transAxes, size=7, rotation=90, va="bottom")
