"""The confidence interval of the ratio of two times from separate runs.

All widths and allowances in this module are natural logarithms of ratios.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

from layerprof.analysis.ratios import get_time_interval
from layerprof.store.columns import SHARED_CORE_PACE_RATIO
from layerprof.store.rows import TimedRow

# Allowances for variation between runs that neither the rounds nor the calibration loops show.
DRIFT = 0.04
OVERSUBSCRIBED_DRIFT = 0.25  # the time depends on the scheduler's decisions
UNCALIBRATED_DRIFT = 0.06  # the table has no readings of the calibration loops

# The assumed half-width for an oversubscribed point that had too few rounds for an interval.
OVERSUBSCRIBED_HALF_WIDTH = math.log(2)
# A kernel on a shared core can lose half of the core and the contents of its caches.
SHARED_CORE_SLOWDOWN = math.log(2.5)
# Barrier latency changes by more than this only if the threads moved to other parts of the chip.
MIN_BARRIER_CHANGE = math.log(1.5)


class MachineSlowdown(NamedTuple):
    """How many times slower each calibration loop was in the new run than in the old."""

    clock: float
    cores: float | None  # None if `core_pace` changed too little to indicate a shared core
    barriers: float | None  # None if unknown or within MIN_BARRIER_CHANGE


def compute_machine_slowdown(old: TimedRow, new: TimedRow) -> MachineSlowdown | None:
    """Compare the rows' calibration readings. Return None if either row has none."""
    if not (old.core_pace and new.core_pace and old.clock_MHz and new.clock_MHz):
        return None
    cores = old.core_pace / new.core_pace
    barriers = 1.0
    if old.barrier_latency and new.barrier_latency:
        barriers = new.barrier_latency / old.barrier_latency
    return MachineSlowdown(
        clock=old.clock_MHz / new.clock_MHz,
        cores=cores if abs(math.log(cores)) > -math.log(SHARED_CORE_PACE_RATIO) else None,
        barriers=barriers if abs(math.log(barriers)) > MIN_BARRIER_CHANGE else None,
    )


def compute_ratio_interval(old: TimedRow, new: TimedRow, point_count: int) -> tuple[float, float]:
    """Return the interval of `new.ET / old.ET`.

    With the Bonferroni correction, the intervals of `point_count` points hold jointly at 95%.
    """
    slowdown = compute_machine_slowdown(old, new)
    drift = DRIFT if slowdown else UNCALIBRATED_DRIFT
    if old.oversubscribed or new.oversubscribed:
        drift = OVERSUBSCRIBED_DRIFT
    correction = NormalDist().inv_cdf(0.025 / point_count) / NormalDist().inv_cdf(0.025)
    old_below, old_above = _compute_half_widths(old)
    new_below, new_above = _compute_half_widths(new)
    below = correction * math.hypot(new_below, old_above, drift)
    above = correction * math.hypot(new_above, old_below, drift)
    for allowance in _list_machine_allowances(slowdown) if slowdown else ():
        below += max(allowance, 0)
        above += max(-allowance, 0)
    ratio = new.ET / old.ET
    return ratio * math.exp(-below), ratio * math.exp(above)


def _list_machine_allowances(slowdown: MachineSlowdown) -> list[float]:
    """Return the slowdowns that the machine may have caused; speedups are negative.

    A kernel may be affected by all of each one or by none of it.
    """
    allowances = [math.log(slowdown.clock)]
    if slowdown.cores:
        # A kernel can lose more on a shared core than the calibration loop does.
        measured = math.log(slowdown.cores)
        allowances.append(math.copysign(max(abs(measured), SHARED_CORE_SLOWDOWN), measured))
    if slowdown.barriers:
        # More distant cores have slower barriers but more cache and bandwidth, so the time can
        # move in either direction. The change is doubled because much of an empty barrier is a
        # system call, whose cost does not depend on the distance.
        allowance = 2 * math.log(slowdown.barriers)
        allowances += [allowance, -allowance]
    return allowances


def _compute_half_widths(row: TimedRow) -> tuple[float, float]:
    """Return the distances from ET to the lower and upper ends of its interval."""
    if row.oversubscribed and not row.ET_low:
        return OVERSUBSCRIBED_HALF_WIDTH, OVERSUBSCRIBED_HALF_WIDTH
    low, high = get_time_interval(row)
    return max(0, math.log(row.ET / low)), max(0, math.log(high / row.ET))
