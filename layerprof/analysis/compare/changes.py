"""Classification of the change in one point between two runs."""

from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

from layerprof.analysis.compare.paired import Ratio
from layerprof.analysis.compare.uncertainty import (
    MachineSlowdown,
    compute_machine_slowdown,
    compute_ratio_interval,
)
from layerprof.analysis.compare.verdict import Verdict, is_unchanged
from layerprof.analysis.ratios import compute_ratios, has_comparable_counts, is_far_from_one
from layerprof.store.columns import EXACT_IC_SOURCES
from layerprof.store.notes import Note
from layerprof.store.rows import TimedRow

# An interval whose upper end exceeds this ratio does not rule out a regression.
LARGE_SLOWDOWN_RATIO = 1.5
# Two rows that are equal in all of these columns are copies of one measurement.
MEASUREMENT_COLUMNS = ("ET", "ET_low", "ET_high", "clock_MHz", "core_pace", "barrier_latency")


class UndecidedReason(Enum):
    """Why a regression in a point was neither shown nor ruled out."""

    BUDGET_EXHAUSTED = auto()  # paired rounds ended while the verdict was unclear
    ABOVE_THRESHOLD = auto()  # the ratio exceeds the threshold, but its interval includes 1
    WIDE_INTERVAL = auto()  # the interval extends beyond LARGE_SLOWDOWN_RATIO
    OTHER_PROCESSOR = auto()  # the times are not comparable, and no exact count decides
    MISSING = auto()  # the new run has no matching point
    SKIPPED = auto()  # the new run skipped the point


class Failure(NamedTuple):
    """The status and the first note of a point that has no time."""

    status: str
    note: Note | None = None


@dataclass(frozen=True)
class Change:
    """The result of comparing one point. Every ratio is the new value over the old."""

    point: str  # the point's name, such as "tuned:4"
    verdict: Verdict
    old_ET: float | None = None
    new_ET: float | None = None
    ratio: float | None = None
    low: float | None = None  # `low` and `high` bound the confidence interval of `ratio`
    high: float | None = None
    ratios: dict[str, float | None] = field(default_factory=dict)  # of IC, CPI, CT and ET
    failure: Failure | None = None  # of the new point if FAILED, and of the old one if FIXED
    undecided_reason: UndecidedReason | None = None
    # The ratio of exact instruction counts, if it decided the verdict and the interval did not.
    deciding_instruction_ratio: float | None = None
    # Conditions that may have affected the ratio. They are set only for separate runs.
    oversubscribed: bool = False
    machine_slowdown: MachineSlowdown | None = None


def classify_unpaired_change(
    name: str, old: TimedRow, new: TimedRow, threshold: float, point_count: int
) -> Change:
    """Compare the rows of one point from runs that were timed separately.

    `point_count` is the number of points whose intervals must hold simultaneously.
    """
    ratio = new.ET / old.ET
    low, high = compute_ratio_interval(old, new, point_count)
    slowdown = compute_machine_slowdown(old, new)
    # The ratio at equal clock speeds counts too, so that a faster clock cannot hide a slowdown.
    min_ratio, max_ratio = sorted((ratio, ratio / slowdown.clock if slowdown else ratio))
    instruction_ratio = _compute_instruction_ratio(old, new)
    limit = 1 + threshold

    if all(old.get_value(column) == new.get_value(column) for column in MEASUREMENT_COLUMNS):
        verdict = Verdict.SAME
    elif max_ratio > limit and (low > 1 or instruction_ratio > limit):
        verdict = Verdict.SLOWER
    elif 1 / min_ratio > limit and (high < 1 or 1 / instruction_ratio > limit):
        verdict = Verdict.FASTER
    else:
        verdict = Verdict.SAME if is_unchanged(ratio, low, high, threshold) else Verdict.UNCLEAR

    undecided_reason = None
    if verdict is Verdict.UNCLEAR and max_ratio > limit:
        undecided_reason = UndecidedReason.ABOVE_THRESHOLD
    elif verdict is Verdict.UNCLEAR and high > max(LARGE_SLOWDOWN_RATIO, limit):
        undecided_reason = UndecidedReason.WIDE_INTERVAL
    is_decided_by_count = verdict in (Verdict.SLOWER, Verdict.FASTER) and low <= 1 <= high
    return Change(
        name,
        verdict,
        old.ET,
        new.ET,
        ratio,
        low,
        high,
        compute_ratios(new, old),
        undecided_reason=undecided_reason,
        deciding_instruction_ratio=instruction_ratio if is_decided_by_count else None,
        oversubscribed=new.oversubscribed,
        machine_slowdown=slowdown,
    )


def classify_cross_processor_change(
    name: str, old: TimedRow, new: TimedRow, threshold: float
) -> Change:
    """Compare the rows of one point from different processors, by exact counts alone.

    Equal counts decide nothing, because the same instructions can miss the cache more often.
    """
    # Code that is selected or compiled for the processor has other instructions on another one.
    is_same_code = old.isa and old.isa == new.isa and "=native" not in f"{old.flags} {new.flags}"
    instruction_ratio = _compute_instruction_ratio(old, new) if is_same_code else 1
    change = Change(name, Verdict.UNCLEAR, old.ET, new.ET, new.ET / old.ET)
    change = replace(change, ratios=compute_ratios(new, old))
    if not is_far_from_one(instruction_ratio, threshold):
        return replace(change, undecided_reason=UndecidedReason.OTHER_PROCESSOR)
    verdict = Verdict.SLOWER if instruction_ratio > 1 else Verdict.FASTER
    return replace(change, verdict=verdict, deciding_instruction_ratio=instruction_ratio)


def classify_paired_change(
    name: str, old: TimedRow, new: TimedRow, ratio: Ratio, threshold: float
) -> Change:
    """Compare the rows of one point by `ratio`, which comes from rounds that timed both."""
    verdict = ratio.classify(threshold)
    may_be_slower = ratio.high > 1 + 2 * threshold or ratio.median > 1 + threshold
    is_undecided = verdict is Verdict.UNCLEAR and may_be_slower
    return Change(
        name,
        verdict,
        old.ET,
        new.ET,
        ratio.median,
        ratio.low,
        ratio.high,
        {"ET": ratio.median},
        undecided_reason=UndecidedReason.BUDGET_EXHAUSTED if is_undecided else None,
    )


def _compute_instruction_ratio(old: TimedRow, new: TimedRow) -> float:
    """Return the ratio of TIC, or 1 if a count is missing or may include spin-waiting."""
    is_exact = new.IC_source in EXACT_IC_SOURCES or new.omp_threads == 1
    if is_exact and has_comparable_counts(old, new, "IC") and old.TIC and new.TIC:
        return new.TIC / old.TIC
    return 1
