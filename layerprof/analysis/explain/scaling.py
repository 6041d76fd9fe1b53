"""How far a variant scales over threads, and what limits it."""

from collections.abc import Iterator
from dataclasses import dataclass

from layerprof.analysis.explain.causes import Cost
from layerprof.analysis.explain.findings import FindingData
from layerprof.analysis.explain.losses import Losses, split_lost_speedup
from layerprof.analysis.explain.results_index import ResultsIndex
from layerprof.analysis.explain.team import (
    GOOD_EFFICIENCY,
    build_team_cost,
    select_significant_losses,
)
from layerprof.analysis.explain.thread_counts import select_limiting_point, select_reliable_points
from layerprof.analysis.ratios import compute_ratio, has_comparable_counts, is_far_from_one, is_tied
from layerprof.store.cases import Case, Series
from layerprof.store.rows import TimedRow

MIN_SECOND_CAUSE_RATIO = 0.5  # the second largest loss is reported from this ratio to the largest
MIN_IC_REDUCTION = 1.5  # thread 0's IC must fall by this factor before a plateau is reported
IC_PLATEAU_TOLERANCE = 0.05


@dataclass(frozen=True)
class SpeedupLoss:
    """The speedup at one thread count, and the split of what is lost."""

    thread_count: int
    speedup: float
    parts: Losses

    @property
    def total(self) -> float:
        return self.thread_count - self.speedup


@dataclass(frozen=True)
class Scaling(FindingData):
    series: Series
    speedup: float  # at the series' best point
    saturation_thread_count: int  # the fewest threads that tie with the best point
    # At each thread count above 1 that fits the CPUs, ascending. Disturbed points are left out,
    # unless `is_disturbed`.
    losses: list[SpeedupLoss]
    limiting_loss: SpeedupLoss  # the one of `losses` that limits the speedup
    causes: list[Cost]  # of `limiting_loss`; at most two
    is_disturbed: bool  # too few points are undisturbed to find causes
    ic_plateau_thread_count: int | None  # from which thread 0's IC no longer falls

    @property
    def scales_well(self) -> bool:
        return self.limiting_loss.speedup >= GOOD_EFFICIENCY * self.limiting_loss.thread_count


def analyze_scaling(index: ResultsIndex, _: Case, series: Series) -> Iterator[Scaling]:
    """Yield the variant's scaling, if it has a single-thread point and a larger one."""
    points = series.fitting.points
    if 1 not in points or len(points) == 1:
        return
    reliable_points = select_reliable_points(index, points)
    single, limiting = points[1], select_limiting_point(index, reliable_points or points)
    losses = {
        count: SpeedupLoss(count, single.ET / row.ET, split_lost_speedup(index, single, row))
        for count, row in (reliable_points or points).items()
        if count > 1
    }
    loss = losses[limiting.omp_threads]
    yield Scaling(
        series,
        speedup=single.ET / series.best.ET,
        saturation_thread_count=min(n for n, row in points.items() if is_tied(row, series.best)),
        losses=list(losses.values()),
        limiting_loss=loss,
        causes=_find_main_causes(index, single, limiting, loss.parts) if reliable_points else [],
        is_disturbed=not reliable_points,
        ic_plateau_thread_count=_find_ic_plateau(series.points),
    )


def _find_main_causes(
    index: ResultsIndex, single: TimedRow, row: TimedRow, losses: Losses
) -> list[Cost]:
    losses = select_significant_losses(single, row, losses)
    ranked = sorted((kind for kind in losses if losses[kind] > 0), key=lambda kind: -losses[kind])
    return [
        build_team_cost(index, single, row, kind, losses[kind])
        for kind in ranked[:2]
        if losses[kind] >= MIN_SECOND_CAUSE_RATIO * losses[ranked[0]]
    ]


def _find_ic_plateau(points: dict[int, TimedRow]) -> int | None:
    """Return the thread count from which at least doubling the threads leaves IC unchanged."""
    single, largest = points[1], points[max(points)]
    if not has_comparable_counts(single, largest, "IC"):
        return None
    if compute_ratio(single, largest, "IC") < MIN_IC_REDUCTION:
        return None
    counts = (
        count
        for count, row in points.items()
        if 2 * count <= max(points)
        and row.IC
        and not is_far_from_one(compute_ratio(row, largest, "IC"), IC_PLATEAU_TOLERANCE)
    )
    return next(counts, None)
