"""The causes that a single point shows in the work of its threads."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from layerprof.analysis.explain import libraries, waits
from layerprof.analysis.explain.branches import find_misprediction_cost
from layerprof.analysis.explain.causes import CauseKind, Cost, Evidence
from layerprof.analysis.explain.frames import (
    Activity,
    classify_stack,
    find_main_location,
    sum_kernel_seconds,
)
from layerprof.analysis.explain.location import Location
from layerprof.analysis.explain.loops import is_in_library, iter_hot_loops
from layerprof.analysis.explain.results_index import ResultsIndex, require_value
from layerprof.analysis.explain.roofline import (
    ABOVE_ROOF_FRACTION,
    NEAR_ROOF_FRACTION,
    compute_bandwidth_fraction,
    compute_flops_fraction,
)
from layerprof.base.sequences import group_by
from layerprof.store.profile import OPERATING_SYSTEM
from layerprof.store.rows import CallRow, LineRow, TimedRow
from layerprof.store.stacks import ThreadState

MAX_PAGE_FAULT_SECONDS = 300e-6  # for a huge page that must be zeroed
MIN_FLUSH_SAVING = 0.1  # a fraction of ET; two runs of the same code differ by less
MIN_DENORMAL_SAMPLE_FRACTION = 0.1  # for a thread to be reported as affected

CostRule = Callable[[ResultsIndex, TimedRow], Iterator[Cost]]


@dataclass(frozen=True)
class Denormals(Evidence):
    flushed_seconds: float  # ET with denormals flushed to zero
    affected_threads: list[int]
    thread_count: int


@dataclass(frozen=True)
class PageFaults(Evidence):
    fault_count: float
    kernel_fraction: float


@dataclass(frozen=True)
class AtomicSamples(Evidence):
    time_fraction: float


@dataclass(frozen=True)
class OffCpuTime(Evidence):
    time_fraction: float


@dataclass(frozen=True)
class LibrarySamples(Evidence):
    """Samples in a library whose callers are unknown."""

    library: str | None
    time_fraction: float


@dataclass(frozen=True)
class NoSamples(Evidence):
    """The results have no sampled time for the point."""

    coverage: float | None  # only if it is too low


@dataclass(frozen=True)
class TimeOutsideLoops(Evidence):
    time_fraction: float


@dataclass(frozen=True)
class ArithmeticPeak(Evidence):
    peak_fraction: float
    thread_count: int


@dataclass(frozen=True)
class BandwidthPeak(Evidence):
    bytes_per_second: float
    peak_fraction: float
    thread_count: int


def find_work_costs(index: ResultsIndex, row: TimedRow) -> list[Cost]:
    """Apply every rule to the point.

    Denormals and page faults slow down the same loops and calls that the other rules examine, so
    the other rules' costs are scaled to the time that those two leave.
    """
    pervasive = [cost for rule in PERVASIVE_RULES for cost in rule(index, row)]
    remainder = max(0, 1 - sum(cost.fraction for cost in pervasive))
    local = (cost for rule in LOCAL_RULES for cost in rule(index, row))
    return pervasive + [cost.with_fraction(cost.fraction * remainder) for cost in local]


def compute_denormal_seconds(row: TimedRow) -> float:
    """Return the time that flushing denormals saved, or 0 if that is within the noise."""
    saved = row.ET - (row.ET_flushed or row.ET)
    return saved if saved > MIN_FLUSH_SAVING * row.ET else 0


def find_denormal_costs(index: ResultsIndex, row: TimedRow) -> Iterator[Cost]:
    """Yield the cost of denormal operands, if flushing them made the point faster."""
    if saved := compute_denormal_seconds(row):
        threads = index.get_threads(row)
        affected = [
            thread.thread
            for thread in threads
            if (thread.denormal_share or 0) > MIN_DENORMAL_SAMPLE_FRACTION
        ]
        evidence = Denormals(require_value(row.ET_flushed), affected, len(threads))
        yield Cost(CauseKind.DENORMALS, saved / row.ET, evidence, index.find_hottest_location(row))


def compute_page_fault_seconds(index: ResultsIndex, row: TimedRow) -> float:
    """Return the kernel time outside system calls, up to what the fault count can account for."""
    if index.has_low_coverage(row):
        return 0  # only samples separate the faults from system calls
    system_call_seconds = sum(
        call.time or 0
        for call in index.get_calls(row)
        if libraries.classify_call(call) is not CauseKind.ALLOCATION
        and not libraries.MEMORY_FUNCTIONS.fullmatch(call.callee or "")
    )
    if stacks := index.get_stacks(row):
        waiting = (stack for stack in stacks if classify_stack(stack) is not Activity.WORK)
        system_call_seconds = max(system_call_seconds, sum_kernel_seconds(waiting))
    kernel_seconds = index.sum_threads(row, "kernel_time") - system_call_seconds
    return max(0, min(kernel_seconds, index.count_page_faults(row) * MAX_PAGE_FAULT_SECONDS))


def find_page_fault_costs(index: ResultsIndex, row: TimedRow) -> Iterator[Cost]:
    """Yield the cost of page faults, if they take any time."""
    if fraction := compute_page_fault_seconds(index, row) / index.compute_thread_seconds(row):
        evidence = PageFaults(index.count_page_faults(row), min(1, fraction))
        yield Cost(CauseKind.PAGE_FAULTS, fraction, evidence, _locate_page_faults(index, row))


def _locate_page_faults(index: ResultsIndex, row: TimedRow) -> Location | None:
    """Return the line with the most kernel samples, or else time beyond a cycle per instruction.

    The time of a fault is sampled at the instruction that caused it.
    """
    in_kernel = (stack for stack in index.get_stacks(row) if stack.state is ThreadState.KERNEL)
    if location := find_main_location(s for s in in_kernel if classify_stack(s) is Activity.WORK):
        return location

    def compute_excess_seconds(site: LineRow | CallRow) -> float:
        count = site.instruction_count if isinstance(site, LineRow) else 0
        return (site.time or 0) - count / (1e6 * (row.clock_MHz or math.inf))

    sites = index.get_sampled_sites(row)
    return Location.from_row(max(sites, key=compute_excess_seconds)) if sites else None


def find_atomic_costs(index: ResultsIndex, row: TimedRow) -> Iterator[Cost]:
    """Yield the cost of atomic instructions, fences and spin-waits, if any were sampled."""
    if fraction := index.sum_lines(row, "atomic_time") / index.compute_thread_seconds(row):
        location = index.find_hottest_location(row, "atomic_time")
        yield Cost(CauseKind.ATOMICS, fraction, AtomicSamples(min(1, fraction)), location)


def _find_loop_costs(index: ResultsIndex, row: TimedRow) -> Iterator[Cost]:
    return filter(None, (loop.find_cost() for loop in iter_hot_loops(index, row)))


def _find_off_cpu_costs(index: ResultsIndex, row: TimedRow) -> Iterator[Cost]:
    """Without stacks, applies only to a single thread, which cannot be waiting for another."""
    if index.get_stacks(row):
        yield from waits.find_single_thread_costs(index, row)
        return
    seconds = index.sum_threads(row, "off_cpu_time")
    seconds -= sum(call.blocked_time or 0 for call in index.get_calls(row) if call.lock_time)
    if len(index.get_threads(row)) == 1 and seconds > 0:
        yield Cost(CauseKind.OUTSIDE_USER_MODE, seconds / row.ET, OffCpuTime(seconds / row.ET))


def _find_other_library_costs(index: ResultsIndex, row: TimedRow) -> Iterator[Cost]:
    """Covers libraries without recorded call sites, such as a BLAS or the Python interpreter."""
    lines = (line for line in index.select_lines_outside_calls(row) if is_in_library(line))
    for library, group in group_by(lines, lambda line: line.library).items():
        fraction = sum(line.time or 0 for line in group) / index.compute_thread_seconds(row)
        hottest = max(group, key=lambda line: line.time or 0)
        location = Location(library=library) if hottest.line else Location.from_row(hottest)
        evidence = LibrarySamples(library, min(1, fraction))
        yield Cost(CauseKind.LIBRARY_CALL, fraction, evidence, location)


def _find_costs_outside_loops(index: ResultsIndex, row: TimedRow) -> Iterator[Cost]:
    if not index.sum_lines(row, "time"):
        if not index.has_sampled_time(row):
            yield Cost(CauseKind.UNEXPLAINED, 1, NoSamples(row.sample_coverage))
        return
    lines = [
        line
        for line in index.get_workload_lines(row)
        if line.time and not is_in_library(line) and line.file != OPERATING_SYSTEM
    ]
    loops = list(iter_hot_loops(index, row))
    seconds = sum((line.time or 0) - (line.atomic_time or 0) for line in lines)
    seconds -= sum(loop.seconds for loop in loops)
    loop_lines = {(loop.row.file, number) for loop in loops for number in loop.line_numbers}
    other_lines = [line for line in lines if (line.file, line.line) not in loop_lines]
    if seconds > 0 and other_lines:
        fraction = seconds / index.compute_thread_seconds(row)
        location = Location.from_row(max(other_lines, key=lambda line: line.time or 0))
        mispredictions = find_misprediction_cost(
            sum(line.simulated_branch_misses or 0 for line in other_lines),
            sum(line.executed_branches or 0 for line in other_lines),
            sum(line.time or 0 for line in other_lines) * 1e6 * (row.clock_MHz or 0),
            fraction,
            location,
        )
        evidence = TimeOutsideLoops(min(1, fraction))
        yield mispredictions or Cost(CauseKind.UNEXPLAINED, fraction, evidence, location)


PERVASIVE_RULES: tuple[CostRule, ...] = (find_denormal_costs, find_page_fault_costs)
LOCAL_RULES: tuple[CostRule, ...] = (
    _find_loop_costs,
    libraries.find_call_costs,
    _find_other_library_costs,
    find_atomic_costs,
    _find_off_cpu_costs,
    _find_costs_outside_loops,
)


def find_roof_cost(index: ResultsIndex, row: TimedRow) -> Cost | None:
    """Return the peak that the point is near, if any. The cost's fraction is of that peak."""
    fraction = compute_arithmetic_fraction(row)
    if compute_traffic_fraction(index, row) >= max(NEAR_ROOF_FRACTION, fraction):
        return compute_bandwidth_cost(index, row)
    if fraction >= NEAR_ROOF_FRACTION:
        evidence = ArithmeticPeak(fraction, row.omp_threads)
        return Cost(CauseKind.ARITHMETIC, fraction, evidence, index.find_hottest_location(row))
    return None


def compute_arithmetic_fraction(row: TimedRow) -> float:
    """Return the fraction of the compute peak that the point reaches, or 0 if it exceeds the peak.

    Code above the peak executes fewer operations than its problem states, as Winograd's does.
    """
    return fraction if (fraction := compute_flops_fraction(row)) <= ABOVE_ROOF_FRACTION else 0


def compute_bandwidth_cost(index: ResultsIndex, row: TimedRow) -> Cost:
    """Return the cost of memory traffic, for a point that has a bandwidth peak."""
    fraction = compute_traffic_fraction(index, row)
    rate = fraction * require_value(row.peak_bandwidth)
    evidence = BandwidthPeak(rate, fraction, row.omp_threads)
    return Cost(CauseKind.BANDWIDTH, fraction, evidence, index.find_hottest_location(row))


def compute_traffic_fraction(index: ResultsIndex, row: TimedRow) -> float:
    """Return the fraction of the bandwidth peak, limited to what the simulated misses move."""
    fraction = compute_bandwidth_fraction(row)
    if fraction and row.bytes and row.misses_source == "simulated" and row.Tmisses is not None:
        # An updated cache line is both read and written back.
        return fraction * min(1, 2 * index.cache_line_bytes * row.Tmisses / row.bytes)
    return fraction
