"""How often `layerprof compare OLD.toml NEW.toml` raises a false alarm, and how often it detects a
5% slowdown, with and without other programs on every CPU.

    python benchmarks/compare/paired.py [--pairs 20] [--threads 1] [--seconds 180]

Each side is a directory with a config and a copy of kernel.cpp. The slowed copy does 5% more work.
All options of the comparison are the defaults. After --seconds, it reports the pairs so far.
"""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import layerprof

KERNEL = Path(__file__).with_name("kernel.cpp").read_text()
EXTRA_PERCENT = {"old": 0, "identical": 0, "slowed": 5}
CONFIG = """
kernels = ["kernel.cpp"]
impl = "mine"
threads = {threads}
model = {{ input = [256], layers = [{{ type = "fc", outputs = 200 }}] }}
"""
# Bursts of copying at random times, which occupy a CPU and evict its caches.
LOAD_SCRIPT = """
import os, random, time
parent, data = os.getppid(), bytearray(2**23)
while os.getppid() == parent:
    end = time.monotonic() + random.expovariate(1 / 0.05)
    while time.monotonic() < end:
        bytes(data)
    time.sleep(random.expovariate(1 / 0.02))
"""


def write_config(root, name, threads):
    (directory := root / name).mkdir()
    kernel = KERNEL.replace("percent = 0;", f"percent = {EXTRA_PERCENT[name]};")
    (directory / "kernel.cpp").write_text(kernel)
    (directory / "mine.toml").write_text(CONFIG.format(threads=threads))
    return directory / "mine.toml"


@contextlib.contextmanager
def run_background_load(process_count):
    with contextlib.ExitStack() as processes:
        for _ in range(process_count):
            process = processes.enter_context(subprocess.Popen([sys.executable, "-c", LOAD_SCRIPT]))
            processes.callback(process.kill)
        yield


def measure_pair(old, new, out):
    start = time.monotonic()
    comparison = layerprof.compare(old, new, out=out, progress=False)
    seconds, run = time.monotonic() - start, layerprof.load(out / "comparisons/mine/new")
    return comparison, len(run.samples) / len(run.df), seconds


def print_rates(label, measured):
    comparisons, rounds, seconds = zip(*measured, strict=True)
    statuses = Counter(comparison.exit_status for comparison in comparisons)
    ratios = sorted(change.ratio for comparison in comparisons for change in comparison.changes)
    print(
        f"{label}: of {len(comparisons)} pairs, {statuses[1]} alarms, {statuses[0]} passes and "
        f"{statuses[3]} undecided; ratios {ratios[0]:.3f} to {ratios[-1]:.3f}, median "
        f"{statistics.median(ratios):.3f}; {statistics.mean(rounds):.0f} rounds and "
        f"{statistics.mean(seconds):.1f} s on average; load average {os.getloadavg()[0]:.1f}",
        flush=True,
    )


def main(pairs, threads, seconds, root):
    configs = {name: write_config(root, name, threads) for name in EXTRA_PERCENT}
    phases = ("no load", 0, 0.5), ("load", len(os.sched_getaffinity(0)), 1)
    start = time.monotonic()
    for state, process_count, time_fraction in phases:
        measured = {"identical": [], "slowed": []}
        with run_background_load(process_count):
            for _ in range(pairs):
                for name, samples in measured.items():
                    samples.append(measure_pair(configs["old"], configs[name], root))
                if time.monotonic() > start + time_fraction * seconds:
                    break
        for name, samples in measured.items():
            print_rates(f"{state}, {name}", samples)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--pairs", type=int, default=20)
    parser.add_argument("--threads", type=int, nargs="+", default=[1])
    parser.add_argument("--seconds", type=float, default=180)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(arguments.pairs, arguments.threads, arguments.seconds, Path(scratch))
