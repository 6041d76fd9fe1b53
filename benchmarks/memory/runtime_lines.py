"""Counts the cache lines that libgomp itself touches in a parallel region, with Valgrind's Lackey.

The tracer cannot see inside libgomp. harness/tracer/libgomp_model.hpp models it with these counts.
"""

import os
import re
import subprocess
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

THREADS, LINE = 4, 64
REGIONS = range(4, 10)
PROGRAM = r"""
#include <omp.h>
#include <stdio.h>
_Alignas(64) volatile char mark[64];
int main(void) {
  printf("%p\n", mark);
  for (int region = 0; region < 12; ++region) {
    mark[0] = 1;
#pragma omp parallel for
    for (int k = 0; k < 64; ++k) __asm__ volatile("");
  }
}
"""


def trace_program(directory: Path) -> tuple[int, str]:
    """Return the address that is written before each region, and Lackey's log of accesses."""
    program = directory / "regions"
    compile_command = ["gcc", "-O2", "-fopenmp", "-xc", "-", "-o", str(program)]
    subprocess.run(compile_command, input=PROGRAM, text=True, check=True)
    process = subprocess.run(
        ["valgrind", "--tool=lackey", "--trace-mem=yes", "--trace-sched=yes", program],
        env=os.environ | {"OMP_NUM_THREADS": str(THREADS), "OMP_WAIT_POLICY": "passive"},
        capture_output=True,
        text=True,
        check=True,
    )
    return int(process.stdout, 16), process.stderr


def parse_accesses(mark: int, log: str) -> Iterator[tuple[int, int, int, bool]]:
    """Yield (region, thread, cache line, is_write) for each access in REGIONS."""
    thread = region = 0
    for text in log.splitlines():
        if switch := re.search(r"SCHED\[(\d+)\]: +acquired lock", text):
            thread = int(switch[1]) - 1
        elif access := re.match(r" ([LSM]) ([0-9a-f]+),", text):
            if (address := int(access[2], 16)) == mark:
                region += 1
            elif region in REGIONS:
                yield region, thread, address // LINE, access[1] != "L"


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        accesses = list(parse_accesses(*trace_program(Path(directory))))
    users, writers = defaultdict(set), defaultdict(set)
    for _, thread, line, written in accesses:
        users[line].add(thread)
        writers[line] |= {thread} if written else set()

    def classify_line(line: int) -> str:
        if len(users[line]) == 1 or not writers[line]:
            return "private or never written"
        sharers = "thread 0 and one member" if len(users[line]) == 2 else "the team"
        writer = "thread 0" if writers[line] == {0} else "members too"
        return f"shared by {sharers}, written by {writer}"

    uses = {(region, thread, line) for region, thread, line, _ in accesses}
    counts = Counter((thread > 0, classify_line(line)) for _, thread, line in uses)
    print(f"Lines in a region of {THREADS} threads:")
    for (is_member, name), count in sorted(counts.items()):
        line_count = count / len(REGIONS) / (THREADS - 1 if is_member else 1)
        print(f"{'a member' if is_member else 'thread 0'} {line_count:5.1f}  {name}")


if __name__ == "__main__":
    main()
