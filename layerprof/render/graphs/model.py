"""The per-layer graph of a PyTorch model."""

from collections.abc import Iterator
from functools import partial

from matplotlib.axes import Axes
from matplotlib.patches import Patch

from layerprof.analysis.explain.model import LayerTimes, ModelSummary, summarize_model
from layerprof.base import formatting as fmt
from layerprof.render.explain.model import format_model_notes
from layerprof.render.graphs import error_bars, scales, style
from layerprof.render.graphs.error_bars import Bar
from layerprof.render.graphs.intervals import Interval
from layerprof.render.graphs.layout import FigureLayout, GraphSpec
from layerprof.store.run_data import RunData

MAX_LAYERS = 40
TORCH_COLOR, BEST_VARIANT_COLOR = style.COLORS[0], style.COLORS[1]
ROOF_COLORS = {"compute": style.COLORS[2], "memory": style.COLORS[3]}


def plan_model_graph(data: RunData) -> Iterator[GraphSpec]:
    """Yield the per-layer graph, if `data` is a run of a PyTorch model."""
    if model := summarize_model(data):
        yield GraphSpec("model", partial(_build_model_figure, data, model))


def _build_model_figure(data: RunData, model: ModelSummary) -> FigureLayout:
    timed_layers = [layer for layer in model.layers if layer.time]
    slowest_layers = sorted(timed_layers, key=lambda layer: -(layer.time or 0))[:MAX_LAYERS]
    layers = [layer for layer in timed_layers if layer in slowest_layers]
    fractions = list(map(model.compute_time_fraction, layers))
    columns = {
        "share of time": [_make_bar(value, TORCH_COLOR, fmt.format_percent) for value in fractions],
        "best variant": [_make_best_variant_bar(model, layer) for layer in layers],
        "speedup": [_make_bar(layer.speedup, style.MUTED, "{:.2f}".format) for layer in layers],
        "share of roof": [
            _make_bar(
                layer.share_of_roof, ROOF_COLORS.get(layer.roof or "", ""), fmt.format_percent
            )
            for layer in layers
        ],
    }
    if not any(layer.best for layer in layers):
        del columns["best variant"]
    columns = {title: bars for title, bars in columns.items() if any(bar.value for bar in bars)}
    layout = FigureLayout(
        data,
        f"{data.name}, layer by layer",
        f"PyTorch at {fmt.format_count(model.threads, 'thread')}",
        panel_count=len(columns),
        max_columns=len(columns),
        panel_height=0.21 * max(len(layers), 4),
    )
    max_fraction = max(fraction or 0 for fraction in fractions)
    axis_limits = {"speedup": model.threads, "share of roof": 1}
    labels = list(map(_format_layer_label, layers))
    for panel, (title, bars) in zip(layout.panels, columns.items(), strict=True):
        _draw_column(layout, panel, bars, axis_limits.get(title, max_fraction))
        scales.set_row_axis(panel, labels, layout.is_in_first_column(panel))
        panel.set_title(title)
    for roof in sorted({layer.roof for layer in layers if layer.roof}):
        layout.legend[f"{roof} roof"] = Patch(color=ROOF_COLORS[roof])
    layout.notes += [
        "Measured, for all of a layer's calls in one pass. Speedup is over 1 thread.",
        *format_model_notes(model),
    ]
    if len(layers) < len(timed_layers):
        layout.notes.append(f"These are the {len(layers)} slowest of {len(timed_layers)} layers.")
    return layout


def _draw_column(layout: FigureLayout, panel: Axes, bars: list[Bar], min_limit: float) -> None:
    """Draw `bars` on a hidden x axis that extends at least to `min_limit`."""
    error_bars.draw_bars(layout, panel, bars)
    values = [min_limit, *(bar.value.center for bar in bars if bar.value)]
    scales.set_linear_axis(panel, "x", values, fmt.format_percent, padding=0.4)
    scales.remove_ticks(panel.xaxis)
    panel.spines["bottom"].set_visible(False)


def _make_bar(value: float | None, color: str, formatter: scales.Formatter) -> Bar:
    return Bar(Interval.from_value(value), color, formatter(value) if value else "")


def _make_best_variant_bar(model: ModelSummary, layer: LayerTimes) -> Bar:
    """Return `layer.best_time` as a fraction of `model.time`, the scale of the first panel."""
    assert layer.time and layer.best_time
    fraction = Interval.from_value(layer.best_time / model.time)
    if not layer.best:
        return Bar(fraction, TORCH_COLOR, "")
    names = fmt.format_literal("+".join(layer.best), 12)
    speedup = fmt.format_ratio(layer.time / layer.best_time)
    return Bar(fraction, BEST_VARIANT_COLOR, f"{names} {speedup}")


def _format_layer_label(layer: LayerTimes) -> str:
    calls = f" ×{layer.calls}" if layer.calls > 1 else ""
    layer_type = "" if layer.name.endswith("()") else f" {fmt.format_literal(layer.type, 18)}"
    return f"{layer.layer}: {fmt.format_literal(layer.name, 24)}{layer_type}{calls}"
