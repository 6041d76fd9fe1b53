"""Words the breakdowns of time: by function, by layer of a training step, and by case."""

from layerprof.analysis.explain.breakdown import CaseWinner, Overview, StepBreakdown
from layerprof.analysis.explain.profile import TimeProfile
from layerprof.base.formatting import format_count, format_percent
from layerprof.base.units import format_seconds
from layerprof.render.explain.dispatch import Context, render_finding
from layerprof.render.explain.items import Finding
from layerprof.render.explain.phrases import (
    format_fractions,
    format_series,
    format_threads,
    join_lines,
)
from layerprof.store.rows import PartRow

MAX_LISTED_LAYERS = 6
MAX_LISTED_CASES = 16


@render_finding.register
def _render_time_profile(profile: TimeProfile, _: Context) -> Finding:
    function, fraction = next(iter(profile.functions.items()))
    title = (
        f"{format_series(profile.series)} spends {format_percent(fraction)} of its time in "
        f"{function}, at {format_threads(profile.row.omp_threads)}"
    )
    lines = [f"By function, from samples: {format_fractions(profile.functions)}."]
    if profile.lines != profile.functions:
        lines.append(f"By line: {format_fractions(profile.lines)}.")
    remedy = "Tune the largest first. No part can save more than its fraction of the time."
    data = {"impl": profile.series.impl, "functions": profile.functions, "lines": profile.lines}
    return Finding("time", title, join_lines(lines), remedy, data)


@render_finding.register
def _render_step(step: StepBreakdown, context: Context) -> Finding:
    fractions = {_format_layer(parts[0]): step.compute_fraction(parts) for parts in step.layers}
    lines = [
        f"A step takes {format_seconds(step.row.ET)}; its parts, "
        f"{format_seconds(step.total_seconds)}."
    ]
    for parts in step.layers[:MAX_LISTED_LAYERS]:
        functions = (f"{p.function} {format_percent(step.compute_fraction([p]))}" for p in parts)
        details = f" ({', '.join(functions)})" if len(parts) > 1 else ""
        percent = format_percent(step.compute_fraction(parts))
        lines.append(f"{_format_layer(parts[0])}: {percent}{details}.")
    if others := list(fractions.values())[MAX_LISTED_LAYERS:]:
        lines.append(f"The other {len(others)}: {format_percent(sum(others))}.")
    layer, fraction = next(iter(fractions.items()))
    title = f"{context.format_label(step.row)}: {layer} takes {format_percent(fraction)} of a step"
    remedy = f"Work on {layer} first."
    if fraction < 0.999:
        remedy += f" Even if it took no time, a step would gain only {1 / (1 - fraction):.2f}×."
    data = {"impl": step.row.impl, "shares": fractions}
    return Finding("step", title, join_lines(lines), remedy, data)


def _format_layer(part: PartRow) -> str:
    if not part.layer_type:
        return str(part.function)
    return f"layer {part.layer} ({part.layer_type.removesuffix('_layer_t')})"


@render_finding.register
def _render_overview(overview: Overview, context: Context) -> Finding:
    winners, detailed_count = overview.winners, overview.detailed_count
    lines = [_format_winner(winner, context) for winner in winners[:MAX_LISTED_CASES]]
    if len(winners) > MAX_LISTED_CASES:
        lines.append(f"... and {len(winners) - MAX_LISTED_CASES:,} that take less time.")
    remedy = "Start with the most expensive."
    if detailed_count < len(winners):
        example = winners[detailed_count]
        selector = context.names.format_case_selector(example.best, example.case.setting_columns)
        remedy += (
            f" The findings below cover the first {detailed_count}; `--all` gives all, and "
            f"`--only` selects others, as in --only {selector}."
        )
    records = [
        {
            "case": winner.case.label,
            "best": None if winner.best.oversubscribed else context.format_name(winner.best),
            "ET": None if winner.best.oversubscribed else winner.best.ET,
        }
        for winner in winners
    ]
    title = f"The best point of each of {len(winners):,} cases, the most expensive first"
    return Finding("overview", title, join_lines(lines), remedy, {"jobs": records})


def _format_winner(winner: CaseWinner, context: Context) -> str:
    if winner.best.oversubscribed:
        return f"{winner.case.label}: every point is oversubscribed."
    label = Context(context.data, context.names, winner.case).format_label(winner.best)
    text = f"{winner.case.label}: {label}"
    if winner.tie_count:
        text += f" (a tie with {format_count(winner.tie_count, 'other')})"
    text += f", {format_seconds(winner.best.ET)}"
    if winner.time_fraction:
        text += f", {format_percent(winner.time_fraction)} of the sum"
    return f"{text}."
