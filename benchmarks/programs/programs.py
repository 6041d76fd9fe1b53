"""Measures the accuracy and the overhead of a program's sweep."""

import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from unittest import mock

import layerprof
from layerprof.sweep.sources.coverage import INTERVAL, SHORT_RUN_INTERVAL
from layerprof.worker.sampler import sample_command

FUNCTIONS = ("multiplies", "divides", "adds")


def time_command(command):
    start = time.perf_counter()
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    return time.perf_counter() - start, [float(word) for word in process.stdout.split()]


def run_sweep(directory, command, **keys):
    start = time.perf_counter()
    results = layerprof.run(commands={"program": command}, out=directory, progress=False, **keys)
    return time.perf_counter() - start, results


def main(directory):
    program, source = directory / "timed_functions", Path(__file__).with_name("timed_functions.c")
    subprocess.run(["gcc", "-O2", "-g", "-fopenmp", source, "-o", program], check=True)
    command = [program, str(round(0.2 * 50 / sum(time_command([program, "50"])[1])))]

    with mock.patch("layerprof.sweep.sources.Instructions.is_enabled", return_value=False):
        seconds, results = run_sweep(directory, command, threads=[1, 2])
    print(f"a sweep of a {results.df['ET'][0]:.2f} s program, without Valgrind: {seconds:.1f} s")
    true_times = time_command(command)[1]
    sampled = results.lines[results.lines["point"] == 0].groupby("function")["time"].sum()
    for name, true_time in zip(FUNCTIONS, true_times, strict=True):
        fraction, true_fraction = sampled[name] / sampled.sum(), true_time / sum(true_times)
        print(f"{name}: {fraction:.1%} sampled, {true_fraction:.1%} true")

    for interval in (SHORT_RUN_INTERVAL, INTERVAL):
        ratios = [
            sample_command(command, interval)["seconds"] / time_command(command)[0]
            for _ in range(41)
        ]
        slowdown = statistics.median(ratios) - 1
        print(f"sampling every {1e3 * interval:.1f} ms slows it by {slowdown:.1%}")

    empty = run_sweep(directory, [program], threads=1, counters="time")[1].df["ET"][0]
    direct = statistics.median(time_command([program])[0] for _ in range(200))
    print(f"an empty run: {1e3 * empty:.2f} ms in a sweep, {1e3 * direct:.2f} ms from subprocess")


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
