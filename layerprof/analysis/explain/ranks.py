"""How an MPI program scales over ranks, and how much of the loss is inside MPI."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum, auto

from layerprof.analysis.explain.causes import CauseKind, Cost, Evidence
from layerprof.analysis.explain.findings import FindingData
from layerprof.analysis.explain.frames import Activity, classify_stack, find_main_location
from layerprof.analysis.explain.location import Location
from layerprof.analysis.explain.losses import get_mpi_seconds
from layerprof.analysis.explain.results_index import ResultsIndex
from layerprof.analysis.explain.team import GOOD_EFFICIENCY
from layerprof.analysis.explain.waits import locate_mpi_time
from layerprof.store.cases import Case, Series, find_varying_columns


class RankLoss(StrEnum):
    """The parts of the speedup that is lost over ranks."""

    MPI_WAITING = auto()  # waiting for the slowest rank
    MPI = auto()  # time that every rank spends in MPI
    OUTSIDE_MPI = auto()


CAUSE_BY_LOSS = {
    RankLoss.MPI_WAITING: CauseKind.MPI_WAITING,
    RankLoss.MPI: CauseKind.MPI,
    RankLoss.OUTSIDE_MPI: CauseKind.UNEXPLAINED,
}


@dataclass(frozen=True)
class RankScaling(FindingData):
    impl: str
    rank_count: int
    threads_per_rank: int
    speedup: float
    losses: dict[RankLoss, float]  # they add up to rank_count − speedup
    mpi_seconds: list[float]  # by rank
    locations: dict[RankLoss, Location | None]  # the MPI calls that hold most of each loss

    @property
    def scales_well(self) -> bool:
        return self.speedup >= GOOD_EFFICIENCY * self.rank_count


@dataclass(frozen=True)
class RankScalingLoss(Evidence):
    scaling: RankScaling
    loss: RankLoss


def analyze_rank_scaling(index: ResultsIndex, case: Case, series: Series) -> Iterator[RankScaling]:
    """Yield the scaling from one rank to the most ranks, at the lowest thread count.

    R ranks that take T spend R × T on what one rank does in T1.
    """
    reference = series.points[min(series.points)]
    fixed_columns = [name for name in ("omp_threads", *case.setting_columns) if name != "ranks"]
    rows = {
        row.ranks: row
        for row in case.fitting.timed
        if row.ranks
        and row.impl == series.impl
        and not find_varying_columns([reference, row], fixed_columns)
        and get_mpi_seconds(index, row)
    }
    if 1 not in rows or len(rows) < 2:
        return
    rank_count = max(rows)
    single, row = rows[1], rows[rank_count]
    seconds, speedup = get_mpi_seconds(index, row), single.ET / row.ET
    losses = {
        RankLoss.MPI_WAITING: (sum(seconds) - rank_count * min(seconds)) / row.ET,
        RankLoss.MPI: (rank_count * min(seconds) - get_mpi_seconds(index, single)[0]) / row.ET,
    }
    losses[RankLoss.OUTSIDE_MPI] = rank_count - speedup - sum(losses.values())
    first_threads = [t.thread for t in index.get_threads(row) if t.mpi_time is not None]
    slowest_thread = first_threads[seconds.index(min(seconds))]
    locations = {
        RankLoss.MPI_WAITING: locate_mpi_time(index, row, slowest_thread),
        RankLoss.MPI: find_main_location(
            stack
            for stack in index.get_stacks(row)
            if stack.thread == slowest_thread and classify_stack(stack) is Activity.MPI
        ),
    }
    yield RankScaling(series.impl, rank_count, row.omp_threads, speedup, losses, seconds, locations)


def find_rank_costs(index: ResultsIndex, case: Case, series: Series) -> Iterator[Cost]:
    """Yield a cost for each part of the speedup that is lost over ranks."""
    for scaling in analyze_rank_scaling(index, case, series):
        for loss, amount in scaling.losses.items():
            evidence = RankScalingLoss(scaling, loss)
            fraction = amount / scaling.rank_count
            yield Cost(CAUSE_BY_LOSS[loss], fraction, evidence, scaling.locations.get(loss))
