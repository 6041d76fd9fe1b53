"""Words the speedup and the cause of each phase."""

import dataclasses

from layerprof.analysis.explain.phases import Phase, Phases
from layerprof.base.formatting import format_percent
from layerprof.base.units import format_seconds
from layerprof.render.explain.causes import render_cause
from layerprof.render.explain.dispatch import Context, render_finding
from layerprof.render.explain.items import Finding
from layerprof.render.explain.phrases import format_series, format_threads, join_lines


@render_finding.register
def _render_phases(phases: Phases, _: Context) -> Finding:
    row = phases.row
    title = f"Phases of {format_series(phases.series)} at {format_threads(row.omp_threads)}"
    records = [
        {
            "name": phase.name,
            "excludes_callees": phase.excludes_callees,
            "time": phase.seconds,
            "speedup": phase.speedup,
            "cause": phase.cause and dataclasses.asdict(render_cause(phase.cause)),
        }
        for phase in phases.phases
    ]
    return Finding(
        "phases",
        f"{title}, from samples",
        join_lines(_format_phase(phase, row.ET) for phase in phases.phases),
        "`--focus` with a phase's name gives the evidence and the remedies for that phase alone.",
        {"impl": phases.series.impl, "threads": row.omp_threads, "phases": records},
    )


def _format_phase(phase: Phase, total_seconds: float) -> str:
    name = f"{phase.name} (own code)" if phase.excludes_callees else phase.name
    parts = [f"{format_seconds(phase.seconds)} ({format_percent(phase.seconds / total_seconds)})"]
    if phase.speedup:
        parts.append(f"speedup {phase.speedup:.2f}")
    parts.append(render_cause(phase.cause).located_label if phase.cause else "no cause found")
    return f"{name}: {', '.join(parts)}."
