"""The one path from plans to finished results directories.

The driver takes the locks, opens the writers, and keeps the stored points safe if the run is
interrupted. A Strategy says what is measured: a sweep, a trace, a comparison or a tuning step.
"""

import contextlib
import logging
import sys
from abc import ABC, abstractmethod
from collections.abc import Generator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from layerprof.base.errors import LayerprofError
from layerprof.base.files import make_directory
from layerprof.base.locks import lock_cpus, lock_directory, lock_working_directory
from layerprof.base.log import log_duration
from layerprof.base.machine import with_allowed_cpus
from layerprof.base.progress import Progress
from layerprof.executors.registry import can_run_concurrently
from layerprof.plan.plan import Plan
from layerprof.plan.point import Point
from layerprof.store.dependencies import DEPENDENCIES_KEY
from layerprof.store.run_file import get_commands
from layerprof.store.writer import RunWriter, read_previous_run
from layerprof.sweep.hardware import Hardware, find_hardware
from layerprof.sweep.metadata import build_redactor, describe_run
from layerprof.sweep.point_result import PointResult

logger = logging.getLogger(__name__)

T = TypeVar("T")


class RunSpec(NamedTuple):
    """One plan, and where its results go."""

    plan: Plan
    results_directory: Path
    plot_directory: Path | None = None
    extra_metadata: Mapping[str, Any] = {}  # a run that differs in it is not resumed


class Strategy(ABC, Generic[T]):
    """Measures and publishes the runs in `specs`. The driver calls its methods in this order."""

    is_resumable: ClassVar[bool] = False  # the same command continues an interrupted run
    announces_history: ClassVar[bool] = True  # tell the user when a previous run is moved

    def __init__(self, *specs: RunSpec) -> None:
        self.specs = specs

    def find_hardware(self) -> Hardware:
        config = self.specs[-1].plan.config
        return find_hardware(config.counters, config.events)

    def acquire_locks(self, locks: contextlib.ExitStack) -> None:
        """Wait until no other run can disturb this one, or share the files of its programs."""
        locks.enter_context(lock_cpus())
        plans = (spec.plan for spec in self.specs if not can_run_concurrently(spec.plan))
        for directory in sorted({plan.config_directory.resolve() for plan in plans}):
            locks.enter_context(lock_working_directory(directory))

    def open_writer(self, spec: RunSpec, metadata: dict[str, Any]) -> RunWriter:
        """Resume the run in the results directory, or else move that run to its history."""
        previous_run = read_previous_run(spec.results_directory)
        writer = RunWriter(spec.results_directory, metadata, build_redactor(spec.plan))
        if writer.history_directory and self.announces_history:
            message = f"The previous run was moved to {writer.history_directory}."
            if get_commands(previous_run) != get_commands(writer.run):
                message = (
                    f"The previous run, of another command, was moved to "
                    f"{writer.history_directory}. Use --name to keep them apart."
                )
            print(message, file=sys.stderr)
        return writer

    @abstractmethod
    def measure(self, writers: Sequence[RunWriter], hardware: Hardware, progress: Progress) -> None:
        """Append every missing point of each spec to its writer."""

    def finalize_tables(self, writer: RunWriter) -> None:
        """Sort results.csv, and add the derived columns. This also runs after an interruption."""
        from layerprof.store.reader import read_result_rows  # imports pandas

        writer.flush()
        writer.rewrite_results(read_result_rows(writer.directory))

    @abstractmethod
    def publish(self, writer: RunWriter) -> T:
        """Produce the value, and any files, that the user gets from a complete run."""


@with_allowed_cpus()
def run_strategy(strategy: Strategy[T], show_progress: bool) -> list[T]:
    """Measure what is not yet stored, and return what `strategy` publishes for each spec."""
    hardware = strategy.find_hardware()
    for spec in strategy.specs:
        for directory in filter(None, (spec.results_directory, spec.plot_directory)):
            make_directory(directory)
    with contextlib.ExitStack() as locks:
        for spec in strategy.specs:
            locks.enter_context(lock_directory(spec.results_directory))
        strategy.acquire_locks(locks)
        metadata = [_build_metadata(spec, hardware) for spec in strategy.specs]
        directory = strategy.specs[-1].results_directory
        try:
            writers = list(map(strategy.open_writer, strategy.specs, metadata))
            _measure_runs(strategy, writers, hardware, show_progress)
            return [_publish_run(strategy, writer) for writer in writers]
        except OSError as error:
            hint = f". The finished points are kept in {directory}; the same command resumes"
            raise LayerprofError(f"{error}{hint if strategy.is_resumable else ''}") from None
        except KeyboardInterrupt:
            if strategy.is_resumable:
                message = f"The finished points are in {directory}; run again to resume."
                print(f"\n{message}", file=sys.stderr)
            raise


def list_missing_points(plan: Plan, writer: RunWriter) -> list[Point]:
    return [point for point in plan.points if point.number not in writer.completed_points]


def store_results(results: Generator[PointResult, None, None], writer: RunWriter) -> None:
    """Append `results` to `writer`. If that fails, close the generator, which stops its workers."""
    with contextlib.closing(results):
        for result in results:
            writer.append(result.to_record())


def _build_metadata(spec: RunSpec, hardware: Hardware) -> dict[str, Any]:
    metadata = describe_run(spec.plan) | dict(spec.extra_metadata)
    for part in filter(None, (hardware.groups, spec.extra_metadata)):
        metadata["fingerprint"] += f" {part}"
    return metadata


def _measure_runs(
    strategy: Strategy[T], writers: list[RunWriter], hardware: Hardware, show_progress: bool
) -> None:
    point_count = sum(len(spec.plan.points) for spec in strategy.specs)
    completed_count = sum(len(writer.completed_points) for writer in writers)
    uncounted_count = sum(len(writer.uncounted_points) for writer in writers)
    if completed_count and show_progress:
        print(f"Resuming: {completed_count} of {point_count} points are done.", file=sys.stderr)
    try:
        with (
            Progress(point_count - completed_count + uncounted_count, show_progress) as progress,
            log_duration(logger, "stage MEASURE of %s", type(strategy).__name__),
        ):
            strategy.measure(writers, hardware, progress)
    finally:
        for writer in writers:
            strategy.finalize_tables(writer)


def _publish_run(strategy: Strategy[T], writer: RunWriter) -> T:
    with log_duration(logger, "stage PUBLISH of %s", writer.directory):
        writer.run["finished"] = True
        writer.run.pop(DEPENDENCIES_KEY, None)
        published = strategy.publish(writer)
    writer.save_run()  # last, so that a run that is interrupted before its report resumes
    return published
