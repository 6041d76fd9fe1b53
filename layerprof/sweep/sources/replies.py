"""Typed replies to the requests that sources send to the worker and the observer."""

from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from layerprof.toolchain.symbols import CodeAddress


class ReplyModel(BaseModel):
    """A JSON object in a reply. Parse it with `model_validate`; unknown keys are ignored."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class PeakReply(ReplyModel):
    """The reply to "peak" for a dtype or a data size."""

    rate: float  # FLOP/s or bytes/s


class LatencyReply(ReplyModel):
    """The reply to "peak" with `cache_bytes`. The fields are columns of results.csv."""

    line_latency: float
    line_stream_time: float
    region_latency: float


class TimedPart(ReplyModel):
    """One function of one layer within a training step."""

    layer: int | None
    layer_type: str
    function: str
    seconds: list[float]  # one for each step


class PartsReply(ReplyModel):
    """The reply to "parts"."""

    parts: list[TimedPart]


class TimedProbeReply(ReplyModel):
    """The reply of a probe that observes several batches of calls."""

    seconds: list[float]  # of each batch
    calls: int  # per batch

    @property
    def call_count(self) -> int:
        return len(self.seconds) * self.calls


class ThreadProfile(ReplyModel):
    """One thread's totals over all observed calls. The fields are columns of threads.csv."""

    regions: float
    criticals: float
    locks: float
    barriers: float
    chunks: float
    serial_time: float
    work_time: float
    barrier_time: float
    lock_time: float
    fork_join_time: float


class RegionProfile(ReplyModel):
    """One parallel region's totals over all observed calls."""

    code: CodeAddress
    calls: float
    tasks: float
    time: float
    longest_task_time: float
    solo_time: float
    # These are summed over the region's threads.
    work_time: float
    barrier_time: float
    lock_time: float
    fork_join_time: float


class RegionSpan(NamedTuple):
    """One execution of a parallel region."""

    code: CodeAddress
    start: float
    end: float


class WorkSpan(NamedTuple):
    """An interval in which a thread worked without entering the OpenMP runtime."""

    thread: int
    region_index: int  # into OpenMPReply.first_regions
    start: float
    end: float


class OpenMPReply(TimedProbeReply):
    """The reply of the probe "openmp"."""

    threads: list[ThreadProfile]
    regions: list[RegionProfile]
    start: float  # of the first call, on the clock of the spans
    first_regions: tuple[RegionSpan, ...] = ()
    timeline: list[WorkSpan]


class ProcessThread(ReplyModel):
    """One thread of an observed process. Hardware events are extra fields, by event name."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, float] = Field(init=False)

    slot: int  # its index among the threads that are alive at once, in order of creation
    cpu_time: float
    ticks: float
    user_ticks: float

    def get_event_count(self, event: str) -> float:
        return self.__pydantic_extra__[event]


class UsageReply(ReplyModel):
    """The reply of the probe "usage", for one process."""

    threads: list[ProcessThread]
    page_faults: float
    counter_error: str  # why the hardware counts are incomplete; empty if they are complete
    had_denormal: bool  # some thread had a denormal operand
    rank: int = 0
