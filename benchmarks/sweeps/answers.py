"""Times how soon `layerprof run` gives its answers, starting from an empty cache directory.

    python benchmarks/sweeps/answers.py LAYERPROF [lab] [edit] [mininet] [program]

LAYERPROF is the path of the executable, which may be that of another version. Each result is
followed by the widths of ET's intervals, since a faster sweep must not be less precise. `program`
also times hyperfine, `perf record` and `perf report` on the same program.
"""

import argparse
import contextlib
import csv
import os
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

PROGRAM_SOURCE = Path(__file__).resolve().with_name("program.c")
PROGRAM_SECONDS = 0.3  # on one thread
THREAD_COUNTS = (1, 2)
TIMES_HEADER = r"\bthreads +ET\b"


class Command:
    """A finished command, and the seconds after its start at which it printed each line."""

    def __init__(self, *arguments, **environment):
        start = time.perf_counter()
        with subprocess.Popen(
            list(map(str, arguments)),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=os.environ | {"PYTHONUNBUFFERED": "1"} | environment,
        ) as process:
            self.lines = [(time.perf_counter() - start, line) for line in process.stdout]
        self.seconds = time.perf_counter() - start
        self.output = "".join(line for _, line in self.lines)
        if process.returncode:
            raise SystemExit(f"{arguments} exited with {process.returncode}:\n{self.output}")

    def find_seconds(self, pattern):
        """Return when the first line that matches `pattern` was printed, or None."""
        return next((seconds for seconds, line in self.lines if re.search(pattern, line)), None)


def run_sweep(layerprof, *arguments):
    options = ["--verbose"] if "--verbose" in Command(layerprof, "--help").output else []
    return Command(layerprof, *options, "run", *arguments)


def print_sweep(name, sweep):
    times_seconds = sweep.find_seconds(TIMES_HEADER)
    print(f"{name}: {times_seconds:.1f} s to the times, {sweep.seconds:.1f} s to the end")
    if stages := re.findall(r"stage ([A-Z]+)(?: of \d+ points)? took (.*)", sweep.output):
        print("  stages:", ", ".join(f"{stage.lower()} {duration}" for stage, duration in stages))
    (path,) = Path("results").glob("*/results.csv")
    rows = csv.DictReader(path.read_text().splitlines())
    widths = [
        (float(row["ET_high"]) - float(row["ET_low"])) / float(row["ET"])
        for row in rows
        if row["ET_low"] and row["oversubscribed"] == "False"
    ]
    print(
        f"  width over ET of {len(widths)} intervals, without oversubscribed points: "
        f"median {statistics.median(widths):.1%}, maximum {max(widths):.1%}"
    )


def benchmark_lab(layerprof):
    print_sweep("lab", run_sweep(layerprof, "lab"))


def benchmark_edit(layerprof):
    """Time the run after an edit of a copy of the lab's baseline, which it is compared with."""
    Command(layerprof, "new", "fc", "calc_grads", "mine")
    arguments = ("mine.toml", "--threads", ",".join(map(str, THREAD_COUNTS)))
    run_sweep(layerprof, *arguments)
    source = Path("mine.cpp").read_text()
    assert "tile = 4" in source
    Path("mine.cpp").write_text(source.replace("tile = 4", "tile = 8"))
    print_sweep("edited kernel", run_sweep(layerprof, *arguments))


def benchmark_mininet(layerprof):
    print_sweep("mininet", run_sweep(layerprof, "mininet"))


def build_program():
    """Return a command line that takes PROGRAM_SECONDS on one thread."""
    source, trial_count = PROGRAM_SOURCE, 20_000_000
    Command("gcc", "-O2", "-g", "-fopenmp", source, "-o", "program")
    seconds = min(Command("./program", trial_count, OMP_NUM_THREADS="1").seconds for _ in range(3))
    return ["./program", str(round(trial_count * PROGRAM_SECONDS / seconds))]


def benchmark_program(layerprof):
    program, threads = build_program(), ",".join(map(str, THREAD_COUNTS))
    sweep = run_sweep(layerprof, "--threads", threads, "--", *program)
    print_sweep("program", sweep)
    # A version whose sweep prints no causes needs a second command.
    seconds = sweep.find_seconds("^Causes") or (
        sweep.seconds + Command(layerprof, "explain", "results/program").seconds
    )
    print(f"  {seconds:.1f} s to the times, stacks and causes")
    if not (shutil.which("hyperfine") and shutil.which("perf")):
        print("  hyperfine and perf: not installed")
        return
    command_line = f"env OMP_NUM_THREADS={{threads}} {' '.join(program)}"
    hyperfine_seconds = Command("hyperfine", "-N", "-L", "threads", threads, command_line).seconds
    perf_seconds = sum(
        Command(
            "perf", "record", "-g", "-o", "perf.data", *program, OMP_NUM_THREADS=str(count)
        ).seconds
        + Command("perf", "report", "--stdio", "-i", "perf.data").seconds
        for count in THREAD_COUNTS
    )
    print(
        f"  {hyperfine_seconds + perf_seconds:.1f} s for hyperfine ({hyperfine_seconds:.1f} s), "
        f"and perf record and perf report ({perf_seconds:.1f} s)"
    )


BENCHMARKS = {
    "lab": benchmark_lab,
    "edit": benchmark_edit,
    "mininet": benchmark_mininet,
    "program": benchmark_program,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("layerprof", type=Path)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(BENCHMARKS)}; by default all")
    arguments = parser.parse_args()
    layerprof = arguments.layerprof.absolute()
    for benchmark in [BENCHMARKS[name] for name in arguments.names or BENCHMARKS]:
        with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
            os.environ["XDG_CACHE_HOME"] = directory
            benchmark(layerprof)


if __name__ == "__main__":
    main()
