"""Finds from call stacks why CPUs are idle, for threads whose waits are not timed directly.

`row` is the point under diagnosis, and `single` is the same variant at one thread.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from layerprof.analysis.explain import libraries, thread_work
from layerprof.analysis.explain.causes import CauseKind, Cost, Evidence
from layerprof.analysis.explain.frames import (
    Activity,
    classify_stack,
    find_main_location,
    list_callees,
    list_user_frames,
    locate_frame,
    locate_stack,
    sum_kernel_seconds,
    sum_seconds,
)
from layerprof.analysis.explain.location import Location
from layerprof.analysis.explain.results_index import ResultsIndex
from layerprof.analysis.explain.thread_events import find_frequent_events
from layerprof.analysis.explain.thread_work import ThreadId, get_thread_id, sum_by_thread
from layerprof.base.sequences import group_by
from layerprof.store.rows import TimedRow
from layerprof.store.stacks import Stack, ThreadState

MAX_SPIN_LOOP_INSTRUCTIONS = 8
MAX_SINGLE_THREAD_SPIN_RATIO = 0.01  # a spin-wait's time at one thread, over that in a team
SPIN_LOCK_FUNCTION = re.compile(r"(?<![bcBC])[lL]ock|acquire")
# Where the kernel cannot be sampled, a thread's kernel time counts as polling if the user-mode
# side of its yields takes this fraction of it.
MIN_YIELD_USER_RATIO = 0.05
MIN_CHILD_WORK_FRACTION = 0.1  # of the work, outside the busiest process; a launcher does less
MIN_PEER_WORK_FRACTION = 0.005  # the same for the hottest code, which a launcher does not run
MAX_SEQUENTIAL_RATIO = 1.05  # of the work to ET, for threads that never run at the same time
# Idle time is the latency of starting and waking threads, or of contended locks, if the time that
# is sampled in those is this fraction of it.
MIN_OVERHEAD_RATIO = 0.2
MIN_CONTENTION_RATIO = 0.1
MIN_UNEVEN_RATIO = 0.25  # of the idle time, in which other threads work, for it to be imbalance
MIN_WORKER_WAIT_RATIO = 0.25  # of a kind of wait, in workers as opposed to their coordinator
MAJORITY = 0.5
# A wait for another thread is the consequence of what that thread does, so these come first.
EXTERNAL_WAITS = (Activity.SLEEP, Activity.IO)
PEER_WAITS = (Activity.POLL, Activity.CONDITION)
BLOCKING_THREAD_WAITS = (Activity.CONDITION, Activity.JOIN)
REGION_COLUMNS = {
    CauseKind.LOCKS: "lock_time",
    CauseKind.FORK_JOIN: "fork_join_time",
    CauseKind.IMBALANCE: "imbalance_time",
}


@dataclass(frozen=True)
class SampledWait(Evidence):
    activity: Activity
    location: Location | None
    time_fraction: float  # of the time of all requested threads


@dataclass(frozen=True)
class ExclusiveWork(Evidence):
    """Code that only one thread runs."""

    thread: ThreadId
    time_fraction: float
    wait: SampledWait | None  # of the other threads


@dataclass(frozen=True)
class RotatingSerialWork(Evidence):
    """Code that the threads run in turn, each while the others wait."""

    time_fraction: float
    wait: SampledWait | None


@dataclass(frozen=True)
class RotatingImbalance(Evidence):
    """Threads wait while others still work, although their totals do not account for that."""

    wait: SampledWait


@dataclass(frozen=True)
class UnequalWork(Evidence):
    """The pairs are for the workers with the most and the least work."""

    threads: tuple[ThreadId, ThreadId]
    work_seconds: tuple[float, float]
    wait: SampledWait | None


@dataclass(frozen=True)
class ThreadOverhead(Evidence):
    time_fraction: float
    process_count: int


@dataclass(frozen=True)
class RegionWaits(Evidence):
    time_fraction: float


class SampledTeam:
    """A point's stacks by activity. Their CPU times are scaled to the measured total."""

    def __init__(self, index: ResultsIndex, single: TimedRow, row: TimedRow) -> None:
        self._index, self._row = index, row
        self.thread_seconds = row.omp_threads * row.ET
        stacks = index.get_stacks(row)
        sampled = sum_seconds(stack for stack in stacks if stack.is_on_cpu)
        measured = index.sum_threads(row, "user_time") + index.sum_threads(row, "kernel_time")
        scale = measured / sampled if measured and sampled else 1
        spin_lines = _find_spin_lines(index, single, row)
        self._stacks: defaultdict[Activity, list[Stack]] = defaultdict(list)
        for stack in sorted(stacks, key=lambda stack: not stack.sample_count):
            scaled = stack._replace(seconds=stack.seconds * scale) if stack.is_on_cpu else stack
            self._stacks[self._classify(scaled, spin_lines)].append(scaled)
        self.work = self._stacks[Activity.WORK]

    @property
    def kernel_work_seconds(self) -> float:
        return sum_kernel_seconds(self.work)

    @property
    def busy_seconds(self) -> float:
        """The time in work, or blocked on a lock while a CPU is free."""
        work_seconds = sum_seconds(self.work)
        free_seconds = self.thread_seconds - work_seconds - self._overhead_seconds
        return work_seconds + max(0, min(self.sum_activity(Activity.LOCK), free_seconds))

    @property
    def idle_seconds(self) -> float:
        return self.thread_seconds - self.busy_seconds - self._overhead_seconds

    def sum_activity(self, activity: Activity) -> float:
        return sum_seconds(self._stacks[activity])

    def iter_idle_costs(self, seconds: float) -> Iterator[Cost]:
        """Attribute `seconds` of idle time to causes, each up to what its evidence supports."""
        serial_cost, serial_work = self._find_serial_cost()
        costs = [serial_cost, *self._iter_region_costs()]
        if not self._index.get_regions(self._row):
            rotating_cost, rotating_work = self._find_rotating_serial_cost(serial_work)
            costs += [rotating_cost, self._find_imbalance_cost([*serial_work, *rotating_work])]
        remainder = max(0, seconds) / self.thread_seconds
        for cost in filter(None, costs):
            yield cost.with_fraction(min(cost.fraction, remainder))
            remainder -= min(cost.fraction, remainder)
        if last_cost := self._find_direct_cause(remainder):
            yield last_cost.with_fraction(remainder)
        elif last_cost := self._explain_thread_waits(remainder):
            yield last_cost

    def _find_direct_cause(self, fraction: float) -> Cost | None:
        """Return the sleeps, locks or thread overhead that account for the idle `fraction`."""
        index, row = self._index, self._row
        if wait := self._find_wait(EXTERNAL_WAITS, MAJORITY * fraction / row.omp_threads):
            return Cost(CauseKind.IDLE, fraction, wait, wait.location)
        if self._contention_seconds > MIN_CONTENTION_RATIO * fraction * self.thread_seconds:
            kinds = (CauseKind.LOCKS, CauseKind.ALLOCATION)
            kind = max(kinds, key=lambda kind: libraries.sum_call_seconds(index, row, kind))
            if libraries.sum_call_seconds(index, row, kind):
                return libraries.compute_call_cost(index, row, kind)
            return self.find_wait_cost(kind, [Activity.LOCK])
        overhead = self.find_overhead_cost()
        return overhead if overhead and overhead.fraction > MIN_OVERHEAD_RATIO * fraction else None

    def _explain_thread_waits(self, fraction: float) -> Cost | None:
        """Return the cost of up to the idle `fraction`, in which threads wait for each other."""
        index, row = self._index, self._row
        wait = self._find_thread_wait(MAJORITY * fraction)
        if not wait or wait.activity in BLOCKING_THREAD_WAITS:
            min_seconds = MAJORITY * fraction * self.thread_seconds
            if events := find_frequent_events(index, row, min_seconds):
                return Cost(CauseKind.FORK_JOIN, fraction, events, wait.location if wait else None)
        # The time in which any thread works, if each runnable thread has a CPU; 0 if unknown.
        elapsed = sum(stack.seconds / stack.concurrency for stack in self.work if stack.concurrency)
        is_concurrent = self.busy_seconds > MAX_SEQUENTIAL_RATIO * min(row.ET, elapsed or row.ET)
        uneven_fraction = fraction - max(0, 1 - elapsed / row.ET)
        is_uneven = is_concurrent and uneven_fraction > MIN_UNEVEN_RATIO * fraction
        if wait and wait.activity in BLOCKING_THREAD_WAITS:
            # A barrier lets all threads work at once, so they do not take turns by design.
            at_barrier = self._is_at_barrier(wait) and uneven_fraction > MAJORITY * fraction
            if is_uneven or at_barrier:
                location = find_main_location(self.work)
                return Cost(CauseKind.IMBALANCE, uneven_fraction, RotatingImbalance(wait), location)
        # A coordinator's wait shows a cause only if the workers take turns. Otherwise they may
        # lack a CPU.
        if not wait or (is_concurrent and not self._is_worker_wait(wait)):
            return None
        return Cost(CauseKind.IDLE, fraction, wait, wait.location)

    def _is_worker_wait(self, wait: SampledWait) -> bool:
        if wait.activity not in BLOCKING_THREAD_WAITS:
            return True
        workers, seconds = thread_work.list_workers(self.work), self.sum_activity(wait.activity)
        by_workers = (s for s in self._stacks[wait.activity] if get_thread_id(s) in workers)
        is_frequent = sum_seconds(by_workers) > MIN_WORKER_WAIT_RATIO * seconds
        return is_frequent and wait.activity is not Activity.JOIN

    def _is_at_barrier(self, wait: SampledWait) -> bool:
        stacks = self._stacks[wait.activity]
        at_barrier = (s for s in stacks if any("barrier" in f.function.lower() for f in s.frames))
        return sum_seconds(at_barrier) > MAJORITY * self.sum_activity(wait.activity)

    def find_overhead_cost(self) -> Cost | None:
        """Return the cost of the CPU time that starts, wakes and ends threads and processes."""
        if not (stacks := self._stacks[Activity.THREAD_OVERHEAD]):
            return None
        fraction = sum_seconds(stacks) / self.thread_seconds
        process_count = 1 + max(stack.process for stack in self._index.get_stacks(self._row))
        evidence = ThreadOverhead(min(1, fraction), process_count)
        return Cost(CauseKind.FORK_JOIN, fraction, evidence, find_main_location(stacks))

    def find_wait_cost(self, kind: CauseKind, activities: Sequence[Activity]) -> Cost | None:
        """Return the time in `activities` as a cost of `kind`."""
        wait = self._find_wait(activities, 0)
        return Cost(kind, wait.time_fraction, wait, wait.location) if wait else None

    @property
    def _overhead_seconds(self) -> float:
        return self.sum_activity(Activity.THREAD_OVERHEAD) + self.sum_activity(Activity.SPIN_LOCK)

    @property
    def _contention_seconds(self) -> float:
        """A lock enters the kernel only if it is contended. Samples miss most short blocks."""
        in_locks = (
            stack
            for stack in self.work
            if any(libraries.LOCK_OPERATIONS.search(f.function) for f in list_callees(stack.frames))
        )
        return self.sum_activity(Activity.LOCK) + sum_kernel_seconds(in_locks)

    def _classify(self, stack: Stack, spin_lines: set[Location]) -> Activity:
        if not stack.sample_count:
            yields = (s for s in self._stacks[Activity.POLL] if s.thread == stack.thread)
            is_polling = sum_seconds(yields) > MIN_YIELD_USER_RATIO * stack.seconds
            return Activity.POLL if is_polling else Activity.WORK
        activity = classify_stack(stack)
        if activity is Activity.WORK and spin_lines:
            frames = list_user_frames(stack)
            if any(Location(PurePath(f.file).name, f.line) in spin_lines for f in frames[-2:]):
                is_lock = SPIN_LOCK_FUNCTION.search(frames[-1].function)
                return Activity.SPIN_LOCK if is_lock else Activity.POLL
        return activity

    def _find_wait(self, activities: Sequence[Activity], min_fraction: float) -> SampledWait | None:
        """Return the longest of `activities`, if it takes more than `min_fraction` of the time."""
        activity = max(activities, key=self.sum_activity)
        fraction = self.sum_activity(activity) / self.thread_seconds
        if fraction <= min_fraction:
            return None
        return SampledWait(activity, find_main_location(self._stacks[activity]), min(1, fraction))

    def _find_thread_wait(self, min_fraction: float) -> SampledWait | None:
        """A coordinating thread always waits to join the others, so that wait comes last."""
        candidates = (PEER_WAITS, EXTERNAL_WAITS, (Activity.JOIN,))
        waits = (self._find_wait(activities, min_fraction) for activities in candidates)
        return next(filter(None, waits), None)

    def _find_serial_cost(self) -> tuple[Cost | None, list[Stack]]:
        """Return the cost of the work that the first or the busiest worker does alone."""
        row, seconds = self._row, sum_by_thread(self.work)
        if not (workers := thread_work.list_workers(self.work)):
            return None, []
        candidates = {
            thread: thread_work.select_exclusive_work(
                self.work,
                thread,
                thread_work.is_coordinating(self._index.get_stacks(row), thread, row.omp_threads),
            )
            for thread in (workers[0], max(workers, key=seconds.__getitem__))
        }
        thread = max(candidates, key=lambda candidate: sum_seconds(candidates[candidate]))
        stacks = candidates[thread]
        if not stacks or self._has_concurrent_tasks(thread, sum_seconds(stacks), workers):
            return None, []
        fraction = min(1, sum_seconds(stacks) / row.ET)
        lost_fraction = fraction * (1 - 1 / row.omp_threads)
        evidence = ExclusiveWork(thread, fraction, self._find_thread_wait(MAJORITY * lost_fraction))
        return Cost(CauseKind.SERIAL, lost_fraction, evidence, self._locate_serial(stacks)), stacks

    def _find_rotating_serial_cost(
        self, serial_work: list[Stack]
    ) -> tuple[Cost | None, list[Stack]]:
        """Return the cost of the serial work beyond `serial_work`, which is one thread's."""
        excluded = set(serial_work)
        stacks = [
            s for s in thread_work.select_rotating_serial_work(self.work) if s not in excluded
        ]
        if not stacks:
            return None, []
        fraction = min(1, sum_seconds(stacks) / self._row.ET)
        lost_fraction = fraction * (1 - 1 / self._row.omp_threads)
        evidence = RotatingSerialWork(fraction, self._find_thread_wait(MAJORITY * lost_fraction))
        return Cost(CauseKind.SERIAL, lost_fraction, evidence, self._locate_serial(stacks)), stacks

    def _locate_serial(self, stacks: list[Stack]) -> Location | None:
        """A helper function that the parallel work calls too is located at its serial caller."""
        serial = set(stacks)
        parallel = (stack for stack in self.work if stack not in serial)
        shared = {locate_frame(frame) for stack in parallel for frame in list_user_frames(stack)}

        def locate_unshared(stack: Stack) -> Location | None:
            lines = [locate_frame(frame) for frame in reversed(list_user_frames(stack))]
            if not lines or lines[0] not in shared:
                return locate_stack(stack)
            return next((line for line in lines if line not in shared), lines[0])

        return find_main_location(stacks, locate_unshared)

    def _has_concurrent_tasks(
        self, thread: ThreadId, exclusive_seconds: float, workers: list[ThreadId]
    ) -> bool:
        """Return whether `thread` runs one of several different tasks, at the same time."""
        seconds = sum_by_thread(self.work)
        others = [seconds[worker] for worker in workers if worker != thread]
        shared_seconds = seconds[thread] - exclusive_seconds
        if not 0 < len(others) < self._row.omp_threads or shared_seconds > MAJORITY * max(others):
            return False
        overlap = seconds[thread] + max(others) - self._row.ET
        return overlap > MAJORITY * min(seconds[thread], max(others))

    def _find_imbalance_cost(self, serial_work: list[Stack]) -> Cost | None:
        row, excluded = self._row, set(serial_work)
        work = [stack for stack in self.work if stack not in excluded]
        seconds = sum_by_thread([*work, *self._stacks[Activity.LOCK]])
        workers = thread_work.list_workers(work)
        # One row holds all of a kernel's threads outside the OpenMP team.
        is_merged = not row.subject.is_whole_program and len(workers) < row.omp_threads
        if not workers or is_merged:
            return None
        ranked = sorted(seconds, key=lambda thread: -seconds[thread])[: row.omp_threads]
        busiest, idlest = ranked[0], ranked[-1]
        fraction = seconds[busiest] / row.ET - sum(seconds.values()) / self.thread_seconds
        if fraction <= 0:
            return None
        wait = self._find_thread_wait(MAJORITY * fraction)
        evidence = UnequalWork((busiest, idlest), (seconds[busiest], seconds[idlest]), wait)
        location = find_main_location(s for s in work if get_thread_id(s) == busiest)
        return Cost(CauseKind.IMBALANCE, fraction, evidence, location)

    def _iter_region_costs(self) -> Iterator[Cost]:
        regions = self._index.get_regions(self._row)
        seconds = {
            kind: sum(region.get_value(column) or 0 for region in regions)
            for kind, column in REGION_COLUMNS.items()
        }
        move_barrier_skew(seconds, seconds[CauseKind.FORK_JOIN])
        for kind, column in REGION_COLUMNS.items():
            if fraction := seconds[kind] / self.thread_seconds:
                region = max(regions, key=lambda region: region.get_value(column) or 0)
                yield Cost(kind, fraction, RegionWaits(min(1, fraction)), Location.from_row(region))


def move_barrier_skew(seconds: dict[CauseKind, float], fork_join_seconds: float) -> None:
    """Threads leave a barrier skewed by about its latency, and so reach the next one skewed."""
    skew = min(seconds[CauseKind.IMBALANCE], fork_join_seconds)
    seconds[CauseKind.IMBALANCE] -= skew
    seconds[CauseKind.FORK_JOIN] += skew


def has_non_openmp_threads(index: ResultsIndex, row: TimedRow) -> bool:
    """Return whether threads that OpenMP did not start, or several processes, do the work."""
    threads = index.get_threads(row)
    if any(thread.outside_team for thread in threads):
        return True
    if (row.started_threads or 0) > row.omp_threads and index.has_low_coverage(row):
        return not any(thread.regions for thread in threads)
    running = [stack for stack in index.get_stacks(row) if stack.is_on_cpu]
    return (row.ranks or 1) == 1 and _has_worker_processes(running)


def _has_worker_processes(running: Sequence[Stack]) -> bool:
    """Return whether several processes share the work, or its hottest code however unequally."""
    if len({stack.process for stack in running}) < 2:
        return False
    if _is_shared_by_processes(running, MIN_CHILD_WORK_FRACTION):
        return True
    hottest = max(group_by(running, thread_work.get_call_path).values(), key=sum_seconds)
    return _is_shared_by_processes(hottest, MIN_PEER_WORK_FRACTION)


def _is_shared_by_processes(stacks: Sequence[Stack], min_fraction: float) -> bool:
    """Return whether over `min_fraction` of the time of `stacks` is outside the busiest process."""
    seconds = [sum_seconds(group) for group in group_by(stacks, lambda s: s.process).values()]
    return max(seconds) < (1 - min_fraction) * sum(seconds)


def is_split_by_stacks(index: ResultsIndex, single: TimedRow, row: TimedRow) -> bool:
    """Return whether stacks, and not OpenMP's times, show where the threads of `row` wait."""
    if (row.ranks or 1) > 1 or not (index.get_stacks(single) and index.get_stacks(row)):
        return False
    return has_non_openmp_threads(index, row) or not index.get_thread_values(row, "work_time")


def list_wait_costs(index: ResultsIndex, single: TimedRow, row: TimedRow) -> list[Cost]:
    """Return the costs of what `row` loses outside its work, beyond what `single` loses."""
    before, after = SampledTeam(index, single, single), SampledTeam(index, single, row)
    costs = list(after.iter_idle_costs(after.idle_seconds - before.idle_seconds))
    if overhead := after.find_overhead_cost():
        fraction = before.sum_activity(Activity.THREAD_OVERHEAD) / after.thread_seconds
        costs.append(overhead.with_fraction(overhead.fraction - fraction))
    if spin_lock := after.find_wait_cost(CauseKind.LOCKS, [Activity.SPIN_LOCK]):
        costs.append(spin_lock)
    return costs


def find_single_thread_costs(index: ResultsIndex, row: TimedRow) -> Iterator[Cost]:
    """Yield the costs of sleeping, of waiting for I/O, and of starting threads or processes."""
    team = SampledTeam(index, row, row)
    if overhead := team.find_overhead_cost():
        yield overhead
    if cost := team.find_wait_cost(CauseKind.IDLE, EXTERNAL_WAITS):
        # A thread may sleep while another works.
        yield cost.with_fraction(min(cost.fraction, team.idle_seconds / team.thread_seconds))


def list_serial_waits(index: ResultsIndex, row: TimedRow) -> list[Stack]:
    """Return the stacks in which thread 0 sleeps or waits for I/O outside parallel regions."""
    stacks = index.get_stacks(row)
    processes = {stack.process for stack in stacks if thread_work.is_in_region(stack)}
    return [
        stack
        for stack in stacks
        if stack.thread == 0
        and stack.process in processes
        and not thread_work.is_in_region(stack)
        and classify_stack(stack) in EXTERNAL_WAITS
    ]


def locate_serial_work(index: ResultsIndex, row: TimedRow, column: str) -> Location | None:
    """Return the line with most work outside regions; without stacks, by `column` of lines.csv."""
    stacks = (
        stack
        for stack in index.get_stacks(row)
        if stack.is_complete
        and not thread_work.is_in_region(stack)
        and classify_stack(stack) is Activity.WORK
    )
    return find_main_location(stacks) or index.find_hottest_location(row, column)


def locate_non_user_time(index: ResultsIndex, row: TimedRow) -> Location | None:
    """Return the line with the most time in the kernel or asleep, other than waits for threads."""
    return find_main_location(
        stack
        for stack in index.get_stacks(row)
        if stack.state is not ThreadState.USER
        and classify_stack(stack) in (Activity.WORK, *EXTERNAL_WAITS)
    )


def locate_mpi_time(
    index: ResultsIndex, row: TimedRow, excluded_thread: int | None = None
) -> Location | None:
    """Return the MPI call with the most time; with `excluded_thread`, beyond that thread's time."""
    stacks = [stack for stack in index.get_stacks(row) if classify_stack(stack) is Activity.MPI]
    other_rank_count = (row.ranks or 1) - 1
    return find_main_location(
        stack._replace(seconds=-other_rank_count * stack.seconds)
        if stack.thread == excluded_thread
        else stack
        for stack in stacks
    )


def _find_spin_lines(index: ResultsIndex, single: TimedRow, row: TimedRow) -> set[Location]:
    """Return the lines of short loops that compute nothing, and that only a team runs."""

    def sum_lines(point: TimedRow, lines: set[Location], column: str) -> float:
        rows = (line for line in index.get_lines(point) if Location.from_row(line) in lines)
        return sum(line.get_value(column) or 0 for line in rows)

    spin_lines: set[Location] = set()
    for loop in index.get_loops(row):
        file = PurePath(loop.file).name
        lines = {Location(file, int(number)) for number in (loop.lines or "").split()}
        computes = loop.calls or loop.scalar_operations or loop.vector_operations
        has_pause = sum_lines(row, lines, "atomic_time") > MAJORITY * (loop.time or 0)
        if (
            not computes
            and (has_pause or not loop.chain)
            and (loop.instructions or 0) <= MAX_SPIN_LOOP_INSTRUCTIONS
            and sum_lines(single, lines, "time") < MAX_SINGLE_THREAD_SPIN_RATIO * (loop.time or 0)
        ):
            spin_lines |= lines
    return spin_lines
