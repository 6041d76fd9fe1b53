"""The translator's counts and CPU time on unchanged, single-threaded programs, beside Callgrind's.

Both simulate a 32 KiB, 8-way LRU L1. Callgrind also counts the dynamic loader's start-up, so the
counts for an empty input are subtracted.
"""

import json
import os
import random
import re
import resource
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from layerprof.base import native
from layerprof.sweep.sources import translator, valgrind

COMMANDS = ("sort -n --parallel=1", "bzip2 -c", "xz -1 -c", "perl -ne $h{$_}++", "awk !seen[$1]++")
LINE_COUNT = 60_000
CALLGRIND = ("valgrind", "--tool=callgrind", "--callgrind-out-file=/dev/null", "--cache-sim=yes")
CALLGRIND_CACHES = ("--D1=32768,8,64", "--LL=8388608,16,64")
# So that both tools run the same instructions: Valgrind has no AVX-512, and perl seeds its hashes.
WITHOUT_AVX_512 = "glibc.cpu.hwcaps=-AVX512F,-AVX512VL,-AVX512BW,-AVX512DQ,-RTM"
ENVIRONMENT = {
    "LC_ALL": "C",
    "PERL_HASH_SEED": "1",
    "GLIBC_TUNABLES": f"{valgrind.ENVIRONMENT['GLIBC_TUNABLES']}:{WITHOUT_AVX_512}",
}
CACHE = {
    **{"line": 64, "cores": 1, "threads_per_core": 1, "pinned": False},
    "l1": {"lines": 512, "ways": 8, "policy": "lru"},
    "l2": {"lines": 131072, "ways": 16, "policy": "lru"},
}


class Measurement(NamedTuple):
    instructions: int
    l1_misses: int
    cpu_seconds: float


def read_child_cpu_seconds() -> float:
    """Return the CPU time of all child processes that have exited."""
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def run_command(command: list[str], environment: dict[str, str]) -> tuple[str, float]:
    """Return the command's standard error and CPU seconds."""
    before = read_child_cpu_seconds()
    process = subprocess.run(
        command,
        env=os.environ | ENVIRONMENT | environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        check=True,
    )
    return process.stderr, read_child_cpu_seconds() - before


def measure_with_callgrind(command: list[str]) -> Measurement:
    summary, seconds = run_command([*CALLGRIND, *CALLGRIND_CACHES, *command], {})
    counts = dict(re.findall(r"(I +refs|D1 +misses): +(\d+)", summary.replace(",", "")))
    instructions, l1_misses = map(int, counts.values())
    return Measurement(instructions, l1_misses, seconds)


def measure_with_translator(command: list[str]) -> Measurement:
    with tempfile.TemporaryDirectory() as directory:
        options = {"cache": CACHE, "threads": 1, "max_memory": 2**32, "deadline": 2**62}
        environment = {
            "LAYERPROF_TRANSLATOR": json.dumps(options | {"report_directory": directory}),
            "LD_PRELOAD": str(native.get_directory() / translator.LIBRARY),
        }
        _, seconds = run_command(command, environment)
        (report,) = Path(directory).iterdir()
        counts = translator.Counts(*json.loads(report.read_text())["threads"][0])
    return Measurement(counts.instructions, counts.l1_misses, seconds)


def compare_tools(command: list[str], input_file: Path) -> str:
    def measure_work(measure) -> Measurement:
        total, start_up = measure([*command, str(input_file)]), measure([*command, os.devnull])
        return Measurement(total[0] - start_up[0], total[1] - start_up[1], total.cpu_seconds)

    actual, expected = map(measure_work, (measure_with_translator, measure_with_callgrind))
    return (
        f"{command[0]:6}{actual.instructions / 1e6:5.0f} M instructions, "
        f"{actual.instructions / expected.instructions:.4f} of Callgrind's; "
        f"{actual.l1_misses / 1e3:5.0f} k misses, {actual.l1_misses / expected.l1_misses:.4f}; "
        f"{actual.cpu_seconds:.2f} s, {expected.cpu_seconds / actual.cpu_seconds:.1f}x as fast"
    )


def compare_programs(directory: Path) -> None:
    generator, numbers = random.Random(0), directory / "numbers.txt"
    numbers.write_text("".join(f"{generator.getrandbits(30)}\n" for _ in range(LINE_COUNT)))
    for text in COMMANDS:
        print(compare_tools(text.split(), numbers), flush=True)
