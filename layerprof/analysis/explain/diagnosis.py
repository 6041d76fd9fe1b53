"""Merges and ranks the costs that the rules report for a variant."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from layerprof.analysis.device import is_on_gpu
from layerprof.analysis.explain import waits, work
from layerprof.analysis.explain.callers import attach_context, separate_callbacks
from layerprof.analysis.explain.causes import CauseKind, Cost, Evidence
from layerprof.analysis.explain.directives import find_unused_directive
from layerprof.analysis.explain.exact_counts import find_counted_costs
from layerprof.analysis.explain.findings import FindingData
from layerprof.analysis.explain.ranks import RankScalingLoss, find_rank_costs
from layerprof.analysis.explain.results_index import ResultsIndex
from layerprof.analysis.explain.team import find_team_costs
from layerprof.analysis.explain.thread_counts import select_limiting_point, select_reliable_points
from layerprof.base.sequences import group_by
from layerprof.store.cases import Case, Series, find_fastest
from layerprof.store.rows import TimedRow

MIN_REPORTED_FRACTION = 0.12  # of a point's time
# An unexplained loss of speedup above this fraction ranks before the causes in the work.
MIN_LEADING_UNEXPLAINED_FRACTION = 0.25
# Samples cannot distinguish a smaller remainder from zero, so they do not bound the gain.
MIN_RESOLVABLE_FRACTION = 0.02
# Their fractions are far above what removing them usually saves. The calibration loop, for
# example, loses more on a shared core than most code does.
LOOSELY_BOUNDED_KINDS = (CauseKind.SCALAR_CODE, CauseKind.NARROW_VECTORS, CauseKind.SHARED_CORES)

PointCost = tuple[Cost, TimedRow]


@dataclass(frozen=True)
class DisturbedTimes(Evidence):
    """Other processes disturbed the point, so its times and samples support no cause."""


@dataclass(frozen=True)
class DiagnosedCause:
    """A cost that is large enough to report, at the point where it was measured."""

    cost: Cost
    row: TimedRow
    case_label: str
    gain: float | None  # an upper bound on the speedup from removing it, if the data gives one


@dataclass(frozen=True)
class Diagnosis(FindingData):
    impl: str
    causes: list[DiagnosedCause]  # the main one first


def diagnose_series(index: ResultsIndex, case: Case, series: Series) -> list[DiagnosedCause]:
    """Return a variant's causes, the main one first, with at most one of each kind."""
    fitting = series.fitting.points
    if not fitting or is_on_gpu(series.best):
        return []
    smallest, largest = fitting[min(fitting)], fitting[max(fitting)]
    if not (points := select_reliable_points(index, fitting)):
        costs = _merge_costs(find_counted_costs(index, smallest, largest))
        costs.append(Cost(CauseKind.WITHHELD, 1, DisturbedTimes()))
        return [DiagnosedCause(cost, largest, case.label, None) for cost in costs]

    def list_team_costs(row: TimedRow) -> list[PointCost]:
        costs = _merge_costs(find_team_costs(index, points.get(1, row), row))
        return [(cost, row) for cost in costs]

    limiting, best = select_limiting_point(index, points), find_fastest(points.values())
    parallel_costs = list_team_costs(limiting)
    parallel_costs += [
        (cost, series.best)
        for cost in find_rank_costs(index, case, series)
        if cost.fraction >= MIN_REPORTED_FRACTION
    ]
    # What limits scaling ranks first, unless the code is not threaded at all.
    is_threaded = _can_be_threaded(index, limiting)
    leading: list[PointCost] = []
    trailing: list[PointCost] = []
    for cost, row in parallel_costs:
        is_large = cost.fraction > MIN_LEADING_UNEXPLAINED_FRACTION
        is_parallel = is_threaded or isinstance(cost.evidence, RankScalingLoss)
        is_leading = is_parallel and (cost.kind is not CauseKind.UNEXPLAINED or is_large)
        (leading if is_leading else trailing).append((cost, row))
    sampled = next(row for row in points.values() if not index.is_disturbed(row))
    trailing += [(cost, best) for cost in _diagnose_work(index, sampled, best)]
    ranked = _rank_costs(leading) + _rank_costs(trailing)
    # What appears only in larger teams ranks last.
    for row in points.values():
        if row.omp_threads > limiting.omp_threads:
            ranked += [item for item in list_team_costs(row) if not item[0].kind.is_unexplained]
    by_kind = group_by(ranked, lambda item: item[0].kind)
    return [
        DiagnosedCause(cost, row, case.label, _estimate_gain(index, cost, row))
        for (cost, row), *_ in by_kind.values()
    ]


def diagnose_point(index: ResultsIndex, row: TimedRow) -> list[Cost]:
    """Return one point's costs: first those of its team, then those of its work."""
    single = index.find_single_thread_point(row) or row
    single = row if row.omp_threads == 1 else single
    team_costs = _merge_costs(find_team_costs(index, single, row))
    return team_costs + _diagnose_work(index, single, row)


def find_causes(index: ResultsIndex, case: Case, series: Series) -> Iterator[Diagnosis]:
    """Yield the variant's diagnosis, if it has any cause."""
    if causes := diagnose_series(index, case, series):
        yield Diagnosis(series.impl, causes)


def _can_be_threaded(index: ResultsIndex, row: TimedRow) -> bool:
    threads = index.get_threads(row)
    has_regions = any(thread.regions != 0 for thread in threads)
    if not threads or has_regions or waits.has_non_openmp_threads(index, row):
        return True
    return find_unused_directive(index, row) is not None


def _diagnose_work(index: ResultsIndex, sampled: TimedRow, best: TimedRow) -> list[Cost]:
    """Return the costs in the samples of `sampled`, led by the roof if either point is near one."""
    remainder, costs = separate_callbacks(index, sampled)
    costs += work.find_work_costs(remainder, sampled)
    costs = [attach_context(index, sampled, cost) for cost in _merge_costs(costs)]
    roof = work.find_roof_cost(index, best) or work.find_roof_cost(index, sampled)
    if not roof:
        return costs
    # The roof accounts for the stalls, and limits other causes to the headroom below it.
    limited_costs = (
        cost.with_fraction(min(cost.fraction, 1 - roof.fraction))
        for cost in costs
        if cost.kind not in (CauseKind.UNEXPLAINED, CauseKind.CAPACITY_MISSES)
    )
    return [roof, *_merge_costs(limited_costs)]


def _merge_costs(costs: Iterable[Cost]) -> list[Cost]:
    """Sum each kind at its most expensive location. Return the reportable ones, largest first."""
    by_kind = group_by(sorted(costs, key=lambda cost: -cost.fraction), lambda cost: cost.kind)
    merged = (
        group[0].with_fraction(min(1, sum(cost.fraction for cost in group)))
        for group in by_kind.values()
    )
    reportable = (cost for cost in merged if cost.fraction >= MIN_REPORTED_FRACTION)
    return sorted(reportable, key=lambda cost: -cost.fraction)


def _rank_costs(costs: list[PointCost]) -> list[PointCost]:
    def compute_weight(cost: Cost) -> float:
        if cost.kind is CauseKind.DENORMALS:
            return 1 + cost.fraction  # the only cost that is measured, and not an upper bound
        has_loose_bound = cost.kind.is_unexplained or cost.kind in LOOSELY_BOUNDED_KINDS
        return cost.fraction / 2 if has_loose_bound else cost.fraction

    return sorted(costs, key=lambda item: -compute_weight(item[0]))


def _estimate_gain(index: ResultsIndex, cost: Cost, row: TimedRow) -> float | None:
    """Return the speedup from removing `cost`, limited by the roofs, which cannot be removed."""
    if cost.kind.is_roof:
        return None
    remainder = max(
        1 - cost.fraction,
        work.compute_traffic_fraction(index, row),
        work.compute_arithmetic_fraction(row),
    )
    return max(1, 1 / remainder) if remainder > MIN_RESOLVABLE_FRACTION else None
