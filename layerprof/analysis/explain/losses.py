"""Splits lost speedup into causes.

p threads that take T spend p × T thread-seconds on what one thread does in T1. The surplus, over T,
is p − speedup. This module splits the surplus, so the parts always add up to the loss.

In this module, `single` is the point at one thread, and `row` is the same variant at p threads.
"""

import math
from collections.abc import Callable
from functools import partial

from layerprof.analysis.explain import libraries, waits, work
from layerprof.analysis.explain.causes import CauseKind
from layerprof.analysis.explain.frames import Activity, sum_seconds
from layerprof.analysis.explain.instructions import compute_instruction_growth, get_exact_counts
from layerprof.analysis.explain.lines import has_significant_sharing
from layerprof.analysis.explain.loops import iter_hot_loops
from layerprof.analysis.explain.results_index import ResultsIndex, require_value
from layerprof.analysis.explain.roofline import NEAR_ROOF_FRACTION
from layerprof.analysis.explain.thread_events import compute_max_start_seconds
from layerprof.analysis.ratios import compute_ratio, has_comparable_counts, is_far_from_one
from layerprof.store.columns import SHARED_CORE_PACE_RATIO
from layerprof.store.rows import TimedRow

Losses = dict[CauseKind, float]

CLOCK_TOLERANCE = 0.02  # two readings of an unchanged clock differ by less
MAX_BALANCED_IC_RATIO = 1.05  # between the threads with the most and the fewest instructions
MAX_POLLING_FRACTION = 0.05  # of the time, for instruction counts to describe the work
MAX_LINE_TRANSFER_SECONDS = 500e-9  # to move a cache line between cores, the writer's wait included
# A thread shares the work if it has this ratio to the busiest one's, and this much per barrier.
MIN_SHARED_WORK_RATIO, MIN_SHARED_WORK_SECONDS = 0.002, 1e-6
MIN_SHARING_LINE_FRACTION = 0.05  # of the sharing misses, for a source line to be a site of them
# Threads that update the same few variables also miss on each other's neighbors. Padding does not
# help them, so this fraction of true sharing among the sharing misses decides against it.
MIN_TRUE_SHARING_FRACTION = 0.05

# In the order in which they are offered the growth of the working time.
LIBRARY_KINDS = (CauseKind.LOCKS, CauseKind.ALLOCATION, CauseKind.TRUE_SHARING, CauseKind.FORK_JOIN)
SHARING_COLUMNS = {
    CauseKind.FALSE_SHARING: "simulated_false_sharing",
    CauseKind.TRUE_SHARING: "simulated_true_sharing",
}
OVERHEAD_COLUMNS = {CauseKind.LOCKS: "lock_time", CauseKind.FORK_JOIN: "fork_join_time"}


def split_lost_speedup(index: ResultsIndex, single: TimedRow, row: TimedRow) -> Losses:
    """Return parts that add up to p − speedup. A negative part is a gain."""
    if (row.ranks or 1) > 1:
        before, after = (compute_mean_mpi_seconds(index, point) for point in (single, row))
        seconds = {CauseKind.MPI: row.omp_threads * after - before}
    elif waits.is_split_by_stacks(index, single, row):
        seconds = _split_by_stacks(index, single, row)
    elif waits.has_non_openmp_threads(index, row):
        seconds = _split_by_cpu_times(index, single, row)
    elif all(index.get_thread_values(point, "work_time") for point in (single, row)):
        seconds = _split_by_openmp_times(index, single, row)
    elif all(has_comparable_counts(single, row, column) for column in ("IC", "cycles")):
        seconds = _split_by_thread_0_counts(single, row)
    else:
        seconds = {}
    remainder = row.omp_threads * row.ET - single.ET - sum(seconds.values())
    if abs(remainder) > 1e-6 * row.ET:
        seconds[CauseKind.UNEXPLAINED] = remainder
    return {kind: value / row.ET for kind, value in seconds.items()}


def compute_wait_losses(index: ResultsIndex, row: TimedRow) -> Losses:
    """Return the parts that are timed within one call, and need no single-thread point."""
    if not index.get_thread_values(row, "work_time") or waits.has_non_openmp_threads(index, row):
        return {}
    seconds = _split_waits(index, row)
    seconds[CauseKind.SERIAL] += _sum_idle_seconds(index, row)
    if _is_work_balanced(index, row):
        del seconds[CauseKind.IMBALANCE]
    return {kind: value / row.ET for kind, value in seconds.items()}


def get_mpi_seconds(index: ResultsIndex, row: TimedRow) -> list[float]:
    """Return the time that each rank spends inside MPI."""
    return [thread.mpi_time for thread in index.get_threads(row) if thread.mpi_time is not None]


def compute_mean_mpi_seconds(index: ResultsIndex, row: TimedRow) -> float:
    """Return the time inside MPI, averaged over the ranks."""
    return sum(get_mpi_seconds(index, row)) / require_value(row.ranks)


def compute_cycle_length_ratio(row: TimedRow, other: TimedRow) -> float | None:
    """Return the length of a clock cycle at `row` over that at `other`, from reference cycles.

    Returns exactly 1 if the difference is within CLOCK_TOLERANCE, and None without the counts.
    """
    if not has_comparable_counts(row, other, "cycles"):
        return None
    if not (row.PAPI_REF_CYC and other.PAPI_REF_CYC):
        return None
    ratio = row.PAPI_REF_CYC / other.PAPI_REF_CYC / compute_ratio(row, other, "cycles")
    return ratio if is_far_from_one(ratio, CLOCK_TOLERANCE) else 1


def compute_solo_wait_seconds(index: ResultsIndex, row: TimedRow) -> float:
    """Return the barrier waits for a thread that works alone, in a team that shares other work."""
    work_seconds = index.get_thread_values(row, "work_time")
    min_seconds = MIN_SHARED_WORK_SECONDS * (index.get_threads(row)[0].barriers or 0)
    if min(work_seconds) < max(min_seconds, MIN_SHARED_WORK_RATIO * max(work_seconds)):
        return 0
    solo_seconds = sum(region.solo_time or 0 for region in index.get_regions(row))
    return min((len(work_seconds) - 1) * solo_seconds, index.sum_threads(row, "barrier_time"))


def _sum_idle_seconds(index: ResultsIndex, row: TimedRow) -> float:
    """Return the time that threads other than thread 0 spend outside parallel regions."""
    return sum(index.get_thread_values(row, "serial_time")[1:])


def _get_serial_seconds(index: ResultsIndex, row: TimedRow) -> float:
    return index.get_threads(row)[0].serial_time or 0


def _sum_work_seconds(index: ResultsIndex, row: TimedRow) -> float:
    return _get_serial_seconds(index, row) + index.sum_threads(row, "work_time")


def _sum_non_user_work_seconds(index: ResultsIndex, row: TimedRow) -> float:
    """Return the working time that exceeds each thread's time in user mode."""
    if not (user_seconds := index.get_thread_values(row, "user_time")):
        return 0
    work_seconds = index.get_thread_values(row, "work_time")
    work_seconds[0] += _get_serial_seconds(index, row)
    return sum(max(0, total - user) for total, user in zip(work_seconds, user_seconds, strict=True))


def _is_work_balanced(index: ResultsIndex, row: TimedRow) -> bool:
    """Instruction counts prove balance only for a single, statically scheduled segment."""
    counts, main_thread = get_exact_counts(index, row), index.get_threads(row)[0]
    is_single_segment = (main_thread.regions or 0) + (main_thread.barriers or 0) <= 1
    is_static = not main_thread.chunks and not index.count_tasks(row)
    has_equal_counts = bool(counts) and max(counts) <= MAX_BALANCED_IC_RATIO * min(counts)
    return is_single_segment and is_static and has_equal_counts


def _split_waits(index: ResultsIndex, row: TimedRow) -> Losses:
    """Attribute barrier waits to what delayed the others: serial code, work, locks or wake-ups."""

    def sum_lateness(column: str) -> float:
        times = index.get_thread_values(row, column)
        return sum(max(times) - time for time in times)

    barrier_seconds = index.sum_threads(row, "barrier_time")
    unattributed = max(0, barrier_seconds - sum_lateness("work_time"))
    solo_seconds = compute_solo_wait_seconds(index, row)
    unattributed = min(unattributed, barrier_seconds - solo_seconds)
    seconds = {CauseKind.SERIAL: solo_seconds, CauseKind.IMBALANCE: barrier_seconds - solo_seconds}
    for kind, column in OVERHEAD_COLUMNS.items():
        induced = min(unattributed, sum_lateness(column))
        unattributed -= induced
        seconds[CauseKind.IMBALANCE] -= induced
        seconds[kind] = index.sum_threads(row, column) + induced
    waits.move_barrier_skew(seconds, index.sum_threads(row, "fork_join_time"))
    return seconds


def _split_by_openmp_times(index: ResultsIndex, single: TimedRow, row: TimedRow) -> Losses:
    team_waits, single_waits = _split_waits(index, row), _split_waits(index, single)
    missing_thread_count = row.omp_threads - len(index.get_threads(row))
    idle_seconds = _sum_idle_seconds(index, row)
    # While thread 0 sleeps or waits for input, the other threads are not waiting for serial code.
    sleep_seconds = sum_seconds(waits.list_serial_waits(index, row)) * (row.omp_threads - 1)
    losses = {kind: team_waits[kind] - single_waits[kind] for kind in team_waits}
    losses[CauseKind.SERIAL] += max(0, idle_seconds - sleep_seconds)
    if sleep_seconds:
        losses[CauseKind.IDLE] = min(idle_seconds, sleep_seconds)
    # Code that opens no region has no team that OpenMP could have reduced.
    has_team = index.get_threads(row)[0].regions != 0
    missing_kind = CauseKind.OVERSUBSCRIPTION if has_team else CauseKind.SERIAL
    losses[missing_kind] = losses.get(missing_kind, 0) + missing_thread_count * row.ET
    single_seconds = _sum_work_seconds(index, single)
    growth = _sum_work_seconds(index, row) - single_seconds
    if _is_work_balanced(index, row):
        # With equal work, a barrier wait means that something slowed down another thread.
        growth += losses.pop(CauseKind.IMBALANCE)
    non_user = _sum_non_user_work_seconds(index, row) - _sum_non_user_work_seconds(index, single)
    slowdown = _split_work_growth(index, single, row, single_seconds, growth, non_user)
    return {kind: losses.get(kind, 0) + slowdown.get(kind, 0) for kind in losses | slowdown}


def _split_by_stacks(index: ResultsIndex, single: TimedRow, row: TimedRow) -> Losses:
    before, after = (waits.SampledTeam(index, single, point) for point in (single, row))
    growth = after.busy_seconds - before.busy_seconds
    non_user = after.kernel_work_seconds - before.kernel_work_seconds
    losses = _split_work_growth(index, single, row, before.busy_seconds, growth, non_user)
    if after.sum_activity(Activity.POLL) > MAX_POLLING_FRACTION * after.thread_seconds:
        losses.pop(CauseKind.EXTRA_INSTRUCTIONS, None)  # the counts include the polling
    for cost in waits.list_wait_costs(index, single, row):
        losses[cost.kind] = losses.get(cost.kind, 0) + cost.fraction * after.thread_seconds
    return losses


def _split_by_cpu_times(index: ResultsIndex, single: TimedRow, row: TimedRow) -> Losses:
    """Split the loss of non-OpenMP threads that have no call stacks."""
    single_seconds, cpu_seconds = (
        index.sum_threads(point, "user_time") + index.sum_threads(point, "kernel_time")
        for point in (single, row)
    )
    if not (single_seconds and cpu_seconds):
        return {}
    lock_calls = libraries.select_calls(index, row, CauseKind.LOCKS)
    blocked = sum(call.blocked_time or 0 for call in lock_calls)
    idle = (row.omp_threads * row.ET - cpu_seconds - blocked) - (single.ET - single_seconds)
    growth = cpu_seconds + blocked - single_seconds
    non_user = index.sum_threads(row, "kernel_time") - index.sum_threads(single, "kernel_time")
    # Starting a thread takes time in the kernel, and leaves a CPU idle until the thread runs.
    max_start_seconds = compute_max_start_seconds(row)
    start_idle = max(0, min(idle, max_start_seconds))
    start_kernel = max(0, min(non_user, growth, max_start_seconds - start_idle))
    losses = _split_work_growth(
        index, single, row, single_seconds, growth - start_kernel, non_user - start_kernel
    )
    if max_start_seconds:
        losses[CauseKind.FORK_JOIN] = losses.get(CauseKind.FORK_JOIN, 0) + start_idle + start_kernel
    return {CauseKind.IDLE: idle - start_idle} | losses


def _split_work_growth(
    index: ResultsIndex,
    single: TimedRow,
    row: TimedRow,
    single_seconds: float,
    growth: float,
    non_user_growth: float,
) -> Losses:
    """Attribute the growth of the working time to causes, each up to what its evidence supports.

    The work takes `single_seconds` on one thread, and `growth` seconds more on all threads
    together. Its time outside user mode grows by `non_user_growth` seconds.
    """
    losses: Losses = {}

    def attribute(kind: CauseKind, max_seconds: float) -> float:
        seconds = max(0, min(max_seconds, growth - sum(losses.values())))
        if seconds:
            losses[kind] = losses.get(kind, 0) + seconds
        return seconds

    def compute_increase(measure: Callable[[TimedRow], float]) -> float:
        return measure(row) - measure(single)

    attribute(
        CauseKind.DENORMALS,
        compute_increase(lambda point: point.omp_threads * work.compute_denormal_seconds(point)),
    )
    fault_growth = compute_increase(partial(work.compute_page_fault_seconds, index))
    non_user_growth -= attribute(CauseKind.PAGE_FAULTS, fault_growth)
    # Contention varies between runs, so the sampled run may have had less than the timed ones.
    sampled_growth = compute_increase(partial(index.sum_lines, column="time"))
    for kind in LIBRARY_KINDS:
        if libraries.sum_call_seconds(index, row, kind):
            call_growth = compute_increase(partial(libraries.sum_call_seconds, index, kind=kind))
            if call_growth > max(min(growth, sampled_growth), single_seconds) / 2:
                # The remainder is unfair lock acquisition, and transfers of the protected data.
                call_growth = growth
            non_user_growth -= attribute(kind, call_growth)
    attribute(CauseKind.OUTSIDE_USER_MODE, non_user_growth)

    if (ratio := compute_instruction_growth(index, single, row)) is not None:
        # At the single thread's time per instruction. Fewer instructions are a gain.
        unattributed = max(growth - sum(losses.values()), 0)
        losses[CauseKind.EXTRA_INSTRUCTIONS] = min((ratio - 1) * single_seconds, unattributed)

    atomic_growth = compute_increase(partial(index.sum_lines, column="atomic_time"))
    if atomic_growth > sampled_growth / 2 > 0:
        atomic_growth = growth
    misses = {kind: index.sum_threads(row, column) for kind, column in SHARING_COLUMNS.items()}
    sharing_kind = max(misses, key=misses.__getitem__)
    max_sharing_seconds = 0.0
    if has_significant_sharing(index, row, SHARING_COLUMNS[sharing_kind]):
        max_sharing_seconds = sum(misses.values()) * MAX_LINE_TRANSFER_SECONDS
        # The simulation switches threads less often than cores interleave within a short loop.
        loop_growth = _sum_sharing_loop_growth(index, single, row, SHARING_COLUMNS[sharing_kind])
        if loop_growth > max(sampled_growth / 2, single_seconds):
            max_sharing_seconds = growth
    has_true_sharing = misses[CauseKind.TRUE_SHARING] > MIN_TRUE_SHARING_FRACTION * sum(
        misses.values()
    )
    if has_true_sharing and _is_shared_by_atomics(index, row):
        attribute(CauseKind.ATOMICS, max(atomic_growth, max_sharing_seconds))
        atomic_growth = max_sharing_seconds = 0

    total_seconds = single_seconds + growth
    pace, single_pace = row.core_pace, single.core_pace
    if pace and single_pace and pace < SHARED_CORE_PACE_RATIO * single_pace:
        slowed_seconds = min(total_seconds, single_seconds * single_pace / pace)
        attribute(CauseKind.SHARED_CORES, slowed_seconds - single_seconds)
    clock, single_clock = row.clock_MHz, single.clock_MHz
    if clock and single_clock and single_clock > (1 + CLOCK_TOLERANCE) * clock:
        attribute(CauseKind.CLOCK, total_seconds * (1 - clock / single_clock))

    attribute(sharing_kind, max_sharing_seconds)
    attribute(CauseKind.ATOMICS, atomic_growth)
    if work.compute_traffic_fraction(index, row) >= NEAR_ROOF_FRACTION:
        attribute(CauseKind.BANDWIDTH, growth)
    return losses


def _sum_sharing_loop_growth(
    index: ResultsIndex, single: TimedRow, row: TimedRow, column: str
) -> float:
    """Return the growth in time of the loops whose misses are mostly those in `column`."""
    growth = 0.0
    for loop in iter_hot_loops(index, row):
        if loop.sum_lines(column) > loop.sum_lines("simulated_misses") / 2:
            before = (
                other.seconds
                for other in iter_hot_loops(index, single)
                if other.row.file == loop.row.file and other.line_numbers & loop.line_numbers
            )
            growth += loop.seconds - sum(before)
    return growth


def _is_shared_by_atomics(index: ResultsIndex, row: TimedRow) -> bool:
    """Return whether atomic instructions take most of the time of the lines with true sharing."""
    column = SHARING_COLUMNS[CauseKind.TRUE_SHARING]
    min_count = MIN_SHARING_LINE_FRACTION * index.sum_lines(row, column)
    lines = [line for line in index.get_lines(row) if (line.get_value(column) or 0) > min_count]
    return sum(line.atomic_time or 0 for line in lines) > sum(line.time or 0 for line in lines) / 2


def _split_by_thread_0_counts(single: TimedRow, row: TimedRow) -> Losses:
    """Split the loss by the identity p × T / T1 = (p × IC / IC1) × (CPI / CPI1) × (CT / CT1).

    Each factor gets a part proportional to its logarithm, which is independent of their order.
    """
    ic_ratio = compute_ratio(row, single, "IC")
    ic_kind = CauseKind.THREAD_0_SHARE if is_far_from_one(ic_ratio, 0.01) else CauseKind.SERIAL
    is_same_clock = compute_cycle_length_ratio(row, single) == 1
    ct_kind = CauseKind.OUTSIDE_USER_MODE if is_same_clock else CauseKind.CYCLE_TIME
    factors = {
        ic_kind: row.omp_threads * ic_ratio,
        CauseKind.SLOWER_INSTRUCTIONS: compute_ratio(row, single, "CPI"),
        ct_kind: compute_ratio(row, single, "CT"),
    }
    product = row.omp_threads * row.ET / single.ET
    weight = (product - 1) / math.log(product) if is_far_from_one(product, 1e-9) else 1
    return {kind: single.ET * weight * math.log(factor) for kind, factor in factors.items()}
