"""Splits the ratio of two points' times by ET = IC × CPI × CT."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from layerprof.analysis.explain.causes import Cost
from layerprof.analysis.explain.diagnosis import diagnose_point
from layerprof.analysis.explain.findings import FindingData
from layerprof.analysis.explain.lines import LineCount, list_added_lines
from layerprof.analysis.explain.losses import CLOCK_TOLERANCE, compute_cycle_length_ratio
from layerprof.analysis.explain.results_index import ResultsIndex, require_value
from layerprof.analysis.ratios import (
    TIME_FACTORS,
    Ratios,
    compute_ratio,
    compute_ratios,
    has_comparable_counts,
    is_far_from_one,
    is_tied,
)
from layerprof.store.cases import Case, Series, find_fastest
from layerprof.store.rows import TimedRow

MIN_MISS_RATE_RATIO = 1.2  # for the misses to be a possible reason for a higher CPI
MIN_WAIT_FRACTION_DIFFERENCE = 0.1

SlowAndFast = tuple[float, float]  # a value at the slower point, and at the faster one


@dataclass(frozen=True)
class InstructionGap:
    """Details of a gap that IC dominates."""

    total_ratio: float | None  # of TIC, if both points have it summed over their threads
    thread_0_fractions: SlowAndFast | None  # of TIC, if they account for most of the gap
    added_lines: list[LineCount]


@dataclass(frozen=True)
class CpiGap:
    """Details of a gap that CPI dominates."""

    misses_per_instruction: SlowAndFast | None
    has_more_misses: bool
    wait_fractions: SlowAndFast | None  # thread 0's time in OpenMP, if it differs notably
    is_due_to_waits: bool


@dataclass(frozen=True)
class NonUserFractions:
    """Thread 0's measured time outside user mode, as fractions of ET."""

    slow_kernel: float
    slow_off_cpu: float
    fast_total: float


@dataclass(frozen=True)
class CycleTimeGap:
    """Details of a gap that CT dominates."""

    cycle_length_ratio: float | None  # None without reference cycles
    is_due_to_clock: bool
    measured: NonUserFractions | None
    min_non_user_fraction: float | None  # of the slower point, inferred if it is not measured


Gap = InstructionGap | CpiGap | CycleTimeGap


@dataclass(frozen=True)
class PairComparison(FindingData):
    first: TimedRow
    second: TimedRow
    slow: TimedRow  # `first` and `second`, ordered by ET
    fast: TimedRow
    ratios: Ratios  # first over second
    is_tie: bool
    dominant_factor: str | None  # one of TIME_FACTORS; None if any of their ratios is unknown
    gap: Gap | None  # for the dominant factor
    cause: Cost | None  # of the slower point, if one accounts for most of the difference


def compare_with_best(index: ResultsIndex, case: Case, series: Series) -> Iterator[PairComparison]:
    """Compare the variant with the fastest point that has a CPI, at that point's thread count."""
    counted = [row for row in case.fitting.timed if row.CPI]
    if not counted:
        return
    best = find_fastest(counted)
    row = series.fitting.points.get(best.omp_threads, series.best)
    if row.impl != best.impl and not is_tied(row, best) and compute_ratios(row, best)["CPI"]:
        yield compare_pair(index, row, best)


def compare_pair(index: ResultsIndex, first: TimedRow, second: TimedRow) -> PairComparison:
    """Compare two CPU points that are not oversubscribed."""
    ratios, is_tie = compute_ratios(first, second), is_tied(first, second)
    slow, fast = (first, second) if first.ET >= second.ET else (second, first)
    factor = _find_dominant_factor(ratios)
    analyzers = {"IC": _analyze_ic_gap, "CPI": _analyze_cpi_gap, "CT": _analyze_ct_gap}
    gap: Gap | None = analyzers[factor](index, slow, fast) if factor else None
    is_due_to_clock = isinstance(gap, CycleTimeGap) and gap.is_due_to_clock
    cause = None if is_tie or is_due_to_clock else _find_gap_cause(index, slow, fast)
    return PairComparison(first, second, slow, fast, ratios, is_tie, factor, gap, cause)


def _find_dominant_factor(ratios: Ratios) -> str | None:
    """Return the factor with the largest ratio in the direction of ET's."""
    logarithms = {name: math.log(value) for name, value in ratios.items() if value}
    if len(logarithms) < len(ratios):
        return None
    direction = math.copysign(1, logarithms["ET"])
    return max(TIME_FACTORS, key=lambda factor: direction * logarithms[factor])


def _find_gap_cause(index: ResultsIndex, slow: TimedRow, fast: TimedRow) -> Cost | None:
    """Return the first cause of `slow` whose excess over `fast` is more than half of the gap."""
    if index.is_disturbed(slow) or index.is_disturbed(fast):
        return None
    fast_seconds = {cost.kind: cost.fraction * fast.ET for cost in diagnose_point(index, fast)}
    for cost in diagnose_point(index, slow):
        excess = cost.fraction * slow.ET - fast_seconds.get(cost.kind, 0)
        if not cost.kind.is_unexplained and excess > (slow.ET - fast.ET) / 2:
            return cost
    return None


def _analyze_ic_gap(index: ResultsIndex, slow: TimedRow, fast: TimedRow) -> Gap:
    if not (slow.totals == fast.totals == "summed" and slow.TIC and fast.TIC):
        return InstructionGap(None, None, [])
    total_ratio = slow.TIC / fast.TIC
    if total_ratio**2 < compute_ratio(slow, fast, "IC"):
        fractions = require_value(slow.IC) / slow.TIC, require_value(fast.IC) / fast.TIC
        return InstructionGap(total_ratio, fractions, [])
    return InstructionGap(total_ratio, None, list_added_lines(index, fast, slow))


def _analyze_cpi_gap(index: ResultsIndex, slow: TimedRow, fast: TimedRow) -> Gap:
    miss_rates = None
    if has_comparable_counts(slow, fast, "misses"):
        miss_rates = _compute_miss_rate(slow), _compute_miss_rate(fast)
    slow_wait, fast_wait = (_compute_wait_fraction(index, row) for row in (slow, fast))
    waits_differ = slow_wait - fast_wait > MIN_WAIT_FRACTION_DIFFERENCE
    cpi_ratio = compute_ratio(slow, fast, "CPI")
    return CpiGap(
        miss_rates,
        has_more_misses=bool(miss_rates and miss_rates[0] > MIN_MISS_RATE_RATIO * miss_rates[1]),
        wait_fractions=(slow_wait, fast_wait) if waits_differ else None,
        # The waits account for more than half of the ratio's logarithm.
        is_due_to_waits=1 - fast_wait > (1 - slow_wait) * math.sqrt(cpi_ratio),
    )


def _analyze_ct_gap(index: ResultsIndex, slow: TimedRow, fast: TimedRow) -> Gap:
    cycle_length_ratio = compute_cycle_length_ratio(slow, fast)
    ct_ratio = compute_ratio(slow, fast, "CT")
    residual_ratio = ct_ratio / (cycle_length_ratio or 1)
    measured, min_non_user_fraction = None, None
    if all(index.get_thread_values(row, "user_time") for row in (slow, fast)):
        slow_thread, fast_thread = index.get_threads(slow)[0], index.get_threads(fast)[0]
        measured = NonUserFractions(
            slow_kernel=(slow_thread.kernel_time or 0) / slow.ET,
            slow_off_cpu=(slow_thread.off_cpu_time or 0) / slow.ET,
            fast_total=max(0, 1 - require_value(fast_thread.user_time) / fast.ET),
        )
    elif residual_ratio > 1 and is_far_from_one(residual_ratio, CLOCK_TOLERANCE):
        min_non_user_fraction = 1 - 1 / residual_ratio
    is_due_to_clock = (cycle_length_ratio or 1) ** 2 > ct_ratio
    return CycleTimeGap(cycle_length_ratio, is_due_to_clock, measured, min_non_user_fraction)


def _compute_miss_rate(row: TimedRow) -> float:
    return require_value(row.misses) / require_value(row.IC)


def _compute_wait_fraction(index: ResultsIndex, row: TimedRow) -> float:
    """Return the fraction of a call that thread 0 spends in the OpenMP runtime."""
    columns = ("barrier_time", "lock_time", "fork_join_time")
    return sum(sum(index.get_thread_values(row, column)[:1]) for column in columns) / row.ET
