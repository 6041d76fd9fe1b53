"""The interface that every kind of subject implements, with the behaviour that they share."""

import dataclasses
import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from layerprof.base import native
from layerprof.base.formatting import format_count
from layerprof.executors.capability import Capability
from layerprof.executors.check_result import CheckResult, Verdict
from layerprof.executors.launch import (
    OBSERVED,
    THREAD_COUNT_VARIABLES,
    Launch,
    WorkerRequest,
    WorkerSpec,
    select_cpus,
    select_cpus_near_caller,
)
from layerprof.executors.pool import WorkerPool
from layerprof.executors.traits import CallTraits
from layerprof.plan.plan import Plan
from layerprof.plan.point import Point
from layerprof.store.notes import Note, Reason
from layerprof.toolchain import libomp
from layerprof.worker.process import Reply, Worker, WorkerError, WorkerTimeout
from layerprof.worker.replies import SampleReply, SampleRequest
from layerprof.worker.sampler import open_sampler

CALLS_PROBE, FLUSH_DENORMALS_PROBE = "calls", "flush_denormals"
CALLS_PER_ROUND_TIMEOUT = 3  # a round's timeout allows for this many calls


class ProcessObservation(NamedTuple):
    seconds: list[float]  # of each run
    replies: list[Reply]  # of each process, in descending order of CPU time


class FingerprintInputs(NamedTuple):
    """What a run depends on besides its config. It is resumed only if none of this has changed."""

    values: Sequence[str] = ()
    binaries: Collection[Path] = ()  # compared by size and modification time
    files: Collection[Path] = ()  # compared by content


class Executor(ABC):
    """Launches, checks, times and observes one point.

    An executor has no state of its own, so it is cheap to create. The pool holds the workers and
    what the check observed.
    """

    declared_capabilities: ClassVar[Capability]
    # The sampler takes up to 2,000 samples of a thread per second.
    min_sampling_seconds: ClassVar[float] = 0.05
    # Whether the executable that runs the point is not layerprof's.
    has_foreign_executable: ClassVar[bool] = False

    def __init__(self, pool: WorkerPool, point: Point) -> None:
        self.pool, self.plan, self.point = pool, pool.plan, point

    # What the point supports.

    @property
    def capabilities(self) -> Capability:
        """`declared_capabilities`, adjusted for this point."""
        return self.declared_capabilities

    @property
    def shares_set_up_between_rounds(self) -> bool:
        """Whether set-up is slow, and a worker can move the point's memory instead."""
        return False

    def get_skip_reason(self) -> Note | None:
        """Return why the point cannot run here. On a cluster, this is called on the node."""
        return None

    def get_unsupported_reason(self, missing: Capability) -> Note | None:
        """Return the note for columns that need the `missing` capabilities, if users need one."""
        return None

    @classmethod
    def list_fingerprint_inputs(cls, plan: Plan, points: Sequence[Point]) -> FingerprintInputs:
        """Return what the results of `points`, which all use this executor, depend on."""
        return FingerprintInputs()

    @classmethod  # noqa: B027 (overriding it is optional)
    def update_metadata(cls, plan: Plan, metadata: dict[str, Any]) -> None:
        """Add this subject's keys to `metadata`, the content of run.json."""

    # Checking.

    def check(self) -> CheckResult:
        """Check the point's output, and store the traits of its calls in the pool."""
        try:
            result = self._run_check()
        except WorkerError as error:
            return CheckResult(Verdict.INCOMPLETE, error.to_failure_note())
        if result.traits:
            self.pool.traits[self.point] = result.traits
        return result

    @abstractmethod
    def _run_check(self) -> CheckResult:
        """Make the point's first calls. May raise WorkerError."""

    @property
    def traits(self) -> CallTraits:
        """Available after the check."""
        return self.pool.traits[self.point]

    @property
    def is_serial(self) -> bool:
        """Whether the code is built in and opens no parallel region, at any thread count."""
        return self.point.is_builtin and not self.traits.is_parallel

    def is_oversubscribed(self, traits: CallTraits | None) -> bool:
        """Return whether a call with these `traits` has more threads than the point has CPUs."""
        point, cpu_count = self.point, self.plan.machine.usable_cpus
        if point.bind != "none":
            cpu_count = min(cpu_count, point.cpu_count)
        thread_count = traits.team_size if traits and traits.is_parallel else point.threads
        return thread_count * (point.ranks or 1) > cpu_count

    def _describe_team(self, traits: CallTraits) -> Iterator[Note]:
        """Yield a note if the code overrides the point's thread count."""
        point = self.point
        if not point.is_builtin and traits.is_parallel and traits.team_size != point.threads:
            cpus = "CPUs" if point.bind == "none" else format_count(point.threads, "CPU")
            yield Reason.OWN_TEAM.make_note(size=traits.team_size, cpus=cpus)

    # Measuring. These methods raise WorkerError.

    def sample(self, request: SampleRequest, libraries: tuple[str, ...] = ()) -> SampleReply:
        """Time one round of unobserved calls, in a worker that has loaded `libraries`."""
        spec = WorkerSpec(libraries=libraries, outlives_round=request.placement is not None)
        reply = self.send_request(spec, "sample", request.to_arguments(), CALLS_PER_ROUND_TIMEOUT)
        return SampleReply.from_reply(reply)

    def observe(self, probe: str, seconds: float, warm_up: bool) -> Reply:
        """Make calls for `seconds` under one of the observer's probes, and return its reply.

        The reply also has `seconds`, the time of each sample, and `calls`, the calls per sample.
        """
        arguments = {"probe": probe, "seconds": seconds, "warm_up": warm_up}
        # Flushing changes the floating-point mode of the worker's threads.
        spec = dataclasses.replace(OBSERVED, reusable=probe != FLUSH_DENORMALS_PROBE)
        return self.send_request(spec, "observe", arguments, CALLS_PER_ROUND_TIMEOUT)

    def sample_stacks(self, interval: float, seconds: float, warm_up: bool) -> Reply:
        """Make calls for `seconds`, and sample each thread every `interval` seconds of CPU time.

        The reply has the keys of `observe`, and the sampler's `reports`. Each of their threads has
        a `row`, its row in threads.csv.
        """
        arguments = {"probe": CALLS_PROBE, "seconds": seconds, "warm_up": warm_up}
        timeout_calls = CALLS_PER_ROUND_TIMEOUT
        permission = arguments | {"client_pid": os.getpid()}
        pid = self.send_request(OBSERVED, "allow_tracing", permission, timeout_calls)["pid"]
        with open_sampler(interval) as sampler:
            reply = sampler.sample_process(
                pid, lambda: self.send_request(OBSERVED, "observe", arguments, timeout_calls, False)
            )
            (report,) = sampler.read_reports()
        report["attached_time"] = report["cpu_time"]  # the worker does not exit
        numbers = dict(reply["thread_numbers"])
        for thread in report["threads"]:
            thread["row"] = numbers.get(thread["id"], self.traits.team_size)
        return reply | {"reports": [report]}

    def observe_processes(
        self, probe: str, seconds: float = 0, environment: Mapping[str, str] | None = None
    ) -> ProcessObservation:
        """Run the point with `probe` in each of its processes. Requires CHILD_PROCESS."""
        raise NotImplementedError(f"{type(self).__name__} lacks Capability.CHILD_PROCESS")

    def run_emulated(self, spec: WorkerSpec, arguments: Mapping[str, Any]) -> None:
        """Make one call under the emulator in `spec.wrapper_command`. Requires EMULATE."""
        raise NotImplementedError(f"{type(self).__name__} lacks Capability.EMULATE")

    def send_request(
        self,
        spec: WorkerSpec,
        operation: str,
        arguments: Mapping[str, Any],
        call_count: float = 1,
        retry: bool = True,
    ) -> Reply:
        """Send a request about the point to a worker that was started by `spec`.

        The timeout allows for `call_count` calls. If a reused worker fails, the request is repeated
        in a fresh one; pass `retry=False` if it depends on the previous request.
        """
        pool, request = self.pool, self._build_request(spec, operation, arguments)
        timeout = self.plan.config.timeout * call_count
        if spec.instrumented:
            timeout = pool.instrumented_timeout
        reused_worker = pool.find_worker(request)
        try:
            worker = reused_worker or pool.start_worker(request, self._create_worker)
            if not reused_worker:
                self._initialize_worker(worker, request, timeout)
            reply = worker.send_request(operation, request.arguments, timeout)
        except WorkerError as error:
            pool.stop_worker(request.spec)
            if reused_worker and retry and not isinstance(error, WorkerTimeout):
                # An earlier point may have corrupted the worker.
                return self.send_request(spec, operation, arguments, call_count)
            raise
        if not request.spec.reusable:
            pool.stop_worker(request.spec)
        return reply

    # Launching.

    def _build_request(
        self, spec: WorkerSpec, operation: str, arguments: Mapping[str, Any]
    ) -> WorkerRequest:
        point, traits = self.point, self.pool.traits.get(self.point)
        libraries = [getattr(build, spec.build) or build.library for build in point.builds]
        return WorkerRequest(
            spec,
            self._build_launch(spec, traits),
            libraries,
            {**point.build_request(), **(traits.to_arguments() if traits else {}), **arguments},
            # One user variant must not share an address space with another.
            isolation_key=point.impl if libraries else None,
        )

    def _create_worker(self, request: WorkerRequest) -> Worker:
        return Worker(
            request.spec.program,
            wrapper_command=request.spec.wrapper_command,
            environment=request.launch.environment,
            directory=self.plan.config_directory,
            cpus=request.launch.cpus,
        )

    def _initialize_worker(self, worker: Worker, request: WorkerRequest, timeout: float) -> None:
        for library in (*map(Path, request.spec.libraries), *request.libraries):
            worker.load_library(library)

    @property
    def _may_have_foreign_threads(self) -> bool:
        """What to assume about CallTraits.has_foreign_threads before the check."""
        return not self.point.is_builtin

    def _build_launch(self, spec: WorkerSpec, traits: CallTraits | None) -> Launch:
        """Return the environment and CPUs of the process that runs the point's code.

        Code that starts its own threads is confined to the point's CPUs by an affinity mask. Under
        OMP_PROC_BIND those threads would all inherit the first thread's core.
        """
        point, environment, cpus = self.point, {}, []
        has_foreign_threads = (
            traits.has_foreign_threads if traits else self._may_have_foreign_threads
        )
        overrides_team_size = traits and point.builds and traits.team_size != point.threads
        may_query_cpu_count = self.has_foreign_executable or any(
            build.may_query_cpu_count for build in point.builds
        )
        if has_foreign_threads or overrides_team_size or may_query_cpu_count:
            environment = dict.fromkeys(THREAD_COUNT_VARIABLES, str(point.threads))
            cpus = select_cpus(point, self.pool.cores)
            if spec.instrumented and Capability.RECOMPILE in self.capabilities:
                cpus = select_cpus_near_caller(len(cpus), self.pool.cores)
        if spec.instrumented:
            environment |= {"OMP_WAIT_POLICY": "passive", "OPENBLAS_THREAD_TIMEOUT": "4"}
        else:
            if point.wait_policy != "default":
                environment["OMP_WAIT_POLICY"] = point.wait_policy
            can_bind = not (has_foreign_threads or point.ranks or self.is_oversubscribed(traits))
            if point.bind != "none" and can_bind:
                environment |= {"OMP_PROC_BIND": point.bind, "OMP_PLACES": "cores"}
        if self.plan.config.stack_size:
            environment["OMP_STACKSIZE"] = f"{self.plan.config.stack_size}B"
        if runtime := next((build.libomp for build in point.builds), None):
            environment |= libomp.build_environment(runtime)
        if spec.preloaded:
            environment |= self._build_preload_environment(spec.preloaded)
        return Launch(environment | dict(spec.environment), cpus)

    def _build_preload_environment(self, library_names: Sequence[str]) -> dict[str, str]:
        """LD_PRELOAD cannot hold a path with a space, so use $ORIGIN or else LD_LIBRARY_PATH.

        A whole path is preferred to the latter, which a launcher script may overwrite.
        """
        prefix = f"{native.get_directory()}/" if self.has_foreign_executable else "$ORIGIN/"
        if " " in prefix or ":" in prefix:
            prefix = ""
        entries = [*(prefix + name for name in library_names), os.environ.get("LD_PRELOAD", "")]
        environment = {"LD_PRELOAD": " ".join(entries)}
        if not prefix:
            directories = (os.environ.get("LD_LIBRARY_PATH"), str(native.get_directory()))
            environment["LD_LIBRARY_PATH"] = ":".join(filter(None, directories))
        return environment
