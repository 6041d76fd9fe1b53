"""Compares the times and counts of two points."""

import math

from layerprof.store.columns import EXACT_IC_SOURCES
from layerprof.store.rows import ResultRow, TimedRow

ASSUMED_RELATIVE_ERROR = 0.01  # of a time that was stored without an interval
TIME_FACTORS = ("IC", "CPI", "CT")  # ET is their product

Interval = tuple[float, float]
Ratios = dict[str, float | None]  # keyed by TIME_FACTORS and "ET"


def get_time_interval(row: TimedRow) -> Interval:
    """Return the 95% interval of ET, or ET ± ASSUMED_RELATIVE_ERROR if none is stored."""
    return (
        row.ET_low or row.ET * (1 - ASSUMED_RELATIVE_ERROR),
        row.ET_high or row.ET * (1 + ASSUMED_RELATIVE_ERROR),
    )


def is_tied(row: TimedRow, other: TimedRow) -> bool:
    """Return whether the intervals of the two times overlap."""
    (low, high), (other_low, other_high) = get_time_interval(row), get_time_interval(other)
    return low <= other_high and other_low <= high


def is_far_from_one(ratio: float, tolerance: float) -> bool:
    """Return whether `ratio` or its reciprocal exceeds 1 + `tolerance`."""
    return abs(math.log(ratio)) > math.log1p(tolerance)


def has_comparable_counts(row: ResultRow, other: ResultRow, column: str) -> bool:
    """Return whether both points have a count in `column`, from one source or from exact ones."""
    sources = {row.get_value(f"{column}_source"), other.get_value(f"{column}_source")}
    has_counts = bool(row.get_value(column) and other.get_value(column))
    return has_counts and (len(sources) == 1 or sources <= set(EXACT_IC_SOURCES))


def compute_ratio(row: ResultRow, other: ResultRow, column: str) -> float:
    """Return `row`'s value in `column` over `other`'s. Both must have a value."""
    return float(row.get_value(column) / other.get_value(column))


def compute_ratios(row: ResultRow, other: ResultRow) -> Ratios:
    """Return `row` over `other` for IC, CPI, CT and ET; None where counts are not comparable."""
    has_ic, has_cycles = (has_comparable_counts(row, other, name) for name in ("IC", "cycles"))
    is_known = {"IC": has_ic, "CPI": has_ic and has_cycles, "CT": has_cycles, "ET": True}
    return {name: compute_ratio(row, other, name) if is_known[name] else None for name in is_known}
