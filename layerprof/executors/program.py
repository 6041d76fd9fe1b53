"""Runs an unmodified program. A single-threaded worker starts it, and each run is one call."""

import dataclasses
import itertools
import json
import os
import re
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from layerprof.base.units import format_seconds
from layerprof.config.commands import expand_placeholders
from layerprof.executors.base import (
    CALLS_PER_ROUND_TIMEOUT,
    Executor,
    FingerprintInputs,
    ProcessObservation,
)
from layerprof.executors.capability import Capability
from layerprof.executors.check_result import CheckResult, Verdict
from layerprof.executors.launch import NATIVE, OBSERVED, Launch, WorkerRequest, WorkerSpec
from layerprof.executors.program_files import (
    count_loaded_runtimes,
    list_named_paths,
    read_file_log,
    stamp_input_files,
)
from layerprof.executors.program_output import read_captures
from layerprof.executors.program_runs import (
    SKIPPED_WORK_MARGIN_SECONDS,
    BackgroundTimeout,
    CommandSpec,
    PrepareError,
    ProgramRun,
    build_launch,
    is_far_less,
    parse_runs,
)
from layerprof.executors.traits import MAX_FOREIGN_THREAD_ROWS, CallTraits
from layerprof.plan.plan import Plan
from layerprof.plan.point import Point
from layerprof.plan.subjects.program import MPIEXEC, locate_program, resolve_path
from layerprof.store.notes import Note, Reason
from layerprof.store.redaction import SYSTEM_DIRECTORIES
from layerprof.toolchain.libraries import find_runtime_dependencies
from layerprof.worker.process import (
    OPENMP_PREFIXES,
    OutOfMemory,
    Reply,
    StackOverflow,
    UnsupportedConstruct,
    WorkerError,
    WorkerTimeout,
    raise_on_error,
)
from layerprof.worker.replies import SampleReply, SampleRequest
from layerprof.worker.sampler import EXIT_SECONDS_PER_PROCESS, open_sampler

# Open MPI would otherwise bind each rank to a core of its choice, and reject more ranks than cores.
OPEN_MPI_ENVIRONMENT = {
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}
# A program inherits the user's OpenMP variables, except these, which the config determines.
CONFIGURED_OPENMP_VARIABLES = re.compile(
    "THREAD|BIND|PLACES|AFFINITY|WAIT_POLICY|DYNAMIC|SPINCOUNT|BLOCKTIME"
)
FILE_LOG_NAME = "files.log"
# The observer must account for this fraction of the CPU time, less a margin for each run. It does
# not see the time that a process spends releasing its memory after the probe has ended.
MIN_OBSERVED_FRACTION = 0.7
UNOBSERVED_SECONDS_PER_RUN = 0.02
# Threads or processes with less than this fraction of a run's CPU time are considered auxiliary.
MIN_WORKING_CPU_FRACTION = 0.02
WRAPPER_SCRIPT_SECONDS = 0.02  # the CPU time allowed for a shell script around the program


class IncompleteObservation(WorkerError):
    """The program ran, but largely in processes that did not load the observer."""

    def __init__(self, unobserved_fraction: float, run: ProgramRun) -> None:
        super().__init__(f"{unobserved_fraction:.0%} of the program's CPU time was not observed")
        self.unobserved_fraction, self.run = unobserved_fraction, run

    def to_gap_note(self, context: str = "") -> Note:
        return Reason.NOT_WATCHED.make_note(fraction=self.unobserved_fraction)


class ProgramExecutor(Executor):
    """It lacks CONCURRENT and ALTER_ARITHMETIC, because a program writes to the user's files."""

    declared_capabilities = (
        Capability.HOST_CPU
        | Capability.CHILD_PROCESS
        | Capability.OBSERVE
        | Capability.SAMPLE
        | Capability.EMULATE
    )
    min_sampling_seconds = 0.7  # a program has far more lines than a kernel
    has_foreign_executable = True
    _check_directory: Path  # holds temporary files during `check`

    @property
    def capabilities(self) -> Capability:
        traits = self.pool.traits.get(self.point)
        if traits and not traits.thread_rows:
            return self.declared_capabilities & ~Capability.OBSERVE
        return self.declared_capabilities

    def get_unsupported_reason(self, missing: Capability) -> Note | None:
        return Reason.NO_SOURCE.make_note() if Capability.RECOMPILE in missing else None

    @classmethod
    def list_fingerprint_inputs(cls, plan: Plan, points: Sequence[Point]) -> FingerprintInputs:
        """Only a run shows which other files are inputs, so `check` returns those."""
        names = {command_line[0] for command_line in plan.command_lines}
        executables = {locate_program(name, plan.config_directory) for name in names}
        libraries = {library for path in executables for library in find_runtime_dependencies(path)}
        return FingerprintInputs(binaries=executables | libraries)

    def check(self) -> CheckResult:
        """Also find the point's input files, even if it fails: a resumed run keeps the failure."""
        config, point = self.plan.config, self.point
        start_time_ns = time.time_ns()
        with tempfile.TemporaryDirectory(prefix="layerprof-") as directory:
            self._check_directory = Path(directory)
            (self._check_directory / FILE_LOG_NAME).touch()
            result = super().check()
            paths_by_image = read_file_log(self._check_directory / FILE_LOG_NAME)
        words = [
            *point.command_line,
            *self._expand([*(config.prepare or ()), *(config.check or ())]),
            *(value for value in point.placeholder_values.values() if isinstance(value, str)),
            self._get_stdin_path(),
        ]
        paths = [
            *list_named_paths(words, self.plan.config_directory),
            *itertools.chain.from_iterable(paths_by_image),
            *map(Path, result.traits.modules if result.traits else ()),
        ]
        if config.cluster:  # the login node, which compares the stamps, has other system files
            paths = [
                path for path in paths if not any(map(path.is_relative_to, SYSTEM_DIRECTORIES))
            ]
        return dataclasses.replace(result, dependencies=stamp_input_files(paths, start_time_ns))

    def _run_check(self) -> CheckResult:
        config, directory = self.plan.config, self._check_directory
        first_run, replies = self._run_unchecked(directory if config.check else None)
        runtime_count = count_loaded_runtimes(read_file_log(directory / FILE_LOG_NAME))
        traits = _derive_traits(self.point, first_run, replies, runtime_count)
        notes = [*first_run.describe_background(), *self._describe_team(traits)]
        if not config.check:
            notes.insert(0, Reason.ONLY_EXIT_STATUS.make_note())
        elif failure := self._run_check_command(config.check, directory / "0.stdout"):
            return CheckResult(Verdict.FAILED, failure, traits)

        # The second run is observed like the first, so that both have the same overhead.
        is_repeated = max(first_run.seconds, first_run.user_seconds) > SKIPPED_WORK_MARGIN_SECONDS
        later_run = self._run_unchecked()[0] if is_repeated else first_run
        work_seconds = max([first_run.user_seconds, *self._iter_saved_work_seconds()])
        if is_far_less(later_run.user_seconds, work_seconds):
            note = Reason.SAVED_WORK.make_note(
                first=f"{format_seconds(work_seconds)} of CPU time",
                later=format_seconds(later_run.user_seconds + later_run.system_seconds),
                advice='remove it with `prepare`, as in prepare = "rm -f FILE"',
            )
            traits = traits._replace(saved_work_seconds=work_seconds)
            return CheckResult(Verdict.INCOMPLETE, note, traits)
        if is_far_less(later_run.seconds, first_run.seconds):  # it may have waited for a cold disk
            notes.append(Reason.ONE_OFF_SET_UP.make_note(seconds=format_seconds(first_run.seconds)))
        return CheckResult(
            Verdict.PASSED if config.check else Verdict.NOTHING_TO_CHECK,
            traits=traits,
            notes=tuple(notes),
            first_call_seconds=later_run.seconds,
            team_size=traits.team_size if traits.thread_rows else None,
        )

    def _run_unchecked(
        self, output_directory: Path | None = None
    ) -> tuple[ProgramRun, list[Reply]]:
        """Run the program once before its traits are known.

        Returns the run and its replies to the probe `usage`, or none if it could not be observed.
        """
        environment = {"LAYERPROF_FILE_LOG": str(self._check_directory / FILE_LOG_NAME)}
        try:
            (run,), replies = self._observe_runs("usage", 0, environment, output_directory)
        except IncompleteObservation as error:
            if error.run.exit_code == 0:
                return error.run, []
        except (WorkerTimeout, OutOfMemory, StackOverflow, PrepareError, BackgroundTimeout):
            raise
        except WorkerError:
            pass
        else:
            return run, replies
        # Some programs, such as those built with a sanitizer, reject a preloaded library.
        return self._request_runs(NATIVE, SampleRequest(0), output_directory)[1][0], []

    def _run_check_command(self, command: list[str], stdin_path: Path) -> Note | None:
        """Run the config's `check`, and return a note if it fails."""
        spec = CommandSpec(self._locate(command), self.plan.config.timeout, {}, str(stdin_path))
        arguments = SampleRequest(0).to_arguments() | {"launch": build_launch(spec)}
        try:
            parse_runs(self.send_request(NATIVE, "sample_program", arguments))
        except WorkerError as error:
            return Reason.CHECK_FAILED.make_note(detail=error)
        return None

    def _iter_saved_work_seconds(self) -> Iterator[float]:
        """Yield the work that related points have saved, which this one's first run may find."""
        for point, traits in self.pool.traits.items():
            if point.problem == self.point.problem or point.impl == self.point.impl:
                yield traits.saved_work_seconds

    def sample(self, request: SampleRequest, libraries: tuple[str, ...] = ()) -> SampleReply:
        patterns = self.plan.config.captures
        if not patterns:
            return self._request_runs(NATIVE, request)[0]
        with tempfile.TemporaryDirectory(prefix="layerprof-") as name:
            directory, is_large = Path(name), self.traits.has_large_output
            reply, runs = self._request_runs(NATIVE, request, None if is_large else directory)
            if is_large:  # reading it slows the program, so that run is not timed
                _, runs = self._request_runs(NATIVE, SampleRequest(0), directory)
            captures = read_captures(patterns, directory, len(runs))
        return dataclasses.replace(reply, captures=captures)

    def observe(self, probe: str, seconds: float, warm_up: bool) -> Reply:
        run_seconds, replies = self.observe_processes(probe)
        profile = _select_openmp_profile(replies, run_seconds[0])
        return profile | {"seconds": run_seconds, "calls": 1}

    def sample_stacks(self, interval: float, seconds: float, warm_up: bool) -> Reply:
        with open_sampler(interval) as sampler:
            self._run_program(WorkerSpec(outer_command=sampler.build_command()), seconds)
            reports = sampler.read_reports()
        for thread in (thread for report in reports for thread in report["threads"]):
            thread["row"] = self.traits.get_thread_row(thread["slot"])
        return {"reports": reports, "seconds": [run["seconds"] for run in reports], "calls": 1}

    def observe_processes(
        self, probe: str, seconds: float = 0, environment: Mapping[str, str] | None = None
    ) -> ProcessObservation:
        runs, replies = self._observe_runs(probe, seconds, environment or {})
        return ProcessObservation([run.seconds for run in runs], replies)

    def _observe_runs(
        self,
        probe: str,
        seconds: float,
        environment: Mapping[str, str],
        output_directory: Path | None = None,
    ) -> tuple[list[ProgramRun], list[Reply]]:
        with tempfile.TemporaryDirectory(prefix="layerprof-") as reply_directory:
            spec = WorkerSpec(
                environment={
                    "LAYERPROF_PROBE": probe,
                    "LAYERPROF_REPLY_DIRECTORY": reply_directory,
                    **environment,
                },
                preloaded=OBSERVED.preloaded,
            )
            _, runs = self._request_runs(spec, SampleRequest(seconds), output_directory)
            contents = [path.read_bytes() for path in Path(reply_directory).iterdir()]
        # A process that was killed may have left an incomplete file.
        replies = [json.loads(content) for content in contents if content.endswith(b"}")]
        observed_seconds = sum(reply["cpu_time"] for reply in replies)
        total_seconds = sum(run.user_seconds + run.system_seconds for run in runs)
        margin = UNOBSERVED_SECONDS_PER_RUN * len(runs)
        margin += EXIT_SECONDS_PER_PROCESS * len(replies)
        if not replies or observed_seconds < MIN_OBSERVED_FRACTION * total_seconds - margin:
            unobserved_fraction = 1 - observed_seconds / max(total_seconds, 1e-6)
            raise IncompleteObservation(unobserved_fraction, runs[0])
        for reply in replies:
            raise_on_error(reply)
        replies.sort(key=lambda reply: -reply["cpu_time"])
        return runs, replies

    def run_emulated(self, spec: WorkerSpec, arguments: Mapping[str, Any]) -> None:
        self._run_program(spec)

    def _run_program(self, spec: WorkerSpec, seconds: float = 0) -> SampleReply:
        """Run the program once, or as many times as fit in `seconds`."""
        return self._request_runs(spec, SampleRequest(seconds))[0]

    def _request_runs(
        self, spec: WorkerSpec, request: SampleRequest, output_directory: Path | None = None
    ) -> tuple[SampleReply, list[ProgramRun]]:
        """Every run of the program starts here. Run N saves N.stdout and N.stderr in
        `output_directory`, if that is given."""
        config = self.plan.config
        prepare = (
            CommandSpec(self._locate(config.prepare), config.timeout) if config.prepare else None
        )
        program = self._build_command(spec, saves_output=output_directory is not None)
        launch = build_launch(program, prepare, config.exit_codes, output_directory)
        arguments = request.to_arguments() | {"launch": launch}
        is_timed = request.calibrated_thread_count > 0
        call_count = CALLS_PER_ROUND_TIMEOUT if is_timed else 1
        reply = self.send_request(spec, "sample_program", arguments, call_count)
        runs = parse_runs(reply)
        return SampleReply.from_reply(reply), runs

    def _build_command(self, spec: WorkerSpec, saves_output: bool) -> CommandSpec:
        """Return the point's command, with `spec` applied to it."""
        traits = self.pool.traits.get(self.point)
        environment = self._build_launch(spec, traits).environment
        program, *program_arguments = self.point.command_line
        path = locate_program(program, self.plan.config_directory)
        command_line = [*spec.wrapper_command, str(path), *program_arguments]
        if self.point.ranks:
            # The ranks share the point's CPUs. Only they are observed, and not mpiexec.
            names = [name for name in environment if name.startswith(("LD_", "LAYERPROF_"))]
            assignments = [f"{name}={environment.pop(name)}" for name in names]
            env_command = ["env", *assignments] if assignments else []
            command_line = [MPIEXEC, "-n", str(self.point.ranks), *env_command, *command_line]
            environment |= OPEN_MPI_ENVIRONMENT
        command_line = [*spec.outer_command, *command_line]
        inherited = {
            name: value
            for name, value in os.environ.items()
            if name.startswith(OPENMP_PREFIXES) and not CONFIGURED_OPENMP_VARIABLES.search(name)
        }
        timeout = self.pool.instrumented_timeout if spec.instrumented else self.plan.config.timeout
        command = CommandSpec(
            command_line, timeout, inherited | environment, self._get_stdin_path()
        )
        if not traits:
            return command
        if traits.idle_timeout and not spec.instrumented:
            command = command._replace(idle_timeout=traits.idle_timeout)
        if not traits.has_large_output:
            return command._replace(output_mode="buffer")
        return command if saves_output else command._replace(output_mode="discard")

    def _expand(self, words: Sequence[str]) -> list[str]:
        return expand_placeholders(words, self.point.placeholder_values)

    def _locate(self, command: Sequence[str]) -> list[str]:
        """Return `command` with its placeholders expanded, and with its executable's path."""
        name, *arguments = self._expand(command)
        return [str(locate_program(name, self.plan.config_directory)), *arguments]

    def _get_stdin_path(self) -> str:
        (name,) = self._expand([self.plan.config.stdin or os.devnull])
        return str(resolve_path(name, self.plan.config_directory))

    def _build_request(
        self, spec: WorkerSpec, operation: str, arguments: Mapping[str, Any]
    ) -> WorkerRequest:
        """The worker that runs `arguments["launch"]` is not instrumented."""
        request = super()._build_request(spec, operation, arguments)
        environment = request.launch.environment
        request.arguments.update(
            threads=1,
            team_size=1,
            parallel=False,
            has_thread_pool=False,
            restore_by_set_up=True,  # which runs `prepare`
            params={"launch": request.arguments.pop("launch")},
        )
        # The worker sets the stack limit that the program inherits.
        worker_environment = {k: v for k, v in environment.items() if k == "OMP_STACKSIZE"}
        return request._replace(
            spec=WorkerSpec(instrumented=spec.instrumented, reusable=False),
            launch=Launch(worker_environment, request.launch.cpus),
        )


def _derive_traits(
    point: Point, run: ProgramRun, replies: list[Reply], initial_runtime_count: int
) -> CallTraits:
    """Derive the traits from each process's reply to the probe `usage`, busiest process first.

    `initial_runtime_count` includes the OpenMP runtimes of images that exec has replaced.
    """
    unobserved_traits = CallTraits(
        team_size=1,
        is_parallel=False,
        has_foreign_threads=True,
        expected_seconds=run.seconds,
        thread_rows=(),
        has_large_output=run.has_large_output,
        idle_timeout=run.later_idle_timeout,
    )
    if not replies:
        return unobserved_traits
    min_cpu_time = MIN_WORKING_CPU_FRACTION * sum(reply["cpu_time"] for reply in replies)
    threads = replies[0]["threads"]
    foreign_threads = [thread for thread in threads if thread["number"] < 0]
    foreign_thread_time = sum(thread["cpu_time"] for thread in foreign_threads)
    other_process_time = sum(reply["cpu_time"] for reply in replies[point.ranks or 1 :])
    has_foreign_threads = (
        foreign_thread_time > min_cpu_time
        or other_process_time > min_cpu_time + WRAPPER_SCRIPT_SECONDS
    )
    team_size = max(reply["max_team_size"] for reply in replies)
    is_parallel = team_size > 1
    if not is_parallel:
        team_size = 1 if foreign_threads or has_foreign_threads else point.threads
    thread_rows = [0] * (1 + max(thread["slot"] for thread in threads))
    for thread in threads:
        thread_rows[thread["slot"]] = thread["number"]
    for index, thread in enumerate(foreign_threads):
        thread_rows[thread["slot"]] = team_size + min(index, MAX_FOREIGN_THREAD_ROWS)
    # Under OMP_PROC_BIND the first runtime pins the main thread, and any later one, also in a child
    # process, finds a single core. Threads that count as foreign are confined, but not pinned.
    runtime_count = max(initial_runtime_count, sum(reply["runtime_count"] for reply in replies))
    return unobserved_traits._replace(
        team_size=team_size,
        is_parallel=is_parallel,
        has_foreign_threads=has_foreign_threads or runtime_count > (point.ranks or 1),
        thread_rows=tuple(thread_rows),
        modules=tuple(sorted({module for reply in replies for module in reply["modules"]})),
    )


def _select_openmp_profile(replies: list[Reply], run_seconds: float) -> Reply:
    """Return the profile of the one process with parallel regions. All other time is serial."""
    # The first rows of threads.csv are those of rank 0.
    with_regions = [reply for reply in replies if reply["regions"] and not reply.get("rank")]
    if len(with_regions) > 1:
        raise UnsupportedConstruct("the regions of several processes")
    reply = (with_regions or replies)[0]
    profiled_seconds = sum(
        seconds for name, seconds in reply["threads"][0].items() if name.endswith("_time")
    )
    for thread in reply["threads"]:
        thread["serial_time"] += max(0, run_seconds - profiled_seconds)
    return reply
