"""Runs a built-in layer through PyTorch's or NumPy's operators, on their fastest back end."""

import dataclasses
from collections.abc import Sequence
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from layerprof.executors.base import CALLS_PER_ROUND_TIMEOUT, FingerprintInputs
from layerprof.executors.capability import Capability
from layerprof.executors.check_result import CheckResult, Verdict
from layerprof.executors.in_worker import CheckedCall, CheckOptions
from layerprof.executors.launch import NATIVE
from layerprof.executors.python_worker import PythonExecutor
from layerprof.plan import peers
from layerprof.plan.plan import Plan
from layerprof.plan.point import Point
from layerprof.plan.subjects.layer import LayerProblem
from layerprof.store.notes import Reason
from layerprof.worker.catalog import PEER
from layerprof.worker.process import WorkerError
from layerprof.worker.replies import SampleReply, SampleRequest

# After each round, back ends that are slower than the best by more than its factor are dropped.
ELIMINATION_FACTORS = (2, 1.3, 1.15, 1)
ROUND_SECONDS = 0.02


class PeerExecutor(PythonExecutor):
    declared_capabilities = PythonExecutor.declared_capabilities | Capability.ALTER_ARITHMETIC
    retains_heap = True

    @classmethod
    def list_fingerprint_inputs(cls, plan: Plan, points: Sequence[Point]) -> FingerprintInputs:
        specs = map(find_spec, {point.impl for point in points})
        paths = [Path(s.origin).with_name("version.py") for s in specs if s and s.origin]
        return FingerprintInputs(files=[path for path in paths if path.is_file()])

    def rank_backends(self) -> dict[str, float]:
        """Return seconds per call by back end, fastest first. Raises WorkerError if none runs."""
        problem = self._problem
        remaining = peers.list_backends(
            self.point.impl, problem.get_layer_settings(), problem.function, problem.dtype
        )
        arguments = SampleRequest(ROUND_SECONDS, warm_up=True).to_arguments()
        times: dict[str, float] = {}
        errors = []
        for factor in ELIMINATION_FACTORS:
            for backend in remaining:
                try:
                    reply = self.send_request(
                        NATIVE, "sample", arguments | {"backend": backend}, CALLS_PER_ROUND_TIMEOUT
                    )
                except WorkerError as error:
                    errors.append(error)
                    times.pop(backend, None)
                    continue
                seconds = SampleReply.from_reply(reply).median_call_seconds
                times[backend] = min(seconds, times.get(backend, seconds))
            max_seconds = factor * min(times.values(), default=0)
            remaining = [name for name in remaining if name in times and times[name] <= max_seconds]
            if len(remaining) < 2:
                break
        if not times:
            raise errors[0]
        return dict(sorted(times.items(), key=lambda item: item[1]))

    def _run_check(self) -> CheckResult:
        """Select the fastest back end whose result is correct."""
        library = self.point.impl
        if not find_spec(library):
            return CheckResult(Verdict.INCOMPLETE, Reason.NO_LIBRARY.make_note(library=library))
        times = self.rank_backends()
        for backend in times:
            options = CheckOptions(backend=backend)
            reply = self._check_call("first", options).reply
            if not reply.failure:
                break
        # The checked call also loaded the library's code, so its time is not representative.
        calls = [CheckedCall("first", dataclasses.replace(reply, seconds=times[backend]))]
        traits = self._derive_traits(calls, options)._replace(has_slow_first_call=True)
        label = next((f"{library} {d.version}" for d in distributions(name=library)), library)
        return dataclasses.replace(
            self._build_check_result(calls, traits),
            peer_backend=f"{label}, {backend}" if backend else label,
        )

    @property
    def _problem(self) -> LayerProblem:
        assert isinstance(self.point.problem, LayerProblem)
        return self.point.problem

    @property
    def _may_have_foreign_threads(self) -> bool:
        return self.point.impl != "torch"  # PyTorch's operators use only OpenMP

    def _build_call(self) -> tuple[dict[str, Any], dict[str, Any]]:
        settings = self._problem.build_request()["settings"]
        return {"kind": PEER, "settings": settings}, settings | {"peer": self.point.impl}
