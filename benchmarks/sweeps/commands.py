"""Times each command, and the same call in a warm Python process.

    python benchmarks/sweeps/commands.py [DIRECTORY]

The sweeps that it reads are run first, and kept in DIRECTORY if one is given.
"""

import contextlib
import functools
import statistics
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import layerprof

SMALL = {"model": {"input": [64], "layers": [{"type": "fc", "outputs": 32}]}, "threads": [1, 2]}
SWEEPS = {
    "small": {**SMALL, "impl": ["baseline", "nn"]},
    "lab": {"config": "lab"},
    "many": {
        **SMALL,
        "impl": ["baseline", "nn", "b", "tuned"],
        "batch": range(1, 251),
        "counters": "time",
    },
}
OTHER_COMMANDS = ("--help", "doctor", "describe mininet", "inspect n")


def time_call(call: Callable[[], object]) -> str:
    return f"{statistics.median(timeit.repeat(call, number=1, repeat=3)):.2f}"


def time_command(*arguments: str) -> str:
    line = [sys.executable, "-m", "layerprof", *arguments]
    return time_call(functools.partial(subprocess.run, line, check=True, capture_output=True))


def time_reading(directory: str) -> None:
    results = layerprof.load(directory)
    times = {name: time_command(name, directory) for name in ("plot", "report", "explain")}
    times["compare"] = time_command("compare", directory, directory)
    calls = {
        "load()": lambda: layerprof.load(directory),
        "plot()": results.plot,
        "explain()": results.explain,
        "compare()": lambda: layerprof.compare(results, results),
    }
    times |= {name: time_call(call) for name, call in calls.items()}
    print(f"{len(results.df)} points:", ", ".join(f"{name} {s} s" for name, s in times.items()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir([*sys.argv, scratch][1]):
        for name, keys in SWEEPS.items():
            if not Path("results", name).exists():
                layerprof.run(**keys, name=name, progress=False)
            time_reading(f"results/{name}")
        for line in OTHER_COMMANDS:
            print(f"{line}: {time_command(*line.split())} s")
