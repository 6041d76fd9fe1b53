"""Runs a whole PyTorch model and its variants, in one worker that keeps them loaded."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

from layerprof.base.machine import read_total_cache_size
from layerprof.executors.capability import Capability
from layerprof.executors.check_result import CheckResult, Verdict
from layerprof.executors.in_worker import CheckedCall, CheckOptions
from layerprof.executors.launch import OBSERVED, Launch, WorkerRequest, WorkerSpec
from layerprof.executors.python_worker import PythonExecutor
from layerprof.executors.traits import CallTraits
from layerprof.plan.subjects.torch_model import WholeModelProblem
from layerprof.store.model_variants import COMPILE, REFERENCE_VARIANT
from layerprof.store.notes import Reason
from layerprof.worker.process import Reply
from layerprof.worker.replies import CheckReply

# A point's first request loads the model, builds the variant and makes a few passes.
BUILD_TIMEOUT_FACTOR = 3
COMPILE_TIMEOUT_FACTOR = 15
WORKER_ENVIRONMENT = {
    # glibc raises its thresholds as a process runs, and trims its heap depending on what was freed
    # before. Fixed ones give every pass the state of a long-running process.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),  # the most that glibc raises it to
    "MALLOC_TRIM_THRESHOLD_": str(2**40),
    # torch.compile would otherwise leave a pool of processes running beside the timed calls.
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
}
# The operations whose passes mark their segments, if the point has Capability.MARK_SEGMENTS.
MARKED_OPERATIONS = ("time_segments", "count_segments", "translate")
# A marker takes about 3,000 instructions, which is 1% of a segment of this length.
SHORT_SEGMENT_INSTRUCTIONS = 300_000


class WholeModelExecutor(PythonExecutor):
    """Importing, loading and compiling take far longer than measuring, so points share a worker.

    That worker has the observer for all requests. It is idle during the timed rounds.
    """

    declared_capabilities = Capability.HOST_CPU | Capability.IN_WORKER | Capability.LIBRARY_ONLY
    has_reference = False

    @property
    def capabilities(self) -> Capability:
        """The other variants fuse layers, so only the reference is measured by layer."""
        is_reference = self.point.impl == REFERENCE_VARIANT
        marks = Capability.MARK_SEGMENTS if is_reference else Capability.NONE
        return self.declared_capabilities | marks

    def get_unsupported_reason(self, missing: Capability) -> None:
        return None

    def describe_pass(self) -> Reply:
        """Return the modules of a pass, and the work of each of its segments."""
        self.send_request(OBSERVED, "check", self._build_check_arguments(), BUILD_TIMEOUT_FACTOR)
        return self._run_trial("describe_pass")

    def send_request(
        self,
        spec: WorkerSpec,
        operation: str,
        arguments: Mapping[str, Any],
        call_count: float = 1,
        retry: bool = True,
    ) -> Reply:
        # An actively waiting team would disturb whatever runs between two requests.
        is_idle = self.point.wait_policy != "active"
        shared_spec = dataclasses.replace(OBSERVED, is_persistent=is_idle, outlives_round=is_idle)
        if spec.instrumented:
            call_count = self.pool.instrumented_timeout / self.plan.config.timeout
        if self.point.impl == COMPILE:
            call_count = max(call_count, COMPILE_TIMEOUT_FACTOR)
        for library in spec.libraries:
            super().send_request(shared_spec, "load", {"path": list(os.fsencode(library))})
        reply = super().send_request(shared_spec, operation, arguments, call_count, retry)
        if operation == "translate" and _has_short_segments(reply):
            # The whole pass's counts must be comparable with those of the other variants.
            arguments = {**arguments, "is_marked": False}
            reply |= super().send_request(shared_spec, operation, arguments, call_count, retry)
        return reply

    def _run_check(self) -> CheckResult:
        arguments = self._build_check_arguments()
        reply = self.send_request(OBSERVED, "check", arguments, BUILD_TIMEOUT_FACTOR, retry=False)
        call = CheckedCall("first", CheckReply.from_reply(reply))
        options = CheckOptions(restore_by_set_up=not call.reply.is_repeatable)
        traits = self._derive_traits([call], options)
        result = dataclasses.replace(
            self._build_check_result([call], traits),
            notes=(),
            may_omit_warm_up=self._keeps_caches_warm,
        )
        if self.point.impl == REFERENCE_VARIANT:
            return result
        tolerance = self.plan.config.tolerance
        comparison = self._run_trial(
            "compare_result",
            variant=self.point.impl,
            tolerance=tolerance and (tolerance.relative, tolerance.absolute),
        )
        if detail := comparison.get("build_error"):
            note = Reason.UNSUPPORTED_VARIANT.make_note(impl=self.point.impl, detail=detail)
            return CheckResult(Verdict.INCOMPLETE, note)
        if reason := comparison.get("unchecked_reason"):
            return dataclasses.replace(
                result, notes=(Reason.NOT_COMPARED.make_note(reason=reason),)
            )
        if detail := comparison["failure"]:
            failure = Reason.WRONG_MODEL_RESULT.make_note(detail=detail)
            return dataclasses.replace(result, verdict=Verdict.FAILED, failure=failure)
        return dataclasses.replace(result, verdict=Verdict.PASSED)

    @property
    def _keeps_caches_warm(self) -> bool:
        """Whether any pass leaves the caches as this point's own would."""
        is_only_variant = all(point.impl == self.point.impl for point in self.plan.points)
        memory = self.plan.sizes[self.point.problem].memory
        return is_only_variant or memory > read_total_cache_size()

    def _build_check_arguments(self) -> dict[str, Any]:
        arguments = {"input": "first", "fresh": True, "has_reference": False, "tolerance": None}
        return arguments | {"is_checked": True}

    def _run_trial(self, name: str, **parameters: object) -> Reply:
        """Call a method of the worker's ModelSession. The previous request must be a check."""
        arguments = {"trial": name, "parameters": parameters | {"threads": self.point.threads}}
        reply = self.send_request(OBSERVED, "check", arguments, BUILD_TIMEOUT_FACTOR, retry=False)
        return dict(reply["value"])

    @property
    def _may_have_foreign_threads(self) -> bool:
        return False  # PyTorch's operators use only OpenMP

    def _build_call(self) -> tuple[dict[str, Any], dict[str, Any]]:
        problem = self.point.problem
        assert isinstance(problem, WholeModelProblem)
        call = {
            "model_pickle": self.pool.fork_servers.add_pickle(problem.root.call),
            "variant": self.point.impl,
            "threads": self.point.threads,
        }
        return problem.build_request(), call

    def _build_request(
        self, spec: WorkerSpec, operation: str, arguments: Mapping[str, Any]
    ) -> WorkerRequest:
        request = super()._build_request(spec, operation, arguments)
        is_marked = arguments.get("is_marked", operation in MARKED_OPERATIONS)
        is_marked &= Capability.MARK_SEGMENTS in self.capabilities
        request.arguments["is_marked"] = request.arguments["params"]["call"]["is_marked"] = (
            is_marked
        )
        # The worker binds the call again whenever the workload's settings change.
        request.arguments["workload"]["settings"] = {"call": f"{self.point.number} {is_marked}"}
        return request._replace(isolation_key=None)

    def _build_launch(self, spec: WorkerSpec, traits: CallTraits | None) -> Launch:
        """Return the launch of the widest point that fits the CPUs, if this point can share it."""
        plan, executor = self.plan, self
        if not (plan.is_oversubscribed(self.point) or (traits and traits.has_foreign_threads)):
            threads = max(p.threads for p in plan.points if not plan.is_oversubscribed(p))
            executor = type(self)(self.pool, dataclasses.replace(self.point, threads=threads))
            traits = None
        launch = PythonExecutor._build_launch(executor, spec, traits)
        return launch._replace(environment=launch.environment | WORKER_ENVIRONMENT)


def _has_short_segments(reply: Reply) -> bool:
    """Return whether the markers are a noticeable part of a translated pass's instructions."""
    spans = reply.get("segments", {}).get("spans", ())
    instructions = sum(sum(values[::2]) for _, values in spans)  # they alternate with misses
    return bool(instructions < SHORT_SEGMENT_INSTRUCTIONS * len(spans))
