"""Typed requests and replies of the worker protocol (see harness/worker/protocol.hpp)."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from layerprof.store.notes import Note
from layerprof.worker.process import Reply

# Ends the name of a counter source that counts all threads of the process together.
PROCESS_WIDE_SUFFIX = ":process"


@dataclass(frozen=True)
class CounterGroup:
    """Events that one counter source can count simultaneously."""

    source: str
    events: tuple[str, ...]

    @property
    def is_whole_process(self) -> bool:
        return ":" in self.source


@dataclass(frozen=True)
class SampleRequest:
    """The arguments of the operation `sample`, which times one round."""

    seconds: float  # the duration to fill with calls; at least one call is made
    warm_up: bool = False
    calibrated_thread_count: int = 0  # threads that run the calibration loops
    counter_groups: tuple[CounterGroup, ...] = ()
    # Bytes that the request occupies on a fresh worker's heap, which shift the buffers' addresses.
    padding_bytes: int = 0
    # If it differs from that of the worker's previous request, the tensors move to other pages.
    placement: int | None = None

    def to_arguments(self) -> dict[str, Any]:
        return {
            "seconds": self.seconds,
            "warm_up": self.warm_up,
            "calibrate": self.calibrated_thread_count,
            "counters": [
                {"source": g.source, "events": g.events, "process_wide": g.is_whole_process}
                for g in self.counter_groups
            ],
            "padding": " " * self.padding_bytes,
        } | ({} if self.placement is None else {"placement": self.placement})


class CoreCalibration(NamedTuple):
    """What the calibration loops measured on one thread's core."""

    hz: float
    adds_per_cycle: float
    run_queue_seconds: float  # cumulative time that the thread has waited for a CPU


class Calibration(NamedTuple):
    cores: list[CoreCalibration]
    barrier_seconds: float | None = None  # None for a single thread


class CounterReading(NamedTuple):
    """One thread's totals for one CounterGroup."""

    counts: list[float]  # by event; empty if this thread does not read the group
    error: str = ""


class DeviceTimes(NamedTuple):
    """The median call on a GPU."""

    device_time: float
    transfer_time: float
    device_memory: float
    is_single_precision: bool


@dataclass(frozen=True)
class SampleReply:
    """The reply to `sample`."""

    sample_seconds: list[float]
    calls_per_sample: int
    elapsed_seconds: float  # includes the preparation between calls
    before: Calibration | None  # None if no thread was calibrated
    after: Calibration | None
    readings: list[list[CounterReading]]  # by thread, then by counter group
    device: DeviceTimes | None = None
    faulted_bytes: int = 0  # memory that the timed calls were the first to touch
    # The executor adds these: the round's value of each of `[captures]`, or why it has none.
    captures: Mapping[str, float | Note] = field(default_factory=dict)

    @classmethod
    def from_reply(cls, reply: Reply) -> Self:
        return cls(
            sample_seconds=reply["seconds"],
            calls_per_sample=reply["calls"],
            elapsed_seconds=reply["elapsed"],
            before=_parse_calibration(reply["before"]),
            after=_parse_calibration(reply["after"]),
            readings=[
                [CounterReading(**reading) for reading in readings or ()]
                for readings in reply["readings"]
            ],
            device=DeviceTimes(**reply["device"]) if reply["device"] else None,
            faulted_bytes=reply["faulted_bytes"],
        )

    @property
    def median_call_seconds(self) -> float:
        return statistics.median(self.sample_seconds) / self.calls_per_sample


def _parse_calibration(reply: Reply | None) -> Calibration | None:
    if not reply:
        return None
    return Calibration([CoreCalibration(**core) for core in reply["cores"]], reply["barrier"])


@dataclass(frozen=True)
class CheckReply:
    """The reply to `check`: one call, compared with the reference.

    The defaults describe a call that was not made, and so compared nothing.
    """

    never_called: bool = False  # a training step has no part that uses the variant
    failure: str = ""  # how the result differs from the reference's
    is_compared: bool = False
    is_repeatable: bool = True  # the next call would start from the same state
    seconds: float = 0
    bytes_moved: float = 0
    team_size: int = 0  # of the worker's OpenMP team
    max_team_size: int = 0  # of the parallel regions that the call opened
    has_thread_pool: bool = False
    uses_non_openmp_threads: bool = False

    @classmethod
    def from_reply(cls, reply: Reply) -> Self:
        if reply.get("never_called") or reply.get("input_unchanged"):
            return cls(never_called=reply.get("never_called", False))
        threads = reply["threads"]
        return cls(
            failure=reply["failure"],
            is_compared=reply["compared"],
            is_repeatable=reply["repeatable"],
            seconds=reply["seconds"],
            bytes_moved=reply["bytes"],
            team_size=reply["team_size"],
            max_team_size=threads["max_team_size"],
            has_thread_pool=threads["has_thread_pool"],
            uses_non_openmp_threads=threads["uses_non_openmp_threads"],
        )


class CounterFault(NamedTuple):
    """Why a counter source does not count an event."""

    text: str
    errno: int = 0  # if a system call failed
    unknown_event: bool = False


class ProbeReply(NamedTuple):
    """The reply to `probe`: the counts of a known workload on each CPU."""

    counts: list[list[float]]  # by CPU, then by event
    cache_line_count: int  # the workload touches each of these lines several times
    is_hybrid: bool  # the processor has more than one kind of core


def parse_probe_reply(reply: Reply) -> ProbeReply | CounterFault:
    if "failure" in reply:
        return CounterFault(
            reply["failure"], reply.get("errno", 0), reply.get("unknown_event", False)
        )
    return ProbeReply(reply["counts"], reply["lines"], reply["hybrid"])
