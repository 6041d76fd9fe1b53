"""Words the rankings and comparisons of oversubscribed points."""

from collections.abc import Sequence

from layerprof.analysis.explain.projection import ProjectedPair, ProjectedRanking, UnprojectedPoints
from layerprof.analysis.explain.results_index import require_value
from layerprof.base.formatting import format_count, format_list, format_ratio
from layerprof.base.sequences import group_by
from layerprof.base.units import format_quantity, format_seconds_range
from layerprof.render.explain.dispatch import Context, render_finding
from layerprof.render.explain.items import Finding
from layerprof.render.explain.phrases import format_threads, format_time, join_lines
from layerprof.store.cases import explain_missing_projection, get_projected_range
from layerprof.store.rows import TimedRow

MAX_LISTED_LINES = 8
MAX_EXAMINED_POINTS = 64  # looking up why a point has no projection scans the tables
CONFIRM_BY_MEASURING = (
    "Projected times are not measured. To confirm them, run on a core for each thread."
)
FIT_THE_CPUS = "Sweep thread counts that fit the usable CPUs, or run on a larger machine."


@render_finding.register
def _render_projected_ranking(ranking: ProjectedRanking, context: Context) -> Finding:
    ranked, best = ranking.ranked, ranking.ranked[0].row
    leaders = format_list(map(context.format_variant, [best, *ranking.ties]), 4)
    verdict = f"a tie of {leaders}" if ranking.ties else f"{leaders} leads"
    if len(ranked) == 1:
        verdict = f"{leaders} takes {_format_time_range(best)}"
    title = f"Projected for {format_threads(best.omp_threads)} with a core each: {verdict}"

    lines = []
    for previous, entry in zip([None, *ranked], ranked[:MAX_LISTED_LINES], strict=False):
        line = f"{context.format_variant(entry.row)}: {_format_time_range(entry.row)}"
        if entry.speedup:
            line += f", a speedup of {entry.speedup[0]:.2f} to {entry.speedup[1]:.2f}"
        if previous and entry.row in ranking.ties_with_previous:
            line += f"; a tie with {context.format_variant(previous.row)}"
        lines.append(f"{line}.")
    if len(ranked) > MAX_LISTED_LINES:
        lines.append(f"... and {len(ranked) - MAX_LISTED_LINES:,} more.")
    lines += _describe_drift([entry.row for entry in ranked])
    if ranking.unranked:
        variants = format_list(map(context.format_variant, ranking.unranked))
        lines.append(f"Not ranked, because they have no projection: {variants}.")
    data = {
        "threads": best.omp_threads,
        "best": context.format_name(best),
        "tied_with_best": list(map(context.format_name, ranking.ties)),
        "points": [
            {
                "point": context.format_name(entry.row),
                "low": entry.low,
                "high": entry.high,
                "source": "projected" if entry.row.oversubscribed else "measured",
            }
            for entry in ranked
        ],
    }
    return Finding("projection", title, join_lines(lines), CONFIRM_BY_MEASURING, data)


@render_finding.register
def _render_unprojected_points(points: UnprojectedPoints, context: Context) -> Finding:
    count = format_count(len(points.rows), "oversubscribed point")
    title = f"Not ranked: {count} with no projection"
    if points.is_entire_case:
        title = "Nothing can be ranked: every point is oversubscribed, and none has a projection"
    text = join_lines(_format_reasons(points.rows, context))
    data = {"points": list(map(context.format_name, points.rows))}
    return Finding("unprojected", title, text, FIT_THE_CPUS, data)


@render_finding.register
def _render_projected_pair(pair: ProjectedPair, context: Context) -> Finding:
    first, second = rows = pair.first, pair.second
    names = list(map(context.format_name, rows))
    if pair.time_ratio:
        ratio = " to ".join(map(format_ratio, pair.time_ratio))
        title = f"{names[0]} is projected to take {ratio} as long as {names[1]}"
        lines = [f"The times are {_format_time_range(first)} and {_format_time_range(second)}."]
        if pair.is_tie:
            title += ": a tie"
            lines[0] += " They overlap."
        lines += _describe_drift(rows)
    else:
        title = f"The times of {names[0]} and {names[1]} cannot be compared"
        lines = _format_reasons(pair.unprojected, context)
    if pair.ic_ratio:
        first_count, second_count = (format_quantity(require_value(row.IC)) for row in rows)
        lines.append(
            f"IC {pair.ic_ratio:.2f}: thread 0 runs {first_count} instructions against "
            f"{second_count} ({first.IC_source or 'source not stated'})."
        )
    else:
        lines.append("There is no ratio of IC, which needs both counts from one source.")
    lines.append(
        "There is no CPI or CT: with more threads than CPUs, they would describe the scheduler."
    )
    low, high = pair.time_ratio or (None, None)
    data = {
        "points": names,
        "ratios": {
            "IC": pair.ic_ratio,
            **dict.fromkeys(("CPI", "CT", "ET")),
            "ET_projected_low": low,
            "ET_projected_high": high,
        },
        "dominant": None,
        "cause": None,
        "tie": pair.is_tie,
        "sources": {"IC": [first.IC_source, second.IC_source], "cycles": [None, None]},
    }
    remedy = CONFIRM_BY_MEASURING if pair.time_ratio else FIT_THE_CPUS
    return Finding("pair", title, join_lines(lines), remedy, data)


def _format_time_range(row: TimedRow) -> str:
    if projected := get_projected_range(row):
        return f"a projected {format_seconds_range(*projected)}"
    return f"a measured {format_time(row)}"


def _describe_drift(rows: Sequence[TimedRow]) -> list[str]:
    """Return a sentence on the allowance for drift in the ranges of `rows`, if they have one."""
    return [
        f"A projected time allows for this run's drift, of {row.drift_low:.2f}× to "
        f"{row.drift_high:.2f}×. Ratios and ties do not, since it affects all points alike."
        for row in rows
        if row.drift_low != row.drift_high
    ][:1]


def _format_reasons(rows: Sequence[TimedRow], context: Context) -> list[str]:
    examined = rows[:MAX_EXAMINED_POINTS]
    by_reason = group_by(examined, lambda row: explain_missing_projection(context.data, row))
    return [
        f"{format_list(map(context.format_name, group))}: not projected, because {reason}."
        for reason, group in list(by_reason.items())[:MAX_LISTED_LINES]
    ]
