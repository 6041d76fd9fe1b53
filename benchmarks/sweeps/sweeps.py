"""Times the overhead of `layerprof run`: in the timing loop, for each point, and before an error.

python benchmarks/sweeps/sweeps.py [empty] [scale] [scale_counted] [rejections]
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import layerprof

SMALL_MODEL = '{ input = [64], layers = [{ type = "fc", outputs = 32 }] }'
INVALID_CONFIGS = {
    "too many points": f"batch = {list(range(1, 2001))}",
    "too many threads": "threads = 5000",
    "too much memory": "layer = 0\nbatch = 100000",
    "a size that overflows": 'model = { input = [2000000000, 2000000000, 2000000000], layers = [{ type = "relu" }] }',  # noqa: E501
    "an unknown variant": 'layer = 14\nimpl = "nm"',
}


def _run_command(config: str, out: Path) -> tuple[int, float, float]:
    start = time.perf_counter()
    command = [sys.executable, "-m", "layerprof", "run", config, "--out", out]
    empty_cache = os.environ | {"XDG_CACHE_HOME": str(out)}  # or simulations would be cached
    status = subprocess.run(command, capture_output=True, env=empty_cache).returncode
    seconds = time.perf_counter() - start
    return status, seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024


def time_sweep(config: str, out: Path, status: int = 0) -> tuple[float, float]:
    """Return the seconds and the largest process's MiB. The peak is per parent, so fork one."""
    with ProcessPoolExecutor(1) as parent:
        actual_status, seconds, mebibytes = parent.submit(_run_command, config, out).result()
    assert actual_status == status, f"{config} exited with {actual_status}"
    return seconds, mebibytes


def write_config(text: str, out: Path) -> str:
    (out / "sweep.toml").write_text(text)
    return str(out / "sweep.toml")


def benchmark_empty(out: Path) -> None:
    kernel = json.dumps(str(Path(__file__).resolve().with_name("empty.cpp")))
    time_sweep(write_config(f'kernels = {kernel}\nthreads = 1\ncounters = "time"', out), out)
    print(f"empty kernel: {layerprof.load(out).df['ET'][0] * 1e9:.1f} ns per call")


def benchmark_scale(out: Path, counters: str = "time") -> None:
    for batches in (25, 100, 250):
        keys = f"""
            model = {SMALL_MODEL}
            impl = ["baseline", "nn", "b", "tuned"]
            batch = {list(range(1, batches + 1))}
            threads = [1, 2]
            counters = "{counters}"
        """
        seconds, mebibytes = time_sweep(write_config(keys, out), out)
        df = layerprof.load(out).df
        overhead = (seconds - df["runtime"].sum()) / len(df)
        print(
            f"{len(df)} points, counters = {counters}: {seconds:.1f} s, {overhead * 1e3:.1f} ms "
            f"each beyond the timed calls; largest process {mebibytes:.0f} MiB"
        )


def benchmark_scale_counted(out: Path) -> None:
    benchmark_scale(out, "auto")


def benchmark_rejections(out: Path) -> None:
    for cause, text in INVALID_CONFIGS.items():
        seconds, _ = time_sweep(write_config(text, out), out, status=2)
        print(f"rejecting {cause}: {seconds:.2f} s")


if __name__ == "__main__":
    benchmarks = {
        "empty": benchmark_empty,
        "scale": benchmark_scale,
        "scale_counted": benchmark_scale_counted,
        "rejections": benchmark_rejections,
    }
    for name in sys.argv[1:] or benchmarks:
        with tempfile.TemporaryDirectory() as scratch:
            benchmarks[name](Path(scratch))
