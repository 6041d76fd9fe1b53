"""The commands that a worker runs for a program, and its report on each run.

harness/worker/command.hpp describes the fields of both.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from layerprof.base.formatting import format_list
from layerprof.store.notes import Note, Reason
from layerprof.worker.process import Reply, WorkerError, format_output_tail

MAX_BUFFERED_OUTPUT_BYTES = (
    2**18
)  # a quarter of the worker's pipes, since later runs may print more
# Background processes are terminated after this many idle seconds. Once that has happened, later
# runs wait for a multiple of the longest pause in the first run's background work.
DEFAULT_IDLE_TIMEOUT = 2.0
MIN_IDLE_TIMEOUT = 0.1
IDLE_TIMEOUT_PAUSE_FACTOR = 2
MIN_BACKGROUND_FRACTION = 0.05  # of a run; a shorter wait for its background gets no note
# A run does far less than another if that one takes over FACTOR * its time + MARGIN_SECONDS.
SKIPPED_WORK_FACTOR = 10
SKIPPED_WORK_MARGIN_SECONDS = 0.05


class CommandSpec(NamedTuple):
    arguments: list[str]
    timeout: float
    environment: Mapping[str, str] = {}
    stdin_path: str = "/dev/null"
    output_mode: Literal["stream", "buffer", "discard"] = "stream"
    idle_timeout: float | None = None

    def to_arguments(self) -> dict[str, Any]:
        return self._asdict() | {"idle_timeout": self.idle_timeout or DEFAULT_IDLE_TIMEOUT}


class ProgramRun(NamedTuple):
    exit_code: int
    signal: int
    seconds: float
    foreground_seconds: float
    user_seconds: float
    system_seconds: float
    output_bytes: int
    output_tail: str
    max_pause_seconds: float
    terminated_names: list[str]
    is_timed_out: bool

    @property
    def has_large_output(self) -> bool:
        return self.output_bytes > MAX_BUFFERED_OUTPUT_BYTES

    @property
    def later_idle_timeout(self) -> float | None:
        """The idle timeout for the runs after this one, or None for the default."""
        seconds = MIN_IDLE_TIMEOUT + IDLE_TIMEOUT_PAUSE_FACTOR * self.max_pause_seconds
        return seconds if self.terminated_names else None

    def describe_background(self) -> Iterator[Note]:
        if self.foreground_seconds < (1 - MIN_BACKGROUND_FRACTION) * self.seconds:
            yield Reason.BACKGROUND_WORK.make_note()
        if self.terminated_names:
            yield Reason.IDLE_BACKGROUND.make_note(names=self.format_terminated_names())

    def format_terminated_names(self) -> str:
        return format_list(sorted(set(self.terminated_names)))


class PrepareError(WorkerError):
    reason = Reason.PREPARE_FAILED


class BackgroundTimeout(WorkerError):
    reason = Reason.BACKGROUND_TIMEOUT


def is_far_less(seconds: float, other_seconds: float) -> bool:
    return other_seconds > SKIPPED_WORK_FACTOR * seconds + SKIPPED_WORK_MARGIN_SECONDS


def build_launch(
    program: CommandSpec,
    prepare: CommandSpec | None = None,
    exit_codes: Sequence[int] = (0,),
    output_directory: Path | None = None,
) -> dict[str, Any]:
    """Return the parameter `launch` of the workload in harness/worker/program.cpp."""
    return {
        "program": program.to_arguments(),
        "prepare": prepare and prepare.to_arguments(),
        "exit_codes": exit_codes,
        "output_directory": str(output_directory or ""),
    }


def parse_runs(reply: Reply) -> list[ProgramRun]:
    """Return the runs in a reply to `sample_program`. Raises WorkerError if one did not finish."""
    if "runs" in reply:
        return [ProgramRun(**run) for run in reply["runs"]]
    is_prepare = "failed_prepare" in reply
    run = ProgramRun(**reply["failed_prepare" if is_prepare else "unfinished_run"])
    if run.is_timed_out:
        raise BackgroundTimeout(
            f"{'`prepare`' if is_prepare else 'the program'} exited, but "
            f"{run.format_terminated_names()} kept working in the background beyond the timeout"
        )
    outcome = f"was terminated by signal {run.signal}"
    outcome = outcome if run.signal else f"exited with status {run.exit_code}"
    raise PrepareError(f"`prepare` {outcome}{format_output_tail(run.output_tail)}")
