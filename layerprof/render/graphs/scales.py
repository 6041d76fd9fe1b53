"""Axis scales, limits and ticks, with tick labels as plain text."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FixedFormatter, FixedLocator, MaxNLocator, NullLocator

from layerprof.base import formatting as fmt

Formatter = Callable[[float], str]
AxisName = Literal["x", "y"]
DECADE_SUBDIVISIONS = ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,))  # the finest first
# A log axis spans at least this ratio, so that noise does not appear to be a trend.
MIN_LOG_SPAN = 1.5


def set_ticks(axis: Axis, positions: Iterable[float], labels: Iterable[str]) -> None:
    """Set fixed major ticks on `axis`, and remove its minor ticks."""
    axis.set_major_locator(FixedLocator(list(positions)))
    axis.set_major_formatter(FixedFormatter(list(labels)))
    axis.set_minor_locator(NullLocator())


def remove_ticks(axis: Axis) -> None:
    """Remove the ticks of `axis`, and with them its grid lines."""
    set_ticks(axis, [], [])


def set_log_axis(
    panel: Axes, axis_name: AxisName, values: Iterable[float], formatter: Formatter
) -> None:
    """Give `panel` a logarithmic axis that covers the positive `values`."""
    positive_values = [value for value in values if value > 0] or [1]
    low, high = min(positive_values), max(positive_values)
    padding = max((high / low) ** 0.07, math.sqrt(MIN_LOG_SPAN * low / high))
    low, high = low / padding, high * padding
    positions = compute_log_ticks(
        low, high, formatter is fmt.format_ratio, 8 if axis_name == "y" else 6
    )
    (panel.set_xscale if axis_name == "x" else panel.set_yscale)("log")
    if formatter is fmt.format_ratio and high / low >= 6:
        formatter = _format_ratio_tick
    _configure_axis(panel, axis_name, (low, high), positions, formatter)


def set_linear_axis(
    panel: Axes,
    axis_name: AxisName,
    values: Iterable[float],
    formatter: Formatter,
    padding: float = 0.06,
) -> None:
    """Give `panel` a linear axis that covers 0 and `values`, plus `padding` times their range."""
    values = [0, *values]
    margin = (max(values) - min(values)) * padding or 1
    low, high = min(values) - margin * (min(values) < 0), max(values) + margin
    positions = _compute_linear_ticks(low, high, 5 if axis_name == "y" else 4)
    _configure_axis(panel, axis_name, (low, high), positions, formatter)


def set_size_axis(panel: Axes, sizes: Sequence[float], label: str) -> None:
    """Give `panel` a logarithmic x axis with ticks at the positive, ascending `sizes`.

    A size gets no tick if its label would overlap the previous one.
    """
    span = math.log(sizes[-1] / sizes[0])
    padding = math.exp(span * 0.08)
    panel.set_xscale("log")
    panel.set_xlim(sizes[0] / padding, sizes[-1] * padding)
    positions = [sizes[0]]
    for size in sizes[1:]:
        if math.log(size / positions[-1]) > span * (len(fmt.format_setting(size)) + 1) / 30:
            positions.append(size)
    set_ticks(panel.xaxis, positions, map(fmt.format_setting, positions))
    panel.set_xlabel(label)


def set_row_axis(panel: Axes, labels: Sequence[str], show_labels: bool = True) -> None:
    """Give `panel` a categorical y axis with one row per label, from top to bottom."""
    panel.set_ylim(len(labels) - 0.5, -0.5)
    tick_labels = [fmt.format_literal(label, 52) for label in labels] if show_labels else []
    set_ticks(panel.yaxis, range(len(tick_labels)), tick_labels)


def to_axis_fraction(limits: tuple[float, float], value: float) -> float:
    """Return the position of `value`, from 0 to 1, on a logarithmic axis with `limits`."""
    return math.log(value / limits[0]) / math.log(limits[1] / limits[0])


def compute_log_ticks(
    low: float, high: float, is_ratio: bool = False, max_count: int = 8
) -> list[float]:
    """Return the finest round tick positions that fit between `low` and `high`.

    With `is_ratio`, a moderate range gets powers of 2, which match the usual thread counts.
    """
    if high / low < 3:
        return _compute_linear_ticks(low, high, max_count - 2)
    use_base_2 = is_ratio and 6 <= high / low <= 300
    base, subdivisions = (2, [(1,)]) if use_base_2 else (10, DECADE_SUBDIVISIONS)
    powers = range(math.floor(math.log(low, base)), math.ceil(math.log(high, base)) + 1)
    for steps in subdivisions:
        positions = [step * float(base) ** power for power in powers for step in steps]
        positions = [position for position in positions if low <= position <= high]
        if len(positions) <= max_count:
            break
    return positions[:: math.ceil(len(positions) / (max_count + 1))]


def _format_ratio_tick(ratio: float) -> str:
    """Write a small power of 2 as a fraction, such as "1/32×" for "0.0312×"."""
    is_fraction = ratio < 1 and math.log2(ratio).is_integer()
    return f"1/{1 / ratio:g}×" if is_fraction else fmt.format_ratio(ratio)


def _compute_linear_ticks(low: float, high: float, max_intervals: int) -> list[float]:
    positions = MaxNLocator(max_intervals, steps=[1, 2, 5, 10]).tick_values(low, high)
    return [float(position) for position in np.asarray(positions) if low <= position <= high]


def _configure_axis(
    panel: Axes,
    axis_name: AxisName,
    limits: tuple[float, float],
    positions: Sequence[float],
    formatter: Formatter,
) -> None:
    axis = panel.xaxis if axis_name == "x" else panel.yaxis
    (panel.set_xlim if axis_name == "x" else panel.set_ylim)(limits)
    set_ticks(axis, positions, (formatter(position) if position else "0" for position in positions))
    axis.grid(True)
