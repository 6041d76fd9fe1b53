"""Words the findings about GPU points."""

from collections.abc import Sequence

from layerprof.analysis.device import DeviceComparison, is_on_gpu
from layerprof.analysis.explain.device import (
    Crossover,
    GpuPair,
    GpuRanking,
    GpuVariant,
    SkippedGpuPoints,
)
from layerprof.analysis.ratios import TIME_FACTORS, is_tied
from layerprof.base.formatting import format_list, format_percent, format_ratio
from layerprof.base.units import format_quantity, format_seconds
from layerprof.render.explain.dispatch import Context, render_finding
from layerprof.render.explain.items import Finding
from layerprof.render.explain.phrases import format_threads, format_time, join_lines
from layerprof.store.cases import MAX_SERIES, describe_row
from layerprof.store.rows import TimedRow

RATE_UNITS = {"items_per_s": "items/s", "flops_per_s": "FLOP/s", "bytes_per_s": "B/s"}
REDUCE_TRANSFERS = (
    "Copies take longer than the kernels, so a faster kernel gains little. Do more work for each "
    "byte, or keep the data on the GPU between calls."
)
COLLECT_COUNTS = (
    'With counters = "auto" and Nsight Compute installed, a sweep also counts the kernels\' '
    "instructions, occupancy, coalescing and bank conflicts."
)
COMPARE_COUNTS = (
    "Low coalescing calls for adjacent addresses in adjacent threads, bank conflicts for padded "
    "rows in shared memory, and low occupancy for more threads or fewer resources per block."
)


def format_crossover_verdict(comparison: DeviceComparison) -> str:
    """Return a sentence, without a period, on the sizes at which the GPU is faster."""
    crossover = comparison.crossover
    row = comparison.gpu[max(comparison.gpu) if crossover is None else crossover]
    size = describe_row(row, [comparison.axis])
    if crossover is None:
        return f"The GPU has no clear lead at the largest size, {size}"
    if crossover == min(comparison.gpu):
        return f"The GPU wins at every size, even at {size}"
    return f"The GPU wins from {size} on"


@render_finding.register
def _render_skipped_points(skipped: SkippedGpuPoints, _: Context) -> Finding:
    return Finding(
        "limits",
        title=f"Skipped: {format_list(row.impl for row in skipped.rows)}",
        text=f"The reason is that {skipped.rows[0].note}.",
        remedy="`layerprof doctor` says what CUDA finds here.",
    )


@render_finding.register
def _render_crossover(crossover: Crossover, _: Context) -> Finding:
    comparison = crossover.comparison
    lines = (
        f"{describe_row(gpu, [comparison.axis])}: {gpu.impl} takes {_format_gpu_times(gpu)}, "
        f"against {format_seconds(cpu.ET)} for {_format_cpu_point(cpu)}."
        for gpu, cpu in zip(comparison.gpu.values(), comparison.cpu.values(), strict=True)
    )
    return Finding(
        "crossover",
        title=format_crossover_verdict(comparison),
        text=join_lines(lines),
        remedy="Use the GPU from that size on." if comparison.crossover else "Try larger sizes.",
        data={"axis": comparison.axis, "size": comparison.crossover},
        case=comparison.label,
    )


@render_finding.register
def _render_gpu_ranking(ranking: GpuRanking, context: Context) -> Finding:
    best = ranking.best
    title = f"On the {best.device_name or 'GPU'}, {best.impl} takes {format_seconds(best.ET)}"
    if cpu := ranking.best_on_cpu:
        speed = f"{format_ratio(cpu.ET / best.ET)} the speed of"
        title += f", {'a tie with' if is_tied(best, cpu) else speed} {_format_cpu_point(cpu)}"
    lines = (
        f"{context.format_variant(variant.row)} takes {_format_gpu_times(variant.row)}."
        + _format_rates(variant)
        + _format_counts(variant.row)
        for variant in ranking.variants[:MAX_SERIES]
    )
    points = [
        {"point": v.row.point, "roof": v.roof and v.roof.value, "share_of_roof": v.roof_fraction}
        for v in ranking.variants
    ]
    remedy = REDUCE_TRANSFERS if ranking.is_transfer_bound else _select_remedy([best])
    return Finding("device", title, join_lines(lines), remedy, {"points": points})


@render_finding.register
def _render_gpu_pair(pair: GpuPair, context: Context) -> Finding:
    first, second = rows = pair.first, pair.second
    names = list(map(context.format_name, rows))
    ratio, is_tie = first.ET / second.ET, is_tied(first, second)
    title = f"{names[0]} takes {format_ratio(ratio)} as long as {names[1]}"
    lines = [
        f"The times are {format_time(first)} and {format_time(second)}.",
        *(
            f"{row.impl} takes {_format_gpu_times(row)}.{_format_counts(row)}"
            for row in filter(is_on_gpu, rows)
        ),
    ]
    ratios = {**dict.fromkeys(TIME_FACTORS), "ET": ratio}
    data = {"points": names, "ratios": ratios, "dominant": None, "tie": is_tie}
    title = f"{title}: a tie" if is_tie else title
    return Finding("pair", title, join_lines(lines), _select_remedy(rows), data)


def _select_remedy(rows: Sequence[TimedRow]) -> str:
    return COMPARE_COUNTS if any(row.device_source for row in rows) else COLLECT_COUNTS


def _format_counts(row: TimedRow) -> str:
    parts = [
        template.format(formatter(value))
        for value, formatter, template in (
            (row.device_kernel_time, format_seconds, "{} inside kernels"),
            (row.device_IC, format_quantity, "{} warp instructions"),
            (row.device_occupancy, format_percent, "{} occupancy"),
            (row.device_coalescing, format_percent, "{} coalescing"),
            (row.device_bank_conflicts, format_quantity, "{} bank conflicts"),
        )
        if value is not None
    ]
    return f" Nsight Compute measured {', '.join(parts)}." if parts else ""


def _format_cpu_point(row: TimedRow) -> str:
    return f"{row.impl} at {format_threads(row.omp_threads)}"


def _format_gpu_times(row: TimedRow) -> str:
    kernels, copies = (
        "unknown" if seconds is None else format_seconds(seconds)
        for seconds in (row.device_time, row.transfer_time)
    )
    return f"{format_seconds(row.ET)} (kernels {kernels}, copies {copies})"


def _format_rates(variant: GpuVariant) -> str:
    parts = [
        f"{format_quantity(rate)} {unit}"
        for column, unit in RATE_UNITS.items()
        if (rate := variant.row.get_value(column))
    ]
    if variant.roof_fraction:
        parts.append(f"{format_percent(variant.roof_fraction)} of the GPU's {variant.roof} roof")
    return f" The kernels reach {', '.join(parts)}." if parts else ""
