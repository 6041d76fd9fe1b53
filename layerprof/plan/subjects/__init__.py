"""The kinds of problem. A config belongs to the first type that finds problems in it."""

from layerprof.plan.problem import Problem
from layerprof.plan.subjects.callable import CallableProblem
from layerprof.plan.subjects.layer import LayerProblem
from layerprof.plan.subjects.program import ProgramProblem
from layerprof.plan.subjects.torch_layer import TorchLayerProblem
from layerprof.plan.subjects.torch_model import WholeModelProblem
from layerprof.plan.subjects.workload import WorkloadProblem

PROBLEM_TYPES: list[type[Problem]] = [
    WholeModelProblem,
    TorchLayerProblem,
    CallableProblem,
    ProgramProblem,
    WorkloadProblem,
    LayerProblem,
]
