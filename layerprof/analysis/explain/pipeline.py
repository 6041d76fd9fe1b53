"""Selects the rules that apply to a run, and orders their findings."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from layerprof.analysis.device import is_on_gpu, select_cpu_points
from layerprof.analysis.explain import (
    breakdown,
    caveats,
    device,
    diagnosis,
    lines,
    pairs,
    phases,
    profile,
    projection,
    ranking,
    ranks,
    roofline,
    scaling,
)
from layerprof.analysis.explain.failures import FailedPoint, group_failures, list_failed_points
from layerprof.analysis.explain.findings import FindingData, ScopedFinding
from layerprof.analysis.explain.focus import Focus, is_under_function, list_scoped_stacks
from layerprof.analysis.explain.frames import list_user_frames
from layerprof.analysis.explain.model import summarize_model
from layerprof.analysis.explain.results_index import ResultsIndex
from layerprof.analysis.explain.summary import Summary, summarize_cases
from layerprof.analysis.explain.whole_model.profile import profile_model
from layerprof.base.errors import InputError
from layerprof.store.cases import Case, Series, build_cases, get_cost_key, get_speed_key, is_timed
from layerprof.store.rows import ResultRow, TimedRow
from layerprof.store.run_data import RunData
from layerprof.store.stacks import compute_inclusive_times

# Once the cases have this many findings, further cases get none unless all are requested.
FINDING_COUNT_LIMIT = 20
MAX_SUGGESTED_FUNCTIONS = 8

# A rule examines one case, or one variant in it, and yields findings. It gets only CPU points.
CaseRule = Callable[[ResultsIndex, Case], Iterator[FindingData]]
VariantRule = Callable[[ResultsIndex, Case, Series], Iterator[FindingData]]

CASE_RULES: tuple[CaseRule, ...] = (projection.rank_projections, roofline.analyze_roofline)
VARIANT_RULES: tuple[VariantRule, ...] = (
    diagnosis.find_causes,
    phases.analyze_phases,
    breakdown.analyze_step,
    ranking.rank_settings,
    scaling.analyze_scaling,
    ranks.analyze_rank_scaling,
    lines.find_false_sharing,
    pairs.compare_with_best,
    profile.analyze_profile,
    lines.find_hot_lines,
)
FOCUS_RULES: tuple[VariantRule, ...] = (
    diagnosis.find_causes,
    scaling.analyze_scaling,
    ranks.analyze_rank_scaling,
    profile.analyze_profile,
)
# These use only counts, which are valid even if all of a variant's points are oversubscribed.
COUNT_RULES: tuple[VariantRule, ...] = (lines.find_false_sharing, lines.find_hot_lines)


@dataclass(frozen=True)
class Analysis:
    """Everything that an explanation reports, as data."""

    index: ResultsIndex
    findings: list[ScopedFinding]
    summary: Summary
    failed_points: list[FailedPoint]
    warnings: list[caveats.Caveat]


def analyze_run(
    data: RunData, only: str | Sequence[str] | None = None, all_cases: bool = False
) -> Analysis:
    """Analyze the points of `data` that match the selector `only`.

    The summary covers every case. Unless `all_cases` is set, only the most expensive cases get
    findings of their own.
    """
    # The index keeps every point, so that names and the disturbance test do not depend on `only`.
    index = ResultsIndex(data)
    data = _select_points(index, only)
    rows = data.get_rows(ResultRow)
    cases = sorted(build_cases(data), key=get_cost_key)

    if any(subject.is_whole_model for subject in data.subjects):
        return _analyze_whole_model(index, data, cases)

    case_findings: list[ScopedFinding] = []
    detailed_count = 0
    while detailed_count < len(cases) and (all_cases or len(case_findings) < FINDING_COUNT_LIMIT):
        case_findings += _analyze_case(index, cases[detailed_count])
        detailed_count += 1

    failed_points = list_failed_points(index, rows)
    run_findings = [*group_failures(failed_points), *device.analyze_gpu_sweep(rows, cases)]
    if not only and (model := summarize_model(data)):
        run_findings.append(model)
    elif len(cases) > 1:
        run_findings.append(breakdown.build_overview(cases, detailed_count))
    findings = [*map(ScopedFinding, run_findings), *case_findings]
    if cases:
        timed_rows = list(filter(is_timed, rows))
        findings += map(ScopedFinding, caveats.find_limits(index, timed_rows, include_scaling=True))
    elif not findings:
        findings.append(ScopedFinding(caveats.NoTimedPoints(len(rows))))
    warnings = list(caveats.find_warnings(index, cases))
    return Analysis(index, findings, summarize_cases(index, cases), failed_points, warnings)


def _analyze_whole_model(index: ResultsIndex, data: RunData, cases: Sequence[Case]) -> Analysis:
    """The other rules have remedies for a kernel's source, which a model's user does not edit."""
    rows = data.get_rows(ResultRow)
    failed_points, model = list_failed_points(index, rows), profile_model(data)
    run_findings = [*group_failures(failed_points), *((model, *model.advice) if model else ())]
    findings = list(map(ScopedFinding, run_findings))
    for case in cases:
        findings += (ScopedFinding(f, case) for f in roofline.analyze_roofline(index, case))
    findings = findings or [ScopedFinding(caveats.NoTimedPoints(len(rows)))]
    summary = Summary([(result, None) for result, _ in summarize_cases(index, cases).variants], [])
    warnings = list(caveats.find_warnings(index, cases))
    return Analysis(index, findings, summary, failed_points, warnings)


def analyze_focus(
    data: RunData, function: str, only: str | Sequence[str] | None = None
) -> Analysis:
    """Analyze the sampled time under `function`, in the points that match the selector `only`.

    Raises InputError if no point has enough samples there.
    """
    index = ResultsIndex(data)
    cases = build_cases(_select_points(index, only))
    is_selected = partial(is_under_function, function)
    focus = Focus(index, is_selected, partial(list_scoped_stacks, index))
    focused_cases = [case for case in map(focus.restrict_case, cases) if case.rows]
    if not focused_cases:
        raise InputError(_format_focus_error(index, cases, function))
    focused_cases.sort(key=get_cost_key)
    findings = [
        ScopedFinding(finding, case, series.impl)
        for case in focused_cases
        for series in case.best_series
        for rule in FOCUS_RULES
        for finding in rule(focus.index, case, series)
    ]
    summary = summarize_cases(focus.index, focused_cases)
    return Analysis(index, findings, summary, [], list(caveats.find_warnings(index, cases)))


def _format_focus_error(index: ResultsIndex, cases: Sequence[Case], function: str) -> str:
    stacks = [
        stack._replace(frames=frames)
        for case in cases
        for row in case.fitting.timed
        for stack in index.get_stacks(row)
        if (frames := list_user_frames(stack))
    ]
    if not stacks:
        return f"focus = {function!r} needs call stacks, and these results have none"
    names = ", ".join(list(compute_inclusive_times(stacks))[:MAX_SUGGESTED_FUNCTIONS])
    return (
        f"focus = {function!r} matches too few samples of work; the functions with the most time "
        f"are {names}"
    )


def analyze_pair(
    data: RunData, names: Sequence[str], only: str | Sequence[str] | None = None
) -> Analysis:
    """Compare the two points called `names`, among those that match the selector `only`.

    The first finding is the comparison. Raises InputError unless both names are of timed points.
    """
    index = ResultsIndex(_select_points(ResultsIndex(data), only))
    if isinstance(names, str) or len(names) != 2:
        raise InputError(f'pair = {names!r} is not valid: name two points, as in ("i:4", "nn:4")')
    first, second = rows = [_find_timed_point(index, name) for name in names]
    comparison: FindingData
    if any(map(is_on_gpu, rows)):
        comparison = device.GpuPair(first, second)
    elif first.oversubscribed or second.oversubscribed:
        comparison = projection.compare_projected_pair(first, second)
    else:
        comparison = pairs.compare_pair(index, first, second)
    findings = [comparison, *caveats.find_limits(index, rows, include_scaling=False)]
    return Analysis(index, list(map(ScopedFinding, findings)), Summary([], []), [], [])


def _select_points(index: ResultsIndex, only: str | Sequence[str] | None) -> RunData:
    if not only:
        return index.data
    selector = only if isinstance(only, str) else ",".join(only)
    points, df = [row.point for row in index.names.select_points(selector)], index.data.df
    return dataclasses.replace(index.data, df=df[df["point"].isin(points)])


def _find_timed_point(index: ResultsIndex, name: str) -> TimedRow:
    row = index.names.find_point(name)
    if is_timed(row):
        return row
    reason = f": {row.note}" if row.note else ""
    raise InputError(f"point {name} has no time; its status is {row.status}{reason}")


def _analyze_case(index: ResultsIndex, case: Case) -> Iterator[ScopedFinding]:
    for finding in (*ranking.rank_points(case), *device.rank_gpu_points(case)):
        yield ScopedFinding(finding, case)
    if not (case := select_cpu_points(case)).timed:
        return
    for case_rule in CASE_RULES:
        yield from (ScopedFinding(data, case) for data in case_rule(index, case))
    for series in sorted(case.best_series, key=lambda series: get_speed_key(series.best)):
        for rule in COUNT_RULES if series.best.oversubscribed else VARIANT_RULES:
            yield from (ScopedFinding(d, case, series.impl) for d in rule(index, case, series))
