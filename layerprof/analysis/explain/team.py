"""Collects the evidence and the location for each part of a team's lost speedup.

In this module, `row` is the point under diagnosis. `single` is the same variant at one thread, or
`row` itself if there is no such point.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from layerprof.analysis.explain import directives, libraries, waits, work
from layerprof.analysis.explain.callers import attach_context
from layerprof.analysis.explain.causes import CauseKind, Cost, Evidence
from layerprof.analysis.explain.frames import (
    Activity,
    classify_stack,
    find_main_location,
    sum_seconds,
)
from layerprof.analysis.explain.instructions import compute_instruction_growth, get_exact_counts
from layerprof.analysis.explain.lines import LineCount, list_added_lines, locate_added_instructions
from layerprof.analysis.explain.location import Location
from layerprof.analysis.explain.losses import (
    OVERHEAD_COLUMNS,
    SHARING_COLUMNS,
    Losses,
    compute_mean_mpi_seconds,
    compute_solo_wait_seconds,
    compute_wait_losses,
    split_lost_speedup,
)
from layerprof.analysis.explain.profile import Fractions, split_by_region
from layerprof.analysis.explain.results_index import ResultsIndex, require_value
from layerprof.analysis.explain.thread_events import ThreadStarts
from layerprof.analysis.ratios import compute_ratio, get_time_interval
from layerprof.store.rows import RegionRow, TimedRow

GOOD_EFFICIENCY = 0.9
# These are timed within one call. The other parts are differences of two noisy times.
DIRECTLY_TIMED_KINDS = (
    CauseKind.SERIAL,
    CauseKind.IMBALANCE,
    CauseKind.LOCKS,
    CauseKind.FORK_JOIN,
    CauseKind.OVERSUBSCRIPTION,
)
# A thread that idles this many times longer than thread 0 runs serial code was left out of regions.
MIN_PARTIAL_TEAM_RATIO = 1.5
MAX_NO_WORK_RATIO = 0.01  # of a thread's working time to the busiest thread's

LocatedEvidence = tuple[Evidence, Location | None]


@dataclass(frozen=True)
class ConstantInstructions(Evidence):
    """Thread 0 executes as many instructions as it does without other threads."""

    thread_count: int


@dataclass(frozen=True)
class NoParallelRegion(Evidence):
    """The code never opens a parallel region."""

    unused_directive: Location | None  # one in its source that would open a region


@dataclass(frozen=True)
class PartialTeam(Evidence):
    idle_fraction: float


@dataclass(frozen=True)
class SerialSection(Evidence):
    time_fraction: float
    max_speedup: float | None  # by Amdahl's law


@dataclass(frozen=True)
class SoloSections(Evidence):
    """Inside parallel regions, one thread works between two barriers while the others wait."""

    time_fraction: float


@dataclass(frozen=True)
class LargeTask(Evidence):
    task_count: int
    work_fraction: float  # the longest task's
    regions: Fractions


@dataclass(frozen=True)
class BarrierWaits(Evidence):
    """The pairs are for the threads with the longest and the shortest working time."""

    wait_fraction: float
    threads: tuple[int, int]
    work_seconds: tuple[float, float]
    instruction_counts: tuple[float, float] | None
    regions: Fractions
    schedule: directives.Schedule | None  # of the region with the most waiting, if it is known

    @property
    def has_thread_without_work(self) -> bool:
        return self.work_seconds[1] < MAX_NO_WORK_RATIO * self.work_seconds[0]


@dataclass(frozen=True)
class LockWaits(Evidence):
    critical_count: float
    lock_count: float
    wait_fraction: float
    regions: Fractions


@dataclass(frozen=True)
class RuntimeOverhead(Evidence):
    """Thread 0's OpenMP events in one call, and a thread's average times for each event."""

    region_count: int
    barrier_count: int
    chunk_count: int
    task_count: int
    overhead_seconds: float
    work_seconds: float
    regions: Fractions


@dataclass(frozen=True)
class ThreadCpuTimes(Evidence):
    user_seconds: list[float]  # descending


@dataclass(frozen=True)
class InstructionGrowth(Evidence):
    ratio: float
    added_lines: list[LineCount]


@dataclass(frozen=True)
class NoThreadTimes(Evidence):
    """The results have no rows for the point's threads."""


@dataclass(frozen=True)
class UnexplainedSlowdown(Evidence):
    thread_count: int


@dataclass(frozen=True)
class CalibrationSlowdown(Evidence):
    pace_ratio: float  # the calibration loop's speed over its speed with one thread
    thread_count: int
    core_count: int | None  # only if the machine has fewer cores than threads
    performance_core_count: int | None  # only if the team may include a slower type of core


@dataclass(frozen=True)
class ClockDrop(Evidence):
    clock_mhz: float
    single_thread_clock_mhz: float


@dataclass(frozen=True)
class ContendedAtomics(Evidence):
    samples: Evidence


@dataclass(frozen=True)
class SharingMisses(Evidence):
    miss_count: float
    is_false_sharing: bool


@dataclass(frozen=True)
class ReducedTeam(Evidence):
    actual_thread_count: int
    requested_thread_count: int


@dataclass(frozen=True)
class NonUserTime(Evidence):
    kernel_fraction: float
    off_cpu_fraction: float
    page_fault_count: float | None
    context_switch_count: float


@dataclass(frozen=True)
class CycleTimeGrowth(Evidence):
    ratio: float
    is_same_clock: bool


@dataclass(frozen=True)
class Thread0Instructions(Evidence):
    ratio: float  # over its instructions without other threads
    thread_count: int


@dataclass(frozen=True)
class CpiGrowth(Evidence):
    """The pairs are thread 0's values at one thread and at the diagnosed point."""

    cpi: tuple[float, float]
    misses_per_instruction: tuple[float, float] | None


@dataclass(frozen=True)
class MpiTime(Evidence):
    time_fraction: float


def find_team_costs(index: ResultsIndex, single: TimedRow, row: TimedRow) -> Iterator[Cost]:
    """Yield the costs of the team of `row`; only its waits, if `single` is `row`."""
    losses = timed = compute_wait_losses(index, row)
    if single is not row:
        losses = select_significant_losses(single, row, split_lost_speedup(index, single, row))
    # A single thread has these overheads too, so they cost more than the speedup that they lose.
    losses = losses | {k: max(losses.get(k, 0), timed.get(k, 0)) for k in OVERHEAD_COLUMNS}
    for kind, loss in losses.items():
        if loss > 0:
            yield build_team_cost(index, single, row, kind, loss)


def select_significant_losses(single: TimedRow, row: TimedRow, losses: Losses) -> Losses:
    """Return the losses that noise cannot account for; none if the efficiency is good."""
    total = row.omp_threads - single.ET / row.ET
    if total < (1 - GOOD_EFFICIENCY) * row.omp_threads:
        return {}
    if get_time_interval(single)[1] / get_time_interval(row)[0] >= row.omp_threads:
        return {k: losses[k] for k in DIRECTLY_TIMED_KINDS if losses.get(k, 0) > total / 2}
    return losses


def build_team_cost(
    index: ResultsIndex, single: TimedRow, row: TimedRow, kind: CauseKind, loss: float
) -> Cost:
    """Return the cost, with evidence and location, of losing `loss` of speedup to `kind`."""
    cost = _collect_cost(index, single, row, kind).with_fraction(loss / row.omp_threads)
    return attach_context(index, row, cost)


def _collect_cost(index: ResultsIndex, single: TimedRow, row: TimedRow, kind: CauseKind) -> Cost:
    """Return the cost of `kind` that has the strongest evidence. The caller sets its fraction."""
    call_seconds = libraries.sum_call_seconds(index, row, kind)
    if waits.is_split_by_stacks(index, single, row):
        costs = [cost for cost in waits.list_wait_costs(index, single, row) if cost.kind is kind]
        is_spin_lock = any(
            isinstance(cost.evidence, waits.SampledWait)
            and cost.evidence.activity is Activity.SPIN_LOCK
            for cost in costs
        )
        if costs and (kind is CauseKind.FORK_JOIN or is_spin_lock or not call_seconds):
            return max(costs, key=lambda cost: cost.fraction)
    in_openmp = index.sum_threads(row, OVERHEAD_COLUMNS[kind]) if kind in OVERHEAD_COLUMNS else 0
    if call_seconds > in_openmp:
        return libraries.compute_call_cost(index, row, kind)
    return Cost(kind, 0, *EVIDENCE_COLLECTORS[kind](index, single, row))


def _find_top_region(index: ResultsIndex, row: TimedRow, column: str) -> RegionRow | None:
    return max(index.get_regions(row), key=lambda region: region.get_value(column), default=None)


def _locate_top_region(index: ResultsIndex, row: TimedRow, column: str) -> Location | None:
    region = _find_top_region(index, row, column)
    return Location.from_row(region) if region else None


def _collect_from_rule(
    rule: work.CostRule, index: ResultsIndex, _: TimedRow, row: TimedRow
) -> LocatedEvidence:
    cost = next(rule(index, row))
    return cost.evidence, cost.location


def _collect_serial(index: ResultsIndex, single: TimedRow, row: TimedRow) -> LocatedEvidence:
    if not (seconds := index.get_thread_values(row, "serial_time")):
        return ConstantInstructions(row.omp_threads), None
    if not index.get_threads(row)[0].regions:
        evidence = NoParallelRegion(directives.find_unused_directive(index, single))
        return evidence, waits.locate_serial_work(index, single, "time")
    if (wait_seconds := compute_solo_wait_seconds(index, row)) > sum(seconds[1:]):
        solo = SoloSections(wait_seconds / (len(seconds) - 1) / row.ET)
        return solo, _locate_top_region(index, row, "solo_time")
    if max(seconds) > MIN_PARTIAL_TEAM_RATIO * seconds[0]:
        return PartialTeam(max(seconds) / row.ET), None
    # Some libraries open no region on one thread, so that all of their time appears serial.
    is_comparable = single is not row and index.sum_threads(single, "regions")
    serial_seconds = index.sum_threads(single, "serial_time")
    max_speedup = single.ET / serial_seconds if is_comparable and serial_seconds else None
    section = SerialSection(seconds[0] / row.ET, max_speedup)
    return section, waits.locate_serial_work(index, row, "serial_time")


def _collect_imbalance(index: ResultsIndex, _: TimedRow, row: TimedRow) -> LocatedEvidence:
    region = _find_top_region(index, row, "imbalance_time")
    regions = split_by_region(index, row, "imbalance_time")
    location = Location.from_row(region) if region else None
    if region and region.tasks and (region.longest_task_time or 0) > (region.time or 0) / 2:
        fraction = require_value(region.longest_task_time) / require_value(region.work_time)
        return LargeTask(round(region.tasks), fraction, regions), location
    seconds, counts = index.get_thread_values(row, "work_time"), get_exact_counts(index, row)
    busiest, idlest = seconds.index(max(seconds)), seconds.index(min(seconds))
    has_counts = counts and len(index.get_regions(row)) < 2 and not index.count_tasks(row)
    evidence = BarrierWaits(
        wait_fraction=index.sum_threads(row, "barrier_time") / len(seconds) / row.ET,
        threads=(busiest, idlest),
        work_seconds=(seconds[busiest], seconds[idlest]),
        instruction_counts=(counts[busiest], counts[idlest]) if has_counts else None,
        regions=regions,
        schedule=directives.read_schedule(index, region) if region else None,
    )
    return evidence, location


def _collect_locks(index: ResultsIndex, _: TimedRow, row: TimedRow) -> LocatedEvidence:
    evidence = LockWaits(
        critical_count=index.sum_threads(row, "criticals"),
        lock_count=index.sum_threads(row, "locks"),
        wait_fraction=index.sum_threads(row, "lock_time") / len(index.get_threads(row)) / row.ET,
        regions=split_by_region(index, row, "lock_time"),
    )
    return evidence, _locate_top_region(index, row, "lock_time")


def _collect_fork_join(index: ResultsIndex, _: TimedRow, row: TimedRow) -> LocatedEvidence:
    if row.started_threads and waits.has_non_openmp_threads(index, row):
        return ThreadStarts(row.started_threads), None
    threads = index.get_threads(row)
    region_count = round(threads[0].regions or 0)
    barrier_count = round(threads[0].barriers or 0)
    chunk_count = round(threads[0].chunks or 0)
    task_count = round(index.count_tasks(row) / len(threads))
    event_count = max(region_count + barrier_count + chunk_count + task_count, 1) * len(threads)
    evidence = RuntimeOverhead(
        region_count,
        barrier_count,
        chunk_count,
        task_count,
        overhead_seconds=index.sum_threads(row, "fork_join_time") / event_count,
        work_seconds=index.sum_threads(row, "work_time") / event_count,
        regions=split_by_region(index, row, "fork_join_time"),
    )
    return evidence, _locate_top_region(index, row, "fork_join_time")


def _collect_idle(index: ResultsIndex, _: TimedRow, row: TimedRow) -> LocatedEvidence:
    if stacks := waits.list_serial_waits(index, row):
        activity = classify_stack(max(stacks, key=lambda stack: stack.seconds))
        location, fraction = find_main_location(stacks), sum_seconds(stacks) / row.ET
        return waits.SampledWait(activity, location, fraction / row.omp_threads), location
    return ThreadCpuTimes(sorted(index.get_thread_values(row, "user_time"), reverse=True)), None


def _collect_extra_instructions(
    index: ResultsIndex, single: TimedRow, row: TimedRow
) -> LocatedEvidence:
    ratio = compute_instruction_growth(index, single, row) or 1
    evidence = InstructionGrowth(ratio, list_added_lines(index, single, row))
    return evidence, locate_added_instructions(index, single, row)


def _collect_unexplained(index: ResultsIndex, single: TimedRow, row: TimedRow) -> LocatedEvidence:
    if not index.get_threads(row):
        return NoThreadTimes(), None
    before, after = (
        {Location.from_row(site): site.time or 0 for site in index.get_sampled_sites(point)}
        for point in (single, row)
    )
    growth = {location: after[location] - before.get(location, 0) for location in after}
    location = max(growth, key=growth.__getitem__) if growth else None
    return UnexplainedSlowdown(row.omp_threads), location


def _collect_shared_cores(index: ResultsIndex, single: TimedRow, row: TimedRow) -> LocatedEvidence:
    topology = index.topology
    evidence = CalibrationSlowdown(
        compute_ratio(row, single, "core_pace"),
        row.omp_threads,
        topology.core_count if topology.shares_cores(row) else None,
        topology.performance_core_count if topology.may_mix_core_types(row) else None,
    )
    return evidence, None


def _collect_clock(_: ResultsIndex, single: TimedRow, row: TimedRow) -> LocatedEvidence:
    return ClockDrop(require_value(row.clock_MHz), require_value(single.clock_MHz)), None


def _collect_atomics(index: ResultsIndex, _: TimedRow, row: TimedRow) -> LocatedEvidence:
    cost = next(work.find_atomic_costs(index, row))
    return ContendedAtomics(cost.evidence), cost.location


def _collect_bandwidth(index: ResultsIndex, _: TimedRow, row: TimedRow) -> LocatedEvidence:
    cost = work.compute_bandwidth_cost(index, row)
    return cost.evidence, cost.location


def _collect_sharing(
    kind: CauseKind, index: ResultsIndex, _: TimedRow, row: TimedRow
) -> LocatedEvidence:
    column = SHARING_COLUMNS[kind]
    evidence = SharingMisses(index.sum_threads(row, column), kind is CauseKind.FALSE_SHARING)
    return evidence, index.find_hottest_location(row, column)


def _collect_oversubscription(index: ResultsIndex, _: TimedRow, row: TimedRow) -> LocatedEvidence:
    return ReducedTeam(len(index.get_threads(row)), row.omp_threads), None


def _collect_non_user_time(index: ResultsIndex, single: TimedRow, row: TimedRow) -> LocatedEvidence:
    if not index.get_thread_values(row, "user_time"):
        return CycleTimeGrowth(compute_ratio(row, single, "CT"), is_same_clock=True), None
    thread_seconds = row.ET * len(index.get_threads(row))
    page_faults = index.get_thread_values(row, "page_faults")
    evidence = NonUserTime(
        kernel_fraction=index.sum_threads(row, "kernel_time") / thread_seconds,
        off_cpu_fraction=index.sum_threads(row, "off_cpu_time") / thread_seconds,
        page_fault_count=sum(page_faults) if page_faults else None,
        context_switch_count=index.sum_threads(row, "context_switches"),
    )
    return evidence, waits.locate_non_user_time(index, row)


def _collect_thread_0_ic(_: ResultsIndex, single: TimedRow, row: TimedRow) -> LocatedEvidence:
    return Thread0Instructions(compute_ratio(row, single, "IC"), row.omp_threads), None


def _collect_cpi(_: ResultsIndex, single: TimedRow, row: TimedRow) -> LocatedEvidence:
    miss_rates = None
    if single.misses and row.misses:
        miss_rates = single.misses / require_value(single.IC), row.misses / require_value(row.IC)
    return CpiGrowth((require_value(single.CPI), require_value(row.CPI)), miss_rates), None


def _collect_cycle_time(_: ResultsIndex, single: TimedRow, row: TimedRow) -> LocatedEvidence:
    return CycleTimeGrowth(compute_ratio(row, single, "CT"), is_same_clock=False), None


def _collect_mpi(index: ResultsIndex, _: TimedRow, row: TimedRow) -> LocatedEvidence:
    return MpiTime(compute_mean_mpi_seconds(index, row) / row.ET), waits.locate_mpi_time(index, row)


# ALLOCATION needs no entry: it arises only from library calls, which `build_team_cost` handles.
EVIDENCE_COLLECTORS: dict[
    CauseKind, Callable[[ResultsIndex, TimedRow, TimedRow], LocatedEvidence]
] = {
    CauseKind.SERIAL: _collect_serial,
    CauseKind.IMBALANCE: _collect_imbalance,
    CauseKind.LOCKS: _collect_locks,
    CauseKind.FORK_JOIN: _collect_fork_join,
    CauseKind.EXTRA_INSTRUCTIONS: _collect_extra_instructions,
    CauseKind.FALSE_SHARING: partial(_collect_sharing, CauseKind.FALSE_SHARING),
    CauseKind.TRUE_SHARING: partial(_collect_sharing, CauseKind.TRUE_SHARING),
    CauseKind.ATOMICS: _collect_atomics,
    CauseKind.DENORMALS: partial(_collect_from_rule, work.find_denormal_costs),
    CauseKind.PAGE_FAULTS: partial(_collect_from_rule, work.find_page_fault_costs),
    CauseKind.BANDWIDTH: _collect_bandwidth,
    CauseKind.OUTSIDE_USER_MODE: _collect_non_user_time,
    CauseKind.IDLE: _collect_idle,
    CauseKind.MPI: _collect_mpi,
    CauseKind.OVERSUBSCRIPTION: _collect_oversubscription,
    CauseKind.SHARED_CORES: _collect_shared_cores,
    CauseKind.CLOCK: _collect_clock,
    CauseKind.UNEXPLAINED: _collect_unexplained,
    CauseKind.THREAD_0_SHARE: _collect_thread_0_ic,
    CauseKind.SLOWER_INSTRUCTIONS: _collect_cpi,
    CauseKind.CYCLE_TIME: _collect_cycle_time,
}
