"""Finds the loops and atomic instructions at the sampled addresses.

A timer interrupt is taken after an instruction retires, so a sample's time belongs to the
instruction before the sampled address.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from layerprof.store.profile import HARNESS_LIBRARIES, OPERATING_SYSTEM
from layerprof.store.rows import LoopRow
from layerprof.store.stacks import SYSTEM_LIBRARY
from layerprof.toolchain.loops import find_dependency_chain
from layerprof.toolchain.symbols import (
    OPENMP_LIBRARIES,
    SEGMENT_BYTES,
    CodeAddress,
    Location,
    disassemble_around,
)
from layerprof.toolchain.x86 import Instruction

SampledTimes = dict[CodeAddress, float]  # seconds per call

MIN_HOT_FRACTION = 0.02  # of the sampled time
MAX_HOT_SEGMENTS = 4
MAX_HOT_LOOPS = 8


def is_work_module(module: str) -> bool:
    """Return False for the harness, the kernel and OpenMP runtimes, which mostly wait."""
    excluded = (*OPENMP_LIBRARIES, *HARNESS_LIBRARIES, "linux-vdso", OPERATING_SYSTEM)
    return not Path(module).name.startswith(excluded)


def select_hot_addresses(times: SampledTimes) -> list[CodeAddress]:
    """Return the sampled addresses in the hottest segments of non-system code, hottest first."""
    addresses_by_segment: defaultdict[tuple[str, int], list[CodeAddress]] = defaultdict(list)
    for module, address in times:
        if is_work_module(module) and not SYSTEM_LIBRARY.match(Path(module).name):
            addresses_by_segment[module, address // SEGMENT_BYTES].append((module, address))

    def sum_times(addresses: list[CodeAddress]) -> float:
        return sum(times[address] for address in addresses)

    min_time = MIN_HOT_FRACTION * sum(times.values())
    segments = sorted(addresses_by_segment.values(), key=sum_times, reverse=True)[:MAX_HOT_SEGMENTS]
    hot_segments = (segment for segment in segments if sum_times(segment) >= min_time)
    hot_addresses = (address for segment in hot_segments for address in segment)
    return sorted(hot_addresses, key=lambda address: (-times[address], address))


def find_atomics(addresses: Iterable[CodeAddress]) -> dict[CodeAddress, CodeAddress]:
    """Map each of `addresses` that follows an atomic instruction to that instruction's address."""
    atomics = {}
    for module, address in addresses:
        previous = disassemble_around(module, address).previous_by_address.get(address)
        if previous and previous.is_atomic:
            atomics[module, address] = (module, previous.address)
    return atomics


@dataclass
class HotLoop:
    """An innermost loop, and the sampled seconds of its instructions."""

    module: str
    body: list[Instruction]  # the hottest path through the loop
    times: dict[Instruction, float] = field(default_factory=dict)  # on any path

    @property
    def addresses(self) -> list[CodeAddress]:
        """The addresses of the body, and the sampled addresses of the other paths."""
        return [(self.module, instruction.address) for instruction in (*self.body, *self.times)]

    def build_row(
        self, locations: Mapping[CodeAddress, Location], library: str, widest_bytes: int
    ) -> LoopRow:
        """Return the row of loops.csv. `widest_bytes` is the machine's vector width."""

        def find_main_location(weights: Iterable[tuple[Instruction, float]]) -> Location:
            totals: defaultdict[Location, float] = defaultdict(float)
            for instruction, weight in weights:
                totals[locations[self.module, instruction.address]] += weight
            return max(totals, key=lambda location: totals[location])

        def sum_times(instructions: Iterable[Instruction]) -> float:
            return sum(self.times.get(instruction, 0) for instruction in instructions)

        body, location = self.body, find_main_location(self.times.items())
        all_locations = (locations[address] for address in self.addresses)
        lines = {line for file, line, _ in all_locations if file == location.file and line}
        vector_widths = [step.vector_bytes for step in body if step.vector_bytes]
        element_sizes = [step.element_bytes for step in body if step.element_bytes]
        row = LoopRow(
            **location._asdict(),
            library=library,
            time=sum(self.times.values()),
            lines=" ".join(map(str, sorted(lines))),
            instructions=len(body),
            scalar_operations=sum(
                1 for step in body if step.element_bytes and not step.vector_bytes
            ),
            vector_operations=len(vector_widths),
            branches=max(0, sum(step.is_branch for step in body) - 1),
            calls=sum(step.name == "call" for step in body),
            divisions=sum(step.is_division for step in body),
            vector_bytes=max(vector_widths, default=None),
            widest_bytes=widest_bytes,
            element_bytes=max(element_sizes, default=None),
            load_time=sum_times(step for step in self.times if step.memory),
            divide_time=sum_times(step for step in self.times if step.is_division),
        )
        if chain := find_dependency_chain(body):
            chain_location = find_main_location((step, step.latency) for step in chain.steps)
            row.chain, row.chain_cycles = chain.describe(), chain.cycles
            row.chain_line = chain_location.line if chain_location.file == location.file else None
            row.chain_time = sum_times(chain.steps)
        return row


def find_hot_loops(times: SampledTimes, addresses: Iterable[CodeAddress]) -> list[HotLoop]:
    """Return the hottest innermost loops through `addresses`, which are sorted hottest first.

    Cycles with the same first instruction are paths through one loop, whose body is the hottest of
    them. A cycle that passes through an earlier loop is an outer loop, and is ignored.
    """
    loops: dict[CodeAddress, HotLoop] = {}
    known_cycles: dict[CodeAddress, list[Instruction]] = {}
    for module, address in addresses:
        cycle = known_cycles.get((module, address))
        if not (cycle := cycle or disassemble_around(module, address).find_loop(address)):
            continue
        header = (module, cycle[0].address)
        if header not in loops and any((module, step.address) in loops for step in cycle[1:]):
            continue
        loop = loops.setdefault(header, HotLoop(module, cycle))
        if _sum_path_time(times, module, cycle) > _sum_path_time(times, module, loop.body):
            loop.body = cycle
        known_cycles |= {(module, step.address): cycle for step in cycle}
        previous = cycle[[step.address for step in cycle].index(address) - 1]
        loop.times[previous] = loop.times.get(previous, 0) + times[module, address]
    min_time = MIN_HOT_FRACTION * sum(times.values())
    ranked = sorted(loops.values(), key=lambda loop: -sum(loop.times.values()))
    return [loop for loop in ranked[:MAX_HOT_LOOPS] if sum(loop.times.values()) >= min_time]


def _sum_path_time(times: SampledTimes, module: str, path: list[Instruction]) -> float:
    return sum(times.get((module, instruction.address), 0) for instruction in path)
