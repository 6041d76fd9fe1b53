"""The graphs of a whole PyTorch model: its layers, their counts, and a timeline of one pass."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path

from layerprof.analysis.explain.whole_model.layers import LayerCause, LayerProfile
from layerprof.analysis.explain.whole_model.profile import ModelProfile, profile_model
from layerprof.base import formatting as fmt
from layerprof.base.units import format_quantity, format_seconds
from layerprof.render.graphs import error_bars, scales, style
from layerprof.render.graphs.error_bars import Bar
from layerprof.render.graphs.intervals import Interval
from layerprof.render.graphs.layout import FigureLayout, GraphSpec
from layerprof.render.whole_model import select_layers
from layerprof.store.run_data import RunData

MAX_TIMELINE_THREADS = 16
OTHER_COLOR = "#999999"
CAUSE_COLORS = dict(zip(LayerCause, (*style.COLORS, OTHER_COLOR), strict=True))


class Column(NamedTuple):
    title: str
    bars: list[Bar]
    padding: float  # for the bars' texts, as a fraction of the axis


def plan_whole_model_graphs(data: RunData) -> Iterator[GraphSpec]:
    """Yield nothing unless `data` has the layers of a whole model."""
    if not ((model := profile_model(data)) and model.layers):
        return
    yield GraphSpec("model", partial(_build_layer_figure, data, model))
    if timeline := data.read_timeline(model.reference.point):
        yield GraphSpec("timeline", partial(_build_timeline_figure, data, model, timeline))
    if model.reference.IC_source:
        yield GraphSpec("counts", partial(_build_count_figure, data, model))


def _build_layer_figure(data: RunData, model: ModelProfile) -> FigureLayout:
    layers = select_layers(model)

    def make_bar(layer: LayerProfile, value: Sequence[float] | None, text: str) -> Bar:
        is_drawn = value and value[0] > 0
        interval = Interval(*(max(0, end) for end in value)) if value and is_drawn else None
        return Bar(interval, CAUSE_COLORS[layer.cause], text)

    def make_loss_bar(layer: LayerProfile) -> Bar:
        if not (layer.lost_time and layer.speedup):
            return make_bar(layer, None, "")
        text = f"{format_seconds(layer.lost_time.value)}, {layer.speedup:.2f}×"
        return make_bar(layer, layer.lost_time, text)

    def make_roof_bar(layer: LayerProfile) -> Bar:
        if not (position := layer.measured.locate_roof()):
            return make_bar(layer, None, "")
        return make_bar(
            layer, [position[1]] * 3, f"{fmt.format_percent(position[1])} {position[0]}"
        )

    time_bars = [make_bar(layer, layer.time, format_seconds(layer.time.value)) for layer in layers]
    columns = [
        Column("lost time, and speedup", list(map(make_loss_bar, layers)), 1),
        Column("time", time_bars, 0.45),
        Column("fraction of its roof", list(map(make_roof_bar, layers)), 0.9),
    ]
    layout = _draw_columns(data, model, f"{data.name}, layer by layer", layers, columns)
    for cause in dict.fromkeys(layer.cause for layer in layers):
        layout.legend[cause.value] = Patch(color=CAUSE_COLORS[cause])
    layout.notes.append("Measured inside the model's pass. Lost time is that above ideal scaling.")
    return layout


def _build_count_figure(data: RunData, model: ModelProfile) -> FigureLayout:
    layers, point = select_layers(model), model.reference
    records = [layer.to_record() for layer in layers]

    def build_column(title: str, name: str, formatter: Callable[[float], str]) -> Column:
        values = (record[name] for record in records)
        bars = [
            Bar(Interval.from_value(value), style.COLORS[0], formatter(value) if value else "")
            for value in values
        ]
        return Column(title, bars, 0.7)

    columns = [
        build_column("IC of thread 0", "IC", format_quantity),
        build_column("CPI", "CPI", "{:.2f}".format),
        build_column("IC of all threads", "TIC", format_quantity),
        build_column("L1 misses", "Tmisses", format_quantity),
    ]
    layout = _draw_columns(data, model, f"{data.name}, counts by layer", layers, columns)
    sources = f"misses: {point.misses_source or 'none'}; cycles: {point.cycles_source or 'none'}"
    layout.notes.append(f"Instructions: {point.IC_source}; {sources}.")
    return layout


def _draw_columns(
    data: RunData,
    model: ModelProfile,
    title: str,
    layers: Sequence[LayerProfile],
    columns: Sequence[Column],
) -> FigureLayout:
    """Return a figure with a panel of bars for each column that has any."""
    columns = [column for column in columns if any(bar.value for bar in column.bars)] or columns[:1]
    order = "lost time" if model.single else "time"
    subtitle = f"PyTorch at {fmt.format_count(model.reference.omp_threads, 'thread')}, by {order}"
    height = 0.22 * max(len(layers), 4)
    layout = FigureLayout(data, title, subtitle, len(columns), len(columns), height)
    labels = [fmt.format_literal(layer.row.name, 40) for layer in layers]
    for panel, (panel_title, bars, padding) in zip(layout.panels, columns, strict=True):
        error_bars.draw_bars(layout, panel, bars)
        values = [bar.value.high for bar in bars if bar.value] or [1]
        scales.set_linear_axis(panel, "x", values, format_quantity, padding=padding)
        scales.remove_ticks(panel.xaxis)
        panel.spines["bottom"].set_visible(False)
        scales.set_row_axis(panel, labels, layout.is_in_first_column(panel))
        panel.set_title(panel_title)
    return layout


def _build_timeline_figure(
    data: RunData, model: ModelProfile, timeline: dict[str, Any]
) -> FigureLayout:
    """`timeline` is in the Trace Event Format, whose times are in microseconds."""
    point = model.reference
    thread_count = min(point.team_size or 1, MAX_TIMELINE_THREADS)
    events = [e for e in timeline["traceEvents"] if e["ph"] == "X" and e["tid"] < thread_count]
    slowest_layers = sorted(model.layers, key=lambda layer: -layer.fraction)[: len(style.COLORS)]
    colors = {layer.row.layer: c for layer, c in zip(slowest_layers, style.COLORS, strict=False)}
    subtitle = f"PyTorch at {fmt.format_count(point.omp_threads, 'thread')}"
    height = 0.45 * max(thread_count, 3)
    layout = FigureLayout(data, f"One pass of {data.name}", subtitle, panel_height=height)
    (panel,) = layout.panels
    boxes_by_color: dict[str, list[list[tuple[float, float]]]] = {}
    for event in events:
        start, end = event["ts"] / 1e6, (event["ts"] + event["dur"]) / 1e6
        bottom, busy_fraction = event["tid"] + 0.4, min(1, event["args"]["busy_us"] / event["dur"])
        box = error_bars.make_rectangle(start, end, bottom - 0.8 * busy_fraction, bottom)
        boxes_by_color.setdefault(colors.get(event["args"]["layer"], OTHER_COLOR), []).append(box)
    for color, boxes in boxes_by_color.items():
        path = Path.make_compound_path_from_polys(np.reshape(boxes, (-1, 4, 2)))
        panel.add_artist(PathPatch(path, facecolor=color, linewidth=0, snap=False))
    end_time = max(event["ts"] + event["dur"] for event in events) / 1e6
    scales.set_row_axis(panel, [f"thread {thread}" for thread in range(thread_count)])
    scales.set_linear_axis(panel, "x", [end_time], format_seconds, padding=0.02)
    panel.set_xlabel("time since the pass began")
    for layer in slowest_layers:
        label = f"{fmt.format_literal(layer.row.name, 40)} {fmt.format_percent(layer.fraction)}"
        layout.legend[label] = Patch(color=colors[layer.row.layer])
    if OTHER_COLOR in boxes_by_color:
        layout.legend["other layers"] = Patch(color=OTHER_COLOR)
    layout.notes += [
        "A bar's height is the fraction of the layer's call in which the thread works.",
        f"Perfetto opens timelines/point-{point.point}.json.",
    ]
    return layout
