"""Graphs of a training step's time by layer and function."""

from collections.abc import Iterator, Sequence
from functools import partial

from layerprof.base import formatting as fmt
from layerprof.base.sequences import group_by
from layerprof.base.units import format_seconds
from layerprof.render.graphs import error_bars, footnotes, scales, style
from layerprof.render.graphs.error_bars import Bar
from layerprof.render.graphs.intervals import Interval
from layerprof.render.graphs.layout import FigureLayout, GraphSpec
from layerprof.store.cases import Case, describe_row
from layerprof.store.rows import PartRow, ResultRow
from layerprof.store.run_data import RunData

Part = PartRow | ResultRow  # the time of one function of one layer

MAX_LAYERS = 30
FUSED_FUNCTION = "calc_grads_and_fix_weights"
LAYER_FUNCTIONS = ("activate", "calc_grads", FUSED_FUNCTION, "fix_weights")
MODEL_COLUMNS = ("dataset", "training_inputs_count", "dtype")


def plan_step_graphs(case: Case) -> Iterator[GraphSpec]:
    """Yield a graph of the parts of each variant's fastest `train_model` point."""
    for series in case.best_series:
        row = series.best
        parts = [part for part in case.data.get_rows(PartRow, [row.point]) if (part.ET or 0) > 0]
        if parts:
            processor = footnotes.format_processor([row])
            title = f"Where a step's time goes: {series.label} at {processor}"
            note = f"A whole step takes {format_seconds(row.ET)}."
            build = partial(_build_step_figure, case.data, title, case.title, parts, note)
            yield GraphSpec(f"step_{series.impl}", build, series.impl)


def plan_layer_sweep_graphs(cases: Sequence[Case]) -> Iterator[GraphSpec]:
    """Yield a graph for each variant that covers several layers and most cases of a model."""
    layer_cases = [case for case in cases if case.rows[0].layer is not None]
    if any(case.rows[0].function in ("calc_grads", "fix_weights") for case in layer_cases):
        # The fused function does the same work, which must not be counted twice.
        layer_cases = [case for case in layer_cases if case.rows[0].function != FUSED_FUNCTION]
    models = group_by(layer_cases, lambda case: describe_row(case.rows[0], MODEL_COLUMNS))
    for model, model_cases in models.items():
        series_by_variant = group_by(
            (series for case in model_cases for series in case.best_series),
            lambda series: series.impl,
        )
        for impl, series_list in sorted(series_by_variant.items(), key=lambda item: -len(item[1])):
            rows_by_threads = group_by(
                (row for series in series_list for row in series.points.values()),
                lambda row: row.omp_threads,
            )
            # Use the thread count that covers the most cases, and of those the fastest.
            rows = min(rows_by_threads.values(), key=lambda rows: (-len(rows), _sum_times(rows)))
            if len({row.layer for row in rows}) < 2 or 2 * len(rows) <= len(model_cases):
                continue
            variant, processor = footnotes.format_variant(impl), footnotes.format_processor(rows)
            title = f"Where the layers' time goes: {variant} at {processor}"
            note = _format_layer_sweep_note(model_cases, rows)
            build = partial(_build_step_figure, model_cases[0].data, title, model, rows, note)
            name = f"step_{impl}_{model}" if len(models) > 1 else f"step_{impl}"
            yield GraphSpec(name, build, impl)


def _format_layer_sweep_note(cases: Sequence[Case], rows: Sequence[ResultRow]) -> str:
    covered = {(row.layer, row.function) for row in rows}
    note = "Each function is timed alone, with warm caches."
    if (0, "calc_grads") in covered:
        note += " A real step skips layer 0's calc_grads."
    if missing_labels := [
        case.label for case in cases if (case.rows[0].layer, case.rows[0].function) not in covered
    ]:
        note += f" Not in the sum: {fmt.format_list(missing_labels, 4, '; ')}."
    return note


def _sum_times(parts: Sequence[Part]) -> float:
    return sum(part.ET or 0 for part in parts)


def _build_step_figure(
    data: RunData, title: str, subtitle: str, parts: Sequence[Part], note: str
) -> FigureLayout:
    total_time = _sum_times(parts)
    layers = _group_by_layer(parts)
    all_functions = {part.function for part in parts}
    functions = [name for name in LAYER_FUNCTIONS if name in all_functions]
    # The last panel, None, is the sum over all functions.
    panel_functions: list[str | None] = [*functions, None] if len(functions) > 1 else [None]
    panel_count = len(panel_functions)
    sum_title = functions[0] if len(all_functions) == len(functions) == 1 else "whole layer"
    subtitle = f"{subtitle}; {format_seconds(total_time)} in all"
    height = 0.23 * max(len(layers), 4)
    layout = FigureLayout(data, title, subtitle, panel_count, panel_count, height)
    max_fraction = max(map(_sum_times, layers.values())) / total_time
    for panel, function in zip(layout.panels, panel_functions, strict=True):
        color = style.COLORS[LAYER_FUNCTIONS.index(function)] if function else style.MUTED
        fractions = [
            _sum_times([part for part in group if function in (None, part.function)]) / total_time
            for group in layers.values()
        ]
        error_bars.draw_bars(layout, panel, [_make_bar(fraction, color) for fraction in fractions])
        scales.set_row_axis(panel, list(layers), layout.is_in_first_column(panel))
        padding = 0.13 * 1.85**panel_count
        scales.set_linear_axis(panel, "x", [max_fraction], fmt.format_percent, padding)
        scales.remove_ticks(panel.xaxis)
        is_fused = function == FUSED_FUNCTION
        panel.set_title("calc_grads + fix_weights" if is_fused else function or sum_title)
        total_text = f"all layers: {_make_bar(sum(fractions), color).text}"
        panel.set_xlabel(total_text if function else "fraction of the time, maximum speedup")
    layout.notes += [
        "Measured. The speedup is that of the whole, if the bar's part took no time.",
        note,
    ]
    return layout


def _group_by_layer(parts: Sequence[Part]) -> dict[str, list[Part]]:
    """Group `parts` by label, in the model's order. Beyond MAX_LAYERS, the fastest are merged."""

    def format_label(part: Part) -> str:
        if part.function not in LAYER_FUNCTIONS:
            return fmt.format_setting(part.function)
        return f"{part.layer} {(part.layer_type or '').removesuffix('_layer_t')}"

    sorted_parts = sorted(
        parts, key=lambda part: (part.function not in LAYER_FUNCTIONS, part.layer or 0)
    )
    layers = group_by(sorted_parts, format_label)
    if merged_labels := sorted(layers, key=lambda label: -_sum_times(layers[label]))[MAX_LAYERS:]:
        merged_parts = [part for label in merged_labels for part in layers.pop(label)]
        layers[f"{len(merged_labels)} others"] = merged_parts
    return layers


def _make_bar(fraction: float, color: str) -> Bar:
    """Return a bar labelled with `fraction` and its maximum speedup by Amdahl's law."""
    if not fraction:
        return Bar(None, color, "")
    max_speedup = f", {1 / (1 - fraction):.2f}×" if 0.005 <= fraction < 0.999 else ""
    return Bar(Interval.from_value(fraction), color, fmt.format_percent(fraction) + max_speedup)
