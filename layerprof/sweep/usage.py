"""Converts the operating system's accounting of a thread into times per call."""

import statistics
from collections.abc import Mapping, Sequence
from typing import NamedTuple

SOURCE = "system"
EVENTS = ("cpu_time", "ticks", "user_ticks", "context_switches", "page_faults")
MAX_TICK_SECONDS = 0.01


class RoundUsage(NamedTuple):
    """What the operating system accounted during one timed round."""

    reps: int  # the number of calls
    ET: float  # the median seconds per call
    counts: Mapping[str, float]  # the total of each of EVENTS


class ThreadUsage(NamedTuple):
    """Values per call. The fields are columns of threads.csv."""

    user_time: float
    kernel_time: float
    context_switches: float
    page_faults: float
    off_cpu_time: float | None  # None for a sum over several threads


def compute_usage_per_call(
    rounds: Sequence[RoundUsage], elapsed_time: float, single_thread: bool = True
) -> ThreadUsage:
    """Scale the usage of `rounds` to one call of `elapsed_time` seconds.

    If `single_thread`, the user, kernel and off-CPU times add up to `elapsed_time`.
    """
    totals = {event: sum(usage.counts[event] for usage in rounds) for event in EVENTS}
    call_count = sum(usage.reps for usage in rounds)
    # The median ignores the few rounds that were interrupted.
    utilization = statistics.median(
        usage.counts["cpu_time"] / usage.reps / usage.ET for usage in rounds
    )
    cpu_time = elapsed_time * (min(1, utilization) if single_thread else utilization)
    user_fraction = compute_user_fraction(totals["user_ticks"], totals["ticks"])
    return ThreadUsage(
        user_time=cpu_time * user_fraction,
        kernel_time=cpu_time * (1 - user_fraction),
        context_switches=totals["context_switches"] / call_count,
        page_faults=totals["page_faults"] / call_count,
        off_cpu_time=elapsed_time - cpu_time if single_thread else None,
    )


def compute_user_fraction(user_ticks: float, ticks: float) -> float:
    """Return the fraction of CPU time in user mode. Both arguments are in seconds.

    CPU time is exact, but its split between the modes is sampled at timer ticks. One extra
    user-mode tick keeps a single tick in kernel mode from determining the result.
    """
    return min(1, (user_ticks + MAX_TICK_SECONDS) / (ticks + MAX_TICK_SECONDS))


def estimate_cycles(user_time: float, clock_mhz: float) -> float:
    """Return the number of cycles in `user_time` seconds at `clock_mhz`."""
    return user_time * clock_mhz * 1e6
