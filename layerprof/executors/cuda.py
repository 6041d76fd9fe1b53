"""Runs a CUDA kernel. It is checked like a C++ kernel, but no CPU instrumentation sees it."""

import contextlib
import dataclasses
import shlex
from collections.abc import Sequence
from typing import Any

from layerprof.base.machine import get_allowed_cpus
from layerprof.executors.base import FingerprintInputs
from layerprof.executors.capability import Capability
from layerprof.executors.check_result import CheckResult
from layerprof.executors.kernel import KernelExecutor
from layerprof.executors.launch import WorkerSpec
from layerprof.plan.plan import Plan
from layerprof.plan.point import Point
from layerprof.store.notes import Note, Reason
from layerprof.toolchain.cuda import find_nvcc
from layerprof.toolchain.nvcc_flags import list_host_only_options
from layerprof.worker.process import RequestError, WorkerError
from layerprof.worker.replies import SampleReply, SampleRequest

# harness/workloads/cuda.hpp reads the first. The locale decides how ncu formats numbers.
TOOL_ENVIRONMENT = {"LAYERPROF_CUDA_TOOL": "1", "LC_ALL": "C"}


class CudaExecutor(KernelExecutor):
    declared_capabilities = Capability.DEVICE | Capability.CONCURRENT

    @property
    def capabilities(self) -> Capability:
        return self.declared_capabilities

    def get_skip_reason(self) -> Note | None:
        if not (self.point.builds and (nvcc := find_nvcc())):
            return Reason.NO_NVCC.make_note()
        if self.plan.trace:
            return Reason.NOT_ON_DEVICE.make_note(verb="trace a kernel")
        if self.point.caches == "cold":
            return Reason.NOT_ON_DEVICE.make_note(verb="empty the caches")
        if isinstance(nvcc.device, str):
            return Reason.NO_DEVICE.make_note(detail=nvcc.device)
        if not nvcc.arch_option:
            return Reason.UNSUPPORTED_DEVICE.make_note(
                version=nvcc.version, device=nvcc.device.name, architecture=nvcc.device.architecture
            )
        return None

    @classmethod
    def list_fingerprint_inputs(cls, plan: Plan, points: Sequence[Point]) -> FingerprintInputs:
        inputs = super().list_fingerprint_inputs(plan, points)
        if plan.config.cluster or not (nvcc := find_nvcc()):
            return inputs
        return inputs._replace(values=[*inputs.values, str(nvcc.device)])

    @classmethod
    def update_metadata(cls, plan: Plan, metadata: dict[str, Any]) -> None:
        if nvcc := find_nvcc():
            metadata.setdefault("compilers", {})["nvcc"] = nvcc.version

    def check(self) -> CheckResult:
        result = super().check()
        options = [o for flags in self.plan.config.flags for o in list_host_only_options(flags)]
        if not options:
            return result
        note = Reason.FLAGS_NOT_FOR_NVCC.make_note(options=shlex.join(dict.fromkeys(options)))
        return dataclasses.replace(result, notes=(*result.notes, note))

    def run_under_tool(self, command: Sequence[str], call_count: int) -> None:
        """Make `call_count` calls under one of NVIDIA's tools. Raises WorkerError.

        The worker exits normally even after a failed call, so that the tool writes its report.
        """
        spec = WorkerSpec(
            wrapper_command=tuple(command), environment=TOOL_ENVIRONMENT, instrumented=True
        )
        request = self._build_request(spec, "sample", SampleRequest(seconds=0).to_arguments())
        # The tools analyze the GPU's events in many threads.
        request = request._replace(launch=request.launch._replace(cpus=sorted(get_allowed_cpus())))
        timeout = self.pool.instrumented_timeout
        worker = self.pool.start_worker(request, self._create_worker)
        try:
            self._initialize_worker(worker, request, timeout)
            for _ in range(call_count):
                worker.send_request("sample", request.arguments, timeout)
            worker.shut_down(timeout)
        except RequestError:
            with contextlib.suppress(WorkerError):
                worker.shut_down(timeout)
            raise
        finally:
            self.pool.stop_worker(spec)

    def sample(self, request: SampleRequest, libraries: tuple[str, ...] = ()) -> SampleReply:
        # A worker's first call creates the CUDA context, so it must never be timed.
        return super().sample(dataclasses.replace(request, warm_up=True), libraries)
