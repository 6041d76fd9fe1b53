"""Selects the thread counts at which a variant's scaling is diagnosed.

The largest team alone is misleading on a large machine. Any short call is dominated by fork and
join there, the team may span SMT siblings or efficiency cores, and it may exceed the simulation's
thread limit.
"""

from layerprof.analysis.explain.causes import CauseKind
from layerprof.analysis.explain.results_index import ResultsIndex
from layerprof.analysis.explain.team import find_team_costs
from layerprof.analysis.ratios import is_tied
from layerprof.store.cases import find_fastest
from layerprof.store.rows import TimedRow

Points = dict[int, TimedRow]  # by ascending thread count


def select_reliable_points(index: ResultsIndex, points: Points) -> Points:
    """Return the smallest team and the undisturbed ones, or none if they cannot show the scaling.

    That is so if the smallest team waited for a CPU, or if all larger ones are disturbed. A
    smallest team on slowed cores overstates the speedup, so it can hide a loss but not create one.
    """
    smallest, *teams = points.values()
    reliable = [row for row in teams or [smallest] if not index.is_disturbed(row)]
    if not reliable or index.is_delayed(smallest):
        return {}
    return {row.omp_threads: row for row in (smallest, *reliable)}


def select_limiting_point(index: ResultsIndex, points: Points) -> TimedRow:
    """Return the point whose losses limit the speedup.

    This is the first team that is not clearly faster than a smaller one, among those with a
    performance core for each thread. If its largest loss is unexplained and it has no simulation,
    the largest simulated team replaces it, provided that the largest loss there is explained.
    """
    teams = [row for count, row in points.items() if count > 1]
    if not teams:
        return points[1]
    teams = [row for row in teams if index.topology.fits_performance_cores(row)] or teams[:1]
    candidates = [row for count, row in points.items() if count <= teams[-1].omp_threads]
    best = find_fastest(candidates)
    saturation_count = min(row.omp_threads for row in candidates if is_tied(row, best))
    limiting = next((row for row in teams if row.omp_threads > saturation_count), teams[-1])
    simulated = [
        row
        for row in teams
        if row.omp_threads <= limiting.omp_threads and index.sum_threads(row, "simulated_accesses")
    ]
    if (
        simulated
        and simulated[-1] is not limiting
        and _find_main_kind(index, points, limiting) is CauseKind.UNEXPLAINED
        and _find_main_kind(index, points, simulated[-1]) not in (None, CauseKind.UNEXPLAINED)
    ):
        return simulated[-1]
    return limiting


def _find_main_kind(index: ResultsIndex, points: Points, row: TimedRow) -> CauseKind | None:
    costs = find_team_costs(index, points.get(1, row), row)
    main_cost = max(costs, key=lambda cost: cost.fraction, default=None)
    return main_cost.kind if main_cost else None
