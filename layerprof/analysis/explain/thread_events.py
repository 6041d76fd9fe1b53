"""Bounds the cost of starting and waking threads by how often a call does so.

These counts need no stacks, so they hold where the threads are too short-lived to be sampled.
"""

from dataclasses import dataclass

from layerprof.analysis.explain.causes import Evidence
from layerprof.analysis.explain.results_index import ResultsIndex
from layerprof.store.rows import TimedRow

# Upper bounds on the thread-seconds that one event loses, the wake-up of an idle CPU included.
MAX_START_SECONDS = 100e-6
MAX_WAKE_UP_SECONDS = 100e-6


@dataclass(frozen=True)
class ThreadStarts(Evidence):
    start_count: float  # of threads and processes, per call


@dataclass(frozen=True)
class WakeUps(Evidence):
    context_switch_count: float  # per call


def compute_max_start_seconds(row: TimedRow) -> float:
    """Return the most time that starting and joining threads can account for."""
    return MAX_START_SECONDS * (row.started_threads or 0)


def find_frequent_events(index: ResultsIndex, row: TimedRow, seconds: float) -> Evidence | None:
    """Return the starts, or else the wake-ups, if there are enough to account for `seconds`."""
    if compute_max_start_seconds(row) > seconds:
        return ThreadStarts(row.started_threads or 0)
    switch_count = index.sum_threads(row, "context_switches")
    return WakeUps(switch_count) if MAX_WAKE_UP_SECONDS * switch_count > seconds else None
