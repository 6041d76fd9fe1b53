"""The causes that exact counts show, even if other processes disturbed the times and samples."""

from collections.abc import Iterator
from dataclasses import dataclass

from layerprof.analysis.explain.causes import CauseKind, Cost, Evidence
from layerprof.analysis.explain.instructions import compute_instruction_growth, get_exact_counts
from layerprof.analysis.explain.lines import locate_added_instructions
from layerprof.analysis.explain.results_index import ResultsIndex
from layerprof.analysis.explain.waits import has_non_openmp_threads
from layerprof.store.rows import TimedRow

MIN_FALSE_SHARING_MISS_RATE = 0.05  # misses per access
FALSE_SHARING_RANK = 0.5  # counts do not give its cost, so it ranks as this fraction


@dataclass(frozen=True)
class UnequalCounts(Evidence):
    busiest_thread: int
    instruction_fraction: float  # the busiest thread's, of all threads
    has_parallel_region: bool


@dataclass(frozen=True)
class CountedGrowth(Evidence):
    ratio: float  # the instructions of all threads over those of a single thread


@dataclass(frozen=True)
class CountedFalseSharing(Evidence):
    miss_rate: float  # per access


def find_counted_costs(index: ResultsIndex, single: TimedRow, row: TimedRow) -> Iterator[Cost]:
    """Yield the costs of `row`. Their fractions are not of time, and only serve to rank them."""
    if has_non_openmp_threads(index, row):
        return  # their counts include polling, and processes share their rows
    yield from _find_unequal_counts(index, row)
    if (growth := compute_instruction_growth(index, single, row)) and growth > 1:
        location = locate_added_instructions(index, single, row)
        yield Cost(CauseKind.EXTRA_INSTRUCTIONS, 1 - 1 / growth, CountedGrowth(growth), location)
    miss_count = index.sum_threads(row, "simulated_false_sharing")
    access_count = index.sum_threads(row, "simulated_accesses")
    if access_count and miss_count > MIN_FALSE_SHARING_MISS_RATE * access_count:
        evidence = CountedFalseSharing(miss_count / access_count)
        location = index.find_hottest_location(row, "simulated_false_sharing")
        yield Cost(CauseKind.FALSE_SHARING, FALSE_SHARING_RANK, evidence, location)


def _find_unequal_counts(index: ResultsIndex, row: TimedRow) -> Iterator[Cost]:
    counts = get_exact_counts(index, row)
    if len(counts) < 2 or not max(counts):
        return
    main_thread = index.get_threads(row)[0]
    if main_thread.chunks or index.count_tasks(row):
        return  # dynamic scheduling distributes the work differently in each run
    fraction = 1 - sum(counts) / len(counts) / max(counts)
    has_region = main_thread.regions != 0
    evidence = UnequalCounts(counts.index(max(counts)), max(counts) / sum(counts), has_region)
    if not has_region:
        yield Cost(CauseKind.SERIAL, fraction, evidence)
    elif counts[0] < max(counts):  # an excess on thread 0 could be serial code instead
        yield Cost(CauseKind.IMBALANCE, fraction, evidence)
