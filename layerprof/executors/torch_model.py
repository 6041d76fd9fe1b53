"""Runs one layer of a PyTorch model, or the whole model, as the model defines it."""

from collections.abc import Iterator
from typing import Any

from layerprof.executors.capability import Capability
from layerprof.executors.python_worker import PythonExecutor
from layerprof.executors.traits import CallTraits
from layerprof.plan.subjects.torch_layer import TorchLayerProblem
from layerprof.store.notes import Note


class TorchModelExecutor(PythonExecutor):
    declared_capabilities = PythonExecutor.declared_capabilities | Capability.ALTER_ARITHMETIC
    has_reference = False
    retains_heap = True

    @property
    def _may_have_foreign_threads(self) -> bool:
        return False  # PyTorch's operators use only OpenMP

    def _build_call(self) -> tuple[dict[str, Any], dict[str, Any]]:
        problem = self.point.problem
        assert isinstance(problem, TorchLayerProblem)
        pickle_path = self.pool.fork_servers.add_pickle(problem.layer.call)
        call = {"pickle": pickle_path, "layer_function": problem.function}
        return problem.build_python_request(), call

    def _describe_set_up(self, first_call_seconds: float, traits: CallTraits) -> Iterator[Note]:
        return iter(())  # PyTorch initializes every operator in its first call
