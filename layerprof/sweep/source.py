"""The interface of a source of numbers other than the timed rounds."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from enum import Enum, auto
from pathlib import Path
from typing import ClassVar, NamedTuple

from layerprof.executors.base import Executor
from layerprof.executors.capability import Capability
from layerprof.executors.pool import WorkerPool
from layerprof.store.notes import Note, Reason
from layerprof.sweep.hardware import Hardware
from layerprof.sweep.point_result import PointResult

# An instrumented call takes at least this many times the CPU time of a native call.
MIN_INSTRUMENTED_SLOWDOWN = 20


class Stage(Enum):
    """When a source runs."""

    VERIFY = auto()  # before the timing, concurrently; it also gets points that failed their check
    PROFILE = auto()  # after the timing, one point at a time, on an otherwise idle machine
    COUNT = auto()  # last, concurrently; for slow sources whose results do not depend on load
    TRACE = auto()  # instead of all other stages, for `layerprof trace`


class InstructionCounts(NamedTuple):
    source: str
    by_thread: Mapping[int, float]  # thread -1 is all threads that OpenMP did not start
    by_address: Mapping[tuple[str, int], float]


class Source(ABC):
    """Fills some columns of each point. One instance serves all points of a run.

    Subclasses are in sweep/sources, and sweep/scheduler.py orders, runs and skips them.
    """

    stage: ClassVar[Stage]
    requires: ClassVar[Capability]  # it is skipped for a point that lacks any of these
    reads: ClassVar[tuple[str, ...]] = ()  # columns that other sources must fill first
    fills: ClassVar[tuple[str, ...]] = ()

    def __init__(self, pool: WorkerPool, hardware: Hardware, scratch_directory: Path) -> None:
        self.pool, self.hardware, self.scratch_directory = pool, hardware, scratch_directory
        self.plan, self.config = pool.plan, pool.plan.config

    def is_enabled(self) -> bool:
        """Return whether the config asks for this source."""
        return True

    @abstractmethod
    def measure(self, executor: Executor, result: PointResult) -> None:
        """Fill this source's columns of `result`.

        A source that did not see the whole call leaves them empty, and adds a note that says which
        threads or which code it missed.
        """

    def get_reported_columns(self) -> tuple[str, ...]:
        """Return the columns that a note names as empty when this source is skipped."""
        return self.fills

    def check_instrumented_time(self, result: PointResult) -> Note | None:
        """Return a note if an instrumented call is certain to exceed its timeout."""
        work_seconds = sum(row.work_time or 0 for row in result.threads.values())
        min_seconds = MIN_INSTRUMENTED_SLOWDOWN * max(work_seconds, result.row.ET or 0)
        if min_seconds > self.pool.instrumented_timeout:
            return Reason.TOO_LONG.make_note(verb="simulate")
        return None

    def is_fallback_for(self, column: str) -> bool:
        """Return whether the config asks for counts, and no hardware counter fills `column`."""
        return self.config.counters != "time" and not self.hardware.has_counter(column)
