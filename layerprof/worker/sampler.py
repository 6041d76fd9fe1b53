"""The client of the sampler process. harness/sampler/main.cpp describes its commands."""

import array
import contextlib
import json
import logging
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from layerprof.base import native
from layerprof.base.log import log_duration
from layerprof.store.notes import Note, Reason
from layerprof.worker.process import Reply, WorkerError

logger = logging.getLogger(__name__)

METHOD_VARIABLE = "LAYERPROF_SAMPLER"  # perf_event or ptrace; by default the first that is allowed
EXIT_SECONDS_PER_PROCESS = 0.001  # an upper bound on the CPU time to tear down a small process
REPORT_TIMEOUT = 300  # seconds for reading the symbols of all sampled code


class SamplerError(WorkerError):
    """The system forbids sampling, or sampling would have changed the program's behaviour."""

    def to_gap_note(self, context: str = "") -> Note:
        return Reason.NOT_SAMPLED.make_note(detail=self)


class Sampler:
    """Starts sampler processes, and reads their reports. Create it with `open_sampler`."""

    def __init__(self, interval: float, output_file: Path) -> None:
        self._interval, self._output_file = interval, output_file

    def build_command(self, mode: str = "run") -> tuple[str, ...]:
        """Return the arguments that precede the command to sample."""
        method = os.environ.get(METHOD_VARIABLE) or "auto"
        options = (self._output_file, method, round(1e9 * self._interval), os.getpid())
        return tuple(map(str, (native.get_sampler_path(), mode, *options)))

    def sample_process(self, pid: int, make_calls: Callable[[], Reply]) -> Reply:
        """Sample `pid` during `make_calls`, and return its reply.

        Only the samples within the reply's `time_bounds` count.
        """
        pipe, command = subprocess.PIPE, (*self.build_command("attach"), str(pid))
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, process_group=0) as process:
            try:
                if not (process.stdout and process.stdout.readline()):
                    self.read_reports()  # raises the reason
                reply = make_calls()
                with log_duration(logger, "sampler %d: report", process.pid):
                    time_bounds = array.array("q", reply["time_bounds"]).tobytes()
                    process.communicate(time_bounds, REPORT_TIMEOUT)
            except subprocess.TimeoutExpired:
                raise SamplerError(f"the sampler did not report in {REPORT_TIMEOUT} s") from None
            finally:
                process.kill()
        return reply

    def read_reports(self) -> list[Reply]:
        """Return the report of each sampler process that has run. Raises SamplerError."""
        lines = self._output_file.read_bytes().split(b"\n")[:-1]
        if not (reports := list(map(json.loads, lines))):
            raise SamplerError("the sampler exited without a report")
        if error := next((report["error"] for report in reports if "error" in report), None):
            raise SamplerError(error)
        return reports


@contextlib.contextmanager
def open_sampler(interval: float) -> Iterator[Sampler]:
    """Yield a sampler that samples each thread after every `interval` seconds of its CPU time."""
    with tempfile.NamedTemporaryFile(prefix="layerprof-") as output_file:
        yield Sampler(interval, Path(output_file.name))


def sample_command(command: Sequence[str], interval: float = 1e-3) -> Reply:
    """Run `command` once outside any worker, and return the report. Raises SamplerError."""
    with open_sampler(interval) as sampler:
        subprocess.run([*sampler.build_command(), *command], stdout=subprocess.DEVNULL, check=False)
        return sampler.read_reports()[0]
