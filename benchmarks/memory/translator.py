"""The translator's speed and accuracy beside Callgrind's, and its time on a PyTorch convolution.

    python benchmarks/memory/translator.py [programs] [lab] [convolution]

It runs all three by default. The last needs PyTorch.
"""

import importlib.util
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from programs import CALLGRIND_CACHES, compare_programs, read_child_cpu_seconds

import layerprof
from layerprof.config.sweep import load_sweep
from layerprof.executors.base import Executor
from layerprof.executors.launch import WorkerSpec
from layerprof.executors.pool import WorkerPool
from layerprof.executors.registry import create_executor
from layerprof.plan.plan import make_plan
from layerprof.sweep.point_result import PointResult
from layerprof.sweep.sources import translator, valgrind

CALLGRIND = ("valgrind", "--tool=callgrind", "--quiet", "--vgdb=no", "--instr-atstart=no")
# One point of each variant, since Callgrind takes about 10 s for a point.
LAB_POINTS = (("baseline", 1), ("nn", 4), ("b", 4), ("n", 1), ("i", 4))


def compare_lab(directory: Path) -> None:
    """Compare the CPU time of a new worker for each point, its set-up included.

    The translator also checks the call, and simulates three levels and the coherence of four cores.
    Callgrind simulates two levels of one core.
    """
    plan = make_plan(*load_sweep("lab-machine"))
    options = ("--cache-sim=yes", *CALLGRIND_CACHES, f"--callgrind-out-file={directory}/out")
    callgrind = WorkerSpec(
        wrapper_command=(*CALLGRIND, *options), environment=valgrind.ENVIRONMENT, instrumented=True
    )

    def run_translator(executor: Executor) -> None:
        with mock.patch.object(translator, "_locate_stored_report", return_value=None):
            translation = translator.translate_call(executor, PointResult(executor.point))
        assert isinstance(translation, translator.Translation), translation

    def run_callgrind(executor: Executor) -> None:
        executor.send_request(callgrind, "instructions", {"warm_up": False})

    totals = {run_translator: 0.0, run_callgrind: 0.0}
    for point in (point for point in plan.points if (point.impl, point.threads) in LAB_POINTS):
        seconds = []
        for run_tool in totals:
            start = read_child_cpu_seconds()
            with WorkerPool(plan) as pool:
                run_tool(create_executor(pool, point))
            seconds.append(read_child_cpu_seconds() - start)
            totals[run_tool] += seconds[-1]
        print(format_speed(f"{point.impl}:{point.threads}", *seconds), flush=True)
    print(format_speed("lab", *totals.values()))


def format_speed(name: str, seconds: float, callgrind_seconds: float) -> str:
    ratio = callgrind_seconds / seconds
    return f"{name:11}{seconds:5.2f} s against {callgrind_seconds:5.2f} s, {ratio:.1f}x as fast"


def set_up_convolution():
    import torch

    layer = torch.nn.Conv2d(64, 64, 3, padding=1).requires_grad_(False)
    return {"layer": layer, "images": torch.randn(8, 64, 56, 56)}


def run_convolution(layer, images):
    layer(images)


def time_convolution(directory: Path) -> None:
    """Print the elapsed time of the translated pass, with its worker's start and set-up.

    The first pass at each thread count also imports PyTorch in a new fork server.
    """
    if not importlib.util.find_spec("torch"):
        print("convolution: PyTorch is not installed")
        return
    translate_call = translator.translate_call

    def time_translation(executor: Executor, result: PointResult):
        seconds = []
        for _ in range(2):
            start = time.perf_counter()
            translation = translate_call(executor, result)
            seconds.append(time.perf_counter() - start)
        counts = translator.Counts.sum(*translation.by_thread.values())
        print(
            f"convolution:{executor.point.threads} counted in {seconds[1]:.2f} s, "
            f"or {seconds[0]:.2f} s with the import: "
            f"{counts.instructions / 1e6:.0f} M instructions, {counts.l1_misses / 1e6:.1f} M misses"
        )
        return translation

    with mock.patch.object(translator, "translate_call", time_translation):
        layerprof.run(
            callables={"convolution": run_convolution},
            setup=set_up_convolution,
            threads=[1, 2],
            budget=0.05,
            out=directory,
            progress=False,
            graphs=False,
        )


BENCHMARKS = {"programs": compare_programs, "lab": compare_lab, "convolution": time_convolution}

if __name__ == "__main__":
    for benchmark_name in sys.argv[1:] or BENCHMARKS:
        with tempfile.TemporaryDirectory() as scratch:
            BENCHMARKS[benchmark_name](Path(scratch))
