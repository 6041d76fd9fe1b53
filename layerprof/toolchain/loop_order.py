"""Finds the loop nests that GCC reordered.

GCC inserts the tracer's hooks before its loop transformations. The simulation of such a nest
therefore has the access order of the source, which differs from that of the timed code.
"""

import itertools
import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from layerprof.toolchain.symbols import read_debug_locations

REMARK_OPTION = "-fopt-info-loop-optimized"
REMARK = re.compile(r"^(.*):(\d+):\d+: optimized: +(.*)\n?", re.MULTILINE)
REORDERING_REMARKS = ("loops interchanged", "applying unroll and jam")
# The assembly comment that records a reordered nest. `file` is a hex-encoded path.
COMMENT_TEMPLATE = "/* reordered loops: {line} {file} */\n"
COMMENT_PATTERN = re.compile(r"^/\* reordered loops: (\d+) (\w+) \*/$", re.MULTILINE)


class LoopNest(NamedTuple):
    """The source lines of a loop nest."""

    file: Path
    lines: range

    def __str__(self) -> str:
        return f"{self.file.name}:{self.lines.start}"


def extract_remarks(diagnostics: str, assembly_file: Path) -> str:
    """Append GCC's reordering remarks to `assembly_file`, so that they are cached with it.

    Returns `diagnostics` without any optimization remarks.
    """
    with assembly_file.open("a") as stream:
        for file, line, remark in REMARK.findall(diagnostics):
            if remark.startswith(REORDERING_REMARKS):
                encoded_path = bytes(Path(file).resolve()).hex()
                stream.write(COMMENT_TEMPLATE.format(line=line, file=encoded_path))
    return REMARK.sub("", diagnostics).strip()


def find_reordered_nests(assembly: str) -> Iterator[LoopNest]:
    """Yield the nests that `extract_remarks` recorded. Indentation determines where a nest ends."""
    for line, encoded_path in set(COMMENT_PATTERN.findall(assembly)):
        file, first_line = Path(os.fsdecode(bytes.fromhex(encoded_path))), int(line)
        header, *next_lines = file.read_text("latin-1").expandtabs().split("\n")[first_line - 1 :]
        indentation = len(header) - len(header.lstrip())
        body_line = re.compile(rf"\s{{{indentation + 1}}}|\s*(#|\{{|for\b|$)")
        body_length = len(list(itertools.takewhile(body_line.match, next_lines)))
        yield LoopNest(file, range(first_line, first_line + 1 + body_length))


def map_addresses_to_nests(
    module: str, addresses: Iterable[int], nests: Collection[LoopNest]
) -> dict[int, LoopNest]:
    """Return the nest of each address that lies in one of `nests`, or in code inlined there."""
    return {
        address: nest
        for address, locations in read_debug_locations(module, addresses).items()
        for _, file, line in locations
        for nest in nests
        if line in nest.lines and Path(file).resolve() == nest.file
    }
