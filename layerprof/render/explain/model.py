"""Words the layer-by-layer summary of a PyTorch model."""

from layerprof.analysis.explain.model import LayerTimes, ModelSummary
from layerprof.base.formatting import format_count, format_list, format_percent, format_ratio
from layerprof.base.units import format_seconds
from layerprof.render.explain.dispatch import Context, render_finding
from layerprof.render.explain.items import Finding
from layerprof.render.explain.phrases import format_threads, join_lines

MAX_LISTED_LAYERS = 8


def format_model_notes(model: ModelSummary) -> list[str]:
    """Return sentences on how much of the model the layers cover, and what variants would gain."""
    notes = [_format_coverage(model)]
    if calls := model.uncaptured_calls:
        notes.append(f"In no layer: {format_count(len(calls), 'call')}, {format_list(calls, 4)}.")
    if model.untimed_layers:
        names = format_list(layer.name for layer in model.untimed_layers)
        notes.append(f"Not in the sum, because a time is missing: {names}.")
    if any(layer.best for layer in model.layers):
        notes.append(
            "With the best variant of each layer, it would be an estimated "
            f"{model.estimate_gain(model.layers):.2f}× as fast, if no layout had to change between "
            "them."
        )
    else:
        notes.append("No variant is clearly faster than PyTorch on any layer.")
    return notes


def _format_coverage(model: ModelSummary) -> str:
    text = f"The layers take {format_seconds(model.time)}, each in isolation"
    if not (model.covered and model.full_model and model.full_model.time):
        return f"{text}. The whole model has no time."
    text += f", and the whole model {format_seconds(model.full_model.time)}."
    if model.covered > 1:
        return f"{text} They cover all of it, and take {format_percent(model.covered - 1)} more."
    return f"{text} They do not cover {format_percent(1 - model.covered)} of it."


@render_finding.register
def _render_model(model: ModelSummary, _: Context) -> Finding:
    timed = (layer for layer in model.layers if layer.time)
    ranked = sorted(timed, key=lambda layer: -(layer.time or 0))
    fractions = [model.compute_time_fraction(layer) or 0 for layer in ranked]
    lines = format_model_notes(model)
    lines += map(_format_layer_line, ranked[:MAX_LISTED_LAYERS], fractions)
    if others := fractions[MAX_LISTED_LAYERS:]:
        lines.append(f"The other {len(others)}: {format_percent(sum(others))}.")
    title = (
        f"{_format_layer(ranked[0])} takes {format_percent(fractions[0])} of the layers' time at "
        f"{format_threads(model.threads)}"
    )
    remedy = f"Work on {_format_layer(ranked[0])} first."
    top = max(ranked, key=lambda layer: model.estimate_gain([layer]))
    if top.best:
        remedy = (
            f"Of single layers, {' and '.join(top.best)} in {_format_layer(top)} gains most: an "
            f"estimated {model.estimate_gain([top]):.2f}×."
        )
    data = {
        "threads": model.threads,
        "covered": model.covered,
        "gain": model.estimate_gain(model.layers),
        "layers": model.to_records(),
    }
    return Finding("model", title, join_lines(lines), remedy, data)


def _format_layer(layer: LayerTimes) -> str:
    calls = f", {layer.calls} calls" if layer.calls > 1 else ""
    return f"layer {layer.layer} ({layer.name}, {layer.type}{calls})"


def _format_layer_line(layer: LayerTimes, time_fraction: float) -> str:
    parts = [format_percent(time_fraction)]
    if layer.speedup:
        parts.append(f"speedup {layer.speedup:.2f}")
    if layer.share_of_roof:
        parts.append(f"{format_percent(layer.share_of_roof)} of the {layer.roof} roof")
    if layer.best and layer.time and layer.best_time:
        ratio = format_ratio(layer.time / layer.best_time)
        parts.append(f"{ratio} as fast with {' and '.join(layer.best)}")
    return f"{_format_layer(layer)}: {', '.join(parts)}."
