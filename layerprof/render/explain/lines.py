"""Words the findings that attribute counts to source lines."""

from typing import Any

from layerprof.analysis.explain.causes import CauseKind
from layerprof.analysis.explain.lines import MISSES_COLUMN, FalseSharing, HotLine, HotLines
from layerprof.analysis.explain.results_index import require_value
from layerprof.base.formatting import format_list, format_percent, format_ratio
from layerprof.base.units import format_quantity
from layerprof.render.explain.causes import get_cause_remedy
from layerprof.render.explain.dispatch import Context, render_finding
from layerprof.render.explain.items import Finding
from layerprof.render.explain.phrases import (
    format_added_lines,
    format_source_line,
    format_threads,
    join_lines,
)
from layerprof.store.profile import OPENMP_RUNTIME

REDUCE_ADDED_WORK = (
    "Threads must make up for this before they gain anything. Move the added work out of the "
    "loops: a private copy, for example, can be cleared and merged once per thread."
)
NO_CHANGE_NEEDED = "They cost no time overall: on one thread it is no slower than baseline."
REDUCE_OPENMP_OVERHEAD = (
    "The OpenMP runtime comes first: open fewer parallel regions, or use larger chunks."
)


@render_finding.register
def _render_hot_lines(finding: HotLines, _: Context) -> Finding:
    row, excess = finding.row, finding.excess
    lines = [_format_hot_line(line, finding.totals) for line in finding.lines]
    data: dict[str, Any] = {
        "impl": row.impl,
        "threads": row.omp_threads,
        "lines": [
            {"file": line.source.file, "line": line.source.line}
            | {column: line.counts.get(column) for column in finding.totals}
            for line in finding.lines
        ],
    }
    if not excess:
        quantity = "instructions" if finding.has_instruction_counts else "simulated misses"
        title = f"{row.impl}: where the {quantity} are, at {format_threads(row.omp_threads)}"
        is_runtime_first = finding.lines[0].source.file == OPENMP_RUNTIME
        remedy = REDUCE_OPENMP_OVERHEAD if is_runtime_first else "Tune these lines first."
        return Finding("lines", title, join_lines(lines), remedy, data)

    count, baseline_count = require_value(row.IC), require_value(excess.baseline.IC)
    data["baseline_IC_ratio"] = baseline_count / count
    title = f"{row.impl} runs {format_ratio(count / baseline_count)} baseline's instructions"
    comparison = (
        f"At 1 thread, baseline's IC over {row.impl}'s is {baseline_count / count:.2f}: "
        f"{format_quantity(baseline_count)} against {format_quantity(count)} ({row.IC_source})."
    )
    added_lines = "The results do not say which lines add them."
    if finding.has_instruction_counts:
        added_lines = format_added_lines(excess.added_lines)
    remedy = NO_CHANGE_NEEDED if excess.is_faster else REDUCE_ADDED_WORK
    return Finding("lines", title, join_lines([comparison, added_lines, *lines]), remedy, data)


def _format_hot_line(line: HotLine, totals: dict[str, float]) -> str:
    fractions = (
        f"{format_percent(count / totals[column])} of "
        + ("simulated misses" if column == MISSES_COLUMN else "instructions")
        for column, count in line.counts.items()
    )
    return f"{format_source_line(line.source)}: {', '.join(fractions)}."


@render_finding.register
def _render_false_sharing(sharing: FalseSharing, _: Context) -> Finding:
    thread_counts, miss_count = sharing.thread_counts, sharing.miss_count
    title = f"{sharing.impl} has false sharing at {format_list(map(str, thread_counts))} threads"
    lines = [
        f"At {format_threads(thread_counts[0])}, {format_quantity(miss_count)} simulated L1 misses "
        f"per call, {format_percent(sharing.miss_fraction)} of all, happen only because another "
        "thread wrote other bytes of the same cache line. The real number depends on how the "
        "threads interleave.",
        *(
            f"{format_source_line(line.source)}: {format_percent(line.count / miss_count)} of them."
            for line in sharing.lines
        ),
    ]
    remedy = get_cause_remedy(CauseKind.FALSE_SHARING)
    data = {"impl": sharing.impl, "threads": thread_counts, "simulated_false_sharing": miss_count}
    return Finding("false_sharing", title, join_lines(lines), remedy, data)
