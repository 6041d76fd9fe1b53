"""Simulated L1 misses of one thread, divided by Cachegrind's with the same geometry.

Cachegrind counts an entire process, so a call's count is that of two calls minus that of one.
"""

import json
import re
import subprocess
import sys

from layerprof.base import native
from layerprof.config.sweep import load_sweep
from layerprof.executors.launch import TRACER
from layerprof.executors.pool import WorkerPool
from layerprof.executors.registry import create_executor
from layerprof.plan.plan import make_plan
from layerprof.plan.point import Point
from layerprof.sweep.sources import simulated

SIZE, WAYS, LINE = 32 * 1024, 8, 64
FUNCTIONS = ["activate", "calc_grads", "fix_weights"]
LAYERS = {
    "conv 16x16x96, 5x5, 32": ([16, 16, 96], {"type": "conv", "filters": 32, "size": 5, "pad": 2}),
    "conv 27x27x19, 3x3, 50": ([27, 27, 19], {"type": "conv", "filters": 50, "size": 3}),
    "fc 4096 to 1000": ([4096], {"type": "fc", "outputs": 1000}),
    "fc 1500 to 777": ([1500], {"type": "fc", "outputs": 777}),
}


def count_cachegrind_misses(point: Point, calls: int) -> int:
    options = ["--cache-sim=yes", f"--D1={SIZE},{WAYS},{LINE}", "--cachegrind-out-file=/dev/null"]
    process = subprocess.run(
        [
            "valgrind",
            "--tool=cachegrind",
            *options,
            native.get_directory() / "layerprof-worker",
            "0",
            "1",
        ],
        input=json.dumps(point.build_request() | {"op": "instructions", "warm_up": calls > 1})
        + "\n",
        capture_output=True,
        text=True,
        check=True,
    )
    return int(re.findall(r"D1  misses: +([\d,]+)", process.stderr)[0].replace(",", ""))


def main(impls: list[str]) -> None:
    cache = {"l1": {"size": SIZE, "ways": WAYS, "line": LINE}}
    for name, (shape, layer) in LAYERS.items():
        model = {"input": shape, "layers": [layer]}
        keys = {"function": FUNCTIONS, "impl": impls, "threads": 1, "isa": "avx2", "cache": cache}
        plan = make_plan(*load_sweep(model=model, **keys))
        with WorkerPool(plan) as pool:
            for point in (point for point in plan.points if point.variants):
                request = simulated.build_cache_request(plan, point)
                reply = create_executor(pool, point).send_request(TRACER, "trace", request)
                actual = reply["threads"][0]["misses"]
                expected = count_cachegrind_misses(point, 2) - count_cachegrind_misses(point, 1)
                label = f"{name:24}{point.problem.function:12}{point.impl:9}"
                print(f"{label}{actual:12,}{expected:12,}{actual / expected:8.3f}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or ["baseline", "tuned"])
