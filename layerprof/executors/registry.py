"""Selects the executor of a point, by the type of its variants."""

from layerprof.base.sequences import group_by
from layerprof.executors.base import Executor
from layerprof.executors.capability import Capability
from layerprof.executors.cuda import CudaExecutor
from layerprof.executors.kernel import KernelExecutor
from layerprof.executors.peer import PeerExecutor
from layerprof.executors.pool import WorkerPool
from layerprof.executors.program import ProgramExecutor
from layerprof.executors.python_call import CallableExecutor
from layerprof.executors.torch_model import TorchModelExecutor
from layerprof.executors.whole_model import WholeModelExecutor
from layerprof.plan.cuda import CudaVariant
from layerprof.plan.peers import PeerVariant
from layerprof.plan.plan import Plan
from layerprof.plan.point import Point
from layerprof.plan.subjects.callable import CallableVariant
from layerprof.plan.subjects.program import ProgramVariant
from layerprof.plan.subjects.torch_layer import TorchModelVariant
from layerprof.plan.subjects.torch_model import WholeModelVariant
from layerprof.worker.catalog import KernelVariant, Variant

EXECUTORS: dict[type[Variant], type[Executor]] = {
    KernelVariant: KernelExecutor,
    CudaVariant: CudaExecutor,
    ProgramVariant: ProgramExecutor,
    CallableVariant: CallableExecutor,
    TorchModelVariant: TorchModelExecutor,
    WholeModelVariant: WholeModelExecutor,
    PeerVariant: PeerExecutor,
}


def get_executor_type(point: Point) -> type[Executor]:
    """A point without variants gets a plain worker, which can measure the machine itself."""
    return EXECUTORS[type(point.variants[0])] if point.variants else KernelExecutor


def create_executor(pool: WorkerPool, point: Point) -> Executor:
    return get_executor_type(point)(pool, point)


def group_points_by_executor(plan: Plan) -> dict[type[Executor], list[Point]]:
    return group_by(plan.points, get_executor_type)


def can_run_concurrently(plan: Plan) -> bool:
    """Return whether the plan's points may run at the same time as each other, or another run's."""
    return all(
        Capability.CONCURRENT in executor_type.declared_capabilities
        for executor_type in group_points_by_executor(plan)
    )
