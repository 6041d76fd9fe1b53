"""Words the warnings, and the finding on what the results cannot show."""

from layerprof.analysis.explain.caveats import (
    MAX_INTERVAL_WIDTH,
    Caveat,
    CaveatKind,
    Limits,
    NoTimedPoints,
)
from layerprof.analysis.ratios import ASSUMED_RELATIVE_ERROR
from layerprof.base.formatting import format_count, format_list, format_percent
from layerprof.render.explain.dispatch import Context, Description, render_finding
from layerprof.render.explain.items import Finding
from layerprof.render.explain.phrases import (
    RUN_WHEN_IDLE,
    format_threads,
    join_lines,
    join_sentences,
)

RUN_SWEEP = "`layerprof run` measures intervals, and counts and times every thread."
USE_COUNTERS = "Hardware counters would measure them; `layerprof doctor` says how to get those."
USE_LARGER_MACHINE = "Measure those thread counts on a larger machine."
OVERSUBSCRIBED = (
    "From {min_threads} on, some points have more threads than usable CPUs. Their measured times "
    "describe the scheduler, so no finding uses them."
)

# `_describe_caveat` fills in the fields of each text.
CAVEAT_TEMPLATES = {
    CaveatKind.DISTURBED_RUN: Description(
        "DISTURBED: other processes slowed {count:,} of {examined_points}, so their times may be "
        "too long, and only exact counts identify their causes.",
        RUN_WHEN_IDLE,
    ),
    CaveatKind.DISTURBED_POINTS: Description(
        "Other processes disturbed {points}. Their times and waits may not be due to the code.",
        RUN_WHEN_IDLE,
    ),
    CaveatKind.UNFINISHED_RUN: Description(
        "The run did not finish, so points are missing.", "The same command resumes it."
    ),
    CaveatKind.UNCHECKED_RESULTS: Description(
        "No result of {few_variants} was checked, so trust no ranking yet."
    ),
    CaveatKind.UNCHECKED_RACES: Description(
        "Data races were not checked in {few_points}, which explain recommends.",
        "The column `note` says why, unless the run had the check disabled.",
    ),
    CaveatKind.LEARNABLE_BRANCHES: Description(
        "Every call repeats the same data, so the processor can learn the branches in the hot "
        "loop of {few_variants}, which may be slower on new data.",
        "Try a larger input.",
    ),
    CaveatKind.ESTIMATED_CYCLES: Description(
        "Cycles are estimated, as user-mode time × a clock measured between calls. So CPI and CT "
        "are estimates, and cannot show a change of clock during the call.",
        USE_COUNTERS,
    ),
    CaveatKind.SIMULATED_MISSES: Description(
        "Misses are simulated, with no prefetcher. They do not show what a miss costs.",
        USE_COUNTERS,
    ),
    CaveatKind.MISSING_IC: Description(
        "There is no IC for {variants}, so no split into IC, CPI and CT.",
        "A point's `note` says why it has no count.",
    ),
    CaveatKind.SPINNING_COUNTED: Description(
        "Hardware counts include the instructions of threads that spin while they wait.",
        'wait_policy = "passive" stops the spinning.',
    ),
    CaveatKind.MISSING_INTERVALS: Description(
        f"Times have no intervals. Each is assumed accurate to ±{ASSUMED_RELATIVE_ERROR:.0%}.",
        RUN_SWEEP,
    ),
    CaveatKind.WIDE_INTERVALS: Description(
        "{count:,} of {examined_count:,} times have intervals wider than "
        f"±{MAX_INTERVAL_WIDTH / 2:.0%}. Ratios and parts derived from them are as uncertain.",
        "For narrower intervals, raise `budget` and run on an idle machine.",
    ),
    CaveatKind.OFF_CPU_TIME: Description(
        "Even a single thread was off its CPU for {percent} of the time. Unless the code sleeps, "
        "other programs were running, and they distort every time and wait.",
        RUN_WHEN_IDLE,
    ),
    CaveatKind.SEVERAL_NODES: Description(
        "The points ran on several machines.", "Compare only those with the same `node`."
    ),
    CaveatKind.OVERSUBSCRIBED: Description(OVERSUBSCRIBED, USE_LARGER_MACHINE),
    CaveatKind.OVERSUBSCRIBED_AND_PROJECTED: Description(
        f"{OVERSUBSCRIBED} A projected range assumes further cores like this machine's.",
        USE_LARGER_MACHINE,
    ),
    CaveatKind.MISSING_THREAD_COUNTS: Description(
        "Speedup needs a point at 1 thread and one at more.", "Add both to `threads`."
    ),
    CaveatKind.MISSING_THREAD_TIMES: Description(
        "There are no per-thread times, so serial code, imbalance, locks, and fork and join "
        "cannot be distinguished.",
        RUN_SWEEP,
    ),
    CaveatKind.EXTRAPOLATED_TOTALS: Description(
        "TIC and Tmisses are extrapolated from thread 0, which is wrong when threads do "
        "unequal work. No finding uses them.",
        RUN_SWEEP,
    ),
}


def format_warning(caveat: Caveat, context: Context) -> str:
    """Return the caveat and its remedy as one paragraph."""
    return join_sentences(_describe_caveat(caveat, context))


def _describe_caveat(caveat: Caveat, context: Context) -> Description:
    template, variants = CAVEAT_TEMPLATES[caveat.kind], [row.impl for row in caveat.rows]
    text = template.text.format(
        count=len(caveat.rows),
        examined_count=caveat.examined_count,
        examined_points=format_count(caveat.examined_count, "point"),
        points=format_list(map(context.format_name, caveat.rows)),
        few_points=format_list(map(context.format_name, caveat.rows), 3),
        variants=format_list(variants),
        few_variants=format_list(variants, 3),
        min_threads=format_threads(min((row.omp_threads for row in caveat.rows), default=0)),
        percent=format_percent(caveat.fraction),
    )
    return Description(text, template.remedy)


@render_finding.register
def _render_limits(limits: Limits, context: Context) -> Finding:
    descriptions = [_describe_caveat(caveat, context) for caveat in limits.caveats]
    return Finding(
        "limits",
        title="What these results cannot tell",
        text=join_lines(description.text for description in descriptions),
        remedy=join_sentences(description.remedy for description in descriptions),
    )


@render_finding.register
def _render_no_timed_points(finding: NoTimedPoints, _: Context) -> Finding:
    return Finding(
        "limits",
        title="There is nothing to explain",
        text=f"Of {format_count(finding.point_count, 'point')}, none has a time.",
        remedy="Run the sweep to its end. The column `note` says why a point was skipped.",
    )
