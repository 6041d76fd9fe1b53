"""Plotted values with their uncertainty."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from layerprof.store import formulas
from layerprof.store.captures import get_interval_columns
from layerprof.store.cases import Series, get_projected_range
from layerprof.store.rows import ResultRow

# Columns that depend on the scheduler when there are more threads than CPUs.
TIME_COLUMNS = {"ET", "ET_low", "ET_high", "runtime", "reps", "cycles", "PAPI_REF_CYC"}


class Interval(NamedTuple):
    """A value and its bounds. All three are equal if the uncertainty is unknown."""

    center: float
    low: float
    high: float

    @classmethod
    def from_value(cls, value: float | None) -> "Interval | None":
        """Return an interval of zero width, or None if `value` is None."""
        return None if value is None else cls(value, value, value)

    @classmethod
    def from_row(
        cls, row: ResultRow | None, name: str, metrics: Mapping[str, str] | None = None
    ) -> "Interval | None":
        """Return column `name` of `row`, or None if it is empty or uses an oversubscribed time."""
        if row is None or (value := row.get_value(name)) is None:
            return None
        if row.oversubscribed and formulas.find_input_columns(name, metrics or {}) & TIME_COLUMNS:
            return None
        low, high = map(row.get_value, get_interval_columns(name))
        has_interval = isinstance(low, float) and isinstance(high, float) and low <= value <= high
        return cls(value, low, high) if has_interval else cls.from_value(value)


def compute_ratio(numerator: Interval | None, denominator: Interval | None) -> Interval | None:
    """Divide by interval arithmetic. Return None if an operand is missing or not positive."""
    if numerator is None or denominator is None or min(*numerator, *denominator) <= 0:
        return None
    if numerator == denominator:
        return Interval(1, 1, 1)
    return Interval(
        numerator.center / denominator.center,
        numerator.low / denominator.high,
        numerator.high / denominator.low,
    )


def get_projected_intervals(series: Series) -> dict[int, Interval]:
    """Return the projected ranges of ET by thread count, centred on their geometric means."""
    return {
        thread_count: Interval(math.sqrt(bounds[0] * bounds[1]), *bounds)
        for thread_count, row in series.points.items()
        if (bounds := get_projected_range(row))
    }
