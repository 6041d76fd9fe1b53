"""Parses a Callgrind dump that was written with the options in valgrind.py."""

import os
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from layerprof.toolchain.symbols import OPENMP_LIBRARIES, CodeAddress


@dataclass(frozen=True)
class CallgrindDump:
    """The costs of one thread between two dumps."""

    thread: int  # Valgrind's number for it, from 1
    openmp_thread: int | None  # set only in a dump that the worker requested to label the thread
    total: int  # instructions
    text: str

    @property
    def module_names(self) -> set[str]:
        return {Path(module).name for module in re.findall(r"^ob=(.*)", self.text, re.MULTILINE)}

    def list_executed_addresses(self) -> set[CodeAddress]:
        """Return every address that has a cost, with symbolic links in module paths resolved."""
        addresses, module = set(), ""
        for line in self.text.splitlines():
            if line.startswith("ob="):
                module = os.path.realpath(line[3:])
            elif line.startswith("0x"):
                addresses.add((module, int(line.split()[0], 16)))
        return addresses

    def sum_by_address(self, module_names: Collection[str]) -> Counter[CodeAddress]:
        """Return the instructions at each address in the modules called `module_names`.

        A call into another library, such as memset, is attributed to its call site. A call into
        the OpenMP runtime is not, because the body of a parallel region runs within it.
        """
        counts: Counter[CodeAddress] = Counter()
        module, callee_module, is_call = "", "", False
        for line in self.text.splitlines():
            key, _, value = line.partition("=")
            if key == "ob":
                module = value
            elif key == "cob":
                callee_module = value.rpartition("/")[2]
            elif key == "calls":
                is_call = True
            elif line.startswith("0x"):
                is_external_call = (
                    bool(callee_module)
                    and callee_module not in module_names
                    and not callee_module.startswith(OPENMP_LIBRARIES)
                )
                is_selected = module.rpartition("/")[2] in module_names
                address, *costs = line.split()
                if costs and is_selected and (is_external_call or not is_call):
                    counts[module, int(address, 16)] += int(costs[0])
                callee_module, is_call = "", False
        return counts


def parse_dump(text: str) -> CallgrindDump | None:
    """Parse the header and the total of a dump. Returns None if `text` is empty or truncated."""

    def find_number(pattern: str) -> int | None:
        match = re.search(pattern, text, re.MULTILINE)
        return int(match[1]) if match else None

    thread, total = find_number(r"^thread: (\d+)"), find_number(r"^totals: (\d+)")
    if thread is None or total is None:
        return None
    openmp_thread = find_number(r"Client Request: thread (\d+)")
    return CallgrindDump(thread, openmp_thread, total, text)
