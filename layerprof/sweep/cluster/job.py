"""The part of a sweep that runs on a node. It reports through a spool: a file of JSON lines."""

import dataclasses
import json
import os
import signal
from pathlib import Path

from layerprof.base.errors import LayerprofError
from layerprof.base.locks import lock_cpus
from layerprof.base.machine import detect_machine, read_available_memory
from layerprof.base.progress import Progress
from layerprof.plan.plan import Plan
from layerprof.plan.sizes import require_memory
from layerprof.store.notes import Reason
from layerprof.store.rows import ResultRow
from layerprof.sweep.hardware import find_hardware
from layerprof.sweep.pipeline import measure_points
from layerprof.sweep.point_result import PointResult
from layerprof.worker.catalog import get_builtin_catalog


def run_job(plan: Plan, spool: Path) -> None:
    """Measure the points of `plan` on this node. No other process may write to `spool`."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # submitit ignores it, which delays a cancel
    with spool.open("a", encoding="utf-8") as file:

        def send_message(**message: object) -> None:
            print(json.dumps(message), file=file, flush=True)

        try:
            plan = _resolve_for_node(plan)
            send_message(machine=dataclasses.asdict(plan.machine), cache=plan.cache.model_dump())
            hardware = find_hardware(plan.config.counters, plan.config.events)
            points = []
            for point in plan.points:
                require_memory(point.problem, plan.sizes[point.problem], read_available_memory())
                if not point.follows_isa or point.isa in get_builtin_catalog().isas:
                    points.append(point)
                else:
                    result = PointResult(point, row=ResultRow(node=plan.machine.node))
                    result.fail(Reason.NO_SUCH_ISA.make_note(isa=point.isa))
                    send_message(rows=result.to_record().to_dict())
            with lock_cpus(), Progress(len(points)) as progress:
                # Only counted points are reported, and the job may reach its time limit.
                for result in measure_points(plan, points, hardware, progress, count_batch_size=1):
                    if result.is_final:
                        send_message(rows=result.to_record().to_dict())
        except (LayerprofError, OSError) as error:
            send_message(error=str(error))


def _resolve_for_node(plan: Plan) -> Plan:
    """Return `plan` with this node's machine, caches and best instruction set."""
    # A resumed run requests the node by Slurm's name for it.
    machine = dataclasses.replace(detect_machine(), node=os.environ["SLURMD_NODENAME"])
    best_isa = get_builtin_catalog().isas[0]
    points = [dataclasses.replace(p, isa=best_isa) if p.isa == "best" else p for p in plan.points]
    cache = plan.config.cache.with_machine_defaults(machine)
    return dataclasses.replace(plan, machine=machine, cache=cache, points=points)
