"""The typed reply of the tracer (harness/tracer)."""

from enum import StrEnum
from typing import Literal

from pydantic import Field

from layerprof.sweep.sources.replies import ReplyModel


class TraceStatus(StrEnum):
    """How a trace ended."""

    FINISHED = "finished"
    STOPPED = "stopped"  # TraceReply.stop_reason has the cause
    CRASHED = "crashed"
    TEAM_TOO_LARGE = "team_too_large"  # the call opened a larger team than the request allowed
    TRUNCATED = "truncated"  # at the request's `max_spans`, or at the first fault


class StopReason(ReplyModel):
    """What the tracer could not simulate."""

    kind: Literal["unsupported_construct", "openmp_tasks", "uninstrumented_code"]
    construct_name: str = Field("", alias="construct")
    # These locate uninstrumented code.
    library: str = ""
    symbol: str = ""


class AccessCounts(ReplyModel):
    """Accesses and simulated L1 misses, with the misses of some causes."""

    accesses: int = 0
    misses: int = 0
    conflict: int = 0
    true_sharing: int = 0
    false_sharing: int = 0
    streamed_sharing: int = 0  # the sharing misses that are part of a sequential stream


class AccessSite(AccessCounts):
    """One load or store instruction."""

    module: str
    address: int
    # The tensor and the two threads of the site's false sharing, if it has any.
    tensor: str
    thread: int
    other_thread: int


class Fault(ReplyModel):
    """A data race or a stray write. Sites are keys of TraceReply.sites."""

    kind: Literal["race", "overrun", "underrun", "input_write"]
    tensor: str
    thread: int
    site: int
    # The remaining fields describe a race.
    action: str = ""
    other_thread: int | None = None
    other_action: str = ""
    other_site: int | None = None
    element: int | None = None


class Crash(ReplyModel):
    """A fatal signal in a traced thread."""

    signal: str
    thread: int
    site: int  # of the thread's last access


class OuterCacheMisses(ReplyModel):
    """The misses of all threads beyond L1."""

    l2: int = 0
    l3: int = 0


class TensorUsage(ReplyModel):
    """One thread's accesses to one tensor. docs/memory.md defines the counts."""

    thread: int
    tensor: str
    tensor_bytes: int | None = None
    accesses: int
    bytes_touched: int
    bytes_read: int
    bytes_written: int
    parallel_bytes_touched: int
    parallel_bytes_read: int
    parallel_bytes_written: int
    slice_bytes: int
    working_set: int
    shared_lines: int
    cold: int
    capacity: int
    conflict: int
    true_sharing: int
    false_sharing: int
    l2_misses: int | None = None
    l3_misses: int | None = None


class AccessPlot(ReplyModel):
    """Sampled accesses to one tensor, as flat lists with four values per access."""

    tensor: str
    whole: list[int]
    close_up: list[int]


class TraceReply(ReplyModel):
    """The reply to "trace". A span is a run of consecutive accesses by one instruction."""

    status: TraceStatus
    stop_reason: StopReason | None = None
    crash: Crash | None = None
    faults: tuple[Fault, ...] = ()
    fences: int = 0  # nonzero if the call executed a flush or a fence
    max_team_size: int = 1
    regions: int = 0
    shared_regions: int = 0  # the regions in which more than one thread had work
    schedule_count: int = 0  # further assignments of dynamically scheduled work to check
    is_schedule_abandoned: bool = False  # a thread timed out waiting for its turn to take a chunk
    spans: int = 0
    steps: int = 0  # the spans on the critical path
    threads: tuple[AccessCounts, ...] = ()
    sites: dict[int, AccessSite] = Field(default_factory=dict)
    far_misses: OuterCacheMisses = Field(default_factory=OuterCacheMisses)
    # These are present if the request has `plot_accesses`.
    usage: tuple[TensorUsage, ...] = ()
    curves: tuple[list[tuple[int, int]], ...] = ()  # for each thread: cache lines, and misses
    plots: tuple[AccessPlot, ...] = ()
    window: tuple[int, int] | None = None
    # Not sent by the tracer: `run_tracer` sets it if it simulated one schedule of OpenMP tasks.
    has_tasks: bool = False

    @property
    def is_finished(self) -> bool:
        return self.status is TraceStatus.FINISHED

    @property
    def has_dynamic_schedule(self) -> bool:
        """Whether work goes to whichever thread requests it first."""
        return self.schedule_count > 0 or self.has_tasks
