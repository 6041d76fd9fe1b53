"""The per-layer table of a PyTorch model, for a terminal or a notebook."""

from collections.abc import Callable

import pandas as pd

from layerprof.analysis.explain.model import LayerTimes, ModelSummary, summarize_model
from layerprof.analysis.explain.whole_model.profile import profile_model
from layerprof.base import formatting as fmt
from layerprof.base.units import format_seconds
from layerprof.render.explain.model import format_model_notes
from layerprof.render.terminal import MAX_ROWS, Summary, format_disturbance_warning, has_failed
from layerprof.render.whole_model import build_profile_table
from layerprof.store.rows import ResultRow
from layerprof.store.run_data import RunData

MAX_FAILURES = 10


def build_layer_summary(data: RunData) -> Summary | None:
    """Return the table of layers, or None unless `data` is a run of a PyTorch model."""
    if profile := profile_model(data):
        return build_profile_table(data, profile)
    model = summarize_model(data)
    return _build_isolated_layer_table(data, model) if model else None


def _build_isolated_layer_table(data: RunData, model: ModelSummary) -> Summary:
    """Return a table of the MAX_ROWS slowest layers of `model`, in the model's order."""
    slowest_layers = sorted(model.layers, key=lambda layer: -(layer.time or 0))[:MAX_ROWS]
    table = pd.DataFrame(
        [_format_layer_cells(model, layer) for layer in model.layers if layer in slowest_layers]
    )
    omitted_count = len(model.layers) - len(table)
    notes = [f"... and {omitted_count} layers that take less time"] if omitted_count else []
    notes += [
        "Times are PyTorch's, measured, for all of a layer's calls in one pass.",
        "speedup: over 1 thread. roof: how much of the machine's peak the layer reaches.",
        "~gain: the model's, estimated, if only that layer had its best variant.",
        *format_model_notes(model),
    ]
    rows = data.get_rows(ResultRow)
    failed_rows = list(filter(has_failed, rows))
    notes += [
        f"{row.status.upper()} ({row.full_name}, impl {row.impl}, threads {row.omp_threads}): "
        f"{row.note}"
        for row in failed_rows[:MAX_FAILURES]
    ]
    if len(failed_rows) > MAX_FAILURES:
        notes.append(f"... and {len(failed_rows) - MAX_FAILURES} more points that failed")
    threads = fmt.format_count(model.threads, "thread")
    title = f"{data.name}: batch {rows[0].training_inputs_count}, {threads}"
    return Summary(title, table.loc[:, table.ne("").any()], notes, format_disturbance_warning(data))


def _format_layer_cells(model: ModelSummary, layer: LayerTimes) -> dict[str, str]:
    def format_cell(value: float | None, formatter: Callable[[float], str]) -> str:
        return formatter(value) if value else ""

    best_speedup = None
    if layer.best and layer.time and layer.best_time:
        best_speedup = layer.time / layer.best_time
    return {
        "layer": str(layer.layer),
        "name": fmt.format_literal(layer.name, 32),
        "type": fmt.format_literal(layer.type, 20),
        "output": layer.shapes.rpartition(" → ")[2].partition(" + ")[0],
        "calls": str(layer.calls),
        "forward": format_cell(layer.forward, format_seconds),
        "backward": format_cell(layer.backward, format_seconds),
        "share": format_cell(model.compute_time_fraction(layer), fmt.format_percent),
        "speedup": format_cell(layer.speedup, "{:.2f}".format),
        "roof": format_cell(
            layer.share_of_roof, lambda fraction: f"{fmt.format_percent(fraction)} {layer.roof}"
        ),
        "best": format_cell(
            best_speedup, lambda ratio: f"{'+'.join(layer.best)} {fmt.format_ratio(ratio)}"
        ),
        "~gain": format_cell(best_speedup and model.estimate_gain([layer]), "{:.2f}×".format),
    }
