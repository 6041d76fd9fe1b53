"""What the subjects that run in a Python worker have in common."""

import math
import os
import statistics
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from layerprof.executors.capability import Capability
from layerprof.executors.in_worker import CheckedCall, CheckOptions, InWorkerExecutor
from layerprof.executors.launch import Launch, WorkerRequest, WorkerSpec
from layerprof.executors.traits import CallTraits
from layerprof.plan.plan import Plan
from layerprof.plan.python_variant import PythonVariant
from layerprof.store.notes import Note, Reason
from layerprof.worker.process import Worker
from layerprof.worker.replies import CheckReply, SampleReply, SampleRequest

# With these settings glibc never returns memory to the system, so a call does not repeat the page
# faults of the previous one. The heap grows by huge pages, as layerprof's own large tensors do.
RETAINED_HEAP_ENVIRONMENT = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**40),
    "MALLOC_TOP_PAD_": str(2**25),
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}
WARM_UP_WINDOW_SECONDS = 0.004
# Warm-up continues while a window's calls take at most this fraction of the previous window's time.
WARM_UP_TIME_RATIO = 0.85
LONG_CALL_SECONDS = 0.1  # one such call is a complete warm-up
# The arguments of a request that determine how worker/python/host.py binds the call.
CALL_OPTIONS = ("is_checked", "restore_by_set_up", "rebuilds_call", "awaits_result")


class PythonExecutor(InWorkerExecutor):
    """Runs each point in its own worker, forked from a server that has imported its modules."""

    declared_capabilities = (
        Capability.HOST_CPU
        | Capability.IN_WORKER
        | Capability.CONCURRENT
        | Capability.OBSERVE
        | Capability.SAMPLE
    )
    has_foreign_executable = True
    unchecked_reason = Reason.ONLY_NO_EXCEPTION
    retains_heap: ClassVar[bool] = False  # whether RETAINED_HEAP_ENVIRONMENT applies

    @abstractmethod
    def _build_call(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the request's `workload`, and the `call` that worker/python/host.py binds."""

    def get_unsupported_reason(self, missing: Capability) -> Note | None:
        needs_native_code = missing & (Capability.RECOMPILE | Capability.EMULATE)
        return Reason.IN_PYTHON.make_note() if needs_native_code else None

    @classmethod
    def update_metadata(cls, plan: Plan, metadata: dict[str, Any]) -> None:
        metadata["problem_params"] = plan.problem_params

    def _check_later_calls(self, first: CheckReply, options: CheckOptions) -> list[CheckedCall]:
        # Without a reference, a second call still shows the steady-state time and threads.
        if not self.has_reference and (options.restore_by_set_up or first.is_repeatable):
            return [self._check_call("same", options, first)]
        return []

    def _build_launch(self, spec: WorkerSpec, traits: CallTraits | None) -> Launch:
        launch = super()._build_launch(spec, traits)
        environment = {
            # MKL would otherwise use fewer threads than requested, and PyTorch follows it.
            "MKL_DYNAMIC": "FALSE",
            "PYTHONPATH": os.pathsep.join(self.plan.import_path),
            **(RETAINED_HEAP_ENVIRONMENT if self.retains_heap else {}),
        }
        return launch._replace(environment=environment | launch.environment)

    def _build_request(
        self, spec: WorkerSpec, operation: str, arguments: Mapping[str, Any]
    ) -> WorkerRequest:
        request = super()._build_request(spec, operation, arguments)
        workload, call = self._build_call()
        call |= {name: request.arguments.get(name) or False for name in CALL_OPTIONS}
        call["backend"] = request.arguments.get("backend", "")
        request.arguments.update(workload=workload, params={"call": call})
        return request._replace(isolation_key=(self.point, call))

    def _create_worker(self, request: WorkerRequest) -> Worker:
        variant = self.point.variants[0]
        assert isinstance(variant, PythonVariant)
        return self.pool.fork_servers.start_worker(variant.modules, request.launch)

    def _initialize_worker(self, worker: Worker, request: WorkerRequest, timeout: float) -> None:
        super()._initialize_worker(worker, request, timeout)
        if request.arguments.get("warm_up"):
            call_seconds = _warm_up_worker(worker, request.arguments, timeout)
            # The worker's own warm-up groups short calls into samples, and skips set-up calls.
            has_set_up_calls = request.arguments.get("warm_up_calls", 1) > 1
            request.arguments["warm_up"] = has_set_up_calls or call_seconds < WARM_UP_WINDOW_SECONDS


def _warm_up_worker(worker: Worker, arguments: Mapping[str, Any], timeout: float) -> float:
    """Make calls until they stop getting faster, and return the last time of a call.

    One call is not enough, because Python's heap grows during the first several.
    """
    arguments = {**arguments, **SampleRequest(WARM_UP_WINDOW_SECONDS).to_arguments(), "cold": False}
    previous_seconds = math.inf
    while True:
        reply = SampleReply.from_reply(worker.send_request("sample", arguments, timeout))
        seconds = statistics.median(reply.sample_seconds)
        if seconds > min(WARM_UP_TIME_RATIO * previous_seconds, LONG_CALL_SECONDS):
            return seconds
        previous_seconds = seconds
