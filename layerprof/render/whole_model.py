"""The table of a whole PyTorch model's layers, for a terminal, a notebook or the report."""

from collections.abc import Callable, Iterator, Sequence

import pandas as pd

from layerprof.analysis.explain.whole_model.layers import LayerProfile
from layerprof.analysis.explain.whole_model.profile import ModelProfile
from layerprof.analysis.ratios import is_tied
from layerprof.base import formatting as fmt
from layerprof.base.sequences import group_by
from layerprof.base.units import format_quantity, format_seconds
from layerprof.render.explain.whole_model import format_headline
from layerprof.render.terminal import Summary, format_disturbance_warning
from layerprof.store.model_variants import REFERENCE_VARIANT
from layerprof.store.notes import Reason
from layerprof.store.rows import ResultRow, TimedRow
from layerprof.store.run_data import RunData

MAX_LAYERS = 16
REPORTED_REASONS = (Reason.NOT_COMPARED, Reason.PASS_FAILED, Reason.NOT_FOLLOWED, Reason.TOO_LONG)


def select_layers(model: ModelProfile, count: int = MAX_LAYERS) -> list[LayerProfile]:
    """Return the `count` slowest layers and the row between layers, in the order of their rank."""
    slowest = sorted(model.layers, key=lambda layer: (layer.row.layer is not None, -layer.fraction))
    selected_ids = set(map(id, slowest[: count + 1]))
    return [layer for layer in model.layers if id(layer) in selected_ids]


def build_profile_table(data: RunData, model: ModelProfile) -> Summary:
    layers, reference = select_layers(model), model.reference
    table = pd.DataFrame(list(map(_format_layer_cells, layers)))
    notes = []
    if omitted_count := len(model.layers) - len(layers):
        fraction = fmt.format_percent(max(0, 1 - sum(layer.fraction for layer in layers)))
        notes.append(f"... and {omitted_count} more layers with {fraction} of the time.")
    notes += [f"{format_headline(model)}.", *_format_variants(model), *_format_sources(model)]
    for row in data.get_rows(ResultRow):
        point_notes = data.get_notes([row.point])
        if row.status != "ok":
            notes.append(f"{row.status.upper()} ({row.impl}): {point_notes[0].text}")
        notes += [f"{row.impl}: {n.text}" for n in point_notes if n.reason in REPORTED_REASONS]
    threads = fmt.format_count(reference.omp_threads, "thread")
    phases = "inference" if reference.function == "activate" else "forward and backward"
    title = f"{data.name}: {phases}, batch {reference.training_inputs_count}, {threads}"
    table, notes = table.loc[:, table.ne("").any()], list(dict.fromkeys(notes))
    return Summary(title, table, notes, format_disturbance_warning(data))


def _format_variants(model: ModelProfile) -> Iterator[str]:
    def format_point(point: TimedRow) -> str:
        text = f"{format_seconds(point.ET)} at {fmt.format_count(point.omp_threads, 'thread')}"
        if not (reference := model.find_point(REFERENCE_VARIANT, point.omp_threads)):
            return text
        tie = ", a tie" if is_tied(point, reference) else ""
        return f"{text} ({fmt.format_ratio(reference.ET / point.ET)} as fast{tie})"

    for impl, points in group_by(model.points, lambda point: point.impl).items():
        if impl != REFERENCE_VARIANT:
            shown_points: Sequence[TimedRow] = points[:1] + points[1:][-1:]
            yield f"{impl}, measured: {', '.join(map(format_point, shown_points))}."


def _format_sources(model: ModelProfile) -> Iterator[str]:
    point = model.reference
    if point.marked_ET:
        yield (
            f"Layers were measured inside passes that took {point.marked_ET / point.ET:.0%} of "
            "that time, and are scaled to it."
        )
    if point.IC_source:
        yield (
            f"time = IC × CPI × CT, of thread 0. Instructions: {point.IC_source}; misses: "
            f"{point.misses_source or 'none'}; cycles: {point.cycles_source or 'none'}."
        )


def _format_layer_cells(layer: LayerProfile) -> dict[str, str]:
    record = layer.to_record()

    def format_cell(name: str, formatter: Callable[[float], str]) -> str:
        return "" if record[name] is None else formatter(record[name])

    lost_time = format_cell("lost_time", format_seconds)
    if record["lost_time_low"] is not None:
        error = (record["lost_time_high"] - record["lost_time_low"]) / 2
        lost_time += f" ± {format_seconds(error)}"
    roof = format_cell("share_of_roof", fmt.format_percent)
    return {
        "name": fmt.format_literal(record["name"], 44),
        "type": fmt.format_literal(record["type"] or "", 16),
        "calls": format_cell("calls", str),
        "time": format_cell("time", format_seconds),
        "backward": format_cell("backward", format_seconds),
        "share": fmt.format_percent(layer.fraction),
        "speedup": format_cell("speedup", "{:.2f}".format),
        "lost": lost_time,
        "IC": format_cell("IC", format_quantity),
        "CPI": format_cell("CPI", "{:.2f}".format),
        "CT": format_cell("CT", format_seconds),
        "Tmisses": format_cell("Tmisses", format_quantity),
        "roof": roof and f"{roof} {record['roof']}",
        "cause": record["cause"],
    }
