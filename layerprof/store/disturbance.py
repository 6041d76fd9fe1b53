"""Whether other work on the machine disturbed a measurement.

Only the calibration loops and the scheduler's statistics decide this, never the measured time, so
a kernel's own slow rounds are not discarded.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from layerprof.base.sequences import group_by
from layerprof.store.columns import SHARED_CORE_PACE_RATIO
from layerprof.store.rows import ResultRow, SampleRow
from layerprof.store.topology import Topology

if TYPE_CHECKING:  # the timing loop uses this module before pandas has loaded
    from layerprof.store.run_data import RunData

MIN_RETAINED_ROUNDS = 4
# A round is delayed if it spent more than this fraction of its time waiting for a CPU.
MAX_CPU_WAIT = 0.05
MAX_DELAYED_ROUND_FRACTION = 1 / 3
# Lower limits on `core_pace`, relative to the best on the same cores. A team may be given two
# hardware threads of one core, each of which then runs at half the pace.
MIN_SINGLE_THREAD_PACE_RATIO = 0.8
MIN_TEAM_PACE_RATIO = 0.4


def select_undisturbed_rounds(rounds: Sequence[SampleRow]) -> list[SampleRow]:
    """Return the rounds of one point that its ET is computed from, highest `core_pace` first."""
    ranked = sorted(rounds, key=lambda sample: -(sample.core_pace or 0))
    paces = [sample.core_pace or 0 for sample in ranked]
    # The reference is the second highest pace, since the highest may be an outlier.
    min_pace = SHARED_CORE_PACE_RATIO * paces[:2][-1]
    return ranked[: max(MIN_RETAINED_ROUNDS, sum(pace >= min_pace for pace in paces))]


def find_disturbed_points(run: "RunData") -> frozenset[int]:
    """Return the points whose times are unreliable even after their rounds have been selected.

    Such a point was delayed in too many rounds, or its cores ran far below their best pace.
    """
    results, threads = run.df, run.threads
    pace = results["core_pace"].astype(float)
    is_single_thread = results["omp_threads"].astype(float) == 1
    min_ratio = is_single_thread.map(
        {True: MIN_SINGLE_THREAD_PACE_RATIO, False: MIN_TEAM_PACE_RATIO}
    )
    is_slowed = (pace > 0) & (pace < min_ratio.astype(float) * _list_reference_paces(run))
    # If a thread of the team was idle, the slow core may be one that the kernel never used.
    is_idle = (threads["thread"].astype(float) > 0) & (threads["regions"].astype(float) == 0)
    is_slowed &= ~results["point"].isin(threads.loc[is_idle, "point"])
    return find_delayed_points(run) | frozenset(map(int, results.loc[is_slowed, "point"]))


def find_delayed_points(run: "RunData") -> frozenset[int]:
    """Return the points whose threads waited for a CPU in too many rounds."""
    results, samples = run.df, run.samples
    is_delayed = samples["cpu_wait"].astype(float) > MAX_CPU_WAIT
    delayed_fraction = is_delayed.groupby(samples["point"]).mean()
    delayed_points = delayed_fraction[delayed_fraction > MAX_DELAYED_ROUND_FRACTION].index
    has_waited = results["cpu_wait"].notna() & results["point"].isin(delayed_points)
    return frozenset(map(int, results.loc[has_waited, "point"]))


def _list_reference_paces(run: "RunData") -> list[float]:
    """Return, for each row of `run.df`, the best `core_pace` that its cores reached in the run.

    SMT siblings and efficiency cores are slower on an idle machine too, so a team that can occupy
    them is compared only with teams of the same size and binding.
    """
    topology, rows = Topology.from_run(run.run), run.get_rows(ResultRow)

    def get_placement(row: ResultRow) -> object:
        has_slow_cores = topology.may_mix_core_types(row) or topology.shares_cores(row)
        is_comparable = row.oversubscribed or not has_slow_cores
        return None if is_comparable else (row.omp_threads, row.ranks, row.bind)

    best_paces = {
        placement: max(row.core_pace or 0 for row in group)
        for placement, group in group_by(rows, get_placement).items()
    }
    return [best_paces[get_placement(row)] for row in rows]
