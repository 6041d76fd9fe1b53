"""Estimates cycles from each thread's user time and the measured clock rate."""

from layerprof.executors.base import Executor
from layerprof.executors.capability import Capability
from layerprof.sweep import usage
from layerprof.sweep.point_result import PointResult
from layerprof.sweep.source import Source, Stage


class EstimatedCycles(Source):
    """The fallback for `cycles` on a machine without hardware counters."""

    stage = Stage.PROFILE
    requires = Capability.HOST_CPU
    reads = ("user_time",)
    fills = ("cycles",)

    def is_enabled(self) -> bool:
        return self.is_fallback_for("cycles")

    def measure(self, executor: Executor, result: PointResult) -> None:
        clock_mhz = result.row.clock_MHz
        for row in result.threads.values():
            if row.user_time is not None and clock_mhz is not None:
                row.cycles = usage.estimate_cycles(row.user_time, clock_mhz)
                result.row.cycles_source = "estimated"
